"""What the chart and dnssource do for their own pods, with Kubernetes's real controllers, scheduler and kubectl."""

import os
import signal
from base64 import b64decode
from contextlib import ExitStack

import pytest

from tests.deploy import shipped
from tests.deploy.cluster import NAMESPACE, anchors, controllers, replica, replicas, roomy_node, status
from tests.deploy.holding import ADMISSION, route, route_webhook
from tests.deploy.kubelet import Pod
from tests.deploy.rights import requested
from tests.deploy.shipped import block, containers, shell
from tests.lab.admission import KIND, await_webhook
from tests.lab.api import KINDS, ApiError, path
from tests.lab.net import dig
from tests.lab.objects import ingress, node, node_port, pod
from tests.lab.wait import eventually

METRICS, WEBHOOK = 7978, 8889


@pytest.fixture
def helm(kube, tmp_path):
    """Installs the manual's values for the embedded backend, and returns a way to upgrade the release."""
    (tmp_path / "values.yaml").write_text(block(*shipped.EMBEDDED))
    kube.namespace(NAMESPACE, shipped.RESTRICTED)

    def apply(*settings):
        given = " ".join(f"--set {each}" for each in ("image.repository=$IMAGE", "flags.default-ttl=2s", *settings))
        shell(kube, f"helm upgrade --install dnssource config/chart -n {NAMESPACE} -f {tmp_path}/values.yaml {given}")

    apply()
    return apply


def ours(kube):
    return kube.get("deployment", "dnssource", NAMESPACE)


def left_of_the_release(kube):
    kinds = KINDS.keys() - {"namespace", "node", "event"}
    found = ((kind, item["metadata"]) for kind in kinds for item in kube.items(kind))
    named = ((kind, metadata["name"]) for kind, metadata in found if "labels" not in metadata or is_ours(metadata))
    return [(kind, name) for kind, name in named if "dnssource" in name]


def is_ours(metadata):
    return "kubernetes.io/bootstrapping" not in metadata["labels"]


def test_on_one_node_it_installs_upgrades_drains_spreads_out_later_and_leaves_nothing(kube, helm):
    def rolled_out(count):
        found, deployment = replicas(kube), ours(kube)
        told = [deployment["status"].get(key) for key in ("replicas", "updatedReplicas", "availableReplicas")]
        is_seen = deployment["status"].get("observedGeneration") == deployment["metadata"]["generation"]
        return is_seen and told == [count] * 3 and list(found.values()) == ["n1"] * count and list(found)

    control_plane = roomy_node("n9", external=(), taints=["node-role.kubernetes.io/control-plane:NoSchedule"])
    kube.create(roomy_node("n1"), control_plane, node_port("web", "web.example.org"))
    with controllers(kube):
        eventually(lambda: rolled_out(2), timeout=60)
        helm("replicas=1")
        eventually(lambda: rolled_out(1))
        helm("podAnnotations.next=version")
        first, second = eventually(lambda: rolled_out(2))

        with Pod(kube, ours(kube)) as running:
            running.start()
            eventually(running.is_ready)
            kube.cordon("n1")
            eventually(lambda: kube.evict(first, NAMESPACE), None)
            assert "disruption budget" in kube.evict(second, NAMESPACE)
            eventually(running.is_ready, False)
            kube.patch_status("pod", second, status(ready=False), NAMESPACE)
            assert kube.evict(second, NAMESPACE) is None

            kube.uncordon("n1")
            eventually(lambda: rolled_out(2))
            eventually(running.is_ready)
            eventually(lambda: len(kube.items("pod", NAMESPACE, labels="dnssource/lane")), 2)  # it has seen both
            kube.create(roomy_node("n2"))
            eventually(lambda: sorted(replicas(kube).values()), ["n1", "n2"])

            eventually(lambda: anchors(kube).keys(), {"n1", "n2"})
            assert kube.get("daemonset", "dnssource-anchor", NAMESPACE)["status"]["desiredNumberScheduled"] == 0
            assert {("lease", "dnssource"), ("configmap", "dnssource")} < set(left_of_the_release(kube))
            shell(kube, f"helm uninstall dnssource -n {NAMESPACE}")
            eventually(lambda: replicas(kube) or left_of_the_release(kube), [], timeout=60)


