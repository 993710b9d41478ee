"""Running JavaScript in an embedded engine that has no files, no network and no memory of earlier evaluations.

A new engine for every evaluation is the simple way to forget, but it costs a quarter of a millisecond and a copy of
every input. So code is first tried in a long-lived engine in which all that outlives a call is frozen: the built-in
objects, and the large values that jobs share. Code that raises any error there, even one that it catches, may have
tried to change them, and gets a new engine of its own from then on.
"""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Mapping
from typing import Any

from _quickjs import Context, JSException  # type: ignore[import-not-found]

from streamflow.core.values import Memo, is_large
from streamflow.cwl import polyfills

TIME_LIMIT_VARIABLE = "STREAMFLOW_EVAL_TIMEOUT"
_SECONDS = 20.0
_MEBIBYTES = 512
_STACK_BYTES = 1 << 20
_SLICE = 1024

# These can fail to change a frozen object without raising an error, or can tell that it is frozen.
_NEEDS_OWN_ENGINE = re.compile(r"\b(?:Reflect|Function|eval|globalThis|isFrozen|isSealed|isExtensible)\b")
_INPUT_USE = re.compile(r"\binputs\b(?:\.(\w+)(?![\w$\\]|\s*\())?")

_FREEZE_ENGINE = """
(function () {
    "use strict";
    let raised = false;
    Error.prepareStackTrace = () => { raised = true; return ""; };
    delete Error.prepareStackTrace;
    delete Error.stackTraceLimit;

    const seen = new Set([
        globalThis, function* () {}, async function () {}, async function* () {}, [].values(), ""[Symbol.iterator](),
        new Map().keys(), new Set().keys(), "".matchAll(/x/g), [].values().drop(0), Iterator.from({next() {}}),
        Iterator.concat?.(), Iterator.zip?.([]), (function () { return arguments; })(),
    ]);
    for (const object of seen) {
        if (Object(object) !== object) continue;
        seen.add(Object.getPrototypeOf(object));
        for (const key of Reflect.ownKeys(object)) {
            const property = Object.getOwnPropertyDescriptor(object, key);
            seen.add(property.value).add(property.get).add(property.set);
        }
        Object.freeze(object);
    }

    const freeze = (value) => {
        if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(freeze);
        return value;
    };
    const call = (code, text, sharedSelf, ...shared) => {
        raised = false;
        const [inputs, self, runtime, names] = JSON.parse(text);
        names.forEach((name, index) => { inputs[name] = shared[index]; });
        const result = JSON.stringify([code(inputs, sharedSelf ?? self, runtime)]);
        return raised ? null : result;
    };
    const extend = (array, text) => array.push(...JSON.parse(text));
    return (name) => ({freeze, extend, call})[name];
})()
"""


