"""Small workflows whose runs have something to report."""

FEATURES = ("ScatterFeature", "SubworkflowFeature", "MultipleInputFeature", "InlineJavascript")
ROLLBACK = {"failureManager": {"type": "rollback", "config": {"max_retries": 3, "retry_delay": 0}}}
MARKUP = "</script><img src=x onerror=\"document.title='injected'\">"


def tool(script, /, **inputs):
    """The script gets the inputs as $1, $2 and so on."""
    return {
        "class": "CommandLineTool",
        "baseCommand": ["sh", "-c", script, "sh"],
        "inputs": {
            name: {"type": kind, "inputBinding": {"position": n}} for n, (name, kind) in enumerate(inputs.items())
        },
        "stdout": "out.txt",
        "outputs": {"out": "stdout"},
    }


def step(run, scatter=None, **sources):
    return {"run": run, "in": sources, "out": list(run["outputs"]), **({"scatter": scatter} if scatter else {})}


def workflow(inputs, steps, **outputs):
    """Each output is a type and a source."""
    return {
        "cwlVersion": "v1.2",
        "class": "Workflow",
        "requirements": {f"{name}Requirement": {} for name in FEATURES},
        "inputs": inputs,
        "outputs": {name: {"type": kind, "outputSource": source} for name, (kind, source) in outputs.items()},
        "steps": steps,
    }


def fan(each='echo "$1"', merge='cat "$@"'):
    steps = {
        "each": step(tool(each, n="int"), "n", n="numbers"),
        "merge": step(tool(merge, parts="File[]"), parts="each/out"),
    }
    return workflow({"numbers": "int[]"}, steps, total=("File", "merge/out"))


def run_with_setbacks(project):
    """In `first`, /each/1 is retried, and /merge loses the output of /each/0. `second` is a fork with one more job."""
    project.write("message", MARKUP)
    each = f'if [ "$1" = 1 ] && mkdir {project.path}/failed; then cat {project.path}/message >&2; exit 7; fi; echo "$1"'
    merge = f'if mkdir {project.path}/lost; then rm "$(readlink -f "$1")"; exit 1; fi; cat "$@"'
    project.configure(fan(each, merge), {"numbers": [0, 1, 2]}, **ROLLBACK)
    project.streamflow("run", "--name", "first")
    project.write("inputs.yml", {"numbers": [0, 1, 2, 3]})
    project.streamflow("fork", "--name", "second", "first", "streamflow.yml")


def with_secret():
    """`leaky` holds the password, `clean` does not, and a tool has a default that is secret."""
    secret = {"hints": {"cwltool:Secrets": {"secrets": ["word"]}}}
    leak, count = tool('echo "$1"', word="string") | secret, tool('echo "$1" | wc -c', word="string") | secret
    fail = tool('echo "$1" >&2; exit "$2"', word="string", code="int") | secret
    steps = {
        "leak": step(leak, word="password"),
        "count": step(count, word={"default": "built-in-token"}),
        "fail": step(fail, word="password", code="code", after="leak/out"),
    }
    outputs = {"leaky": ("File", "leak/out"), "clean": ("File", "count/out"), "same": ("string", "password")}
    document = workflow({"password": "string", "code": "int"}, steps, **outputs)
    return document | {"$namespaces": {"cwltool": "http://commonwl.org/cwltool#"}}
