"""The DNS server as a whole: its lifetime, its secondaries, and its sockets for UDP and TCP (RFC 7766)."""

import asyncio
import contextlib
import errno
import ipaddress
import socket
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import dns.tsig

from dnssource.dns.server.responder import MAX_UDP, Responder
from dnssource.dns.server.secondaries import Replica, Secondaries
from dnssource.dns.server.zones import Zones
from dnssource.dns.wire.message import framed
from dnssource.model.errors import Failure, os_cause
from dnssource.model.names import HostPort

_PORT_TRIES = 10  # the TCP port that the kernel picks may be taken for UDP

_BATCH = 64  # packets in one turn of the event loop, so that a flood leaves time for a cordon
_UDP_BUFFER = 2**20  # bytes of queries that may wait while the event loop is busy. The kernel may allow fewer.
_IP_PKTINFO = 8  # Linux's value, which Python names only from 3.12
_INFO_SIZE = socket.CMSG_SPACE(20)  # room for the larger, IPv6 form of the address that was asked
_ANY_INTERFACE = bytes(4)
_TIMEOUT = 10.0  # seconds, over TCP, for a whole query to arrive, or for a reply to be taken
_MAX_CONNECTIONS = 256  # well below the usual limit of 1,024 open files


class Nameserver:
    """An authoritative server for the zones, on one UDP and TCP port, and on `second` too if that is given."""

    def __init__(
        self,
        zones: Zones,
        listen: HostPort,
        key: dns.tsig.Key | None,
        secondaries: Sequence[HostPort],
        replica: Replica | None = None,
        second: HostPort | None = None,
    ) -> None:
        self.address = listen  # has the real port once started
        self._responder = Responder(zones, key)
        self.secondaries = Secondaries(zones, secondaries, key, replica)
        self.has_own_secondaries = bool(secondaries) and not replica  # whose serials tell what they serve
        self._tcp = TcpListener(self._responder, self.secondaries)
        self._second = second
        self._udp: list[UdpListener] = []

    @property
    def queries(self) -> Counter[str]:
        """Replies so far, by the name of their rcode."""
        return self._responder.queries

    async def start(self) -> None:
        if self._second:
            await self._listen(self._second)
        source, port = await self._listen(self.address)
        self.address = HostPort(self.address.host, port)
        self.secondaries.start(source)

    async def _listen(self, address: HostPort) -> tuple[str, int]:
        """Returns the bound address, which is empty for a wildcard, and the port."""
        try:
            tcp, udp = await asyncio.to_thread(_bind, address)
        except (OSError, UnicodeError) as error:
            cause = os_cause(error) if isinstance(error, OSError) else "not a host name"
            raise Failure(f"cannot listen for DNS on {address}: {cause}") from None
        host, port = tcp.getsockname()[:2]
        wildcard = ipaddress.ip_address(host).is_unspecified
        self._udp.append(UdpListener(udp, self._responder, wildcard))
        await self._tcp.start(tcp)
        return "" if wildcard else host, port

    async def close(self) -> None:
        while self._udp:
            self._udp.pop().close()
        await self.secondaries.close()
        await self._tcp.close()


def _bind(listen: HostPort) -> tuple[socket.socket, socket.socket]:
    """A TCP and a UDP socket on one port."""
    host = listen.host or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0")
    # IPv4 first: that is where clients look for `localhost`.
    family, *_, address = min(socket.getaddrinfo(host, listen.port, type=socket.SOCK_STREAM))
    both_families = address[0] == "::" and socket.has_dualstack_ipv6()
    tries = 1 if listen.port else _PORT_TRIES
    while True:
        with contextlib.ExitStack() as opened:
            tcp = opened.enter_context(socket.create_server(address, family=family, dualstack_ipv6=both_families))
            udp = opened.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            if both_families:
                udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            try:
                udp.bind(tcp.getsockname())
            except OSError as error:
                tries -= 1
                if error.errno == errno.EADDRINUSE and tries:
                    continue
                raise
            udp.setblocking(False)
            opened.pop_all()
            return tcp, udp


