"""TSIG (RFC 8945): signs messages, checks a query's signature, and reads the key from its file."""

import base64
import re
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import dns.exception
import dns.message
import dns.name
import dns.rcode
import dns.rdataclass
import dns.rdatatype
import dns.tsig
from dns.rdtypes.ANY.TSIG import TSIG

from dnssource.dns.wire.message import HEADER
from dnssource.model.errors import UsageError, quote

FUDGE = 300  # seconds that clocks may differ, as RFC 8945 recommends
_MAX_KEY_FILE = 16 * 1024  # characters. A key takes about a hundred.
_ALGORITHMS = ("hmac-md5", "hmac-sha1", "hmac-sha224", "hmac-sha256", "hmac-sha384", "hmac-sha512")
# Base64 can hold `//`, so strings and words are taken whole before a comment can start in them.
_TOKEN = re.compile(r'\s+|(?:#|//)[^\n]*|/\*.*?\*/|("[^"]*"|[{};]|(?:(?!/\*)[^\s{};"#])+)|(.)', re.DOTALL)
_FORM = 'expected key "NAME" { algorithm ALGORITHM; secret "BASE64"; };'


class Signer:
    """Signs a request, a reply, or the messages of one transfer in turn (RFC 8945)."""

    def __init__(self, key: dns.tsig.Key, request_mac: bytes = b"") -> None:
        self.mac = b""
        self._key = key
        self._request_mac = request_mac
        self._context: Any = None

    def sign(self, message: bytes, bad_time: int | None = None) -> bytes:
        """`bad_time` is the time of a request that is too far from ours. The reply then gives both."""
        now, error, other = int(time.time()), dns.rcode.NOERROR, b""
        if bad_time is not None:
            now, error, other = bad_time, dns.rcode.BADTIME, now.to_bytes(6)
        id = int.from_bytes(message[:2])
        blank = TSIG(  # type: ignore[no-untyped-call]
            dns.rdataclass.ANY, dns.rdatatype.TSIG, self._key.algorithm, now, FUDGE, b"", id, error, other
        )
        tsig, self._context = dns.tsig.sign(  # type: ignore[no-untyped-call]
            message, self._key, blank, now, self._request_mac, self._context, multi=True
        )
        self.mac = tsig.mac
        return _append_tsig(message, self._key.name, tsig)


def check_query(
    packet: bytes, query: dns.message.Message, key: dns.tsig.Key | None
) -> tuple[Callable[[bytes], bytes], bool]:
    """How to add the reply's TSIG record, and whether the query's is good."""
    assert query.tsig is not None
    theirs, error = query.tsig[0], dns.rcode.BADKEY
    if key and (key.name, key.algorithm) == (query.keyname, query.keyalgorithm):
        signer = Signer(key, theirs.mac)
        try:
            dns.message.from_wire(packet, keyring=key)
        except dns.tsig.BadTime:
            return partial(signer.sign, bad_time=theirs.time_signed), False
        except dns.exception.DNSException:
            error = dns.rcode.BADSIG
        else:
            return signer.sign, True
    unsigned = theirs.replace(mac=b"", error=error, other=b"")
    return partial(_append_tsig, key_name=query.tsig.name, tsig=unsigned), False


def _append_tsig(message: bytes, key_name: dns.name.Name, tsig: TSIG) -> bytes:
    rdata = tsig.to_digestable()
    additional = (int.from_bytes(message[10:12]) + 1).to_bytes(2)
    fields = struct.pack("!HHIH", dns.rdatatype.TSIG, dns.rdataclass.ANY, 0, len(rdata))
    return message[:10] + additional + message[12:] + key_name.to_digestable() + fields + rdata


def signature_size(key: dns.tsig.Key) -> int:
    return len(Signer(key).sign(bytes(HEADER.size))) - HEADER.size


def load_key(path: str) -> dns.tsig.Key:
    """Reads BIND's format. No message quotes the file: in a damaged one, any word may be the secret."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return _parse(file.read(_MAX_KEY_FILE + 1))
    except OSError as error:
        cause = error.strerror
    except UnicodeError:
        cause = "it is not UTF-8 text"
    except ValueError as error:
        cause = str(error)
    raise UsageError(f"cannot use the TSIG key file {path if path.isprintable() else quote(path)}: {cause}")


def _parse(text: str) -> dns.tsig.Key:
    if len(text) > _MAX_KEY_FILE:
        raise ValueError(f"it is longer than {_MAX_KEY_FILE} characters")
    found = _TOKEN.findall(text)
    if any(stray for _, stray in found):
        raise ValueError("a quote or a comment is not closed")
    tokens = [token for token, _ in found if token]
    if not tokens:
        raise ValueError("it holds no key")
    if tokens.count("{") > 1 and [token.lower() for token in tokens].count("key") > 1:
        raise ValueError("it holds more than one key")
    match tokens:
        case [keyword, name, "{", *body, "}", ";"] | [keyword, name, "{", *body, "}"] if keyword.lower() == "key":
            settings = _settings(body)
            return dns.tsig.Key(_name(name.strip('"')), _secret(settings["secret"]), _algorithm(settings["algorithm"]))
    raise ValueError(_FORM)


def _settings(tokens: list[str]) -> dict[str, str]:
    if len(tokens) % 3 or any(token != ";" for token in tokens[2::3]):
        raise ValueError(f"a value or a semicolon is missing: {_FORM}")
    names = [token.lower() for token in tokens[::3]]
    for needed in ("algorithm", "secret"):
        if needed not in names:
            raise ValueError(f"the key has no {needed}")
    if len(names) > 2:
        raise ValueError("a key has one algorithm, one secret and nothing else")
    return {name: value.strip('"') for name, value in zip(names, tokens[1::3], strict=True)}


def _name(text: str) -> dns.name.Name:
    with suppress(dns.exception.DNSException):
        if re.fullmatch(r"[!-~]+", text) and not re.search(r"[{};\\]", text):
            return dns.name.from_text(text)
    raise ValueError("the key's name is not a DNS name")


def _secret(text: str) -> bytes:
    try:
        secret = base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise ValueError("the secret is not base64") from None
    if not secret:
        raise ValueError("the secret is empty")
    return secret


def _algorithm(text: str) -> dns.name.Name:
    name = text.lower().removesuffix(".")
    if name in ("hmac-md5", "hmac-md5.sig-alg.reg.int"):  # the only one with a longer name on the wire
        return dns.tsig.HMAC_MD5
    if name not in _ALGORITHMS:
        raise ValueError(f"the algorithm is not one of {', '.join(_ALGORITHMS)}")
    return dns.name.from_text(name)
