"""docs/sites.md as typed: east is our chart on a real API server, and west a dnssource on manifests."""

import time
from contextlib import ExitStack

import pytest
import yaml

from tests.deploy.kubelet import Pod
from tests.deploy.shipped import AWS, CONFIG, block, containers, render, rendered, shell
from tests.lab import net
from tests.lab.nameservers import key_file
from tests.lab.net import HOST, free_port
from tests.lab.objects import PREFIX, balancer_status, node_port, write_manifests
from tests.lab.product import Product, run
from tests.lab.stand_ins import StandIns, address, loopback_node
from tests.lab.wait import eventually

PAGE = "sites.md"
ZONE = "sites.example.org"
WEB, SHOP, CHALLENGE = f"web.{ZONE}", f"shop.{ZONE}", f"_acme-challenge.web.{ZONE}"
EAST, WEST = [address(1), address(2)], [address(3)]
DNS, WEBHOOK = 1053, 8889
PEER = "127.0.0.2"  # installed in place of the manual's address for west, so that no fetch can leave this machine


def manual(words):
    return yaml.safe_load(block(PAGE, words))


def values(**changes):
    return {"image": AWS["image"]} | manual("peers:") | changes


@pytest.fixture
def typed(kube, tmp_path):
    """Runs one of the manual's blocks, beside the files that it has the reader make."""
    (tmp_path / "config").symlink_to(CONFIG)
    (tmp_path / "dnssource.key").symlink_to(key_file())
    (tmp_path / "my-values.yaml").write_text(block(PAGE, "peers:").replace("198.51.100.53", PEER))
    (tmp_path / "parent-values.yaml").write_text(block(PAGE, "exclude-domains:"))
    kube.namespace("dnssource")  # which outlasts a test, so the manual's command for it is left out
    return lambda words: shell(kube, block(PAGE, words).replace("kubectl create namespace", ":"), cwd=tmp_path)


def create_the_manuals_objects(kube, port):
    """The probe goes to `port` in place of the node port, and a short TTL keeps the drain short."""
    web, shop, challenge = map(manual, ("dnssource/probe", "kind: Ingress", "web-challenge"))
    web["metadata"]["annotations"]["dnssource/probe"] += f":{port}"
    for each in web, shop, challenge:
        each["metadata"]["annotations"][PREFIX + "ttl"] = "1"
    kube.create(*(loopback_node(number, labels={"kubernetes.io/os": "linux"}) for number in (1, 2)))
    kube.create(web, shop | {"status": balancer_status(EAST)}, manual("shop-names"), challenge)


def test_a_site_of_two_replicas_shares_its_names_and_is_drained_whole(kube, typed, tmp_path):
    with ExitStack() as stack:
        create_the_manuals_objects(kube, stack.enter_context(StandIns(*EAST)).port)
        typed("create secret")
        theirs = write_manifests(tmp_path / "west.yaml", loopback_node(3), node_port("web", f"{WEB},{SHOP}"))
        west = Product(f"--manifests={theirs}", f"--domain-filter={ZONE}", "--startup-grace=0s", "--site=west")
        deployment = kube.get("deployment", "dnssource", "dnssource")
        assert f"--peer=west={PEER}" in containers(deployment)["dnssource"]["args"]
        edits = [{PEER: f"{HOST}:{west.dns_port}"} for _ in range(2)]
        replicas = [stack.enter_context(Pod(kube, deployment, edits=each)) for each in edits]
        ports = [each.forwarded(DNS).removeprefix("http://") for each in replicas]
        for each, own, other in zip(edits, ports, reversed(ports), strict=True):
            each[f"--verify-server={own}"] = f"--verify-server={other}"  # as the headless Service would have it
        west.args += f"--peer=east={ports[1]}", f"--tsig-key-file={key_file()}"
        stack.enter_context(west)
        first, second = (each.start() for each in replicas)

        def answers():
            return [server.dig(name) for server in (first, second, west) for name in (WEB, SHOP)]

        eventually(answers, [EAST + WEST] * 6)
        for port in first.port(DNS), west.dns_port:
            assert net.dig(port, CHALLENGE, "CNAME") == net.dig(port, CHALLENGE, "TXT") == ["web.acme.example.org."]
        eventually(lambda: net.http("GET", f"{first.forwarded(WEBHOOK)}/status").json()["problems"], [])

        cordon, wait = block(PAGE, "wait-drained").splitlines()
        # Only for speed. A replica that has not yet seen the other offer a new name waits a minute when it empties.
        time.sleep(2)
        shell(kube, cordon)
        for replica in replicas:
            waited = run(*wait.split()[1:], f"--url={replica.forwarded(WEBHOOK)}")
            assert waited.returncode == 0, waited.stderr
            assert answers() == [WEST] * 6


