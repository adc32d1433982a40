"""NodePort Services: node addresses and SRV records."""

from collections import defaultdict

from msgspec.structs import replace

from dnssource.derive.contribution import Choice, Contribution, Offer, Terms
from dnssource.derive.node_info import Reach
from dnssource.derive.select.marks import LocalEndpoints, Viewpoint
from dnssource.derive.sources.annotations import NODE_SELECTOR
from dnssource.derive.sources.draft import Draft
from dnssource.model.objects import Service
from dnssource.model.record import ADDRESS_TYPES
from dnssource.model.selector import Selector

_FAMILIES = {"IPv4": "A", "IPv6": "AAAA"}


def add_node_port(
    draft: Draft, service: Service, public: list[str], internal: list[str], terms: Terms, view: Viewpoint
) -> None:
    for name in dict.fromkeys(public + internal):
        _add_srv(draft, service, name, terms)
    selector = draft.annotations.node_selector()
    if not selector:
        draft.note = "its node selector is bad, and so selects no node"
        draft.addressless |= dict.fromkeys(public + internal, draft.note)
        return
    spares, access = draft.annotations.spare_selector(), draft.annotations.is_public()
    draft.reads.update(filter(None, (selector, spares)))
    types = tuple(kind for family, kind in _FAMILIES.items() if family in service.ip_families) or ADDRESS_TYPES
    # Settled over all selected nodes, so that neither a cordon nor a moved pod exposes private addresses.
    pool = draft.inventory.selection(selector)
    if spares and not pool.infos:
        pool = draft.inventory.selection(spares)
    has_public = not pool.public_types.isdisjoint(types)
    for names, is_public in ((public, has_public if access is None else access), (internal, False)):
        if names:
            origin, offers = _offers(draft, service, selector, spares, Reach(is_public, types), view)
            for name in names:
                draft.add(Contribution(name, terms, origin, offers, follows_pods=service.local))


def _offers(
    draft: Draft, service: Service, selector: Selector, spares: Selector | None, reach: Reach, view: Viewpoint
) -> tuple[str, tuple[Offer, ...]]:
    origin, offer = _offer(draft, service, selector, reach, view)
    if not spares:
        return origin, (offer,)
    origin += f"; spares match {spares}"
    if not draft.annotations.has(NODE_SELECTOR):  # the spares are among the offer's nodes
        return origin, (replace(offer, choice=Choice(spares=spares)),)
    return origin, (offer, _offer(draft, service, spares, reach, replace(view, spare=True))[1])


def _offer(draft: Draft, service: Service, selector: Selector, reach: Reach, view: Viewpoint) -> tuple[str, Offer]:
    selection = draft.inventory.selection(selector)
    families = f"{service.ip_families[0]} " if len(service.ip_families) == 1 else ""
    origin = f"the {'external' if reach.public else 'internal'} {families}addresses of "
    origin += f"the nodes that match {selector}" if selector.requirements else "the nodes"
    if service.local:
        hosts = {endpoint.node for endpoint in draft.inventory.endpoints(service)}
        draft.reads.update(hosts)
        placed = {
            node: addresses
            for node in hosts & selection.infos.keys()
            if (addresses := reach.addresses(selection.infos[node], draft.rules.addressing))
        }
        if placed:
            local = replace(view, local=LocalEndpoints.of(draft.inventory.endpoints(service)))
            return f"{origin} with an endpoint (Local policy)", Offer.of(local, placed)
        # The name outlives its pods, so that resolvers never cache its absence.
        view = replace(view, local=LocalEndpoints())
    return origin, selection.offer(reach, view)


def _add_srv(draft: Draft, service: Service, name: str, terms: Terms) -> None:
    if name.startswith("*"):
        return  # an SRV record can neither lie below a wildcard nor point at one
    targets = defaultdict(list)
    for port in service.ports:
        if port.node_port:
            targets[port.protocol.lower()].append(f"0 50 {port.node_port} {name}.")
    for protocol, srv in targets.items():
        for srv_name in draft.managed(draft.valid([f"_{service.name}._{protocol}.{name}"])):
            draft.add(Contribution(srv_name, terms, "the node ports", srv=tuple(srv)))
