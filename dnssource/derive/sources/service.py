"""The names of a Service."""

from msgspec.structs import replace

from dnssource.derive.contribution import Derivation, Terms
from dnssource.derive.inventory import Inventory
from dnssource.derive.select.marks import LocalEndpoints, Viewpoint
from dnssource.derive.sources.annotations import GivenTargets, parse_target
from dnssource.derive.sources.draft import Draft
from dnssource.derive.sources.headless import add_headless
from dnssource.derive.sources.node_port import add_node_port
from dnssource.model.objects import Service

_NO_NAME = "it has no valid name from a hostname annotation or --fqdn-template"
_NOT_TEMPLATED = "--ignore-hostname-annotation is set, and --fqdn-template gives it no valid name"


def derive_service(service: Service, inventory: Inventory) -> Derivation:
    draft = Draft(service, inventory)
    naming, annotations = draft.rules.naming, draft.annotations
    if naming.namespaces and service.namespace not in naming.namespaces:
        return draft.finish("it is outside --namespace")
    if naming.service_types and service.type not in naming.service_types:
        return draft.finish(f"--service-type-filter does not include {service.type}")
    if exclusion := draft.exclusion():
        return draft.finish(exclusion)

    draft.find_ignored()
    public, internal = _names(draft)
    if not public and not internal:
        return draft.finish(draft.note or (_NOT_TEMPLATED if naming.ignore_hostname_annotation else _NO_NAME))
    terms = replace(
        annotations.terms(), set_identifier=annotations.text("set-identifier"), properties=annotations.properties()
    )
    view = Viewpoint(annotations.tolerations())
    if targets := annotations.targets():
        draft.add_targets(
            public + internal, terms, "the target annotation", targets, view, annotations.choice_of_nodes()
        )
    elif service.type == "ExternalName":
        targets, choice = _external(draft, service), annotations.choice_of_nodes()
        draft.add_targets(public + internal, terms, "the external name or IPs", targets, view, choice)
    elif service.type == "NodePort":
        add_node_port(draft, service, public, internal, terms, view)
    elif service.headless:
        add_headless(draft, service, public + internal, terms, view)
    else:
        _add_virtual(draft, service, public, internal, terms, view)
    return draft.finish()


def _names(draft: Draft) -> tuple[list[str], list[str]]:
    naming, annotations = draft.rules.naming, draft.annotations
    # As in external-dns, even an empty annotation takes the template's place.
    annotated = not naming.ignore_hostname_annotation and any(
        annotations.exact(name) is not None for name in ("hostname", "internal-hostname")
    )
    public = annotations.names("hostname") if annotated else []
    internal = annotations.names("internal-hostname") if annotated else []
    if not annotated or naming.combine_template:
        public += draft.render(naming.templates)
    return draft.managed(public), draft.managed(internal)


def _add_virtual(
    draft: Draft, service: Service, public: list[str], internal: list[str], terms: Terms, view: Viewpoint
) -> None:
    """LoadBalancer and ClusterIP."""
    if service.type == "LoadBalancer":
        if service.local:
            view = replace(view, local=LocalEndpoints.of(draft.inventory.endpoints(service)))
        choice = draft.annotations.choice_of_nodes(with_access=True)
        if service.external_ips:
            draft.add_targets(public, terms, "the external IPs", GivenTargets(service.external_ips), view, choice)
        else:
            status = _parse(draft, service.balancer_names, service.balancer_ips)
            draft.add_targets(public, terms, "the load balancer's status", status, view, choice)
    elif draft.rules.addressing.publish_internal_services:
        internal = public + internal
    elif public:
        draft.note = "a ClusterIP Service needs internal-hostname or --publish-internal-services"
        draft.left_out |= dict.fromkeys(public, draft.note)
    if internal:
        draft.add_targets(internal, terms, "the cluster IPs", GivenTargets(service.cluster_ips), view)


def _external(draft: Draft, service: Service) -> GivenTargets:
    return GivenTargets(service.external_ips) if service.external_ips else _parse(draft, (service.external_name,), ())


def _parse(draft: Draft, hosts: tuple[str, ...], addresses: tuple[str, ...]) -> GivenTargets:
    """A field meant for a host name may hold an address."""
    return GivenTargets(addresses).joined(draft.annotations.usable(hosts, parse_target, "BadTarget"))
