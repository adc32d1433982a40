"""What passes between sites, and what a reply with the right signature and the wrong content does."""

import json
import zlib

import msgspec
import pytest

from dnssource.model.sites import OfferedName
from dnssource.sites import own, wire
from dnssource.sites.own import Entry, OwnOffer
from dnssource.sites.wire import Fetch
from tests.lab.objects import node, node_port
from tests.serve.stage import WEB
from tests.sites.world import NXDOMAIN, at, ours, with_sites

NEW = "new.example.org"


def share(*members, is_cname=False, ttl=10, marks=0):
    return [[[is_cname, 0, 1, 100, ttl, [[marks, False, 1, list(members)]]]], []]


GOOD = share(["b9", "", ["192.0.2.29"]])


def reply(*lines, packed=None, **header):
    text = b"".join((line if isinstance(line, bytes) else json.dumps(line).encode()) + b"\n" for line in lines)
    packed = packed or zlib.compress(text)
    return [json.dumps({"site": "b", "version": 7, "count": len(lines), **header}).encode(), packed]


def lines_of(pieces):
    return [json.loads(line) for line in zlib.decompressobj().decompress(b"".join(pieces[1:])).splitlines()]


@with_sites("ab")
async def test_the_wire_form_stays_as_sites_of_this_release_read_it(world):
    _, b = world
    b.cluster.put(node("b1", external="192.0.2.21", zone="z", unschedulable=True))
    b.cluster.put(node_port("web", WEB, annotations=ours(min_targets=6, priority=2)))
    await world.start()
    pieces = list(b.site.reply(b'{"site":"a","zones":["example.org"],"version":0,"nonce":"1","protocol":1}'))
    header = json.loads(pieces[0])
    assert header.keys() == {"site", "refusal", "version", "marked_version", "longest_ttl", "whole", "count"}
    sound = [0, False, 2, [["b2", "", ["192.0.2.22"]], ["b3", "", ["192.0.2.23"]]]]
    cordoned = [8, False, 1, [["b1", "z", ["192.0.2.21"]]]]
    assert [WEB, [[[False, 2, 6, 100, 10, [sound, cordoned]]], []]] in lines_of(pieces)


@with_sites("ab")
async def test_a_well_formed_offer_from_elsewhere_is_taken(world):
    a, _ = world
    await world.start()
    world.tamper["b"] = lambda _: reply([NEW, GOOD])
    await world.wait(1)
    assert (a.dig(NEW), a.dig()) == (["192.0.2.29"], at("a b"))


BAD = {
    "no json": ([b"\xff{"], "malformed"),
    "not packed": (reply([NEW, GOOD], packed=b"text"), "malformed"),
    "fewer names": (reply([NEW, GOOD], count=2), "ends early"),
    "more names": (reply([NEW, GOOD], [WEB, GOOD], count=1), "more names than it says"),
    "deep": (reply([NEW, GOOD], b'["x",' + b"[" * 100_000), "malformed"),
    "wrong type": (reply([NEW, GOOD], [WEB, share(["b9", "", [1]])]), "malformed"),
    "negative ttl": (reply([NEW, GOOD], [WEB, share(["b9", "", ["192.0.2.29"]], ttl=-1)]), "malformed"),
    "no address": (reply([NEW, GOOD], [WEB, share(["b9", "", ["300.0.0.1"]])]), "'300.0.0.1'"),
    "no host": (reply([NEW, GOOD], [WEB, share(["", "", ["a b\n"]], is_cname=True)]), r"'a b\n'"),
    "unknown mark": (reply([NEW, GOOD], [WEB, share(["b9", "", ["192.0.2.29"]], marks=2**20)]), "a mark"),
    "bad text": (reply([NEW, GOOD], [WEB, [[], [["MX", 1, ["x"]]]]]), "cannot be served"),
    "address as other": (reply([NEW, GOOD], [WEB, [[], [["A", 1, ["192.0.2.29"]]]]]), "cannot be served"),
    "nothing": (reply([NEW, GOOD], [WEB, [[], []]]), "no records"),
    "upper case": (reply([NEW, GOOD], [WEB.upper(), GOOD]), "cannot be served"),
    "outside": (reply([NEW, GOOD], ["www.example.com", GOOD]), "outside the zones"),
    "apex": (reply([NEW, GOOD], ["example.org", [[], [["NS", 1, ["ns.example.net"]]]]]), "--nameserver"),
    "too many names": (reply([NEW, GOOD], count=10**9), "more than 200000 names"),
    "huge name": (reply([NEW, GOOD], b"x" * 2**23), "4 MiB"),
    "other site": (reply([NEW, GOOD], site="z\x1b"), r"is 'z\x1b', not b"),
    "ourselves": (reply([NEW, GOOD], site="a"), "this site's own, or another site is called a"),
}


