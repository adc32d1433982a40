"""Planned departures, with the manual's values for BIND. None may fail a request."""

import sys
import time

from tests.deploy.shipped import run
from tests.guests import workload
from tests.guests.cluster import KUBECONFIG, until
from tests.guests.guest import GUESTS
from tests.guests.release import CURRENT
from tests.guests.scene import ALL, assert_none_failed, flow, listed, without
from tests.guests.workload import SHOP, SITE, SITE_TCP


def test_a_drain_of_an_ordinary_node(scene):
    scene.settle()
    node = scene.spare_node()
    with scene.visitors(SITE, SHOP) as streams:
        scene.drain_and_stop(node, streams)

    assert_none_failed(streams)
    assert [stream.history() for stream in streams] == [[ALL, without(node)]] * 2
    assert node not in scene.cluster.nodes_of("default", "app=shop")


def test_a_drain_of_a_node_with_only_daemonsets(scene):
    scene.settle()
    node = scene.spare_node()
    workload.scale_shop(scene.cluster, node, 0)
    theirs = [pod for pod in scene.cluster.items("pod") if pod["metadata"]["namespace"] != "dnssource"]
    owners = {pod["metadata"]["ownerReferences"][0]["kind"] for pod in theirs if pod["spec"].get("nodeName") == node}
    assert owners == {"DaemonSet"}
    with scene.visitors(SITE) as streams:
        scene.drain_and_stop(node, streams)

    assert_none_failed(streams)
    assert streams[0].history() == [ALL, without(node)]


def test_drains_of_both_replicas_nodes_in_a_row(scene):
    """kubectl gets no flag but --ignore-daemonsets, so a volume of the replicas' that it objects to fails this."""
    scene.settle()
    first, last = scene.release.holder(), scene.spare_node()
    [second] = without(first, last)
    with scene.visitors(SITE, SHOP) as streams:
        scene.drain_and_stop(first, streams)
        scene.drain_and_stop(second, streams)

    assert_none_failed(streams)
    assert [stream.history() for stream in streams] == [[ALL, without(first), [last]]] * 2
    until(scene.release.holder, last)


def test_a_reboot_and_return(scene):
    """As kured does it: the node is uncordoned as soon as it has booted, before its ingress controller is back."""
    scene.settle()
    guest = GUESTS[scene.spare_node()]
    before = guest.boot_id()
    with scene.visitors(SITE_TCP) as [stream]:
        assert scene.cluster.drain(guest.name)
        guest.soon("systemctl reboot")
        until(lambda: scene.cluster.get("node", guest.name)["status"]["nodeInfo"]["bootID"] != before)
        scene.cluster.uncordon(guest.name)
        uncordoned = time.monotonic()
        until(lambda: len(stream.sent_to(guest.name, since=uncordoned)) >= 10)

    assert_none_failed([stream])
    assert stream.history() == [ALL, without(guest.name), ALL]


def test_a_drain_is_held_while_the_replica_that_was_last_called_is_cut_off(scene):
    """The API server keeps its connection to that replica, which also holds the Lease."""
    scene.settle()
    node = scene.spare_node()
    [shop] = scene.cluster.ready_pods("default", f"node={node}")
    with scene.visitors(SHOP) as [stream]:
        scene.cluster.evict(shop["metadata"]["name"], dryRun=["All"])
        cut_off = scene.release.holder()
        [address] = [pod["status"]["podIP"] for pod in scene.release.pods() if pod["spec"]["nodeName"] == cut_off]
        assert run("ss", "--tcp", "--no-header", "state", "established", "dst", f"{address}:9443")
        GUESTS[cut_off].unplug()
        scene.drain_and_stop(node, [stream])
        flow([stream])

    assert stream.failures(cut_off)  # the name has no probe, so these tell that the node was really gone
    assert stream.failures() == stream.failures(cut_off)
    assert node not in listed(SHOP)


def test_a_drain_by_hand_with_commands_that_ask_through_the_kubelet(scene):
    def dnssource(*words):
        return run(sys.executable, "-m", "dnssource", *words, f"--kubeconfig={KUBECONFIG}", cwd=CURRENT)

    scene.settle()
    node = scene.spare_node()
    with scene.visitors(SITE) as streams:
        assert SITE in dnssource("explain", f"node/{node}")
        scene.cluster.cordon(node)
        dnssource("wait-drained", node)
        assert not streams[0].may_visit(node)
        GUESTS[node].unplug()

    assert_none_failed(streams)
    assert streams[0].history() == [ALL, without(node)]
    GUESTS[node].plug()
    scene.cluster.uncordon(node)
    until(lambda: dnssource("status", "--check"))