def test_a_second_release_points_the_public_names_at_the_shared_zone_and_writes_nothing_in_it(kube, typed, route53):
    zone = route53.create_zone()
    create_the_manuals_objects(kube, free_port())
    typed("create secret")
    typed("install parent")
    with Pod(kube, kube.get("deployment", "parent-dnssource", "dnssource"), aws=route53) as parent:
        parent.start(syncing=False).sync()
    written = {
        (name, kind): [target.rstrip(".") for target in record["Values"]]
        for (name, kind, _), record in route53.records(zone).items()
        if kind not in ("SOA", "NS", "TXT")
    }
    assert written == {("shop.example.org", "CNAME"): [SHOP], ("store.example.org", "CNAME"): [SHOP]}


def test_one_replica_has_a_service_too_since_an_update_overlaps_two_pods():
    found = rendered(values(replicas=1))
    args = containers(found["Deployment", "dnssource"])["dnssource"]["args"]
    assert "--verify-server=dnssource-peers.dnssource.svc:1053" in args
    assert found["Service", "dnssource-peers"]["spec"]["clusterIP"] == "None"
    assert found["Service", "dnssource-dns"]["spec"]["loadBalancerIP"] == "192.0.2.53"


def test_each_peer_becomes_a_flag():
    peers = {"west": "[2001:db8::53]:5353", "north": "ns-north.example.org"}
    deployment = rendered(values(site={"name": "east", "peers": peers}))["Deployment", "dnssource"]
    flags = [arg for arg in containers(deployment)["dnssource"]["args"] if arg.startswith(("--site=", "--peer="))]
    assert flags == ["--peer=north=ns-north.example.org", "--peer=west=[2001:db8::53]:5353", "--site=east"]


def site(name="east", **peers):
    return {"site": {"name": name, "peers": peers}}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (site("", west="198.51.100.53"), "site.peers needs site.name"),
        (site(), "site.name needs site.peers"),
        (site(east="198.51.100.53"), "site.peers has east, which is this site's own name"),
        (site(west="192.0.2.53:53"), "site.peers gives west this site's own address"),
        (site(west="198.51.100.53", north="198.51.100.53:53"), "site.peers gives north and west the same address"),
        (site("East", west="198.51.100.53"), "does not match pattern"),
        (site(West="198.51.100.53"), "does not match pattern"),
        (site(west="dns://198.51.100.53"), "does not match pattern"),
        ({"tsigSecret": ""}, "site needs tsigSecret"),
        ({"backend": "rfc2136", "rfc2136": {"server": "ns:53"}, "embedded": {}}, "site needs backend: embedded"),
        ({"embedded": {"nameservers": ["ns"], "secondaries": ["ns:53"]}}, "site and embedded.secondaries cannot"),
        ({"domainFilters": [f"{n}.{'x' * 60}.example.org" for n in range(6)]}, "may have 400 characters in all"),
    ],
)
def test_values_that_cannot_work_fail_with_the_cause(changes, cause):
    done = render(values(**changes))
    assert done.returncode
    assert cause.lower() in done.stderr.lower()
