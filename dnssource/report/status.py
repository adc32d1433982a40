"""The state of a running instance in a few lines."""

from collections import defaultdict
from datetime import UTC, datetime

from dnssource import __version__
from dnssource.derive.catalog import Catalog
from dnssource.derive.marks import DELETED, Cause
from dnssource.publish.publisher import Publisher
from dnssource.report.views import Status, WatchView, WithheldGroup

_CONTROL_PLANE = frozenset(("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"))


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if seconds else ""


def marked_nodes(catalog: Catalog) -> dict[str, tuple[Cause, ...]]:
    """With the deleted nodes that are still remembered."""
    inventory = catalog.inventory
    return {name: (DELETED,) for name in inventory.deleted.values() if name not in inventory.nodes} | inventory.causes


def falling_back(publisher: Publisher) -> list[str]:
    decisions = publisher.engine.catalog.names.decisions.values()
    return sorted({d.slot.name for d in decisions if d.falling_back and not publisher.claims.overrules(d)})


def status(publisher: Publisher) -> Status:
    """Holds no age or clock, so that the same state gives the same text."""
    engine = publisher.engine
    return Status(
        version=__version__,
        ready=engine.ready.is_set(),
        watches=[WatchView(w.resource, w.listed, w.objects, w.error) for w in engine.feed.watches()],
        backend=publisher.backend,
        backend_error=publisher.error,
        last_sync=timestamp(publisher.last_sync),
        pending=publisher.pending,
        nodes=len(engine.catalog.inventory.nodes),
        records=len(engine.catalog.derived()),
        withheld=_groups(engine.catalog),
        falling_back=falling_back(publisher),
        problems=engine.problems(),
    )


def _groups(catalog: Catalog) -> list[WithheldGroup]:
    """By worst mark. Control-plane nodes come first, and so do the groups that have one."""

    def is_worker(name: str) -> bool:
        node = catalog.inventory.nodes.get(name)
        return not node or _CONTROL_PLANE.isdisjoint(node.labels)

    groups = defaultdict(list)
    for name, causes in sorted(marked_nodes(catalog).items(), key=lambda item: (is_worker(item[0]), item[0])):
        groups[causes[0].mark.name].append(name)
    ordered = sorted(groups.items(), key=lambda group: (is_worker(group[1][0]), group[0]))
    return [WithheldGroup(reason, nodes) for reason, nodes in ordered]
