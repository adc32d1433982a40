"""BIND and Knot as the primary and as secondaries, set up with the manual's own commands and snippets."""

import re
import socket

import dns.flags
import dns.message
import dns.opcode
import dns.query
import dns.rcode
import dns.tsig
import pytest

from tests.deploy.kubelet import Pod
from tests.deploy.shipped import CONFIG, INSTALL, RFC2136, block, deployment, shell
from tests.lab.nameservers import Bind, Knot
from tests.lab.net import DNS_TIMEOUT, HOST, free_port
from tests.lab.objects import ingress, node, node_port
from tests.lab.tools import tool
from tests.lab.wait import eventually

BOTH, SECOND = ["192.0.2.1", "192.0.2.2"], ["192.0.2.2"]
NAMES = ("web.example.org", "shop.example.org")
PAGE = "bind-knot.md"
KNOT_ACTIONS = {"primary": "action: [update, transfer]", "secondary": "action: notify"}  # each finds its snippet


@pytest.fixture
def cluster(kube):
    kube.create(node("n1"), node("n2"), node_port("web", NAMES[0]), ingress("shop", NAMES[1], BOTH))
    return kube


def follows_a_cordon(kube, server):
    """Sooner than the next sync, which is a minute away."""
    eventually(lambda: [server.dig(name) for name in NAMES], [BOTH, BOTH])
    kube.cordon("n1")
    eventually(lambda: [server.dig(name) for name in NAMES], [SECOND, SECOND])


def secret_in(folder):
    return re.search(r'secret "(.*)"', (folder / "dnssource.key").read_text())[1]


def documented(kind, role, folder, edits, **options):
    """A server whose keys, access rules and zones are the page's. Only the lab's listeners and folders are added."""
    edits = {"/etc/bind/": f"{folder}/", "/var/lib/bind/": "", "SECRET": secret_in(folder)} | edits

    class Server(kind):
        def _config(self):
            if kind is Bind:
                listeners = re.search(r"controls.*?\n};\n", super()._config(), re.DOTALL)[0]
                text = re.sub(r"allow-transfer.*", "", listeners) + block(PAGE, f"type {role};")
            else:
                listeners = super()._config().partition("\nkey:")[0]
                storage = f'\ntemplate:\n  - id: default\n    storage: "{self.folder}"\n'
                text = listeners + storage + block(PAGE, KNOT_ACTIONS[role])
            for old, new in edits.items():
                text = text.replace(old, new)
            return text

    Server.__name__ = kind.__name__
    return Server(**options)


def make_key(kube, namespace, folder):
    script = block(PAGE, "tsig-keygen dnssource").replace("tsig-keygen", tool("tsig-keygen"))
    script = script.replace("-n dnssource", f"-n {namespace}")
    kube.namespace(namespace)  # an earlier test may have left it
    shell(kube, script.replace("kubectl create namespace", ": exists"), cwd=folder)


@pytest.mark.parametrize("kind", [Bind, Knot])
def test_the_manuals_primary_takes_records_and_pushes(cluster, tmp_path, kind):
    make_key(cluster, "dnssource", tmp_path)
    (tmp_path / "config").symlink_to(CONFIG)
    (tmp_path / "my-values.yaml").write_text(block(*RFC2136))
    shell(cluster, block("chart.md", INSTALL), cwd=tmp_path)
    with (
        documented(kind, "primary", tmp_path, {}) as server,
        Pod(cluster, deployment(cluster), edits={"192.0.2.53:53": server.address}) as running,
    ):
        running.start()
        follows_a_cordon(cluster, server)


def notify(server, key):
    """From an address that is not the primary's, as when a node's address hides the pod's."""
    message = dns.message.make_query("example.org", "SOA", flags=dns.flags.AA)
    message.set_opcode(dns.opcode.NOTIFY)
    if key:
        message.use_tsig(key)
    with socket.socket(type=socket.SOCK_DGRAM) as elsewhere:
        elsewhere.bind(("127.0.0.2", 0))
        elsewhere.setblocking(False)
        return dns.query.udp(message, HOST, DNS_TIMEOUT, server.port, sock=elsewhere).rcode()


def test_the_manuals_secondaries_follow_and_take_a_signed_notify_from_any_address(cluster, tmp_path):
    ports = free_port(), free_port()
    make_key(cluster, "external-dns", tmp_path)
    install = block("deploying.md", "helm install external-dns")
    shell(cluster, install.replace("embedded.yaml", "embedded.yaml -f config/helm/secondaries.yaml"))
    edits = {"192.0.2.53:53": f"{HOST}:{ports[0]}", "198.51.100.53:53": f"{HOST}:{ports[1]}"}
    with Pod(cluster, deployment(cluster), edits=edits) as running:
        primary = running.start().port(1053)
        edits = {"203.0.113.53 port 53": f"{HOST} port {primary}", "203.0.113.53@53": f"{HOST}@{primary}"}
        with (
            documented(Bind, "secondary", tmp_path, edits, primary_port=primary, port=ports[0]) as bind,
            documented(Knot, "secondary", tmp_path, edits, primary_port=primary, port=ports[1]) as knot,
        ):
            eventually(lambda: bind.dig(NAMES[1]), BOTH)
            follows_a_cordon(cluster, knot)
            eventually(lambda: bind.dig(NAMES[0]), SECOND)

            key = dns.tsig.Key("dnssource", secret_in(tmp_path))
            for server in (bind, knot):
                assert notify(server, key) == dns.rcode.NOERROR
                assert notify(server, None) != dns.rcode.NOERROR
