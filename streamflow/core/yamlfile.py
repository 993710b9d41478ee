"""The one reader of YAML and JSON: streamflow.yml, CWL documents and input files.

ruamel.yaml turns the text into events. The data is built from them here, with no recursion, so that the limits apply
while the file is being read. Its C composer would overflow the stack on a deep file first.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from streamflow.core.errors import Source, StreamFlowError

MAX_BYTES = 128 * 2**20
MAX_DEPTH = 128
MAX_ALIASED = 1_000_000
"""How many values all the aliases of a file may stand for. Each hundred characters of text count as one more."""

T = TypeVar("T")

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"""(?P<decimal>[-+]?[0-9][0-9_]*)
    |(?P<prefixed>[-+]?0(?:b[01_]+|o[0-7_]+|x[0-9a-fA-F_]+))
    |(?P<real>[-+]?(?:[0-9][0-9_]*(?:\.[0-9_]*)?(?:[eE][-+]?[0-9]+)?|\.[0-9_]+(?:[eE][-+][0-9]+)?))
    |(?P<special>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))""",
    re.VERBOSE,
)
_SLIPS = (
    (r"^[ -]*\xa0|^[^:#]*:\xa0", "YAML does not take a no-break space for a space", "Retype the spaces of this line."),
    (r"^```", "this is the fence of a Markdown code block", "Remove the lines that start with ```."),
    (r"^\s*(//|/\*)", "this is not a comment in YAML or JSON", "Remove it, or start it with '#'."),
)
_STANDARD_TAG = "tag:yaml.org,2002:"
_NO_KEY, _MERGE = object(), object()


@dataclass(frozen=True, slots=True)
class Unquoted:
    """A number or boolean with its spelling, for a reader who may find that text was meant: `007`, `1.10`."""

    value: bool | int | float
    text: str


class _MistakeError(Exception):
    def __init__(self, message: str, line: int | None = None, hint: str | None = None) -> None:
        self.message, self.line, self.hint = message, line, hint


def parse(content: bytes, name: str, error: type[StreamFlowError], *, spellings: bool = False) -> Any:
    """Plain data, by the core rules of YAML 1.2. Keys are always text. An alias is the same object as its anchor.

    With `spellings`, numbers and booleans come as `Unquoted`.
    """
    text = decode(content, name, error)
    try:
        if text.lstrip().startswith(("{", "[")):
            # What is not JSON may still be YAML, whose parser also knows the line of a mistake.
            with suppress(ValueError, RecursionError):
                return _parse_json(text, spellings)
        return _read(text, lambda events: _build(events, spellings))
    except _MistakeError as mistake:
        raise error(mistake.message, Source(name, mistake.line), mistake.hint) from None


def locate(content: bytes, name: str, path: Sequence[str | int]) -> Source:
    """The line of the key or list item at `path`, or of its nearest ancestor. For errors: it reads the file again."""
    return locator(content, name)(path)


def locator(content: bytes, name: str) -> Callable[[Sequence[str | int]], Source]:
    """`locate` for many paths, at the cost of one."""
    lines: dict[tuple[str, ...], int] = {}
    with suppress(_MistakeError, StreamFlowError):
        lines = _read(decode(content, name, StreamFlowError), _index)

    def find(path: Sequence[str | int]) -> Source:
        parts = tuple(map(str, path))
        ancestors = (parts[:length] for length in range(len(parts), -1, -1))
        return Source(name, next((lines[ancestor] for ancestor in ancestors if ancestor in lines), None))

    return find


def decode(content: bytes, name: str, error: type[StreamFlowError]) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, without its byte order mark."""
    if len(content) > MAX_BYTES:
        raise error(f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB", Source(name))
    try:
        return content.decode(json.detect_encoding(content))  # YAML tells them apart by the same rules as JSON.
    except UnicodeDecodeError as failure:
        source = Source(name, content.count(b"\n", 0, failure.start) + 1)
        raise error(f"this is not valid {failure.encoding.upper()} text", source, "Save it as UTF-8.") from None


def _parse_json(text: str, spellings: bool) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            raise ValueError("duplicate key")
        return result

    def number(spelling: str) -> Any:
        return _scalar(spelling, spellings)

    data = json.loads(
        text, object_pairs_hook=mapping, parse_int=number if spellings else int, parse_float=number, parse_constant=str
    )
    level = [data]
    for _ in range(MAX_DEPTH):
        children = (parent.values() if isinstance(parent, dict) else parent for parent in level)
        if not (level := [child for group in children for child in group if isinstance(child, (dict, list))]):
            return data
    raise ValueError("too deep")


def _read(text: str, consume: Callable[[Iterable[Any]], T]) -> T:
    from ruamel.yaml import YAML
    from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]
    from ruamel.yaml.error import YAMLError

    try:
        return consume(iter(CParser(text.encode()).get_event, None))
    except YAMLError:
        pass
    # The C parser knows YAML 1.1 only, and so refuses `{type: File?}` and `[http://host]`. The slow one decides.
    try:
        return consume(YAML(typ="safe", pure=True).parse(text))
    except (YAMLError, AssertionError, ValueError, OverflowError) as failure:
        raise _explain(failure, text) from None


