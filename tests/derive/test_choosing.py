"""Selectors, spares, `access` and host names, on derived names and on those that external-dns sends."""

import json
import random

import pytest

from dnssource.cluster.decode import decode
from dnssource.cluster.decode_annotated import annotated_kind
from dnssource.derive.contribution import Slot
from dnssource.derive.select.marks import EXCLUDE_LABEL, WITHHOLD, Mark
from dnssource.model.annotated import GATEWAY, QueryState
from dnssource.model.objects import Ref
from tests.derive.test_health import FAILING, PASSING, PROBE, SUSPECT, decision, tell, wanted
from tests.derive.world import World
from tests.lab.objects import (
    PREFIX,
    endpoint,
    endpoint_slice,
    gateway,
    headless,
    http_route,
    ingress,
    load_balancer,
    node,
    node_port,
    pod,
)
from tests.lab.stand_ins import address, loopback_node

WEB = "web.example.org"
SELECTOR, SPARES, ACCESS = "dnssource/node-selector", "dnssource/fallback-selector", PREFIX + "access"
POOLS = {SELECTOR: "pool=edge", SPARES: "pool=spare"}
EDGE, SPARE = {"pool": "edge"}, {"pool": "spare"}
EXCLUDED = {EXCLUDE_LABEL: ""}


def pooled(number, make=lambda number, **state: node(f"n{number}", **state), labels=(), **state):
    """Nodes 1 and 2 are the edge, 3 and 4 are spares, and the rest are neither."""
    pool = {1: EDGE, 2: EDGE, 3: SPARE, 4: SPARE}.get(number, {})
    return make(number, labels=pool | dict(labels), **state)


def public(*numbers):
    return [f"192.0.2.{number}" for number in numbers]


def private(*numbers):
    return [f"10.0.0.{number}" for number in numbers]


FIVE = range(1, 6)


class Sending(World):
    """Also has Ingresses, routes and Gateways, and plays external-dns for them."""

    def __init__(self, *manifests, **options):
        super().__init__(*manifests, **options)
        self.annotated = {}

    def annotate(self, *manifests, delete=()):
        for manifest in manifests:
            word = GATEWAY if manifest["kind"] == "Gateway" else manifest["kind"].lower()
            item = decode(annotated_kind(word), json.dumps(manifest).encode()).value
            self.annotated[item.ref] = item
            self.catalog.want_annotations([str(item.ref)], quiet=False)
        gone = [self.annotated.pop(Ref.parse(resource)).ref for resource in delete]
        for query in list(self.catalog.wanted[2]):
            items = [item for item in self.annotated.values() if query.covers(item.ref)]
            self.catalog.annotate(query, QueryState(known=True), items, list(filter(query.covers, gone)))
        return self.put()

    def send(self, resource, targets, name=WEB):
        self.catalog.set_sent(Slot(name, sender=resource), tuple(targets))
        return self.put()

    def targets(self, name=WEB, type="A"):
        records = (record for each in self.catalog.snapshot().names.at(name) for record in each.records)
        return [target for record in records if record.type == type for target in record.targets]

    def reported(self):
        return sorted((problem.resource, problem.reason) for problem in self.catalog.snapshot().problems())


def listing(kind, nodes, annotations, targets=None, **options):
    """A world in which one object of the kind lists the targets under WEB."""
    world, targets = Sending(*nodes, **options), targets or public(*FIVE)
    match kind:
        case "NodePort":
            world.put(node_port("web", WEB, annotations=annotations))
        case "LoadBalancer":
            world.put(load_balancer("web", WEB, targets, annotations=annotations))
        case "target":
            world.put(load_balancer("web", WEB, annotations={PREFIX + "target": ",".join(targets)} | annotations))
        case "Ingress":
            world.annotate(ingress("web", WEB, targets, annotations=annotations))
            world.send("ingress/default/web", targets)
        case "HTTPRoute":
            world.annotate(http_route("web", WEB, "edge", annotations=annotations), gateway("edge", targets))
            world.send("httproute/default/web", targets)
        case "Gateway":
            world.annotate(http_route("web", WEB, "edge"), gateway("edge", targets, annotations=annotations))
            world.send("httproute/default/web", targets)
    return world


