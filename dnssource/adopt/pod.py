"""Carries the pod: where it runs, who it is, what it mounts, and the containers beside external-dns."""

import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

import msgspec
from yarl import URL

from dnssource.adopt.environment import Environment, holds_a_login, looks_secret, references
from dnssource.adopt.flags import OFF, ON, Flags, parse_flags
from dnssource.adopt.workload import Container, Json, Mount, PodSpec, Workload
from dnssource.model.errors import Failure
from dnssource.settings.table import OPTIONS

# Labels and annotations by which a pod gets its cloud identity.
_IDENTITY = ("azure.workload.identity/*", "aadpodidbinding", "iam.amazonaws.com/*", "eks.amazonaws.com/*")
# Those that describe the old installation, and would be wrong on the new one.
_BOOKKEEPING = ("app", "app.kubernetes.io/*", "helm.sh/*", "checksum/*", "kubectl.kubernetes.io/*", "prometheus.io/*")
_SAME = ("nodeSelector", "imagePullSecrets", "priorityClassName", "runtimeClassName", "dnsConfig", "hostAliases")
_DEAD_NODE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_CHART_VOLUMES = ("state", "tsig", "admission-tls")

KEY_OF = {option.variable: option.key for option in OPTIONS.values()} | {"DNSSOURCE_CONFIG": "config"}
OWN_SWITCHES = frozenset(option.key for option in OPTIONS.values() if not option.metavar)
# The flags that both programs take with one value. Of the sources, each has its own.
SHARED = frozenset(option.key for option in OPTIONS.values() if option.group == "shared") - {"source"}

_SET_BY_THE_CHART = {"webhook-listen", "metrics-listen", "state-file", "lease", "tls-cert-file", "tls-key-file", "url"}
_SET_BY_THE_CHART |= {"lease-role", "replica-selector", "replica-service", "replica-dns-listen"}
_SET_BY_THE_CHART |= {"admission-lanes", "anchor-template"}
_WITHOUT_EFFECT_ON_DERIVING = ("annotation-prefix", "domain-filter", "dry-run", "log-", "policy", "registry", "txt-")
_KEY_FILE = "dnssource.key"
_PORT = 8888  # of the provider, in the chart
PROVIDER_URL = f"http://localhost:{_PORT}"
_FLAG = re.compile(r"(--?[\w.-]+)(?:=(.*))?", re.DOTALL)


def pod_values(workload: Workload, notes: list[str]) -> Json:
    spec, metadata = workload.pod.spec, workload.pod.metadata
    account = spec.service_account_name or spec.service_account or "default"
    notes.append(
        f"the values use the old ServiceAccount {account}, since a cloud's role may trust that name; so scale the old "
        "Deployment to 0, but do not uninstall it, which would delete that account and any Secret that came with it"
    )
    keys = (key for key in (*metadata.labels, *metadata.annotations) if key not in workload.selector)
    if left := [key for key in keys if not _matches(key, (*_IDENTITY, *_BOOKKEEPING))]:
        notes.append(f"not carried: the pod's labels and annotations {', '.join(left)}; see podLabels, podAnnotations")
    values: Json = {
        "serviceAccount": {"create": False, "name": account},
        "podLabels": {key: text for key, text in metadata.labels.items() if _matches(key, _IDENTITY)},
        "podAnnotations": {key: text for key, text in metadata.annotations.items() if _matches(key, _IDENTITY)},
        "podSpec": _pod_spec(spec, notes),
    }
    if "kubernetes.io/hostname" in spec.node_selector:
        values["replicas"] = 1
        notes.append("the pod is tied to one node, so it gets one replica, and cannot report that node's death")
    elif spec.node_selector.keys() - {"kubernetes.io/os", "kubernetes.io/arch"} or "nodeAffinity" in spec.affinity:
        notes.append("the two replicas need two nodes that match podSpec; if there is only one, set replicas: 1")
    return values


