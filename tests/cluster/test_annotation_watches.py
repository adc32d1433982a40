"""The watches that read only annotations, from a real API server or from manifests up to the catalog."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from dnssource.cluster.client.requests import ApiClient, ApiError
from dnssource.cluster.watches import optional as optional_watch
from dnssource.derive.annotated import WhyUnknown
from dnssource.model.feed import Notice
from dnssource.model.objects import Ref
from dnssource.model.record import Property
from dnssource.reading import make_feed
from dnssource.runtime.engine import Engine
from dnssource.runtime.process import run_together
from dnssource.settings.meaning import rules_of
from tests.cluster.recording import grant, logged
from tests.derive.world import settings
from tests.lab.api import path
from tests.lab.objects import GATEWAY_API, PREFIX, ingress, node_port, write_manifests
from tests.lab.wait import eventually_async

SHOP = "ingress/default/shop"
WEIGHT = {PREFIX + "aws-weight": "10"}
WEIGHED = (Property("aws/weight", "10"),)


@asynccontextmanager
async def following(*flags, once=False, told=None):
    async def follow():
        async for update in engine.updates():
            if told is not None:
                told.extend(update.problems)

    given, stop = settings(*flags), asyncio.Event()
    engine = Engine(rules := rules_of(given, 60), make_feed(given, rules, once=once))
    task = asyncio.create_task(run_together(engine.feed.run(engine), follow(), until=stop.wait()))
    try:
        await eventually_async(lambda: engine.snapshot.ready or task.done())
        yield engine
    finally:
        stop.set()
        await task


async def read_annotations(engine, resources):
    engine.want_annotations(resources)
    await engine.current()
    await engine.until(lambda snapshot: snapshot.derived.annotated.answered)


def properties_of(engine, resource, key=None):
    return engine.snapshot.derived.annotated.properties(resource, key)


def paths(kube, resource, user="dnssource"):
    return {event["requestURI"].partition("?")[0] for event in kube.audit(user) if resource in event["requestURI"]}


async def test_ingresses_are_read_when_asked_for_and_only_their_metadata_is_sent(kube, monkeypatch):
    replies, call = [], ApiClient.call

    async def recording(*args):
        replies.append(await call(*args))
        return replies[-1]

    monkeypatch.setattr(ApiClient, "call", recording)
    kube.create(ingress("shop", "shop.example.org", annotations=WEIGHT | {"nginx/snippet": "large"}))
    flags = f"--kubeconfig={kube.kubeconfig('dnssource')}", "--namespace=default", "--namespace=unused"
    async with following(*flags) as engine:
        assert not paths(kube, "ingresses")
        await read_annotations(engine, [SHOP])
        assert properties_of(engine, SHOP) == WEIGHED
        assert b"PartialObjectMetadata" in replies[-1]
        assert b"shop.example.org" not in replies[-1]
        assert [item.annotations for item in engine.snapshot.derived.annotated.others.values()] == [WEIGHT]

        kube.patch("ingress", "shop", {"metadata": {"annotations": {PREFIX + "aws-weight": None}}})
        await eventually_async(lambda: properties_of(engine, SHOP), ())
        kube.delete("ingress", "shop")
        await eventually_async(lambda: getattr(properties_of(engine, SHOP), "why", None), WhyUnknown.NOT_FOUND)
        assert paths(kube, "ingresses") == {path("ingress")}
        assert engine.feed.watches()[-1].resource == "ingress-annotations"


@pytest.mark.parametrize("once", [False, True])
async def test_a_service_that_we_do_not_derive_from_is_read_too(kube, once):
    kube.create(node_port("web", "web.example.org", annotations=WEIGHT))
    async with following(f"--kubeconfig={kube.kubeconfig('dnssource')}", "--source=none", once=once) as engine:
        await read_annotations(engine, ["service/default/web", "udproute/default/web"])
        assert properties_of(engine, "service/default/web") == WEIGHED
        assert "has no udproutes" in properties_of(engine, "udproute/default/web").reason


@pytest.fixture
def routes(kube):
    """As in the Gateway API's releases, TCPRoute lacks the version that its group prefers."""
    served = {"HTTPRoute": "v1", "TCPRoute": "v1alpha2"}
    with kube.routes(**served):
        yield served


