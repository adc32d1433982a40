"""Probes and followed Services, from the cluster to DNS. Web servers on loopback addresses are the nodes."""

import json
import re
from pathlib import Path

import pytest
import yaml

from tests.cluster.recording import grant
from tests.lab.external_dns import sync
from tests.lab.net import free_port
from tests.lab.objects import endpoint, endpoint_slice, ingress, load_balancer, node_port, pod, service, write_manifests
from tests.lab.product import run
from tests.lab.stand_ins import StandIns, address, loopback_node
from tests.lab.wait import eventually
from tests.serve.stage import SHOP, WEB, ZONE

MANUAL = (Path(__file__).parents[2] / "docs" / "health.md").read_text()
QUICK = "--probe-interval=50ms", "--probe-timeout=500ms", "--probe-rise=3"
PROBE, FROM = "dnssource/probe", "dnssource/endpoints-from"
NUMBERS = 1, 2, 3, 4, 5


def addresses(*numbers):
    return sorted(map(address, numbers))


def lists(product, name, *numbers):
    eventually(lambda: product.dig(name), addresses(*numbers))


def events(kube):
    return {(event["involvedObject"]["name"], event["reason"]): event["message"] for event in kube.events()}


def recipe(heading, folder, port):
    """Its settings as flags, and its annotations, with the stand-ins' port in place of each that it names."""
    (text,) = re.findall(rf"### {heading}\n.*?```yaml\n(.*?)```", MANUAL, re.DOTALL)
    flags, annotations = [], {}
    for document in yaml.safe_load_all(re.sub(r"(tcp|http):\d+", rf"\1:{port}", text)):
        if "kind" in document:
            annotations = document["metadata"]["annotations"]
        else:
            (folder / "settings.yaml").write_text(yaml.safe_dump(document))
            flags.append(f"--config={folder / 'settings.yaml'}")
    return flags, annotations


@pytest.fixture
def servers():
    with StandIns(*addresses(*NUMBERS)) as servers:
        yield servers


@pytest.fixture
def cluster(kube):
    kube.create(*map(loopback_node, NUMBERS))
    return kube


def manifests(folder, *others):
    return f"--manifests={write_manifests(folder / 'cluster.yaml', *map(loopback_node, NUMBERS), *others)}"


def controller(kube, namespace, name, *numbers):
    kube.create(
        service(name, namespace=namespace), *(pod(f"{name}-{n}", f"n{n}", namespace=namespace) for n in numbers)
    )


def test_the_recipe_for_a_daemonset(cluster, servers, serve, tmp_path):
    flags, annotations = recipe("An ingress controller as a DaemonSet", tmp_path, servers.port)
    namespace, name, blog = "ingress-nginx", "ingress-nginx-controller", "blog.example.org"
    controller(cluster, namespace, name, *NUMBERS)
    cluster.create(ingress("shop", SHOP, addresses(*NUMBERS), annotations=annotations))
    cluster.create(ingress("blog", blog, addresses(*NUMBERS)))
    product = serve("--kubeconfig", cluster.kubeconfig("dnssource"), ZONE, *QUICK, *flags)
    sync("--source=ingress", kube=cluster, webhook=product.url)
    eventually(lambda: product.metric("dnssource_probes", state="passing"), 10)
    assert {request[1:] for request in servers.requests} == {(SHOP, "/healthz")}

    cluster.set_ready(f"{name}-1", False, kind="pod", namespace=namespace)
    lists(product, blog, 2, 3, 4, 5)
    cluster.delete("pod", f"{name}-2", namespace, grace=600)
    lists(product, SHOP, 3, 4, 5)
    withheld = {group["reason"]: group["nodes"] for group in product.get("/status").json()["withheld"]}
    assert withheld == {"NoEndpoint": ["n1"], "EndpointTerminating": ["n2"]}
    eventually(lambda: f"endpoints-from {namespace}/{name}" in events(cluster)["n2", "Withheld"])
    cluster.set_ready(f"{name}-1", True, kind="pod", namespace=namespace)
    cluster.create(pod(f"{name}-12", "n2", namespace=namespace))
    lists(product, SHOP, *NUMBERS)

    servers.stop(address(3))
    servers.hang(address(4))
    lists(product, SHOP, 1, 2, 5)
    lists(product, blog, 1, 2, 4, 5)
    servers.start(address(3), address(4))
    lists(product, SHOP, *NUMBERS)


