"""A Kubernetes cluster of one node, with a real kubelet and real pods."""

import json
import secrets

from tests.services import images
from tests.services.namespace import Namespace

NODE = "10.77.0.1"
"""On a bridge that leads nowhere: Kubernetes will not take a loopback address for a node."""


class Kubernetes(Namespace):
    programs = (
        *("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl", "helm"),
        *("containerd", "ctr", "runc", "openssl", "busybox"),
    )

    def boot(self):
        self.kubeconfig = self.folder / "kubeconfig"
        self.env |= {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": f"{self.folder}/cache"}
        self.env |= {f"HELM_{kind}_HOME": f"{self.folder}/helm" for kind in ("CACHE", "CONFIG", "DATA")}
        for client in ("kubectl", "helm"):
            self.stand_in(client, self.network)
        self._prepare_node()
        self._start_runtime()
        self._start_control_plane()
        self._start_kubelet()
        self.wait_for("kubectl", "wait", "--for=condition=Ready", "node/node")
        self.wait_for("kubectl", "get", "serviceaccount", "default")

    def load(self, *names):
        for name in names:
            self.call(*self.enter, "ctr", "--namespace=k8s.io", "images", "import", images.archive(name))

    def kubectl(self, *arguments):
        return self.call("kubectl", *arguments)

    def _write(self, name, data):
        (self.folder / name).write_text(data if isinstance(data, str) else json.dumps(data))
        return self.folder / name

    def _prepare_node(self):
        self.shell(f"""
            hostname node
            ip link add node type bridge && ip address add {NODE}/24 dev node && ip link set node up
            mount --make-rshared /
            mount -t tmpfs tmpfs /var/log
            mount -t tmpfs tmpfs /var/lib
        """)
        # The kubelet insists on these values, which are the whole machine's. It gets to see files that have them.
        for setting, value in (("vm/overcommit_memory", 1), ("kernel/panic", 10), ("kernel/panic_on_oops", 1)):
            private = self._write(setting.replace("/", "."), f"{value}\n")
            self.call(*self.enter, "mount", "--bind", private, f"/proc/sys/{setting}")

    def _start_runtime(self):
        (self.folder / "cni").mkdir()
        bridge = {"type": "bridge", "isGateway": True, "ipam": {"type": "host-local", "subnet": "10.78.0.0/24"}}
        self._write("cni/pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]})
        config = f"""
            version = 2
            root = "{self.folder}/containerd"
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [plugins."io.containerd.grpc.v1.cri"]
            cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{self.folder}/cni"}}
            disable_apparmor = true
            restrict_oom_score_adj = true
            sandbox_image = "{images.PAUSE}"
        """
        self.daemon("containerd", "--config", self._write("containerd.toml", config))

    def _start_control_plane(self):
        token, key, authority = secrets.token_hex(), self.folder / "accounts.key", self.folder / "tls/apiserver.crt"
        self.call("openssl", "genrsa", "-out", key)
        self._write(
            "kubeconfig",
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [
                    {
                        "name": "test",
                        "cluster": {"server": "https://127.0.0.1:6443", "certificate-authority": str(authority)},
                    }
                ],
                "users": [{"name": "test", "user": {"token": token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            },
        )
        self.daemon("etcd", "--data-dir=/var/lib/etcd")
        self.daemon(
            "kube-apiserver",
            f"--advertise-address={NODE}",
            "--bind-address=127.0.0.1",
            f"--cert-dir={authority.parent}",
            "--etcd-servers=http://127.0.0.1:2379",
            "--kubelet-preferred-address-types=InternalIP",
            "--service-account-issuer=https://cluster.invalid",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.79.0.0/24",
            f"--token-auth-file={self._write('tokens.csv', f'{token},test,test,system:masters')}",
        )
        self.wait_for(*self.enter, "ctr", "version")
        self.load(images.PAUSE, images.BUSYBOX)
        self.wait_for("sh", "-c", "sleep 0.3; kubectl get --raw=/readyz")
        alone = (f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        self.daemon("kube-scheduler", *alone)
        self.daemon(
            "kube-controller-manager",
            *alone,
            "--flex-volume-plugin-dir=/var/lib/volume-plugins",
            f"--root-ca-file={authority}",
            f"--service-account-private-key-file={key}",
        )

    def _start_kubelet(self):
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupsPerQOS": False,
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "enforceNodeAllocatable": [],
            "evictionHard": {"memory.available": "50Mi"},
            "failSwapOn": False,
            # Without a cgroup for each pod, the kubelet now and then panics over a resize that nobody asked for.
            "featureGates": {"InPlacePodVerticalScaling": False},
            "imageGCHighThresholdPercent": 100,
            "makeIPTablesUtilChains": False,
            "maxOpenFiles": 4096,
            "oomScoreAdj": 0,
            "protectKernelDefaults": True,
            "resolvConf": "",
            "volumePluginDir": "/var/lib/volume-plugins",
        }
        path = self._write("kubelet.json", config)
        self.daemon("kubelet", f"--config={path}", f"--kubeconfig={self.kubeconfig}", f"--node-ip={NODE}")
