"""From a real API server, with the real EndpointSlice controller, to `curl /records` and DNS."""

import json
import subprocess

import pytest

from tests.cluster.recording import grant
from tests.lab import net
from tests.lab.objects import PREFIX, headless, load_balancer, node, node_port, pod
from tests.lab.product import run
from tests.lab.proxy import Proxy
from tests.lab.tools import tool
from tests.lab.wait import eventually
from tests.serve.stage import WEB, ZONE, ips

LOCAL, DB, LB = "local.example.org", "db.example.org", "lb.example.org"


def shows(product, name, targets):
    eventually(lambda: product.dig(name), targets)
    listed = subprocess.run([tool("curl"), "-fsS", f"{product.url}/records"], capture_output=True, check=True)
    records = {(r["dnsName"], r["recordType"]): r["targets"] for r in json.loads(listed.stdout)}
    assert records.get((name, "A"), []) == targets


def populate(kube):
    kube.create(*(node(f"n{i}") for i in (1, 2, 3)), node_port("web", WEB), load_balancer("lb", LB, ips(1, 2, 3)))
    kube.create(node_port("local", LOCAL, local=True), pod("local-1", "n1"))
    kube.create(headless("db", DB), pod("db-1", "n1", hostname="one"), pod("db-2", "n2"))


def test_each_change_shows_in_the_records_and_in_dns(kube, serve):
    populate(kube)
    kube.create(headless("unnamed"), pod("unnamed-1", "n1"))
    product = serve("--kubeconfig", kube.kubeconfig("dnssource"), ZONE)
    shows(product, WEB, ips(1, 2, 3))
    shows(product, f"one.{DB}", ["10.244.1.1"])

    kube.cordon("n1")
    shows(product, WEB, ips(2, 3))
    shows(product, DB, ["10.244.2.2"])
    shows(product, f"one.{DB}", ["10.244.1.1"])
    kube.uncordon("n1")
    shows(product, WEB, ips(1, 2, 3))
    kube.set_ready("n2", False)
    shows(product, WEB, ips(1, 3))
    kube.set_ready("n2", True)
    kube.taint("n3", "ToBeDeletedByClusterAutoscaler=1700000000")
    shows(product, WEB, ips(1, 2))
    kube.taint("n3")
    shows(product, LB, ips(1, 2, 3))
    kube.delete("node", "n3")
    shows(product, WEB, ips(1, 2))
    shows(product, LB, ips(1, 2))

    kube.patch("service", "web", {"metadata": {"annotations": {PREFIX + "hostname": "www.example.org"}}})
    shows(product, "www.example.org", ips(1, 2))
    shows(product, WEB, [])
    shows(product, LOCAL, ips(1))
    kube.create(pod("local-2", "n2"))
    kube.delete("pod", "local-1")
    shows(product, LOCAL, ips(2))

    pod_requests = [entry["requestURI"] for entry in kube.audit() if entry["objectRef"]["resource"] == "pods"]
    assert pod_requests
    assert all("/namespaces/default/pods?" in uri and "labelSelector=app%3Ddb" in uri for uri in pod_requests)
    assert product.stop() == 0
    assert "Traceback" not in product.log


def test_records_and_explain_read_a_cluster_once(kube):
    populate(kube)
    kube.cordon("n3")
    flags = "--kubeconfig", kube.kubeconfig("dnssource"), "-o", "json"

    def records():
        return {record["dnsName"]: record["targets"] for record in json.loads(run("records", *flags).stdout)}

    eventually(lambda: records()[DB], ["10.244.1.1", "10.244.2.2"])
    assert records()[WEB] == ips(1, 2)
    assert json.loads(run("explain", "node/n3", *flags).stdout)["causes"][0]["mark"] == "Cordoned"
    assert {entry["verb"] for entry in kube.audit()} == {"list"}


def test_nothing_is_served_until_every_watch_has_listed(kube, serve):
    populate(kube)
    grant(kube, "list,watch nodes,services,endpointslices")
    flags = "--kubeconfig", kube.kubeconfig("nobody"), ZONE
    product = serve(*flags, wait=False)
    eventually(lambda: "pods" in product.log)
    assert product.get("/").json() == {"include": ["example.org"]}
    assert [reply.status for reply in (product.get("/records"), product.post("/adjustendpoints", []))] == [503, 503]
    assert [net.http("GET", product.metrics_url + path).status for path in ("/healthz", "/readyz")] == [200, 503]
    assert product.query(WEB).rcode().name == "SERVFAIL"
    refused = run("records", *flags)
    assert (refused.returncode, refused.stdout) == (1, "")
    (line,) = refused.stderr.splitlines()
    assert "list pods" in line

    grant(kube, "list,watch nodes,services,endpointslices,pods")
    product.wait_until_ready()
    shows(product, WEB, ips(1, 2, 3))


def test_the_last_known_state_is_served_without_the_api_server(kube, serve):
    populate(kube)
    with Proxy(kube.port) as proxy:
        product = serve("--kubeconfig", kube.kubeconfig("dnssource", server=proxy.https_url), ZONE)
        shows(product, DB, ["10.244.1.1", "10.244.2.2"])
        shows(product, LOCAL, ips(1))
        before = product.records()
        proxy.refuse()
        kube.cordon("n2")
        eventually(lambda: product.metric("dnssource_watch_failing"), 4)
        assert product.records() == before
        proxy.recover()
        shows(product, WEB, ips(1, 3))


def test_events_tell_of_withholding_falling_back_and_bad_annotations(kube, serve):
    kube.create(node("n1"), node_port("web", WEB, annotations={PREFIX + "ttl": "soon"}))
    product = serve("--kubeconfig", kube.kubeconfig("dnssource"), ZONE)
    kube.cordon("n1")
    eventually(lambda: product.metric("dnssource_names_falling_back"), 1)
    kube.uncordon("n1")
    eventually(
        lambda: {(event["involvedObject"]["name"], event["type"], event["reason"]) for event in kube.events()},
        {
            ("n1", "Normal", "Withheld"),
            ("n1", "Normal", "Restored"),
            ("web", "Warning", "BadAnnotation"),
            ("web", "Warning", "FallingBack"),
            ("web", "Normal", "Recovered"),
        },
    )
    assert "Cordoned (spec.unschedulable)" in kube.kubectl("describe", "node", "n1")


@pytest.mark.parametrize("command", ["records", "serve"])
def test_an_unusable_kubeconfig_is_one_line(command, tmp_path):
    (tmp_path / "config").write_text("users: [{token: SECRET")
    ports = [f"--{name}-listen=127.0.0.1:0" for name in ("webhook", "metrics", "dns")]
    result = run(command, "--kubeconfig", tmp_path / "config", *ports)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, str(tmp_path) in line, "SECRET" in line) == (2, True, False)
