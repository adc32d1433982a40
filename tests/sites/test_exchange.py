"""Real processes, sockets and signatures."""

import socket
import socketserver
import threading
import time
from contextlib import aclosing

import dns.message
import dns.query
import dns.rcode
import dns.tsig
import msgspec
import pytest

from dnssource.cli.arguments import parse_arguments
from dnssource.dns.client.exchange import Untrusted
from dnssource.dns.client.fetch import fetch
from dnssource.dns.wire.message import FETCH_NAME, FETCH_TYPE, RRset, compose, framed
from dnssource.dns.wire.tsig import Signer
from dnssource.model.names import HostPort
from dnssource.settings.load import load_settings
from dnssource.settings.meaning import backend_contradictions
from dnssource.sites.wire import Fetch
from tests.lab.nameservers import KEY, KEY_ALGORITHM, KEY_NAME, key_file
from tests.lab.net import HOST, free_port
from tests.lab.objects import node_port, write_manifests
from tests.lab.product import Product
from tests.lab.wait import eventually
from tests.serve.stage import WEB, ZONE
from tests.sites.world import at, nodes_of, site_node, web

WRONG_KEY = dns.tsig.Key(KEY_NAME, b"another secret", KEY_ALGORITHM)
MANY = [f"name-{number}.example.org" for number in range(3000)]


def site(folder, name, peer, port, *objects):
    write_manifests(path := folder / f"{name}.yaml", *map(site_node, nodes_of(name)), web(), *objects)
    flags = f"--manifests={path}", ZONE, "--startup-grace=0s", f"--tsig-key-file={key_file()}"
    return Product(*flags, f"--site={name}", f"--peer={peer}={HOST}:{port}")


def problems(running, reason):
    return [each["message"] for each in running.get("/status").json()["problems"] if each["reason"] == reason]


def exchange(port, request):
    """The first message of the reply."""
    with socket.create_connection((HOST, port), timeout=10) as connection, connection.makefile("rb") as stream:
        connection.sendall(framed(request))
        return stream.read(int.from_bytes(stream.read(2)))


def a_fetch():
    payload = msgspec.json.encode(Fetch("a", ("example.org",)))
    return compose(FETCH_NAME, FETCH_TYPE, authority=[RRset(FETCH_NAME, FETCH_TYPE, 0, [payload])])


async def header_through(middleman):
    request = msgspec.json.encode(Fetch("a", names=()))
    async with aclosing(fetch(KEY, HostPort(HOST, middleman.port), request)) as reply:
        return await anext(reply)