STATUSES = ["LoadBalancer", "Ingress", "HTTPRoute", "Gateway"]
LISTS = [*STATUSES, "target"]
KINDS = [*LISTS, "NodePort"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("text", "priority"), [("2", 2), ("0", 0), ("", 0), ("-1", None), ("high", None)])
def test_a_priority_is_on_the_terms_and_a_bad_one_is_reported_and_counts_as_0(kind, text, priority):
    world = listing(kind, map(pooled, FIVE), {"dnssource/priority": text})
    assert [each.terms.priority for each in decision(world).merged.contributions] == [priority or 0]
    messages = [problem.message for problem in world.catalog.snapshot().problems()]
    assert messages == [f"dnssource/priority: '{text}' is not a whole number from 0"] * (priority is None)


# Selectors


@pytest.mark.parametrize("kind", KINDS)
def test_a_selector_picks_among_the_nodes_and_follows_their_labels(kind):
    world = listing(kind, map(pooled, FIVE), {SELECTOR: "pool=edge"})
    assert world.hosts() == [1, 2]
    world.put(node("n5", labels=EDGE), node("n1"))
    assert world.hosts() == [2, 5]


def test_a_selector_adds_no_node_and_leaves_targets_on_no_node():
    world = listing("Ingress", map(pooled, FIVE), {SELECTOR: "pool=edge"}, [*public(1, 5), "203.0.113.9"])
    assert world.hosts() == [1, 9]


def test_the_flag_has_no_say_over_listed_nodes():
    world = listing("LoadBalancer", map(pooled, FIVE), {SELECTOR: "pool"}, flags=["--node-selector=pool=edge"])
    assert world.hosts() == [1, 2, 3, 4]


def test_a_headless_name_follows_the_selectors_and_a_pods_own_does_not():
    pods = [pod(f"db-{n}", f"n{n}", hostname=f"db-{n}") for n in (1, 3, 5)]
    endpoints = (endpoint(f"10.244.{n}.{n}", f"n{n}", pod=f"db-{n}") for n in (1, 3, 5))
    world = World(*map(pooled, FIVE), *pods, headless("db", WEB, annotations=POOLS), endpoint_slice("db", *endpoints))
    assert (world.hosts(), world.hosts(f"db-5.{WEB}")) == ([1], [5])
    world.put(pooled(1, ready=False))
    assert world.hosts() == [3]


@pytest.mark.parametrize("kind", STATUSES)
@pytest.mark.parametrize("bad", [{SELECTOR: "pool in edge"}, {SPARES: "!!"}, {ACCESS: "everyone"}])
def test_a_bad_value_is_reported_once_on_its_object_and_counts_as_absent(kind, bad):
    world = listing(kind, map(pooled, FIVE), bad)
    assert world.hosts() == [*FIVE]
    word = {"LoadBalancer": "service", "Gateway": GATEWAY}.get(kind, kind.lower())
    assert world.reported() == [(f"{word}/default/{'edge' if word == GATEWAY else 'web'}", "BadAnnotation")]
    assert world.put(pooled(1, unschedulable=True), node("n6")).problems == []


@pytest.mark.parametrize("kind", LISTS)
def test_a_selector_that_matches_no_listed_node_is_reported_and_empties_nothing(kind):
    world = listing(kind, map(pooled, FIVE), {SELECTOR: "pool=egde"})
    assert world.hosts() == [*FIVE]
    assert [reason for _, reason in world.reported()] == ["NoNodeMatches"]
    assert world.put(pooled(1, unschedulable=True), node("n2")).problems == []
    world.put(node("n5", labels={"pool": "egde"}))
    assert (world.hosts(), world.reported()) == ([5], [])


# Gateways


