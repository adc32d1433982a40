"""Makes anchors from a PodTemplate, with two owners, since drainers differ in which one they look at.

kubectl and Cluster API skip a pod whose controller is a DaemonSet, and kubectl refuses one that has no controller. So
the PodTemplate is the controller. Karpenter calls a node empty only if each pod has a DaemonSet among its owners. So
the DaemonSet of the same name, which runs on no node, is the other.
"""

import hashlib
from typing import Any

import msgspec

from dnssource.cluster.client.requests import ApiClient, ApiPath
from dnssource.cluster.own.owners import Owning, owner_at
from dnssource.cluster.own.pods import LivePods
from dnssource.cluster.watches.watch import parse
from dnssource.model.own_pods import ANCHOR, REVISION, OwnPod


class _Pod(msgspec.Struct):
    spec: dict[str, Any]
    metadata: dict[str, Any] = {}


class _Template(Owning):
    template: _Pod


class LiveAnchors(LivePods):
    _pod: _Pod  # exists once `revision` has returned

    def __init__(self, client: ApiClient, namespace: str, name: str) -> None:
        super().__init__(client, namespace, f"{ANCHOR}={name}")
        self._name = name

    async def revision(self) -> str:
        place = self._namespace, self._name
        found = parse(await self._client.call("get", ApiPath("", "podtemplates", *place), {}), _Template)
        owners = found.reference(controller=True), await owner_at(self._client, ApiPath("apps", "daemonsets", *place))
        revision = hashlib.sha256(msgspec.json.encode((found.template, owners))).hexdigest()[:10]
        labels = found.template.metadata.get("labels", {}) | {ANCHOR: self._name, REVISION: revision}
        ours = {"generateName": f"{self._name}-", "labels": labels, "ownerReferences": owners}
        self._pod = _Pod(found.template.spec, found.template.metadata | ours)
        return revision

    async def create(self, node: str) -> None:
        """Past the scheduler, so that no taint keeps it off, and no autoscaler sees a pod that waits for a node."""
        body = _Pod(self._pod.spec | {"nodeName": node}, self._pod.metadata)
        await self._client.call("create", ApiPath("", "pods", self._namespace), {}, body)

    async def delete(self, pod: OwnPod) -> None:
        await self._change("delete", pod, None)
