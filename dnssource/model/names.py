"""DNS names and IP addresses in their one spelling."""

import ipaddress
import re
import socket

import idna
from msgspec import Struct

from dnssource.model.errors import quote

_LABEL = r"(?!-)[a-z0-9_-]{1,63}(?<!-)"
_NAME = re.compile(rf"(\*\.)?({_LABEL}\.)*{_LABEL}")
_MAX_NAME = 253


def fold(name: str) -> str:
    """Lower case, in ASCII where possible, without a final dot. Never fails."""
    name = name.lower().removesuffix(".")
    if name.isascii():
        return name
    try:
        return ".".join(part if part.isascii() else idna.encode(part, uts46=True).decode() for part in name.split("."))
    except UnicodeError:
        return name


def parse_name(text: str) -> str:
    """A host name or wildcard, folded."""
    name = fold(text)
    if len(name) > _MAX_NAME or not _NAME.fullmatch(name):
        raise ValueError(f"{quote(text)} is not a valid DNS name")
    return name


def parse_address(text: str) -> str:
    try:
        if ":" not in text:
            return socket.inet_ntoa(socket.inet_pton(socket.AF_INET, text))
        address = ipaddress.IPv6Address(socket.inet_pton(socket.AF_INET6, text))
    except (OSError, ValueError):
        raise ValueError(f"{quote(text)} is not an IP address") from None
    return str(address.ipv4_mapped or address)


def address_type(address: str) -> str:
    return "AAAA" if ":" in address else "A"


def is_within(name: str, domain: str) -> bool:
    """As in external-dns, a domain with a leading dot covers only what lies below it."""
    return name.endswith(domain) if domain.startswith(".") else name == domain or name.endswith("." + domain)


class DomainFilter(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """The names that a provider manages, in the form of the webhook's `GET /`."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    regex_include: str = ""
    regex_exclude: str = ""

    def matches(self, name: str) -> bool:
        if self.regex_include or self.regex_exclude:
            excluded = self.regex_exclude and re.search(self.regex_exclude, name)
            return not excluded and bool(re.search(self.regex_include, name))
        if self.exclude and any(is_within(name, domain) for domain in self.exclude):
            return False
        return not self.include or any(is_within(name, domain) for domain in self.include)

    def without(self, domains: tuple[str, ...]) -> "DomainFilter":
        """external-dns takes lists or regular expressions, never both."""
        if not self.regex_include and not self.regex_exclude:
            return DomainFilter(self.include, self.exclude + domains)
        patterns = (("" if domain.startswith(".") else r"(^|\.)") + re.escape(domain) + "$" for domain in domains)
        return DomainFilter((), (), self.regex_include, "|".join(filter(None, (self.regex_exclude, *patterns))))


class HostPort(Struct, frozen=True):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "HostPort":
        """`HOST:PORT` or `[IPV6]:PORT`. As in Go programs, `:PORT` is every interface."""
        match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):(\d{1,5})", text, re.ASCII)
        if not match or int(match[3]) > 65535:
            raise ValueError(f"{quote(text)} is not HOST:PORT")
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
