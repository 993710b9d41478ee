# Sourced by the other scripts: goes to the top of the checkout, and puts an up-to-date .venv on PATH.
cd "$(dirname "$0")/.."
[ -x .venv/bin/pip ] || python3 -m venv .venv
.venv/bin/pip install --quiet --editable '.[test]'
PATH=$PWD/.venv/bin:$PATH
.venv/bin/python -m compileall -q streamflow  # Where PYTHONDONTWRITEBYTECODE is set, each start would compile it all.
