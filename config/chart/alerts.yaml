# Prometheus alert rules. For the Prometheus Operator, put `groups` under a PrometheusRule's `spec`.
groups:
  - name: dnssource
    rules:
      - alert: DnssourceAbsent
        expr: absent(dnssource_build_info)
        for: 5m # longer than a pod takes to move
        labels: {severity: critical}
        annotations:
          summary: No dnssource is being scraped.
          description: Nodes that fail now stay in DNS, and the embedded backend does not answer.

      - alert: DnssourceNotReady
        expr: dnssource_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: dnssource has not read the cluster since it started.
          description: Syncs fail and the embedded backend answers SERVFAIL. The log names the cause.

      - alert: DnssourceWatchStale
        expr: dnssource_watch_age_seconds > 180 # a quiet watch is renewed every minute
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: dnssource no longer hears about {{ $labels.resource }}.
          description: It serves the last state that it knew. `dnssource status` names the cause.

      - alert: DnssourceBackendFailing
        expr: dnssource_backend_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: dnssource cannot use its backend.
          description: No change reaches DNS. `dnssource status` names the cause.

      - alert: DnssourceStateFailing
        expr: dnssource_state_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: dnssource cannot write its state file.
          description: Is the disk full? Nodes are still withheld, but the embedded backend takes no change from a sync.

      - alert: DnssourceLeaseVacant
        expr: min by (namespace, job) (dnssource_lease_vacant) == 1
        for: 2m # a takeover takes 10 s
        labels: {severity: critical}
        annotations:
          summary: No replica of dnssource holds the Lease.
          description: No change reaches DNS. `dnssource status` names the cause.

      - alert: DnssourceChangesPending
        expr: dnssource_pending_names > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The backend or a secondary has not confirmed a change.
          description: A withheld node may still get traffic. The log names the record or the secondary.

      - alert: DnssourceNoAddress
        expr: dnssource_names_without_address > 0
        for: 5m # a new Service takes a while to get its first
        labels: {severity: critical}
        annotations:
          summary: Names have no address to list.
          description: Clients cannot reach them here. `dnssource status` lists the names, each with its reason.

      - alert: DnssourcePeerSilent
        expr: dnssource_peer_silent == 1
        for: 2m # longer than a site's only replica takes to restart
        labels: {severity: critical}
        annotations:
          summary: Site {{ $labels.peer }} is silent, and is left out of this site's answers.
          description: It is down, or the sites are partitioned and each serves its own nodes. `dnssource status` has the cause.

      - alert: DnssourceFallingBack
        expr: dnssource_names_falling_back > 0
        for: 10m # a drain can do this briefly
        labels: {severity: warning}
        annotations:
          summary: Names list marked nodes to keep their minimum.
          description: "`dnssource status` lists the names, and `dnssource explain NAME` the nodes."

      - alert: DnssourceProbesIgnored
        expr: dnssource_names_ignoring_probes > 0
        for: 2m # longer than a flapping probe's probation
        labels: {severity: warning}
        annotations:
          summary: Most probes of a name fail, so all of them are ignored.
          description: Either dnssource cannot reach the nodes, or most are down. `dnssource status` lists the probes.

      - alert: DnssourceSyncStale
        # The stamp is 0 until the first sync, which the next rule awaits.
        expr: time() - (dnssource_last_sync_timestamp_seconds > 0) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: external-dns has stopped syncing.
          description: Its own names, and with another backend all names, are neither created nor deleted.

      - alert: DnssourceNoSync
        expr: dnssource_awaiting_first_sync == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: external-dns has not synced since dnssource started.
          description: Its own names, and with another backend all names, are neither created nor deleted.

      - alert: DnssourceServfail
        expr: rate(dnssource_dns_queries_total{rcode="SERVFAIL"}[2m]) > 0
        for: 10m # longer than the start-up grace
        labels: {severity: warning}
        annotations:
          summary: The embedded backend keeps answering SERVFAIL.
          description: It awaits the cluster or external-dns's first sync, or is asked for names that only a silent site has.

      - alert: DnssourceHoldCutShort
        expr: increase(dnssource_holds_ended_total{reason="max-hold"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A drain went on at the limit of its hold, while DNS could still lead to its node.
          description: >-
            The limit is --max-hold, or a shorter one for a spot node or under an autoscaler's taint.
            The Node's Released Event has the name. Lower its TTL, or mend the backend.

      - alert: DnssourceEvictionsUnjudged
        expr: increase(dnssource_evictions_total{result="failed"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: dnssource admitted evictions without a verdict.
          description: Their drain did not wait for DNS. The log names the cause.

      - alert: DnssourceAdmissionCheckFailing
        expr: dnssource_admission_check_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The eviction webhook is {{ $labels.reason }}, so drains may not wait for DNS.
          description: The API server admits every eviction while it cannot call the webhook. `dnssource status` has more.

      - alert: DnssourceProblems
        expr: dnssource_problems > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Some annotations or records are not being used.
          description: "`dnssource status` lists them."
