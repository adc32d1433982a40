"""Our own chart, installed with the manual's values and commands on a real API server."""

import base64
import json
import re
from contextlib import ExitStack

import pytest
import yaml

from tests.deploy import shipped
from tests.deploy.cluster import anchors, replica
from tests.deploy.holding import apply_with_certificate, route_webhook
from tests.deploy.kubelet import Pod
from tests.deploy.rights import admitted, drains_with_no_further_flag, granted, pod_of, requested
from tests.deploy.shipped import AWS, CHART, CONFIG, INSTALL, ROOT, block, containers, render, rendered, shell
from tests.lab import product
from tests.lab.admission import KIND
from tests.lab.external_dns import sync
from tests.lab.nameservers import Bind, Knot
from tests.lab.net import HOST, free_port, http
from tests.lab.objects import headless, ingress, node, node_port, pod
from tests.lab.wait import eventually

PAGE, TAKEOVER = "chart.md", "takeovers.md"
WEB, SHOP = "web.example.org", "shop.example.org"
BOTH, SECOND = ["192.0.2.1", "192.0.2.2"], ["192.0.2.2"]
METRICS, WEBHOOK = 7978, 8889


@pytest.fixture
def cluster(kube):
    kube.namespace("dnssource", shipped.RESTRICTED)
    kube.create(node("n1"), node("n2"), node_port("web", WEB), ingress("shop", SHOP, BOTH), pod("app-1", "n1"))
    return kube


@pytest.fixture
def typed(kube, tmp_path):
    """Runs commands in a checkout that has `my-values.yaml`: one of the manual's blocks, and any more."""
    (tmp_path / "config").symlink_to(CONFIG)

    def run_typed(script, values, more=""):
        (tmp_path / "my-values.yaml").write_text(block(*values) + more)
        return shell(kube, script, cwd=tmp_path)

    return run_typed


def ours(kube):
    return kube.get("deployment", "dnssource", "dnssource")


def store_key(kube, server):
    data = {"dnssource.key": base64.b64encode(server.key_file.read_bytes()).decode()}
    kube.create({"kind": "Secret", "metadata": {"name": "dnssource-tsig", "namespace": "dnssource"}, "data": data})


def follows_and_holds_a_drain(kube, running, dig):
    assert admitted(kube, pod_of(ours(kube)))
    eventually(lambda: [dig(WEB), dig(SHOP)], [BOTH, BOTH])
    route_webhook(kube, ours(kube), running, METRICS)
    kube.cordon("n1")
    assert "may still lead to this node" in kube.evict("app-1")
    eventually(lambda: [dig(WEB), dig(SHOP)], [SECOND, SECOND])


def test_a_takeover_of_route_53_is_rehearsed_changes_no_record_and_can_be_undone(cluster, route53, typed, tmp_path):
    values, zone = shipped.ROUTE_53, route53.create_zone()
    assert len(block(*values).splitlines()) <= 15
    theirs = "--source=service", "--source=ingress", "--txt-owner-id=my-cluster", "--domain-filter=example.org"
    sync(*theirs, "--min-ttl=20s", kube=cluster, aws=route53)
    before = route53.records(zone)
    command = "helm install external-dns external-dns/external-dns -n external-dns --create-namespace --set policy=sync"
    shell(cluster, command)
    same_ttl = "sharedFlags: {min-ttl: 20s}\n"

    def replicas():
        return cluster.get("deployment", "external-dns", "external-dns")["spec"]["replicas"]

    assert "dnssource plan --check" in typed(block(TAKEOVER, "rehearsal=true"), values, same_ttl)
    assert cluster.items(KIND) == cluster.items("poddisruptionbudget") == []
    with Pod(cluster, ours(cluster), aws=route53) as rehearsal:

        def planned():
            plan = json.loads(product.run("plan", "-o", "json", "--url", rehearsal.forwarded(WEBHOOK)).stdout)
            changes = (change for change in plan["changes"] if change["type"] != "SRV")  # which it does not manage
            return plan["lastSync"] and {change["name"]: change["new"]["targets"] for change in changes}

        rehearsal.start()
        eventually(planned, {})
        cluster.cordon("n1")
        eventually(planned, {WEB: SECOND, SHOP: SECOND})
        check = block(TAKEOVER, "plan --check").partition(" -- dnssource ")[2].split()
        assert product.run(*check, "--url", rehearsal.forwarded(WEBHOOK)).returncode == 0
    assert {verb for _, _, verb in granted(cluster, "app.kubernetes.io/name=dnssource")} == {"list", "watch"}
    assert route53.records(zone) == before
    cluster.uncordon("n1")
    with pytest.raises(AssertionError, match="rehearsal cannot change in a release"):
        typed("helm upgrade dnssource config/chart -n dnssource --reuse-values --set rehearsal=false", values)

    assert "status --check" in typed(block(TAKEOVER, "--replicas=0"), values, same_ttl)
    assert replicas() == 0
    with Pod(cluster, ours(cluster), aws=route53) as running:
        running.start()
        eventually(lambda: "All records are already up to date" in running.processes["external-dns"].log)
        assert route53.records(zone) == before
        follows_and_holds_a_drain(cluster, running, lambda name: route53.records(zone)[name, "A", ""]["Values"])

    cluster.uncordon("n1")
    typed(block(TAKEOVER, "--replicas=1"), values)
    assert replicas() == 1
    assert cluster.items(KIND) == cluster.items("deployment", "dnssource") == []
    sync(*theirs, "--min-ttl=20s", kube=cluster, aws=route53)
    assert route53.records(zone) == before


