"""Joins the parts that look after dnssource's own pods, as far as the settings ask for them."""

from dnssource.deployment.anchors import Anchors
from dnssource.deployment.chore import repeat
from dnssource.deployment.replicas import ReplicaCare
from dnssource.model.errors import Problem
from dnssource.report.view import View
from dnssource.runtime.process import run_together
from dnssource.settings.table import Settings


class OwnPodsCare:
    def __init__(self, settings: Settings, view: View) -> None:
        self._settings, self._view = settings, view
        self._replicas: ReplicaCare | None = None

    def is_stranded(self) -> bool:
        return bool(self._replicas and self._replicas.is_stranded)

    async def run(self) -> None:
        settings, view = self._settings, self._view
        options, holding = settings.backend, settings.holding
        lease, ledger = options.lease, view.ledger
        if not (lease and ledger and (options.replica_selector or holding.anchor_template)):
            return
        from dnssource.cluster.client.credentials import Credentials
        from dnssource.cluster.client.requests import ApiClient
        from dnssource.cluster.own.anchors import LiveAnchors
        from dnssource.cluster.own.replicas import LiveReplicas

        def is_holder() -> bool:
            return ledger.leading

        await view.engine.ready()
        client, chores = ApiClient(Credentials(settings.cluster.kubeconfig, settings.cluster.context)), []
        if options.replica_selector:
            first, second = settings.listeners.dns_listen, settings.listeners.replica_dns_listen
            second_ports = {first.port: second.port} if second else {}
            pods = LiveReplicas(client, lease.namespace, str(options.replica_selector), second_ports)
            lanes = holding.admission_lanes or 0
            self._replicas = ReplicaCare(pods, view.engine, view.drains, is_holder, options.replica_service, lanes)
            problem = Problem(str(lease), "ReplicasUntended", "the replicas may not be routed to as they should be")
            chores.append(repeat(pods, self._replicas.tend, view.board, problem))
        if holding.anchor_template:
            anchors = LiveAnchors(client, lease.namespace, holding.anchor_template)
            keeper = Anchors(anchors, view.engine, is_holder, holding.max_hold)
            problem = Problem(str(lease), "AnchorsUntended", "a node that runs only DaemonSets may be drained unheld")
            chores.append(repeat(anchors, keeper.tend, view.board, problem))
        try:
            await run_together(*chores)
        finally:
            await client.close()
