"""A site is no Kubernetes object, and news of it must still reach a real API server."""

import yaml

from tests.deploy.shipped import render
from tests.lab.net import HOST, free_port
from tests.lab.objects import node_port
from tests.lab.wait import eventually
from tests.serve.stage import WEB
from tests.sites.flags import among_sites
from tests.sites.test_exchange import site
from tests.sites.world import site_node

LEASE = "dnssource"  # and its namespace


def told(kube):
    return {(each["involvedObject"]["kind"], each["reason"]) for each in kube.events()}


def test_a_peers_events_are_on_the_lease_within_the_charts_narrowest_rights(kube, serve, tmp_path):
    kube.namespace(LEASE)
    kube.create(site_node("a1"), node_port("web", WEB, namespace="shop"))
    values = {"backend": "embedded", "domainFilters": ["example.org"], "embedded": {"nameservers": ["ns.example.net"]}}
    done = render(values | {"image": {"repository": "registry.invalid/ours"}, "sharedFlags": {"namespace": "shop"}})
    assert done.returncode == 0, done.stderr
    chart = yaml.safe_load_all(done.stdout)
    rights = [each for each in chart if each and each["kind"].endswith(("Role", "Binding", "Account"))]
    kube.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(rights))
    kubeconfig = kube.kubeconfig("pod", token=kube.service_account_token("dnssource", LEASE))
    peer = site(tmp_path, "b", "a", free_port())
    replicas = f"--lease={LEASE}/{LEASE}", f"--verify-server={HOST}:{free_port()}"
    ours = serve(f"--kubeconfig={kubeconfig}", "--namespace=shop", *replicas, *among_sites(peer.dns_port))
    eventually(lambda: told(kube), {("Lease", "PeerSilent")})
    with peer:
        eventually(lambda: ("Lease", "PeerHeard") in told(kube))
    eventually(lambda: ("Service", "FailedOver") in told(kube))
    assert "site b at" in kube.kubectl("events", "-n", LEASE, f"--for=lease/{LEASE}")
    assert "not written" not in ours.log


def test_without_a_lease_they_are_about_the_site(kube, serve, tmp_path):
    with site(tmp_path, "c", "a", free_port()) as impostor:
        serve(f"--kubeconfig={kube.kubeconfig('dnssource')}", *among_sites(impostor.dns_port))
        eventually(lambda: told(kube), {("Site", "PeerRefused"), ("Site", "PeerSilent")})
    assert "site/b" in kube.kubectl("get", "events")