def listed(kube, service="dnssource-dns"):
    """The pods to which kube-proxy would send a query."""
    slices = kube.items("endpointslice", labels=f"kubernetes.io/service-name={service}")
    endpoints = (endpoint for each in slices for endpoint in each["endpoints"] or ())
    return {endpoint["targetRef"]["name"] for endpoint in endpoints if endpoint["conditions"]["ready"]}


def ready_at(kube, pod, protocol):
    """The ports at which it is surely sent queries. kube-proxy keeps either of two entries for one address and port."""
    ports = {True: set(), False: set()}
    for each in kube.items("endpointslice", labels="kubernetes.io/service-name=dnssource-dns"):
        for endpoint in each["endpoints"] or ():
            if endpoint["targetRef"]["name"] == pod:
                ports[endpoint["conditions"]["ready"]] |= {
                    p["port"] for p in each["ports"] if p["protocol"] == protocol
                }
    return ports[True] - ports[False]


def test_queries_go_to_replicas_that_have_every_name_and_a_living_one_holds_each_drain(kube, helm):
    kube.create(*map(node, ("n1", "n2", "n3")), node_port("web", "web.example.org"), pod("app-1", "n3"))
    kube.create(ingress("shop", "shop.example.org"))
    helm("flags.default-ttl=60s")
    assert containers(ours(kube))["external-dns"]["lifecycle"]["preStop"]["sleep"]["seconds"]
    with ExitStack() as stack:
        holder, standby = (stack.enter_context(Pod(kube, ours(kube))) for _ in range(2))
        holder.start(syncing=False)
        assert not holder.is_ready()
        holder.sync()
        assert holder.is_ready()
        assert holder.dig("shop.example.org")
        targets = kube.get("service", "dnssource-dns", NAMESPACE)["spec"]["ports"]
        moved = [port | {"targetPort": holder.port(port["targetPort"])} for port in targets]  # as the pod's ports are
        kube.patch("service", "dnssource-dns", {"spec": {"ports": moved}}, NAMESPACE)

        # With no external-dns at all, a replica that has only the derived names is better than none.
        kube.create(replica(ours(kube), "a", "n1", ready=False, external_dns=False))
        eventually(lambda: listed(kube), {"a"})
        for protocol in ("UDP", "TCP"):
            assert ready_at(kube, "a", protocol) == {holder.port(1054)}
            assert dig(holder.port(1054), "shop.example.org", tcp=protocol == "TCP")
        kube.create(replica(ours(kube), "b", "n2", external_dns=False))
        eventually(lambda: listed(kube), {"b"})
        kube.patch_status("pod", "a", status(external_dns=False), NAMESPACE)
        eventually(lambda: [listed(kube), listed(kube, "dnssource-peers")], [{"a", "b"}] * 2)
        kube.set_ready("n1", "Unknown")
        eventually(lambda: listed(kube), {"b"})
        kube.set_ready("n1", True)
        eventually(lambda: listed(kube), {"a", "b"})

        def lane_of(name):
            return kube.get("pod", name, NAMESPACE)["metadata"]["labels"].get("dnssource/lane")

        eventually(lambda: [lane_of("a"), lane_of("b")], ["1", "2"])
        standby.start(syncing=False).sync()
        [configuration] = kube.items(KIND)
        ports = {ADMISSION: holder.port(9443)}  # the API server has a connection to the one that will be cut off
        for webhook in configuration["webhooks"][1:]:
            selector = kube.get("service", webhook["clientConfig"]["service"]["name"], NAMESPACE)["spec"]["selector"]
            [selected] = kube.items("pod", labels=",".join(map("=".join, selector.items())))
            ports[webhook["name"]] = {"a": holder, "b": standby}[selected["metadata"]["name"]].port(9443)
        route(kube, ports)
        await_webhook(kube, holder.forwarded(METRICS))

        kube.delete("pod", "b", NAMESPACE, grace=30)
        eventually(lambda: listed(kube), {"a"})
        assert requested(kube, holder.user, allowed=False) == set()

        os.kill(holder.processes["dnssource"].pid, signal.SIGSTOP)
        kube.cordon("n3")
        assert "lane-2.evictions" in kube.evict("app-1")


