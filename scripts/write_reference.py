"""Write docs/streamflow-yml.md from the schemas. Run it after changing one."""

from pathlib import Path

from streamflow.config import reference, schemas

PAGE = Path(__file__).parent.parent / "docs" / "streamflow-yml.md"

INTRODUCTION = """\
<!-- Written by scripts/write_reference.py from schemas/. Edit those, not this page. -->
# The streamflow.yml reference

A streamflow.yml names CWL workflows and binds their steps to deployments. `streamflow init WORKFLOW.cwl` writes a
first one, and `streamflow run --validate` checks it.

```yaml
version: v1.0
workflows:
  variants:
    type: cwl
    config: {file: cwl/main.cwl, settings: cwl/inputs.yml}
    bindings:
      - step: /align
        target: {deployment: cluster, service: big}
      - port: /reference  # This input is already there.
        target: {deployment: login, workdir: /data/genomes}
deployments:
  login:
    type: ssh
    workdir: /scratch/me
    config: {nodes: [login.example.org]}
  cluster:
    type: slurm
    wraps: login
    config:
      services:
        big: {partition: himem, mem: 64G}
checkpointManager: {type: default, config: {checkpoint_dir: checkpoints}}
failureManager: {type: rollback, config: {max_retries: 10, retry_delay: 5}}
```

- An option of type *path* is on the runner's machine. `~` expands, and a relative path starts at the folder of
  streamflow.yml. The same holds for `connection`, and for a `workdir` on this machine.
- A job's work folder is its target's, else its deployment's, else the first one down the `wraps` chain.
- A number is fine where an option takes text, and keeps its spelling: `account: 0123`.
- An option with nothing after its colon counts as left out.
- An unknown key is an error. Top-level keys that start with `x-` are ignored, and can hold YAML anchors.
- [Migrating](migrating.md) lists the older spellings that are accepted too.

For completion in an editor that has the YAML language server, run `streamflow schema > streamflow.schema.json` and
start the file with `# yaml-language-server: $schema=streamflow.schema.json`.
"""
BLOCKS = {
    "workflow": "Workflow",
    "binding": "Binding",
    "target": "Target",
    "deployment": "Deployment",
    "engine": "Container engine",
    "filter": "Binding filter",
    "policy": "Scheduling policy",
    "checkpointManager": "Checkpoint manager",
    "failureManager": "Failure manager",
}


def section(heading, schema, options, note=""):
    rows = [
        (f"`{option.name}`", option.type, option.default.replace('"', ""), option.description) for option in options
    ]
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |\n" for row in rows]
    table = "".join(["\n| Option | Type | Default | Meaning |\n|---|---|---|---|\n", *lines]) if rows else ""
    return f"{heading}\n\n{schema['description']}\n{note}{table}"


def without_repeats(options, tables):
    """A note that stands for the long tables above which `options` mostly repeat, and the options that remain."""
    note = ""
    for title, theirs in tables.items():
        lacking = sorted({option.name for option in theirs} - {option.name for option in options})
        if len(set(theirs) & set(options)) > 20 + 3 * len(lacking):
            but = f", except {', '.join(f'`{name}`' for name in lacking)}" if lacking else ""
            note += f"It takes the options listed under {title}{but}.\n"
            options = [option for option in options if option not in theirs]
    return note, options


def page():
    root = schemas.Bundle(schemas.ROOT)
    blocks = {name: root.root["$defs"][name] for name in BLOCKS}
    apart = list(blocks.values())
    kinds = {block: kind for kind, block in schemas.BLOCKS.items()}
    parts = [INTRODUCTION, section("## Top level", root.root, reference.options(root, root.root, apart))]
    tables = {}
    for name, block in blocks.items():
        parts.append(section(f"## {BLOCKS[name]}", block, reference.options(root, block, apart)))
        for type_name in schemas.built_in(kinds[name]) if name in kinds else ():
            bundle = schemas.Bundle(f"{kinds[name]}/{type_name}")
            title, options = f"{BLOCKS[name]} `{type_name}`", reference.options(bundle, bundle.root)
            note, tables[title] = without_repeats(options, tables)
            parts.append(section(f"### {title}", bundle.root, tables[title], note))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
