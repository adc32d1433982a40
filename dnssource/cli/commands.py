"""What each subcommand does. The server, `adopt` and rich are slow to import, so each is imported where it is used."""

import argparse
import logging
import sys
from contextlib import aclosing

import msgspec
import uvloop

from dnssource.cli.arguments import Arguments
from dnssource.cli.asking import instance_of, local_instance
from dnssource.cli.instance import Instance, NotFound, Unreachable
from dnssource.cli.waiting import Patience, not_drained, wait_drained
from dnssource.derive.rules import Rules
from dnssource.formats.wire import encode_lines
from dnssource.model.duration import parse_duration
from dnssource.model.errors import Failure, UsageError
from dnssource.model.selector import Selector
from dnssource.model.steps import finish
from dnssource.reading import read_once
from dnssource.report.explain import Explainer
from dnssource.report.unpublished import unpublished
from dnssource.report.views import DrainList, Explanation, JsonView, Plan, Status
from dnssource.runtime.logs import configure_logs
from dnssource.settings.load import load_settings, unknown_variables
from dnssource.settings.meaning import backend_contradictions, contradictions, holding_contradictions, rules_of
from dnssource.settings.table import Settings

log = logging.getLogger(__name__)

_NOT_PROBED = "this command has not probed; a running instance also withholds the nodes that fail their probes"


def run(arguments: Arguments) -> None:
    command, own, flags, errors = arguments
    settings = load_settings(flags, own.config, errors)
    if settings:
        errors += contradictions(settings)
        if command == "serve":
            errors += (*backend_contradictions(settings), *holding_contradictions(settings))
    if errors or not settings:
        raise UsageError(*errors)
    configure_logs(settings.shared.log_level, settings.shared.log_format)
    for warning in unknown_variables():
        log.warning("%s", warning)
    uvloop.run(_WORK[command](settings, own))


async def _serve(settings: Settings, _: argparse.Namespace) -> None:
    from dnssource.app import serve

    await serve(settings)


async def _records(settings: Settings, own: argparse.Namespace) -> None:
    derived = (await read_once(settings)).snapshot.derived
    for problem in sorted(derived.problems()):
        log.warning("%s", problem.message, extra={"fields": {"resource": problem.resource, "reason": problem.reason}})
    for ref, why in unpublished(derived):
        log.warning("%s", why, extra={"fields": {"resource": str(ref)}})
    for decision in derived.names.decisions.values():
        if decision.falling_back:
            log.warning("%s is falling back on marked nodes", decision.slot.name)
        elif decision.on_spares:
            log.warning("%s lists its spares", decision.slot.name)
    if derived.probe_count:
        log.warning(_NOT_PROBED)
    if own.output == "json":
        sys.stdout.buffer.write(finish(encode_lines(derived.sorted_records())))
    else:
        from dnssource.cli.render import show_records

        show_records(derived.sorted_records())


async def _explain(settings: Settings, own: argparse.Namespace) -> None:
    subject, cordon, selector = own.subject, _nodes(own.cordon), _selector(own.selector)
    if not (subject or cordon or selector):
        raise UsageError("explain needs a NAME, an ADDRESS, node/NAME, KIND/NAMESPACE/NAME, --cordon or --selector")
    explanation = None
    if instance := _explaining_instance(settings):
        try:
            async with aclosing(instance):
                explanation = await instance.get(
                    Explanation, "explain", subject=subject, cordon=cordon, selector=selector
                )
        except Failure as error:
            if settings.asking.url or settings.asking.release or isinstance(error, NotFound):
                raise
            log.info("%s; reading the cluster instead", error)
    if not explanation:
        explanation = await Explainer(await read_once(settings)).explain(subject, *cordon, selector=selector)
        if any(member.probes for name in explanation.names for member in name.members):
            explanation.notes.append(_NOT_PROBED)
    _show(explanation, own.output)


def _explaining_instance(settings: Settings) -> Instance | None:
    """Whoever gives flags that decide records wants their effect, which a release would not show."""
    cluster, asking = settings.cluster, settings.asking
    names_a_cluster = bool(cluster.kubeconfig or cluster.context)
    if asking.url or asking.release or not (cluster.manifests or rules_of(settings, 0) != Rules()):
        return instance_of(settings, names_a_cluster=names_a_cluster)
    return None if cluster.manifests or names_a_cluster else local_instance()


def _asking(settings: Settings, own: argparse.Namespace) -> aclosing[Instance]:
    """Only a flag names a cluster here. A settings file or a variable may be shared with the instance beside us."""
    return aclosing(instance_of(settings, names_a_cluster="kubeconfig" in own or "context" in own))


async def _status(settings: Settings, own: argparse.Namespace) -> None:
    async with _asking(settings, own) as instance:
        status = await instance.get(Status, "status")
    _show(status, own.output)
    if own.check and status.faults:
        raise Failure(*status.faults)


async def _plan(settings: Settings, own: argparse.Namespace) -> None:
    async with _asking(settings, own) as instance:
        plan = await instance.get(Plan, "plan", all="true" if own.all else "false")
    _show(plan, own.output)
    if own.check and plan.faults:
        raise Failure(*plan.faults)


async def _wait_drained(settings: Settings, own: argparse.Namespace) -> None:
    try:
        patience = Patience() if own.timeout is None else Patience(parse_duration(own.timeout), strict=True)
    except ValueError as error:
        raise UsageError(f"--timeout: {error}") from None
    nodes, selector = _nodes(own.nodes), _selector(own.selector)
    if not nodes and not selector:
        raise UsageError("wait-drained needs a NODE or --selector")
    async with _asking(settings, own) as instance:
        try:
            await instance.connect()  # a short --timeout is for the node, and not for finding the release
        except Unreachable as error:
            log.warning("%s; trying again", error)
        drains = await wait_drained(instance, nodes, patience, selector=selector)
    drained = all(drain.drained for drain in drains)
    _show(DrainList(drained, drains) if selector or len(nodes) > 1 else drains[0], own.output)
    if not drained:
        raise not_drained(drains, patience)


def _nodes(words: list[str]) -> list[str]:
    """An empty name is refused: it is likely a variable that was not set, and its node would go unchecked."""
    names = [name.strip().removeprefix("node/") for word in words for name in word.split(",")]
    if "" in names:
        raise UsageError("a node's name is empty")
    return names


def _selector(texts: list[str]) -> str:
    """Several are joined, so a node must match them all."""
    try:
        if not all(Selector.parse(text).requirements for text in texts):
            raise ValueError("it is empty")
    except ValueError as error:
        raise UsageError(f"--selector: {error}") from None
    return ",".join(texts)


async def _adopt(settings: Settings, own: argparse.Namespace) -> None:
    from dnssource.adopt.values import adopt, advice, values_file
    from dnssource.adopt.workload import read_workload

    adoption = adopt(await read_workload(settings.cluster, own.deployment), own.image_version)
    sys.stdout.write(values_file(adoption))
    sys.stdout.flush()  # so that a terminal shows the advice last
    sys.stderr.write(advice(adoption, settings.cluster))


def _show(view: JsonView, output: str) -> None:
    if output == "json":
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(view)) + b"\n")
    else:
        from dnssource.cli.render import show

        show(view)


_WORK = {
    "serve": _serve,
    "records": _records,
    "explain": _explain,
    "status": _status,
    "plan": _plan,
    "wait-drained": _wait_drained,
    "adopt": _adopt,
}
