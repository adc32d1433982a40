"""An administrator's client for the lab's API server. It also does what kubelets would."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

from tests.lab import objects
from tests.lab.net import HTTP_TIMEOUT
from tests.lab.objects import Manifest
from tests.lab.wait import eventually

CORE, RBAC = "/api/v1", "/apis/rbac.authorization.k8s.io/v1"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
# Kind, in any case: the API group's path, the resource, and whether it has a namespace.
KINDS = {
    "namespace": (CORE, "namespaces", False),
    "node": (CORE, "nodes", False),
    "service": (CORE, "services", True),
    "pod": (CORE, "pods", True),
    "event": (CORE, "events", True),
    "serviceaccount": (CORE, "serviceaccounts", True),
    "configmap": (CORE, "configmaps", True),
    "secret": (CORE, "secrets", True),
    "persistentvolumeclaim": (CORE, "persistentvolumeclaims", True),
    "deployment": ("/apis/apps/v1", "deployments", True),
    "daemonset": ("/apis/apps/v1", "daemonsets", True),
    "replicaset": ("/apis/apps/v1", "replicasets", True),
    "podtemplate": (CORE, "podtemplates", True),
    "statefulset": ("/apis/apps/v1", "statefulsets", True),
    "ingress": ("/apis/networking.k8s.io/v1", "ingresses", True),
    "role": (RBAC, "roles", True),
    "rolebinding": (RBAC, "rolebindings", True),
    "clusterrole": (RBAC, "clusterroles", False),
    "clusterrolebinding": (RBAC, "clusterrolebindings", False),
    "lease": ("/apis/coordination.k8s.io/v1", "leases", True),
    "poddisruptionbudget": ("/apis/policy/v1", "poddisruptionbudgets", True),
    "validatingwebhookconfiguration": (ADMISSION, "validatingwebhookconfigurations", False),
    "validatingadmissionpolicy": (ADMISSION, "validatingadmissionpolicies", False),
    "validatingadmissionpolicybinding": (ADMISSION, "validatingadmissionpolicybindings", False),
    "endpointslice": ("/apis/discovery.k8s.io/v1", "endpointslices", True),
}
# The kinds that `Api.custom_sources` defines, with their group and version.
CUSTOM_KINDS = {
    "DNSEndpoint": (objects.EXTERNAL_DNS_API, "v1alpha1"),
    "Gateway": (objects.GATEWAY_API, "v1"),
    "HTTPRoute": (objects.GATEWAY_API, "v1"),
}
_PATHS = KINDS | {
    kind.lower(): (f"/apis/{group}/{version}", f"{kind.lower()}s", True)
    for kind, (group, version) in CUSTOM_KINDS.items()
}
_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
MERGE, STRATEGIC = "application/merge-patch+json", "application/strategic-merge-patch+json"


class ApiError(AssertionError):
    def __init__(self, request: str, status: int, reply: str) -> None:
        super().__init__(f"{request}: {status} {reply}")
        self.status = status
        self.reply = reply


def path(kind: str, name: str = "", namespace: str = "default") -> str:
    """Of an object, or of a collection. An empty namespace means all."""
    group, resource, namespaced = _PATHS[kind.lower()]
    scope = f"/namespaces/{namespace}" if namespaced and namespace else ""
    return f"{group}{scope}/{resource}/{name}".rstrip("/")


class Api:
    def __init__(self, url: str, ca_file: Path, token: str) -> None:
        self.url = url
        self.ca_file = ca_file
        self._token = token
        self._namespaces = {"", "default"}
        # Connections are kept, for several threads: a TLS handshake takes longer than a request.
        self._pool = urllib3.PoolManager(ca_certs=str(ca_file), retries=False, timeout=HTTP_TIMEOUT, maxsize=16)

    def request(
        self, method: str, path: str, body: Any = None, *, content_type: str = "application/json", token: str = ""
    ) -> Any:
        """The decoded reply. Raises ApiError for a refusal."""
        headers = {"Authorization": f"Bearer {token or self._token}", "Content-Type": content_type}
        data = None if body is None else json.dumps(body).encode()
        reply = self._pool.request(method, self.url + path, body=data, headers=headers)
        if reply.status >= 300:
            raise ApiError(f"{method} {path}", reply.status, reply.data.decode())
        return reply.json() if "json" in reply.headers.get("Content-Type", "") else reply.data.decode()

    def get(self, kind: str, name: str, namespace: str = "default") -> Manifest:
        return self.request("GET", path(kind, name, namespace))

    def items(self, kind: str, namespace: str = "", *, labels: str = "") -> list[Manifest]:
        query = urlencode({"labelSelector": labels})
        return self.request("GET", f"{path(kind, '', namespace)}?{query}")["items"] or []

    def events(self) -> list[Manifest]:
        """Those that dnssource wrote. The API server now and then writes its own about a new Service."""
        return self.request("GET", f"{path('event', namespace='')}?fieldSelector=source%3Ddnssource")["items"] or []

    def create(self, *manifests: Manifest) -> Manifest:
        """Creates each with its status, and its namespace if need be. Returns the last as stored."""
        stored: Manifest = {}
        for manifest in manifests:
            kind, namespace = manifest["kind"], manifest["metadata"].get("namespace", "default")
            if kind == "Namespace":
                stored = self.namespace(manifest["metadata"]["name"], manifest["metadata"].get("labels"))
                continue
            if namespace not in self._namespaces:
                self.namespace(namespace)
            if kind in CUSTOM_KINDS:  # the server delays a POST by 2 s while the kind is new
                stored = self._apply(path(kind, manifest["metadata"]["name"], namespace), manifest)
            else:
                stored = self.request("POST", path(kind, "", namespace), manifest)
            if manifest.get("status") and kind != "Node":  # only a Node is born with its status
                stored = self.patch_status(kind, stored["metadata"]["name"], manifest["status"], namespace)
        return stored

    def namespace(self, name: str, labels: objects.Strings = None) -> Manifest:
        """Makes sure that it exists, with just these labels."""
        manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}}
        stored = self._apply(path("namespace", name), manifest)
        self._namespaces.add(name)
        return stored

    def _apply(self, path: str, manifest: Manifest) -> Manifest:
        target = path + "?fieldManager=lab&force=true"
        return self.request("PATCH", target, manifest, content_type="application/apply-patch+yaml")

    def patch(self, kind: str, name: str, changes: Manifest, namespace: str = "default") -> Manifest:
        """A merge patch: None removes a key, and a list replaces the whole list."""
        return self.request("PATCH", path(kind, name, namespace), changes, content_type=MERGE)

    def patch_status(self, kind: str, name: str, status: Manifest, namespace: str = "default") -> Manifest:
        return self.request("PATCH", path(kind, name, namespace) + "/status", {"status": status}, content_type=MERGE)

    def delete(self, kind: str, name: str, namespace: str = "default", *, grace: int = 0) -> None:
        """With a grace period a pod stays Terminating, since no kubelet ends it."""
        self.request("DELETE", path(kind, name, namespace), {"gracePeriodSeconds": grace})
        if kind.lower() == "service":  # as the garbage collector would
            slices = path("endpointslice", "", namespace)
            self.request("DELETE", f"{slices}?labelSelector=kubernetes.io/service-name%3D{name}")

    def routes(self, **versions: str) -> AbstractContextManager[None]:
        """Defines kinds of the Gateway API meanwhile, as in HTTPRoute="v1"."""
        return self.defining(objects.GATEWAY_API, **versions)

    def custom_sources(self) -> AbstractContextManager[None]:
        """Defines what external-dns's crd and gateway-httproute sources read, which `create` and `patch` then take."""
        return self._defining(CUSTOM_KINDS)

    def defining(self, group: str, **versions: str) -> AbstractContextManager[None]:
        """Defines custom kinds meanwhile. Make their objects only in `default`."""
        return self._defining({kind: (group, version) for kind, version in versions.items()})

    @contextmanager
    def _defining(self, kinds: dict[str, tuple[str, str]]) -> Iterator[None]:
        served = []
        try:
            for kind, (group, version) in kinds.items():
                self.request("POST", _DEFINITIONS, objects.definition(group, kind, version))
                served.append(f"/apis/{group}/{version}/namespaces/default/{kind.lower()}s")
                eventually(partial(self.request, "GET", served[-1]))
            yield
        finally:
            for collection in served:  # or its objects stay in etcd, and spoil the next definition
                self.request("DELETE", collection)
            self._remove_definitions()

    def _remove_definitions(self) -> None:
        self.request("DELETE", _DEFINITIONS)
        eventually(lambda: self.request("GET", _DEFINITIONS)["items"], [])

    def cordon(self, node: str) -> None:
        self.patch("node", node, {"spec": {"unschedulable": True}})

    def uncordon(self, node: str) -> None:
        self.patch("node", node, {"spec": {"unschedulable": None}})

    def evict(self, pod: str, namespace: str = "default", **options: Any) -> str | None:
        """One try, with no grace period. The message of a 429, or None. `options` are DeleteOptions."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod, "namespace": namespace}}
        eviction["deleteOptions"] = {"gracePeriodSeconds": 0, **options}
        try:
            self.request("POST", path("pod", pod, namespace) + "/eviction", eviction)
        except ApiError as error:
            if error.status != 429:
                raise
            return json.loads(error.reply)["message"]
        return None

    def taint(self, node: str, *taints: str) -> None:
        """Replaces the node's taints with these, each KEY[=VALUE][:EFFECT]. Give none to clear them."""
        self.patch("node", node, {"spec": {"taints": [objects.taint(text) for text in taints]}})

    def set_ready(self, name: str, ready: bool | str, *, kind: str = "node", namespace: str = "default") -> None:
        """Sets the Ready condition of a node or pod to True, False or "Unknown", as of now."""
        status = {"status": {"conditions": [objects.ready_condition(ready)]}}
        self.request("PATCH", path(kind, name, namespace) + "/status", status, content_type=STRATEGIC)

    def service_account_token(self, name: str, namespace: str = "default") -> str:
        """A new token for an existing ServiceAccount. Deleting the account revokes it."""
        return self.request("POST", path("serviceaccount", name, namespace) + "/token", {"spec": {}})["status"]["token"]

    def empty(self) -> None:
        """Deletes what tests made. Namespaces stay, without their labels: only a controller could end them."""
        for namespace in self.items("namespace"):
            if len(namespace["metadata"]["labels"]) > 1:  # the server adds one with the name
                self.patch("namespace", namespace["metadata"]["name"], {"metadata": {"labels": None}})
        # Slices come last and are looked at twice, since the controller may still be writing one.
        for kind in [*KINDS.keys() - {"namespace", "endpointslice"}, "endpointslice", "endpointslice"]:
            for item in self.items(kind, labels="!kubernetes.io/bootstrapping,provider!=kubernetes"):
                self._remove(kind, item["metadata"])
        self._remove_definitions()  # external-dns's chart brings one

    def _remove(self, kind: str, metadata: Manifest) -> None:
        name, namespace = metadata["name"], metadata.get("namespace", "")
        if kind in ("configmap", "lease") and namespace == "kube-system":  # the API server's own
            return
        try:
            if metadata.get("finalizers"):
                self.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
            self.delete(kind, name, namespace)
        except ApiError as error:
            if error.status != 404:
                raise
