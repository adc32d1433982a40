"""Annotations that seem meant for dnssource, and that it does not read."""

import re
from pathlib import Path

import pytest
import yaml

import dnssource
from dnssource.model.own_annotations import OWN_NAMES
from tests.derive.test_choosing import FIVE, KINDS, WEB, listing, pooled
from tests.derive.world import World
from tests.lab.objects import PREFIX, endpoint, endpoint_slice, headless, ingress, node, node_port, pod, service
from tests.lab.product import run
from tests.lab.wait import eventually

SLIP = {"dnssource/min-target": "2"}
MESSAGE = "unknown annotation 'dnssource/min-target'; did you mean dnssource/min-targets?"


def reported(world):
    return sorted((problem.resource, problem.message) for problem in world.catalog.snapshot().problems())


def test_the_known_names_are_those_that_the_product_reads():
    sources = (file.read_text() for file in (Path(dnssource.__file__).parent / "derive").rglob("*.py"))
    assert {name for text in sources for name in re.findall(r'OUR_PREFIX \+ "([\w-]+)"', text)} == set(OWN_NAMES)


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("dnssource/withold", "dnssource/withhold"),
        ("dnssource/nodeSelector", "dnssource/node-selector"),
        ("dnssource/Probe", "dnssource/probe"),
        ("DNSSource/probe", "dnssource/probe"),
        ("dnssource.io/max-targets", "dnssource/max-targets"),
        ("dnssource-priority", "dnssource/priority"),
        (PREFIX + "min-targets", "dnssource/min-targets"),
        ("dnssource/ttl", PREFIX + "ttl"),
        ("dnssource/host-name", PREFIX + "hostname"),
    ],
)
def test_the_nearest_name_is_given(key, meant):
    message = f"unknown annotation '{key}'; did you mean {meant}?"
    assert reported(World(node("n1", annotations={key: "x"}))) == [("node/n1", message)]
    assert reported(listing("Ingress", [node("n1")], {key: "x"})) == [("ingress/default/web", message)]


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_reported_on_the_object_that_has_it_and_changes_no_record(kind):
    world = listing(kind, map(pooled, FIVE), SLIP)
    resource = {"Ingress": "ingress/default/web", "HTTPRoute": "httproute/default/web", "Gateway": "gtw/default/edge"}
    assert reported(world) == [(resource.get(kind, "service/default/web"), MESSAGE)]
    assert len(world.targets()) == 5


def test_it_is_reported_on_a_service_with_no_name_and_on_a_pod():
    slice_ = endpoint_slice("db", endpoint("10.244.1.1", "n1", pod="db-1"))
    world = World(service("web", annotations=SLIP), headless("db", WEB), slice_, pod("db-1", "n1", annotations=SLIP))
    assert reported(world) == [("service/default/db", f"pod/default/db-1: {MESSAGE}"), ("service/default/web", MESSAGE)]


def test_the_problem_ends_with_the_slip_or_with_its_object():
    world = listing("Ingress", [node("n1")], SLIP)
    world.annotate(ingress("web", WEB), ingress("shop", WEB, annotations=SLIP))
    assert reported(world) == [("ingress/default/shop", MESSAGE)]
    world.annotate(delete=["ingress/default/shop"])
    assert reported(world) == []


def test_withhold_is_known_only_on_a_node():
    withhold = {"dnssource/withhold": "repairs"}
    assert reported(World(node("n1", annotations=withhold), node_port("web", WEB, annotations=withhold))) == [
        ("service/default/web", "dnssource/withhold has no effect here; it belongs on a Node")
    ]


def test_other_programs_keys_and_the_annotation_filters_are_not_reported():
    keys = dict.fromkeys(["example.org/priority", "dnssource.example.org/team", PREFIX + "mine", "dnssource/on"], "y")
    world = World(node("n1"), node_port("web", WEB, annotations=keys), flags=["--annotation-filter=dnssource/on=y"])
    assert (reported(world), world.hosts()) == ([], [1])


def test_thousands_on_one_object_give_ten_problems():
    assert len(reported(World(node("n1", annotations={f"dnssource/{n}": "" for n in range(5000)})))) == 10


def test_records_tells_of_each_in_manifests():
    objects = [
        node("n1", annotations=SLIP),
        node_port("web", WEB, annotations=SLIP),
        ingress("shop", WEB, annotations=SLIP),
    ]
    lines = run("records", "--manifests=-", input=yaml.safe_dump_all(objects)).stderr.splitlines()
    assert [re.search(r"resource=(\w+)", line)[1] for line in lines if MESSAGE in line] == [
        "ingress",
        "node",
        "service",
    ]


def test_in_a_cluster_each_becomes_an_event(kube, serve):
    kube.create(node("n1", annotations=SLIP), node_port("web", WEB, annotations=SLIP))
    kube.create(ingress("shop", "shop.example.org", annotations=SLIP))
    product = serve("--kubeconfig", kube.kubeconfig("dnssource"))
    sent = {"dnsName": "shop.example.org", "recordType": "CNAME", "targets": ["elsewhere.example.net"]}
    assert product.post("/adjustendpoints", [sent | {"labels": {"resource": "ingress/default/shop"}}]).status == 200
    eventually(
        lambda: sorted((each["involvedObject"]["kind"], each["reason"], each["message"]) for each in kube.events()),
        [(kind, "UnknownAnnotation", MESSAGE) for kind in ("Ingress", "Node", "Service")],
    )
