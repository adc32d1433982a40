"""Heartbeats at a rate that a small machine's API server cannot write.

`Replay` is a proxy that passes everything on, and adds to the watch of Nodes the event of a real node's heartbeat.
"""

import asyncio
import itertools
import json
import os
import ssl
import sys
import time

import aiohttp
from aiohttp import web

from tests.lab.kube import Kube
from tests.lab.net import HOST, free_port, http
from tests.lab.process import Process

TICK = 0.002  # seconds between writes at most


class Replay(Process):
    """The nodes must be ones that nothing changes meanwhile."""

    def __init__(self, kube: Kube, rate: int, nodes: list[str]) -> None:
        port = free_port()
        self.url = f"http://{HOST}:{port}"
        command = sys.executable, "-m", __name__, kube.url, kube.ca_file, port, rate, *nodes
        super().__init__("replay", *command, env={"TOKEN": kube.tokens["dnssource"]})

    def ready(self) -> bool:
        return http("GET", f"{self.url}/readyz").status == 200

    @property
    def sent(self) -> int:
        return self.log_file.stat().st_size  # it writes a byte for each


async def serve(url: str, ca_file: str, port: str, rate: str, *names: str) -> None:
    connector = aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context(cafile=ca_file))
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}", "Accept-Encoding": "identity"}
    session = aiohttp.ClientSession(url, connector=connector, headers=headers, read_bufsize=2**21)
    events = []
    for name in names:
        node = await (await session.get(f"/api/v1/nodes/{name}")).json()
        del node["metadata"]["resourceVersion"]  # so that a watch resumes from its last real event
        events.append(json.dumps({"type": "MODIFIED", "object": node}).encode() + b"\n")

    async def beat(response: web.StreamResponse) -> None:
        began = time.monotonic()
        for count, event in enumerate(itertools.cycle(events)):
            if (early := began + count / int(rate) - time.monotonic()) > 0:
                await asyncio.sleep(max(early, TICK))
            await response.write(event)
            os.write(sys.stdout.fileno(), b".")

    async def forward(request: web.Request) -> web.StreamResponse:
        async with session.get(request.rel_url) as upstream:
            if "watch" not in request.query:
                return web.Response(status=upstream.status, body=await upstream.read())
            response = web.StreamResponse(status=upstream.status)
            await response.prepare(request)
            beating = asyncio.create_task(beat(response)) if request.path.endswith("/nodes") else None
            try:
                async for line in upstream.content:
                    await response.write(line)
            finally:
                if beating:
                    beating.cancel()
            return response

    app = web.Application()
    app.router.add_get("/{path:.*}", forward)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, HOST, int(port)).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
