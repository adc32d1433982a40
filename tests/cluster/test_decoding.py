"""What an object in a manifest becomes. The live feed has the same decoder."""

import copy
import json

import pytest

from dnssource.cluster.manifests.files import read
from dnssource.model.objects import Endpoint, EndpointSlice, Node, NodeAddress, Pod, Port, Service
from dnssource.model.selector import Taint
from tests.lab import objects


@pytest.fixture
def decoded(tmp_path):
    def decode(manifest):
        (tmp_path / "m").write_text(manifest if isinstance(manifest, str) else json.dumps(manifest))
        return next(iter(read(str(tmp_path / "m")).objects.values()), None)

    return decode


def test_a_hand_written_node(decoded):
    text = """
      kind: Node
      metadata:
        name: 010
        deletionTimestamp: 2024-01-01T00:00:00Z
        labels: {tier: no, version: 1.10, bare: }
        annotations: {ttl: 30, kubectl.kubernetes.io/last-applied-configuration: "{}"}
      spec: {unschedulable: yes, taints: [{key: spot, value: true, effect: NoSchedule}]}
      status:
        addresses:
          - {type: externalIP, address: "2001:DB8:0::1"}
          - {type: InternalIP, address: 10.0.0.1}
          - {type: InternalIP, address: 10.0.0.1}
          - {type: Hostname, address: n1}
        conditions:
          - {type: DiskPressure, status: False}
          - {type: Ready, status: true, lastTransitionTime: 1970-01-01 00:01:00}
    """
    assert decoded(text)[2:] == (
        Node(
            "010",
            labels={"tier": "no", "version": "1.10", "bare": ""},
            annotations={"ttl": "30"},
            external=("2001:db8::1",),
            internal=("10.0.0.1",),
            taints=(Taint("spot", "true", "NoSchedule"),),
            unschedulable=True,
            deleting=True,
            ready="True",
            ready_since=60,
            listed_addresses=(
                NodeAddress("externalIP", "2001:DB8:0::1"),
                *[NodeAddress("InternalIP", "10.0.0.1")] * 2,
                NodeAddress("Hostname", "n1"),
            ),
        ),
        (),
    )


@pytest.mark.parametrize(
    ("spec", "fields"),
    [
        ("", {}),
        ("{clusterIP: 10.96.0.9}", {"cluster_ips": ("10.96.0.9",)}),
        ("{clusterIP: None, selector: {app: a}}", {"headless": True, "selector": {"app": "a"}}),
        ("{clusterIPs: [None], publishNotReadyAddresses: True}", {"headless": True, "publish_not_ready": True}),
        ("{type: ExternalName, externalName: a.example}", {"type": "ExternalName", "external_name": "a.example"}),
        (
            "{type: NodePort, externalTrafficPolicy: Local, ports: [{port: 80}, {nodePort: 30080}]}",
            {"type": "NodePort", "local": True, "ports": (Port(port=80), Port(node_port=30080))},
        ),
    ],
)
def test_a_service_gets_the_defaults_that_a_server_would_give(decoded, spec, fields):
    text = f"apiVersion: v1\nkind: Service\nmetadata: {{name: web}}\nspec: {spec}"
    assert decoded(text)[2:] == (Service("default", "web", **fields), ())


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (None, (True, True, False)),
        ({"ready": False}, (False, False, False)),
        ({"ready": True, "serving": False}, (True, False, False)),
        ({"ready": False, "serving": True, "terminating": True}, (False, True, True)),
    ],
)
def test_an_endpoint_is_ready_unless_told_otherwise_and_serves_if_ready(decoded, conditions, expected):
    entry = {"addresses": ["10.244.0.1", "10.244.0.2"], "conditions": conditions}
    assert decoded(objects.endpoint_slice("web", entry)).value == EndpointSlice(
        "default", "web-1", "web", (Endpoint("10.244.0.1", "", "", "", *expected),)
    )


def test_a_pod(decoded):
    assert decoded(objects.pod("db-0", "n2", hostname="zero", annotations={"a": "b"})).value == Pod(
        "default", "db-0", {"app": "db"}, {"a": "b"}, "zero", "n2", "10.0.0.2"
    )


@pytest.mark.parametrize("change", [{"addressType": "FQDN"}, {"metadata": {"name": "of-no-service"}}])
def test_a_slice_of_names_or_of_no_service_is_ignored(decoded, change):
    assert decoded(objects.endpoint_slice("web", objects.endpoint("10.244.0.1")) | change)[2:] == (None, ())


def test_a_bad_address_or_port_costs_only_itself(decoded, tmp_path):
    where = f"(in {tmp_path / 'm'})"
    node = decoded(objects.node("n1", external="192.0.2.300 192.0.2.1"))
    assert (node.value.external, node.faults) == (("192.0.2.1",), (f"'192.0.2.300' is not an IP address {where}",))
    endpoints = decoded(objects.endpoint_slice("web", objects.endpoint("10.244.0.1"), objects.endpoint("x")))
    assert ([each.address for each in endpoints.value.endpoints], len(endpoints.faults)) == (["10.244.0.1"], 1)
    service = decoded(objects.node_port("web", ports=[{"nodePort": 70000}, {"nodePort": 30053, "protocol": "UDP"}]))
    assert [port.node_port for port in service.value.ports] == [0, 30053]
    assert service.faults == (f"'70000/TCP' is not a node port {where}",)


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (objects.node("x", unschedulable="perhaps"), "'perhaps' is neither true nor false"),
        (objects.node("x", ready="Fine"), "its Ready condition is 'Fine'"),
        (objects.service("x", type="Nodeport"), "$.spec.type"),
        (objects.service("x", ports="80"), "$.spec.ports"),
        (objects.node("x") | {"kind": "nodes"}, "expected kind Node and apiVersion v1, not 'nodes v1'"),
        (objects.endpoint_slice("web", name="x") | {"apiVersion": "v1"}, "apiVersion discovery.k8s.io/v1"),
    ],
)
def test_an_unreadable_object_keeps_its_name_and_tells_the_cause(decoded, manifest, cause):
    item = decoded(manifest)
    assert (item.ref.name, item.value) == ("x", None)
    assert cause in item.faults[0]


def places(value, path=()):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (*path, key)
        yield from places(value[key], (*path, key))


@pytest.mark.parametrize(
    "manifest",
    [
        objects.node("n1", zone="a", taints=["spot=yes"], unschedulable=True),
        objects.load_balancer("web", "web.example.org", externalIPs=["192.0.2.1"], ipFamilies=["IPv4"], local=True),
        objects.headless("db", clusterIPs=["None"], publishNotReadyAddresses=True),
        objects.endpoint_slice("web", objects.endpoint("10.244.0.1", "n1", pod="web-1", hostname="one")),
        objects.pod("web-1", "n1", hostname="one"),
    ],
    ids=lambda manifest: manifest["kind"],
)
def test_anything_but_the_kind_and_name_may_be_null(decoded, manifest):
    for *path, last in set(places(manifest)) - {("kind",), ("metadata",), ("metadata", "name")}:
        parent = changed = copy.deepcopy(manifest)
        for key in path:
            parent = parent[key]
        parent[last] = None
        assert decoded(changed).faults == (), (path, last)
