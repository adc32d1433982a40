"""What stays out of the log."""

import asyncio
import contextlib
import logging
import select
import socket
import ssl

import uvloop

from dnssource.runtime.logs import configure_logs
from tests.lab.certificates import issue
from tests.lab.net import HOST


async def give_up_as_a_handshake_ends():
    """The process stalls for so long that the server's reply and the caller's time-out come in one turn of the loop."""
    pair, loop = issue("server", f"IP:{HOST}"), asyncio.get_running_loop()
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    serving.load_cert_chain(pair.certificate, pair.key)
    trusting = ssl.create_default_context(cafile=pair.certificate)
    ours, theirs = socket.socketpair()
    with serving.wrap_socket(theirs, server_side=True, do_handshake_on_connect=False) as server:
        server.setblocking(False)
        connecting = loop.create_connection(asyncio.Protocol, sock=ours, ssl=trusting, server_hostname=HOST)
        attempt = asyncio.create_task(connecting)
        while not select.select([server], [], [], 0)[0]:  # noqa: ASYNC110 (it must be that very turn)
            await asyncio.sleep(0)
        with contextlib.suppress(ssl.SSLWantReadError):
            server.do_handshake()
        attempt.cancel()
        await asyncio.wait([attempt])


def test_a_request_that_is_given_up_in_its_handshake_leaves_no_traceback(capsys, caplog, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logs("notset", "text")
    logging.root.addHandler(caplog.handler)
    uvloop.run(give_up_as_a_handshake_ends())
    assert "Fatal error on SSL protocol" in caplog.text  # or uvloop has mended it, and the filter can go
    assert capsys.readouterr().err == ""
    logging.getLogger("asyncio").error("Fatal error on SSL protocol", exc_info=ValueError("another cause"))
    assert "another cause" in capsys.readouterr().err