def _pod_spec(spec: PodSpec, notes: list[str]) -> Json:
    given = msgspec.to_builtins(spec)
    carried = {key: given[key] for key in _SAME if key in given}
    # The chart's own tolerations take the pod off a dead node early, and its own affinity keeps the replicas apart.
    carried["tolerations"] = [each for each in spec.tolerations if not _outlasts_a_dead_node(each)]
    if any(each not in carried["tolerations"] and not each.get("key") for each in spec.tolerations):
        notes.append("not carried: a toleration of every taint, which would keep the pod on a dead node")
    carried["affinity"] = {key: value for key, value in spec.affinity.items() if key == "nodeAffinity" and value}
    if spec.dns_policy in ("Default", "None"):
        carried["dnsPolicy"] = spec.dns_policy
    if spec.automount_service_account_token is not None:  # the account itself may turn the token off
        carried["automountServiceAccountToken"] = True
    if spec.affinity.get("podAffinity"):
        notes.append("not carried: the pod's podAffinity")
    if spec.host_network:
        notes.append("not carried: hostNetwork, under which dnssource's webhook would be open to the whole node")
    return carried


def _outlasts_a_dead_node(toleration: Json) -> bool:
    return (toleration.get("key") or "") in ("", *_DEAD_NODE) and toleration.get("effect") in (None, "", "NoExecute")


def renamed(mounts: list[Mount]) -> list[Mount]:
    """The mounts, with a new name for any volume whose name the chart uses itself."""
    return [msgspec.structs.replace(mount, name=_volume_name(mount.name)) for mount in mounts]


def volumes(spec: PodSpec, mounts: list[Mount], notes: list[str]) -> list[Json]:
    """The volumes that these mounts use. The mounts must have been through `renamed`."""
    named = ({**volume, "name": _volume_name(str(volume.get("name")))} for volume in spec.volumes)
    needed = [volume for volume in named if any(mount.name == volume["name"] for mount in mounts)]
    for volume in needed:
        if "persistentVolumeClaim" in volume:
            notes.append(f"the volume {volume['name']} is a claim, which pods on several nodes may be unable to share")
    return needed


def _volume_name(name: str) -> str:
    return f"old-{name}" if name in _CHART_VOLUMES else name


