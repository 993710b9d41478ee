"""The base of deployments on Kubernetes. It drives `kubectl`, so that the user's contexts and logins just work."""

from __future__ import annotations

import asyncio
import json
import time
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from streamflow.core.deployment import Attempt, Outcome
from streamflow.core.errors import JobLostError, LocationError
from streamflow.deployment.cloud import pods
from streamflow.deployment.cloud.pods import Object
from streamflow.deployment.containers.client import Client, ClientError
from streamflow.deployment.containers.connector import Container, ContainerConnector
from streamflow.deployment.options import flags

_KUBECTL_FLAGS = {
    "kubeconfig": "--kubeconfig",
    "kubeContext": "--context",
    "kubeApiserver": "--server",
    "kubeAsGroup": "--as-group",
    "kubeAsUser": "--as",
    "kubeCaFile": "--certificate-authority",
    "kubeInsecureSkipTLSVerify": "--insecure-skip-tls-verify",
    "kubeTLSServerName": "--tls-server-name",
    "kubeToken": "--token",
}
_LONGEST_PAUSE = 2
_USUAL_START_SECONDS = 5
_WATCH_SECONDS = 15


def kubectl_argv(config: Mapping[str, object]) -> list[str]:
    options = {name: value for name, value in config.items() if name in _KUBECTL_FLAGS}
    return [*environment(config), "kubectl", *flags(options, _KUBECTL_FLAGS)]


def environment(config: Mapping[str, object]) -> list[str]:
    """A client that finds no kubeconfig takes the service account of the pod that it runs in."""
    return ["env", "KUBECONFIG=/dev/null"] if config.get("inCluster") else []


