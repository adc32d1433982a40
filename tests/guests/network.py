"""The lab's network: one bridge, in a namespace that has no other interface."""

from tests.deploy.shipped import run
from tests.lab.tools import tool

NODES = {f"n{number}": f"192.0.2.{number}" for number in (1, 2, 3)}
# What runs outside the guests. tests/guests/files has these addresses too.
NAME_SERVER = "192.0.2.53"
CLUSTER_DNS = "192.0.2.54"
GATEWAY = "192.0.2.100"  # the API server, the clients, and the guests' default route


def pod_network(node):
    return f"10.244.{node[1:]}.0/24"


def ip(*commands):
    return run(tool("ip"), "-batch", "-", input="\n".join(commands))


def build():
    interfaces = [line.split()[0] for line in run(tool("ip"), "-brief", "link", "show", "up").splitlines()]
    assert not interfaces, f"the lab needs a network namespace of its own, and this one has {interfaces}"
    ip("link set dev lo up", "link add name lab address 52:54:00:00:01:00 type bridge", "link set dev lab up")
    ip(*(f"address add {address}/24 dev lab" for address in (GATEWAY, NAME_SERVER, CLUSTER_DNS)))
    for node, address in NODES.items():
        ip(f"tuntap add dev {node} mode tap", f"link set dev {node} master lab up")
        ip(f"route add {pod_network(node)} via {address}")
