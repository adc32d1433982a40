"""The overlays and the Helm values, on a real API server."""

import re
import shutil

import pytest
import yaml

from dnssource import __version__
from tests.deploy import shipped
from tests.deploy.kubelet import Pod
from tests.deploy.rights import admitted, drains_with_no_further_flag, granted, pod_of, requested
from tests.deploy.shipped import CONFIG, OVERLAYS, STACKS, block, helm_template, install, shell, values_files
from tests.lab import net
from tests.lab.objects import headless, ingress, node, node_port, pod, write_manifests
from tests.lab.product import COMMAND
from tests.lab.tools import external_dns_chart
from tests.lab.variables import variables
from tests.lab.wait import eventually

BOTH, SECOND = ["192.0.2.1", "192.0.2.2"], ["192.0.2.2"]
ROUTES = dict.fromkeys(["HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"], "v1")


def check_pod(kube, deployment):
    eventually(lambda: admitted(kube, pod_of(deployment, hostPID=True)), None)  # the level is in force
    spec = admitted(kube, pod_of(deployment))["spec"]
    waits = {toleration["key"]: toleration["tolerationSeconds"] for toleration in spec["tolerations"]}
    assert waits == {"node.kubernetes.io/not-ready": 15, "node.kubernetes.io/unreachable": 15}
    for container in spec["containers"] + spec.get("initContainers", []):
        assert container["securityContext"]["readOnlyRootFilesystem"]
    assert deployment["spec"]["strategy"] == {"type": "Recreate"}
    assert drains_with_no_further_flag(kube, deployment)


@pytest.mark.parametrize("name", [*OVERLAYS, *STACKS])
def test_the_pod_is_admitted_as_restricted_leaves_a_dead_node_soon_and_stops_no_drain(kube, name):
    check_pod(kube, install(kube, name))


def event_counts(kube, reason):
    return {e["involvedObject"]["name"]: e["count"] for e in kube.events() if e["reason"] == reason}


@pytest.mark.parametrize("name", [*OVERLAYS, "embedded"])
def test_the_pod_does_its_job_with_every_permission_and_no_other(kube, name):
    # With no source of its own, the chart adds no permission to ours.
    deployment = install(kube, name, "--set=sources={empty}")
    here = {"namespace": deployment["metadata"]["namespace"]}
    limited, with_ingress = name == "one-namespace", name in ("sidecar", "one-namespace")
    kube.create(
        node("n1"),
        node("n2"),
        node_port("web", "web.example.org", **here),
        node_port("pair", "pair.example.org", annotations={"dnssource/min-targets": "2"}, **here),
        node_port("other", "other.example.org"),
        headless("db", "db.example.org", **here),
        ingress("shop", "shop.example.org", BOTH, **here),
    )
    kube.namespace(here["namespace"])  # the workload is not restricted
    eventually(lambda: kube.create(pod("db-1", "n2", hostname="first", **here)))

    with kube.routes(**ROUTES), Pod(kube, deployment) as running:
        running.start()
        assert running.dig("web.example.org") == running.dig("web.example.org", "TCP") == BOTH
        eventually(lambda: running.dig("first.db.example.org"), ["10.244.2.1"])
        eventually(lambda: running.dig("other.example.org"), [] if limited else BOTH)
        eventually(lambda: running.dig("shop.example.org"), BOTH if with_ingress else [])
        assert b"web.example.org" in net.http("GET", running.forwarded(8888) + "/records").data

        for count in (1, 2):  # the second time patches the first time's Events
            kube.uncordon("n1")
            eventually(lambda: running.dig("web.example.org"), BOTH)
            kube.cordon("n1")
            eventually(lambda: running.dig("web.example.org"), SECOND)
            eventually(lambda: event_counts(kube, "FallingBack"), {"pair": count})
        assert running.dig("shop.example.org") == (SECOND if with_ingress else [])
        eventually(lambda: event_counts(kube, "Withheld"), {} if limited else {"n1": 2})

        # As an external-dns with all of these sources would.
        sent = [
            {"dnsName": f"{kind}.example.org", "recordType": "A", "targets": BOTH}
            | {"labels": {"resource": f"{kind}/{here['namespace']}/any"}}
            for kind in ("ingress", *map(str.lower, ROUTES))
        ]
        assert net.http("POST", running.forwarded(8888) + "/records", json={"create": sent}).status == 204
        # Gateways are read only behind a route that names one, and these routes do not exist.
        gateways = {("gateway.networking.k8s.io", "gateways", verb) for verb in ("list", "watch")}
        eventually(lambda: requested(kube, running.user, allowed=True) | gateways, granted(kube))
        # Events about Nodes belong in the namespace `default`.
        assert requested(kube, running.user, allowed=False) == ({("", "events", "create")} if limited else set())


