"""The readiness check of a pod that is one of several, and so should get traffic only when it lacks nothing."""

from collections.abc import Callable

from aiohttp import web

from dnssource.dns.server.zones import Coverage
from dnssource.outputs.embedded.output import EmbeddedOutput
from dnssource.report.view import View


def serving_route(view: View, is_stranded: Callable[[], bool]) -> web.RouteDef:
    """/readyz cannot wait for a sync, since external-dns is started only once that passes."""

    async def serving(_: web.Request) -> web.Response:
        view.engine.require_ready()
        if isinstance(output := view.output, EmbeddedOutput):
            # Not by the coverage alone, which is also complete once --startup-grace has passed with no sync.
            if not (output.stored_sync or view.snapshot.sent.stored):
                return web.Response(status=503, text="external-dns has not sent its names yet\n")
            if output.zones.coverage is not Coverage.COMPLETE:
                return web.Response(status=503, text="some names are still awaited\n")
        if is_stranded():
            return web.Response(status=503, text="the only node that suits the replicas is being drained\n")
        return web.Response(text="ok\n")

    return web.get("/servingz", serving)
