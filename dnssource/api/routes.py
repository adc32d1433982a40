"""The routes of the webhook and status listeners."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import TypeVar

import msgspec
from aiohttp import web

from dnssource.api.listener import BODY
from dnssource.formats.wire import MEDIA_TYPE, TooLarge, decode_changes, decode_records, encode_lines, encode_records
from dnssource.model.pacing import paced
from dnssource.model.record import Record
from dnssource.outputs.base import Sync
from dnssource.report.explain import Explainer, matching
from dnssource.report.journal import Journal
from dnssource.report.overview import overview
from dnssource.report.plan import plan
from dnssource.report.status import drain, status
from dnssource.report.view import View
from dnssource.report.views import NodeList

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_PAGE = {
    "/ui": ("index.html", "text/html"),
    "/ui/page.js": ("page.js", "text/javascript"),
    "/ui/parts.js": ("parts.js", "text/javascript"),
    "/ui/page.css": ("page.css", "text/css"),
}


def records_route(sync: Sync) -> web.RouteDef:
    async def records(request: web.Request) -> web.Response:
        return await _reply(request, await sync.records())

    return web.get("/records", records)


def webhook_routes(sync: Sync) -> list[web.RouteDef]:
    """external-dns's webhook provider API."""

    async def negotiate(_: web.Request) -> web.Response:
        # external-dns compares this header to the byte.
        body = msgspec.json.encode((await sync.domain_filter()).in_one_form())
        return web.Response(body=body, headers={"Content-Type": MEDIA_TYPE})

    async def adjust(request: web.Request) -> web.Response:
        return await _reply(request, await sync.adjust(await _decode(request, decode_records)))

    async def apply(request: web.Request) -> web.Response:
        await sync.apply(await _decode(request, decode_changes))
        return web.Response(status=204)

    return [
        web.get("/", negotiate),
        records_route(sync),
        web.post("/adjustendpoints", adjust),
        web.post("/records", apply),
    ]


async def _decode(request: web.Request, decode: Callable[[bytes], _T]) -> _T:
    try:
        return await asyncio.to_thread(decode, request[BODY])  # megabytes would hold up DNS
    except TooLarge:
        raise
    except ValueError as error:
        log.warning("POST %s: not the webhook protocol's JSON: %s", request.path, error)
        raise web.HTTPBadRequest(text=f"not the webhook protocol's JSON: {error}\n") from None


async def _reply(request: web.Request, records: Sequence[Record]) -> web.Response:
    if MEDIA_TYPE in request.headers.get("Accept", ""):
        return web.Response(body=await paced(encode_records(records)), headers={"Content-Type": MEDIA_TYPE})
    return web.Response(body=await paced(encode_lines(records)), content_type="application/json")


def status_routes(view: View, journal: Journal) -> list[web.RouteDef]:
    """Those behind `explain`, `status`, `plan`, `wait-drained` and /ui. They only read."""

    async def get_status(_: web.Request) -> web.Response:
        await view.engine.current()
        return _json(status(view))

    async def get_explanation(request: web.Request) -> web.Response:
        subject, selector = request.query.get("subject", ""), request.query.get("selector", "")
        cordon = request.query.getall("cordon", ())
        view.engine.require_ready()
        differences = await view.differences()
        return _json(await Explainer(view.engine, view, differences).explain(subject, *cordon, selector=selector))

    async def get_nodes(request: web.Request) -> web.Response:
        view.engine.require_ready()
        return _json(NodeList(matching(await view.engine.current(), request.query.get("selector", ""))))

    async def get_drain(request: web.Request) -> web.Response:
        view.engine.require_ready()
        return _json(await drain(view, request.match_info["node"], request.query.getall("address", None)))

    async def get_plan(request: web.Request) -> web.Response:
        view.engine.require_ready()
        await view.output.look()
        return _json(plan(view, await view.differences(), everything=request.query.get("all") == "true"))

    async def get_overview(request: web.Request) -> web.Response:
        return _json(await overview(view, await view.differences(), journal, request.query.get("search", "")))

    async def to_page(_: web.Request) -> web.Response:
        raise web.HTTPPermanentRedirect("../ui")

    return [
        web.get("/ui/", to_page),
        web.get("/status", get_status),
        web.get("/explain", get_explanation),
        web.get("/plan", get_plan),
        web.get("/nodes", get_nodes),
        web.get("/drained/{node}", get_drain),
        web.get("/ui/overview", get_overview),
        *(_page_route(path, *file) for path, file in _PAGE.items()),
    ]


def _page_route(path: str, name: str, content_type: str) -> web.RouteDef:
    text = (files(__package__) / "ui" / name).read_text("utf-8")

    async def get_file(_: web.Request) -> web.Response:
        return web.Response(text=text, content_type=content_type)

    return web.get(path, get_file)


def _json(view: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(view) + b"\n", content_type="application/json")