def test_kubectl_waits_for_dns_on_a_node_with_nothing_else_to_evict(kube, helm):
    kube.create(node("n1"), node("n2", taints=["ingress:NoSchedule"]), node_port("web", "web.example.org"))
    with Pod(kube, ours(kube)) as running:
        route_webhook(kube, ours(kube), running.start(), METRICS)
        eventually(lambda: anchors(kube).keys(), {"n1", "n2"})
        before, anchor = anchors(kube), kube.get("pod", anchors(kube)["n1"], NAMESPACE)
        owners = [(owner["kind"], owner.get("controller", False)) for owner in anchor["metadata"]["ownerReferences"]]
        assert owners == [("PodTemplate", True), ("DaemonSet", False)]

        assert f"pod/{before['n2']} evicted" in kube.kubectl("drain", "n2", "--ignore-daemonsets")
        assert "Held" in {event["reason"] for event in kube.events()}
        assert running.dig("web.example.org") == ["192.0.2.1"]
        assert anchors(kube).keys() == {"n1"}
        kube.uncordon("n2")
        eventually(lambda: anchors(kube).keys(), {"n1", "n2"})
        eventually(lambda: running.faults(WEBHOOK), "")

    # The rights for this reach no further.
    token = kube.service_account_token("dnssource", NAMESPACE)
    kube.namespace(NAMESPACE)
    kube.create(pod("other-1", "n1", namespace=NAMESPACE), replica(ours(kube), "a", "n1"))

    def refusal(method, name, body=None):
        with pytest.raises(ApiError) as error:
            content_type = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
            kube.request(method, path("pod", name, NAMESPACE), body, content_type=content_type, token=token)
        return error.value.reply

    [container] = anchor["spec"]["containers"]
    for change in (
        {"volumes": [{"name": "key", "secret": {"secretName": "dnssource-tls"}}]},
        {"automountServiceAccountToken": True},
        {"hostPID": True},
        {"containers": [container | {"securityContext": {"allowPrivilegeEscalation": True}}]},
        {"containers": [container | {"envFrom": [{"secretRef": {"name": "dnssource-tls"}}]}]},
    ):
        assert "may create only" in refusal("POST", "", {"metadata": {"name": "x"}, "spec": anchor["spec"] | change})
    assert "may change only" in refusal("PATCH", "other-1", {"metadata": {"labels": {"any": "label"}}})
    assert "may change only" in refusal(
        "PATCH", "a", {"spec": {"containers": [{"name": "external-dns", "image": "x"}]}}
    )
    assert "may delete only" in refusal("DELETE", "other-1")


def test_an_upgrade_replaces_a_certificate_that_lacks_the_lanes_and_still_trusts_it(kube, helm):
    def secret():
        return kube.get("secret", "dnssource-tls", NAMESPACE)["data"]

    old = secret()
    kube.patch("secret", "dnssource-tls", {"metadata": {"annotations": {"dnssource/hosts": None}}}, NAMESPACE)
    helm()
    [configuration] = kube.items(KIND)
    [bundle] = {webhook["clientConfig"]["caBundle"] for webhook in configuration["webhooks"]}
    assert secret()["tls.crt"] != old["tls.crt"]
    assert b64decode(old["ca.crt"]) in b64decode(bundle)
    assert b64decode(bundle).count(b"BEGIN CERTIFICATE") == 2
