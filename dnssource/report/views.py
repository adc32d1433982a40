"""The JSON of the status routes and of `-o json`. It is public: add fields, and never change one."""

from enum import StrEnum

from msgspec import Struct

from dnssource.derive.select.decision import MemberVerdict
from dnssource.desired.peers import Contact
from dnssource.model.errors import Problem
from dnssource.model.probe import ProbeState
from dnssource.model.record import Record


class JsonView(Struct, frozen=True, rename="camel"):
    pass


class CauseView(JsonView, frozen=True):
    mark: str
    detail: str


class ProbeView(JsonView, frozen=True):
    url: str
    host: str  # empty for TCP
    node: str
    state: ProbeState
    since: str  # RFC 3339; empty before the first attempt
    last: str  # what came of the latest attempt


class MemberView(JsonView, frozen=True):
    node: str  # empty for an address that is on no node
    zone: str
    addresses: tuple[str, ...]
    verdict: MemberVerdict
    causes: list[CauseView]
    probes: list[ProbeView] = []
    spare: bool = False
    hosts: tuple[str, ...] = ()  # in place of `addresses`, where the name is a CNAME
    probe_ignored: bool = False  # it fails its probe, and is not withheld for that because too many do
    still_in_dns: bool = False  # it is withheld, but DNS has not been seen without it


class SourceView(JsonView, frozen=True):
    resource: str
    origin: str


class NameView(JsonView, frozen=True):
    name: str
    set_identifier: str
    sources: list[SourceView]  # like `records`, left empty where a node is explained
    records: tuple[Record, ...]
    size: int
    floor: int
    cap: int
    own: bool
    falling_back: bool
    overruled: bool
    members: list[MemberView]
    probes_ignored: bool = False
    held_by: str = ""  # who has the name, where this is overruled
    on_spares: bool = False
    unprobed: str = ""  # that no probe checks it, and how to add one


class OfferState(StrEnum):
    SERVING = "serving"
    STANDBY = "standby"  # it offers members, and other sites' serve
    EMPTY = "empty"
    SILENT = "silent"  # its last offer is shown, and not served


class OfferView(JsonView, frozen=True):
    """One site's part in one name."""

    site: str
    own: bool
    state: OfferState
    last_heard: str  # RFC 3339; empty for this site
    priority: int
    offered: int  # members
    served: int
    members: list[MemberView]  # empty for this site, whose members are in the NameView


class AnswerView(JsonView, frozen=True):
    name: str
    records: tuple[Record, ...]  # that DNS answers with
    sites: list[OfferView]


class Effect(JsonView, frozen=True):
    name: str
    set_identifier: str
    removed: list[str]
    added: list[str]
    falls_back: bool
    on_spares: bool = False
    sites: list[str] = []  # that would serve the name, if they are others than now


class RecordState(JsonView, frozen=True):
    targets: list[str]
    ttl: int  # 0 is unset
    properties: dict[str, str]


class DifferenceView(JsonView, frozen=True):
    name: str
    type: str
    set_identifier: str
    resource: str
    old: RecordState | None
    new: RecordState | None
    by: str  # push, sync or none
    note: str
    zones: tuple[str, ...] = ()  # that a write would reach, where the backend has several: a pin, or their names


class Plan(JsonView, frozen=True):
    dry_run: bool
    last_sync: str  # RFC 3339; empty before the first
    changes: list[DifferenceView]
    faults: list[str] = []  # what `plan --check` fails on
    omitted: int = 0  # changes that will never be written, unless those were asked for
    problems: list[Problem] = []


class Explanation(JsonView, frozen=True):
    subject: str
    notes: list[str]
    names: list[NameView]
    problems: list[Problem]
    causes: list[CauseView] = []
    cordon: str = ""  # the nodes whose cordon is supposed, split by commas
    effects: list[Effect] = []
    differences: list[DifferenceView] = []  # where DNS does not hold what `names` say
    troubles: list[str] = []  # of its names, each a sentence
    answers: list[AnswerView] = []  # with --peer. `names` then tell what this site offers


class WatchView(JsonView, frozen=True):
    resource: str
    listed: bool
    objects: int
    error: str


class WithheldGroup(JsonView, frozen=True):
    reason: str
    nodes: list[str]


class ProbesStatus(JsonView, frozen=True):
    passing: int
    failing: int
    unknown: int
    slowed: bool  # by the bound on the rate
    published_interval: float  # seconds between the attempts of a published member's probe
    other_interval: float
    ignored_in: list[str]  # the names in which so many fail that none counts
    troubled: list[ProbeView]  # the first of those that fail, or that we cannot make


class HeldNode(JsonView, frozen=True):
    node: str
    name: str  # the one that holds it longest; empty where it is about no name in particular
    reason: str
    remaining: int  # seconds; an estimate, while DNS still serves the node


class HoldsView(JsonView, frozen=True):
    max_hold: float
    held: list[HeldNode]
    outlasting: list[str]  # names whose TTL and lag exceed `max_hold`, or the 90 s that an autoscaler allows
    error: str


class LeaseView(JsonView, frozen=True):
    name: str
    holder: str  # empty if this replica knows of none
    held: bool  # by this replica
    error: str


class EmptyName(JsonView, frozen=True):
    name: str
    resource: str
    message: str


class PeerView(JsonView, frozen=True):
    name: str
    address: str
    contact: Contact
    last_heard: str  # RFC 3339; empty before the first time
    error: str  # why the latest fetch has failed
    serves: int  # names


class SitesStatus(JsonView, frozen=True):
    name: str  # this site's
    serves: int  # names
    peers: list[PeerView]
    failed_over: list[str]
    nothing_to_offer: list[str]  # the names that other sites serve, and this one could not

    def silent(self) -> list[str]:
        return [peer.name for peer in self.peers if peer.contact is Contact.SILENT]


class Status(JsonView, frozen=True):
    version: str
    ready: bool
    watches: list[WatchView]
    backend: str
    backend_error: str
    last_sync: str  # RFC 3339; empty before the first
    pending: int
    nodes: int
    records: int
    withheld: list[WithheldGroup]
    falling_back: list[str]
    problems: list[Problem]
    dry_run: bool = False
    faults: list[str] = []
    still_served: list[str] = []  # those of `withheld` that a floor or a toleration keeps in some name
    probes: ProbesStatus | None = None  # None where no name has one
    holds: HoldsView | None = None  # None unless drains are held
    lease: LeaseView | None = None  # None without --lease
    on_spares: list[str] = []
    no_address: list[EmptyName] = []
    lost_a_node: int = 0  # names from which a node that would serve is withheld
    sites: SitesStatus | None = None  # None without --peer


class ObstacleView(JsonView, frozen=True):
    name: str  # empty where it is about no name in particular
    reason: str


class Drain(JsonView, frozen=True):
    node: str
    drained: bool
    holds: list[ObstacleView]
    ttl: int  # the longest that still matters to this node
    remaining: float  # seconds until no cache can have it, if nothing holds it
    addresses: list[str] = []
    hosts: list[str] = []  # by which a CNAME can lead to it


class DrainList(JsonView, frozen=True):
    """What `wait-drained` gives for several nodes, or for a selector."""

    drained: bool
    nodes: list[Drain]


class NodeList(JsonView, frozen=True):
    nodes: list[str]