def test_a_routes_own_value_wins_over_its_gateways():
    world = listing("Gateway", map(pooled, FIVE), {SELECTOR: "pool=edge", "dnssource/max-targets": "3"})
    for own, hosts in ("pool=spare", 2), ("", 3), ("not a selector", 2):
        world.annotate(http_route("web", WEB, "edge", annotations={SELECTOR: own}))
        assert len(world.hosts()) == hosts
        assert own != "pool=spare" or world.hosts() == [3, 4]
    assert world.hosts() == [1, 2]


def test_a_change_on_a_gateway_reaches_all_of_its_routes_and_its_faults_are_told_once():
    world = listing("Gateway", map(pooled, FIVE), {})
    world.annotate(http_route("shop", "shop.example.org", "edge"))
    world.send("httproute/default/shop", public(*FIVE), "shop.example.org")
    told = world.annotate(
        gateway("edge", annotations={SELECTOR: "pool=spare", PROBE: "udp", "dnssource/tolerations": "="})
    )
    assert world.hosts() == world.hosts("shop.example.org") == [3, 4]
    assert [problem.resource for problem in told.problems] == ["gtw/default/edge"] * 2


def test_each_gateway_of_a_route_chooses_among_its_own_nodes():
    route = http_route("web", WEB, "one")
    route["spec"]["parentRefs"].append({"name": "other"})
    world = Sending(*map(pooled, FIVE))
    world.annotate(
        route, gateway("one", public(1, 3), annotations={SELECTOR: "pool=edge"}), gateway("other", public(5))
    )
    world.send("httproute/default/web", public(1, 3, 5))
    assert world.hosts() == [1, 5]


def test_a_gateway_reaches_a_route_through_a_listener_set():
    route, listeners = http_route("web", WEB, "set"), gateway("set") | {"kind": "ListenerSet"}
    route["spec"]["parentRefs"] = [{"kind": "ListenerSet", "name": "set"}]
    listeners["spec"] = {"parentRef": {"name": "edge"}}
    world = Sending(*map(pooled, FIVE))
    world.annotate(route, listeners, gateway("edge", annotations=POOLS))
    world.send("httproute/default/web", public(*FIVE))
    assert world.hosts() == [1, 2]


@pytest.mark.parametrize(("kind", "gone"), [("Ingress", "ingress/default/web"), ("Gateway", "gtw/default/edge")])
def test_a_deleted_objects_record_keeps_its_nodes_until_the_sync(kind, gone):
    world = listing(kind, map(pooled, FIVE), POOLS | {ACCESS: "public"}, private(*FIVE))
    world.annotate(delete=[gone])
    assert world.targets() == public(1, 2)


# Addresses


def behind_nat(number, **state):
    return node(f"n{number}", external=(), annotations={PREFIX + "target": f"198.51.100.{number}"}, **state)


@pytest.mark.parametrize("kind", STATUSES)
def test_access_turns_each_listed_address_and_follows_the_node(kind):
    world = listing(kind, map(behind_nat, (1, 2)), {ACCESS: "public"}, private(1, 2))
    assert world.targets() == ["198.51.100.1", "198.51.100.2"]
    world.put(node("n1"), behind_nat(2, unschedulable=True))
    assert world.targets() == public(1)
    assert listing(kind, map(pooled, (1, 2)), {ACCESS: "private"}, public(1, 2)).targets() == private(1, 2)


def test_a_node_without_a_public_address_is_left_out_unless_all_are():
    world = listing("Ingress", [node("n1"), node("n2", external=())], {ACCESS: "public"}, private(1, 2))
    assert (world.targets(), world.reported()) == (public(1), [])
    world.put(node("n1", external=()))
    assert (world.targets(), world.reported()) == (private(1, 2), [("ingress/default/web", "NoNodeMatches")])


def test_a_deleted_nodes_private_address_is_not_published_beside_public_ones():
    world = listing(
        "LoadBalancer", map(pooled, (1, 2)), {ACCESS: "public", "dnssource/min-targets": "2"}, private(1, 2)
    )
    world.put(delete=[node("n1")])
    assert world.targets() == public(2)


