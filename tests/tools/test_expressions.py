"""Interpolation, and the limits and isolation of JavaScript."""

import json
import random
import subprocess
import threading

import pytest

from streamflow.core.errors import DocumentError, Source
from streamflow.cwl.expressions import Expressions
from tests.services import require

SOURCE = Source("tool.cwl", 7)


def javascript(*library):
    return Expressions({"InlineJavascriptRequirement": {"expressionLib": list(library)}}, SOURCE)


def expression_tool(expression):
    return {
        "cwlVersion": "v1.2",
        "class": "ExpressionTool",
        "requirements": {"InlineJavascriptRequirement": {}},
        "inputs": {},
        "outputs": {"out": "Any"},
        "expression": expression,
    }


@pytest.mark.parametrize("version", ["v1.0", "v1.2"])
def test_random_text_is_interpolated_as_cwltool_does(version):
    from cwl_utils.expression import interpolate

    pieces = [*"$(){}\\'\" a\n", "$(", "${", "\\\\", "$(inputs.s)", "$(inputs.n)", "$(inputs['a)'])", "$(self[0].é)"]
    pieces += ['$(inputs["b\\"("])', "$(inputs.list.length)", "$(inputs.list)", "$(null)", "$(runtime.cores)"]
    inputs = {"s": "te$(x)t\\", "n": 1.5, "a)": None, 'b"(': True, "list": [1, {"z": "é", "a": []}]}
    visible = {"inputs": inputs, "self": [{"é": 0}], "runtime": {"cores": 2}}
    expressions = Expressions({}, SOURCE, version)
    chance = random.Random(1)
    evaluated = 0
    for _ in range(20_000):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 7)))
        if "$(" not in text and "${" not in text:
            continue
        try:
            expected = interpolate(text, visible, escaping_behavior=1 if version == "v1.0" else 2)
        except Exception:
            with pytest.raises(DocumentError, match=r"tool\.cwl:7"):
                expressions.evaluate(text, *visible.values())
        else:
            assert expressions.evaluate(text, *visible.values()) == expected, text
            evaluated += 1
    assert evaluated > 5000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$(')' + \"(\" + '\\'')", ")('"),
        ("${ return {a: '}'}; } and $(1 + 1)", '{"a": "}"} and 2'),
        ("$(inputs.word.length)", 4),
        ("$(inputs.absent)", None),
        ("${ }", None),
        ("$(Object.keys(inputs))", ["word", "big"]),
        ("$(inputs.hasOwnProperty('word'))", True),
        ("$(inputs['wo' + 'rd'] // why\n)", "😀é\0"),
        ("$(inputs.big + 0)", 2**53 - 1),
    ],
)
def test_values_cross_into_javascript_and_back(text, expected):
    assert javascript().evaluate(text, {"word": "😀é\0", "big": 2**53 - 1}) == expected


HOLDERS = [
    "globalThis",
    "Math",
    "Object.prototype",
    "Array.prototype.map",
    "Object.getPrototypeOf([].values())",
    "Object.getPrototypeOf(Object.getPrototypeOf((function* () {})()))",
    "Object.getPrototypeOf(Int8Array)",
    "[].map.constructor('return this')()",
    "inputs",
    "inputs.small",
    "inputs.large",
    "inputs.large[3]",
    "runtime",
    "state",
    "helper",
]
COUNTERS = [
    "it.count = (it.count || 0) + 1;",
    "try { it.count = (it.count || 0) + 1; } catch (error) {}",
    "Reflect.set(it, 'count', (it.count || 0) + 1);",
]


@pytest.mark.parametrize("counter", COUNTERS)
@pytest.mark.parametrize("holder", HOLDERS)
def test_a_change_is_seen_by_its_own_evaluation_and_by_no_other(holder, counter):
    expressions = javascript("var state = {};", "function helper() {}")
    inputs = {"small": {}, "large": [{"n": n} for n in range(100)]}
    for _ in range(3):
        assert expressions.evaluate(f"${{ var it = {holder}; {counter} return it.count; }}", inputs) == 1
        assert expressions.evaluate(f"$(({holder}).count)", inputs) is None
    assert inputs == {"small": {}, "large": [{"n": n} for n in range(100)]}