class Middleman(socketserver.ThreadingTCPServer):
    """Passes on the first message of each reply, as `alter(request, reply)` gives it."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__((HOST, free_port()), self._handle)
        self.target, self.alter, self.port = target, lambda _, reply: reply, self.server_address[1]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def _handle(self, connection, *_):
        with connection.makefile("rb") as stream:
            request = stream.read(int.from_bytes(stream.read(2)))
            connection.sendall(framed(self.alter(request, exchange(self.target, request))))
            stream.read()

    def handle_error(self, *_):
        """A fetch ends with a reset."""


@pytest.fixture(scope="module")
def b(tmp_path_factory):
    with site(tmp_path_factory.mktemp("b"), "b", "a", free_port()) as running:
        eventually(lambda: running.dig(WEB), at("b"))
        yield running


@pytest.fixture
def middleman(b):
    with Middleman(b.dns_port) as server:
        yield server
        server.shutdown()


def test_two_sites_answer_alike_follow_a_cordon_and_outlive_each_other(tmp_path):
    many = [node_port(f"s{i}", ",".join(MANY[i::30])) for i in range(30)]
    a = site(tmp_path, "a", "b", port := free_port(), *many)
    b = site(tmp_path, "b", "a", a.dns_port)
    b.dns_port = port
    with a, b:
        eventually(lambda: (a.dig(WEB), b.dig(WEB), b.dig(MANY[-1])), (at("a b"), at("a b"), at("a")))
        write_manifests(tmp_path / "b.yaml", *(site_node(name, unschedulable=True) for name in nodes_of("b")), web())
        eventually(lambda: (a.dig(WEB), b.dig(WEB)), (at("a"), at("a")))
        a.pause()
        eventually(lambda: b.dig(WEB), at("b"))
        assert b.query(MANY[0]).rcode() == dns.rcode.SERVFAIL
        a.resume()
        eventually(lambda: b.dig(WEB), at("a"))
        assert "Traceback" not in a.log + b.log


def test_nobody_without_the_key_gets_an_offer(b):
    def rcode(request):
        reply = exchange(b.dns_port, request)
        assert (b'"site"' in reply) == (reply[3] & 0xF == dns.rcode.NOERROR)
        return dns.rcode.to_text(reply[3] & 0xF)

    assert rcode(a_fetch()) == rcode(compose(FETCH_NAME, FETCH_TYPE)) == "REFUSED"
    assert rcode(Signer(WRONG_KEY).sign(a_fetch())) == "NOTAUTH"
    overheard = Signer(KEY).sign(a_fetch())
    assert (rcode(overheard), rcode(overheard)) == ("NOERROR", "REFUSED")
    assert rcode(Signer(KEY).sign(compose(FETCH_NAME, FETCH_TYPE))) == "REFUSED"


def test_shared_zones_are_not_transferred_even_with_the_key(b):
    with pytest.raises(dns.query.TransferError, match="REFUSED"):
        list(dns.query.xfr(HOST, "example.org", port=b.dns_port, keyring=KEY, timeout=10))


def unsigned(reply):
    message = dns.message.from_wire(reply, keyring=False)
    message.tsig = None
    return message.to_wire()


def signed(request, reply, key=KEY, ahead=0):
    message = dns.message.from_wire(unsigned(reply))
    message.request_mac = dns.message.from_wire(request, keyring=False).mac
    message.use_tsig(key)
    wire = unsigned(reply)
    tsig, _ = dns.tsig.sign(wire, key, message.tsig[0], int(time.time()) + ahead, message.request_mac)
    message.want_tsig_sign = False
    message.tsig.clear()
    message.tsig.add(tsig)
    return message.to_wire()


def played_again():
    first = []

    def alter(request, reply):
        first.append(reply)
        return request[:2] + first[0][2:]

    return alter


FORGERIES = {
    "unsigned": (lambda _, reply: unsigned(reply), "its reply is not signed"),
    "other key": (lambda request, reply: signed(request, reply, WRONG_KEY), "wrong signature"),
    "altered": (lambda _, reply: reply.replace(b'"count":0', b'"count":1'), "wrong signature"),
    "played again": (played_again(), "wrong signature"),
    "far clock": (lambda request, reply: signed(request, reply, ahead=400), "its clock and ours are too far apart"),
}


@pytest.mark.parametrize(("alter", "cause"), FORGERIES.values(), ids=FORGERIES)
async def test_a_forged_reply_is_not_believed(middleman, alter, cause):
    assert b'"site":"b"' in await header_through(middleman)
    middleman.alter = alter
    with pytest.raises(Untrusted, match=cause):
        for _ in range(2):  # the first reply is the one that is played again
            await header_through(middleman)


async def test_clocks_may_differ_by_what_tsig_allows(middleman):
    middleman.alter = lambda request, reply: signed(request, reply, ahead=250)
    assert b'"site":"b"' in await header_through(middleman)


@pytest.mark.parametrize(
    ("name", "peer", "has_key", "cause"),
    [
        ("a", "b", False, "it has another secret for the TSIG key"),
        ("a", "c", True, "the site at that address is 'b', not c"),
        ("b", "c", True, "another site is called b too"),
    ],
    ids=["wrong key", "wrong name", "one name"],
)
def test_a_peer_that_is_not_what_it_should_be_is_named_once(tmp_path, b, name, peer, has_key, cause):
    running = site(tmp_path, name, peer, b.dns_port)
    if not has_key:
        (path := tmp_path / "key").write_text(f'key "{KEY_NAME}" {{ algorithm {KEY_ALGORITHM}; secret "b3RoZXI="; }};')
        running.args.append(f"--tsig-key-file={path}")
    with running:
        eventually(lambda: [cause in message for message in problems(running, "PeerRefused")], [True])
        eventually(lambda: running.dig(WEB), at(name))
        assert running.log.count("nothing is taken from") == 1


SITE = "--site=a", "--peer=b=192.0.2.2:53", "--tsig-key-file=key", ZONE


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (SITE[1:], "--peer needs --site"),
        ((*SITE[:2], ZONE), "--peer needs --tsig-key-file"),
        (SITE[:3], "--peer needs --domain-filter"),
        ((*SITE, "--backend=webhook"), "--peer needs --backend=embedded"),
        ((*SITE, "--secondary=192.0.2.9:53"), "--secondary cannot be combined with --peer"),
        ((*SITE, "--lease=a/b"), "--peer with --lease needs --verify-server"),
        ((*SITE, "--peer=a=192.0.2.1"), "a is this site's own name"),
        ((*SITE, "--peer=b=192.0.2.3"), "two sites are called b"),
        ((*SITE, "--peer=192.0.2.3:53"), "is not NAME=HOST:PORT"),
        ((*SITE, "--site=Site A"), "is not a site's name"),
        ((*SITE, *(f"--domain-filter=zone-{i}.example.org" for i in range(30))), "400 characters"),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(flags, message):
    _, _, given, errors = parse_arguments(["serve", *flags])
    if settings := load_settings(given, None, errors):
        errors += backend_contradictions(settings)
    assert any(message in error for error in errors), errors
