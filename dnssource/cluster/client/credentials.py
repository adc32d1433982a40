"""Where the API server is, and who we are to it."""

import asyncio
import functools
import hashlib
import logging
import os
import re
import ssl
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote as escape

import msgspec
import yaml
from yarl import URL

from dnssource.cluster.client import kubernetes
from dnssource.cluster.client.plugin import Entry, run_plugin
from dnssource.model.clock import SYSTEM_CLOCK, Clock
from dnssource.model.errors import UsageError, quote

log = logging.getLogger(__name__)

# The library's messages quote whole entries of the kubeconfig, with their secrets.
logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL + 1)
_SAFE_PART = re.compile(
    r"Expected key [\w-]+|Expected (only one )?object with name \S+|File does not exists: .*"
    r"|oidc: .*|(Service|Token|Cert) .*"
)

_REREAD_SECONDS = 60  # the kubelet renews a token minutes before it expires
_EXPIRY_MARGIN = 30  # for clocks that differ
_RELOAD_GAP = 2  # a thousand refused watches must not run a plugin a thousand times
_PROVIDER_SECONDS = 120  # for an `auth-provider` to renew its token
# As for kubectl, a user who has one of these does not need its plugin.
_OWN_CREDENTIALS = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")

Headers = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Access:
    """All that one request needs to reach the API server and be accepted."""

    server: URL
    authorization: str = field(repr=False)
    tls: ssl.SSLContext
    tls_name: str | None
    proxy: str | None = field(repr=False)
    impersonation: Headers


class _Impersonation(msgspec.Struct):
    user: str | None = msgspec.field(name="as", default=None)
    uid: str | None = msgspec.field(name="as-uid", default=None)
    groups: list[str] | None = msgspec.field(name="as-groups", default=None)
    extra: dict[str, list[str]] | None = msgspec.field(name="as-user-extra", default=None)


