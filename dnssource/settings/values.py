"""Parsers for the kinds of value that only settings have."""

import re
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import TypeVar
from urllib.parse import urlsplit

from dnssource.derive.rules import parse_ttl
from dnssource.model.duration import parse_duration
from dnssource.model.errors import quote
from dnssource.model.names import LABEL_NAME, SUBDOMAIN_NAME, HostPort, parse_address, parse_name
from dnssource.model.objects import Ref
from dnssource.model.selector import KEY
from dnssource.model.sources import SOURCES

_T = TypeVar("_T")
_DNS_PORT = 53
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"{quote(text)} is not true or false")
    return _BOOLEANS[text.lower()]


def one_of(*choices: str, **aliases: str) -> Callable[[str], str]:
    known = {choice.lower(): choice for choice in choices} | aliases

    def parse(text: str) -> str:
        if text.lower() not in known:
            raise ValueError(f"{quote(text)} is not one of {', '.join(choices)}")
        return known[text.lower()]

    return parse


def matching(pattern: str, what: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{quote(text)} is not {what}")
        return text

    return parse


namespace = matching(LABEL_NAME, "a namespace")
label_key = matching(KEY, "a label key")
annotation_prefix = matching(r"[a-z0-9.-]+/", "a prefix that ends in a slash, such as example.org/")


def host_name(text: str) -> str:
    if "*" in text:
        raise ValueError(f"{quote(text)} is a wildcard")
    return parse_name(text)


def domain(text: str) -> str:
    return "." + host_name(text[1:]) if text.startswith(".") else parse_name(text)


def by_domain(parse: Callable[[str], _T]) -> Callable[[str], tuple[str, _T]]:
    """For [DOMAIN=]VALUE. The domain is empty where none is given."""

    def parse_pair(text: str) -> tuple[str, _T]:
        match = re.fullmatch(r"([^=:/]+)=(.*)", text, re.DOTALL)  # a later = belongs to the value
        return (domain(match[1].strip()), parse(match[2].strip())) if match else ("", parse(text))

    return parse_pair


def count(text: str) -> int:
    return int(matching(r"[1-9][0-9]{0,5}", "a whole number from 1 to 999999")(text))


def source(text: str) -> str:
    if text.lower() in SOURCES - {"service", "node", "empty"}:
        raise ValueError(
            f"{quote(text)} is a source that only external-dns has; keep it there, and dnssource withholds nodes "
            "from its records"
        )
    return one_of("service", "node", "none", empty="none")(text)


def ttl_or_unset(text: str) -> int:
    return parse_ttl(text) if parse_duration(text) >= 1 else 0


def network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text, strict=False)
    except ValueError:
        raise ValueError(f"{quote(text)} is not a network such as 192.0.2.0/24") from None


def peer(text: str) -> HostPort:
    address = HostPort.parse(text)
    if not address.host or not address.port:
        raise ValueError(f"{quote(text)} is not HOST:PORT")
    return address


def name_server(text: str) -> HostPort:
    """As `peer`, with port 53 where none is given."""
    try:
        if text.count(":") > 1 and "[" not in text:
            return HostPort(parse_address(text), _DNS_PORT)
        return peer(text if ":" in text.rpartition("]")[2] else f"{text}:{_DNS_PORT}")
    except ValueError:
        raise ValueError(f"{quote(text)} is not HOST or HOST:PORT") from None


def time_limit(text: str) -> float:
    if not (seconds := parse_duration(text)):
        raise ValueError("it must be longer than 0s")
    return seconds


def url(text: str) -> str:
    """The message does not repeat it, since it may hold a password."""
    with suppress(ValueError):
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return text.rstrip("/")
    raise ValueError("it is not an http:// or https:// URL")


def site_name(text: str) -> str:
    return matching(LABEL_NAME, "a site's name: up to 63 lower-case letters, digits and dashes")(text)


def site_peer(text: str) -> tuple[str, HostPort]:
    name, found, address = text.partition("=")
    if not found:
        raise ValueError(f"{quote(text)} is not NAME=HOST:PORT")
    return site_name(name.strip()), name_server(address.strip())


def object_name(text: str) -> str:
    return matching(SUBDOMAIN_NAME, "the name of a Kubernetes object")(text)


def lease(text: str) -> Ref:
    scope, _, name = text.partition("/")
    if not re.fullmatch(SUBDOMAIN_NAME, name):
        raise ValueError(f"{quote(text)} is not a Lease's NAMESPACE/NAME")
    return Ref("lease", namespace(scope), name)


def release(text: str) -> str:
    if not re.fullmatch(f"({LABEL_NAME}/)?{SUBDOMAIN_NAME}", text):
        raise ValueError(f"{quote(text)} is not NAME or NAMESPACE/NAME")
    return text
