"""Turning a tool and its inputs into a command, and what the command left into outputs."""

from __future__ import annotations

import math
import os
import posixpath
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

from streamflow.core.command import Command, Image, Package, Resources, Runtime, Staged
from streamflow.core.data import Files, Produced
from streamflow.core.errors import DocumentError, ToolError
from streamflow.cwl.arguments import CommandLine
from streamflow.cwl.expressions import Field, Scope, as_text, is_expression, show
from streamflow.cwl.fileobjects import Invalid, change_entries, complete, display, locate
from streamflow.cwl.inputs import Signature
from streamflow.cwl.model import CommandLineTool, ExpressionTool, Process
from streamflow.cwl.outputs import REPORT, Collector, glob_patterns, globbed
from streamflow.cwl.staging import InputIndex
from streamflow.cwl.workdir import WorkDir, protect_sources

_DEFAULT_FOLDER_SIZE = 1024

_SCRIPT = re.compile(r"/[^$\0]+\.(sh|bash|py|r|rmd|pl|rb|jl|js|m|lua|tcl|awk|jar)", re.IGNORECASE)


def _setting(process: Process, scope: Scope, requirement: str, name: str, kind: str) -> Any:
    """A field of a requirement or hint, evaluated, or None if it is not stated."""
    value = (process.requirement(requirement) or {}).get(name)
    if value is None:
        return None
    field = ("requirements" if requirement in process.requirements else "hints", requirement, name)
    value = scope.evaluate(value, field)
    if kind == "number" and isinstance(value, str) and value.isdecimal():
        value = int(value)  # cwltool lets a count of threads through that was declared as a string.
    value = scope.check(f"{kind}?", value, field)
    if value is not None and value < 0:
        raise scope.error(f"'{name}' must not be negative, but it is {value}", field)
    return value


def _range(process: Process, scope: Scope, name: str) -> tuple[Any, Any]:
    """The stated least and most of a resource. The most also stands in for the least."""
    least, most = (_setting(process, scope, "ResourceRequirement", name + end, "number") for end in ("Min", "Max"))
    return least or most or None, max(most, least or 0) if most else None


def _whole(amount: float | None) -> int | None:
    return None if amount is None else math.ceil(amount)


def _resources(process: Process, scope: Scope) -> Resources:
    cores, cores_max = _range(process, scope, "cores")
    memory, memory_max = _range(process, scope, "ram")
    gpus = 0
    if process.requirement("CUDARequirement") is not None:
        counts = (_setting(process, scope, "CUDARequirement", f"cudaDeviceCount{end}", "int") for end in ("Min", "Max"))
        gpus = next((count for count in counts if count is not None), 1)
    return Resources(
        cores=cores,
        cores_max=cores_max,
        memory=_whole(memory),
        memory_max=_whole(memory_max),
        tmpdir_size=_whole(_range(process, scope, "tmpdir")[0]),
        outdir_size=_whole(_range(process, scope, "outdir")[0]),
        gpus=gpus,
        shm_size=(process.requirement("ShmSize") or {}).get("shmSize"),
        time_limit=_setting(process, scope, "ToolTimeLimit", "timelimit", "number") or None,
        required="ResourceRequirement" in process.requirements,
    )


def fixed_requirement(process: Process) -> Resources | None:
    """The cores and memory that every job of a tool requires, as far as they are known without its inputs."""
    if not isinstance(process, CommandLineTool) or not (stated := process.requirements.get("ResourceRequirement")):
        return None
    cores, memory = (stated.get(f"{name}Min") or stated.get(f"{name}Max") for name in ("cores", "ram"))
    return Resources(
        cores=None if isinstance(cores, str) else cores,
        memory=None if isinstance(memory, str) else _whole(memory),
        required=True,
    )


def _image(process: Process) -> Image | None:
    docker = process.requirement("DockerRequirement")
    if docker is None:
        return None

    def archive(name: str | None) -> str | None:
        return name and display(locate({"path": name}, process.base) or name)

    def image(name: str | None) -> str | None:
        """A SIF file beside the document comes before the places where the engine would look."""
        return path if name and name.endswith(".sif") and os.path.isfile(path := archive(name) or "") else name

    if (outdir := docker.get("dockerOutputDirectory")) and not (outdir.startswith("/") and outdir.strip("/")):
        where = process.locate("requirements" if "DockerRequirement" in process.requirements else "hints")
        raise DocumentError(f"dockerOutputDirectory is '{outdir}'", where, "Give an absolute path, such as /output.")

    return Image(
        required="DockerRequirement" in process.requirements,
        pull=image(docker.get("dockerPull")),
        load=archive(docker.get("dockerLoad")),
        import_from=archive(docker.get("dockerImport")),
        dockerfile=docker.get("dockerFile"),
        image_id=image(docker.get("dockerImageId")),
        outdir=outdir and posixpath.normpath(outdir),
    )