def test_the_rfc2136_values_work_with_every_permission_and_no_other(cluster, bind, typed):
    store_key(cluster, bind)
    cluster.create(headless("app", "app.example.org"))
    typed(block(PAGE, INSTALL), shipped.RFC2136)
    with Pod(cluster, ours(cluster), edits={"192.0.2.53:53": bind.address}) as running:
        follows_and_holds_a_drain(cluster, running.start(), bind.dig)
        cluster.uncordon("n1")
        eventually(lambda: bind.dig(WEB), BOTH)
        cluster.create(replica(ours(cluster), "dnssource-1", "n2"))  # to be given a lane
        eventually(lambda: anchors(cluster).keys(), {"n1", "n2"})
        cluster.patch(
            "pod", anchors(cluster)["n2"], {"metadata": {"labels": {"pod-template-hash": "old"}}}, "dnssource"
        )
        cluster.cordon("n1")  # the second time patches the first time's Event
        eventually(lambda: requested(cluster, running.user, allowed=True), granted(cluster))
        cluster.uncordon("n1")  # or the headless name falls back, which is a fault
        eventually(lambda: running.faults(WEBHOOK), "")
        assert requested(cluster, running.user, allowed=False) == set()


def test_the_embedded_values_work_in_one_namespace_and_an_upgrade_keeps_the_certificate(cluster, typed):
    def certificate():
        [webhook] = cluster.items(KIND)
        return cluster.get("secret", "dnssource-tls", "dnssource")["data"], webhook["webhooks"][0]["clientConfig"]

    values, confined = shipped.EMBEDDED, "sharedFlags: {namespace: default}\n"
    cluster.create(node_port("other", "other.example.org", namespace="other"))
    typed(block(PAGE, INSTALL), values)
    first = certificate()
    typed("helm upgrade dnssource config/chart -n dnssource --reuse-values -f my-values.yaml", values, confined)
    assert certificate() == first
    with Pod(cluster, ours(cluster)) as running:
        follows_and_holds_a_drain(cluster, running.start(), running.dig)
        assert running.dig("other.example.org") == []
        assert "--verify-server=dnssource-peers.dnssource.svc:1053" in str(ours(cluster))
        eventually(lambda: http("GET", running.forwarded(WEBHOOK) + "/status").json()["pending"], 0)
        assert requested(cluster, running.user, allowed=False) == set()


