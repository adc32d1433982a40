"""One attempt, against servers on loopback, on the loop that the product uses."""

import asyncio
import os
import resource
import socket
from contextlib import ExitStack, suppress

import pytest
import uvloop

from dnssource.model.probe import Attempt, Outcome, Probe, parse_check
from dnssource.probes.attempt import attempt
from dnssource.probes.dialer import Dialer
from tests.lab.net import HOST, free_port
from tests.lab.stand_ins import server_tls

NAME = "web.example.org"
SHORT, LONG = 0.2, 20  # seconds: for attempts that are meant to time out, and for those that are not
OK = b"HTTP/1.1 200 OK\r\n\r\n"


def probe(spec, address=HOST):
    return Probe(parse_check(spec).for_name(NAME), address)


def against(behave, spec="http:{}/", *, address=HOST, tls=None, seconds=LONG):
    """The attempt, and all that the server was sent on each connection. It also checks that no socket stays open."""

    async def main():
        received, handlers = [], []

        async def handle(reader, writer):
            handlers.append(asyncio.current_task())
            with suppress(OSError):
                received.append(await reader.read(65536))
                await behave(writer)
                received[-1] += await reader.read()  # ends only when the prober closes
            writer.transport.abort()

        port = free_port()
        async with await asyncio.start_server(handle, address, port, ssl=tls):
            result = await attempt(probe(spec.format(port), address), seconds, Dialer(0))
            await asyncio.wait_for(asyncio.gather(*handlers), LONG)
        return result, received

    return uvloop.run(main())


def says(*pieces, pause=0.0):
    async def behave(writer):
        for piece in pieces:
            if not writer.is_closing():
                writer.write(piece)
                await asyncio.sleep(pause)

    return behave


@pytest.mark.parametrize("address", [HOST, "::1"])
@pytest.mark.parametrize("scheme", ["tcp", "http", "https"])
def test_a_server_passes_and_a_closed_port_fails(scheme, address):
    tls = server_tls() if scheme == "https" else None
    assert against(says(OK), scheme + ":{}", address=address, tls=tls)[0].outcome is Outcome.PASSED
    refused = uvloop.run(attempt(probe(f"{scheme}:{free_port()}", address), LONG, Dialer(0)))
    assert refused == Attempt(Outcome.FAILED, "connection refused")


def test_https_sends_one_get_with_the_name_as_host_and_sni():
    names = []
    server_tls().sni_callback = lambda _, name, __: names.append(name)
    try:
        _, (request,) = against(says(OK), "https:{}/up%0d%0a?a=b", tls=server_tls())
    finally:
        server_tls().sni_callback = None
    assert names == [NAME]
    assert request.startswith(b"GET /up%0d%0a?a=b HTTP/1.1\r\nHost: web.example.org\r\n")
    assert request.index(b"\r\n\r\n") == len(request) - 4


@pytest.mark.parametrize(
    ("reply", "outcome", "detail"),
    [
        (b"HTTP/1.0 399\n", Outcome.PASSED, "HTTP 399"),
        (b"HTTP/1.1 400 secret\r\n\r\nsecret", Outcome.FAILED, "HTTP 400"),
        (b"HTTP/1.1 503 \r\n", Outcome.FAILED, "HTTP 503"),
        (b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK, Outcome.PASSED, "HTTP 200"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" * 1000, Outcome.FAILED, "no final status in 8192 bytes"),
        (b"HTTP/1.1 2000 OK\r\n", Outcome.FAILED, "the answer is not HTTP"),
        (b"SSH-2.0-secret\r\n", Outcome.FAILED, "the answer is not HTTP"),
        (b"\xff\0" * 500_000, Outcome.FAILED, "the answer is not HTTP"),
        (OK + b"secret" * 500_000, Outcome.PASSED, "HTTP 200"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_only_the_status_counts_though_the_server_never_closes(reply, outcome, detail):
    assert against(says(reply))[0] == Attempt(outcome, detail)


def test_a_redirect_passes_and_is_not_followed():
    result, requests = against(says(b"HTTP/1.1 302 Found\r\nLocation: /elsewhere\r\n\r\n"))
    assert result == Attempt(Outcome.PASSED, "HTTP 302")
    assert len(requests) == 1


def test_a_status_may_arrive_in_pieces():
    assert against(says(b"HT", b"TP/1.1 2", b"04", b" ", pause=0.005))[0] == Attempt(Outcome.PASSED, "HTTP 204")


@pytest.mark.parametrize(
    ("behave", "scheme"),
    [(says(), "http"), (says(), "https"), (says(*(bytes([byte]) for byte in OK), pause=SHORT / 4), "http")],
    ids=["hung", "hung in the handshake", "dripping"],
)
def test_the_time_limit_is_for_the_whole_attempt(behave, scheme):
    assert against(behave, scheme + ":{}", seconds=SHORT)[0] == Attempt(Outcome.FAILED, "no answer within 0.2s")


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("end", ["close", "abort"])
def test_a_server_that_hangs_up_fails(scheme, end):
    async def behave(writer):
        getattr(writer.transport, end)()

    assert against(behave, scheme + ":{}")[0].outcome is Outcome.FAILED


def test_plain_http_behind_an_https_probe_names_tls():
    result, _ = against(says(OK), "https:{}")
    assert result.outcome is Outcome.FAILED
    assert result.detail.startswith("TLS: ")


def test_a_silent_node_times_out():
    """With its backlog full, Linux drops each SYN, as a crashed node does."""
    with socket.create_server((HOST, free_port()), backlog=0) as server, socket.create_connection(server.getsockname()):
        result = uvloop.run(attempt(probe(f"tcp:{server.getsockname()[1]}"), SHORT, Dialer(0)))
    assert result == Attempt(Outcome.FAILED, "no answer within 0.2s")


def test_running_out_of_sockets_is_our_fault():
    async def main(target):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        with ExitStack() as stack:
            stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
            os.close(lowest_free := os.dup(0))
            resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
            return await attempt(target, LONG, Dialer(0))

    assert uvloop.run(main(probe(f"tcp:{free_port()}"))) == Attempt(Outcome.SKIPPED, "too many open files")
