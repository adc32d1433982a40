"""Results of probes and a followed Service's endpoints, as plain input to the catalog. Nothing connects anywhere."""

import pytest

from dnssource.derive.contribution import Slot
from dnssource.derive.select.marks import EXCLUDE_LABEL, Cause, Mark
from dnssource.model.objects import Ref
from dnssource.model.probe import Attempt, Outcome, ProbeState, Result, Route
from dnssource.model.steps import finish
from tests.derive.world import World
from tests.lab.objects import PREFIX, endpoint, endpoint_slice, headless, load_balancer, node_port, pod
from tests.lab.stand_ins import address
from tests.lab.stand_ins import loopback_node as node

WEB, SHOP = "web.example.org", "shop.example.org"
PROBE, FROM = "dnssource/probe", "dnssource/endpoints-from"
PASS, FAIL = Attempt(Outcome.PASSED, "connected"), Attempt(Outcome.FAILED, "connection refused")
PASSING, SUSPECT = Result(ProbeState.PASSING, 0, PASS), Result(ProbeState.PASSING, 0, FAIL)
FAILING, RECOVERING = Result(ProbeState.FAILING, 0, FAIL), Result(ProbeState.FAILING, 0, PASS)
NO_SOCKET = Result(ProbeState.UNKNOWN, 0, Attempt(Outcome.SKIPPED, "too many open files"))


def web(probe="tcp:80", **options):
    return node_port("web", WEB, annotations={PROBE: probe} | options.pop("annotations", {}), **options)


def cluster(size=5, *manifests, **options):
    return World(*map(node, range(1, size + 1)), *(manifests or [web()]), **options)


def wanted(world):
    return sorted({f"{probe} {probe.check.host}".strip() for probe in world.catalog.names.probing.wanted})


def tell(world, result, *numbers):
    addresses = {number if isinstance(number, str) else address(number) for number in numbers}
    probes = [probe for probe in world.catalog.names.probing.wanted if probe.address in addresses]
    assert len(probes) >= len(numbers)
    world.catalog.set_results(dict.fromkeys(probes, result))
    return world.put()


def passing(size=5, *manifests, **options):
    world = cluster(size, *manifests, **options)
    tell(world, PASSING, *range(1, size + 1))
    return world


def decision(world, name=WEB):
    return world.catalog.snapshot().names.at(name)[0]


def send(world, name, *numbers):
    world.catalog.set_sent(Slot(name, sender="ingress/default/shop"), tuple(map(address, numbers)))
    return world.put()


def sent(world, name=SHOP):
    return sorted(int(target.rpartition(".")[2]) for target in decision(world, name).records[0].targets)


# What is probed


def test_nothing_is_probed_unless_asked():
    assert wanted(cluster(2, node_port("web", WEB))) == []


def test_the_annotation_beats_the_flags_and_the_longest_domain_beats_the_rest():
    flags = "--probe=tcp:1", "--probe=example.org=http:2/a=b,c", "--probe=b.example.org=none"
    services = [node_port(f"s{n}", name) for n, name in enumerate(["a.example.org", "x.b.example.org", "example.net"])]
    off = node_port("off", "off.example.org", annotations={PROBE: "none"})
    assert wanted(cluster(1, *services, off, web("https:3"), flags=flags)) == [
        "http://127.1.0.1:2/a=b,c a.example.org",
        "https://127.1.0.1:3/ web.example.org",
        "tcp://127.1.0.1:1",
    ]


def test_plain_tcp_is_the_first_tcp_port_and_its_node_port_where_it_has_one():
    ports = [{"port": 53, "protocol": "UDP", "nodePort": 30053}, {"port": 443, "nodePort": 30443}]
    balancer = load_balancer("shop", SHOP, address(1), annotations={PROBE: "tcp"}, ports=ports)
    assert wanted(cluster(1, web("tcp", ports=ports))) == wanted(cluster(1, balancer)) == ["tcp://127.1.0.1:30443"]
    balancer = load_balancer("shop", SHOP, address(1), annotations={PROBE: "tcp"}, ports=[{"port": 443}])
    assert wanted(cluster(1, balancer)) == ["tcp://127.1.0.1:443"]


