"""Parameter references, JavaScript expressions, and the strings that embed them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from streamflow.core.errors import DocumentError, Source, suggest

if TYPE_CHECKING:
    from streamflow.cwl.javascript import Script
    from streamflow.cwl.model import Process, Requirements

Field = tuple[str, ...]
"""The path of a field in its process, for `Process.locate`."""

_OPENING = re.compile(r"\$[({]|\\(?:\\|\$[({])")
_OPENING_BEFORE_V1_2 = re.compile(r"\$[({]|\\.", re.DOTALL)
_BRACKET_OR_STRING = re.compile(r"""[(){}]|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|['"]""", re.DOTALL)
_SEGMENT = r"""\.(\w+)|\[([0-9]{1,18})\]|\['((?:[^'\\]|\\['"])++)'\]|\["((?:[^"\\]|\\['"])++)"\]"""
_REFERENCE = re.compile(rf"\((inputs|self|runtime|null(?=\)))((?:{_SEGMENT})*)\)")


def is_expression(text: Any) -> bool:
    return isinstance(text, str) and ("$(" in text or "${" in text)


def split(text: str, version: str = "v1.2") -> list[str]:
    """Plain text at the even indices and code, without its dollar sign, at the odd ones.

    Raises ValueError if an expression is not closed.
    """
    opening = _OPENING_BEFORE_V1_2 if version in ("v1.0", "v1.1") else _OPENING
    parts: list[str] = []
    plain: list[str] = []
    position = 0
    while found := opening.search(text, position):
        plain.append(text[position : found.start()])
        if found[0].startswith("\\"):
            plain.append(found[0][1:])
            position = found.end()
        else:
            position = _end_of_code(text, found.end() - 1)
            parts += ["".join(plain), text[found.end() - 1 : position]]
            plain = []
    return [*parts, "".join(plain) + text[position:]]


def _end_of_code(text: str, start: int) -> int:
    opening, closing = "()" if text[start] == "(" else "{}"
    depth = 0
    for token in _BRACKET_OR_STRING.finditer(text, start):
        if token[0] in ("'", '"'):
            raise ValueError(f"a {token[0]} in it is never closed (quotes count in comments too)")
        depth += (token[0] == opening) - (token[0] == closing)
        if depth == 0:
            return token.end()
    raise ValueError(f"its '${opening}' has no matching '{closing}'")


class _Failure(Exception):
    """Its arguments are the cause and a hint."""


class _Code:
    """One `$(...)` or `${...}`."""

    def __init__(self, code: str, library: str | None) -> None:
        self._code = code
        self._library = library
        self._script: Script | None = None
        self._root: str | None = None
        self._keys: list[str | int] = []
        if reference := _REFERENCE.fullmatch(code):
            self._root = reference[1]
            for name, index, single, double in re.findall(_SEGMENT, reference[2]):
                self._keys.append(int(index) if index else name or (single or double).replace("\\", ""))

    def run(self, inputs: Mapping[str, Any], self_value: Any, runtime: Mapping[str, Any] | None) -> Any:
        if self._root is not None:
            value = {"inputs": inputs, "self": self_value, "runtime": runtime or {}, "null": None}[self._root]
            for key in self._keys:
                if isinstance(value, list) and key == "length":
                    value = len(value)
                elif _has(value, key):
                    value = value[key]
                elif self._library is None:
                    raise _missing(value, key)
                else:
                    break  # JavaScript may still make something of it, such as the length of a string.
            else:
                return value
        if self._library is None:
            raise _Failure("it is not a plain parameter reference", "JavaScript needs InlineJavascriptRequirement.")

        from streamflow.cwl import javascript

        self._script = self._script or javascript.Script(self._code, self._library)
        try:
            return self._script.run(inputs, self_value, runtime)
        except javascript.ScriptError as error:
            raise _Failure(str(error), error.hint) from None


def _has(value: Any, key: str | int) -> bool:
    if isinstance(key, int):
        return isinstance(value, list) and key < len(value)
    return isinstance(value, (dict, Mapping)) and key in value


def _missing(value: Any, key: str | int) -> _Failure:
    if isinstance(value, Mapping):
        return _Failure(f"there is no '{key}'", suggest(str(key), value))
    return _Failure(f"{'null' if value is None else 'the value'} has no element '{key}'", None)


class Expressions:
    """Evaluates the expressions of one process or step, and compiles each only once."""

    def __init__(self, requirements: Requirements, source: Source, version: str = "v1.2") -> None:
        javascript = requirements.get("InlineJavascriptRequirement")
        self._library = None if javascript is None else "\n".join(javascript.get("expressionLib") or ())
        self._version = version
        self._locate: Callable[..., Source] = lambda *field: source
        self._compiled: dict[str, list[str | _Code]] = {}

    @classmethod
    def of(cls, process: Process) -> Expressions:
        """With errors that point at the `field` given to `evaluate`."""
        expressions = cls({**process.hints, **process.requirements}, process.source, process.version)
        expressions._locate = process.locate
        return expressions

    def evaluate(
        self,
        text: Any,
        inputs: Mapping[str, Any],
        self_value: Any = None,
        runtime: Mapping[str, Any] | None = None,
        field: Field = (),
        strip: bool = True,
    ) -> Any:
        """The value of `text`. With `strip`, white space around a string that has expressions is ignored."""
        if not is_expression(text):
            return text
        try:
            parts = self._compile(text.strip() if strip else text)
            values = [part if isinstance(part, str) else part.run(inputs, self_value, runtime) for part in parts]
        except _Failure as failure:
            cause, hint = failure.args
            shown = " ".join(text.split())
            shown = shown if len(shown) <= 70 else shown[:67] + "..."
            raise self.error(f"the expression `{shown}` failed: {cause}", field, hint) from None
        return values[0] if len(values) == 1 else "".join(map(as_text, values))

    def reads_inputs(self, text: Any) -> bool:
        """Whether the value of `text` may depend on `inputs`."""
        return is_expression(text) and "inputs" in text + (self._library or "")

    def error(self, message: str, field: Field, hint: str | None = None) -> DocumentError:
        return DocumentError(message, self._locate(*field), hint)

    def _compile(self, text: str) -> list[str | _Code]:
        if text not in self._compiled:
            try:
                parts = split(text, self._version)
            except ValueError as error:
                raise _Failure(str(error), None) from None
            self._compiled[text] = [
                _Code(part, self._library) if index % 2 else part for index, part in enumerate(parts) if part
            ]
        return self._compiled[text]


def as_text(value: Any) -> str:
    """A value as it appears inside a longer string."""
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


class Scope:
    """What the expressions of one job can see."""

    __slots__ = ("error", "expressions", "inputs", "runtime")

    def __init__(
        self, expressions: Expressions, inputs: Mapping[str, Any], runtime: Mapping[str, Any] | None = None
    ) -> None:
        self.expressions = expressions
        self.inputs = inputs
        self.runtime = runtime
        self.error = expressions.error

    def evaluate(self, text: Any, field: Field, self_value: Any = None, strip: bool = True) -> Any:
        return self.expressions.evaluate(text, self.inputs, self_value, self.runtime, field, strip)

    def expect(self, kind: str, text: Any, field: Field, self_value: Any = None) -> Any:
        return self.check(kind, self.evaluate(text, field, self_value), field)

    def check(self, kind: str, value: Any, field: Field) -> Any:
        """`value`, if it is one of `_KINDS`, or null where `kind` ends with `?`."""
        types, name = _KINDS[kind.rstrip("?")]
        if (value is None and kind.endswith("?")) or (
            isinstance(value, types) and isinstance(value, bool) == (types is bool)
        ):
            return value
        raise self.error(f"'{field[-1]}' must be {name}, but it is {show(value)}", field)


_KINDS: dict[str, tuple[Any, str]] = {
    "string": (str, "a string"),
    "int": (int, "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": (bool, "true or false"),
}


def show(value: Any) -> str:
    """A value for a message. A string appears whole or not at all, so that a secret can be found and masked."""
    if isinstance(value, str):
        return f"the string '{value}'" if len(value) <= 60 else "a string"
    if isinstance(value, list):
        return "an array"
    if isinstance(value, dict):
        return f"a {value['class']}" if value.get("class") in ("File", "Directory") else "a record"
    return json.dumps(value, default=str)