def _programs(process: CommandLineTool) -> tuple[str, ...]:
    """What `baseCommand` names, and the scripts that it is given by their full paths: `python /lab/fit.py`."""
    words = [*process.base_command[1:], *(a.get("valueFrom") if isinstance(a, dict) else a for a in process.arguments)]
    scripts = (word for word in words if isinstance(word, str) and _SCRIPT.fullmatch(word))
    return (process.base_command[0], *scripts) if process.base_command else ()


class Tool:
    """A CommandLineTool, compiled once for all its jobs."""

    def __init__(self, process: CommandLineTool) -> None:
        self.process = process
        self.signature = Signature(process)
        self.image = _image(process)
        self.updates_in_place = bool((process.requirement("InplaceUpdateRequirement") or {}).get("inplaceUpdate"))
        self.programs = _programs(process)
        self.index = InputIndex()
        self._expressions = self.signature.expressions
        self._command_line = CommandLine(process)
        listing = (process.requirement("InitialWorkDirRequirement") or {}).get("listing")
        self._workdir = WorkDir(process, listing, self.index, self.updates_in_place) if listing else None
        self._globbed = list(globbed(process.outputs))
        self._variables = (process.requirement("EnvVarRequirement") or {}).get("envDef", ())
        self._packages = [
            Package(item["package"], tuple(item.get("version") or ()))
            for item in (process.requirement("SoftwareRequirement") or {}).get("packages", ())
        ]
        stated = [
            process.requirement(name) or {} for name in ("ResourceRequirement", "CUDARequirement", "ToolTimeLimit")
        ]
        self._resources_vary = any(is_expression(value) for fields in stated for value in fields.values())
        self._sizes_stated = any(name.startswith(("tmpdir", "outdir")) for name in stated[0])
        self._memory_stated = any(name.startswith("ram") for name in stated[0])
        self._resources: Resources | None = None

    def resources(self, inputs: Mapping[str, Any]) -> Resources:
        if self._resources is None or self._resources_vary:
            self._resources = _resources(self.process, Scope(self._expressions, inputs))
        return self._resources

    def reusable(self, inputs: Mapping[str, Any]) -> bool:
        return (
            _setting(self.process, Scope(self._expressions, inputs), "WorkReuse", "enableReuse", "boolean") is not False
        )

    def prepare(self, placed_inputs: Mapping[str, Any], runtime: Runtime) -> Invocation:
        """The command for inputs that have their paths. The caller adds their staging, and the resources."""
        process = self.process
        sizes = self.resources(placed_inputs) if self._sizes_stated else Resources()
        memory = runtime.memory if self._memory_stated else max(runtime.memory, _default_memory(process))
        visible = _runtime(runtime.outdir, runtime.tmpdir, runtime.cores, memory, sizes)
        scope = Scope(self._expressions, placed_inputs, visible)
        staging: list[Staged] = []
        if self._workdir is not None:
            scope.inputs, staging = self._workdir.plan(scope, runtime)
        stdout = _stream(process.stdout, "stdout", scope, runtime.outdir)
        stderr = _stream(process.stderr, "stderr", scope, runtime.outdir)
        if staging:
            staging = protect_sources(staging, [f"{runtime.outdir}/{name}" for name in (stdout, stderr) if name])
        stdin = process.stdin and scope.expect("string?", process.stdin, ("stdin",))
        patterns = {field: glob_patterns(binding, scope, field, runtime.outdir) for field, binding in self._globbed}
        read = [
            pattern for field, binding in self._globbed if binding.get("loadContents") for pattern in patterns[field]
        ]
        network = _setting(process, scope, "NetworkAccess", "networkAccess", "boolean")
        command = Command(
            argv=self._argv(scope, runtime),
            env={"HOME": runtime.outdir, "TMPDIR": runtime.tmpdir, **self._environment(scope)},
            stdin=posixpath.join(runtime.outdir, stdin) if stdin else None,
            stdout=stdout,
            stderr=stderr,
            staging=staging,
            wanted=[pattern for found in patterns.values() for pattern in found],
            wanted_contents=[REPORT, *read],
            packages=self._packages,
            network=process.version == "v1.0" if network is None else network,
        )
        if "\0" in "".join((*command.argv, *command.env.values(), command.stdin or "")):
            raise scope.error("a command and its environment cannot hold a NUL character", ())
        return Invocation(command, self, scope, runtime.outdir, patterns)

    def _argv(self, scope: Scope, runtime: Runtime) -> list[str]:
        argv = self._command_line.build(scope)
        if not (argv or runtime.in_container):  # An image has a command of its own.
            hint = "Give the tool a baseCommand or arguments" + (", or run it in its image." if self.image else ".")
            raise scope.error("the command line is empty", (), hint)
        if self.process.requirement("MPIRequirement") is None:
            return argv
        processes = _setting(self.process, scope, "MPIRequirement", "processes", "int")
        return argv if processes == 0 else ["mpirun", "-n", str(processes or 1), *argv]

    def _environment(self, scope: Scope) -> dict[str, str]:
        field = ("requirements", "EnvVarRequirement", "envDef")
        variables = {}
        for item in self._variables:
            name = item["envName"]
            if not name or "=" in name or "\0" in name:
                raise scope.error(f"'{name}' cannot be the name of an environment variable", field)
            value = scope.evaluate(item["envValue"], (*field, name))
            if value is None or isinstance(value, (list, dict)):
                raise scope.error(f"the variable {name} must be a string, but it is {show(value)}", (*field, name))
            variables[name] = as_text(value)
        return variables


