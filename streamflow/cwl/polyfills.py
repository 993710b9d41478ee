"""What Node.js has and the embedded engine lacks, as far as published workflows rely on it."""

STATELESS = r"""
(function () {
    "use strict";
    const ignore = () => {};
    globalThis.console = {log: ignore, info: ignore, warn: ignore, error: ignore, debug: ignore};

    // Unicode's default order: punctuation, digits, letters. Accents count next, and case last.
    const punctuation = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";
    const keys = (text, numeric) => {
        const letters = [], accents = [], cases = [];
        const parts = String(text).normalize("NFD").match(numeric ? /[0-9]+|[^]\p{M}*/gu : /[^]\p{M}*/gu);
        for (const part of parts ?? []) {
            const lower = part.toLowerCase(), rank = punctuation.indexOf(part[0]), isNumber = /^[0-9]+$/.test(part);
            letters.push(...(rank >= 0 ? [0, rank] : isNumber ? [1, Number(part)] : [2, lower.codePointAt(0)]));
            accents.push(isNumber ? "" : lower.slice(1));
            cases.push(part !== lower);
        }
        return {letters, accents, cases};
    };
    const compare = (one, other) => {
        const at = one.findIndex((key, index) => index < other.length && key !== other[index]);
        return at < 0 ? Math.sign(one.length - other.length) : one[at] < other[at] ? -1 : 1;
    };
    String.prototype.localeCompare = function (that, locales, {numeric, sensitivity = "variant"} = {}) {
        const one = keys(this, numeric), other = keys(that, numeric);
        return compare(one.letters, other.letters)
            || (["accent", "variant"].includes(sensitivity) ? compare(one.accents, other.accents) : 0)
            || (["case", "variant"].includes(sensitivity) ? compare(one.cases, other.cases) : 0);
    };
})();
"""
"""`console`, and a `localeCompare` that sorts file names as Node.js does and not by code point."""

LAST_MATCH = """
(function () {
    "use strict";
    const exec = RegExp.prototype.exec;
    const remember = (match) => { for (let n = 1; n < 10; n++) RegExp["$" + n] = match[n] ?? ""; };
    remember([]);
    RegExp.prototype.exec = function (text) {
        const match = exec.call(this, text);
        if (match) remember(match);
        return match;
    };
})();
"""
"""`RegExp.$1` to `$9`. They outlive a call, so this is only for an engine that is used once."""