def test_access_keeps_each_family_and_the_net_filters_judge_its_result():
    nodes = [node(f"n{n}", external=f"192.0.2.{n} 2001:db8::{n}") for n in (1, 2)]
    flags = ["--exclude-target-net=10.0.0.0/8", "--exclude-target-net=192.0.2.2/32"]
    world = listing("LoadBalancer", nodes, {ACCESS: "public"}, private(1, 2, 99), flags=flags)
    assert (world.targets(), world.targets(type="AAAA")) == (public(1), [])


@pytest.mark.parametrize("kind", ["target", "Ingress", "Gateway"])
def test_access_leaves_a_target_annotation_as_it_is(kind):
    annotations = {ACCESS: "public", PREFIX + "target": "10.0.0.1"}
    assert listing(kind, [node("n1")], annotations, private(1)).targets() == private(1)


@pytest.mark.parametrize(
    ("options", "access", "targets"),
    [
        ({}, "private", private(1)),
        ({"annotations": {PREFIX + "target": "198.51.100.1"}}, "private", private(1)),
        ({"annotations": {PREFIX + "target": "198.51.100.1"}}, "public", ["198.51.100.1"]),
        ({"external": ()}, "public", []),
        ({}, "bad", public(1)),
    ],
)
def test_access_on_a_node_chooses_the_address_of_its_own_name_alone(options, access, targets):
    manifest = node("n1", **options)
    manifest["metadata"].setdefault("annotations", {})[ACCESS] = access
    others = World(node("n1", **options), node_port("web", WEB)).targets()
    world = World(manifest, node_port("web", WEB), flags=["--source=node", "--source=service"])
    assert (world.targets("n1"), world.targets()) == (targets, others)


# Spares


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "state", [{"ready": False}, {"ready": "Unknown"}, {"unschedulable": True}, {"annotations": {WITHHOLD: "x"}}]
)
def test_the_spares_serve_until_the_pool_is_back(kind, state):
    world = listing(kind, map(pooled, FIVE), POOLS)
    world.put(pooled(1, **state))
    assert (world.hosts(), decision(world).verdict("n3")) == ([2], "spare")
    world.put(pooled(2, **state))
    assert (world.hosts(), decision(world).on_spares, decision(world).falling_back) == ([3, 4], True, False)
    world.put(pooled(1))
    assert (world.hosts(), decision(world).on_spares) == ([1], False)


@pytest.mark.parametrize("kind", KINDS)
def test_the_spares_serve_where_the_pool_is_gone_altogether(kind):
    world = listing(kind, map(pooled, FIVE), POOLS | {"dnssource/min-targets": "50%"})
    world.put(delete=[node("n1"), node("n2")])
    assert world.targets() == public(3, 4)


@pytest.mark.parametrize("kind", KINDS)
def test_without_a_node_selector_the_pool_is_all_but_the_spares(kind):
    world = listing(kind, map(pooled, FIVE), {SPARES: "pool=spare"})
    assert world.hosts() == [1, 2, 5]
    world.put(*(pooled(n, ready=False) for n in (1, 2, 5)))
    assert world.hosts() == [3, 4]


@pytest.mark.parametrize("kind", ["NodePort", "Ingress"])
@pytest.mark.parametrize(
    ("annotations", "states", "hosts"),
    [
        ({"dnssource/min-targets": "2"}, {1: "down"}, [2, 3, 4]),
        ({"dnssource/min-targets": "100%"}, {}, [1, 2]),
        ({"dnssource/min-targets": "3"}, {1: "cordoned", 3: "down"}, [1, 2, 4]),
        ({"dnssource/min-targets": "2", "dnssource/max-targets": "1"}, {1: "down"}, [2]),
        ({}, {1: "cordoned", 2: "down", 3: "cordoned", 4: "down"}, [1]),
        ({}, {1: "down", 2: "down", 3: "cordoned", 4: "down"}, [3]),
        ({}, {1: "down", 2: "down", 3: "down", 4: "down"}, [1, 2]),
        ({SPARES: "pool"}, {1: "down"}, [2]),
    ],
)
def test_spares_under_the_floor_and_the_cap(kind, annotations, states, hosts):
    state = {"down": {"ready": False}, "cordoned": {"unschedulable": True}, None: {}}
    assert listing(kind, (pooled(n, **state[states.get(n)]) for n in FIVE), POOLS | annotations).hosts() == hosts