class ScriptError(Exception):
    """The code threw, or passed a limit."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint


def _time_limit() -> float:
    try:
        return float(os.environ.get(TIME_LIMIT_VARIABLE, _SECONDS))
    except ValueError:
        raise ScriptError(f"{TIME_LIMIT_VARIABLE} is not a number of seconds") from None


def _new_engine() -> Any:
    engine = Context()
    engine.set_memory_limit(_MEBIBYTES << 20)
    engine.set_max_stack_size(_STACK_BYTES)
    engine.eval(polyfills.STATELESS)
    engine.set_time_limit(_time_limit())
    return engine


class _FrozenEngine:
    def __init__(self) -> None:
        self._engine = _new_engine()
        export = self._engine.eval(_FREEZE_ENGINE)
        self._freeze, self._extend, self._call = map(export, ("freeze", "extend", "call"))
        self._functions: dict[str, Any] = {}
        self._shared: Memo[Any] = Memo()

    def run(self, code: str, inputs: Mapping[str, Any], self_value: Any, runtime: Any) -> str | None:
        """The result as JSON, or None if an error was raised and caught."""
        if code not in self._functions:
            self._functions[code] = self._engine.eval(code)
        shared = {name: self._share(value) for name, value in inputs.items() if is_large(value)}
        if shared:
            inputs = {**inputs, **dict.fromkeys(shared)}
        shared_self = self._share(self_value) if is_large(self_value) else None
        text = _encode([inputs, self_value if shared_self is None else None, runtime, list(shared)])
        result: str | None = self._call(self._functions[code], text, shared_self, *shared.values())
        return result

    def _share(self, value: Any) -> Any:
        return self._shared.get(value, lambda: self._freeze(self._copy(value)))

    def _copy(self, value: Any) -> Any:
        """An array goes in slices, so that its whole text is never in memory beside it."""
        if not isinstance(value, list):
            return self._engine.parse_json(_encode(value))
        array = self._engine.parse_json("[]")
        for start in range(0, len(value), _SLICE):
            self._extend(array, _encode(value[start : start + _SLICE]))
        return array


_encode = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode

# An engine may only be used by the thread that made it.
_thread = threading.local()


class Script:
    """One `$(...)` or `${...}`, given without its dollar sign, with the library that precedes it."""

    def __init__(self, code: str, library: str) -> None:
        body = code if code.startswith("{") else f"{{return ({code[1:-1]}\n);}}"
        self._library = library
        self._call = f"(function(){body})()"
        self._function = f'(function(inputs, self, runtime){{"use strict";\n{library}\n;return {self._call};}})'
        self._reads_last_match = "RegExp.$" in self._function
        self._own_engine = self._reads_last_match or bool(_NEEDS_OWN_ENGINE.search(self._function))
        named = set(_INPUT_USE.findall(f"{library}\n{code}"))
        self._ports = None if self._own_engine or "" in named else sorted(named)
        self._uses_self = self._own_engine or "self" in code or "self" in library

    def run(self, inputs: Mapping[str, Any], self_value: Any, runtime: Mapping[str, Any] | None) -> Any:
        ports = inputs if self._ports is None else self._ports
        arguments = (
            {name: inputs[name] for name in ports if name in inputs},
            self_value if self._uses_self else None,
            dict(runtime or {}),
        )
        try:
            text = None if self._own_engine else self._run_frozen(*arguments)
            if text is None:
                self._own_engine = True
                text = self._run_alone(*arguments)
            return json.loads(text)[0]
        except JSException as error:
            raise _explain(error) from None
        except (RecursionError, ValueError, TypeError, LookupError):
            raise ScriptError("its result is nested too deeply or is not JSON") from None

    def _run_frozen(self, inputs: Mapping[str, Any], self_value: Any, runtime: Any) -> str | None:
        if getattr(_thread, "engine", None) is None:
            _thread.engine = _FrozenEngine()
        engine: _FrozenEngine = _thread.engine
        try:
            return engine.run(self._function, inputs, self_value, runtime)
        except JSException as error:
            if _timed_out(error):
                raise
            if _out_of_memory(error):
                _thread.engine = None
            return None

    def _run_alone(self, inputs: Mapping[str, Any], self_value: Any, runtime: Any) -> str:
        engine = _new_engine()
        if self._reads_last_match:
            engine.eval(polyfills.LAST_MATCH)
        for name, value in (("inputs", inputs), ("self", self_value), ("runtime", runtime)):
            engine.set(name, engine.parse_json(_encode(value)))
        result: str = engine.eval(f'"use strict";\n{self._library}\n;JSON.stringify([{self._call}])')
        return result


def _timed_out(error: Exception) -> bool:
    return str(error).startswith("InternalError: interrupted")


def _out_of_memory(error: Exception) -> bool:
    return str(error).startswith("InternalError: out of memory")


def _explain(error: Exception) -> ScriptError:
    if _timed_out(error):
        hint = f"Look for an endless loop, or set {TIME_LIMIT_VARIABLE} to more seconds."
        return ScriptError(f"it ran for more than {_time_limit():g} s", hint)
    if _out_of_memory(error):
        return ScriptError(f"it needs more than {_MEBIBYTES} MiB of memory")
    return ScriptError(re.split(r"\n(?:    at |undefined$|$)", str(error))[0])