@pytest.mark.parametrize("name", OVERLAYS)
def test_an_overlays_lease_and_record_follow_a_users_namespace_and_affixes(kube, tmp_path, name):
    shutil.copytree(CONFIG, tmp_path / "config")
    (tmp_path / "mine").mkdir()
    own = f"namespace: edge\nnamePrefix: our-\nnameSuffix: -two\nresources: [../config/overlays/{name}]\n"
    (tmp_path / "mine/kustomization.yaml").write_text(own)
    kube.namespace("edge")
    kube.kubectl("apply", "-k", tmp_path / "mine")
    kube.create(node("n1"), node("n2"), node_port("web", "web.example.org", namespace="edge"))
    lease = "our-dnssource-lease-my-team-two" if name == "one-namespace" else "our-dnssource-lease-two"
    with Pod(kube, shipped.deployment(kube)) as running:
        running.start()
        eventually(lambda: kube.get("lease", lease, "edge") and kube.get("configmap", lease, "edge"))
        eventually(lambda: running.faults(8888), "")


def test_the_standalone_pod_drains_a_node_with_no_sync(kube):
    kube.create(node("n1"), node("n2"), node_port("web", "web.example.org"))
    with Pod(kube, install(kube, "standalone")) as running:
        url = running.start().forwarded(8888)
        eventually(lambda: net.http("GET", url + "/status").json()["lease"]["held"])
        kube.cordon("n1")
        eventually(lambda: running.dig("web.example.org"), SECOND)
        assert b"has not synced" not in net.http("GET", url + "/drained/n1").data


def test_the_next_pod_keeps_a_deleted_nodes_address_out(kube):
    deployment = install(kube, "sidecar")
    kube.create(node("n1"), node("n2"), ingress("shop", "shop.example.org", BOTH))
    with Pod(kube, deployment) as running:
        running.start()
        eventually(lambda: running.dig("shop.example.org"), BOTH)
        kube.delete("node", "n1")
        eventually(lambda: running.dig("shop.example.org"), SECOND)
        eventually(lambda: kube.get("configmap", "dnssource-lease", "dnssource"))
        for container in reversed(running.processes.values()):
            assert container.stop() == 0
    with Pod(kube, deployment) as running:
        running.start(syncing=False).sync()
        assert running.dig("shop.example.org") == SECOND


@pytest.mark.parametrize(("name", "listed"), [("sidecar", True), ("embedded", True), ("standalone", False)])
def test_an_unready_external_dns_does_not_take_the_pod_out_of_the_dns_service(kube, name, listed):
    deployment = install(kube, name)
    kube.create(node("n1"), pod_of(deployment, nodeName="n1") | {"status": pod("any", "n1", ready=False)["status"]})

    def ready():
        [found] = kube.items("endpointslice", labels="kubernetes.io/service-name=dnssource-dns")
        return [endpoint["conditions"]["ready"] for endpoint in found["endpoints"] or ()]

    eventually(ready, [listed])


