"""What the conformance suite leaves unsaid about some of its cases."""

NEEDS_INTERNET = {"networkaccess"}

NEEDS_IMAGE = {
    "cwloutput_nolimit",
    "docker_entrypoint",
    "dockeroutputdir",
    "filesarray_secondaryfiles",
    "glob_outside_outputs_fails",
    "initial_workdir_output",
    "iwd-container-entryname1",
    "iwd-passthrough2",
    "iwdr_dir_literal_real_file",
    "networkaccess_disabled",
    "stdin_shorcut",
    "stdout_redirect_mediumcut_docker",
    "stdout_redirect_shortcut_docker",
}
"""Those that have DockerRequirement under `requirements`, which their tags do not tell."""

_CONDITIONALS = {
    "all_non_null_multi_with_non_array_output": r"string\[\].*'out1' takes string",
    "conditionals_non_boolean_fail": "'when' must give true or false",
    "first_non_null_all_null": "first_non_null.*all of its sources are null",
    "pass_through_required_fail": "the_only_non_null.*2 of its sources",
    "the_only_non_null_multi_true": "the_only_non_null.*2 of its sources",
}
_BAD_FORMAT = "input_records_file_entry_with_format_and_bad"

REASONS = {
    **_CONDITIONALS,
    **{f"{name}_nojs": reason for name, reason in _CONDITIONALS.items()},
    f"{_BAD_FORMAT}_entry_array_file_format": "'record_input': C has the format .*formatZ",
    f"{_BAD_FORMAT}_entry_file_format": "'record_input': A has the format .*formatZ",
    f"{_BAD_FORMAT}_regular_input_file_format": "'regular_input': D has the format .*formatZ",
    "any_without_defaults_specified_fails": "required input 'in'",
    "any_without_defaults_unspecified_fails": "required input 'in'",
    "capture_dirs": "must be of type Directory, but it is a File",
    "capture_files": "must be of type File, but it is a Directory",
    "expression_any_nodefaultany": "required input 'i1'",
    "expression_any_null_nodefaultany": "required input 'i1'",
    "filesarray_secondaryfiles2": r"secondary file \.dat is missing",
    "glob_outside_outputs_fails": "'/etc/passwd' is not inside the output folder",
    # A container's /tmp is gone when the outputs are collected, so there the link dangles.
    "illegal_symlink": "leads to .*original.txt|nothing matches 'symlink.txt'",
    "invalid_syntax_mixed_v12_workflow": r"invalid-tool-v1\d\.cwl:\d+: .* not valid",
    "invalid_syntax_v10_uses_v12_tool": "not valid for 'secondaryFiles'",
    "invalid_syntax_v10_uses_v12_workflow": "not valid for 'secondaryFiles'",
    "invalid_syntax_v11_uses_v12_tool": "not valid for 'coresMin'",
    "invalid_syntax_v11_uses_v12_workflow": "no field 'when'",
    "iwd-container-entryname2": "absolute name .* needs DockerRequirement",
    "iwd-container-entryname3": "absolute name .* needs DockerRequirement",
    "iwd-container-entryname4": "not inside the output folder",
    "length_for_non_array": "no element 'length'",
    "loadcontents_limit": "larger than the 64 KiB",
    "networkaccess_disabled": "URLError",
    "params_broken_null": r"`\$\(null\.something\)` failed",
    "secondary_files_missing": "without its secondary file",
    "timelimit_basic": "time limit",
    "timelimit_basic_wf": "time limit",
    "timelimit_from_expression": "time limit",
    "timelimit_from_expression_wf": "time limit",
    "timelimit_invalid": "'timelimit' must not be negative",
    "wf_step_access_undeclared_param": "there is no 'in2'",
}
"""A crash would pass a case that only expects a failure. So each must print its own reason, given as a pattern."""