def test_a_spare_that_the_status_does_not_list_is_not_published_and_that_is_told():
    world = listing("Ingress", (pooled(n, unschedulable=n < 3) for n in FIVE), POOLS, public(1, 2))
    assert (world.hosts(), world.reported()) == ([1, 2], [("ingress/default/web", "NoNodeMatches")])


def test_a_private_spare_does_not_join_a_public_name():
    nodes = pooled(1, ready=False), pooled(3, external=()), pooled(4)
    assert listing("NodePort", nodes, POOLS).targets() == public(4)


def local(*numbers):
    return endpoint_slice("web", *(endpoint(f"10.244.{n}.1", f"n{n}") for n in numbers))


@pytest.mark.parametrize(
    "service",
    [
        node_port("web", WEB, local=True, annotations=POOLS),
        load_balancer("web", WEB, public(*FIVE), local=True, annotations=POOLS),
        load_balancer("web", WEB, public(*FIVE), annotations=POOLS | {"dnssource/endpoints-from": "default/web"}),
    ],
)
def test_spares_follow_endpoints_and_a_pool_that_relapses_must_stay_well(service):
    world, seen = World(*map(pooled, FIVE), service, local(1, 3)), []
    for numbers in [(3,), (1, 3)] * 3:
        world.put(local(*numbers))
        seen.append(world.hosts())
        world.wait(10)
    assert seen == [[3], [1], [3], [3], [3], [3]]
    assert world.catalog.deadline == world.now + 50
    world.wait(49)
    assert world.hosts() == [3]
    world.wait(1)
    assert (world.hosts(), world.catalog.deadline) == ([1], None)


@pytest.mark.parametrize(("state", "pause"), [({"unschedulable": True}, 1), ({"ready": False}, 300)])
def test_an_uncordon_or_a_rare_fault_brings_the_pool_back_at_once(state, pause):
    world = listing("NodePort", map(pooled, (1, 3)), POOLS)
    for _ in range(3):
        world.put(pooled(1, **state))
        world.wait(pause)
        world.put(pooled(1))
        assert world.hosts() == [1]


def test_a_name_without_spares_takes_a_relapsing_node_back_at_once():
    world = listing("NodePort", map(pooled, (1, 2)), {})
    for _ in range(3):
        world.put(pooled(1, ready=False))
        world.put(pooled(1))
        assert world.hosts() == [1, 2]


def probed(*numbers):
    nodes = (pooled(number, loopback_node) for number in numbers)
    world = listing("Gateway", nodes, POOLS | {PROBE: "tcp:80"}, list(map(address, numbers)))
    assert wanted(world) == [f"tcp://{address(number)}:80" for number in numbers if number < 5]
    tell(world, PASSING, *(number for number in numbers if number < 5))
    return world


def test_a_whole_pool_that_fails_its_probes_gives_way_to_a_spare_that_passes():
    world = probed(1, 2, 3, 5)
    tell(world, FAILING, 1, 2)
    assert (world.hosts(), decision(world).ignores_probes) == ([3], False)


def test_spares_that_fail_their_probes_are_known_before_they_are_needed():
    world = probed(1, 3, 4)
    tell(world, FAILING, 3, 4)
    assert not decision(world).ignores_probes
    world.put(pooled(1, loopback_node, unschedulable=True))
    assert world.hosts() == [1]


