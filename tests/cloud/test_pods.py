"""States of a cluster that one test node cannot produce."""

import pytest

from streamflow.deployment.cloud import pods


@pytest.mark.parametrize(
    ("quantity", "value"),
    [("2", 2), ("1500m", 1.5), ("0.5", 0.5), ("129M", 129e6), ("123Mi", 123 << 20), ("1Ki", 1024), ("129e6", 129e6)],
)
def test_quantities(quantity, value):
    assert pods.limit({"resources": {"limits": {"cpu": quantity}}}, "cpu") == pytest.approx(value)


def test_a_pod_for_which_a_node_is_coming_is_not_stuck():
    pod = {"kind": "Pod", "metadata": {"name": "worker", "uid": "1"}}

    def event(reason, uid="1"):
        return {"reason": reason, "message": "why", "involvedObject": {"kind": "Pod", "name": "worker", "uid": uid}}

    assert pods.reported([event("FailedMount"), event("TriggeredScaleUp")], [], [pod]) is None
    earlier_namesake = event("TriggeredScaleUp", uid="0")
    assert pods.reported([event("FailedMount"), earlier_namesake], [], [pod]) == [
        ("Pod/worker: FailedMount: why", False)
    ]
