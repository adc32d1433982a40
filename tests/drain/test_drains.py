"""Evictions through a real API server, which calls the shipped webhook."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
import urllib3

from tests.cluster.recording import grant
from tests.lab.admission import Admission, review
from tests.lab.objects import PREFIX, node, node_port, pod
from tests.lab.product import run
from tests.lab.proxy import Proxy
from tests.lab.wait import eventually

WEB, TTL = "web.example.org", 2
AUTOSCALER = "ToBeDeletedByClusterAutoscaler=1"


@pytest.fixture(scope="module")
def admission():
    return Admission()


@pytest.fixture
def holding(kube, serve, admission):
    """Starts dnssource on two nodes. `ttl` is then raised at once, so that no wait for an unknown past is left."""

    def start(*flags, ttl=TTL, user="dnssource", server="", **webhook):
        kube.create(node("n1"), node("n2"), node_port("web", WEB, annotations={PREFIX + "ttl": "1"}))
        kube.create(pod("app-1", "n1"), pod("app-2", "n1"))
        kubeconfig = f"--kubeconfig={kube.kubeconfig(user, server=server)}"
        product = serve(kubeconfig, "--startup-grace=0s", *admission.flags, *flags)
        stack.enter_context(admission.registered(kube, product.metrics_url, **webhook))
        kube.patch("service", "web", {"metadata": {"annotations": {PREFIX + "ttl": str(ttl)}}})
        eventually(lambda: product.query(WEB).answer[0].ttl, ttl)
        return product

    with ExitStack() as stack:
        yield start


@contextmanager
def outlasting_the_ttl():
    began = time.monotonic()
    yield
    assert time.monotonic() - began >= TTL


def drain(kube, *flags):
    """No kubelet ends a pod, so the pods have no grace period. `--force` is for pods without a controller."""
    return kube.kubectl("drain", "n1", "--force", "--grace-period=0", *flags)


def events(kube):
    found = (event for event in kube.events() if event["reason"] in ("Held", "Released"))
    return [(event["reason"], event["type"]) for event in sorted(found, key=lambda event: event["metadata"]["name"])]


def gets(kube):
    return [event["objectRef"]["resource"] for event in kube.audit() if event["verb"] == "get"]


def test_kubectl_drain_waits_for_the_ttl_and_then_finishes(kube, holding):
    product = holding()
    with outlasting_the_ttl():
        assert "node/n1 drained" in drain(kube)
    assert kube.items("pod") == []
    assert product.get("/drained/n1").json()["drained"]
    eventually(lambda: events(kube), [("Held", "Normal"), ("Released", "Normal")])
    assert product.metric("dnssource_holds_ended_total", reason="drained") == 1
    assert not any("pods" in event["requestURI"] for event in kube.audit() if event["verb"] in ("list", "watch"))


def test_a_taint_with_no_cordon_holds_evictions_for_the_ttl(kube, holding):
    holding()
    with outlasting_the_ttl():
        kube.taint("n1", AUTOSCALER)
        assert re.search(rf"{WEB} .* about [12]s more", kube.evict("app-1"))
        eventually(lambda: kube.evict("app-1"), None)
    assert kube.evict("app-2") is None


def test_an_eviction_is_held_even_if_the_watch_has_not_brought_the_cordon(kube, holding):
    with Proxy(kube.port) as proxy:
        product = holding("--max-hold=3s", server=proxy.https_url)
        proxy.silence()
        proxy.recover()  # only the watches stay silent
        kube.cordon("n1")
        assert WEB in kube.evict("app-1")
        assert len(product.dig(WEB)) == 2
        eventually(lambda: kube.evict("app-1"), None)


def test_an_eviction_right_behind_its_cordon_is_held_and_an_uncordon_ends_the_hold(kube, holding):
    product = holding(ttl=60)
    for count in range(1, 11):
        kube.create(pod(f"fresh-{count}", "n1"))
        kube.cordon("n1")
        assert WEB in kube.evict(f"fresh-{count}")
        kube.uncordon("n1")
        eventually(lambda: product.metric("dnssource_holds_ended_total", reason="cancelled"), count)
        assert kube.evict(f"fresh-{count}") is None


def test_what_is_held_shows_in_status_explain_and_metrics(kube, holding):
    product = holding("--max-hold=5m", ttl=600)
    kube.cordon("n1")
    assert "about 5m more" in kube.evict("app-1")
    [held] = product.get("/status").json()["holds"]["held"]
    assert held.items() >= {"node": "n1", "name": WEB}.items()
    status = run("status", "--url", product.url).stdout
    assert re.search(rf"^n1 +[45]m\w* +{WEB} +caches may keep", status, re.MULTILINE)
    assert f"caches outlast the hold that an autoscaler allows for {WEB}" in status
    explained = run("explain", "node/n1", "--url", product.url).stdout
    assert re.search(rf"held for about [45]m\w* more: for {WEB}", explained)
    assert product.metric("dnssource_held_nodes") == 1
    assert 200 < product.metric("dnssource_hold_remaining_seconds") <= 300
    assert product.metric("dnssource_evictions_total", result="held") == 1


def test_evictions_that_waiting_cannot_help_are_admitted_at_once(kube, holding):
    product = holding(ttl=60)
    cases = {
        "unmarked": lambda name: None,
        "not-ready": lambda name: (kube.cordon(name), kube.set_ready(name, False)),
        "unreachable": lambda name: (kube.cordon(name), kube.set_ready(name, "Unknown")),
        "out-of-service": lambda name: kube.taint(name, AUTOSCALER, "node.kubernetes.io/out-of-service"),
        "spot": lambda name: (kube.cordon(name), kube.taint(name, "aws-node-termination-handler/spot-itn")),
        "impending": lambda name: kube.taint(name, "cloud.google.com/impending-node-termination"),
    }
    for number, (case, mark) in enumerate(cases.items(), 3):
        kube.create(node(f"n{number}"), pod(f"{case}-1", f"n{number}"))
        eventually(lambda number=number: f"192.0.2.{number}" in product.dig(WEB))
        mark(f"n{number}")
        assert kube.evict(f"{case}-1") is None, case

    kube.cordon("n1")
    assert kube.evict("app-1", dryRun=["All"]) is None
    assert "drained (server dry run)" in drain(kube, "--dry-run=server")
    assert product.metric("dnssource_evictions_total", result="held") == 0
    assert product.metric("dnssource_evictions_total", result="failed") == 0
    assert kube.evict("app-1")


def test_a_dry_run_of_dnssource_holds_nothing(kube, holding):
    holding("--dry-run", ttl=60)
    kube.cordon("n1")
    assert kube.evict("app-1") is None


def test_max_hold_ends_a_hold_with_a_warning_and_a_restart_does_not_begin_it_anew(kube, holding, tmp_path):
    product = holding("--max-hold=10m", f"--state-file={tmp_path}/state.db", ttl=3600)
    kube.cordon("n1")
    assert kube.evict("app-1")
    held_at = time.monotonic()
    eventually(lambda: events(kube), [("Held", "Normal")])
    product.stop()
    time.sleep(max(held_at + 1 - time.monotonic(), 0))
    product.args.append("--max-hold=1s")
    product.start()
    assert kube.evict("app-1") is None
    eventually(lambda: events(kube), [("Held", "Normal"), ("Released", "Warning")])
    assert product.metric("dnssource_holds_ended_total", reason="max-hold") == 1


def test_our_own_node_drains_and_so_does_any_while_we_are_stopped(kube, holding):
    product = holding()
    kube.create(pod("dnssource-1", "n1"), pod("app-3", "n2"))

    def kubelet():
        eventually(lambda: all(item["metadata"]["name"] != "dnssource-1" for item in kube.items("pod")))
        drained = product.get("/drained/n1").json()["drained"]
        product.stop()
        return drained

    with ThreadPoolExecutor() as pool, outlasting_the_ttl():
        drained_when_evicted = pool.submit(kubelet)
        assert "node/n1 drained" in drain(kube)
    assert drained_when_evicted.result()
    assert "node/n2 drained" in kube.kubectl("drain", "n2", "--force", "--grace-period=0")


def test_retries_with_no_pause_cost_no_request_and_no_line_of_the_log(kube, holding):
    product = holding(ttl=60)
    kube.cordon("n1")
    assert kube.evict("app-1")
    eventually(lambda: "reason=Held" in product.log)
    log = product.log
    assert all(kube.evict("app-1") for _ in range(100))
    assert gets(kube) == ["pods", "nodes"]
    assert product.log == log


@pytest.mark.parametrize("fault", ["refuse", "silence"])
def test_an_unreachable_api_server_admits_within_the_time_out(kube, holding, fault):
    with Proxy(kube.port) as proxy:
        # With Fail, a late answer would be an error.
        product = holding(ttl=60, server=proxy.https_url, timeoutSeconds=3, failurePolicy="Fail")
        kube.cordon("n1")
        eventually(lambda: product.dig(WEB), ["192.0.2.2"])
        getattr(proxy, fault)()
        assert kube.evict("app-1") is None
        assert product.metric("dnssource_evictions_total", result="failed") == 1


def test_a_held_eviction_is_answered_as_a_disruption_budget_answers(kube, holding):
    def answer(name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        url = f"{kube.url}/api/v1/namespaces/default/pods/{name}/eviction"
        headers = {"Authorization": f"Bearer {kube.tokens['admin']}"}
        with urllib3.PoolManager(ca_certs=str(kube.ca_file), retries=False) as pool:
            reply = pool.request("POST", url, json=eviction, headers=headers)
        status = reply.json()
        causes = [cause["reason"] for cause in status["details"].pop("causes")]
        return reply.status, reply.headers.get("Retry-After"), status["reason"], status["details"], causes

    holding(ttl=60)
    kube.create(pod("guarded", "n2", labels={"guarded": "yes"}))
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"guarded": "yes"}}}
    status = {"observedGeneration": 1, "disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1}
    kube.create({"kind": "PodDisruptionBudget", "metadata": {"name": "guard"}, "spec": spec, "status": status})
    kube.cordon("n1")
    assert answer("app-1") == answer("guarded") == (429, None, "TooManyRequests", {}, ["DisruptionBudget"])


def test_without_the_rights_it_admits_and_names_the_one_that_is_missing(kube, holding):
    grant(kube, "list,watch nodes,services,endpointslices")
    product = holding(ttl=60, user="nobody")
    kube.cordon("n1")
    assert kube.evict("app-1") is None
    assert kube.evict("app-2") is None
    assert product.log.count("without a verdict: no permission to get pods") == 1
    assert run("status", "--check", "--url", product.url).returncode == 1


def test_a_cluster_that_has_not_been_read_admits(kube, serve, admission):
    kube.create(node("n1", unschedulable=True), pod("app-1", "n1"))
    grant(kube, "get nodes,pods")
    product = serve(f"--kubeconfig={kube.kubeconfig('nobody')}", *admission.flags, wait=False)
    assert eventually(lambda: admission.ask(review("app-1")))["allowed"]
    assert "the cluster has not been read yet" in product.log


def test_only_a_whole_review_of_a_known_pod_is_refused_and_nothing_else_is_served(kube, holding, admission):
    product = holding(ttl=60)
    kube.create(pod("pending-1", "n1") | {"spec": {"containers": pod("any", "n1")["spec"]["containers"]}})
    kube.cordon("n1")
    refused = admission.ask(asked := review("app-1"))
    assert refused.keys() == {"uid", "allowed", "status"}
    assert refused["uid"] == asked["request"]["uid"]
    assert refused["status"]["code"] == 429

    for asked in (
        review("absent"),
        review("pending-1"),
        review("app-1", dryRun=True),
        review("app-1", subResource="status"),
        review("app-1", object=None),
        review("app-1", namespace=7),
        review("../pods/app-1"),
        review("app-1\n"),
    ):
        assert admission.ask(asked, "?timeout=soon") == {"uid": asked["request"]["uid"], "allowed": True}
    nested = b'{"request": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    for body in (b"", b"\xff", b"{}", b"[]", b'{"request": null}', nested, review("app-1", padding="x" * 2**20)):
        assert admission.ask(body) == {"uid": "", "allowed": True}

    for path in ("/", "/status", "/records", "/metrics", "/ui"):
        assert admission.request("GET", path).status == 404
    assert admission.request("GET", "/evictions").status == 405
    assert "Traceback" not in product.log
