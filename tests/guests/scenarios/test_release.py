"""Installing, upgrading and removing the chart."""

import re
from concurrent.futures import ThreadPoolExecutor

from tests.guests.cluster import is_ready, until
from tests.guests.guest import GUESTS
from tests.guests.release import NAME, RELEASED, embedded_values
from tests.guests.scene import ALL, assert_none_failed, flow, listed, without
from tests.guests.traffic import QUERY_RATE, Balanced, Routed, resolve
from tests.guests.workload import SHOP, SITE, SITE_TCP

RESTART = {"podAnnotations": {"lab": "upgraded"}}  # values that replace every pod


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def test_a_starved_node_logs_no_traceback(scene):
    """Calls time out in both directions: the API server's of the webhook, and dnssource's own of the API server."""

    def unanswered():
        metrics = scene.cluster.request("GET", "/metrics")
        return sum(map(int, re.findall(r"^apiserver_admission_webhook_fail_open_count.* (\d+)$", metrics, re.M)))

    def review(_):
        scene.cluster.evict(shop["metadata"]["name"], dryRun=["All"])

    scene.settle()
    guest, before = GUESTS[scene.release.holder()], unanswered()
    shop = scene.cluster.ready_pods("default", "app=shop")[0]
    # The kernel leaves a twentieth of the processor to everything but this loop.
    hog = "-p CPUSchedulingPolicy=fifo -p RuntimeMaxSec=40 sh -c 'while :; do :; done'"
    with ThreadPoolExecutor() as pool:
        starving = pool.submit(guest.sh, f"systemd-run --wait {hog} || true")
        while not starving.done():
            list(pool.map(review, range(4)))
    scene.release.wait()

    [log] = [scene.release.log(pod) for pod in scene.release.pods() if pod["spec"]["nodeName"] == guest.name]
    scene.report(f"{unanswered() - before} calls of the webhook timed out; {log.count(' warning ')} warnings")
    assert "timeout" in starving.result()
    assert unanswered() > before
    assert "Traceback" not in log
    assert "Fatal error" not in log


def test_helm_uninstall_leaves_nothing(scene):
    def ours():
        """Events expire by themselves. The namespace and its key are the user's."""
        kinds = set(scene.cluster.kubectl("api-resources", "--verbs=list,delete", "-o", "name").split())
        kinds = ",".join(kinds - {"events", "events.events.k8s.io", "namespaces", "endpoints"})
        columns = "custom-columns=:.kind,:.metadata.namespace,:.metadata.name"
        rows = scene.cluster.kubectl("get", kinds, "--all-namespaces", "--no-headers", "-o", columns).splitlines()
        found = {(row.split()[0], row.split()[2]) for row in rows if NAME in row}
        return found - {("Secret", "dnssource-tsig"), ("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")}

    scene.settle()
    installed = ours()
    assert {("Lease", NAME), ("ConfigMap", NAME)} <= installed
    scene.release.uninstall()

    until(ours, set())
    scene.report(f"{len(installed)} objects went")
    assert NAME not in str([node["metadata"] | node["spec"] for node in scene.cluster.items("node")])


def test_helm_upgrade_from_the_last_release(scene):
    """The new version then holds a drain, which shows that the API server trusts its certificate."""
    scene.settle(source=RELEASED)
    old = scene.release.pods()
    with scene.visitors(SITE, SITE_TCP, SHOP) as streams:
        scene.release.upgrade(scene.values())
        scene.wait_until_holding()
        assert [stream.history() for stream in streams] == [[ALL]] * 3
        node = scene.spare_node()
        scene.drain_and_stop(node, streams)

    assert_none_failed(streams)
    assert not uids(old) & uids(scene.release.pods())


def queries(scene):
    """For an Ingress's name, which a new pod knows only once its external-dns has synced."""
    service = scene.cluster.get("service", f"{NAME}-dns", NAME)
    routed = Routed(SITE, service, via=scene.spare_node())
    for pod in scene.release.pods():
        until(lambda pod=pod: resolve(SITE, pod["status"]["podIP"], 1053).nodes, ALL)
    return scene.running(Balanced(SITE, service), routed)


def test_helm_upgrade_of_the_embedded_backend(scene):
    scene.release.ensure(embedded_values())
    old = scene.release.pods()
    with queries(scene) as streams:
        scene.release.upgrade(embedded_values() | RESTART)

    assert not uids(old) & uids(scene.release.pods())
    assert_none_failed(streams)


def test_a_failing_external_dns_does_not_take_the_embedded_backend_down(scene):
    scene.release.ensure(embedded_values() | RESTART)
    with queries(scene) as streams:
        scene.release.forget()
        for pod in scene.release.pods():  # the kubelet stops the container, and cannot start another
            image = "external-dns=registry.invalid/missing:1"
            scene.cluster.kubectl("-n", NAME, "set", "image", f"pod/{pod['metadata']['name']}", image)
        until(lambda: not any(map(is_ready, scene.release.pods())))
        flow(streams, 30 * QUERY_RATE)

    assert_none_failed(streams)


def test_one_node_installs_upgrades_and_drains(scene):
    scene.release.uninstall()
    for node in without("n1"):
        GUESTS[node].sh("systemctl stop kubelet")
        scene.cluster.delete("node", node)
    scene.release.ensure(scene.values())
    assert set(scene.release.nodes()) == {"n1"}
    until(lambda: listed(SHOP), ["n1"])

    old = scene.release.pods()
    scene.release.upgrade(scene.values() | RESTART)
    assert not uids(old) & uids(scene.release.pods())

    scene.cluster.drain("n1")
    assert scene.release.nodes() == []
    scene.cluster.uncordon("n1")
    scene.release.wait()

    scene.release.upgrade(scene.values() | {"replicas": 1})
    assert scene.release.nodes() == ["n1"]
