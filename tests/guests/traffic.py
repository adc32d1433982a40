"""Clients outside the cluster. None of them tries twice, and each attempt is written down."""

import http.client
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

import dns.exception
import dns.message
import dns.query
import dns.rcode

from tests.guests.network import NAME_SERVER, NODES, ip

RATE = 2  # requests a second for each name; one emulated node must be able to serve them all
QUERY_RATE = 8
CONNECT_TIMEOUT = 0.9  # after a second the kernel sends the SYN again, which would hide a lost one
REPLY_TIMEOUT = 10  # an emulated server can be slow
NODE_AT = {address: node for node, address in NODES.items()}


class Failed(AssertionError):
    pass


class Answer(NamedTuple):
    time: float
    ttl: int
    nodes: list[str]


class Attempt(NamedTuple):
    time: float
    node: str | None  # None if the client found none to try
    error: str | None


def resolve(name, server=NAME_SERVER, port=53):
    reply = dns.query.udp(dns.message.make_query(name, "A"), server, REPLY_TIMEOUT, port)
    if not reply.answer:
        raise Failed(f"no address, {dns.rcode.to_text(reply.rcode())}")
    return Answer(time.monotonic(), reply.answer[0].ttl, sorted(NODE_AT[item.address] for item in reply.answer[0]))


def get(node, port, name, path="/"):
    with closing(http.client.HTTPConnection(NODES[node], port, timeout=CONNECT_TIMEOUT)) as connection:
        try:
            connection.connect()
        except OSError as error:
            raise Failed(f"no connection: {error}") from None
        connection.sock.settimeout(REPLY_TIMEOUT)
        connection.request("GET", path, headers={"Host": name})
        reply = connection.getresponse()
        body = reply.read()
    if reply.status != 200:
        raise Failed(f"status {reply.status}")
    return body


ERRORS = (Failed, OSError, http.client.HTTPException, dns.exception.DNSException)


def works(action, *args):
    try:
        action(*args)
    except ERRORS:
        return False
    return True


class Stream:
    """Attempts at a steady rate for the length of a `with`, however long each takes."""

    def __init__(self, label, rate):
        self.label, self.rate = label, rate
        self.attempts = []
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._began = time.monotonic()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        for future in self._futures:
            future.result()  # a fault of the client's own must not pass for a quiet time

    def __str__(self):
        lines = [f"{self.label}: {len(self.failures())} of {len(self.attempts)} failed"]
        for (node, error), count in Counter((failure.node, failure.error) for failure in self.failures()).items():
            times = [failure.time - self._began for failure in self.failures(node) if failure.error == error]
            lines.append(f"  {count} at {node}, from {min(times):.1f} s to {max(times):.1f} s: {error}")
        return "\n".join(lines)

    def sent_to(self, node, since=0):
        return [attempt for attempt in self.attempts if attempt.node == node and attempt.time > since]

    def failures(self, node=None):
        return [attempt for attempt in self.attempts if attempt.error and node in (None, attempt.node)]

    def _run(self):
        self._futures = []
        with ThreadPoolExecutor(self.rate * REPLY_TIMEOUT * 2) as pool:
            while not self._stopped.wait(1 / self.rate):
                self._futures.append(pool.submit(self._attempt))

    def _attempt(self):
        began, node, error = time.monotonic(), None, None
        try:
            node = self._choose()
            self._send(node)
        except ERRORS as cause:
            error = repr(cause)
        self.attempts.append(Attempt(began, node, error))

    def _choose(self):
        raise NotImplementedError

    def _send(self, node):
        raise NotImplementedError


class Visitors(Stream):
    """HTTP requests for a name, each to one address of an answer.

    Half of the visitors have just resolved the name, so they find a node that was published too early. The others use
    an earlier answer whose TTL has not run out, so they find a node that stopped too early.
    """

    def __init__(self, name, port):
        super().__init__(name, RATE)
        self.name, self.port = name, port
        self.answers = []

    def __str__(self):
        changes = (f"{' '.join(answer.nodes)} at {answer.time - self._began:.1f} s" for answer in self._changes())
        return f"{super().__str__()}\n  listed {', then '.join(changes)}"

    def history(self):
        """The lists of nodes that the name has had, in order."""
        return [answer.nodes for answer in self._changes()]

    def cached(self):
        return [answer for answer in self.answers if answer.time + answer.ttl > time.monotonic()]

    def may_visit(self, node):
        return any(node in answer.nodes for answer in self.cached())

    def _changes(self):
        pairs = zip([None, *self.answers], self.answers, strict=False)
        return [answer for before, answer in pairs if not before or before.nodes != answer.nodes]

    def _choose(self):
        fresh = resolve(self.name)
        self.answers.append(fresh)
        return random.choice(random.choice([fresh, random.choice(self.cached())]).nodes)

    def _send(self, node):
        if get(node, self.port, self.name) != b"ok\n":
            raise Failed("another page")


class Balanced(Stream):
    """DNS queries through a load balancer, which sends each to a node that passed its last health check."""

    CHECK_INTERVAL = 2

    def __init__(self, name, service):
        super().__init__(f"queries for {name} through a load balancer", QUERY_RATE)
        self._name = name
        self._port = next(port["nodePort"] for port in service["spec"]["ports"] if port["protocol"] == "UDP")
        self._health_port = service["spec"].get("healthCheckNodePort", 10256)
        self._check()

    def __enter__(self):
        threading.Thread(target=self._keep_checking, daemon=True).start()
        return super().__enter__()

    def _keep_checking(self):
        while not self._stopped.wait(self.CHECK_INTERVAL):
            self._check()

    def _check(self):
        self._healthy = [node for node in NODES if works(get, node, self._health_port, "balancer", "/healthz")]

    def _choose(self):
        if not (healthy := self._healthy):
            raise Failed("no node passes the health check")
        return random.choice(healthy)

    def _send(self, node):
        resolve(self._name, NODES[node], self._port)


class Routed(Stream):
    """DNS queries to a Service's cluster IP, which one node's kube-proxy spreads as it does for that node's pods."""

    def __init__(self, name, service, via):
        super().__init__(f"queries for {name} at the cluster IP", QUERY_RATE)
        self._name, self._address, self._via = name, service["spec"]["clusterIP"], via
        ip(f"route replace {self._address} via {NODES[via]}")

    def _choose(self):
        return self._via

    def _send(self, _):
        resolve(self._name, self._address)
