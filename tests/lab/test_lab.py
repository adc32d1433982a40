"""The lab keeps the promises that other tests would not notice it breaking."""

import socket
import subprocess
import sys
import threading

import dns.exception
import dns.flags
import dns.message
import dns.opcode
import dns.query
import pytest

from tests.lab import objects
from tests.lab.api import ApiError, path
from tests.lab.external_dns import WebhookServer, sync
from tests.lab.nameservers import Bind, Knot
from tests.lab.net import HOST, dig, fixed_port, free_port
from tests.lab.objects import node, node_port, pod
from tests.lab.proxy import Proxy
from tests.lab.wait import eventually


def test_waiting_in_vain_fails_with_what_was_seen():
    with pytest.raises(AssertionError, match="expected: 2\nlast saw: 1"):
        eventually(lambda: 1, 2, timeout=0)


def test_children_die_with_a_killed_parent(pytestconfig):
    script = """if True:
        import os
        from tests.lab.nameservers import Bind
        print(Bind().start().port, flush=True)
        os.kill(os.getpid(), 9)"""
    Bind()  # skips if it is not installed
    done = subprocess.run([sys.executable, "-c", script], cwd=pytestconfig.rootpath, stdout=subprocess.PIPE)
    port = int(done.stdout)
    eventually(lambda: socket.create_server((HOST, port)).close() is None)


def test_a_fixed_port_is_handed_on_only_once_its_listener_has_gone():
    port = free_port()
    with fixed_port(port):
        dying = socket.create_server((HOST, port))
        threading.Timer(0.2, dying.close).start()
    assert dying.fileno() == -1


def test_a_fixed_port_that_a_stranger_holds_is_refused():
    port = free_port()
    with socket.create_server((HOST, port)), pytest.raises(OSError, match="in use"), fixed_port(port):
        pass


def test_the_controller_writes_slices_and_a_reset_leaves_nothing(kube):
    kube.create(
        node("n3"),
        node_port("web", "web.example.org", local=True, namespace="shop"),
        pod("web-1", "n3", namespace="shop"),
        objects.load_balancer("lb", "lb.example.org", ["203.0.113.1", "lb.example.net"]),
        objects.external_name("alias", "alias.example.org"),
        objects.headless("db", "db.example.org", selector=None),
        objects.endpoint_slice("db", objects.endpoint("10.244.3.9", "n3", pod="db-9")),
        objects.ingress("site", "site.example.org"),
    )
    eventually(lambda: (kube.items("endpointslice", "shop")[0]["endpoints"] or [])[0]["addresses"], ["10.244.3.1"])
    kube.patch("node", "n3", {"metadata": {"finalizers": ["example.org/hold"]}})

    kube.reset()

    kinds = "node", "service", "pod", "endpointslice", "ingress"
    assert [item["metadata"]["name"] for kind in kinds for item in kube.items(kind)] == ["kubernetes"]


def test_the_api_servers_own_events_are_not_taken_for_dnssources(kube):
    address = kube.create(node_port("web", "web.example.org"))["spec"]["clusterIP"]
    kube.request("DELETE", f"/apis/networking.k8s.io/v1/ipaddresses/{address}")
    kube.patch("service", "web", {"metadata": {"labels": {"repair": "now"}}})
    eventually(lambda: "ClusterIPNotAllocated" in {event["reason"] for event in kube.items("event")})
    assert kube.events() == []


def test_the_audit_log_tells_users_apart(kube):
    kube.create({"kind": "ServiceAccount", "metadata": {"name": "reader"}})
    kube.request("GET", path("node"), token=kube.tokens["dnssource"])
    with pytest.raises(ApiError, match="403"):
        kube.request("GET", path("pod"), token=kube.service_account_token("reader"))

    for user, uri in ("dnssource", path("node")), ("system:serviceaccount:default:reader", path("pod")):
        eventually(
            lambda user=user: [event["requestURI"] for event in kube.audit(user) if event["verb"] == "list"], [uri]
        )


@pytest.mark.parametrize("kind", [Bind, Knot])
def test_a_secondary_follows_its_primary_when_notified(kind, bind):
    bind.replace("a.example.org", "A", "192.0.2.1")
    with kind(primary_port=bind.port) as secondary:
        eventually(lambda: secondary.dig("a.example.org"), ["192.0.2.1"])
        bind.replace("a.example.org", "A", "192.0.2.2")
        secondary.refresh()
        eventually(secondary.records, {("a.example.org", "A"): ["192.0.2.2"]})


def test_a_sync_says_whether_it_wrote(kube, primary):
    kube.create(objects.load_balancer("web", "web.example.org", "203.0.113.7"))
    assert sync("--source=service", kube=kube, rfc2136=primary).wrote
    assert primary.dig("web.example.org") == ["203.0.113.7"]
    with WebhookServer(rfc2136=primary) as chained:
        assert not sync("--source=service", kube=kube, webhook=chained.url).wrote


def test_route_53_shows_what_external_dns_wrote_to_each_zone(kube, route53):
    public, private = route53.create_zone(), route53.create_zone(private=True)
    web = objects.load_balancer("web", "web.example.org", ["203.0.113.8", "203.0.113.7"])
    wishes = {"aws-hosted-zone-id": private, "aws-weight": "10", "set-identifier": "blue"}
    web["metadata"]["annotations"] |= {f"external-dns.kubernetes.io/{key}": text for key, text in wishes.items()}
    kube.create(web)

    sync("--source=service", "--registry=noop", kube=kube, aws=route53)

    written = {"TTL": "300", "Weight": "10", "Values": ["203.0.113.7", "203.0.113.8"]}
    assert route53.zones() == {public: {}, private: {("web.example.org", "A", "blue"): written}}


def test_a_silenced_connection_stays_open_and_dead(bind):
    question = dns.message.make_query("example.org", "SOA")
    with Proxy(bind.port) as proxy, socket.create_connection((HOST, proxy.port)) as held:
        held.setblocking(False)
        assert dns.query.tcp(question, HOST, 5, sock=held).answer
        proxy.silence()
        proxy.recover()
        assert dig(proxy.port, "example.org", "SOA", tcp=True)
        with pytest.raises(dns.exception.Timeout):
            dns.query.tcp(question, HOST, 0.2, sock=held)
        proxy.refuse()
        with pytest.raises((EOFError, ConnectionError)):
            dns.query.tcp(question, HOST, 5, sock=held)
        with pytest.raises(ConnectionRefusedError):
            dig(proxy.port, "example.org", "SOA", tcp=True)
        proxy.recover()
        assert dig(proxy.port, "example.org", "SOA", tcp=True)
