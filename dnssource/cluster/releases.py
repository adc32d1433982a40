"""Finds the pods that run dnssource, by the labels that our chart, our overlays and external-dns's chart give them."""

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import msgspec

from dnssource.cluster.client.requests import ApiClient, ApiError, ApiPath
from dnssource.cluster.watches.watch import parse
from dnssource.model.errors import Failure, UsageError
from dnssource.model.names import HostPort

_NAME, _INSTANCE = "app.kubernetes.io/name", "app.kubernetes.io/instance"
_APPS = ("dnssource", "external-dns")  # also the namespaces that the manual installs them in
_FLAG, _VARIABLE = "--webhook-listen", "DNSSOURCE_WEBHOOK_LISTEN"


class NoRelease(Failure):
    """No pod was found. One may be about to start."""


class ReleaseName(NamedTuple):
    """What is empty matches any."""

    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, self))


class Replica(NamedTuple):
    """One of a release's pods."""

    name: str
    port: int | None  # of its webhook listener, which has the status routes. None is the default
    stopped: str  # why dnssource does not run in it; empty if it does


class _Fields(msgspec.Struct, rename="camel"):
    pass


class _Metadata(_Fields):
    name: str
    namespace: str
    labels: dict[str, str]


class _Variable(_Fields):
    name: str
    value: str = ""


class _Container(_Fields):
    name: str
    image: str = ""
    args: list[str] = []
    env: list[_Variable] = []


class _Spec(_Fields):
    containers: list[_Container]
    init_containers: list[_Container] = []
    node_name: str = ""


class _State(_Fields):
    reason: str = ""


class _ContainerStatus(_Fields):
    name: str
    state: dict[str, _State] = {}  # under running, waiting or terminated


class _Status(_Fields):
    phase: str = ""
    container_statuses: list[_ContainerStatus] = []
    init_container_statuses: list[_ContainerStatus] = []


class _Pod(_Fields):
    metadata: _Metadata
    spec: _Spec
    status: _Status = msgspec.field(default_factory=_Status)


class _Pods(_Fields):
    items: list[_Pod] | None = None


async def find_release(client: ApiClient, wanted: ReleaseName, home: str) -> tuple[ReleaseName, list[Replica]]:
    """The one release that matches. `home` is the context's namespace."""
    pods, where = await _list(client, wanted.namespace, home)
    releases = defaultdict(list)
    for pod in pods:
        if pod.status.phase not in ("Succeeded", "Failed") and (container := _our_container(pod)):
            labels = pod.metadata.labels
            release = ReleaseName(pod.metadata.namespace, labels.get(_INSTANCE) or labels[_NAME])
            releases[release].append(Replica(pod.metadata.name, _port(container), _why_stopped(pod, container)))
    matching = sorted(release for release in releases if wanted.name in ("", release.name))
    if len(matching) > 1:
        raise UsageError(f"there are several releases; give --release with one of {', '.join(map(str, matching))}")
    if releases and not matching:
        raise NoRelease(f"the release {wanted} has no pod; there is {', '.join(map(str, sorted(releases)))}")
    if not matching:
        raise NoRelease(f"no pod {where} runs dnssource with the label {_NAME}={' or '.join(_APPS)}")
    return matching[0], releases[matching[0]]


async def _list(client: ApiClient, namespace: str, home: str) -> tuple[list[_Pod], str]:
    """Also says where it looked. A port-forward needs no right outside the pod's namespace, so neither do we."""
    if (pods := await _pods_in(client, namespace)) is not None:
        return pods, f"in the namespace {namespace}" if namespace else "in the cluster"
    likely = [namespace] if namespace else list(dict.fromkeys((home, *_APPS)))
    found = {each: pods for each in likely if not namespace and (pods := await _pods_in(client, each)) is not None}
    advice = "" if namespace else "; for another, give --release NAMESPACE/NAME"
    if not found:
        raise ApiError(f"no permission to list pods in the namespace {' or '.join(likely)}{advice}", status=403)
    where = f"in the namespace {' or '.join(found)} (for another, give --release NAMESPACE/NAME)"
    return [pod for pods in found.values() for pod in pods], where


async def _pods_in(client: ApiClient, namespace: str) -> list[_Pod] | None:
    """None if we may not list them."""
    query = {"labelSelector": f"{_NAME} in ({','.join(_APPS)})"}
    try:
        return parse(await client.call("list", ApiPath("", "pods", namespace), query), _Pods).items or []
    except ApiError as error:
        if not error.cause.startswith("no permission to list"):
            raise
        return None


def _our_container(pod: _Pod) -> _Container | None:
    """In external-dns's chart it is called `webhook`, as any other provider is."""
    for container in (*pod.spec.init_containers, *pod.spec.containers):
        program = container.image.rpartition("/")[2]
        signs = (container.name, program, *(variable.name.lower() for variable in container.env))
        if container.args[:1] in ([], ["serve"]) and any(sign.startswith("dnssource") for sign in signs):
            return container
    return None


def _port(container: _Container) -> int | None:
    words = [part for word in container.args for part in word.split("=", 1)]
    given = [variable.value for variable in container.env if variable.name == _VARIABLE]
    given += (words[at + 1] for at, word in enumerate(words[:-1]) if word == _FLAG)
    with suppress(ValueError, IndexError):
        return HostPort.parse(given[-1]).port
    return None


def _why_stopped(pod: _Pod, container: _Container) -> str:
    """An unready pod is still asked, since its own answer says best what is wrong."""
    statuses = (*pod.status.init_container_statuses, *pod.status.container_statuses)
    state = next((each.state for each in statuses if each.name == container.name), {})
    if "running" in state:
        return ""
    if not pod.spec.node_name:
        return "it has no node yet"
    return f"dnssource is not running in it ({next((each.reason for each in state.values()), '') or pod.status.phase})"
