"""Starts the cluster: the control plane, BIND and CoreDNS as processes, and the nodes as guests."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from tests.deploy.shipped import run
from tests.guests import disks, images
from tests.guests.guest import GUESTS, PATIENCE
from tests.guests.network import CLUSTER_DNS, GATEWAY, NAME_SERVER, pod_network
from tests.lab.kube import Kube
from tests.lab.nameservers import Bind
from tests.lab.net import HOST
from tests.lab.process import Process, scratch
from tests.lab.tools import tool


class ApiServer(Kube):
    """One that nodes can reach, with every admission plugin that is on by default."""

    def __init__(self):
        super().__init__(
            f"--bind-address={GATEWAY}",
            f"--advertise-address={GATEWAY}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=lease",
            "--enable-aggregator-routing",  # no kube-proxy runs beside it, so it calls a webhook's pods directly
            "--kubelet-preferred-address-types=InternalIP",
            controller=False,
            start_timeout=PATIENCE,
        )
        self.url = f"https://{GATEWAY}:{self.port}"
        self.apiserver.command = [word for word in self.apiserver.command if "--disable-admission" not in word]

    def _bind(self, user):
        """Pods bring their own accounts, and a binding named dnssource would pass for something that it left."""


class Primary(Bind):
    """example.org's only name server, which also has the address of the name in its NS record."""

    def __init__(self):
        super().__init__({"example.org": "", "lab.invalid": f"ns A {NAME_SERVER}"}, port=53)

    def _config(self):
        return super()._config().replace(f"{{ {HOST}; }}", f"{{ {HOST}; {NAME_SERVER}; }}")


@contextmanager
def cluster(folder, wanted):
    """Leaves in `folder` what `Cluster` needs to use it from another process."""
    with ExitStack() as stack:
        for guest in GUESTS.values():
            stack.enter_context(guest.machine(disks.overlay()))
        api, primary = stack.enter_context(ApiServer()), stack.enter_context(Primary())
        kubeconfig = api.kubeconfig("controller")
        common = (f"--kubeconfig={kubeconfig}", "--leader-elect=false", "--secure-port=0")
        for name, *flags in [("kube-controller-manager", f"--root-ca-file={api.ca_file}"), ("kube-scheduler",)]:
            stack.enter_context(Process(name, tool(name), *common, *flags))
        stack.enter_context(_cluster_dns(kubeconfig))
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda guest: _join(guest, api, wanted), GUESTS.values()))
        shutil.copy(api.kubeconfig(), folder / "kubeconfig")
        shutil.copy(primary.key_file, folder / "dnssource.key")
        yield


def _cluster_dns(kubeconfig):
    corefile = scratch("coredns") / "Corefile"
    plugins = [f"bind {CLUSTER_DNS}", f"kubernetes cluster.local {{\nkubeconfig {kubeconfig} lab\n}}"]
    corefile.write_text("\n".join([". {", *plugins, f"forward . {NAME_SERVER}", "errors", "}"]))
    return Process("coredns", tool("coredns"), "-conf", corefile)


def _join(guest, api, wanted):
    folder = scratch("node")
    root = shutil.copytree(disks.FILES / "node", folder / "root")
    shutil.copy(api.ca_file, root / "etc/kubernetes/ca.crt")
    kubeconfig = api.kubeconfig("controller").read_text().replace(str(api.ca_file), "/etc/kubernetes/ca.crt")
    (root / "etc/kubernetes/kubeconfig").write_text(kubeconfig)
    addresses = {"type": "host-local", "subnet": pod_network(guest.name), "dataDir": "/run/cni-addresses"}
    bridge = {"type": "bridge", "isDefaultGateway": True, "hairpinMode": True, "ipam": addresses}
    plugins = [bridge, {"type": "portmap", "capabilities": {"portMappings": True}}]
    (root / "etc/cni/net.d").mkdir(parents=True)
    (root / "etc/cni/net.d/pods.conflist").write_text(
        json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": plugins})
    )
    run("tar", "-C", root, "-cf", folder / "files.tar", "etc")
    guest.boot_id()
    with (folder / "files.tar").open("rb") as files:
        guest.sh("tar -C / -x; cat >/dev/null", files)
    guest.sh("systemctl enable kubelet kube-proxy; systemctl restart systemd-modules-load systemd-sysctl containerd")
    images.load(guest, wanted)
    guest.sh("systemctl start kubelet kube-proxy; sync")