def _explain(failure: Exception, text: str) -> _MistakeError:
    if (position := getattr(failure, "position", None)) is not None:
        return _MistakeError(f"the character {text[position]!r} is not allowed", text.count("\n", 0, position) + 1)
    if (mark := getattr(failure, "problem_mark", None)) is None:
        return _MistakeError(f"invalid YAML: {failure}")
    problem, context, start = (getattr(failure, part) for part in ("problem", "context", "context_mark"))
    if text[mark.index : mark.index + 1] == "\t":
        return _MistakeError("YAML does not allow a tab here", mark.line + 1, "Replace it with spaces.")
    # The parser often notices these a line or two late.
    first = max(0, min(mark.line - 2, start.line if start else mark.line))
    for number, line in enumerate(text.split("\n", mark.line + 1)[first : mark.line + 1], first + 1):
        for pattern, message, advice in _SLIPS:
            if re.search(pattern, line):
                return _MistakeError(message, number, advice)
    where = f" ({context} from line {start.line + 1})" if context and start and start.line != mark.line else ""
    hint = "Check the indentation, and put quotes around text that holds ': '." if "mapping values" in problem else None
    return _MistakeError(f"invalid YAML: {problem}{where}", mark.line + 1, hint)


def _scalar(text: str, spellings: bool) -> Any:
    value: Any = _WORDS.get(text, text)
    if match := _NUMBER.fullmatch(text):
        digits = text.replace("_", "")
        with suppress(ValueError):
            if match.lastgroup in ("decimal", "prefixed"):
                value = int(digits, 10 if match.lastgroup == "decimal" else 0)
            else:
                value = float(digits if match.lastgroup == "real" else digits.replace(".", ""))
                if "e" in text.lower() and value.is_integer() and abs(value) < 2**53:
                    value = int(value)  # `1e6` is a whole number, and CWL wants it passed on as 1000000.
    return Unquoted(value, text) if spellings and isinstance(value, (int, float)) else value


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end has not come yet."""

    data: Any
    anchor: str | None = None
    start: int = 0
    """How many values came before it."""
    height: int = 0
    key: Any = _NO_KEY
    merged: dict[str, Any] | None = None


def _build(events: Iterable[Any], spellings: bool) -> Any:
    top = _Open([])
    stack: list[_Open] = []
    anchors: dict[str, tuple[Any, int, int]] = {}
    count = aliased = 0
    value: Any
    for event in events:
        kind = type(event).__name__
        is_key = top.key is _NO_KEY and type(top.data) is dict
        if kind == "ScalarEvent":
            value, anchor, size, height = event.value, event.anchor, 1 + len(event.value) // 100, 0
            count += size
            if event.style == '"' and not value.isascii():  # JSON writes an emoji as two escapes.
                value = value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            if is_key:
                value = _MERGE if value == "<<" and not event.style else value
            elif event.implicit[0] or _tag(event) in ("int", "float", "bool", "null"):
                value = _scalar(value, spellings)
        elif kind in ("MappingStartEvent", "SequenceStartEvent"):
            _tag(event)
            stack.append(top)
            top = _Open({} if kind == "MappingStartEvent" else [], event.anchor, count)
            count += 1
            _check_depth(len(stack), event)
            continue
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            value = top.data if top.merged is None else top.merged | top.data
            anchor, size, height = top.anchor, count - top.start, top.height + 1
            top = stack.pop()
        elif kind == "AliasEvent":
            if event.anchor not in anchors:
                hint = "Put quotes around text that starts with '*'."
                raise _MistakeError("no complete anchor of this name comes before the alias", _line(event), hint)
            anchor, (value, size, height) = None, anchors[event.anchor]
            count, aliased = count + size, aliased + size
            if aliased > MAX_ALIASED:
                raise _MistakeError(f"aliases expand past the limit of {MAX_ALIASED:,} values", _line(event))
            _check_depth(len(stack) + height, event)
        else:
            continue
        if anchor is not None:
            anchors[anchor] = (value, size, height)
        if height > top.height:
            top.height = height
        _add(top, value, event)
        if not stack and len(top.data) > 1 and top.data.pop() is not None:
            raise _MistakeError("the file holds more than one YAML document", _line(event), "Remove the second '---'.")
    return top.data[0] if top.data else None


def _add(parent: _Open, value: Any, event: Any) -> None:
    if type(parent.data) is list:
        parent.data.append(value)
    elif parent.key is _NO_KEY:
        if not isinstance(value, str) and value is not _MERGE:
            raise _MistakeError("a key must be text", _line(event), "Put quotes around text that starts with { or [.")
        if isinstance(value, str) and value.startswith("\xa0"):
            raise _MistakeError(_SLIPS[0][1], _line(event), _SLIPS[0][2])
        if value in parent.data:
            raise _MistakeError(f"duplicate key '{value}'", _line(event), "Remove or rename one of the two.")
        parent.key = value
    elif parent.key is _MERGE:
        if parent.merged is not None:
            raise _MistakeError("duplicate key '<<'", _line(event), "Merge several with '<<: [*first, *second]'.")
        parent.merged, parent.key = {}, _NO_KEY
        for other in value if isinstance(value, list) else [value]:
            if not isinstance(other, dict):
                raise _MistakeError("'<<' takes a mapping or a list of mappings", _line(event))
            parent.merged.update({key: item for key, item in other.items() if key not in parent.merged})
    else:
        parent.data[parent.key] = value
        parent.key = _NO_KEY


def _tag(event: Any) -> str | None:
    if event.tag in (None, "!"):
        return None
    tag = str(event.tag).removeprefix(_STANDARD_TAG)
    if tag not in ("str", "int", "float", "bool", "null", "map", "seq", "timestamp"):
        raise _MistakeError("unknown YAML tag", _line(event), "Put quotes around text that starts with '!'.")
    return tag


def _check_depth(depth: int, event: Any) -> None:
    if depth > MAX_DEPTH:
        raise _MistakeError(f"nested deeper than the limit of {MAX_DEPTH} levels", _line(event))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _index(events: Iterable[Any]) -> dict[tuple[str, ...], int]:
    """The line of each key and list item, by path."""
    lines: dict[tuple[str, ...], int] = {}
    path: list[str] = []
    parents: list[list[Any]] = []  # For each open collection: whether it is a mapping, and how many nodes it has had.
    for event in events:
        kind = type(event).__name__
        if kind in ("MappingEndEvent", "SequenceEndEvent"):
            del path[-1], parents[-1]
        elif not kind.startswith(("Stream", "Document")):
            if parents:
                is_mapping, seen = parents[-1]
                parents[-1][1] += 1
                if not is_mapping or seen % 2 == 0:
                    path[-1] = getattr(event, "value", "") if is_mapping else str(seen)
            lines.setdefault(tuple(path), _line(event))
            if kind.endswith("StartEvent"):
                path.append("")
                parents.append([kind == "MappingStartEvent", 0])
                _check_depth(len(parents), event)
    return lines
