"""Random workflows: nesting, scatter, conditionals, several outputs, directories and files that pass through."""

import json

FEATURES = ("Scatter", "Subworkflow", "MultipleInput")


def tool(rng, inputs):
    return {
        "class": "CommandLineTool",
        "baseCommand": ["simulate", f"salt{rng.randrange(10**6)}"],
        "inputs": {name: {"type": "Any", "inputBinding": {"position": n}} for n, name in enumerate(inputs)},
        "outputs": {
            "out": rng.choice(
                [
                    {"type": "File", "outputBinding": {"glob": "a"}},
                    {"type": "File", "outputBinding": {"glob": "a"}},
                    {"type": "Directory", "outputBinding": {"glob": "folder"}},
                ]
            ),
            "both": {"type": "File[]", "outputBinding": {"glob": "[ab]"}},
        },
    }


PASS_THROUGH = {
    "class": "ExpressionTool",
    "requirements": {"InlineJavascriptRequirement": {}},
    "inputs": {"x": {"type": "Any", "loadListing": "shallow_listing"}},
    "outputs": {"out": "Any"},
    "expression": "$({out: inputs.x.listing ? inputs.x.listing[0] : inputs.x})",
}


def workflow(rng, depth=0):
    singles, arrays, steps = ["x"], ["xs"], {}
    for number in range(rng.randint(1, 3) if depth else rng.randint(3, 6)):
        name, single, array = f"s{number}", rng.choice(singles[-2:]), rng.choice(arrays[-2:])
        kind = rng.choice(["tool", "tool", "merge", "when", "pass", *(["nested"] if depth < 2 else [])])
        step = {"in": {"x": single}, "out": ["out"]}
        if kind == "nested":
            step |= {"run": workflow(rng, depth + 1), "in": {"x": single, "xs": array, "on": "on"}}
        elif kind == "pass":
            step["run"] = PASS_THROUGH
        elif kind == "when":
            step |= {"run": tool(rng, ["x"]), "when": "$(inputs.on)", "in": {"x": single, "on": "on"}}
            steps[f"{name}if"] = step
            picked = {"source": [f"{name}if/out", single], "pickValue": "first_non_null"}
            step = {"run": tool(rng, ["x"]), "in": {"x": picked}, "out": ["out"]}
        else:
            step["in"]["y"] = array if kind == "merge" else rng.choice(singles)
            step["run"] = tool(rng, ["x", "y"])
        if kind in ("tool", "nested", "pass") and rng.random() < 0.5 / (depth + 1):
            step["scatter"], step["in"]["x"] = "x", array
            arrays.append(f"{name}/out")
        else:
            singles.append(f"{name}/out")
            if kind in ("tool", "merge") and rng.random() < 0.4:
                step["out"].append("both")
                arrays.append(f"{name}/both")
        steps[name] = step
    steps["last"] = {"run": tool(rng, ["x", "y"]), "in": {"x": singles[-1], "y": arrays[-1]}, "out": ["out"]}
    outputs = {"out": {"type": "Any", "outputSource": "last/out"}}
    if not depth:
        outputs["more"] = {"type": "Any", "outputSource": rng.choice(singles[1:] + arrays[1:])}
    many = {"type": "array", "items": "Any"}
    process = {"class": "Workflow", "inputs": {"x": "Any", "xs": {"type": many}, "on": "boolean"}}
    if not depth:
        process |= {"cwlVersion": "v1.2", "requirements": {f"{name}FeatureRequirement": {} for name in FEATURES}}
    return process | {"outputs": outputs, "steps": steps}


def tools(process):
    for step in process["steps"].values():
        if step["run"]["class"] == "Workflow":
            yield from tools(step["run"])
        elif step["run"]["class"] == "CommandLineTool":
            yield step["run"]


def input_file(folder, name, value):
    (folder / name).write_text(json.dumps({"value": value, "versions": {}}))
    return {"class": "File", "path": str(folder / name)}


def inputs(rng, folder):
    """The array may be empty, and may hold one file several times."""
    files = [input_file(folder, f"input{n}", f"value{n}") for n in range(4)]
    return {"x": files[0], "xs": rng.choices(files, k=rng.choice([0, 2, 3, 4])), "on": rng.random() < 0.5}
