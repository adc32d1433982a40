"""A name's members as they are shown, each with its verdict, its marks and its probes."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from dnssource.derive.health.checks import PROBE
from dnssource.derive.select.decision import Decision, MemberVerdict
from dnssource.derive.select.marks import Cause
from dnssource.desired.snapshot import Snapshot
from dnssource.model.clock import timestamp
from dnssource.model.probe import Probe, ProbeState
from dnssource.report.listed import is_left_in_dns
from dnssource.report.views import CauseView, MemberView, ProbeView
from dnssource.served.targets import Targets


def cause_views(causes: Iterable[Cause]) -> list[CauseView]:
    return [CauseView(cause.mark.name, cause.detail) for cause in causes]


def probe_view(desired: Snapshot, probe: Probe) -> ProbeView:
    result, nodes = desired.derived.probe_results.get(probe), desired.nodes.owners.get(probe.address, ())
    state, since, last = (result.state, result.since, result.last.detail) if result else (ProbeState.UNKNOWN, 0, "")
    return ProbeView(str(probe), probe.check.host, min(nodes, default=""), state, timestamp(since), last)


def members(desired: Snapshot, decision: Decision, keys: Iterable[str], served: Targets | None) -> Iterator[MemberView]:
    """`served` is None where we do not know what DNS serves."""
    membership = decision.membership
    for key in keys:
        member = membership.roster.members[key]
        view = MemberView(
            member.node,
            member.zone,
            member.addresses,
            decision.verdict(key),
            cause_views(membership.causes.get(key, ())),
            [probe_view(desired, probe) for probe in desired.names.probes(decision, key)],
            member.spare,
            probe_ignored=key in membership.probed.ignored,
            still_in_dns=is_left_in_dns(served, decision, key),
        )
        yield replace(view, addresses=(), hosts=member.addresses) if membership.roster.is_cname else view


def strays(decision: Decision) -> Iterator[MemberView]:
    roster = decision.membership.roster
    for target in roster.strays:
        if roster.is_cname:
            is_picked = any(target in record.targets for record in decision.records)
            yield MemberView(
                "", "", (), MemberVerdict.PUBLISHED if is_picked else MemberVerdict.CAPPED, [], hosts=(target,)
            )
        else:
            yield MemberView("", "", (target,), MemberVerdict.PUBLISHED, [])


def unprobed(desired: Snapshot, decision: Decision) -> str:
    """What to know of a name that shares out nodes and has no probe. Empty for any other."""
    merged, roster, infos = decision.merged, decision.membership.roster, desired.nodes.infos
    if merged.own or any(health.check for health in merged.healths) or desired.overrules(decision):
        return ""
    # Only a node's own addresses can be probed, and not those of its pods.
    present = ((infos[key], member) for key, member in roster.members.items() if key in infos)
    if not any(info.behind(target) for info, member in present for target in member.addresses):
        return ""
    follows_pods = decision.slot.sender is None and any(each.follows_pods for each in merged.contributions)
    if follows_pods or any(health.endpoints_from for health in merged.healths):
        state = "Only its pods' readiness checks this name, so a crashed node stays published until Kubernetes notices"
    else:
        state = "Nothing checks this name, so a node whose listener is dead stays published"
    resource = merged.contributions[0].terms.resource
    can_annotate = desired.rules.checking.probe_annotations and resource and not resource.startswith("node/")
    annotate = f"annotate {resource} with {PROBE}=tcp:PORT, or " if can_annotate else ""
    return f"{state}.\nTo probe it, {annotate}give --probe=tcp:PORT."
