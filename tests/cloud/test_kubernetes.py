"""`kubernetes` and `helm` deployments, on a real cluster. They are in one module, which keeps it up for no longer."""

import json
import os
import shutil

import pytest

from tests.containers.support import ROLLBACK, Pipeline, bound, file, run, tool
from tests.services import require
from tests.services.images import BUSYBOX
from tests.services.kubernetes import Kubernetes
from tests.services.slurm import Slurm
from tests.support.project import REPOSITORY, wait_until


@pytest.fixture(scope="module")
def cluster():
    require(*Kubernetes.programs)
    with Kubernetes() as service:
        yield service


@pytest.fixture(autouse=True)
def kubectl(project, cluster):
    """In a namespace that is the default of the project's context. Nothing may be left there."""
    namespace = f"test-{os.urandom(3).hex()}"
    cluster.kubectl("create", "namespace", namespace)
    cluster.wait_for("kubectl", "get", "serviceaccount", "default", "--namespace", namespace)
    config = json.loads(cluster.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    project.env |= cluster.env | {"PATH": f"{cluster.folder}/bin:{project.env['PATH']}"}
    project.env["KUBECONFIG"] = str(project.write("kubeconfig", config))

    def kubectl(*arguments):
        return cluster.kubectl("--namespace", namespace, *arguments)

    kubectl.namespace = namespace
    yield kubectl
    wait_until(lambda: not kubectl("get", "deployments,pods,secrets", "--output=name"))


def spec(folder=None, **container):
    worker = {"name": "worker", "image": BUSYBOX, "imagePullPolicy": "Never", "stdin": True}
    worker["resources"] = {"requests": {"cpu": "10m", "memory": "8Mi"}, "limits": {"cpu": 1, "memory": "300Mi"}}
    found = {"containers": [worker | container], "terminationGracePeriodSeconds": 0}
    if folder:
        found["containers"][0]["volumeMounts"] = [{"name": "shared", "mountPath": str(folder)}]
        found["volumes"] = [{"name": "shared", "hostPath": {"path": str(folder)}}]
    return found


def pod(spec, name="worker"):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": "w"}}, "spec": spec}


def replicas(spec, count=2):
    template = {"metadata": {"labels": {"app": "w"}}, "spec": spec}
    wanted = {"replicas": count, "selector": {"matchLabels": {"app": "w"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "workers"}, "spec": wanted}


def manifests(project, *objects, **config):
    project.write("pods.yml", "".join(f"---\n{json.dumps(each)}\n" for each in objects))
    return {"type": "kubernetes", "config": {"files": ["pods.yml"], **config}}


def chart(project, workload, kind="helm", **config):
    project.write("chart/Chart.yaml", {"apiVersion": "v2", "name": "workers", "version": "1.0.0"})
    project.write("chart/templates/workers.yaml", workload)
    return {"type": kind, "config": {"chart": "chart", **config}}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.everything)


@pytest.mark.parametrize(("deploy", "checkpoints"), [(manifests, False), (manifests, True), slow(chart, False)])
def test_a_deleted_pod_costs_only_its_own_work(project, kubectl, deploy, checkpoints):
    pipeline = Pipeline(project, "ab")
    managers = {"failureManager": ROLLBACK}
    if checkpoints:
        managers["checkpointManager"] = {"type": "default", "config": {"checkpoint_dir": "kept"}}
    pipeline.start(**bound(deploy(project, replicas(spec(pipeline.folder))), "worker", **managers))
    hosts = pipeline.hosts
    assert hosts["make-a"] == hosts["use-a"] != hosts["use-b"] == hosts["make-b"]
    if checkpoints:
        copies = (project / "kept").rglob
        wait_until(
            lambda: [p for p in copies("*") if ".part" not in str(p) and p.is_file() and p.read_bytes() == b"a\n"]
        )
    kubectl("delete", "pod", hosts["use-a"])
    wait_until(lambda: pipeline.counts["use-a"] == 2)
    pipeline.finish()
    assert pipeline.counts == {"make-a": 1 if checkpoints else 2, "use-a": 2, "make-b": 1, "use-b": 1}


@pytest.mark.everything
def test_a_pod_that_nothing_replaces_leaves_its_work_to_the_other(project, kubectl):
    pipeline = Pipeline(project, "ab")
    pipeline.start(**bound(manifests(project, replicas(spec(pipeline.folder))), "worker", failureManager=ROLLBACK))
    kubectl("scale", "deployment/workers", "--replicas=1")
    wait_until(lambda: "Retry" in pipeline.running.stderr.read_text())
    said = pipeline.finish().stderr
    assert sorted(pipeline.counts.values()) == [1, 1, 2, 2]
    assert "may still be running" not in said and "It keeps" not in said


@pytest.mark.parametrize(
    ("deploy", "fault"),
    [
        (chart, "deleted"),
        (manifests, "evicted"),
        slow(manifests, "restarted"),
        slow(manifests, "given up"),
    ],
)
def test_a_lone_pod_comes_back(project, kubectl, deploy, fault):
    pipeline = Pipeline(project)
    lone = spec(pipeline.folder, command=["sh", "-c", "until [ -e /tmp/end ]; do sleep 0.2; done"])
    pipeline.start(**bound(deploy(project, pod(lone)), failureManager=ROLLBACK))
    if fault == "deleted":
        kubectl("delete", "pod", "worker")
    elif fault == "given up":  # As on a node that has vanished, its connections stay open.
        kubectl("delete", "pod", "worker", "--grace-period=1000", "--wait=false")
    elif fault == "evicted":
        eviction = project.write(
            "eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "worker"}}
        )
        kubectl("create", f"--raw=/api/v1/namespaces/{kubectl.namespace}/pods/worker/eviction", "-f", eviction)
    else:
        kubectl("exec", "worker", "--", "sh", "-c", "(sleep 0.3; touch /tmp/end) >/dev/null 2>&1 &")
    wait_until(lambda: pipeline.counts["use-a"] == 2)
    pipeline.finish()
    assert pipeline.counts == {"make-a": 2, "use-a": 2}


@pytest.mark.parametrize(
    ("deploy", "workload", "reason"),
    [
        slow(manifests, pod(spec(image="localhost/missing:1")), "ErrImageNeverPull"),
        (chart, replicas(spec(image="localhost/missing:1")), "ErrImageNeverPull"),
        (manifests, replicas(spec(resources={"requests": {"cpu": 999}})), "Insufficient cpu"),
        slow(manifests, replicas(spec() | {"serviceAccountName": "nobody"}), 'serviceaccount "nobody" not found'),
        (manifests, pod(spec(command=["sh", "-c", "exit 5"]) | {"restartPolicy": "Never"}), "exited with 5"),
        (manifests, pod(spec(misspelled=1)), "misspelled"),
    ],
    ids=["image", "chart-image", "unschedulable", "forbidden", "exits", "invalid"],
)
def test_a_pod_that_cannot_start_gives_the_reason(project, deploy, workload, reason):
    sections = bound(deploy(project, workload, failAfter=1), failureManager={"type": "rollback"})
    assert reason in run(project, tool("true"), code=6, **sections).stderr


@pytest.mark.everything
def test_a_container_that_ran_out_of_memory_says_so(project):
    hungry = "until [ -e /tmp/end ]; do sleep 0.2; done; exec awk 'BEGIN { for (s = 1;;) s = s s }'"
    sections = bound(manifests(project, pod(spec(command=["sh", "-c", hungry]))))
    said = run(project, tool("touch /tmp/end; sleep 1000"), code=6, **sections).stderr
    assert "OOMKilled" in said or "ran out of memory" in said


@pytest.mark.parametrize("deploy", [manifests, slow(chart)])
def test_resume_adopts_the_pods_and_their_jobs(project, deploy):
    pipeline = Pipeline(project, "ab")
    pipeline.start(**bound(deploy(project, replicas(spec(pipeline.folder))), "worker"))
    pipeline.crash()
    pipeline.resume()
    assert set(pipeline.counts.values()) == {1}


@pytest.mark.parametrize("deploy", [slow(manifests), chart])
def test_clean_removes_what_a_dead_runner_left(project, kubectl, deploy):
    pipeline = Pipeline(project)
    pipeline.start(**bound(deploy(project, pod(spec(pipeline.folder)))))
    project.streamflow("logs", "test")
    pipeline.crash()
    assert kubectl("get", "pods", "--output=name") == "pod/worker\n"
    project.streamflow("clean", "test")
    wait_until(lambda: not kubectl("get", "pods", "--output=name"))


def test_a_fork_knows_that_the_data_went_with_the_pod(project):
    pipeline = Pipeline(project)
    # The first pod is still shutting down when the fork wants its name.
    pipeline.start(**bound(manifests(project, pod(spec(pipeline.folder) | {"terminationGracePeriodSeconds": 4}))))
    pipeline.finish()
    document = project / "main.cwl"
    document.write_text(document.read_text().replace("/etc/test-image", "/etc/test-image; true"))
    assert project.streamflow("fork", "test", "streamflow.yml").text("out") == ["a\ninside\n"]
    assert pipeline.counts == {"make-a": 2, "use-a": 2}


def test_what_is_there_already_is_never_removed(project, kubectl):
    stranger = project.write("stranger.json", pod(spec(), "stranger"))
    kubectl("create", "--filename", stranger)
    identity = kubectl("get", "pod", "stranger", "--output=jsonpath={.metadata.uid}")
    same_name = manifests(project, pod(spec(), "stranger"))
    assert "Pod/stranger exists" in run(project, tool("true"), code=6, **bound(same_name)).stderr
    assert run(project, tool("hostname"), **bound(same_name | {"external": True})).text("out") == "stranger\n"

    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": kubectl.namespace}}
    same_labels = manifests(project, namespace, replicas(spec(), 1))
    assert run(project, tool("hostname"), **bound(same_labels)).text("out").startswith("workers-")
    assert kubectl("get", "pod", "stranger", "--output=jsonpath={.metadata.uid}") == identity
    assert kubectl("get", "namespace", kubectl.namespace, "--output=jsonpath={.status.phase}") == "Active"
    kubectl("delete", "pod", "stranger")


def test_a_release_that_is_there_already_is_never_removed(project, cluster, kubectl):
    taken = chart(project, pod(spec()), "helm3", releaseName="mine")
    helm = ("helm", "--namespace", kubectl.namespace)
    cluster.call(*helm, "install", "mine", project / "chart")
    assert "in use" in run(project, tool("true"), code=6, **bound(taken)).stderr
    assert run(project, tool("hostname"), **bound(taken | {"external": True})).text("out") == "worker\n"
    cluster.call(*helm, "uninstall", "mine")


def test_values_namespace_and_limits_of_a_chart(project, cluster, kubectl):
    project.env["KUBECONFIG"] = "/dev/null"
    project.write("values.yml", {"first": "from a file"})
    env = [{"name": "SET", "value": "{{ .Values.first }}, {{ .Values.second }}"}]
    options = {
        "yamlValues": ["values.yml"],
        "stringValues": "second=inline",
        "chartVersion": "latest",
        "wait": "watcher",
    }
    options |= {"kubeconfig": str(cluster.kubeconfig), "kubeContext": "test", "namespace": kubectl.namespace}
    sections = bound(chart(project, pod(spec(env=env)), "helm4", **options), "worker")
    assert run(project, tool('echo "$SET"'), **sections).text("out") == "from a file, inline\n"
    assert "300" in run(project, tool("true", ResourceRequirement={"ramMin": 400}), code=None, **sections).stderr


def test_one_workflow_on_this_machine_a_pod_and_slurm(project):
    require(*Slurm.programs)
    steps, source = {}, "data"
    for name in ("here", "pod", "queue", "back"):
        script = 'cat "$1"; echo "`hostname` ${SLURM_JOB_ID:+queued}"'
        steps[name] = {"run": tool(script, {"data": "File"}, image=False), "in": {"data": source}, "out": ["out"]}
        source = f"{name}/out"
    outputs = {"out": {"type": "File", "outputSource": source}}
    workflow = {
        "cwlVersion": "v1.2",
        "class": "Workflow",
        "inputs": {"data": "File"},
        "outputs": outputs,
        "steps": steps,
    }
    with Slurm() as slurm:
        project.env |= slurm.env | {"PATH": f"{slurm.folder}/bin:{project.env['PATH']}"}
        result = run(
            project,
            workflow,
            {"data": file(project.write("data", "start\n"))},
            bindings=[{"step": f"/{name}", "target": {"deployment": name}} for name in ("pod", "queue")],
            deployments={"pod": manifests(project, pod(spec())), "queue": {"type": "slurm"}},
        )
    here = os.uname().nodename
    assert result.text("out") == f"start\n{here} \nworker \ncluster queued\n{here} \n"


def test_the_example(project, cluster):
    shutil.copytree(REPOSITORY / "examples/kubernetes", project.path, dirs_exist_ok=True)
    cluster.call(
        *cluster.enter, "ctr", "--namespace=k8s.io", "images", "tag", BUSYBOX, "docker.io/library/busybox:1.36"
    )
    assert project.streamflow("run", "streamflow.yml").text("total") == "25997\n"