@pytest.mark.parametrize(("pieces", "cause"), BAD.values(), ids=BAD)
@with_sites("ab")
async def test_a_bad_offer_changes_nothing_and_is_reported_once(world, pieces, cause, caplog):
    a, _ = world
    await world.start(settle=1)
    world.tamper["b"] = lambda _: pieces
    await world.wait(2)
    assert (a.dig(NEW), a.dig()) == (NXDOMAIN, at("a b"))
    await world.wait(12)
    assert (a.dig(NEW), a.dig()) == (NXDOMAIN, at("a"))
    [message] = a.problems("PeerRefused")
    assert cause in message
    assert caplog.text.count("nothing is taken from") == 1
    world.tamper.clear()
    await world.wait(11)
    assert (a.dig(), a.status().problems) == (at("a b"), [])


@pytest.mark.parametrize(("limit", "value"), [("MAX_NAMES", 3), ("MAX_BYTES", 400)])
@with_sites("ab")
async def test_changes_cannot_grow_an_offer_past_its_limits(world, limit, value, monkeypatch):
    a, b = world
    monkeypatch.setattr(wire, limit, value)
    await world.start(settle=1)
    assert not a.problems("PeerRefused")
    b.cluster.put(node_port("new", NEW, port=30081))
    await world.wait(1)
    assert a.dig(NEW) == NXDOMAIN
    assert "its offer has more than" in a.problems("PeerRefused")[0]


@with_sites("ab")
async def test_a_reply_that_stops_halfway_changes_nothing(world):
    a, _ = world
    await world.start(settle=1)
    packer = zlib.compressobj()
    half = packer.compress(json.dumps([NEW, GOOD]).encode() + b"\n") + packer.flush(zlib.Z_SYNC_FLUSH)
    world.tamper["b"] = lambda _: reply(packed=half, count=2)
    await world.wait(10)
    assert (a.dig(NEW), a.dig()) == (NXDOMAIN, at("a"))
    assert "does not reply in time" in a.problems("PeerSilent")[0]


@with_sites("ab")
async def test_a_site_is_offered_only_the_zones_that_it_has(world):
    a, b = world
    b.flags.append("--domain-filter=example.com")
    b.cluster.put(node_port("private", "private.example.com"))
    await world.start()
    assert (world.answers(), a.dig("private.example.com"), b.dig("private.example.com")) == (
        at("a b"),
        "REFUSED",
        at("b"),
    )
    assert not a.status().problems


@with_sites("ab")
async def test_a_peer_with_other_zones_or_another_protocol_says_so(world):
    _, b = world
    await world.start(settle=1)
    for fetch, refusal in (
        (Fetch("a", ("example.com",)), "none of this site's zones"),
        (Fetch("a", protocol=2), "version 1"),
    ):
        [header] = b.site.reply(msgspec.json.encode(fetch))
        assert refusal in json.loads(header)["refusal"]


@with_sites("ab", replicas=2)
async def test_a_cordon_sends_only_the_names_that_listed_the_node_whichever_replica_is_asked(world):
    a, b = world
    names = [f"n{number}.example.org" for number in range(100)]
    b.cluster.put(*(node(f"x{number}") for number in range(100, 130)))
    b.cluster.put(node_port("many", ",".join(names), annotations=ours(max_targets=3)))
    await world.start()
    for cordoned in "x100", "x101", "x102":
        listing = {name for name in (*names, WEB) if f"192.0.2.{cordoned[1:]}" in a.dig(name)}
        world.fetched.clear()
        b.cordon(cordoned)
        await world.wait(2)
        assert 1 < len(listing) < 30
        for _, _, pieces in world.fetched:
            assert {name for name, _ in lines_of(pieces)} == listing
        assert {asker for asker, _, _ in world.fetched} == {"a-0", "a-1"}
    world.fetched.clear()
    await b.restart(kill=True)
    await world.wait(5)
    assert {asker for asker, _, _ in world.fetched} == {"b-0"}


@with_sites("ab")
async def test_an_offer_of_many_pieces_arrives_whole(world, monkeypatch):
    a, b = world
    monkeypatch.setattr(wire, "_PIECE", 50)
    monkeypatch.setattr(wire, "_INFLATED", 300)
    names = [f"n{number}.example.org" for number in range(100)]
    b.cluster.put(node_port("many", ",".join(names)))
    await world.start(settle=1)
    assert [a.dig(name) for name in names] == [at("b")] * 100


def test_the_changes_since_a_version_are_known_until_it_is_forgotten(monkeypatch):
    monkeypatch.setattr(own, "_REMEMBERED", 3)
    offer, versions = OwnOffer(), []
    entries = {name: Entry.of(name, OfferedName((), ())) for name in "abc"}
    for changes in {"a": entries["a"]}, {"b": entries["b"]}, {"a": None}, {"c": entries["c"]}:
        offer.change(changes)
        versions.append(offer.version)
    assert [offer.changed_since(version) for version in (0, *versions)] == [None, None, ["c", "a"], ["c"], []]
