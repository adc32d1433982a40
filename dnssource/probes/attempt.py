"""One attempt: a new connection, and for HTTP one request, of whose reply only the status is read."""

import asyncio
import errno
import os
import re
import socket
import ssl
from functools import cache

from dnssource import __version__
from dnssource.model.probe import ONLY_KUBE_PROXY, Attempt, Outcome, Probe
from dnssource.probes.dialer import MAX_REPLY, Connection, Dialer

_HEADERS = f"User-Agent: dnssource/{__version__}\r\nAccept: */*\r\nConnection: close\r\n"
_STATUS = re.compile(rb"HTTP/1\.[01] ([1-5][0-9][0-9])[ \r\n]")
_STATUS_LENGTH = len("HTTP/1.1 200 ")
_END_OF_HEADERS = re.compile(rb"\r?\n\r?\n")
# No descriptor, memory or source port; or no address in that family, as in an IPv4-only pod.
_OURS = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EAGAIN, errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


async def attempt(probe: Probe, seconds: float, dialer: Dialer) -> Attempt:
    """The time limit is for all of it, so a server that drips bytes gains nothing."""
    try:
        async with asyncio.timeout(seconds):
            connection = await dialer.dial(probe, seconds)
            return await _exchange(probe, connection) if connection else ONLY_KUBE_PROXY
    except TimeoutError:
        return Attempt(Outcome.FAILED, f"no answer within {seconds:g}s")
    except ssl.SSLError as error:  # an OSError whose numbers are OpenSSL's
        return Attempt(Outcome.FAILED, f"TLS: {(error.reason or 'closed').lower().replace('_', ' ')}")
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno else "closed without an answer"
        # The error is the same whether we have no route, or a router on the way has lost its own.
        is_ours = error.errno in _OURS or (error.errno == errno.ENETUNREACH and not _has_route(probe))
        return Attempt(Outcome.SKIPPED if is_ours else Outcome.FAILED, cause)


def _has_route(probe: Probe) -> bool:
    """Connecting a UDP socket only looks the address up in our own routing table, and sends nothing."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in probe.address else socket.AF_INET, socket.SOCK_DGRAM) as trial:
            trial.connect((probe.address, probe.check.port))
    except OSError:
        return False
    return True


async def _exchange(probe: Probe, connection: Connection) -> Attempt:
    check, (reader, writer) = probe.check, connection
    try:
        if check.scheme == "tcp":
            return Attempt(Outcome.PASSED, "connected")
        if check.scheme == "https":
            await writer.start_tls(_tls(), server_hostname=check.host)
        writer.write(f"GET {check.path} HTTP/1.1\r\nHost: {check.host}\r\n{_HEADERS}\r\n".encode())
        return await _judge_reply(reader)
    finally:
        writer.transport.abort()


async def _judge_reply(reader: asyncio.StreamReader) -> Attempt:
    reply, start = b"", 0
    while len(reply) < MAX_REPLY:
        if not (more := await reader.read(MAX_REPLY - len(reply))):
            return Attempt(Outcome.FAILED, "closed without an answer")
        reply += more
        while len(reply) >= start + _STATUS_LENGTH:
            if not (match := _STATUS.match(reply, start)):
                return Attempt(Outcome.FAILED, "the answer is not HTTP")
            if (status := int(match[1])) >= 200:
                return Attempt(Outcome.PASSED if status < 400 else Outcome.FAILED, f"HTTP {status}")
            if not (end := _END_OF_HEADERS.search(reply, start)):
                break
            start = end.end()
    return Attempt(Outcome.FAILED, f"no final status in {MAX_REPLY} bytes")


@cache
def _tls() -> ssl.SSLContext:
    """Certificates are not checked: a bad one is the same on every node, and so is no reason to drop one of them."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
