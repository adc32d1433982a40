"""The recipes of docs/health.md, under kube-proxy and Traefik."""

import time

from tests.guests import recipes, workload
from tests.guests.cluster import is_ready, until
from tests.guests.guest import GUESTS, PATIENCE
from tests.guests.scene import ALL, assert_none_failed, flow, listed, without
from tests.guests.traffic import RATE
from tests.guests.workload import SHOP, SHOP_BALANCER, SHOP_CLUSTER, SHOP_LOCAL, SHOP_PROXY, SITE, SITE_HTTP, SITE_TCP


def test_a_killed_guest_leaves_every_probed_name_and_stays_out(scene):
    scene.settle()
    node = scene.spare_node()
    annotated = (SHOP_CLUSTER, SHOP_LOCAL, SHOP_BALANCER, SHOP_PROXY)
    recipes.follow(scene.cluster, *annotated)
    with scene.visitors(SITE_TCP, *annotated) as streams:
        before = [str(stream) for stream in streams if stream.failures()]
        GUESTS[node].kill()
        until(lambda: all(node not in listed(stream.name) for stream in streams))
        assert is_ready(scene.cluster.get("node", node)), "the probes were no quicker than Kubernetes"
        until(lambda: node not in scene.cluster.nodes_of("default", "app=shop"))
        until(lambda: node not in listed(SITE))  # which has no probe
        flow(streams)
        noticed = time.monotonic()

    assert not before
    for stream in streams:
        assert stream.history() == [ALL, without(node)], stream.name
        assert stream.failures(node), stream.name
        assert max(failure.time for failure in stream.failures()) < noticed, stream.name
        if stream.name not in (SHOP_CLUSTER, SHOP_PROXY):  # under that policy, living nodes forward to the dead pod
            assert stream.failures() == stream.failures(node), stream.name


def test_no_healthy_node_is_withheld_under_the_local_policy(scene):
    """kube-proxy forwards a pod's probe to any pod and leaves its source, so some replies never come back."""
    scene.settle()
    recipes.follow(scene.cluster, SHOP_LOCAL)
    with scene.visitors(SHOP_LOCAL) as [stream]:
        flow([stream], 45 * RATE)
        assert stream.history() == [ALL]
        assert_none_failed([stream])
    # The probe was in force: it withholds a node that Kubernetes still takes for ready.
    node = scene.spare_node()
    GUESTS[node].unplug()
    until(lambda: listed(SHOP_LOCAL), without(node))
    assert is_ready(scene.cluster.get("node", node))


def test_a_node_that_gets_a_pod_is_published_only_once_kube_proxy_serves_it(scene):
    scene.settle()
    node = scene.spare_node()
    recipes.follow(scene.cluster, SHOP_LOCAL, SHOP_BALANCER)
    workload.scale_shop(scene.cluster, node, 0)
    until(lambda: [listed(name) for name in (SHOP_LOCAL, SHOP_BALANCER)], [without(node)] * 2)
    until(lambda: "has no local endpoints" in GUESTS[node].sh("iptables-save -t filter"))
    with scene.visitors(SHOP_LOCAL, SHOP_BALANCER, reaching=without(node)) as streams:
        with GUESTS[node].hanging("kube-proxy"):
            workload.scale_shop(scene.cluster, node, 1)
            until(lambda: listed(SHOP), ALL)  # which has no probe, and so fails requests now
            flow(streams, 2 * RATE)
        until(lambda: all(len(stream.sent_to(node)) >= 10 for stream in streams))

    assert_none_failed(streams)
    assert [stream.history() for stream in streams] == [[without(node), ALL]] * 2


def test_a_hung_ingress_controller_leaves_the_name_that_has_an_http_probe(scene):
    scene.settle()
    node = scene.spare_node()
    recipes.follow(scene.cluster, SITE_HTTP)
    with scene.visitors(SITE_HTTP) as [stream]:
        with GUESTS[node].hanging("traefik"):
            until(lambda: listed(SITE_HTTP), without(node))
            assert listed(SITE_TCP) == ALL
            until(lambda: listed(SITE_TCP), without(node))  # once its readiness check has failed
        until(lambda: listed(SITE_HTTP), ALL)

    assert stream.history() == [ALL, without(node), ALL]
    assert stream.failures() == stream.failures(node)


def test_a_rollout_of_the_ingress_controller(scene):
    def controllers():
        return {pod["metadata"]["uid"] for pod in scene.cluster.ready_pods("ingress", "app=traefik")}

    scene.settle()
    old = controllers()
    with scene.visitors(SITE_TCP) as [stream]:
        scene.cluster.kubectl("-n", "ingress", "rollout", "restart", "daemonset/traefik")
        scene.cluster.kubectl("-n", "ingress", "rollout", "status", "daemonset/traefik", f"--timeout={PATIENCE}s")
        until(lambda: listed(SITE_TCP), ALL)

    assert len(controllers() - old) == len(ALL)
    assert_none_failed([stream])
    assert all(any(node not in nodes for nodes in stream.history()) for node in ALL)
