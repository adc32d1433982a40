"""What we know of the annotations on the objects that records' `resource` labels name."""

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from dnssource.derive.rules import Naming
from dnssource.model.annotated import ANNOTATED_KINDS, GATEWAY, Annotated, AnnotationQuery, QueryState, relevant
from dnssource.model.errors import Problem, quote
from dnssource.model.objects import Ref, Service
from dnssource.model.own_annotations import unknown_annotations
from dnssource.model.properties import mapped
from dnssource.model.record import Key, Property


class WhyUnknown(Enum):
    LISTING = auto()  # the first list of its kind has not ended
    UNREADABLE = auto()  # not permitted, outside --namespace, or the watch has never worked
    NOT_FOUND = auto()  # deleted, or so new that external-dns has seen it first
    OTHER_KIND = auto()  # such as a Gloo Proxy
    NO_OBJECT = auto()  # the record has no `resource` label, or a Node's, which gives no properties


class Unread(Struct, frozen=True):
    why: WhyUnknown
    reason: str  # for people


class AnnotatedObjects(NamedTuple):
    naming: Naming
    services: Mapping[Ref, Service]  # those that we derive from
    others: Mapping[Ref, Annotated]
    queries: Mapping[AnnotationQuery, QueryState | None]  # all that are wanted; None until one has listed or failed

    @property
    def answered(self) -> bool:
        return None not in self.queries.values()

    def last_known(self, ref: Ref) -> Annotated | None:
        """Even where we may no longer read it."""
        if service := self.services.get(ref):
            return Annotated(ref, service.uid, relevant(service.annotations, self.naming.known_prefixes))
        return self.others.get(ref)

    def all(self) -> Iterator[Annotated]:
        return filter(None, map(self.last_known, self.services.keys() | self.others.keys()))

    def lineage(self, ref: Ref) -> list[Annotated]:
        """An object, then its parents and theirs, as far as they are known."""
        found = [first] if (first := self.last_known(ref)) else []
        for item in found:  # grows as parents are found
            found += (parent for parent in map(self.others.get, item.parents) if parent and parent not in found)
        return found

    def properties(self, resource: str, key: Key | None = None) -> tuple[Property, ...] | Unread:
        """What a record's `resource` asks of the provider for it."""
        ref = Ref.parse(resource)
        if isinstance(query := self.query(ref), Unread):
            return query
        if query:
            if not (listing := self.queries.get(query)):
                return Unread(WhyUnknown.LISTING, f"the annotations of {ref} have not been read yet")
            if not listing.known:
                return Unread(WhyUnknown.UNREADABLE, f"the annotations of {ref} cannot be read: {listing.error}")
        if ref.kind == "crd" and ref in self.others:
            return self.others[ref].properties.get(key, ()) if key else ()
        if found := self.services.get(ref) or self.others.get(ref):
            return mapped(found.annotations, self.naming.annotation_prefixes)
        return Unread(WhyUnknown.NOT_FOUND, f"{ref} is not in the cluster")

    def query(self, ref: Ref) -> AnnotationQuery | Unread | None:
        """The watch that brings an object. None where the watch of the Services that we derive from tells all."""
        naming = self.naming
        if ref.kind in ("", "node"):
            return Unread(WhyUnknown.NO_OBJECT, "dnssource finds no provider annotations without a Service or the like")
        if ref.kind not in ANNOTATED_KINDS:
            return Unread(WhyUnknown.OTHER_KIND, f"dnssource does not read the annotations of {quote(str(ref))}")
        if ref in self.services:
            return None
        # A route's Gateway is often in another namespace.
        if naming.namespaces and ref.namespace not in naming.namespaces and ref.kind != GATEWAY:
            return Unread(WhyUnknown.UNREADABLE, f"{ref} is outside --namespace")
        is_filtered = str(naming.label_filter) or naming.service_types
        if ref.kind == "service" and "service" in naming.sources and not is_filtered:
            return None
        return AnnotationQuery(ref.kind, ref.namespace if naming.namespaces else "", naming.known_prefixes)


class AnnotationWatches:
    """Decides which kinds are watched, and keeps their objects. A kind that was wanted once stays so."""

    def __init__(self, naming: Naming, services: Mapping[Ref, Service]) -> None:
        self._others: dict[Ref, Annotated] = {}
        self._queries: dict[AnnotationQuery, QueryState | None] = {}
        self._needed: set[AnnotationQuery] = set()  # those whose failure is a problem
        self._unknown: dict[Ref, list[Problem]] = {}  # of the objects that have unknown annotations
        self.live = AnnotatedObjects(naming, services, self._others, self._queries)
        self.changed = True  # since the last `copy`

    def want(self, ref: Ref, *, quiet: bool = False) -> None:
        """`quiet` is for an object that we may lack the right to, as when its source has been dropped."""
        if isinstance(query := self.live.query(ref), AnnotationQuery):
            self.changed |= query not in self._queries
            self._queries.setdefault(query)
            self._needed.update(() if quiet else [query])

    def put(
        self, query: AnnotationQuery, listing: QueryState, changed: Iterable[Annotated], deleted: Iterable[Ref]
    ) -> None:
        self._queries[query], self.changed = listing, True
        for ref in deleted:
            del self._others[ref]
            self._unknown.pop(ref, None)
        for item in changed:
            self._others[item.ref] = item
            self._unknown.pop(item.ref, None)
            if unknown := unknown_annotations(item.ref, item.annotations, self.live.naming.filtered_keys):
                self._unknown[item.ref] = unknown
            for parent in item.parents:
                # external-dns reads ListenerSets only under a flag of its own.
                self.want(parent, quiet=query not in self._needed or parent.kind == "listenerset")

    def copy(self) -> AnnotatedObjects:
        self.changed = False
        return AnnotatedObjects(self.live.naming, dict(self.live.services), dict(self._others), dict(self._queries))

    def problems(self) -> set[Problem]:
        failing = ((query, self._queries[query]) for query in self._needed)
        found = {_failure(query, listing) for query, listing in failing if listing and listing.error}
        return found.union(*self._unknown.values())


def _failure(query: AnnotationQuery, listing: QueryState) -> Problem:
    effect = "are not followed for now" if listing.known else "are not read"
    message = f"the annotations of {ANNOTATED_KINDS[query.kind].name} objects {effect}: {listing.error}"
    return Problem(query.kind, "AnnotationsUnread", message)