class Credentials:
    """Loads the kubeconfig or the pod's service account, and loads it again as tokens expire."""

    def __init__(self, kubeconfig: str | None, context: str | None, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._in_cluster = (
            not (kubeconfig or context)
            and bool(os.environ.get(kubernetes.incluster_config.SERVICE_HOST_ENV_NAME))
            and os.path.exists(kubernetes.incluster_config.SERVICE_TOKEN_FILENAME)
        )
        self._named = bool(kubeconfig or context)
        self._paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        self._context = context
        self._access: Access | None = None
        self._loaded_at = self._due_at = 0.0
        self._error = ""
        self._lock = asyncio.Lock()
        self.namespace = "default"  # the context's, once it is loaded

    @property
    def has_kubeconfig(self) -> bool:
        files = (os.path.expanduser(path) for path in self._paths.split(os.pathsep))
        return not self._in_cluster and any(map(os.path.isfile, files))

    async def current(self) -> Access:
        """Only the first call can fail. If a later load fails, the last credentials stay: they may still be good."""
        async with self._lock:
            if self._access is None or self._clock.wall() >= max(self._due_at, self._loaded_at + _RELOAD_GAP):
                try:
                    self._access, self._due_at = await self._load()
                    self._error = ""
                except UsageError as error:
                    if self._access is None:
                        raise
                    if str(error) != self._error:
                        log.warning("%s; keeping the last credentials", error)
                    self._error = str(error)
                self._loaded_at = self._clock.wall()
            return self._access

    async def renewed(self, refused: Access) -> Access:
        if refused is self._access:
            self._due_at = 0
        return await self.current()

    async def _load(self) -> tuple[Access, float]:
        config, due_at = kubernetes.Configuration(), self._clock.wall() + _REREAD_SECONDS
        try:
            if self._in_cluster:
                kubernetes.incluster_config.load_incluster_config(config, try_refresh_token=False)
                return _access(config, (), use_proxy=False), due_at
            impersonation, plugin_due_at = await self._load_kubeconfig(config)
            return _access(config, impersonation, use_proxy=True), plugin_due_at or due_at
        except Exception as error:  # the library checks little, so a wrong file can raise anything
            source = "the pod's service account" if self._in_cluster else f"the kubeconfig {self._paths}"
            raise UsageError(f"cannot use {source}: {_describe(error)}") from None

    async def _load_kubeconfig(self, config: kubernetes.Configuration) -> tuple[Headers, float | None]:
        """Gives whom we act as, and the time when a plugin should next run, if there is one."""
        merger = kubernetes.KubeConfigMerger(self._paths)
        if merger.config is None:
            hint = "" if self._named else ", and this is not a pod with a token; give --kubeconfig or --manifests"
            raise UsageError(f"no such file{hint}")
        # As for kubectl, the first file's context counts. We stay in it when the user moves on to another cluster.
        current = (file.get("current-context") for file in merger.config_files.values())
        self._context = self._context or next(filter(None, current), None)
        contexts = {entry["name"]: entry for entry in merger.config["contexts"].value}
        if self._context not in contexts:
            problem = f"it has no context {quote(self._context)}" if self._context else "it has no current context"
            raise UsageError(f"{problem}; --context can be: {', '.join(map(quote, contexts)) or 'nothing'}")
        loader = kubernetes.KubeConfigLoader(merger.config, active_context=self._context, config_base_path=None)
        user, cluster = (_entry(merger.config, contexts[self._context], kind) for kind in ("user", "cluster"))
        self.namespace = contexts[self._context]["context"].safe_get("namespace") or "default"
        if not cluster.fields.get("server"):
            raise UsageError("its cluster has no server")
        impersonation, due_at = _impersonation(user.fields), None
        # The loader shares these fields, so it finds the plugin's credentials in place of the plugin.
        if user.fields.get("exec") and not any(map(user.fields.get, _OWN_CREDENTIALS)):
            grant = await run_plugin(user, cluster)
            user.fields.update(grant.fields)
            due_at = grant.expires_at - _EXPIRY_MARGIN
        user.fields.pop("exec", None)
        async with asyncio.timeout(_PROVIDER_SECONDS):
            await loader.load_and_set(config)
        return impersonation, due_at


def _entry(config: Any, context: Any, kind: str) -> Entry:
    found = config[f"{kind}s"].get_with_name(context["context"].safe_get(kind), safe=True)
    return Entry(found[kind].value, Path(found.path).absolute().parent) if found else Entry({}, Path())


def _impersonation(user: dict[str, Any]) -> Headers:
    try:
        wanted = msgspec.convert(user, _Impersonation)
    except msgspec.ValidationError as error:
        raise UsageError(f"its user is not valid: {error}") from None
    headers = [("Impersonate-Uid", wanted.uid)] if wanted.uid else []
    headers += (("Impersonate-Group", group) for group in wanted.groups or ())
    for key, values in (wanted.extra or {}).items():
        headers += ((f"Impersonate-Extra-{escape(key, safe='')}", value) for value in values)
    if wanted.user:
        headers.append(("Impersonate-User", wanted.user))
    elif headers:
        raise UsageError("its user has as-uid, as-groups or as-user-extra, which need `as`")
    if not all(value.isprintable() for _, value in headers):
        raise UsageError("its user's `as`, or a field that goes with it, is not one line of text")
    return tuple(headers)


def _access(config: kubernetes.Configuration, impersonation: Headers, use_proxy: bool) -> Access:
    server = URL(config.host or "")
    if server.scheme not in ("http", "https") or not server.host:
        raise UsageError("its server is not an http or https URL")
    authorization = config.api_key.get("BearerToken", "").strip()
    if not (authorization.isascii() and authorization.isprintable()):
        raise UsageError("its token is not one line of text")
    proxy = config.proxy
    loopback = server.host in ("localhost", "127.0.0.1", "::1")
    if use_proxy and not (proxy or loopback or urllib.request.proxy_bypass(server.host)):
        proxy = urllib.request.getproxies().get(server.scheme)
    if proxy and proxy.lower().startswith("socks"):
        source = "its proxy-url" if config.proxy else f"{server.scheme.upper()}_PROXY"
        raise UsageError(
            f"{source} names a SOCKS proxy, which dnssource cannot use; "
            "give an http:// proxy, or forward a port to the server (ssh -L) and set tls-server-name"
        )
    paths = (config.ssl_ca_cert, config.cert_file, config.key_file)
    digest = hashlib.sha256(b"".join(Path(path).read_bytes() for path in paths if path)).digest()
    tls = _tls(*paths, config.verify_ssl, digest)
    return Access(server.with_user(None), authorization, tls, config.tls_server_name, proxy, impersonation)


@functools.lru_cache(maxsize=1)
def _tls(authority: str | None, certificate: str | None, key: str | None, verify: bool, _: bytes) -> ssl.SSLContext:
    """Kept while the files' digest stays the same, as connections are reused only within one context."""
    context = ssl.create_default_context(cafile=authority)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # older clusters' authorities fail it, and kubectl accepts them
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the authority need not be a root
    if certificate:
        context.load_cert_chain(certificate, key, password="")  # never prompt
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _describe(error: Exception) -> str:
    """The cause, without quoting the kubeconfig, which holds secrets."""
    match error:
        case UsageError():
            return str(error)
        case kubernetes.ConfigException() if safe := _SAFE_PART.search(str(error)):
            return safe[0]
        case yaml.MarkedYAMLError(problem_mark=yaml.Mark(line=line)):
            return f"line {line + 1} is not valid YAML"
        case ssl.SSLError():
            return "a certificate or key is not valid PEM, or they do not belong together"
        case TimeoutError():
            return f"its auth-provider gave no answer in {_PROVIDER_SECONDS} s"
        case OSError(strerror=str(reason)):
            return f"{error.filename}: {reason}" if error.filename else reason
    return "it does not have the form of a kubeconfig"