def test_plain_tcp_asks_kube_proxy_where_the_service_has_a_health_check_port():
    balancer = load_balancer("web", WEB, address(1), annotations={PROBE: "tcp"}, local=True, healthCheckNodePort=32000)
    assert wanted(cluster(1, balancer)) == ["http://127.1.0.1:32000/healthz web.example.org"]


@pytest.mark.parametrize(
    ("probe", "options", "route"),
    [
        ("tcp", {}, Route.ANY_POD),
        ("http:8080/", {}, Route.ANY_POD),
        ("tcp", {"sessionAffinity": "ClientIP"}, Route.SAME_POD),
        ("tcp", {"local": True}, Route.LOCAL_POD),
        ("tcp:30443", {"local": True}, Route.ANY_POD),
        ("tcp:80", {"local": True}, Route.DIRECT),
    ],
)
def test_a_probe_knows_whether_its_port_is_a_node_port(probe, options, route):
    (only,) = cluster(1, web(probe, port=8080, **options)).catalog.names.probing.wanted
    assert only.check.route is route


def test_plain_tcp_without_a_port_is_reported():
    world = cluster(1, node_port("web", WEB, ports=[{"port": 53, "protocol": "UDP"}]), flags=["--probe=tcp"])
    assert [problem.reason for problem in world.first.problems] == ["BadProbe"]
    assert [problem.reason for problem in send(world, SHOP, 1).problems] == ["BadProbe"]
    assert wanted(world) == []


def test_a_bad_spec_is_reported_once_and_probes_nothing():
    bad = node_port("web", f"{WEB},{SHOP}", annotations={PROBE: "http:80/ HTTP/1.1\r\nX: y"})
    world = cluster(2, bad, flags=["--probe=tcp:80"])
    assert [problem.reason for problem in world.first.problems] == ["BadAnnotation"]
    assert world.put(node(3)).problems == []
    assert wanted(world) == []
    assert world.hosts() == [1, 2, 3]


def test_an_operator_can_turn_probe_annotations_off():
    world = cluster(1, web("tcp:22"), flags=["--no-probe-annotations", "--probe=tcp:80"])
    assert wanted(world) == ["tcp://127.1.0.1:80"]
    assert "ignored under --no-probe-annotations" in world.first.problems[0].message


def test_only_a_nodes_own_addresses_are_probed():
    aimed = web(annotations={PREFIX + "target": f"{address(1)},127.9.9.9"})
    pods = [pod("db-1", "n2", ip="127.9.9.8"), pod("db-2", "n2", annotations={PREFIX + "target": "127.9.9.7"})]
    entries = endpoint("127.9.9.8", "n2", pod="db-1"), endpoint("127.9.9.6", "n2", pod="db-2")
    database = headless("db", "db.example.org", annotations={PROBE: "tcp:80"})
    world = cluster(2, aimed, database, *pods, endpoint_slice("db", *entries))
    assert world.targets("db.example.org") == ["127.9.9.7", "127.9.9.8"]
    assert wanted(world) == ["tcp://127.1.0.1:80"]
    assert len(world.put(delete=[node(1)]).probes.stopped) == 1
    assert wanted(world) == []


def test_a_nodes_own_name_is_not_probed():
    assert wanted(cluster(2, flags=["--source=node", "--probe=tcp:80"])) == []


def test_equal_probes_are_shared_and_last_as_long_as_any_name_wants_them():
    world = passing(3, flags=["--probe=tcp:80"])
    assert not send(world, SHOP, 1, 2, 3).probes.started
    tell(world, FAILING, 1)
    assert world.hosts() == sent(world) == [2, 3]
    assert not world.put(delete=[web()]).probes.stopped
    assert len(send(world, SHOP).probes.stopped) == 3
    assert world.catalog.names.probing.results == {}


def test_the_published_probes_are_those_of_listed_members():
    world = passing(5, flags=["--max-targets=2"])
    assert {probe.address for probe in world.catalog.snapshot().names.published_probes()} == set(world.targets())


# The mark


def test_a_failing_node_leaves_and_returns():
    world = cluster()
    assert world.hosts() == [1, 2, 3, 4, 5]
    assert not any(change.altered for change in tell(world, SUSPECT, 1).changes)
    tell(world, FAILING, 1)
    assert decision(world).membership.causes == {
        "n1": (Cause(Mark.ProbeFailed, "tcp://127.1.0.1:80: connection refused"),)
    }
    tell(world, RECOVERING, 1)
    assert world.hosts() == [2, 3, 4, 5]
    tell(world, PASSING, 1)
    assert world.hosts() == [1, 2, 3, 4, 5]


