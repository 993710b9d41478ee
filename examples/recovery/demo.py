"""Run streamflow.yml against an SSH host on loopback, and kill that host while the last step is running."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

STREAMFLOW = Path(sys.executable).with_name("streamflow")


def start_host(folder, port):
    sshd = shutil.which("sshd", path=f"{os.defpath}:/usr/sbin") or sys.exit("This needs OpenSSH's sshd.")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    settings = {"ListenAddress": f"127.0.0.1:{port}", "AuthorizedKeysFile": folder / "key.pub", "StrictModes": "no"}
    options = [f"-o{name}={value}" for name, value in (settings | {"PidFile": "none"}).items()]
    return psutil.Popen([sshd, "-D", "-f", os.devnull, "-h", folder / "key", *options])


def jobs_on(disk):
    """They are detached from the server, and known by where they work."""
    found = psutil.process_iter(["cwd", "name"])
    return [process for process in found if (process.info["cwd"] or "").startswith(f"{disk}/")]


def kill_host(server, disk):
    for process in (*server.children(recursive=True), server, *jobs_on(disk)):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.wait()
    shutil.rmtree(disk, ignore_errors=True)


def main(folder):
    disk = folder / "disk"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = (
        Path(__file__).with_name("streamflow.yml").read_text().replace("2222", str(port)).replace("DISK", str(disk))
    )
    if "--checkpoints" in sys.argv:
        config = config.replace("enabled: false", "enabled: true")
    (folder / "streamflow.yml").write_text(config)
    shutil.copy(Path(__file__).with_name("main.cwl"), folder)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    server = start_host(folder, port)
    try:
        run = subprocess.Popen([STREAMFLOW, "run"], cwd=folder, stdout=subprocess.DEVNULL)
        while run.poll() is None and not any("-total/" in job.info["cwd"] for job in jobs_on(disk)):
            time.sleep(0.1)
        time.sleep(1)
        print("*** The host dies, and comes back with an empty disk.", file=sys.stderr)
        kill_host(server, disk)
        server = start_host(folder, port)
        if run.wait() == 0:
            subprocess.run([STREAMFLOW, "status", "last"], cwd=folder, check=True)
            print("\nThe sum of squares is", (folder / "total.txt").read_text().strip())
        return run.returncode
    finally:
        kill_host(server, disk)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(Path(name).resolve()))
