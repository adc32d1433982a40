"""A stand-in for a kubelet and its runtime, which serves the port-forwards that a real API server passes on.

It follows `handleWebSocketStreams` in k8s.io/kubelet's pkg/cri/streaming/portforward, as of v0.34.
"""

import asyncio
import ssl
import threading
from contextlib import suppress

from aiohttp import web

from tests.lab.certificates import issue
from tests.lab.net import HOST, free_port
from tests.lab.objects import node

NODE = "host"
_CHUNK = 500  # a runtime sends what it has read, so a reply can be cut anywhere


class Kubelet:
    """`ports` leads from a pod's name and port to a port on loopback, or to None for a node that has gone silent."""

    def __init__(self):
        self.ports = {}
        self.opened = []  # the pod of each port-forward
        self._port = free_port()
        self._loop = asyncio.new_event_loop()
        app = web.Application()
        app.router.add_get("/portForward/{namespace}/{pod}", self._forward)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)

    def node(self):
        """Its one address is on loopback, since the API server connects to it."""
        manifest = node(NODE, internal=HOST, external=())
        manifest["status"]["daemonEndpoints"] = {"kubeletEndpoint": {"Port": self._port}}
        return manifest

    def __enter__(self):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(*issue("kubelet"))
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._run(self._runner.setup())
        self._run(web.TCPSite(self._runner, HOST, self._port, ssl_context=tls).start())
        return self

    def __exit__(self, *_):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _forward(self, request):
        pod, port = request.match_info["pod"], int(request.query["port"])
        self.opened.append(pod)
        if self.ports.get((pod, port), 0) is None:
            await asyncio.Event().wait()
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"], compress=False)
        await socket.prepare(request)
        for channel in b"\0", b"\1":
            await socket.send_bytes(channel + port.to_bytes(2, "little"))
        try:
            reader, writer = await asyncio.open_connection(HOST, self.ports[pod, port])
        except (KeyError, OSError):
            await socket.send_bytes(f"\1error forwarding port {port} to pod {pod}: connection refused".encode())
            return socket

        async def pass_replies():
            with suppress(OSError):
                while data := await reader.read(_CHUNK):
                    await socket.send_bytes(b"\0" + data)
            await socket.close()

        replies = asyncio.create_task(pass_replies())
        try:
            async for message in socket:
                assert message.data[0] == 0
                writer.write(message.data[1:])
        finally:
            replies.cancel()
            writer.close()
        return socket