def _matches(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def sidecar_values(environment: Environment, spec: PodSpec, flags: Flags, notes: list[str]) -> tuple[Json, Flags]:
    """Gives the chart's values for the sidecar's flags, and the flags left over. Shared ones move into `flags`."""
    own = parse_flags(environment, environment.container.words[1:], KEY_OF, OWN_SWITCHES)
    backend = own.pop("backend", ["embedded"])[-1]
    if environment.unread or "config" in own or any(references(text) for texts in own.values() for text in texts):
        raise Failure("its dnssource has settings in a file or a Secret; give --manifests a copy with them as flags")
    if backend not in ("webhook", "rfc2136"):
        raise Failure("it already has dnssource with the embedded backend, which can stay in external-dns's chart")

    derive = [kind for text in own.pop("source", ()) for kind in text.split(",") if kind not in ("none", "empty")]
    flags["source"] = [kind for kind in dict.fromkeys([*derive, *flags["source"]]) if kind != "empty"]
    values: Json = {"derive": derive}
    if backend == "webhook":
        check_address(own.pop("backend-url", [""])[-1], "dnssource's --backend-url")
    else:
        values |= {"backend": backend, "rfc2136": {"server": own.pop("rfc2136-server", [""])[-1]}}
    if key_file := own.pop("tsig-key-file", None):
        values["tsigSecret"] = _secret_with(PurePosixPath(key_file[-1]), environment.container, spec)
    if own.pop("admission-listen", None):
        values["holdDrains"] = True
        notes.append("the chart brings its own admission webhook; delete the old one when you take over")

    # external-dns's own --dry-run never stopped writes to a webhook, so only dnssource's counts.
    flags["dry-run"] = own.pop("dry-run", OFF)
    if own.pop("enable-legacy-annotation-prefix", OFF) == ON and "enable-legacy-annotation-prefix" not in flags:
        notes.append("not carried: dnssource's --enable-legacy-annotation-prefix, which external-dns did not have")
    if derive and "annotation-prefix" not in own:
        notes.append(f"dnssource read both annotation prefixes, and will read only {flags['annotation-prefix'][0]}")
    for name in sorted(flags.keys() & SHARED - own.keys()):
        if derive and not name.startswith(_WITHOUT_EFFECT_ON_DERIVING):
            notes.append(f"only external-dns had --{name}, which now holds for dnssource's names too")
    merge(flags, {name: own.pop(name) for name in list(own) if name in SHARED}, "dnssource", notes)
    return values, {name: texts for name, texts in own.items() if name not in _SET_BY_THE_CHART}


def merge(flags: Flags, theirs: Flags, whose: str, notes: list[str]) -> None:
    """The chart has one value for each flag, where the old pod had one for each container."""
    for name, texts in theirs.items():
        if name.startswith("log-"):
            continue
        if name in flags and sorted(flags[name]) != sorted(texts):
            conflict = f"external-dns and {whose} differ in --{name}"
            raise Failure(f"{conflict}, and the chart has one for both; make them agree")
        if name not in flags and name in SHARED and (name, texts) != ("txt-owner-id", ["default"]):
            notes.append(f"only {whose} had --{name}, which now holds for every source")
        flags[name] = texts


def _secret_with(file: PurePosixPath, container: Container, spec: PodSpec) -> str:
    mounted = [mount.name for mount in container.volume_mounts if PurePosixPath(mount.mount_path) == file.parent]
    for volume in spec.volumes:
        secret = volume.get("secret", {})
        if volume.get("name") in mounted and file.name == _KEY_FILE and secret and "items" not in secret:
            return str(secret.get("secretName"))
    raise Failure(f"dnssource's --tsig-key-file is not the key {_KEY_FILE} of a Secret, which is what the chart mounts")


def check_address(url: str, flag: str) -> None:
    """The URL is not repeated, since it may hold a password."""
    try:
        parsed = URL(url)
    except ValueError:
        parsed = URL()
    if parsed.host not in ("localhost", "127.0.0.1", "0.0.0.0") or parsed.port != _PORT or parsed.path != "/":
        raise Failure(f"{flag} is not {PROVIDER_URL}, where the chart expects its provider; move it there first")


def webhook_container(environment: Environment, notes: list[str]) -> Json:
    """For `provider.container`. Its flags and variables mean nothing to us, so each may be a credential."""
    old = environment.container
    words = _without_secrets([*old.command, *old.args], environment)
    new = msgspec.structs.replace(
        old,
        name="",
        image="",
        restart_policy="",
        command=words[: len(old.command)],
        args=words[len(old.command) :],
        env=environment.entries(list(environment.variables)),
        env_from=environment.whole,
        volume_mounts=renamed(old.volume_mounts),
        # The chart's defaults would break a provider that writes files, or that was told to run as root.
        security_context={"readOnlyRootFilesystem": False, **old.security_context},
    )
    if new.security_context.get("runAsUser") == 0:
        new.security_context["runAsNonRoot"] = False
    container: Json = msgspec.to_builtins(new)
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        headers = container.get(probe, {}).get("httpGet", {}).get("httpHeaders", ())
        in_headers = any(looks_secret(str(each.get("name")), str(each.get("value")), old) for each in headers)
        if in_headers or holds_a_login(str(container.get(probe))):
            del container[probe]
            notes.append(f"not carried: the provider's {probe}, which seems to hold a credential")
    return container


def _without_secrets(words: list[str], environment: Environment) -> list[str]:
    """A word is judged with the flag that it is attached to, or that stands before it."""
    result, pending = [], ""
    for position, word in enumerate(words, 1):
        flag = _FLAG.fullmatch(word)
        name, text = (flag[1], flag[2] or "") if flag else (pending, word)
        pending = name if flag and flag[2] is None else ""
        # Expanding also notes the variables that a credential is built from.
        if looks_secret(name, expanded := environment.expand(text), environment.container):
            variable = re.sub(r"\W+", "_", f"PROVIDER_ARGUMENT_{position}_{name}").strip("_").upper()
            word = word.removesuffix(text) + environment.hide(expanded, variable, name or f"argument {position}")
        result.append(word)
    return result