def test_the_manuals_own_overlay_sets_the_image_the_zone_the_status_port_and_a_volume(kube, tmp_path):
    shutil.copytree(CONFIG, tmp_path / "config")
    (tmp_path / "mine").mkdir()
    overlay = block("deploying.md", "configMapGenerator") + block("deploying.md", "persistent-state")
    (tmp_path / "mine/kustomization.yaml").write_text(overlay)
    kube.namespace("dnssource", shipped.RESTRICTED)
    shell(kube, block("deploying.md", "apply -k mine").replace("kubectl create namespace", ": exists"), cwd=tmp_path)

    deployment = shipped.deployment(kube)
    check_pod(kube, deployment)
    spec = deployment["spec"]["template"]["spec"]
    assert spec["initContainers"][0]["image"] == f"registry.example.com/you/dnssource:{__version__}"
    assert kube.get("persistentvolumeclaim", spec["volumes"][0]["persistentVolumeClaim"]["claimName"], "dnssource")
    kube.create(node("n1"), node_port("web", "web.k8s.example.com"))
    assert variables(kube, spec["initContainers"][0], "dnssource")["DNSSOURCE_STATE_FILE"].startswith("/var/lib/")
    with Pod(kube, deployment) as running:
        assert running.start().dig("web.k8s.example.com") == ["192.0.2.1"]
        assert b"web.k8s.example.com" in net.http("GET", f"http://{net.HOST}:{running.port(8081)}/records").data


def test_the_manuals_helm_install_serves_an_ingress(kube):
    kube.create(node("n1"), ingress("shop", "shop.example.org"))
    shell(kube, block("deploying.md", "helm install"))
    with Pod(kube, shipped.deployment(kube)) as running:
        running.start()
        eventually(lambda: running.dig("shop.example.org"), ["203.0.113.1"])


def chart_keys(ours, theirs):
    """The path of each of our values, as deep as the chart's values.yaml spells its keys out."""
    for key, value in ours.items():
        assert key in theirs, f"the chart has no value {key}"
        if isinstance(theirs[key], dict) and theirs[key]:
            yield from ((key, *rest) for rest in chart_keys(value, theirs[key]))
        else:
            yield (key,)


def without(values, key, *rest):
    return values | {key: without(values[key], *rest)} if rest else {k: v for k, v in values.items() if k != key}


@pytest.mark.parametrize("file", sorted((CONFIG / "helm").iterdir()), ids=lambda file: file.stem)
def test_each_helm_key_is_the_charts_own_and_changes_what_it_renders(file, tmp_path):
    users, fewer = tmp_path / "users.yaml", tmp_path / "fewer.yaml"
    former = {"image": {"repository": "theirs", "tag": "1"}, "env": [{"name": "TOKEN", "value": "x"}]}
    former["extraVolumeMounts"] = [{"name": "state", "mountPath": "/state"}]
    theirs = {"policy": "upsert-only", "deploymentStrategy": {"type": "RollingUpdate"}, "provider": {"webhook": former}}
    users.write_text(yaml.safe_dump(theirs | {"extraVolumes": [{"name": "state", "emptyDir": {}}]}))
    before = [users] if file.stem == "values" else [users, *values_files(file.stem)[:-1]]
    ours, whole = yaml.safe_load(file.read_text()), helm_template(*before, file)
    for key in chart_keys(ours, yaml.safe_load((external_dns_chart() / "values.yaml").read_text())):
        fewer.write_text(yaml.safe_dump(without(ours, *key)))
        assert helm_template(*before, fewer) != whole, f"{'.'.join(key)} does nothing"


def test_the_example_settings_work_with_and_without_their_commented_lines(serve, tmp_path):
    text = (CONFIG / "settings.yaml").read_text()
    sample = write_manifests(tmp_path / "cluster.yaml", node("n1"), node_port("web", "web.example.org"))
    product = serve("--config", CONFIG / "settings.yaml", "--manifests", sample)
    assert product.query("web.example.org").answer[0].ttl == 30

    uncommented = re.sub(r"^# (?=[a-z-]+: )", "", text, flags=re.MULTILINE)
    assert yaml.safe_load(uncommented).keys() > yaml.safe_load(text).keys()
    (tmp_path / "all.yaml").write_text(uncommented)
    shipped.run(*COMMAND, "records", "--config", tmp_path / "all.yaml", "--manifests", sample)
