"""Large documents load, and those past a limit are refused."""

import pytest

from streamflow.core import yamlfile
from streamflow.core.errors import DocumentError
from streamflow.cwl.loading import MAX_NESTING


def workflow(steps):
    requirements = {"SubworkflowFeatureRequirement": {}}
    fields = {"inputs": {"text": "string"}, "outputs": [], "steps": steps, "requirements": requirements}
    return {"cwlVersion": "v1.2", "class": "Workflow", **fields}


def step(run, source="text", out=()):
    return {"run": run, "in": {"text": source}, "out": list(out)}


def test_a_long_chain_is_put_in_order_and_its_tool_is_loaded_once(loaded):
    steps = {f"s{n}": step("echo.cwl", f"s{n - 1}/said" if n else "text", ["said"]) for n in reversed(range(2000))}
    chain = loaded(workflow(steps))
    assert [step.name for step in chain.steps] == list(reversed(steps))
    assert len({id(step.run) for step in chain.steps}) == 1


@pytest.mark.parametrize("template", ["{}", "# not JSON\n{}", "[a?, {}]"])
def test_nesting_is_limited_in_every_parser(template):
    def nested(depth):
        return yamlfile.parse(template.format("[" * depth + "]" * depth).encode(), "deep", DocumentError)

    assert nested(yamlfile.MAX_DEPTH - 1)
    for depth in (yamlfile.MAX_DEPTH + 1, 200_000):
        with pytest.raises(DocumentError, match="deeper than the limit"):
            nested(depth)


def test_aliases_cannot_multiply_or_deepen_without_limit(project):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}*a{n}]\n" for n in range(30))
    project.write("wide.cwl", f"a0: &a0 x\n{levels}")
    assert "wide.cwl:7: aliases expand past the limit" in project.cwl_runner("wide.cwl", code=4).stderr
    project.write("deep.cwl", "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)))
    assert "deeper than the limit" in project.cwl_runner("deep.cwl", code=4).stderr


@pytest.mark.parametrize(("width", "message"), [(1, "imports nest deeper"), (10, "imports expand past")])
def test_imports_cannot_multiply_or_deepen_without_limit(loaded, project, width, message):
    count = 200 // width
    for n in range(count):
        project.write(f"{n}.yml", [{"$import": f"{n + 1}.yml"}] * width)
    project.write(f"{count}.yml", ["x"])
    with pytest.raises(DocumentError, match=message):
        loaded(workflow({}) | {"doc": {"$import": "0.yml"}})


def test_subworkflows_cannot_multiply_or_deepen_without_limit(loaded, project):
    def nested(depth, width):
        for n in range(1, depth):
            run = f"{n + 1}.cwl" if n + 1 < depth else "echo.cwl"
            project.write(f"{n}.cwl", workflow({f"s{i}": step(run) for i in range(width)}))
        return loaded(workflow({"top": step("1.cwl")}))

    assert nested(MAX_NESTING, 1)
    with pytest.raises(DocumentError, match="nest deeper than the limit"):
        nested(MAX_NESTING + 1, 1)
    with pytest.raises(DocumentError, match="more than the limit of 1,000,000 steps"):
        nested(40, 2)


def test_a_data_file_given_as_a_document_is_refused(project):
    with (project / "reads.bam").open("wb") as file:
        file.truncate(yamlfile.MAX_BYTES + 1)
    assert "larger than the limit" in project.cwl_runner("reads.bam", code=4).stderr