def test_the_recipe_for_servicelb(cluster, servers, serve, tmp_path):
    flags, _ = recipe("k3s's ServiceLB", tmp_path, servers.port)
    cluster.create(load_balancer("traefik", WEB, addresses(*NUMBERS)), ingress("shop", SHOP, addresses(*NUMBERS)))
    product = serve("--kubeconfig", cluster.kubeconfig("dnssource"), ZONE, *QUICK, *flags)
    sync("--source=ingress", kube=cluster, webhook=product.url)
    lists(product, SHOP, *NUMBERS)
    servers.stop(address(2))
    lists(product, SHOP, 1, 3, 4, 5)
    lists(product, WEB, 1, 3, 4, 5)
    assert product.metric("dnssource_probes") == len(NUMBERS)


def test_the_recipe_for_a_node_port_and_what_the_reports_say(servers, serve, tmp_path):
    _, annotations = recipe("A NodePort Service", tmp_path, servers.port)
    product = serve(
        manifests(tmp_path, node_port("web", WEB, port=servers.port, annotations=annotations)), ZONE, *QUICK
    )
    servers.stop(address(2))
    lists(product, WEB, 1, 3, 4, 5)

    url, asking = f"tcp://{address(2)}:{servers.port}", f"--url={product.url}"
    explained = run("explain", WEB, asking).stdout
    assert re.search(rf"n2 .* withheld +ProbeFailed .* {url} failing since 20\S+Z \(connection refused\)", explained)
    assert re.search(r"n1 .* published .* passing since 20\S+Z \(connected\)", explained)
    status = run("status", "--check", asking)
    assert status.returncode == 0
    assert "Probes: 4 passing, 1 failing" in status.stdout
    assert re.search(rf"n2 +{url} +- +failing +20\S+Z +connection refused", status.stdout)
    assert product.metric("dnssource_withheld_nodes", mark="ProbeFailed") == 1
    assert product.metric("dnssource_probe_attempts_total", result="failed") >= 3


def test_the_recipe_for_a_local_load_balancer(servers, serve, tmp_path):
    _, annotations = recipe("A LoadBalancer Service under the Local policy", tmp_path, servers.port)
    options = {"annotations": annotations, "local": True, "healthCheckNodePort": servers.port}
    pods = endpoint_slice("web", *(endpoint(f"10.244.{n}.1", f"n{n}") for n in NUMBERS))
    servers.statuses[address(2)] = 503  # as kube-proxy answers before it knows of the pod
    product = serve(manifests(tmp_path, load_balancer("web", WEB, addresses(*NUMBERS), **options), pods), ZONE, *QUICK)
    lists(product, WEB, 1, 3, 4, 5)
    servers.start(address(2))
    lists(product, WEB, *NUMBERS)


def test_an_uncordoned_node_returns_only_once_it_serves(cluster, servers, serve):
    cluster.create(node_port("web", WEB, annotations={PROBE: f"http:{servers.port}/"}))
    product = serve("--kubeconfig", cluster.kubeconfig("dnssource"), ZONE, "--probe-fall=999")
    eventually(lambda: product.metric("dnssource_probes", state="passing"), 5)
    cluster.cordon("n1")
    lists(product, WEB, 2, 3, 4, 5)
    servers.stop(address(1))
    cluster.uncordon("n1")
    eventually(lambda: [c["mark"] for c in product.get("/explain?subject=node/n1").json()["causes"]], ["ProbeFailed"])
    assert product.dig(WEB) == addresses(2, 3, 4, 5)
    servers.start(address(1))
    lists(product, WEB, *NUMBERS)
    eventually(lambda: "no longer ProbeFailed" in events(cluster)["n1", "Restored"])