def _default_memory(process: Process) -> int:
    return 1024 if process.version == "v1.0" else 256


def _runtime(outdir: str | None, tmpdir: str | None, cores: float, memory: int, sizes: Resources) -> dict[str, Any]:
    return {
        "outdir": outdir,
        "tmpdir": tmpdir,
        "cores": math.ceil(cores),
        "ram": memory,
        "outdirSize": sizes.outdir_size or _DEFAULT_FOLDER_SIZE,
        "tmpdirSize": sizes.tmpdir_size or _DEFAULT_FOLDER_SIZE,
    }


def _stream(text: str | None, field: str, scope: Scope, outdir: str) -> str | None:
    if not text or not (name := scope.expect("string", text, (field,))):
        return None
    path = posixpath.normpath(posixpath.join(outdir, name))
    if not path.startswith(f"{outdir}/") or "\0" in path:
        raise scope.error(f"{field} must name a file inside the output folder, but it is '{name}'", (field,))
    return path[len(outdir) + 1 :]


@dataclass(slots=True)
class Invocation:
    """One attempt at a job."""

    command: Command
    _tool: Tool
    _scope: Scope
    _outdir: str
    _patterns: Mapping[Field, list[str]]

    async def collect(
        self, exit_code: int, produced: Produced, files: Files, ports: Container[str] | None = None
    ) -> dict[str, Any]:
        """The outputs, or those in `ports`, in their form between steps.

        Raises ToolError if the tool failed or did not leave them.
        """
        process = self._tool.process
        permanent = exit_code in process.permanent_fail_codes
        if exit_code not in process.success_codes and (exit_code or permanent or 0 in process.temporary_fail_codes):
            error = ToolError(_ending(exit_code))
            error.permanent = permanent
            raise error
        scope, streams = self._scope, (self.command.stdout, self.command.stderr)
        scope = Scope(scope.expressions, scope.inputs, {**(scope.runtime or {}), "exitCode": exit_code})
        collector = Collector(process, scope, self._tool.index, self._outdir, self._patterns, streams, produced, files)
        return await collector.collect([p for p in process.outputs if ports is None or p["name"] in ports])


def _ending(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exit code {exit_code}"
    import signal

    return f"killed by signal {-exit_code}" + next((f" ({s.name})" for s in signal.Signals if s == -exit_code), "")


class ExpressionRunner:
    """An ExpressionTool, compiled once for all its jobs."""

    def __init__(self, process: ExpressionTool) -> None:
        self.process = process
        self.signature = Signature(process)

    async def run(self, inputs: Mapping[str, Any], files: Files) -> dict[str, Any]:
        """The declared outputs. CWL takes their types as hints, and leaves the check to whatever uses them."""
        process = self.process
        scope = Scope(self.signature.expressions, inputs)
        stated = _resources(process, scope) if process.requirement("ResourceRequirement") else Resources()
        memory = stated.memory or _default_memory(process)
        scope.runtime = _runtime(None, None, stated.cores or 1, memory, stated)
        result = scope.evaluate(process.expression, ("expression",))
        if not isinstance(result, dict):
            raise scope.error(f"the expression must give an object of outputs, not {show(result)}", ("expression",))
        outputs = {}
        for parameter in process.outputs:
            name = parameter["name"]
            try:
                outputs[name] = await change_entries(result.get(name), lambda e: complete(e, files, process.base))
            except Invalid as problem:
                raise scope.error(f"output '{name}': {problem}", ("expression",)) from None
        return self.signature.label_outputs(outputs, scope)