def test_a_probe_marks_only_the_names_that_asked_for_it():
    world = passing(3, web(), node_port("shop", SHOP))
    tell(world, FAILING, 1)
    assert world.hosts() == [2, 3]
    assert world.hosts(SHOP) == [1, 2, 3]


def test_a_node_must_pass_on_each_address_that_we_can_reach():
    world = World(node(1, external=f"{address(1)} ::1"), node(2), node(3), web())
    tell(world, NO_SOCKET, "::1")
    assert world.hosts() == [1, 2, 3]
    tell(world, FAILING, "::1")
    assert world.hosts() == [2, 3]


def test_of_two_services_on_one_name_the_milder_counts():
    world = cluster(3, web(), node_port("other", WEB))
    assert wanted(world) == []


def test_a_capped_name_picks_as_without_probes_and_replaces_a_failing_node():
    flags = ["--max-targets=3"]
    world = passing(9, flags=flags)
    assert world.hosts() == cluster(9, node_port("web", WEB), flags=flags).hosts()
    victim = world.hosts()[0]
    tell(world, FAILING, victim)
    assert world.hosts() == cluster(9, node_port("web", WEB), node(victim, unschedulable=True), flags=flags).hosts()


def test_the_floor_takes_a_failing_node_after_the_excluded_and_before_the_down():
    others = node(2, labels={EXCLUDE_LABEL: ""}), node(3, ready=False)
    for floor, hosts in (3, [2, 4, 5]), (5, [1, 2, 4, 5]):
        world = passing(5, web(), *others, flags=[f"--min-targets={floor}"])
        tell(world, FAILING, 1)
        assert world.hosts() == hosts


def test_an_unreachable_node_that_passes_stays_out_but_the_floor_takes_it_first():
    others = node(2, ready="Unknown"), node(3, labels={EXCLUDE_LABEL: ""}), node(4, unschedulable=True)
    world = cluster(5, web(), node(1, ready="Unknown"), *others)
    tell(world, PASSING, 1, 3, 4, 5)
    assert world.hosts() == [5]
    world.put(delete=[node(5)])
    assert world.hosts() == [1]
    tell(world, SUSPECT, 1)
    assert world.hosts() == [1]


def test_with_the_control_plane_cut_off_probes_tell_the_living_from_the_dead():
    world = passing(3, web(), *(node(n, ready="Unknown") for n in (1, 2, 3)))
    tell(world, FAILING, 1, 2)
    assert world.hosts() == [3]


def test_a_supposed_cordon_keeps_the_probes_marks():
    world = passing()
    tell(world, FAILING, 1)
    (change,) = world.catalog.names.suppose({"n2": (Cause(Mark.Cordoned, ""),)})
    assert change.new.records[0].targets == tuple(map(address, (3, 4, 5)))


# A blind prober


@pytest.mark.parametrize("state", [{}, {"ready": "Unknown"}, {"unschedulable": True}])
def test_no_name_shrinks_while_the_prober_loses_its_sight_or_regains_it(state):
    everyone = [1, 2, 3, 4, 5]
    world = passing(5, web(), *(node(n, **state) for n in everyone))
    for result in SUSPECT, FAILING, RECOVERING, PASSING:
        for number in everyone:
            tell(world, result, number)
            assert world.hosts() == everyone
        assert decision(world).membership.probed.blind == (result in (FAILING, RECOVERING))


def test_half_may_fail_but_no_more():
    world = passing(4)
    tell(world, FAILING, 1, 2)
    assert world.hosts() == [3, 4]
    tell(world, FAILING, 3)
    assert (world.hosts(), decision(world).ignores_probes) == ([3, 4], True)
    tell(world, PASSING, 3)
    assert (world.hosts(), decision(world).ignores_probes) == ([3, 4], False)


