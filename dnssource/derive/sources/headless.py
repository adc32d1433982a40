"""Headless Services: a shared name, and one for each pod that has a host name."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from dnssource.derive.contribution import Contribution, Offer, Terms
from dnssource.derive.node_info import Reach
from dnssource.derive.select.marks import Viewpoint
from dnssource.derive.sources.annotations import Annotations, GivenTargets
from dnssource.derive.sources.draft import Draft
from dnssource.derive.sources.ignored import targets_ignored_in
from dnssource.model.objects import Endpoint, Pod, PodQuery, Service
from dnssource.model.selector import Selector

_MAX_NAMED_PODS = 16  # each costs a connection; for more, one watch of the whole namespace is cheaper


class _Backing(NamedTuple):
    """One endpoint's targets."""

    node: str
    targets: GivenTargets
    pod_addresses: bool


def add_headless(draft: Draft, service: Service, names: list[str], terms: Terms, view: Viewpoint) -> None:
    addressing = draft.rules.addressing
    kind = draft.annotations.choice("endpoints-type", "HostIP", "NodeExternalIP")
    kind = kind or ("HostIP" if addressing.publish_host_ip else "")
    pods = _pods(draft, service)
    if pods is None:
        return
    everyone: list[_Backing] = []
    by_hostname: dict[str, list[_Backing]] = defaultdict(list)
    for endpoint in draft.inventory.endpoints(service):
        if endpoint.ready or service.publish_not_ready or addressing.publish_not_ready:
            pod = pods.get(endpoint.pod)
            draft.pods_behind |= bool(endpoint.pod and not pod)
            everyone.append(_backing(draft, endpoint, pod, kind))
            if hostname := pod.hostname if pod else endpoint.hostname:
                by_hostname[hostname].append(everyone[-1])

    origin = f"the {kind} of each ready endpoint" if kind else "the ready endpoints"
    for name in names:
        draft.add(
            _contribution(draft, name, terms, origin, everyone, replace(view, identity=service.publish_not_ready))
        )
        for hostname, backings in sorted(by_hostname.items()) if not name.startswith("*") else ():
            for own in draft.managed(draft.valid([f"{hostname}.{name}"])):
                draft.add(
                    _contribution(draft, own, terms, "the pod of that host name", backings, Viewpoint(identity=True))
                )


def _pods(draft: Draft, service: Service) -> Mapping[str, Pod] | None:
    draft.pods = _queries(draft, service)
    draft.reads.update(draft.pods)
    if not all(query in draft.inventory.pods for query in draft.pods):
        draft.pods_unknown = True
        draft.note = "its Pod watch is late or failing, so its names stay as they are"
        return None
    return {name: pod for query in draft.pods for name, pod in draft.inventory.pods[query].items()}


def _queries(draft: Draft, service: Service) -> tuple[PodQuery, ...]:
    if service.selector:
        return (PodQuery(service.namespace, Selector.of(service.selector)),)
    named = sorted({endpoint.pod for endpoint in draft.inventory.endpoints(service) if endpoint.pod})
    if len(named) > _MAX_NAMED_PODS:
        return (PodQuery(service.namespace),)
    return tuple(PodQuery(service.namespace, name=name) for name in named)


def _backing(draft: Draft, endpoint: Endpoint, pod: Pod | None, kind: str) -> _Backing:
    node = endpoint.node or (pod.node if pod else "")
    info = draft.inventory.infos.get(node)
    if targets := pod and _pod_targets(draft, pod):
        draft.reads.add(node)
        return _Backing(node, targets, not (info and set(targets.addresses) & set(info.addresses)))
    if not kind or not (node or endpoint.pod):
        return _Backing(node, GivenTargets((endpoint.address,)), pod_addresses=bool(node))
    draft.reads.add(node)
    addresses: tuple[str, ...] = ()
    if kind == "HostIP" and pod and pod.host_ip:
        addresses = (pod.host_ip,)
    elif kind == "HostIP" and info:
        addresses = info.internal[:1]  # what the kubelet would report
    elif info:
        addresses = Reach(public=True).addresses(info, draft.rules.addressing)
    return _Backing(node, GivenTargets(addresses), pod_addresses=False)


def _pod_targets(draft: Draft, pod: Pod) -> GivenTargets | None:
    annotations = Annotations(pod, draft.rules)
    annotations.report_unknown()
    targets = annotations.targets()
    draft.ignored += targets_ignored_in(pod.annotations, draft.rules.naming.annotation_prefixes, annotations.resource)
    for problem in annotations.problems:
        draft.annotations.report(problem.reason, f"{problem.resource}: {problem.message}")
    return targets


def _contribution(
    draft: Draft, name: str, terms: Terms, origin: str, backings: list[_Backing], view: Viewpoint
) -> Contribution:
    offers, choice = [], None if view.identity else draft.annotations.choice_of_nodes()
    for pod_addresses in {backing.pod_addresses for backing in backings}:
        by_node: dict[str, set[str]] = defaultdict(set)
        for backing in backings:
            if backing.pod_addresses == pod_addresses:
                by_node[backing.node].update(draft.rules.addressing.allowed(backing.targets.addresses))
        loose = tuple(sorted(by_node.pop("", ())))
        placed = {node: tuple(sorted(addresses)) for node, addresses in by_node.items() if addresses}
        offers.append(Offer.of(replace(view, ignores_exclusion=pod_addresses), placed, loose, choice))
    cnames = tuple(sorted({cname for backing in backings for cname in backing.targets.names}))
    terms = replace(terms, cap=0) if view.identity else terms
    hosts = None if view.identity else draft.hosts_offer(view, tuple(c for c in cnames if c != name), choice)
    return Contribution(name, terms, origin, tuple(offers), cnames, own=view.identity, follows_pods=True, hosts=hosts)
