"""The workflows to time. Each writes main.cwl and inputs.json, and returns the `fingerprint` of the right outputs."""

import hashlib
import json
import random

MIB = 2**20
FEATURES = ("ScatterFeatureRequirement", "SubworkflowFeatureRequirement")


def sha1(content):
    return hashlib.sha1(content.encode() if isinstance(content, str) else content).hexdigest()


def fingerprint(value):
    """Outputs with each file replaced by the digest of what is really on disk."""
    if isinstance(value, list):
        return [fingerprint(item) for item in value]
    if isinstance(value, dict) and value.get("class") == "File":
        with open(value["path"], "rb") as file:
            return hashlib.file_digest(file, "sha1").hexdigest()
    return {key: fingerprint(item) for key, item in value.items()} if isinstance(value, dict) else value


def write(path, document):
    """As block YAML, which is what people bring, and is slower to read than JSON."""
    from ruamel.yaml import YAML

    yaml = YAML(typ="safe")
    yaml.default_flow_style = False
    yaml.dump(json.loads(json.dumps({"cwlVersion": "v1.2", **document})), path)


def tool(command, inputs, *, bound=True, **fields):
    """Its one output, `out`, is what it prints."""
    binding = [{"inputBinding": {"position": index}} if bound else {} for index in range(len(inputs))]
    ports = {name: {"type": kind, **binding[index]} for index, (name, kind) in enumerate(inputs.items())}
    outputs = {"out": {"type": "stdout"}}
    return {
        **{"class": "CommandLineTool", "baseCommand": command, "inputs": ports, "outputs": outputs},
        **{"stdout": "out.txt", **fields},
    }


def shell(script, inputs, **fields):
    return tool(["sh", "-c", script, "sh"], inputs, **fields)


def step(run, sources, scatter=None):
    scattering = {"scatter": scatter, "scatterMethod": "flat_crossproduct"} if isinstance(scatter, list) else {}
    return {"run": run, "in": sources, "out": ["out"], **({"scatter": scatter} if scatter else {}), **scattering}


def workflow(inputs, steps, output="File"):
    """Its one output, `out`, is that of the last step."""
    outputs = {"out": {"type": output, "outputSource": f"{list(steps)[-1]}/out"}}
    requirements = {name: {} for name in FEATURES}
    return {"class": "Workflow", "requirements": requirements, "inputs": inputs, "outputs": outputs, "steps": steps}


ECHO = tool("echo", {"n": "int"})
CAT = tool("cat", {"file": "File"})
MERGE = tool("cat", {"files": "File[]"})
# A list of 100,000 paths does not fit on a command line.
MERGE_MANY = tool(
    ["xargs", "cat"],
    {"files": "File[]"},
    bound=False,
    stdin="$(runtime.outdir)/list",
    requirements={
        "InlineJavascriptRequirement": {},
        "InitialWorkDirRequirement": {
            "listing": [{"entryname": "list", "entry": "$(inputs.files.map(function(f) {return f.path}).join(' '))"}]
        },
    },
)


def merge(source, count):
    return step(MERGE if count <= 2000 else MERGE_MANY, {"files": source})


def save(folder, document, inputs):
    write(folder / "main.cwl", document)
    (folder / "inputs.json").write_text(json.dumps(inputs))


def lines(values):
    return {"out": sha1("".join(f"{value}\n" for value in values))}


def one_job(folder, _):
    save(folder, workflow({"n": "int"}, {"work": step(ECHO, {"n": "n"})}), {"n": 7})
    return lines([7])


def scatter(folder, count, **more):
    steps = {"work": step(ECHO, {"n": "numbers"}, "n"), "merge": merge("work/out", count), **more}
    save(folder, workflow({"numbers": "int[]"}, steps), {"numbers": list(range(count))})
    return lines(range(count))


def scatter_alone(folder, count):
    steps = {"work": step(ECHO, {"n": "numbers"}, "n")}
    save(folder, workflow({"numbers": "int[]"}, steps, "File[]"), {"numbers": list(range(count))})
    return {"out": [sha1(f"{number}\n") for number in range(count)]}


