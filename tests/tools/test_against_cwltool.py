"""Generated tools must get the same command lines, and give the same outputs, as under cwltool."""

import random
import re

import pytest

from tests.services import require
from tests.support.workflows import glob, step, workflow

WORDS = ["a", "two words", "", "-x", "it's", '"q"', "$HOME", "é", "a,b", "*", "back\\slash", "7", "a;b", "`id`"]
SCALARS = ["string", "int", "long", "float", "boolean", "File", "Directory", "enum"]
FILES = ["r1.txt", "r2.fq.gz", "plain"]
LEFT = ["a.txt", "b.txt", "b.txt.idx", "b.idx", "c.dat", "B.txt", "d/@x.txt", "d/e/y.txt"]


class Generator:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.count = 0

    def maybe(self, probability=0.5):
        return self.chance.random() < probability

    def name(self):
        self.count += 1
        return f"{self.chance.choice('abXY_')}{self.count}"

    def binding(self, *, for_array=False):
        binding = {}
        if self.maybe():
            binding["position"] = self.chance.randint(-1, 3)
        if self.maybe(0.7):
            binding["prefix"] = self.chance.choice(["-p", "--long=", "-two words", ""])
            if self.maybe(0.3):
                binding["separate"] = False
        if for_array and self.maybe(0.4):
            binding["itemSeparator"] = self.chance.choice([",", " "])
        if self.maybe(0.1):
            binding["valueFrom"] = self.chance.choice(["fixed", "$(runtime.cores)", "n=$(inputs.n)", "$(null)"])
        return binding

    def parameter(self, depth=0):
        """A parameter or record field with a value for it."""
        type_, value = self.typed(depth)
        flat = isinstance(value, list) and type_["items"] in SCALARS
        # cwltool crashes on an optional array of records or enums.
        if self.maybe(0.2) and (flat or not isinstance(value, list)):
            type_, value = ["null", type_], None if self.maybe() else value
        binding = {"inputBinding": self.binding(for_array=flat)} if self.maybe(0.8) else {}
        return {"type": type_, **binding}, value

    def typed(self, depth):
        kind = self.chance.choice(SCALARS + ["array", "array", "record"] * 2 * (depth < 2))
        if kind == "array":
            items, first = self.typed(depth + 1)
            values = [self.scalar(items) if items in SCALARS else first for _ in range(self.chance.randint(0, 3))]
            binding = {"inputBinding": self.binding()} if self.maybe(0.4) else {}
            return {"type": "array", "items": items, **binding}, values
        if kind == "record":
            fields = {self.name(): self.parameter(depth + 1) for _ in range(self.chance.randint(1, 3))}
            declared = [{"name": name, **field} for name, (field, _) in fields.items()]
            return {"type": "record", "fields": declared}, {name: value for name, (_, value) in fields.items()}
        if kind == "enum":
            return {"type": "enum", "symbols": ["fast", "slow"]}, self.chance.choice(["fast", "slow"])
        return kind, self.scalar(kind)

    def scalar(self, kind):
        return self.chance.choice(
            {
                "string": WORDS,
                "int": [0, 1, -5],
                "long": [2**40],
                "float": [0.5, 1.0, -2.25, 1e-07, 3],
                "boolean": [True, False],
                "File": [{"class": "File", "location": f"data/{name}"} for name in FILES],
                "Directory": [{"class": "Directory", "location": "folder"}],
            }[kind]
        )

    def output(self, stem):
        files = {"type": "array", "items": "File"}
        type_, glob, more = self.chance.choice(
            [
                ("File", "@a.txt", {}),
                ("File", "$(runtime.outdir)/@c.*", {}),
                ("File?", "@absent", {}),
                (files, "@*.txt", {}),
                (files, ["@c.dat", "@[ab].t?t"], {}),
                (files, "@*/*.txt", {}),
                (files, "@none*", {}),
                (["null", files], "@none*", {}),
                ("Directory", "@d", {}),
                ({"type": "array", "items": ["File", "Directory"]}, "@[c-d]*", {}),
                ("string", "@b.txt", {"loadContents": True, "outputEval": "$(self[0].contents)/$(self[0].nameroot)"}),
                ("int", "@?.*", {"outputEval": "$(self.length)"}),
                ("int", "@d", {"loadListing": "shallow_listing", "outputEval": "$(self[0].listing.length)"}),
            ]
        )
        glob = [one.replace("@", stem) for one in glob] if isinstance(glob, list) else glob.replace("@", stem)
        output = {"type": type_, "outputBinding": {"glob": glob, **more}}
        if type_ in ("File", files) and self.maybe():
            output["secondaryFiles"] = self.chance.sample([".idx", "^.idx", "$(self.nameroot).none"], 2)
        if type_ in ("File", files) and self.maybe(0.3):
            output["format"] = "https://formats.example/text"
        return output

    def step(self, stem):
        inputs = {self.name(): self.parameter() for _ in range(self.chance.randint(1, 5))}
        inputs["n"] = {"type": "int"}, 4
        leave = "; ".join(f"echo {name} > {stem}{name.replace('@', stem)}" for name in LEFT)
        script = f'mkdir -p {stem}d/e; {leave}; for word; do printf "<%s>" "$word"; done'
        texts = [*WORDS, "$(inputs.n)", "\\$(kept) $(inputs.n)"]
        arguments = [{**self.binding(), "valueFrom": self.chance.choice(texts)} for _ in range(3)]
        said = {"glob": "said", "loadContents": True, "outputEval": "$(self[0].contents)"}
        tool = {
            "class": "CommandLineTool",
            "requirements": {"ShellCommandRequirement": {}} if self.maybe(0.3) else {},
            "baseCommand": ["sh", "-c", script, "sh"],
            "arguments": [*arguments[: self.chance.randint(0, 3)], *self.chance.sample(texts, 1)],
            "stdout": "said",
            "inputs": {name: parameter for name, (parameter, _) in inputs.items()},
            "outputs": {"said": {"type": "string", "outputBinding": said}, "left": self.output(stem)},
        }
        given = {name: {"default": value} for name, (_, value) in inputs.items() if value is not None}
        return {"run": tool, "in": given, "out": ["said", "left"]}


