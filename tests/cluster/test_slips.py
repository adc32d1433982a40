"""Slips in hand-written manifests are told with their file, and all that Kubernetes really has stays quiet."""

import pytest
import yaml

from dnssource.cluster.manifests.files import ManifestCache
from dnssource.cluster.manifests.objects import Item, decode_item
from dnssource.model.errors import Failure
from tests.cluster.recording import logged, running
from tests.cluster.test_manifests import feed_of
from tests.lab.objects import endpoint, endpoint_slice, ingress, node, node_port, write_manifests
from tests.lab.product import run
from tests.lab.wait import eventually_async

NODE = yaml.safe_dump(node("n1", unschedulable=True))
SERVICE = yaml.safe_dump(node_port("web", "web.example.org", port=30080, local=True))
SLICE = yaml.safe_dump(endpoint_slice("web", endpoint("10.244.1.1", "n1")))
INGRESS = yaml.safe_dump(ingress("shop", "shop.example.org", annotations={"dnssource/probe": "tcp:80"}))


def load(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    return ManifestCache([str(tmp_path)]).load()


@pytest.mark.parametrize(
    ("text", "right", "wrong", "cause"),
    [
        *(
            (SERVICE, "kind: Service", f"kind: {kind}", "expected kind Service")
            for kind in ("Servce", "Sevrice", "svc")
        ),
        *((NODE, "kind: Node", f"kind: {kind}", "expected kind Node") for kind in ("Nod", "Ndoe", "nodes")),
        (NODE, "kind: Node", "kind: Machine", "apiVersion v1 has no kind 'Machine'"),
        (SLICE, "kind: EndpointSlice", "kind: EndpointsSlices", "expected kind EndpointSlice"),
        (SLICE, "k8s.io/v1", "k8s.oi/v1", "apiVersion discovery.k8s.io/v1"),
        (INGRESS, "kind: Ingress", "kind: Ingres", "expected kind Ingress"),
        (INGRESS, "annotations:", "anotations:", "'metadata.anotations'; did you mean annotations?"),
        (NODE, "unschedulable", "Unschedulable", "'spec.Unschedulable'; did you mean unschedulable?"),
        (NODE, "unschedulable", "unscheduleable", "did you mean unschedulable?"),
        (NODE, "spec:", "Spec:", "did you mean spec?"),
        (NODE, "metadata:", "metdata:", "did you mean metadata?"),
        (NODE, "- address:", "- adress:", "'status.addresses.adress'; did you mean address?"),
        (NODE, "  unschedulable", "unschedulable", "'unschedulable' belongs under spec"),
        (NODE, "spec:\n", "", "'metadata.unschedulable' belongs under spec"),
        (SERVICE, "nodePort", "node_port", "did you mean nodePort?"),
        (SERVICE, "externalTrafficPolicy", "externalTraficPolicy", "did you mean externalTrafficPolicy?"),
        (SERVICE, "    external-dns", "  external-dns", "belongs under metadata.annotations or metadata.labels"),
        (SERVICE, "type: NodePort", "type: Nodeport", "'Nodeport'"),
        (SLICE, "nodeName", "nodename", "'endpoints.nodename'; did you mean nodeName?"),
    ],
    ids=lambda value: "" if "\n" in value else value[:24],
)
def test_an_object_with_a_slip_is_unreadable_and_costs_only_itself(tmp_path, text, right, wrong, cause):
    assert right in text
    bad, good = load(tmp_path, text.replace(right, wrong) + "---\n" + yaml.safe_dump(node("n2"))).values()
    (fault,) = bad.faults
    assert bad.value is None and cause in fault and str(tmp_path / "a.yaml") in fault
    assert good.value.name == "n2"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NODE.replace("kind:", "Kind:"), "the object 'n1' has the unknown field 'Kind'; did you mean kind"),
        (NODE.replace("kind: Node\n", ""), "the object 'n1' has no kind"),
        (NODE.replace("kind: Node", "kind:"), "the object 'n1' has no kind"),
        ("metadata: {name: n1}\nspec: {}", "the object 'n1' has no kind"),
        (NODE.replace("spec:", "---\nspec:"), "has no kind, only spec and status; has a '---' split an object"),
        ("{kind: List, items: [{metadata: {name: n1}}]}", "the object 'n1' has no kind"),
        ("{apiVersion: v1, kind: list, metadata: {}, items: []}", "its kind must be List, not 'list'"),
        ("{apiVersion: v1, kind: List, Items: []}", "'Items'; did you mean items"),
    ],
    ids=range(8),
)
def test_a_file_is_refused_if_we_cannot_tell_what_it_holds(tmp_path, text, cause):
    with pytest.raises(Failure, match=f"a.yaml: .*{cause}"):
        load(tmp_path, text)


