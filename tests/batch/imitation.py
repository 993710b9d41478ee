"""Stand-ins for the commands of PBS, Torque and Flux, which cannot be installed for the tests.

    imitation.py FOLDER SCHEDULER COMMAND ARGUMENT...

They start each script at once, with the variables that the manuals promise, and keep one file a job in FOLDER.
"""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

folder, scheduler, command, *arguments = sys.argv[1:]
folder = Path(folder)
jobs = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}


def status(name):
    path = folder / f"{name}.exit"
    return int(path.read_text()) if path.exists() and path.read_text() else None


def start(name, env):
    argv = ["sh", "-c", 'trap : TERM; sh "$1"; echo $? > "$2"', "sh", arguments[-1], folder / f"{name}.exit"]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = subprocess.Popen(argv, env=os.environ | env, start_new_session=True, **quiet)
    (folder / "new").write_text(json.dumps({"pid": process.pid, "cwd": os.getcwd()}))
    (folder / "new").rename(folder / f"{name}.json")


if command == "flux":
    command = arguments.pop(0)
named = [name for name in jobs if name in arguments or re.sub(r"\[\d+", "[", name) in arguments]
active = [name for name in jobs if status(name) is None]
number = len(jobs) + 1

if command == "qsub":
    flag, variable = ("-t", "PBS_ARRAYID") if scheduler == "torque" else ("-J", "PBS_ARRAY_INDEX")
    if flag in arguments:
        for index in range(int(arguments[arguments.index(flag) + 1].partition("-")[2]) + 1):
            start(f"{number}[{index}].server", {"PBS_JOBID": f"{number}[{index}].server", variable: str(index)})
    else:
        start(f"{number}.server", {"PBS_JOBID": f"{number}.server"})
    print(f"{number}{'[]' * (flag in arguments)}.server")
elif command == "qselect":
    print(*active, sep="\n")
elif arguments == ["--version"]:
    print("Version: 6.1.3" if scheduler == "torque" else "pbs_version = 23.06.06")
elif command == "qstat":
    for name in named:
        state = "R" if name in active else f"{'C' if scheduler == 'torque' else 'F'}\n    Exit_status = {status(name)}"
        print(f"Job Id: {name}\n    Variable_List = PBS_O_WORKDIR={jobs[name]['cwd']}\n    job_state = {state}\n")
elif command == "batch":
    start(name := f"f{number:b}".replace("0", "a"), {"IMITATED_ID": name})
    print(name)
elif command == "getattr":
    print(os.environ["IMITATED_ID"])
elif command == "jobs":
    for name in named or active:
        state = "RUN|" if name in active else f"{'FAILED' if status(name) else 'COMPLETED'}|{status(name)}"
        print(f"{name}|{state}|||{jobs[name]['cwd']}")
elif command in ("qdel", "cancel"):
    for name in set(named) & set(active):
        os.killpg(jobs[name]["pid"], signal.SIGTERM)