def comparable(value):
    """Without what depends on where a runner keeps files."""
    if isinstance(value, str):
        return re.sub(rf"/[^<>, ]*/({'|'.join([*FILES, 'folder'])})", r"/\1", value)
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: value.get(key) for key in ("class", "basename", "size", "checksum", "format")}
    kept["secondaryFiles"] = comparable(value.get("secondaryFiles", []))
    return kept | {"listing": sorted(comparable(value.get("listing", [])), key=lambda entry: entry["basename"])}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.everything) for seed in range(1, 12))])
def test_generated_tools_behave_as_under_cwltool(project, seed):
    generator = Generator(seed)
    steps = {f"s{n}": generator.step(f"s{n}-") for n in range(60)}
    outputs = {
        f"{name}_{port}": {"type": "Any?", "outputSource": f"{name}/{port}"}
        for name in steps
        for port in steps[name]["out"]
    }
    project.write(
        "main.cwl", {"cwlVersion": "v1.2", "class": "Workflow", "inputs": {}, "outputs": outputs, "steps": steps}
    )
    for name in (*(f"data/{name}" for name in FILES), "folder/inner"):
        project.write(name, name)

    ours = project.cwl_runner("--outdir", "ours", "main.cwl").outputs
    theirs = project.start("--quiet", "--outdir", "theirs", "main.cwl", program="cwltool").finish().outputs

    assert ours.keys() == theirs.keys() == outputs.keys()
    for port in outputs:
        assert comparable(ours[port]) == comparable(theirs[port]), steps[port.partition("_")[0]]


def test_habits_of_published_workflows_work_as_under_cwltool(project, lab):
    require("node", root=False)

    def seeing(expression, inputs=None, **requirements):
        outputs = {"out": {"type": "Any", "outputBinding": {"outputEval": expression}}}
        return lab.tool("see", "true", inputs, outputs, cwlVersion="v1.0", requirements=requirements)

    count = {"source": "folder/out", "valueFrom": "$(self.listing.length)"}
    steps = {
        "folder": step(
            lab.tool("make", "mkdir d; touch d/a d/b", outputs={"out": glob("d", "Directory")}, cwlVersion="v1.0")
        ),
        "listing": step(seeing("$(inputs.n)", {"n": "int"}), n=count),
        "memory": step(seeing("$(runtime.ram)")),
        "text_as_number": step(seeing("ran", ResourceRequirement={"ramMin": 10, "ramMax": "200"})),
        "empty_entry": step(seeing("ran", InitialWorkDirRequirement={"listing": ["$('')"]})),
    }
    outputs = {f"{name}_out": f"{name}/out" for name in steps if name != "folder"}
    project.write("main.cwl", workflow({}, steps, **outputs) | {"cwlVersion": "v1.0"})
    theirs = project.start("--quiet", "--disable-js-validation", "main.cwl", program="cwltool").finish()
    assert project.cwl_runner("main.cwl").outputs == theirs.outputs
