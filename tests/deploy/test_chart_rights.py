"""The rights that our chart grants for external-dns's sources and registries."""

import re

import pytest
import yaml

from tests.deploy.shipped import AWS, CHART, external_dns_help, helm_template, render, rendered

SOURCES = yaml.safe_load((CHART / "sources.yaml").read_text())
GATEWAY_API = "gateway.networking.k8s.io"


def rights(manifests, kinds=("ClusterRole", "Role")):
    return {
        (group, resource, verb)
        for role in manifests
        if role and role["kind"] in kinds
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_the_table_has_every_source():
    listed = re.search(r"  --source=source .*?options:(.*?)\)", external_dns_help(), re.DOTALL)[1]
    assert set(re.findall(r"[-\w]+", listed)) == SOURCES.keys()


def test_the_sources_may_watch_what_external_dnss_own_chart_lets_them(tmp_path):
    sources = {"sources": list(SOURCES)}
    (tmp_path / "theirs.yaml").write_text(
        yaml.safe_dump(sources | {"policy": "sync", "enableGatewayListenerSets": True})
    )
    theirs = rights(yaml.safe_load_all(helm_template(tmp_path / "theirs.yaml")))
    ours = rights(rendered(AWS | sources | {"extraArgs": ["--gateway-listener-sets"]}).values())
    # Their rules join groups and resources that do not go together.
    no_such = {("extensions", "ingresses"), ("getambassador.io", "ingresses"), ("gateway.solo.io", "proxies")}
    no_such |= {("gloo.solo.io", "gateways"), ("gloo.solo.io", "virtualservices")}
    assert {right[:2] for right in theirs if right[2] == "watch"} - no_such == {
        right[:2] for right in ours if right[2] == "watch"
    }


@pytest.mark.parametrize(
    ("flag", "right"),
    [
        ("--gateway-listener-sets", (GATEWAY_API, "listenersets", "watch")),
        ("--events-emit=RecordReady", ("events.k8s.io", "events", "create")),
        ("--registry=crd", ("externaldns.k8s.io", "dnsrecords", "create")),
    ],
)
def test_a_right_comes_only_with_its_flag(flag, right):
    values = AWS | {"sources": ["gateway-httproute"]}
    assert right not in rights(rendered(values).values())
    assert right in rights(rendered(values | {"extraArgs": [flag]}).values())


def test_a_namespace_confines_the_rights_wherever_it_stands():
    found = rendered(AWS | {"sources": ["traefik-proxy"], "extraArgs": ["--namespace", "shop"]})
    assert {resource for _, resource, _ in rights(found.values(), ["ClusterRole"])} == {"nodes"}
    assert ("traefik.io", "ingressroutes", "watch") in rights([found["Role", "dnssource.dnssource"]])


def test_a_rehearsal_may_write_nothing():
    found = rendered(AWS | {"rehearsal": True, "sources": list(SOURCES), "extraArgs": ["--events-emit=RecordReady"]})
    assert {verb for _, _, verb in rights(found.values())} == {"get", "list", "watch"}
    assert "--events-emit" not in str(found["Deployment", "dnssource"])


@pytest.mark.parametrize(("version", "has_anchors"), [("1.29.5", False), ("1.30.0", True)])
def test_pods_may_be_created_only_where_a_policy_says_which(version, has_anchors):
    text = render(AWS | {"holdDrains": True}, f"--kube-version={version}").stdout
    assert (("", "pods", "create") in rights(yaml.safe_load_all(text))) == has_anchors
    assert ("--anchor-template" in text) == ("kind: ValidatingAdmissionPolicy" in text) == has_anchors
    assert "--admission-listen" in text
