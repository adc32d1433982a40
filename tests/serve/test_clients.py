"""HTTP clients that are slow, idle, too large or not HTTP, and a node that flaps."""

import contextlib
import gzip
import resource
import socket

from dnssource.api.listener import MAX_CONNECTIONS
from dnssource.model.wire import MAX_BODY
from tests.lab import net
from tests.lab.objects import node, node_port
from tests.lab.product import Product
from tests.lab.wait import eventually
from tests.serve.stage import WEB, ZONE, adjust, create, ips, rfc2136


def connect(port, data=b""):
    client = socket.create_connection((net.HOST, port), timeout=30)
    client.sendall(data)
    return client


def test_idle_and_slow_connections_are_bounded_and_lock_nobody_out(stage, serve):
    product = serve(*stage.flags)
    openings = [b"", b"GET /reco", b"POST /records HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{"]
    with contextlib.ExitStack() as stack:
        for i in range(MAX_CONNECTIONS + 150):
            stack.enter_context(connect(product.webhook_port, openings[i % 3]))
        assert product.records() == {(WEB, "A"): ips(1, 2, 3)}
        eventually(lambda: product.metric("process_open_fds") < MAX_CONNECTIONS + 50)
        assert product.stop() == 0
    assert "Traceback" not in product.log


def test_a_body_over_the_limit_is_refused_within_bounded_memory(stage, serve):
    product = serve(*stage.flags)
    room = int(product.metric("process_virtual_memory_bytes")) + 8 * MAX_BODY
    resource.prlimit(product.pid, resource.RLIMIT_AS, (room, room))
    head = f"POST /records HTTP/1.1\r\nHost: a\r\nContent-Length: {MAX_BODY + 1}\r\n\r\n"
    with connect(product.webhook_port, head.encode()) as client:
        assert client.recv(12) == b"HTTP/1.1 413"
    packed = gzip.compress(b" " * (MAX_BODY + 1), 1)
    assert product.post("/records", body=packed, headers={"Content-Encoding": "gzip"}).status == 413
    tiny = product.post("/adjustendpoints", body=b"[" + b"{}," * (MAX_BODY // 4) + b"{}]")
    assert (tiny.status, b"500,000 objects" in tiny.data) == (400, True)
    assert product.post("/records", body=b"{}" + b" " * (MAX_BODY - 2)).status == 204


def test_what_is_not_http_is_refused_without_a_traceback(stage, serve):
    product = serve(*stage.flags)
    bad_chunk = b"POST /records HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"
    bad_gzip = b"POST /records HTTP/1.1\r\nHost: a\r\nContent-Encoding: gzip\r\nContent-Length: 2\r\n\r\n{}"
    for data in (b"\x16\x03\x01\x02\x00\r\n\r\n", b"GET /" + b"a" * 20_000 + b" HTTP/1.1\r\n\r\n", bad_chunk, bad_gzip):
        with connect(product.webhook_port, data) as client:
            assert b" 400 " in client.recv(20)
    assert product.dig(WEB) == ips(1, 2, 3)
    assert "Traceback" not in product.log


def test_a_port_in_use_is_one_line_that_names_it(stage):
    for port in ("webhook_port", "metrics_port", "dns_port"):
        product = Product(*stage.flags)
        with socket.create_server((net.HOST, getattr(product, port))):
            assert product.start(wait=False).wait() == 1
        (line,) = product.log.splitlines()
        assert f"127.0.0.1:{getattr(product, port)}" in line and "in use" in line


def test_a_flapping_node_costs_few_writes_and_ends_in_its_last_state(kube, serve, bind):
    kube.create(node("n1"), node("n2"), node_port("web", WEB))
    product = serve("--kubeconfig", kube.kubeconfig("dnssource"), ZONE, *rfc2136(bind))
    create(product, *adjust(product))
    serial = bind.serial()
    for flap in range(101):
        kube.set_ready("n1", flap % 2 == 1)
        assert "192.0.2.2" in bind.dig(WEB)
    kube.create(node("n3"))
    eventually(lambda: bind.dig(WEB), ips(2, 3))
    assert bind.serial() - serial < 25
    assert len([event for event in kube.items("event") if event["involvedObject"]["name"] == "n1"]) <= 4
