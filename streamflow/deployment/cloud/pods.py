"""What the state of Kubernetes objects means. These functions read what `kubectl get --output=json` gives."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from streamflow.deployment.containers.connector import KEEP_RUNNING

Object = dict[str, Any]

_REPLICATED = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")
_HOPELESS = ("ErrImageNeverPull", "InvalidImageName")
_UNDER_WAY = ("ContainerCreating", "PodInitializing")
_MAKING_ROOM = ("TriggeredScaleUp", "Nominated")
"""How Cluster Autoscaler and Karpenter announce a node for a pod."""
_BLOCKING = ("FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
_POWERS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


class Obstacle(NamedTuple):
    text: str
    hopeless: bool = False
    hint: str | None = None


def items(listing: Object | None) -> list[Object]:
    """`kubectl` prints nothing for no object, and no list around a single one."""
    if not listing:
        return []
    found: list[Object] = listing["items"] if listing["kind"].endswith("List") else [listing]
    return found


def name(thing: Object) -> str:
    return f"{thing['kind']}/{thing['metadata']['name']}"


def label(thing: Object, key: str) -> str | None:
    value: str | None = (thing["metadata"].get("labels") or {}).get(key)
    return value


def owned(pods: Sequence[Object], objects: Sequence[Object]) -> list[Object]:
    """The pods that are among `objects` or made by one. A selector would also match strangers with the same labels."""
    ours = {(thing["metadata"].get("namespace"), name(thing)) for thing in objects}
    return [pod for pod in pods if any((pod["metadata"]["namespace"], each) in ours for each in _lineage(pod))]


def _lineage(pod: Object) -> Iterator[str]:
    yield name(pod)
    for owner in pod["metadata"].get("ownerReferences", ()):
        yield f"{owner['kind']}/{owner['name']}"
        if owner["kind"] == "ReplicaSet" and (digest := label(pod, "pod-template-hash")):
            yield f"Deployment/{owner['name'].removesuffix(f'-{digest}')}"


def wanted(objects: Sequence[Object]) -> int:
    """How many pods they stand for, at the least."""
    one_each = sum(thing["kind"] in ("Pod", "DaemonSet", "Job") for thing in objects)
    return one_each + sum(thing["spec"].get("replicas", 1) for thing in objects if thing["kind"] in _REPLICATED)


def is_ready(pod: Object) -> bool:
    conditions = pod["status"].get("conditions", ())
    return not has_ended(pod) and any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def has_ended(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"] or pod["status"].get("phase") in ("Succeeded", "Failed")


def ending(pod: Object, container: str) -> str | None:
    """Why a container is not running, if it is not."""
    status = pod["status"]
    if "deletionTimestamp" in pod["metadata"]:
        return f"{name(pod)} is being deleted"
    states = [each["state"] for each in status.get("containerStatuses", ()) if each["name"] == container]
    if states and "running" in states[0] and not has_ended(pod):
        return None
    return next((obstacle.text for obstacle in obstacles(pod)), f"{name(pod)} is {status.get('phase')}")


def ran_out_of_memory(pod: Object, container: str | None) -> bool:
    statuses = (each for each in pod["status"].get("containerStatuses", ()) if each["name"] == container)
    return any(each.get("lastState", {}).get("terminated", {}).get("reason") == "OOMKilled" for each in statuses)


def unready(pod: Object) -> str:
    conditions = (each for each in pod["status"].get("conditions", ()) if each["type"] == "Ready")
    return f"{name(pod)}: {next(map(_said, conditions), pod['status'].get('phase'))}"


def _said(state: Mapping[str, Any]) -> str:
    return ": ".join(state[key] for key in ("reason", "message") if state.get(key))


def obstacles(pod: Object) -> Iterator[Obstacle]:
    """What keeps a pod from starting, in the cluster's words."""
    status = pod["status"]
    for condition in status.get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            yield Obstacle(f"{name(pod)}: {_said(condition)}")
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting, ended = container["state"].get("waiting"), container["state"].get("terminated")
        if waiting and waiting.get("reason") not in _UNDER_WAY:
            hint = KEEP_RUNNING if waiting.get("reason") == "CrashLoopBackOff" else None
            yield Obstacle(f"{name(pod)}: {_said(waiting)}", waiting.get("reason") in _HOPELESS, hint)
        elif ended and (ended["exitCode"] or container in status.get("containerStatuses", ())):
            text = f"{name(pod)}: '{container['name']}' exited with {ended['exitCode']} ({_said(ended)})"
            yield Obstacle(text, has_ended(pod) and "ownerReferences" not in pod["metadata"], KEEP_RUNNING)
    if status.get("phase") == "Failed" and _said(status):
        yield Obstacle(f"{name(pod)}: {_said(status)}")


def reported(events: Sequence[Object], objects: Sequence[Object], pending: Sequence[Object]) -> list[Obstacle] | None:
    """The obstacles that show only in events. None if a node is on its way for a pod."""
    uids = {thing["metadata"]["uid"] for thing in (*objects, *pending)}
    deployments = {thing["metadata"]["name"] for thing in objects if thing["kind"] == "Deployment"}
    unplaced = {pod["metadata"]["uid"] for pod in pending if not pod["spec"].get("nodeName")}
    latest = {}
    # A mount that failed once is no obstacle to a pod that has gone on to pull its image.
    for event in sorted(events, key=lambda each: each.get("lastTimestamp") or each.get("eventTime") or ""):
        about = event["involvedObject"]
        if event.get("reason") in _MAKING_ROOM and about.get("uid") in unplaced:
            return None
        if about.get("uid") in uids or (
            about["kind"] == "ReplicaSet" and about["name"].rpartition("-")[0] in deployments
        ):
            latest[f"{about['kind']}/{about['name']}"] = event
    return [Obstacle(f"{key}: {_said(event)}") for key, event in latest.items() if event.get("reason") in _BLOCKING]


def limit(container: Object, resource: str) -> float | None:
    """In cores or bytes."""
    quantity = container.get("resources", {}).get("limits", {}).get(resource)
    if not (parts := re.fullmatch(r"([\d.]+(?:[eE][-+]?\d+)?)([a-zA-Z]?)(i?)", quantity or "")):
        return None
    number, prefix, binary = parts.groups()
    return float(number) * (1024.0 ** (1 + "KMGTPE".index(prefix)) if binary else 10.0 ** _POWERS[prefix])
