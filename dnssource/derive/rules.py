"""The settings that decisions depend on."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_address

from msgspec import Struct

from dnssource.model.duration import parse_duration
from dnssource.model.errors import quote
from dnssource.model.names import LABEL_NAME, DomainFilter
from dnssource.model.objects import Ref
from dnssource.model.probe import Check
from dnssource.model.record import MAX_TTL
from dnssource.model.selector import Selector, TaintPattern
from dnssource.template import Template

LEGACY_PREFIX = "external-dns.alpha.kubernetes.io/"
ANNOTATION_PREFIXES = ("external-dns.kubernetes.io/", LEGACY_PREFIX)
DEFAULT_CAP = 100  # the most that BIND accepts in one record set
DEFAULT_SPREAD_KEY = "topology.kubernetes.io/zone"


class Floor(Struct, frozen=True):
    amount: int = 1
    percent: bool = False

    @classmethod
    def parse(cls, text: str) -> "Floor":
        match = re.fullmatch(r"([0-9]{1,9}) ?(%?)", text)
        if not match or (match[2] and int(match[1]) > 100):
            raise ValueError(f"{quote(text)} is not a whole number or a percentage from 0% to 100%")
        return cls(int(match[1]), bool(match[2]))

    def of(self, members: int) -> int:
        return -(-self.amount * members // 100) if self.percent else self.amount


def parse_cap(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(f"{quote(text)} is not a whole number (0 is no cap)")
    return int(text)


def parse_priority(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(f"{quote(text)} is not a whole number from 0")
    return int(text)


def parse_ttl(text: str) -> int:
    ttl = int(parse_duration(text))
    if not 1 <= ttl <= MAX_TTL:
        raise ValueError(f"{quote(text)} is not between 1 and {MAX_TTL} seconds")
    return ttl


def parse_service(text: str) -> Ref | None:
    """None for `none`."""
    if text == "none":
        return None
    if not (match := re.fullmatch(f"({LABEL_NAME})/({LABEL_NAME})", text)):
        raise ValueError(f"{quote(text)} is not a Service's NAMESPACE/NAME, or none")
    return Ref("service", match[1], match[2])


class Naming(Struct, frozen=True):
    """Which objects get which names. An empty filter lets everything through."""

    sources: tuple[str, ...] = ("service",)
    namespaces: tuple[str, ...] = ()
    service_types: tuple[str, ...] = ()
    label_filter: Selector = Selector()
    annotation_filter: Selector = Selector()
    annotation_prefixes: tuple[str, ...] = ANNOTATION_PREFIXES
    copy_legacy_annotations: bool = False
    domains: DomainFilter = DomainFilter()
    templates: tuple[Template, ...] = ()
    node_templates: tuple[Template, ...] = ()
    combine_template: bool = False
    ignore_hostname_annotation: bool = False
    holds_guesses: bool = False  # an object with an ignored annotation that decides its records keeps those it had

    @property
    def external_dns_prefixes(self) -> tuple[str, ...]:
        """Given no prefix, dnssource reads both standard ones, and external-dns only the first."""
        defaulted = self.annotation_prefixes == ANNOTATION_PREFIXES and not self.copy_legacy_annotations
        return self.annotation_prefixes[:1] if defaulted else self.annotation_prefixes

    @property
    def filtered_keys(self) -> list[str]:
        """The annotations that --annotation-filter reads. Users name them, under any prefix."""
        return [each.key for each in self.annotation_filter.requirements]

    @property
    def known_prefixes(self) -> tuple[str, ...]:
        """Those that are read, then the standard ones that are not."""
        return tuple(dict.fromkeys((*self.annotation_prefixes, *ANNOTATION_PREFIXES)))


class Addressing(Struct, frozen=True):
    """What those names point at."""

    node_selector: Selector = Selector()
    publish_internal_services: bool = False
    publish_host_ip: bool = False
    publish_not_ready: bool = False
    expose_internal_ipv6: bool = False
    nets: tuple[IPv4Network | IPv6Network, ...] = ()
    excluded_nets: tuple[IPv4Network | IPv6Network, ...] = ()
    default_ttl: int = 0

    def allowed(self, addresses: tuple[str, ...]) -> tuple[str, ...]:
        if not self.nets and not self.excluded_nets:
            return addresses
        return tuple(address for address in addresses if self._allows(address))

    def _allows(self, text: str) -> bool:
        address = ip_address(text)
        included = not self.nets or any(address in net for net in self.nets)
        return included and not any(address in net for net in self.excluded_nets)


class Withholding(Struct, frozen=True):
    """Which nodes a name lists."""

    exclude_unschedulable: bool = True
    exclude_taints: tuple[TaintPattern, ...] = ()
    ignore_exclude_label: bool = False
    rejoin_delay: float = 0
    floor: Floor = Floor()
    cap: int = DEFAULT_CAP
    most_targets: int = 0  # that the provider takes in one record set, whatever an annotation asks for
    spread_key: str = DEFAULT_SPREAD_KEY

    def within_limit(self, cap: int) -> int:
        return min(filter(None, (cap, self.most_targets)), default=0)


class Checking(Struct, frozen=True):
    """Health, for names whose objects ask for none. Each flag is a domain, empty for all names, and its value."""

    probes: tuple[tuple[str, Check | None], ...] = ()
    endpoints_from: tuple[tuple[str, Ref | None], ...] = ()
    probe_annotations: bool = True


class Rules(Struct, frozen=True):
    naming: Naming = Naming()
    addressing: Addressing = Addressing()
    withholding: Withholding = Withholding()
    checking: Checking = Checking()