def test_a_blind_prober_moves_nothing_to_the_spares():
    world = probed(1, 2, 3, 4)
    tell(world, SUSPECT, 1, 2, 3, 4)
    for number in 1, 2, 3, 4:
        tell(world, FAILING, number)
        assert world.hosts() == [1, 2]
    assert decision(world).ignores_probes


def test_nodes_that_share_a_name_of_the_node_source_can_be_spares():
    flags = ["--source=node", f"--fqdn-template={WEB}"]
    world = World(*(pooled(n, annotations=POOLS) for n in (1, 3, 5)), flags=flags)
    assert world.hosts() == [1]
    world.put(pooled(1, annotations=POOLS, ready=False))
    assert world.hosts() == [3]


# Host names


def named(number, type="ExternalDNS", make=pooled, **state):
    manifest = make(number, **state)
    manifest["status"]["addresses"].append({"type": type, "address": f"Host{number}.example.net."})
    return manifest


def hosts(*numbers):
    return [f"host{number}.example.net" for number in numbers]


@pytest.mark.parametrize("kind", LISTS)
@pytest.mark.parametrize("type", ["ExternalDNS", "InternalDNS", "Hostname"])
def test_a_cname_moves_off_a_marked_node(kind, type):
    world = listing(kind, (named(n, type) for n in (1, 2, 3)), {"dnssource/min-targets": "3"}, hosts(1, 2, 3))
    assert (world.targets(type="CNAME"), world.reported()) == (hosts(1), [])
    world.put(named(1, type, unschedulable=True))
    assert (world.targets(type="CNAME"), decision(world).falling_back) == (hosts(2), False)
    world.put(delete=[node("n2")])
    assert world.targets(type="CNAME") == hosts(3)
    world.put(named(3, type, ready=False))
    assert (world.targets(type="CNAME"), decision(world).falling_back) == (hosts(1), True)


@pytest.mark.parametrize("kind", ["target", "Ingress"])
@pytest.mark.parametrize(
    ("host", "flags", "annotated"),
    [
        ("n{}", [], False),
        ("n{}.example.org", ["--source=node", "--source=service", "--node-fqdn-template={{.Name}}.example.org"], False),
        ("n{}.dyn.example.net", [], True),
    ],
)
def test_every_name_of_a_node_counts_even_if_the_node_comes_later(kind, host, flags, annotated):
    def make(number, **state):
        return node(f"n{number}", annotations={PREFIX + "target": host.format(number)} if annotated else {}, **state)

    world = listing(kind, [], {}, [host.format(1), host.format(2)], flags=flags)
    world.put(make(1, unschedulable=True), make(2))
    assert world.targets(type="CNAME") == [host.format(2)]


def test_a_cname_follows_selectors_spares_and_probes():
    nodes = [named(n, make=lambda n: pooled(n, loopback_node)) for n in (1, 3, 5)]
    world = listing("Ingress", nodes, {SELECTOR: "pool=spare", SPARES: "pool=edge", PROBE: "tcp:80"}, hosts(1, 3, 5))
    assert world.targets(type="CNAME") == hosts(3)
    tell(world, FAILING, 3)
    assert world.targets(type="CNAME") == hosts(1)


def test_a_cname_takes_an_excluded_node_before_one_that_may_be_dead():
    world = listing("LoadBalancer", [named(1, ready="Unknown"), named(2, labels=EXCLUDED)], {}, hosts(1, 2))
    assert world.targets(type="CNAME") == hosts(2)


def test_a_sent_cname_that_leads_to_no_node_is_not_followed():
    world = listing("Ingress", [named(1)], POOLS, ["lb.example.net"])
    assert world.catalog.snapshot().names.at(WEB) == []


# Marks


