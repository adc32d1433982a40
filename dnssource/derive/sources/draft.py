"""What the Service and Node sources have in common: the filters, the names and the contributions."""

from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from dnssource.derive.contribution import Choice, Contribution, Derivation, Offer, Terms
from dnssource.derive.health.checks import health_of
from dnssource.derive.inventory import Inventory
from dnssource.derive.rules import ANNOTATION_PREFIXES, LEGACY_PREFIX, Naming
from dnssource.derive.select.marks import Health, Viewpoint
from dnssource.derive.sources.annotations import Annotations, GivenTargets, split_list
from dnssource.derive.sources.ignored import CONTROLLER, Ignored, ignored_in
from dnssource.model.errors import quote
from dnssource.model.names import parse_name
from dnssource.model.objects import Node, PodQuery, Service
from dnssource.template import Template

_OUTSIDE = "outside --domain-filter or --regex-domain-filter, or is excluded"


class Draft:
    """Collects the names, contributions and problems of one Service or Node. `finish` makes its Derivation."""

    def __init__(self, source: Node | Service, inventory: Inventory) -> None:
        self._source = _with_legacy_copies(source, inventory.rules.naming)
        self.inventory = inventory
        self.rules = inventory.rules
        self.annotations = Annotations(source, self.rules)
        self.annotations.report_unknown()
        self.reads: set[Hashable] = set()
        self.note = ""
        self.pods: tuple[PodQuery, ...] = ()
        self.pods_unknown = self.pods_behind = False
        self.ignored: list[Ignored] = []
        self.addressless: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        self._names: list[str] = []
        self._contributions: list[Contribution] = []

    def exclusion(self) -> str:
        """Why the filters give the object no name. Empty if it passes them."""
        naming, kind = self.rules.naming, self._source.ref.kind
        if kind not in naming.sources:
            return f"--source does not include {kind}"
        if not naming.label_filter.matches(self._source.labels):
            return "it does not match --label-filter"
        if not naming.annotation_filter.matches(self._source.annotations):
            return "it does not match --annotation-filter"
        if (controller := self.annotations.exact("controller")) not in (None, CONTROLLER):
            return f"its controller annotation is {quote(controller)}, not {CONTROLLER}"
        return ""

    def find_ignored(self) -> None:
        """Notes the annotations under a prefix that is not read. Call it once the object has passed the filters."""
        naming = self.rules.naming
        unused = ("hostname", "internal-hostname") if naming.ignore_hostname_annotation else ()
        found = ignored_in(self._source.annotations, naming.annotation_prefixes)
        self.ignored = [each for each in found if each.name not in unused]

    def render(self, templates: Iterable[Template]) -> list[str]:
        texts = self.annotations.usable(templates, lambda template: template.render(self._source), "BadName")
        return self.valid(name for text in texts for name in split_list(text))

    def valid(self, texts: Iterable[str]) -> list[str]:
        return self.annotations.usable(texts, parse_name, "BadName")

    def managed(self, names: Iterable[str]) -> list[str]:
        kept = []
        for name in dict.fromkeys(names):
            self._names.append(name)
            if self.rules.naming.domains.matches(name):
                kept.append(name)
            else:
                self.note = f"{name} is {_OUTSIDE}"
                self.left_out[name] = f"it is {_OUTSIDE}"
        return kept

    def add_targets(
        self,
        names: list[str],
        terms: Terms,
        origin: str,
        targets: GivenTargets,
        view: Viewpoint,
        choice: Choice | None = None,
    ) -> None:
        # With `access`, the net filters judge what the addresses turn into.
        turns = choice and choice.public is not None
        addresses = targets.addresses if turns else self.rules.addressing.allowed(targets.addresses)
        offers = (Offer.of(view, loose=addresses, choice=choice),)
        origin += f" ({choice})" if choice else ""
        for name in names:
            hosts = self.hosts_offer(view, tuple(host for host in targets.names if host != name), choice)
            self.add(
                Contribution(name, terms, origin, offers, targets.names, follows_pods=bool(view.local), hosts=hosts)
            )

    def hosts_offer(self, view: Viewpoint, hosts: tuple[str, ...], choice: Choice | None) -> Offer | None:
        """None unless one of the host names is a node's."""
        self.reads.update(hosts)
        return Offer.of_hosts(view, loose=hosts, choice=choice) if any(map(self.inventory.is_node, hosts)) else None

    def add(self, contribution: Contribution) -> None:
        offers, cnames = tuple(offer for offer in contribution.offers if offer.types), contribution.cnames
        if contribution.name in cnames:
            cnames = tuple(target for target in cnames if target != contribution.name)
            self.note = f"{contribution.name} would be a CNAME to itself, so that target is dropped"
            self.annotations.report("BadTarget", self.note)
        if offers or cnames or contribution.srv:
            # A name that means one node or pod has no other member to send its traffic to.
            health = (
                self._health(contribution.name) if (offers or contribution.hosts) and not contribution.own else None
            )
            self._contributions.append(replace(contribution, offers=offers, cnames=cnames, health=health))
        elif contribution.cnames:
            self.addressless[contribution.name] = "its only target is its own name"
        else:
            filtered = self.rules.addressing.nets or self.rules.addressing.excluded_nets
            why = f"no target from {contribution.origin}" + (" within the net filters" if filtered else "")
            self.addressless[contribution.name] = why
            self.note = self.note or f"{contribution.name} has {why}"

    def finish(self, note: str = "") -> Derivation:
        problems, read = self.annotations.problems, self.rules.naming.annotation_prefixes[0]
        # Under a prefix of the user's own, an object that has no name here is another external-dns's.
        if self.ignored and (self._names or read in ANNOTATION_PREFIXES):
            problems += (each.problem(self.annotations.resource, read) for each in self.ignored)
        return Derivation(
            tuple(self._contributions),
            tuple(dict.fromkeys(problems)),
            tuple(self._names),
            note or self.note,
            tuple(self.reads),
            self.pods,
            self.pods_unknown,
            self.pods_behind,
            tuple(self.ignored),
            tuple(self.addressless.items()),
            tuple(self.left_out.items()),
        )

    def _health(self, name: str) -> Health | None:
        service = self._source if isinstance(self._source, Service) else None
        return health_of(name, self.annotations, self.rules.checking, service)


def _with_legacy_copies(source: Node | Service, naming: Naming) -> Node | Service:
    """The object as the annotation filter and the templates see it."""
    if not naming.copy_legacy_annotations:
        return source
    copies = {
        naming.annotation_prefixes[0] + key.removeprefix(LEGACY_PREFIX): value
        for key, value in source.annotations.items()
        if key.startswith(LEGACY_PREFIX)
    }
    return replace(source, annotations=copies | source.annotations)