def test_a_node_that_was_withheld_as_dead_stays_out_when_most_fail_until_it_rises():
    world = passing(4)
    tell(world, FAILING, 1)
    for result in SUSPECT, FAILING:
        tell(world, result, 2, 3)
        assert world.hosts() == [2, 3, 4]
    assert decision(world).membership.probed.ignored.keys() == {"n2", "n3"}
    world.put(node(1, unschedulable=True))
    world.put(node(1), node(5, ready=False))
    assert (world.hosts(), decision(world).ignores_probes) == ([2, 3, 4], True)
    tell(world, PASSING, 1)
    assert world.hosts() == [1, 4]


def test_a_dead_node_that_recovers_does_not_keep_the_probes_ignored():
    world = passing(4)
    tell(world, FAILING, 1)
    tell(world, FAILING, 2, 3)
    tell(world, RECOVERING, 1)
    assert world.hosts() == [2, 3, 4]
    tell(world, PASSING, 2)
    assert world.hosts() == [2, 4]


def test_a_prober_that_never_saw_keeps_no_newcomer_out():
    world = cluster(1)
    tell(world, FAILING, 1)
    world.put(node(1, unschedulable=True), node(2), node(3))
    for number in 2, 3:
        tell(world, FAILING, number)
    assert world.hosts() == [2, 3]


def test_a_decision_tells_which_failures_it_ignores():
    world = passing(4)
    tell(world, FAILING, 1, 2, 3)
    assert decision(world).membership.probed.ignored.keys() == {"n1", "n2", "n3"}
    (change,) = tell(world, FAILING, 4).changes
    assert not change.altered
    assert change.new.membership.probed.ignored["n4"].detail == "tcp://127.1.0.4:80: connection refused"
    tell(world, PASSING, 2, 3, 4)
    assert decision(world).membership.probed.ignored == {}


def test_one_lost_probe_does_not_bring_a_dead_node_back():
    world = passing(3)
    tell(world, FAILING, 1)
    tell(world, SUSPECT, 2)
    assert world.hosts() == [2, 3]


def test_marked_members_have_no_say_in_whether_the_prober_is_blind():
    world = passing(6, web(), *(node(n, unschedulable=True) for n in (1, 2, 3)))
    tell(world, FAILING, 1, 2, 3, 4)
    assert world.hosts() == [5, 6]
    tell(world, FAILING, 5)
    assert (world.hosts(), decision(world).ignores_probes) == ([5, 6], True)


# Newcomers


def test_a_node_that_joins_needs_a_pass_however_many_join():
    world = passing(2)
    assert len(world.put(node(3), node(4), node(5)).probes.hurried) == 3
    assert world.hosts() == [1, 2]
    tell(world, FAILING, 3, 4, 5)
    assert world.hosts() == [1, 2]
    tell(world, PASSING, 3)
    assert world.hosts() == [1, 2, 3]


def test_a_node_that_joins_an_ingress_needs_a_pass_but_those_of_a_new_name_do_not():
    world = cluster(3, node_port("web", WEB), flags=[f"--probe={SHOP}=http:80/"])
    send(world, SHOP, 1, 2)
    assert sent(world) == [1, 2]
    send(world, SHOP, 1, 2, 3)
    assert sent(world) == [1, 2]
    tell(world, PASSING, 3)
    assert sent(world) == [1, 2, 3]


def test_a_changed_probe_starts_with_every_member_trusted():
    world = passing(3)
    world.put(web("tcp:81"))
    assert decision(world).membership.marks == {}


def test_an_uncordoned_node_needs_a_new_pass():
    world = passing(2)
    world.put(node(1, unschedulable=True))
    assert [probe.address for probe in world.put(node(1)).probes.hurried] == [address(1)]
    assert world.hosts() == [2]
    tell(world, FAILING, 1)
    world.put(node(2, unschedulable=True))
    assert world.hosts() == [2]  # the floor keeps the node that serves, so its drain waits
    tell(world, PASSING, 1)
    assert world.hosts() == [1]


def test_a_node_whose_other_marks_end_is_probed_at_once():
    world = passing(3, web(), node(1, ready=False))
    assert [probe.address for probe in world.put(node(1)).probes.hurried] == [address(1)]
    assert world.hosts() == [1, 2, 3]


