"""The pods of a set of manifests."""

from __future__ import annotations

from streamflow.deployment.cloud import pods
from streamflow.deployment.cloud.cluster import ClusterConnector
from streamflow.deployment.cloud.pods import Object
from streamflow.deployment.containers.client import ClientError
from streamflow.deployment.containers.connector import OWNER_LABEL

_LASTING = ("Namespace", "PersistentVolume", "PersistentVolumeClaim")
"""If one of these is there already, it is used. Another object of the same name may run something else entirely."""


class KubernetesConnector(ClusterConnector):
    _parsed: list[Object] | None = None

    async def _manifests(self) -> list[Object]:
        if self._parsed is None:
            self._parsed = await self.parse(files=self.config["files"])
            for number, metadata in enumerate(each.setdefault("metadata", {}) for each in self._parsed):
                metadata["labels"] = {**(metadata.get("labels") or {}), OWNER_LABEL: self.tag}
                # A name of the cluster's choosing could not be found again after a crash.
                metadata.setdefault("name", f"{metadata.get('generateName', '')}{self.tag[-10:]}-{number}")
        return self._parsed

    async def objects(self) -> list[Object]:
        return await self.existing(await self._manifests())

    async def deploy(self) -> None:
        kept = []
        for thing in await self.objects():
            owner = pods.label(thing, OWNER_LABEL)
            if "deletionTimestamp" in thing["metadata"] and owner != self.tag:
                # An earlier run's, on its way out.
                await self.on_objects("wait", "--for=delete", f"--timeout={self.timeout:g}s", manifests=[thing])
            elif owner != self.tag and (owner or thing["kind"] not in _LASTING):
                hint = "Set `external: true` to use what is there, or deploy to another `namespace`."
                raise ClientError(f"{pods.name(thing)} exists, and this run did not create it", hint=hint)
            elif thing["kind"] == "Pod" and pods.has_ended(thing):
                await self.free_names([thing])  # Nothing else would replace it.
            else:
                kept.append(thing)
        missing = [each for each in await self._manifests() if not any(self._same(each, thing) for thing in kept)]
        self.created_nothing = False
        await self.on_objects("create", manifests=sorted(missing, key=lambda each: each["kind"] != "Namespace"))

    def _same(self, manifest: Object, thing: Object) -> bool:
        spaces = {manifest["metadata"].get("namespace"), thing["metadata"].get("namespace")} - {None}
        return pods.name(manifest) == pods.name(thing) and len(spaces) < 2

    async def undeploy(self) -> None:
        own = [thing for thing in await self.objects() if pods.label(thing, OWNER_LABEL) == self.tag]
        await self.on_objects("delete", "--ignore-not-found", "--wait=false", manifests=own)
