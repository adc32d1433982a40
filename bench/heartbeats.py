"""Node heartbeats: the status patch with which a kubelet says that nothing has changed.

`Heartbeats` sends them from a process of its own, so that they never hold the interpreter lock of one that is timing.
"""

import itertools
import os
import sys
import threading
import time
from pathlib import Path

from bench.measure import sleep_until
from tests.lab.api import STRATEGIC, Api, path
from tests.lab.kube import Kube
from tests.lab.process import Process

SENDERS = 4  # requests in flight: more only lengthen the queue of an API server that cannot keep up

_seconds = itertools.count(int(time.time()))  # a new stamp every time, since a patch that changes nothing is dropped


def beat(api: Api, node: str) -> None:
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(next(_seconds)))
    status = {"conditions": [{"type": "Ready", "lastHeartbeatTime": stamp}]}
    api.request("PATCH", path("node", node) + "/status", {"status": status}, content_type=STRATEGIC)


class Heartbeats(Process):
    """Goes round the nodes at `rate` a second, or as fast as the API server allows."""

    def __init__(self, kube: Kube, rate: int, nodes: list[str]) -> None:
        command = sys.executable, "-m", __name__, kube.url, kube.ca_file, rate, *nodes
        super().__init__("heartbeats", *command, env={"TOKEN": kube.tokens["admin"]})

    def ready(self) -> bool:
        return self.sent > 0

    @property
    def sent(self) -> int:
        return self.log_file.stat().st_size  # it writes a byte for each


def main() -> None:
    url, ca_file, rate, *nodes = sys.argv[1:]
    api, began, turns = Api(url, Path(ca_file), os.environ["TOKEN"]), time.monotonic(), itertools.count()

    def send() -> None:
        for turn in turns:
            sleep_until(began + turn / int(rate))
            beat(api, nodes[turn % len(nodes)])
            os.write(sys.stdout.fileno(), b".")

    for _ in range(SENDERS):
        threading.Thread(target=send).start()


if __name__ == "__main__":
    main()
