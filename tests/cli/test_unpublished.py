"""`records` says in one line why a Service with a host name has no record."""

import json

import pytest
import yaml

from dnssource.report.unpublished import unpublished
from tests.derive.world import World
from tests.lab.objects import (
    ALPHA_PREFIX,
    PREFIX,
    endpoint,
    endpoint_slice,
    external_name,
    headless,
    load_balancer,
    node,
    node_port,
    service,
)
from tests.lab.product import run

WEB = "web.example.org"
NODES = [node("n1", external=(), unschedulable=True)]


def web(**annotations):
    return node_port("web", WEB, port=30080, annotations=annotations)


def told(*objects, flags=""):
    """All that `records` would say about the objects."""
    derived = World(*NODES, *objects, flags=flags.split()).catalog.snapshot()
    return [each.message for each in derived.problems()] + [why for _, why in unpublished(derived)]


@pytest.mark.parametrize(
    ("manifest", "flags", "why"),
    [
        (web(), "--namespace=shop", "outside --namespace"),
        (web(), "--service-type-filter=LoadBalancer", "--service-type-filter does not include NodePort"),
        (web(), "--source=none", "--source does not include service"),
        (web(), "--label-filter=a=b", "does not match --label-filter"),
        (web(), "--annotation-filter=a=b", "does not match --annotation-filter"),
        (web(**{PREFIX + "controller": "other"}), "", "its controller annotation is 'other'"),
        (web(), "--domain-filter=example.net", f"no record for {WEB}: it is outside --domain-filter"),
        (web(), "--ignore-hostname-annotation --fqdn-template={{.Spec.ExternalName}}", "--ignore-hostname-annotation"),
        (web(), f"--annotation-prefix={ALPHA_PREFIX}", "hostname is ignored"),
        (node_port("web", "web..example.org"), "", "'web..example.org'"),
        (service("web", WEB, clusterIP="10.96.0.9"), "", "a ClusterIP Service needs internal-hostname"),
        (service("web"), "--fqdn-template={{.Name}}.example.org", "a ClusterIP Service needs internal-hostname"),
        (service("web", annotations={PREFIX + "internal-hostname": WEB}), "", "no target from the cluster IPs"),
        (load_balancer("web", WEB, ()), "", "no target from the load balancer's status"),
        (load_balancer("web", WEB), "--target-net-filter=10.0.0.0/8", "within the net filters"),
        (headless("web", WEB), "", "no target from the ready endpoints"),
        (web(**{PREFIX + "access": "public"}), "", f"no record for {WEB}: no target from the external addresses"),
        (web(**{"dnssource/node-selector": "pool=edge"}), "", "the nodes that match pool=edge"),
        (web(**{"dnssource/min-targets": "0"}), "", "every member is withheld (Cordoned), and min-targets is 0"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_each_way_to_have_no_record_is_told_once(manifest, flags, why):
    (line,) = told(manifest, flags=flags)
    assert why in line


@pytest.mark.parametrize("annotation", [{"dnssource/node-selector": "=="}, {PREFIX + "target": "*.example.org"}])
def test_a_bad_value_is_told_and_so_is_the_name_that_it_costs(annotation):
    bad, lost = told(web(**annotation))
    assert bad.startswith(*annotation) and lost.startswith(f"no record for {WEB}: ")


def test_so_is_a_cname_to_itself():
    assert told(external_name("web", WEB, WEB))[1:] == [f"no record for {WEB}: its only target is its own name"]


def test_names_with_different_reasons_share_their_services_line():
    names = f"{WEB},a.example.net,b.example.net"
    assert told(load_balancer("web", names, ()), flags="--domain-filter=example.org") == [
        "no record for a.example.net, b.example.net: it is outside --domain-filter or --regex-domain-filter, or is "
        f"excluded; no record for {WEB}: no target from the load balancer's status"
    ]


def test_nothing_is_said_of_a_service_with_a_record_or_without_a_host_name():
    with_record = [web(), headless("db", "db.example.org"), endpoint_slice("db", endpoint("10.244.1.1"))]
    assert told(*with_record, service("plain"), service("empty", annotations={PREFIX + "hostname": ""})) == []
    assert told(service("web", WEB, clusterIP="10.96.0.9", annotations={PREFIX + "internal-hostname": WEB})) == []
    assert told(service("plain"), flags="--label-filter=a=b") == []


def test_the_line_is_on_stderr_and_names_the_service():
    result = run("records", "--manifests=-", "-o", "json", input=yaml.safe_dump(service("web", WEB)))
    (line,) = result.stderr.splitlines()
    assert f"no record for {WEB}: a ClusterIP Service needs" in line and "service/default/web" in line
    assert (result.returncode, json.loads(result.stdout)) == (0, [])
