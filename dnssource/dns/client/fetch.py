"""Carries a site's fetch to another, and the pieces of the reply back, in signed DNS messages over TCP."""

from collections.abc import AsyncGenerator

import dns.rcode
import dns.tsig

from dnssource.dns.client.exchange import DnsClient, ExchangeError, Untrusted
from dnssource.dns.wire.message import FETCH_NAME, FETCH_TYPE, RRset, compose
from dnssource.model.names import HostPort


async def fetch(key: dns.tsig.Key, server: HostPort, request: bytes) -> AsyncGenerator[bytes, None]:
    """It never ends by itself: the pieces tell their reader how many there are."""
    query = compose(FETCH_NAME, FETCH_TYPE, authority=[RRset(FETCH_NAME, FETCH_TYPE, 0, [request])])
    async with DnsClient(server, key).send(query) as replies:
        while True:
            reply = await replies.read()
            if reply.rcode != dns.rcode.NOERROR:
                raise ExchangeError(f"it answers {dns.rcode.to_text(reply.rcode)}; is it a dnssource with --peer?")
            replies.check_signed()
            if [row.type for row in reply.rows] != [FETCH_TYPE]:
                raise Untrusted("its reply is no offer")
            yield reply.rows[0].rdata