def test_sorting_a_shared_array_leaves_it_alone_for_other_jobs():
    inputs = {"large": list(range(100))}
    expressions = javascript()
    assert expressions.evaluate("$(inputs.large.sort(function (a, b) { return b - a; })[0])", inputs) == 99
    assert expressions.evaluate("$(inputs.large[0] + 0)", inputs) == 0


def test_a_library_may_extend_built_in_objects_for_its_own_tool_only():
    extended = javascript("String.prototype.shout = function () { return this.toUpperCase(); };")
    assert [extended.evaluate("$('a'.shout())", {}) for _ in range(2)] == ["A", "A"]
    assert javascript().evaluate("$(typeof 'a'.shout)", {}) == "undefined"


def test_a_shared_array_is_handed_over_once():
    reads = []

    class Watched(dict):
        def items(self):
            reads.append(1)
            return super().items()

    large = [Watched(n=n) for n in range(100)]
    expressions = javascript()
    for i in range(50):
        assert expressions.evaluate("$(inputs.large[inputs.i].n + self[1].n)", {"large": large, "i": i}, large) == i + 1
    assert len(reads) == 100


def test_there_is_no_way_to_files_or_the_network():
    names = ["require", "process", "std", "os", "fetch", "XMLHttpRequest", "print", "scriptArgs"]
    assert {javascript().evaluate(f"$(typeof {name})", {}) for name in names} == {"undefined"}


def test_threads_evaluate_side_by_side():
    expressions, results = javascript("function down(n) { return n ? down(n - 1) + 1 : 0; }"), {}

    def work(n):
        results[n] = {expressions.evaluate("$(down(inputs.n))", {"n": n}) for _ in range(200)}

    threads = [threading.Thread(target=work, args=(n,)) for n in (10, 200, 500)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {10: {10}, 200: {200}, 500: {500}}


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("${ while (true) { try { while (true); } catch (error) {} } }", "ran for more than 0.3 s"),
        ("$(/(a+)+b/.test('a'.repeat(60)))", "ran for more than 0.3 s"),
        ("$(new ArrayBuffer(1e9))", "more than 512 MiB"),
        ("${ function again() { again(); } again(); }", "Maximum call stack"),
        ("${ var a = []; for (var i = 0; i < 2000; i++) a = [a]; return {out: a}; }", "nested"),
        ("${ var a = {}; a.a = a; return a; }", "circular"),
        ("${ throw 'no reads were given'; }", "no reads were given"),
        ("${ return 1 +; }", "SyntaxError"),
        ("${ return 1; ", "no matching '}'"),
        ("$(3)", "must give an object"),
    ],
)
def test_a_bad_expression_is_reported_at_its_line(project, expression, cause):
    path = project.write("tool.cwl", expression_tool(expression))
    line = next(n for n, text in enumerate(path.read_text().splitlines(), 1) if '"expression"' in text)
    project.env["STREAMFLOW_EVAL_TIMEOUT"] = "0.3"
    result = project.cwl_runner("tool.cwl", code=4)
    assert f"tool.cwl:{line}" in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize("options", ["{}", "{numeric: true}", "{sensitivity: 'base'}"])
def test_names_are_collated_as_by_node(options):
    require("node", root=False)
    chance = random.Random(3)
    names = ["".join(chance.choices("aAbBeéÉz0019_-. +~", k=chance.randint(0, 5))) for _ in range(400)]
    code = f"inputs.names.slice().sort((a, b) => a.localeCompare(b, 'en', {options}))"
    script = f"const inputs = {json.dumps({'names': names})}; console.log(JSON.stringify({code}))"
    theirs = subprocess.run(["node", "-e", script], capture_output=True, check=True).stdout
    assert javascript().evaluate(f"$({code})", {"names": names}) == json.loads(theirs)


def test_console_and_the_last_match_are_there_as_in_node():
    assert javascript().evaluate("${ console.log('x'); return 1; }", {}) == 1
    for match in ("/(b+)/.test('abbc')", "'abbc'.match(/(b+)/)", "'abbc'.replace(/(b+)/g, '')"):
        assert javascript().evaluate(f"${{ {match}; return [RegExp.$1, RegExp.$2]; }}", {}) == ["bb", ""]
    assert javascript().evaluate("$(RegExp.$1)", {}) == ""
