"""States of a cluster that one test node cannot produce."""

import pytest

from streamflow.deployment.cloud import pods


@pytest.mark.parametrize(
    ("quantity", "value"),
    [("2", 2), ("1500m", 1.5), ("0.5", 0.5), ("129M", 129e6), ("123Mi", 123 << 20), ("1Ki", 1024), ("129e6", 129e6)],
)
def test_quantities(quantity, value):
    assert pods.limit({"resources": {"limits": {"cpu": quantity}}}, "cpu") == pytest.approx(value)


POD = {"kind": "Pod", "metadata": {"name": "worker", "uid": "1"}, "spec": {}}


def event(reason, second=0, uid="1"):
    about = {"kind": "Pod", "name": "worker", "uid": uid}
    return {
        "reason": reason,
        "message": "why",
        "involvedObject": about,
        "lastTimestamp": f"2030-01-01T00:00:0{second}Z",
    }


def test_a_pod_for_which_a_node_is_coming_is_not_stuck():
    assert pods.reported([event("TriggeredScaleUp"), event("FailedScheduling", 1)], [], [POD]) is None
    assert pods.reported([event("TriggeredScaleUp", uid="of an earlier namesake")], [], [POD]) == []
    arrived = POD | {"spec": {"nodeName": "new"}}
    events = [event("TriggeredScaleUp"), event("FailedMount", 1)]
    assert pods.reported(events, [], [arrived]) == [pods.Obstacle("Pod/worker: FailedMount: why")]


def test_an_obstacle_that_has_been_passed_is_none():
    assert pods.reported([event("Pulling", 2), event("FailedMount", 1)], [], [POD]) == []