@pytest.mark.parametrize(
    ("value", "detail"),
    [
        ("ticket 4711", "ticket 4711"),
        ("", f"annotation {WITHHOLD}"),
        ("two\nlines \x1b[2J", "two lines [2J"),
        ("x" * 9999, "x" * 200),
        ("False", None),
    ],
)
def test_withhold_marks_a_node_with_its_reason(value, detail):
    world = World(node("n1", annotations={WITHHOLD: value}), node("n2"), node_port("web", WEB))
    causes = [(cause.mark, cause.detail) for cause in world.catalog.snapshot().nodes.marks.get("n1", ())]
    assert (causes, world.hosts()) == (([(Mark.Withheld, detail)], [2]) if detail else ([], [1, 2]))


@pytest.mark.parametrize(
    "taint",
    [
        "node.cloudprovider.kubernetes.io/uninitialized=true",
        "node.kubernetes.io/network-unavailable",
        "node.cilium.io/agent-not-ready=true:NoExecute",
        None,
    ],
)
def test_a_node_that_is_still_joining_is_withheld_whatever_is_tolerated(taint):
    joining = node("n2", taints=filter(None, [taint]))
    joining["status"]["conditions"].append({"type": "NetworkUnavailable", "status": str(not taint)})
    world = World(node("n1"), joining, node_port("web", WEB, annotations={"dnssource/tolerations": "*"}))
    assert world.hosts() == [1]
    world.put(node("n2"))
    assert world.hosts() == [1, 2]


@pytest.mark.parametrize("kind", KINDS)
def test_the_exclude_label_means_nothing_while_every_member_has_it(kind):
    world = listing(kind, (node(f"n{n}", labels=EXCLUDED) for n in (1, 2, 3)), {}, public(1, 2, 3))
    world.put(delete=[node("n3")])
    assert (world.hosts(), decision(world).falling_back) == ([1, 2], False)
    world.put(node("n2"))
    assert world.hosts() == [2]
    world.put(node("n2", labels=EXCLUDED))
    assert (world.hosts(), decision(world).falling_back) == ([1, 2], False)


def test_a_pool_of_control_planes_does_not_give_way_to_its_spares():
    assert listing("NodePort", [pooled(1, labels=EXCLUDED), pooled(3)], POOLS).hosts() == [1]


@pytest.mark.parametrize(
    "out", [{"unschedulable": True}, {"taints": ["karpenter.sh/disrupted"]}, {"annotations": {WITHHOLD: "x"}}]
)
def test_the_floor_passes_over_an_unreachable_node_that_was_taken_out(out):
    world = World(node("n1", ready="Unknown", **out), node("n2", labels=EXCLUDED), node_port("web", WEB))
    assert world.hosts() == [2]
    world.put(node("n3", ready="Unknown"))
    assert world.hosts() == [2, 3]
    world.put(delete=[node("n2"), node("n3")])
    assert world.hosts() == [1]


@pytest.mark.parametrize("seed", range(15))
def test_any_history_ends_as_a_fresh_start_would(seed):
    chance = random.Random(seed)

    def any_node(number):
        labels = chance.choice([EDGE, SPARE, {}]) | chance.choice([{}, EXCLUDED])
        state = chance.choice([{}, {}, {"ready": False}, {"unschedulable": True}])
        return named(number, make=lambda n: node(f"n{n}", labels=labels, **state))

    def any_service(number):
        choices = {**POOLS, ACCESS: chance.choice(["public", "private"]), "dnssource/min-targets": "2"}
        options = {"annotations": {key: value for key, value in choices.items() if chance.random() < 0.6}}
        targets = chance.choice([public, private, hosts, None])
        name = f"s{number}", f"s{number % 3}.example.org"
        return load_balancer(*name, targets(*FIVE), **options) if targets else node_port(*name, **options)

    objects = {(make, number): make(number) for make in (any_node, any_service) for number in FIVE}
    world = World(*objects.values())
    for _ in range(25):
        make, number = key = chance.choice(list(objects))
        objects[key] = make(number)
        world.put(objects[key])
        world.wait(60)
        fresh = World(*objects.values())
        assert world.records() == fresh.records()
        assert world.catalog.snapshot().problems() == fresh.catalog.snapshot().problems()
