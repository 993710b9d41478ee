"""Docker, Podman and Apptainer. Each has a store of its own, and can reach nothing but its own loopback."""

import resource

from tests.services import images
from tests.services.namespace import Namespace

REGISTRY = "127.0.0.1:5000"
"""Inside an engine's namespace, once `publish` has been called."""


def hide_engines(folder, but=None):
    """Fill a folder for the front of PATH, so that the machine's own engines, which would pull, are never used."""
    folder.mkdir(exist_ok=True)
    for client in {"docker", "podman", "apptainer", "singularity"} - {but}:
        (folder / client).write_text("#!/bin/sh\necho 'not part of this test' >&2\nexit 1\n")
        (folder / client).chmod(0o755)
    return folder


class Engine(Namespace):
    name: str
    """The `type` by which streamflow.yml asks for it."""
    client: str

    def __init__(self):
        super().__init__()
        hide_engines(self.folder / "bin", but=self.client)

    def load(self, *names):
        """Make images of `tests.services.images` known, as if they had been pulled before."""
        for name in names:
            self.call(self.client, "load", "--input", images.archive(name))

    def alias(self, image, name):
        """Let an image stand in for one that cannot be pulled."""
        self.load(image)
        self.call(self.client, "tag", image, name)

    def containers(self):
        """The names of all that exist, running or not."""
        return self.call(self.client, "ps", "--all", "--format", "{{.Names}}").split()

    def publish(self, image, repository):
        """Put an image into a registry inside the namespace, and return the name by which to pull it."""
        config = self.folder / "registry.yml"
        if not config.exists():
            config.write_text(
                f"version: 0.1\nhttp: {{addr: '{REGISTRY}'}}\n"
                f"storage: {{filesystem: {{rootdirectory: {self.folder}/registry}}}}\n"
            )
            self.daemon("docker-registry", "serve", config)
            self.wait_for(*self.network, "bash", "-c", f": </dev/tcp/{REGISTRY.replace(':', '/')}")
        name = f"{REGISTRY}/{repository}"
        copy = ["skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false"]
        self.call(*self.network, *copy, f"docker-archive:{images.archive(image)}", f"docker://{name}")
        return name

    def pulls(self, repository):
        """How often an image's manifest has been fetched from the registry."""
        request = f'"GET /v2/{repository.partition(":")[0]}/manifests/'
        return (self.folder / "docker-registry.log").read_text().count(request)


class Docker(Engine):
    name = client = "docker"
    programs = ("docker", "dockerd", "busybox")

    def boot(self):
        self.env |= {"DOCKER_HOST": f"unix://{self.folder}/docker.sock", "DOCKER_CONFIG": f"{self.folder}/client"}
        # Without forwarding, which is a setting of this namespace alone, every container starts with a warning.
        self.shell("echo 1 >/proc/sys/net/ipv4/ip_forward")
        (self.folder / "daemon.json").write_text(f'{{"deprecated-key-path": "{self.folder}/key.json"}}')
        self.daemon(
            "dockerd",
            f"--host={self.env['DOCKER_HOST']}",
            f"--config-file={self.folder}/daemon.json",
            f"--data-root={self.folder}/data",
            f"--cgroup-parent=/{self.folder.name}",
            *("--iptables=false", "--ip-masq=false"),
        )
        self.wait_for("docker", "version")


class Podman(Engine):
    name = client = "podman"
    programs = ("podman", "runc", "busybox")

    def boot(self):
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        settings = {
            # Podman's own limits are higher than a confined root may set, and crun refuses hybrid cgroups.
            "CONTAINERS_CONF": f'[containers]\ndefault_ulimits=["nofile={files}:{files}","nproc=4096:4096"]\n'
            'netns="host"\n[engine]\nruntime="runc"\ncgroup_manager="cgroupfs"\nevents_logger="file"\n',
            "CONTAINERS_STORAGE_CONF": '[storage]\ndriver="overlay"\nrunroot="/run/storage"\n'
            f'graphroot="{self.folder}/data"\n',
            "CONTAINERS_REGISTRIES_CONF": f'[[registry]]\nlocation="{REGISTRY}"\ninsecure=true\n',
        }
        for variable, text in settings.items():
            (self.folder / variable).write_text(text)
            self.env[variable] = str(self.folder / variable)
        self.shell("mount -t tmpfs tmpfs /dev/shm")  # where Podman keeps its locks
        self.stand_in("podman", [*self.enter, "--wd=."])


class Apptainer(Engine):
    name = "singularity"
    client = "apptainer"
    programs = ("apptainer", "busybox")

    def boot(self):
        for variable in ("APPTAINER_CONFIGDIR", "APPTAINER_CACHEDIR", "CWL_SINGULARITY_CACHE"):
            (self.folder / variable).mkdir()
            self.env[variable] = str(self.folder / variable)
        # A user namespace is how an unprivileged installation works, and spares root the capabilities it may lack.
        prefix = [*self.network, "env", "APPTAINER_USERNS=1", "APPTAINER_NOHTTPS=1"]
        self.stand_in("apptainer", prefix)

    def __exit__(self, *_):
        self.call("apptainer", "instance", "stop", "--all", "--force", check=False)
        super().__exit__()

    def load(self, *names):
        for name in names:
            self.alias(name, name)

    def alias(self, image, name):
        path = self.folder / "CWL_SINGULARITY_CACHE" / f"{name.replace('/', '_')}.sif"
        if not path.exists():
            path.symlink_to(images.sif(image))

    def containers(self):
        return [line.split()[0] for line in self.call("apptainer", "instance", "list").splitlines()[1:]]
