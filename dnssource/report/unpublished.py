"""Why a Service that asks for a host name has no record of it."""

from collections import defaultdict
from collections.abc import Iterator

from dnssource.derive.contribution import Derivation, Slot
from dnssource.derive.derived import Derived
from dnssource.derive.sources.annotations import Annotations
from dnssource.model.errors import some
from dnssource.model.objects import Ref, Service
from dnssource.model.own_annotations import UNKNOWN_ANNOTATION
from dnssource.report.troubles import why_empty


def unpublished(derived: Derived) -> Iterator[tuple[Ref, str]]:
    """One line for each such Service. Where a Problem gives the reason, as for a bad name, it is not given again."""
    for ref, service in sorted(derived.annotated.services.items()):
        derivation = derived.derivations[ref]
        names_by_reason = defaultdict(list)
        given = {each.name for each in derivation.contributions}  # as hostname or as internal-hostname
        lacking = {name: why for name, why in (*derivation.left_out, *derivation.addressless) if name not in given}
        for name, why in (lacking | dict(_emptied(derivation, derived))).items():
            names_by_reason[why].append(name)
        if names_by_reason:
            yield ref, "; ".join(f"no record for {some(names)}: {why}" for why, names in names_by_reason.items())
        elif not derivation.names and _asks_in_vain(service, derivation, derived):
            yield ref, f"no record: {derivation.note}"


def _emptied(derivation: Derivation, derived: Derived) -> Iterator[tuple[str, str]]:
    """The names that were given targets, and list none of them."""
    for each in derivation.contributions:
        decision = derived.names.decisions.get(Slot(each.name, each.terms.set_identifier))
        if decision and not decision.records:
            yield each.name, f"it {why_empty(decision)}"


def _asks_in_vain(service: Service, derivation: Derivation, derived: Derived) -> bool:
    annotations = Annotations(service, derived.rules)
    is_explained = any(problem.reason != UNKNOWN_ANNOTATION for problem in derivation.problems)
    return (annotations.has("hostname") or annotations.has("internal-hostname")) and not is_explained