class ClusterConnector(ContainerConnector):
    restarts_at_once = False
    _watcher: asyncio.Task[None] | None = None

    @abstractmethod
    async def objects(self) -> list[Object]:
        """Those of the deployment, as the cluster has them now."""

    @property
    def timeout(self) -> float:
        return float(self.config["timeout"])

    @property
    def kubectl(self) -> Client:
        return self.client.given(*kubectl_argv(self.config))

    async def on_objects(self, *arguments: str, manifests: Sequence[Object]) -> str:
        """Run `kubectl` on objects, which go in the configured namespace unless they name their own."""
        if not manifests:
            return ""
        if namespace := self.config.get("namespace"):
            manifests = [each | {"metadata": {"namespace": namespace, **each["metadata"]}} for each in manifests]
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
        return await self.kubectl.slow(*arguments, "--filename=-", stdin=listing)

    async def parse(self, text: str | None = None, files: Sequence[str] = ("-",)) -> list[Object]:
        """Manifests as `kubectl` reads them, whose YAML is not quite that of others."""
        names = (f"--filename={file}" for file in files)
        rest = await self.kubectl("label", "--local", *names, "--output=json", "streamflow-none-", stdin=text)
        found: list[Object] = []
        while rest:
            listing, end = json.JSONDecoder().raw_decode(rest)
            found += pods.items(listing)
            rest = rest[end:].lstrip()
        return found

    async def existing(self, manifests: Sequence[Object]) -> list[Object]:
        text = await self.on_objects("get", "--ignore-not-found", "--output=json", manifests=manifests)
        return pods.items(json.loads(text or "null"))

    async def free_names(self, ended: Sequence[Object]) -> None:
        """Remove pods that have ended. By force, since a node that has vanished would never confirm it."""
        await self.on_objects("delete", "--ignore-not-found", "--force", "--grace-period=0", manifests=ended)

    async def _list(self, kind: str, namespaces: Iterable[str]) -> list[Object]:
        found = []
        for namespace in namespaces:
            found += pods.items(await self.kubectl.json("get", kind, f"--namespace={namespace}", "--output=json"))
        return found

    async def _ready_pods(self) -> list[Object]:
        objects = await self.objects()
        namespaces = sorted({each["metadata"].get("namespace", "") for each in objects} - {""})
        started = unhindered = time.monotonic()
        while True:
            own = pods.owned(await self._list("pods", namespaces), objects)
            ready = [pod for pod in own if pods.is_ready(pod)]
            done = [pod for pod in own if pod["status"].get("phase") == "Succeeded"]
            pending = [pod for pod in own if not pods.is_ready(pod) and not pods.has_ended(pod)]
            if self.context.visiting or (not pending and len(ready) + len(done) >= pods.wanted(objects)):
                return ready
            # A failed pod that has an owner will be replaced, and may be long past.
            failed = [pod for pod in own if pod["status"].get("phase") == "Failed" and not pending]
            found = [obstacle for pod in (*pending, *failed) for obstacle in pods.obstacles(pod)]
            now = time.monotonic()
            is_late = now > started + min(_USUAL_START_SECONDS, self.config["failAfter"])
            if is_late and not any(obstacle.hopeless for obstacle in found):
                with suppress(ClientError):  # Not everyone may read events.
                    reported = pods.reported(await self._list("events", namespaces), objects, pending)
                    found = [] if reported is None else found + reported
            unhindered = unhindered if found else now
            reasons = list(dict.fromkeys(obstacle.text for obstacle in found))[:3]
            if any(obstacle.hopeless for obstacle in found) or now > unhindered + self.config["failAfter"]:
                raise ClientError("\n  ".join(reasons), hint=next((each.hint for each in found if each.hint), None))
            if now > started + self.timeout:
                summary = f"{len(ready)} of {pods.wanted(objects)} pods are ready after {self.timeout:g} s"
                waiting = reasons or [pods.unready(pod) for pod in pending[:3]]
                raise ClientError("\n  ".join([summary, *waiting]), hint="Raise `timeout` if they need longer.")
            await asyncio.sleep(min(0.1 + (now - started) / 10, _LONGEST_PAUSE))

    async def containers(self) -> Sequence[Container]:
        return [self._container(pod, spec) for pod in await self._ready_pods() for spec in pod["spec"]["containers"]]

    def _container(self, pod: Object, spec: Object) -> Container:
        namespace, name, memory = pod["metadata"]["namespace"], pod["metadata"]["name"], pods.limit(spec, "memory")
        enter = ["exec", "--stdin", f"--namespace={namespace}", f"--container={spec['name']}", name, "--"]
        return Container(
            f"{namespace}/{name}/{spec['name']}",
            [*self.kubectl.argv, *enter],
            pod["status"].get("podIP", name),
            spec["name"],
            pods.limit(spec, "cpu"),
            int(memory) >> 20 if memory else None,
        )

    async def why_gone(self, container: Container) -> str | None:
        _, name, service = container.id.split("/")
        return pods.ending(pod, service) if (pod := await self._pod(container)) else f"Pod/{name} was deleted"

    async def _pod(self, container: Container) -> Object | None:
        namespace, name, _ = container.id.split("/")
        arguments = (f"--namespace={namespace}", "--ignore-not-found", "--output=json")
        pod: Object | None = await self.kubectl.json("get", "pod", name, *arguments)
        return pod

    async def run(self, attempt: Attempt) -> Outcome:
        container = self.members[attempt.location.name].container
        try:
            return await super().run(attempt)
        except (JobLostError, LocationError) as error:
            # The kubelet may have started it again already, and then only its last state tells.
            with suppress(LocationError):
                if (pod := await self._pod(container)) and pods.ran_out_of_memory(pod, container.service):
                    error.message += ". Its container last ended because it ran out of memory"
            raise

    async def start(self) -> None:
        await super().start()
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        """A pod whose node has vanished closes no connection, so hang up on those that the cluster has given up."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            async with self.turn:
                with suppress(LocationError):
                    await self._give_up_ended()

    async def _give_up_ended(self) -> None:
        places = {host: host.container.id.split("/")[:2] for host in self.members.values()}
        found = await self._list("pods", {namespace for namespace, _ in places.values()})
        alive = {(pod["metadata"]["namespace"], pod["metadata"]["name"]) for pod in found if not pods.has_ended(pod)}
        for host, (namespace, name) in places.items():
            if (namespace, name) not in alive:
                host.given_up = f"Pod/{name} has ended, or is being deleted"
                host.reset()

    async def stop(self, *, undeploy: bool) -> None:
        if self._watcher:
            self._watcher.cancel()
        await super().stop(undeploy=undeploy)