def scatter_that_fails_once(folder, count):
    """The last step fails on its first try, when all the other jobs have finished."""
    script = f'mkdir "{folder}/failed" 2>/dev/null && exit 1; rmdir "{folder}/failed"; cat "$1"'
    return scatter(folder, count, last=step(shell(script, {"file": "File"}), {"file": "merge/out"}))


def scatter_that_is_lost(folder, count):
    """Before the merge, a step deletes all the scatter's results where they were made."""
    lose = shell('readlink -f "$@" | xargs rm', {"files": "File[]"})
    last = merge("work/out", count)
    last["in"]["after"] = "lose/out"
    steps = {"work": step(ECHO, {"n": "numbers"}, "n"), "lose": step(lose, {"files": "work/out"}), "merge": last}
    save(folder, workflow({"numbers": "int[]"}, steps), {"numbers": list(range(count))})
    return lines(range(count))


def chain(folder, count):
    write(folder / "cat.cwl", CAT)
    steps = {"s0": step(ECHO, {"n": "n"})}
    steps |= {f"s{index}": step("cat.cwl", {"file": f"s{index - 1}/out"}) for index in range(1, count)}
    save(folder, workflow({"n": "int"}, steps), {"n": 7})
    return lines([7])


def subworkflows(folder, count):
    inner = {"a": step(ECHO, {"n": "n"}), "b": step(CAT, {"file": "a/out"}), "c": step(CAT, {"file": "b/out"})}
    steps = {"work": step(workflow({"n": "int"}, inner), {"n": "numbers"}, "n"), "merge": merge("work/out", count)}
    save(folder, workflow({"numbers": "int[]"}, steps), {"numbers": list(range(count))})
    return lines(range(count))


def javascript(folder, count):
    script = {"requirements": {"InlineJavascriptRequirement": {}}}
    square = {"class": "ExpressionTool", "inputs": {"n": "int"}, "outputs": {"out": "int"}, **script}
    square["expression"] = "${ return {out: inputs.n * inputs.n}; }"
    show = tool("echo", {"n": "int"}, bound=False, arguments=["$(inputs.n + 1)"], **script)
    steps = {"square": step(square, {"n": "numbers"}, "n"), "work": step(show, {"n": "square/out"}, "n")}
    steps["merge"] = merge("work/out", count)
    save(folder, workflow({"numbers": "int[]"}, steps), {"numbers": list(range(count))})
    return lines(n * n + 1 for n in range(count))