class UdpListener:
    """Reads the UDP socket itself: an asyncio transport is slower, and cannot choose a reply's source address."""

    def __init__(self, sock: socket.socket, responder: Responder, wildcard: bool) -> None:
        self._socket = sock
        self._responder = responder
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _UDP_BUFFER)
        # Clients drop a reply from another address than they asked, and a host can have many.
        if wildcard and sys.platform == "linux":
            if sock.family == socket.AF_INET6:
                sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
            else:
                sock.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
        asyncio.get_running_loop().add_reader(sock, self._read)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()

    def _read(self) -> None:
        """Reads a batch, answers it, then sends it. That suits the processor's cache, and wakes clients less often."""
        sock, respond = self._socket, self._responder.respond
        queries = []
        with suppress(OSError):  # nothing more is waiting
            for _ in range(_BATCH):
                queries.append(sock.recvmsg(MAX_UDP + 1, _INFO_SIZE))
        replies = [respond(query[0], False) for query in queries]
        for reply, (_, info, _, peer) in zip(replies, queries, strict=True):
            if isinstance(reply, bytes):
                try:
                    if info:
                        sock.sendmsg([reply], [_source(*info[0])], 0, peer)
                    else:
                        sock.sendto(reply, peer)
                except OSError:
                    continue  # no route to one client, say. UDP promises nothing, and it will ask again.


def _source(level: int, kind: int, info: bytes) -> tuple[int, int, bytes]:
    """Keeps the address that was asked, and leaves the interface to the routing table."""
    return level, kind, _ANY_INTERFACE + info[4:] if level == socket.IPPROTO_IP else info[:16] + _ANY_INTERFACE


class TcpListener:
    """Serves a bounded number of connections, each for as many queries as its client sends in time."""

    def __init__(self, responder: Responder, secondaries: Secondaries) -> None:
        self._responder = responder
        self._secondaries = secondaries
        self._servers: list[asyncio.Server] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._evictable: dict[asyncio.StreamWriter, None] = {}  # the longest idle first

    async def start(self, sock: socket.socket) -> None:
        self._servers.append(await asyncio.start_server(self._accept, sock=sock, limit=MAX_UDP))

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # The longest idle makes way: turning newcomers away would let idle connections lock everyone out.
        while len(self._evictable) >= _MAX_CONNECTIONS:
            self._drop(next(iter(self._evictable)))
        self._evictable[writer] = None
        task = asyncio.create_task(self._serve(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._drop(writer))

    def _drop(self, writer: asyncio.StreamWriter) -> None:
        self._evictable.pop(writer, None)
        writer.transport.abort()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError):  # time-outs too
            peer = writer.get_extra_info("peername")
            while peer and not writer.is_closing():
                self._evictable.pop(writer, None)
                self._evictable[writer] = None
                async with asyncio.timeout(_TIMEOUT):
                    packet = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
                reply = self._responder.respond(packet, True)
                if reply is None:
                    return
                if isinstance(reply, bytes):
                    await _send(writer, reply)
                    continue
                # A request with a bad signature never gets this far.
                signed = reply.query.had_tsig
                allowed = signed if reply.is_fetch else await self._secondaries.may_transfer(peer[0], signed=signed)
                if allowed:
                    self._evictable.pop(writer, None)  # strangers' connections must not cut a secondary or a site off
                responder = self._responder
                for message in responder.offer(reply) if reply.is_fetch else responder.transfer(reply, allowed):
                    await _send(writer, message)


async def _send(writer: asyncio.StreamWriter, message: bytes) -> None:
    if writer.is_closing():
        raise ConnectionResetError
    writer.transport.set_write_buffer_limits(0)  # so that after `drain` nothing is left for `abort` to lose
    writer.write(framed(message))
    async with asyncio.timeout(_TIMEOUT):
        await writer.drain()
    await asyncio.sleep(0)  # neither reading nor writing yields while the client keeps up