def test_the_secondaries_values_work_when_only_rendered_with_cert_manager(cluster):
    ports = free_port(), free_port()
    values = yaml.safe_load(block(*shipped.SECONDARIES)) | {"image": AWS["image"], "certManager": True}
    assert render(values).stdout == render(values).stdout
    apply_with_certificate(cluster, render(values).stdout, "dnssource")
    store_key(cluster, Bind())
    edits = {"192.0.2.53:53": f"{HOST}:{ports[0]}", "198.51.100.53:53": f"{HOST}:{ports[1]}"}
    with Pod(cluster, ours(cluster), edits=edits) as running, ExitStack() as stack:
        primary = running.start().port(1053)
        servers = [
            stack.enter_context(kind(primary_port=primary, port=port))
            for kind, port in zip((Bind, Knot), ports, strict=True)
        ]
        follows_and_holds_a_drain(cluster, running, servers[1].dig)
        eventually(lambda: servers[0].dig(WEB), SECOND)


def test_two_replicas_keep_apart_and_a_rolling_update_always_leaves_one_that_writes(cluster, bind, typed):
    store_key(cluster, bind)
    typed(block(PAGE, INSTALL), shipped.RFC2136)
    spec, [budget] = ours(cluster)["spec"], cluster.items("poddisruptionbudget")
    [apart] = spec["template"]["spec"]["topologySpreadConstraints"]
    assert spec["replicas"] == 2
    assert spec["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}
    assert apart["labelSelector"] == budget["spec"]["selector"] == spec["selector"]

    with ExitStack() as stack:

        def start():
            running = stack.enter_context(Pod(cluster, ours(cluster), edits={"192.0.2.53:53": bind.address})).start()
            eventually(lambda: http("GET", running.forwarded(WEBHOOK) + "/status").json()["lastSync"])
            return running

        old = start(), start()
        eventually(lambda: [bind.dig(WEB), bind.dig(SHOP)], [BOTH, BOTH])
        for running, change, expected in zip(old, (cluster.cordon, cluster.uncordon), (SECOND, BOTH), strict=True):
            for container in reversed(running.processes.values()):
                assert container.stop() == 0
            change("n1")
            eventually(lambda: [bind.dig(WEB), bind.dig(SHOP)], [expected] * 2)
            start()
        assert cluster.get("lease", "dnssource", "dnssource")["spec"]["leaseTransitions"] == 2


def test_a_replicas_node_drains_with_no_further_flag(kube, typed):
    typed(block(PAGE, INSTALL), shipped.ROUTE_53)
    assert drains_with_no_further_flag(kube, ours(kube))


def test_the_optional_values_reach_their_objects(kube):
    env, toleration = [{"name": "TOKEN", "value": "x"}], {"key": "edge", "operator": "Exists"}
    found = rendered(
        AWS
        | {
            "provider": {"image": "theirs:1", "container": {"env": env}},
            "sources": ["gateway-httproute", "crd"],
            "podSpec": {"nodeSelector": {"pool": "a"}, "tolerations": [toleration]},
            "stateClaim": "kept",
            "replicas": 1,
            "serviceMonitor": True,
            "alerts": True,
            "monitoringLabels": {"release": "prometheus"},
        }
    )
    rules, monitor = found.pop(("PrometheusRule", "dnssource")), found.pop(("ServiceMonitor", "dnssource"))
    assert rules["spec"] == yaml.safe_load((CONFIG / "alerts.yaml").read_text())
    assert rules["metadata"]["labels"]["release"] == monitor["metadata"]["labels"]["release"] == "prometheus"
    kube.namespace("dnssource")
    kube.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(found.values()))

    [service] = kube.items(
        "service", labels=",".join(map("=".join, monitor["spec"]["selector"]["matchLabels"].items()))
    )
    assert [port["name"] for port in service["spec"]["ports"]] == [
        each["port"] for each in monitor["spec"]["endpoints"]
    ]
    spec = ours(kube)["spec"]["template"]["spec"]
    assert spec["initContainers"][0].items() >= {"image": "theirs:1", "env": env}.items()
    assert spec["nodeSelector"] == {"pool": "a"}
    assert spec["tolerations"][0] == toleration
    assert len(spec["tolerations"]) == 3
    assert spec["volumes"][0]["persistentVolumeClaim"] == {"claimName": "kept"}
    assert {resource for _, resource, _ in granted(kube)} >= {"httproutes", "gateways", "dnsendpoints"}
    assert "services" not in {resource for _, resource, _ in granted(kube)}