def many_files(folder, count):
    """For validation: `count` steps in groups of ten, over 0.4 files a step. Each tool has a dozen options."""
    tools = max(1, count * 3 // 10)
    for index in range(tools):
        document = tool(f"program{index}", {"file": "File"}, doc="What this tool does. " * 8)
        document["hints"] = {"ResourceRequirement": {"coresMin": 2, "ramMin": 4000}}
        for option, kind in enumerate(["int?", "string?", "boolean?", "File?"] * 3):
            port = {"type": kind, "doc": "What this option does.", "inputBinding": {"prefix": f"--option{option}"}}
            document["inputs"][f"option{option}"] = port
        write(folder / f"tool{index}.cwl", document)

    def series(runs):
        sources = ["file", *(f"s{index}/out" for index in range(len(runs)))]
        return workflow({"file": "File"}, {f"s{i}": step(run, {"file": sources[i]}) for i, run in enumerate(runs)})

    groups = range(max(1, count // 10))
    for group in groups:
        write(folder / f"group{group}.cwl", series([f"tool{(group * 9 + i) % tools}.cwl" for i in range(9)]))
    save(folder, series([f"group{group}.cwl" for group in groups]), {})


def _random_file(path, mebibytes):
    generator, digest = random.Random(0), hashlib.sha1()
    with path.open("wb") as file:
        for _ in range(mebibytes):
            file.write(block := generator.randbytes(MIB))
            digest.update(block)
    return digest.hexdigest()


def _small_files(folder, count):
    folder.mkdir()
    for index in range(count):
        (folder / f"{index:06}.txt").write_text(f"{index}\n")


def _one_tool(folder, run, kind, value):
    save(folder, workflow({"data": kind}, {"work": step(run, {"data": "data"})}), {"data": value})


def large_input(folder, mebibytes):
    _random_file(folder / "data", mebibytes)
    _one_tool(folder, shell('wc -c < "$1"', {"data": "File"}), "File", {"class": "File", "path": "data"})
    return lines([mebibytes * MIB])


def large_output(folder, mebibytes):
    _one_tool(folder, shell('dd if=/dev/zero bs=1048576 count="$1" 2>/dev/null', {"data": "int"}), "int", mebibytes)
    digest = hashlib.sha1()
    for _ in range(mebibytes):
        digest.update(bytes(MIB))
    return {"out": digest.hexdigest()}


def large_file(folder, mebibytes):
    """An input that is also made into an output."""
    digest = _random_file(folder / "data", mebibytes)
    _one_tool(folder, tool("cat", {"data": "File"}), "File", {"class": "File", "path": "data"})
    return {"out": digest}


READ_FOLDER = shell('cd "$1" && ls | xargs cat', {"data": "Directory"})


def folder_input(folder, count):
    _small_files(folder / "data", count)
    _one_tool(folder, READ_FOLDER, "Directory", {"class": "Directory", "path": "data"})
    return lines(range(count))


def folder_between_steps(folder, count):
    _small_files(folder / "data", count)
    copy = shell('cp -RL "$1" copy', {"data": "Directory"})
    copy["outputs"] = {"out": {"type": "Directory", "outputBinding": {"glob": "copy"}}}
    steps = {"work": step(copy, {"data": "data"}), "read": step(READ_FOLDER, {"data": "work/out"})}
    save(folder, workflow({"data": "Directory"}, steps), {"data": {"class": "Directory", "path": "data"}})
    return lines(range(count))


def slow_jobs(folder, count):
    """Each takes a second and writes 1 MiB that no other job writes."""
    slow = shell(f'sleep 1; yes "$1" | head -c {MIB}', {"n": "int"})
    total = step(shell('cat "$@" | wc -c', {"files": "File[]"}), {"files": "work/out"})
    steps = {"work": step(slow, {"n": "numbers"}, "n"), "merge": total}
    save(folder, workflow({"numbers": "int[]"}, steps), {"numbers": list(range(count))})
    return lines([count * MIB])


def cross_product(folder, count):
    side = range(round(count**0.5))
    pair = step(tool("echo", {"a": "int", "b": "int"}), {"a": "numbers", "b": "numbers"}, ["a", "b"])
    steps = {"work": pair, "merge": step(MERGE_MANY, {"files": "work/out"})}
    save(folder, workflow({"numbers": "int[]"}, steps), {"numbers": list(side)})
    return lines(f"{a} {b}" for a in side for b in side)


def shared_array(folder, count, *, script=False):
    """`count` files, all given to each of a tenth as many jobs."""
    _small_files(folder / "data", count)
    jobs = range(max(1, count // 10))
    arguments = ["$(inputs.files[inputs.n].path)"] if script else ["$(inputs.files[0].path)"]
    requirements = {"InlineJavascriptRequirement": {}} if script else {}
    pick = tool("cat", {"n": "int", "files": "File[]"}, bound=False, arguments=arguments, requirements=requirements)
    steps = {"work": step(pick, {"n": "numbers", "files": "files"}, "n"), "merge": merge("work/out", len(jobs))}
    files = [{"class": "File", "path": str(path)} for path in sorted((folder / "data").iterdir())]
    save(folder, workflow({"numbers": "int[]", "files": "File[]"}, steps), {"numbers": list(jobs), "files": files})
    return lines(n if script else 0 for n in jobs)