def test_a_blind_prober_shrinks_no_name_and_says_so(cluster, serve):
    port = free_port()
    cluster.create(node_port("web", WEB, annotations={PROBE: f"tcp:{port}"}))
    product = serve("--kubeconfig", cluster.kubeconfig("dnssource"), ZONE, *QUICK)
    eventually(lambda: product.metric("dnssource_probes", state="failing"), 5)
    eventually(lambda: product.metric("dnssource_names_ignoring_probes"), 1)
    assert product.dig(WEB) == addresses(*NUMBERS)
    status = run("status", "--check", f"--url={product.url}")
    assert status.returncode == 1
    assert f"Most probes fail, so no more nodes are withheld for them, in: {WEB}" in status.stdout
    with StandIns(*addresses(*NUMBERS), port=port):
        eventually(lambda: events(cluster).keys(), {("web", "ProbesIgnored"), ("web", "ProbesHeeded")})


def test_past_the_bound_status_says_how_slow_detection_is(serve, tmp_path):
    with StandIns(*addresses(*NUMBERS), tls=True) as servers:
        flags = f"--probe=https:{servers.port}/", "--probe-interval=10ms"
        product = serve(manifests(tmp_path, node_port("web", WEB)), ZONE, *flags)
        eventually(lambda: product.metric("dnssource_probes", state="passing"), 5)
        assert "slower: published nodes are probed every 0.1s" in run("status", f"--url={product.url}").stdout


def test_one_off_commands_say_that_they_have_not_probed(servers, tmp_path):
    flags = manifests(tmp_path, node_port("web", WEB)), f"--probe=http:{servers.port}/"
    assert "has not probed" in run("records", *flags).stderr
    explained = run("explain", WEB, *flags).stdout
    assert "has not probed" in explained
    assert f"http://{address(1)}:{servers.port}/ not probed" in explained
    assert not servers.requests
    assert "probed" not in run("records", flags[0]).stderr


@pytest.mark.parametrize("hiding", ["--namespace=default", "--label-filter=public", "--service-type-filter=NodePort"])
def test_a_followed_service_is_read_whatever_hides_it(cluster, hiding):
    controller(cluster, "edge", "proxy", 1, 2)
    cluster.create(node_port("web", WEB, labels={"public": "yes"}, annotations={FROM: "edge/proxy"}))
    flags = "--kubeconfig", cluster.kubeconfig("dnssource"), hiding, "-o", "json"
    eventually(lambda: json.loads(run("records", *flags).stdout)[-1]["targets"], addresses(1, 2))


def test_a_followed_service_outside_the_scope_is_watched_while_it_is_wanted(cluster, serve):
    controller(cluster, "edge", "proxy", 1, 2)
    cluster.create(node_port("web", WEB, annotations={FROM: "edge/proxy"}))
    product = serve("--kubeconfig", cluster.kubeconfig("dnssource"), ZONE, "--namespace=default")

    def slices():
        return next(w["objects"] for w in product.get("/status").json()["watches"] if w["resource"] == "endpointslices")

    lists(product, WEB, 1, 2)
    cluster.delete("pod", "proxy-1", "edge")
    lists(product, WEB, 2)
    watched = slices()
    cluster.patch("service", "web", {"metadata": {"annotations": {FROM: "none"}}})
    lists(product, WEB, *NUMBERS)
    assert slices() == watched - 1
    cluster.patch("service", "web", {"metadata": {"annotations": {FROM: "edge/proxy"}}})
    lists(product, WEB, 2)
    cluster.delete("service", "proxy", "edge")
    lists(product, WEB, *NUMBERS)
    assert "marks nothing: that Service is missing" in product.get("/status").json()["problems"][0]["message"]


def test_a_followed_service_that_we_may_not_read_marks_nothing_and_holds_no_drain(cluster, serve):
    controller(cluster, "edge", "proxy", 1)
    cluster.create(ingress("shop", SHOP, addresses(1, 2)))
    grant(cluster, "list,watch nodes,ingresses")
    product = serve("--kubeconfig", cluster.kubeconfig("nobody"), ZONE, "--source=none", "--endpoints-from=edge/proxy")
    sync("--source=ingress", kube=cluster, webhook=product.url)
    lists(product, SHOP, 1, 2)
    status = product.get("/status").json()
    (problem,) = status["problems"]
    assert problem["reason"] == "EndpointsUnknown"
    assert "list endpointslices" in problem["message"]
    assert not any(watch["error"] for watch in status["watches"])