def test_the_name_and_the_digest_can_be_given():
    digest = "sha256:" + "0" * 64
    found = rendered(AWS | {"fullnameOverride": "dns", "holdDrains": True, "image": AWS["image"] | {"digest": digest}})
    suffixes = "admission", "lane-1", "lane-2", "anchor", "tls"
    assert {name for _, name in found} == {"dns", "dns.dnssource"} | {f"dns-{each}" for each in suffixes}
    container = containers(found["Deployment", "dns"])["dnssource"]
    assert container["image"] == f"registry.invalid/yours@{digest}"
    assert "--lease=dnssource/dns" in container["args"]


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ({}, {"http-webhook": 8080}),
        ({"api": 8888}, {"api": 8888, "http-webhook": 8080}),
        ({"http-webhook": 8081}, {"http-webhook": 8081}),
    ],
)
def test_a_providers_probes_may_name_the_port_of_external_dnss_chart(declared, expected):
    ports = [{"name": name, "containerPort": number} for name, number in declared.items()]
    container = {"ports": ports, "livenessProbe": {"httpGet": {"path": "/healthz", "port": "http-webhook"}}}
    found = rendered(AWS | {"provider": {"image": "theirs:1", "container": container}})
    ports = containers(found["Deployment", "dnssource"])["provider"]["ports"]
    assert [(port["name"], port["containerPort"]) for port in ports] == list(expected.items())


def test_no_container_is_restarted_for_starting_or_answering_slowly_on_a_busy_node():
    found = containers(rendered(AWS)["Deployment", "dnssource"])
    assert len(found) == 3
    for container in found.values():
        startup, liveness = container["startupProbe"], container["livenessProbe"]
        assert startup["periodSeconds"] * startup["failureThreshold"] >= 300
        assert liveness["timeoutSeconds"] >= 5
        assert liveness["failureThreshold"] >= 6


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {"repository": ""}}, "image.repository is needed"),
        ({"provider": {"name": ""}}, "needs provider.name"),
        ({"provider": {"name": "aws", "image": "x"}}, "cannot be combined"),
        ({"backend": "rfc2136"}, "provider needs backend: webhook"),
        ({"rfc2136": {"server": "x:53"}}, "need each other"),
        ({"embedded": {"secondaries": ["x:53"]}}, "embedded needs backend: embedded"),
        ({"backend": "embedded"}, "needs domainFilters"),
        ({"backend": "embedded", "rehearsal": True}, "has no rehearsal"),
        ({"embedded": {"secondaries": ["x:53"]}}, "need tsigSecret or replicas: 1"),
        ({"embedded": {"secondaries": ["x:53"], "service": {"externalTrafficPolicy": "Local"}}}, "to the standby"),
        ({"stateClaim": "kept"}, "stateClaim needs replicas: 1"),
        ({"txtPrefix": "a", "txtSuffix": "b"}, "txtPrefix and txtSuffix"),
        ({"policy": "create-only"}, "forbids the updates"),
        ({"certManager": True}, "certManager needs holdDrains"),
        ({"image": {"repository": "x", "digest": "latest"}}, "digest"),
        ({"labelFilter": "a=b"}, "labelFilter"),
        ({"flags": {"--probe": "tcp"}}, "--probe"),
    ],
)
def test_values_that_contradict_each_other_fail_with_the_cause(values, cause):
    done = render(AWS | values)
    assert done.returncode
    assert cause in done.stderr


def test_the_manual_the_schema_and_the_defaults_have_the_same_values():
    def keys(values, schema):
        assert values.keys() == schema["properties"].keys() - {"global"}
        for key, inner in schema["properties"].items():
            yield from (f"{key}.{each}" for each in keys(values[key], inner)) if "properties" in inner else [key]

    values = yaml.safe_load(re.sub(r"(?m)^# (?=\w+: )", "", (CHART / "values.yaml").read_text()))
    known = set(keys(values, json.loads((CHART / "values.schema.json").read_text()))) - {"global"}
    table = (ROOT / "docs" / PAGE).read_text().partition("\n## Values\n")[2].partition("\n## ")[0]
    rows = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    assert {name.strip(" `") for row in rows for name in row.split(",")} == known
