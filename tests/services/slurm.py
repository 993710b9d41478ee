"""A real Slurm cluster of four nodes, each with four cores and 4,000 MiB."""

import re
import shlex
import shutil
import tempfile
from pathlib import Path

from tests.services import sshd
from tests.services.namespace import Namespace
from tests.support.project import wait_until

NODES = ("n1", "n2", "n3", "n4")
CLIENTS = ("sbatch", "squeue", "scancel", "scontrol", "sinfo", "sacct", "sacctmgr")
NETWORK = "/run/cluster-network"


class Slurm(Namespace):
    """`with Slurm() as slurm:` gives `slurm.env`, under which `sbatch` and the other clients reach this cluster.

    `settings` add to or replace lines of slurm.conf. `accounting` adds slurmdbd, for `sacct` and submit limits.
    The nodes see this machine's files, except in `disk`, a folder that only they and the login node have.
    """

    programs = ("munged", "slurmctld", "slurmd", "sbatch")
    accounting_programs = ("slurmdbd", "mariadbd")

    def __init__(self, *settings, accounting=False):
        super().__init__()
        self.settings = settings
        self.accounting = accounting
        self.disk = self.folder / "disk"
        self.env["SLURM_CONF"] = str(self.folder / "slurm.conf")

    def boot(self):
        folder = self.folder
        folder.chmod(0o755)
        for name in ("state", "disk", "hooks"):
            (folder / name).mkdir()
        (folder / "hosts").write_text("127.0.0.1 localhost cluster\n")
        self.shell(f"""
            hostname cluster
            mount --bind {folder}/hosts /etc/hosts
            mount -t tmpfs tmpfs {self.disk}
            mkdir /run/sshd
            touch {NETWORK} && mount --bind /proc/self/ns/net {NETWORK}
            # Slurm resolves no name while loopback has the only address.
            ip link add unused type bridge && ip address add 10.98.0.1/24 dev unused && ip link set unused up
            mungekey -c -k {folder}/munge.key
            munged --force --key-file={folder}/munge.key --socket={folder}/munge.sock --pid-file=/run/munged.pid \
                --log-file={folder}/munged.log --seed-file=/run/munged.seed
        """)
        self._configure()
        for client in CLIENTS:
            self._stand_in(client)
        if self.accounting:
            self._start_accounting()
        self.start_controller()
        for node in NODES:
            self.daemon("slurmd", "-D", "-N", node)
        self.wait_for("sh", "-c", f"[ $(sinfo -h -p debug -t idle -o %D) = {len(NODES)} ]")

    def _configure(self):
        folder = self.folder
        lines = f"""
            ClusterName=test SlurmctldHost=cluster(127.0.0.1) SlurmUser=root
            AuthInfo=socket={folder}/munge.sock,cred_expire=5
            StateSaveLocation={folder}/state SlurmctldPidFile=/run/slurmctld.pid
            SlurmdSpoolDir={folder}/spool-%n SlurmdPidFile=/run/slurmd-%n.pid
            ProctrackType=proctrack/linuxproc TaskPlugin=task/none MpiDefault=none MailProg=/bin/true
            SelectType=select/cons_tres SelectTypeParameters=CR_Core SlurmdParameters=config_overrides
            ReturnToService=2 KillWait=2 MessageTimeout=5
            SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
        """.split()
        lines += [
            "NodeName=n[1-4] NodeHostname=cluster NodeAddr=127.0.0.1 Port=[17001-17004] CPUs=4 RealMemory=4000",
            "PartitionName=debug Nodes=ALL Default=YES MaxTime=INFINITE State=UP",
        ]
        own = {setting.partition("=")[0] for setting in self.settings} - {"PartitionName"}
        lines = [line for line in lines if line.partition("=")[0] not in own] + list(self.settings)
        if self.accounting:
            lines += ["AccountingStorageType=accounting_storage/slurmdbd", "AccountingStorageEnforce=limits"]
            lines += [f"AccountingStoragePass={folder}/munge.sock"]
        (folder / "slurm.conf").write_text("\n".join(lines) + "\n")

    def _stand_in(self, client):
        """Each call is logged, and goes through the test's hook if there is one."""
        outside = shlex.join(self.network)
        path = self.folder / "bin" / client
        path.write_text(f"""#!/bin/sh
printf '%s\\n' "{client} $*" >> {self.folder}/calls
if [ -e {NETWORK} ]; then set -- nsenter --net={NETWORK} {shutil.which(client)} "$@"
else set -- {outside} {shutil.which(client)} "$@"; fi
[ ! -e {self.folder}/hooks/{client} ] || exec sh {self.folder}/hooks/{client} "$@"
exec "$@"
""")
        path.chmod(0o755)

    def _start_accounting(self):
        folder = self.folder
        settings = f"""
            AuthInfo=socket={folder}/munge.sock DbdHost=localhost SlurmUser=root PidFile=/run/slurmdbd.pid
            StorageType=accounting_storage/mysql StorageHost=127.0.0.1 StorageUser=root
        """
        (folder / "slurmdbd.conf").write_text("\n".join(settings.split()) + "\n")
        (folder / "slurmdbd.conf").chmod(0o600)
        database = ["--no-defaults", "--datadir=/run/database", "--innodb-log-file-size=8M", "--user=root"]
        self.shell(shlex.join(["mariadb-install-db", *database, "--skip-test-db"]))
        self.daemon("mariadbd", *database, "--socket=/run/database.sock", "--skip-grant-tables")
        self.wait_for(*self.enter, "mariadb-admin", "--no-defaults", "--socket=/run/database.sock", "ping")
        self.daemon("slurmdbd", "-D")
        self.wait_for("sacctmgr", "-i", "add", "cluster", "test")

    def start_controller(self):
        self.daemon("slurmctld", "-D")
        self._controller = self._processes[-1]
        self.wait_for(*self.enter, "grep", "-q", ":1AA1 00000000:0000 0A", "/proc/net/tcp")  # Port 6817 listens.

    def stop_controller(self):
        self.shell("kill $(cat /run/slurmctld.pid)")
        self._controller.wait()

    def login_node(self, folder, offline=False, **options):
        """An `Sshd`, not yet started, that has `disk` and the clients. If `offline`, only `network` reaches it."""
        enter = [word for word in self.network if offline or word != "--net"]
        return sshd.Sshd(folder, prefix=[*enter, "--mount", "--uts"], env=self.env, **options)

    def hook(self, client, script):
        """Run `script` in the place of a client, with the real command as its arguments."""
        with tempfile.NamedTemporaryFile("w", dir=self.folder, delete=False) as file:
            file.write(script)
        Path(file.name).rename(self.folder / "hooks" / client)

    def calls(self, client):
        """The command line of each call of a client since the last `reset`."""
        return re.findall(rf"^{client} .*", (self.folder / "calls").read_text(), re.MULTILINE)

    def jobs(self, states="PD,R,CG,CF,S"):
        """The ids of the jobs and array elements in those states."""
        return self.call(*self.enter, shutil.which("squeue"), "-h", "-r", "-t", states, "-o", "%i").split()

    def reset(self):
        """Make the cluster ready for another test."""
        for hook in (self.folder / "hooks").iterdir():
            hook.unlink()
        if self.jobs():
            self.call("scancel", "--user=root")
        self.call("scontrol", "update", "nodename=n[1-4]", "state=resume", check=False)
        wait_until(lambda: not self.jobs())
        (self.folder / "calls").write_text("")