async def test_each_route_kind_is_read_in_the_version_that_is_served_and_gets_events(kube, routes):
    def create(kind, version):
        route = {
            "apiVersion": f"{GATEWAY_API}/{version}",
            "kind": kind,
            "metadata": {"name": "r", "annotations": WEIGHT},
        }
        return kube.request("POST", f"/apis/{GATEWAY_API}/{version}/namespaces/default/{kind.lower()}s", route)

    # The server holds up the first object of a new kind for 2 s.
    _, stored = await asyncio.gather(*(asyncio.to_thread(create, *each) for each in routes.items()))
    async with following(f"--kubeconfig={kube.kubeconfig('dnssource')}") as engine:
        await read_annotations(engine, ["httproute/default/r", "tcproute/default/r", "tlsroute/default/r"])
        assert properties_of(engine, "httproute/default/r") == WEIGHED
        assert properties_of(engine, "tcproute/default/r") == WEIGHED
        assert properties_of(engine, "tlsroute/default/r").why is WhyUnknown.UNREADABLE

        ref = Ref.parse("tcproute/default/r")
        engine.feed.announce(Notice(ref, engine.snapshot.derived.uid_of(ref), True, "BadAnnotation", "bad"))
        [event] = await eventually_async(kube.events)
    about = {"apiVersion": f"{GATEWAY_API}/v1alpha2", "kind": "TCPRoute", "namespace": "default", "name": "r"}
    assert event["involvedObject"] == about | {"uid": stored["metadata"]["uid"]}


async def test_a_kind_that_we_may_not_list_is_one_problem_and_no_failing_watch(kube, monkeypatch, caplog):
    monkeypatch.setattr(optional_watch, "_DENIED_PAUSE", 0.02)
    kube.create(ingress("shop", "shop.example.org", annotations=WEIGHT))
    grant(kube, "list,watch nodes")
    told = []
    async with following(f"--kubeconfig={kube.kubeconfig('nobody')}", "--source=none", told=told) as engine:
        caplog.clear()
        await read_annotations(engine, [SHOP])
        assert "no permission to list ingresses.networking.k8s.io" in properties_of(engine, SHOP).reason
        await eventually_async(lambda: sum("ingresses" in event["requestURI"] for event in kube.audit("nobody")) > 2)
        assert [problem.reason for problem in told] == ["AnnotationsUnread"]
        assert list(engine.snapshot.derived.problems()) == told
        assert not any(watch.error or not watch.listed for watch in engine.feed.watches())
        assert logged(caplog) == []

        grant(kube, "list,watch nodes,ingresses")
        await eventually_async(lambda: properties_of(engine, SHOP), WEIGHED)
        await eventually_async(lambda: engine.snapshot.derived.problems(), set())


@pytest.mark.parametrize("patience", [60, 0])
async def test_a_first_list_that_fails_is_awaited_for_a_while(kube, monkeypatch, patience):
    failures, real = [ApiError("overloaded", status=503) for _ in range(2)], optional_watch.AnnotationWatch.list

    async def list_unless_overloaded(watch, client):
        if failures:
            raise failures.pop()
        await real(watch, client)

    monkeypatch.setattr(optional_watch.AnnotationWatch, "list", list_unless_overloaded)
    monkeypatch.setattr(optional_watch, "_PATIENCE", patience)
    kube.create(ingress("shop", "shop.example.org", annotations=WEIGHT))
    async with following(f"--kubeconfig={kube.kubeconfig('dnssource')}", "--source=none") as engine:
        await read_annotations(engine, [SHOP])
        assert (properties_of(engine, SHOP) == WEIGHED) == bool(patience)
        await eventually_async(lambda: properties_of(engine, SHOP), WEIGHED)


async def test_manifests_give_the_annotations_of_ingresses_and_routes(tmp_path):
    route = {
        "apiVersion": f"{GATEWAY_API}/v1beta1",
        "kind": "HTTPRoute",
        "metadata": {"name": "r", "annotations": WEIGHT},
    }
    file = write_manifests(tmp_path / "all.yaml", route, ingress("shop", "shop.example.org"))
    async with following(f"--manifests={file}") as engine:
        await read_annotations(engine, [SHOP, "httproute/default/r"])
        assert properties_of(engine, "httproute/default/r") == WEIGHED
        assert properties_of(engine, SHOP) == ()
        write_manifests(file, route, ingress("shop", "shop.example.org", annotations=WEIGHT))
        await eventually_async(lambda: properties_of(engine, SHOP), WEIGHED)