def test_a_node_that_gains_its_endpoint_needs_a_new_pass_of_the_health_check():
    def pods(second):
        return endpoint_slice("web", endpoint("10.244.1.1", "n1"), endpoint("10.244.2.1", "n2", ready=second))

    options = {"annotations": {PROBE: "tcp"}, "local": True, "healthCheckNodePort": 32000}
    world = passing(2, load_balancer("web", WEB, [address(1), address(2)], **options), pods(False))
    assert [probe.address for probe in world.put(pods(True)).probes.hurried] == [address(2)]
    assert world.hosts() == [1]
    tell(world, PASSING, 2)
    assert world.hosts() == [1, 2]


def test_a_newcomer_that_we_cannot_probe_is_not_kept_out():
    world = passing(2)
    world.put(node(3))
    tell(world, NO_SOCKET, 3)
    assert world.hosts() == [1, 2, 3]


# endpoints-from

CONTROLLER = Ref("service", "ingress", "controller")
FOLLOW = "--endpoints-from=ingress/controller"


def controller(*ready, **others):
    entries = [endpoint(f"10.244.{n}.1", f"n{n}") for n in ready]
    entries += (endpoint(f"10.244.{name[1:]}.1", name, **state) for name, state in others.items())
    return endpoint_slice("controller", *entries, namespace="ingress")


def test_members_get_the_local_policys_marks_from_the_followed_service():
    world = cluster(4, node_port("web", WEB), controller(1, 2, 3, 4), flags=[FOLLOW])
    send(world, SHOP, 1, 2, 3, 4)
    roster = decision(world, SHOP).membership.roster
    world.put(controller(1, n2={"ready": False}, n3={"ready": False, "serving": True, "terminating": True}))
    assert world.hosts() == sent(world) == [1]
    causes = decision(world, SHOP).membership.causes
    assert {key: cause.mark.name for key, (cause,) in causes.items()} == {
        "n2": "NoEndpoint",
        "n3": "EndpointTerminating",
        "n4": "NoEndpoint",
    }
    assert "endpoints-from ingress/controller" in causes["n2"][0].detail
    assert decision(world, SHOP).membership.roster is roster  # a rollout must not rebuild every name's members


def test_a_followed_service_without_pods_does_not_empty_the_name():
    assert cluster(2, node_port("web", WEB), controller(), flags=[FOLLOW]).hosts() == [1, 2]


@pytest.mark.parametrize(
    ("slices", "cause"),
    [([], "missing"), ([endpoint_slice("controller", endpoint("10.244.0.1"), namespace="ingress")], "name no node")],
)
def test_a_service_that_tells_nothing_marks_nothing_and_is_reported_once(slices, cause):
    world = cluster(2, node_port("web", WEB), *slices, flags=[FOLLOW, "--min-targets=0"])
    (problem,) = world.first.problems
    assert cause in problem.message
    assert world.hosts() == [1, 2]
    assert world.put(node(3)).problems == []
    world.put(controller(1))
    assert world.hosts() == [1]
    assert world.catalog.names.followed.problems == {}
    assert len(world.put(delete=[controller()]).problems) == 1
    assert world.hosts() == [1, 2, 3]


def test_a_service_that_may_no_longer_be_read_marks_nothing():
    world = cluster(2, node_port("web", WEB), controller(1), flags=[FOLLOW])
    world.catalog.set_followed(CONTROLLER, "forbidden")
    assert "forbidden" in world.put().problems[0].message
    assert world.hosts() == [1, 2]


def test_an_annotation_follows_a_service_only_while_it_is_there():
    world = cluster(2, node_port("web", WEB, annotations={FROM: "ingress/controller"}), controller(1))
    assert world.hosts() == [1]
    assert world.catalog.names.followed.wanted == {CONTROLLER}
    update = world.put(node_port("web", WEB, annotations={FROM: "ingress/controller,x=y"}))
    assert [problem.reason for problem in update.problems] == ["BadAnnotation"]
    assert world.hosts() == [1, 2]
    assert world.catalog.names.followed.wanted == set()


def test_no_name_is_decided_before_the_followed_service_has_been_read():
    world = World(flags=[FOLLOW])
    catalog = type(world.catalog)(world.catalog.rules, {}, 0)
    finish(catalog.settling(0))
    assert not catalog.complete
    catalog.set_followed(CONTROLLER, "")
    finish(catalog.settling(0))
    assert catalog.complete