async def test_a_slip_in_an_edit_keeps_the_last_good_version(tmp_path, caplog):
    path = write_manifests(tmp_path / "a.yaml", node("n1", unschedulable=True))
    async with running(feed_of(path)) as sink:
        write_manifests(path, node("n1", Unschedulable=True), node("n2"))
        await eventually_async(sink.names, ["n1", "n2"])
        assert sink.objects["node/n1"].unschedulable
    assert logged(caplog) == [
        f"node/n1: cannot be read: unknown field 'spec.Unschedulable'; did you mean unschedulable? (in {path})"
    ]


def test_two_objects_with_one_name_are_told_unless_they_are_the_same(tmp_path):
    copy = node("n1", internal="10.0.0.9")
    write_manifests(tmp_path / "a.yaml", node("n1"), copy, node("n2"), node("n3"), node("n3"))
    write_manifests(tmp_path / "b.yaml", node("n2", unschedulable=True), node("n3"), copy)
    one, two = run("records", "--manifests=a.yaml", "--manifests=b.yaml", cwd=tmp_path).stderr.splitlines()
    assert "node/n1: it is defined twice in a.yaml, differently, and only the last counts" in one
    assert "node/n2: it is defined in both a.yaml and b.yaml" in two


def test_other_yaml_and_other_makers_kinds_stay_quiet(tmp_path):
    write_manifests(tmp_path / "values.yaml", {"metadata": {"name": "web"}, "replicas": 2})
    others = {
        "serving.knative.dev/v1": "Service",
        "longhorn.io/v1beta2": "Node",
        "monitoring.coreos.com/v1": "ServiceMonitor",
        "gateway.networking.k8s.io/v1": "GatewayClass",
        "gateway.networking.x-k8s.io/v1alpha1": "XListenerSet",
        "networking.istio.io/v1": "ServiceEntry",
        "kustomize.config.k8s.io/v1beta1": "Kustomization",
    }
    objects = [{"apiVersion": version, "kind": kind, "metadata": {"name": "x"}} for version, kind in others.items()]
    assert load(tmp_path, yaml.safe_dump_all(objects)) == {}


def with_every_field(schema, schemas, depth=5):
    """An object that has each of its type's fields. Only the keys matter."""
    if reference := schema.get("$ref"):
        return with_every_field(schemas[reference.rpartition("/")[2]], schemas, depth)
    if "items" in schema:
        return [with_every_field(schema["items"], schemas, depth)]
    fields = schema.get("properties", {}) if depth else {}
    return {key: with_every_field(each, schemas, depth - 1) for key, each in fields.items()} or None


def test_no_kind_and_no_field_of_a_real_api_server_is_taken_for_a_slip(kube):
    schemas = kube.request("GET", "/openapi/v2")["definitions"]
    read, kinds = set(), set()
    for schema in schemas.values():
        for each in schema.get("x-kubernetes-group-version-kind", ()):
            kind, version = each["kind"], f"{each['group']}/{each['version']}".lstrip("/")
            value = with_every_field(schema, schemas)
            if "name" in (value.get("metadata") or ()):
                value["metadata"]["name"] = "x"
            kinds.add(kind)
            if decoded := decode_item(Item(kind, version, value), "a.yaml"):
                assert decoded.faults == ()
                read.add(kind)
    assert read == {"Node", "Service", "EndpointSlice", "Pod", "Ingress"}
    assert {"Endpoints", "ServiceAccount", "ServiceCIDR", "IngressClass", "CSINode", "Role"} < kinds
