"""The pods of a Helm release, under Helm 3 or 4."""

from __future__ import annotations

import re

from streamflow.deployment.cloud import pods
from streamflow.deployment.cloud.cluster import ClusterConnector, environment
from streamflow.deployment.cloud.pods import Object
from streamflow.deployment.containers.client import Client
from streamflow.deployment.containers.connector import OWNER_LABEL, required
from streamflow.deployment.options import flags

_EVERYWHERE = (
    *("burstLimit", "contentCache", "namespace", "queriesPerSecond"),
    *("registryConfig", "repositoryCache", "repositoryConfig"),
)
"""With those that start with `kube`, the options of every command."""
_UNINSTALL = ("cascade", "keepHistory", "noHooks", "timeout")
_NO_FLAG = (
    *("cascade", "chart", "debug", "failAfter", "generateFlag", "inCluster", "keepHistory", "locationsCacheSize"),
    *("locationsCacheTTL", "maxConcurrentConnections", "nameTemplate", "output", "releaseName", "resourcesCacheSize"),
    *("resourcesCacheTTL", "rollbackOnFailure", "transferBufferSize", "wait"),
)
_EXCEPTIONS = {
    "chartVersion": "--version",
    "commandLineValues": "--set",
    "fileValues": "--set-file",
    "insecureSkipTLSVerify": "--insecure-skip-tls-verify",
    "kubeInsecureSkipTLSVerify": "--kube-insecure-skip-tls-verify",
    "kubeTLSServerName": "--kube-tls-server-name",
    "queriesPerSecond": "--qps",
    "stringValues": "--set-string",
    "yamlValues": "--values",
}
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class HelmConnector(ClusterConnector):
    @property
    def timeout(self) -> float:
        parts = re.findall(r"([\d.]+)(ms|s|m|h)", self.config["timeout"])
        return sum(float(number) * _SECONDS[unit] for number, unit in parts)

    @property
    def _release(self) -> str:
        name: str = (
            required(self.settings, "releaseName") if self.settings.external else self.config.get("releaseName", "")
        )
        return name or self.tag

    @property
    def _helm(self) -> Client:
        common = {name: value for name, value in self.config.items() if name in _EVERYWHERE or name.startswith("kube")}
        return self.client.slow.given(*environment(self.config), "helm", *flags(common, _EXCEPTIONS))

    async def _own_release(self) -> Object | None:
        states = ("--deployed", "--failed", "--pending", "--uninstalling")
        own = await self._helm.json("list", f"--selector={OWNER_LABEL}={self.tag}", *states, "--output=json")
        return own[0] if own else None

    async def _manifests(self) -> list[Object]:
        return await self.parse(await self._helm("get", "manifest", "--", self._release))

    async def objects(self) -> list[Object]:
        return await self.existing(await self._manifests())

    async def _replace_lone_pods(self, revision: str) -> None:
        """No controller looks after a chart's plain pods. Rolling back to the same revision creates what is missing."""
        wanted = [each for each in await self._manifests() if each["kind"] == "Pod"]
        found = await self.existing(wanted)
        ended = [pod for pod in found if pods.has_ended(pod)]
        await self.free_names(ended)
        if ended or len(found) < len(wanted):
            await self._helm("rollback", "--no-hooks", "--", self._release, revision)

    async def deploy(self) -> None:
        own = await self._own_release()
        if own and own["status"] == "deployed":
            await self._replace_lone_pods(own["revision"])
            return
        if own:  # A runner died while it was installing.
            await self._uninstall("--wait")
        options = {name: value for name, value in self.config.items() if name not in _EVERYWHERE + _NO_FLAG}
        options = {name: value for name, value in options.items() if not name.startswith("kube")}
        if options.get("chartVersion") == "latest":
            del options["chartVersion"]
        # Helm is not asked to wait for the pods, since it would not say why one cannot start.
        options["wait"] = options.get("waitForJobs", False)
        arguments = [f"--labels={OWNER_LABEL}={self.tag}", "--", self._release, required(self.settings, "chart")]
        self.created_nothing = False
        await self._helm("install", *flags(options, _EXCEPTIONS), *arguments)

    async def _uninstall(self, *arguments: str) -> None:
        options = {name: value for name, value in self.config.items() if name in _UNINSTALL}
        await self._helm("uninstall", *flags(options, {}), *arguments, "--", self._release)

    async def undeploy(self) -> None:
        if await self._own_release():
            await self._uninstall()
