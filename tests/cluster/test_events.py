import re

from dnssource.cluster import events
from dnssource.model.feed import Notice
from dnssource.model.objects import Ref
from tests.cluster.recording import grant, live, logged, running
from tests.lab.api import path
from tests.lab.objects import node, service
from tests.lab.proxy import Proxy
from tests.lab.wait import eventually, eventually_async


def notice(message, name="n1", uid=""):
    return Notice(Ref("node", "", name), uid, False, "Withheld", message)


def counts(kube):
    return sorted((each["message"], each["count"]) for each in kube.events())


def allow(kube, *rules):
    grant(kube, *rules, "list,watch nodes")
    eventually(lambda: kube.request("GET", path("node"), token=kube.tokens["nobody"]))


async def test_events_show_in_kubectl_describe_with_only_create_and_patch(kube, caplog):
    allow(kube, "create,patch events")
    node_uid = kube.create(node("n1"))["metadata"]["uid"]
    service_uid = kube.create(service("web", namespace="shop"))["metadata"]["uid"]
    feed = live(kube.kubeconfig("nobody"))
    async with running(feed):
        feed.announce(Notice(Ref("service", "shop", "web"), service_uid, True, "FallingBack", "<all> cordoned"))
        for count in 1, 2:
            feed.announce(notice("Cordoned", uid=node_uid))
            await eventually_async(lambda: counts(kube), [("<all> cordoned", 1), ("Cordoned", count)])
    assert re.search(r"Normal +Withheld .*x2.* dnssource +Cordoned", kube.kubectl("describe", "node", "n1"))
    assert re.search(r"Warning +FallingBack .* dnssource +<all>", kube.kubectl("describe", "-n", "shop", "svc/web"))
    assert logged(caplog) == []


async def test_an_expired_event_is_written_anew_even_for_the_longest_name(kube):
    feed, long = live(kube.kubeconfig()), notice("Cordoned", "a." * 126 + "a")
    async with running(feed):
        feed.announce(long)
        await eventually_async(lambda: counts(kube), [("Cordoned", 1)])
        kube.request("DELETE", path("event"))
        feed.announce(long)
        await eventually_async(lambda: counts(kube), [("Cordoned", 1)])


async def test_a_flood_is_aggregated_and_bounded(kube, monkeypatch, caplog):
    monkeypatch.setattr(events, "_MAX_WAITING", 6)
    feed = live(kube.kubeconfig("dnssource"))
    async with running(feed):
        for number in range(1000):
            feed.announce(notice(str(number % 10)))
        await eventually_async(lambda: counts(kube), [(str(number), 100) for number in range(6)])
    eventually(lambda: sum(each["objectRef"]["resource"] == "events" for each in kube.audit()), 6)
    assert logged(caplog) == ["some Events are not written: over 6 are waiting"]


async def test_without_the_permission_it_warns_once_and_goes_on(kube, caplog):
    allow(kube)
    feed = live(kube.kubeconfig("nobody"))
    async with running(feed) as sink:
        for message in "abc":
            feed.announce(notice(message))
        await eventually_async(lambda: sum(each["verb"] == "create" for each in kube.audit("nobody")), 3)
        kube.create(node("n1"))
        await eventually_async(sink.names, ["n1"])
    assert logged(caplog) == ["some Events are not written: no permission to create events in namespace default"]


async def test_a_notice_waits_out_an_outage(kube, monkeypatch):
    monkeypatch.setattr(events, "_RETRY_SECONDS", 0.05)
    with Proxy(kube.port) as proxy:
        proxy.refuse()
        feed = live(kube.kubeconfig(server=proxy.https_url))
        feed.announce(notice("Cordoned"))
        async with running(feed, wait=False):
            await eventually_async(lambda: feed.watches()[0].error)
            proxy.recover()
            await eventually_async(lambda: counts(kube), [("Cordoned", 1)])


async def test_once_writes_nothing(kube):
    feed = live(kube.kubeconfig("dnssource"), once=True)
    feed.announce(notice("Cordoned"))
    async with running(feed):
        await eventually_async(lambda: [each["verb"] for each in kube.audit()], ["list"])
    assert counts(kube) == []
