# A plain Prometheus rules file. The chart's PrometheusRule holds the same group.
groups:
  # Rules of one group run in order, and each of these needs those before it.
  - name: portdrift
    rules:
      # A restarted aggregator knows nothing until agents are back and the grace period has passed.
      # While this is set, the two counts below keep their last values.
      - record: portdrift:unsettled
        expr: |
          absent(
            min(time() - portdrift_start_time_seconds) > 300
            and min(min_over_time(portdrift_claims_up[5m])) == 1
          )

      # The labels omit node, port and holder, so that one cause gives one alert even as those change.
      - record: portdrift:nodes_with_finding:count
        expr: |
          count by (severity, kind, workload_namespace, subject) (
            max by (severity, kind, workload_namespace, subject, node) (portdrift_finding_info)
          )
          or (portdrift:nodes_with_finding:count and on () portdrift:unsettled)

      # Nodes that have lacked a source for 10 minutes, and did not join in the last 15.
      # A node whose agent does not report counts only under source="agent".
      - record: portdrift:nodes_lacking_source:count
        expr: |
          count by (source) (
            (
              max by (node, source) (max_over_time(portdrift_source_up{source="agent"}[10m])) == 0
              or
              max by (node, source) (max_over_time(portdrift_source_up{source=~"sockets|owners|forwards"}[10m])) == 0
                and on (node) max by (node) (max_over_time(portdrift_source_up{source="agent"}[10m])) == 1
            )
            and on (node) time() - portdrift_node_join_time_seconds > 900
          ) unless on () portdrift:unsettled
          or (portdrift:nodes_lacking_source:count and on () portdrift:unsettled)

      - record: portdrift:nodes_with_forwards:count
        expr: sum(max by (node) (portdrift_source_up{source="forwards"}))

      - alert: PortdriftCriticalFinding
        expr: portdrift:nodes_with_finding:count{severity="critical"}
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.kind }} for {{ $labels.subject }} on {{ $value }} node(s)"
          description: >-
            {{ range printf "topk(5, count by (protocol, port, holder) (portdrift_finding_info{severity='critical', kind=%q, subject=%q}))" $labels.kind $labels.subject | query | sortByLabel "port" -}}
            {{ .Labels.protocol }} {{ .Labels.port }}{{ with .Labels.holder }} is held by {{ . }}{{ end }}.
            {{ end }}Run `portdrift drift` for the nodes and the fix.
          runbook_url: docs/alerts.md#portdriftcriticalfinding

      - alert: PortdriftLastingWarning
        expr: portdrift:nodes_with_finding:count{severity="warning"}
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.kind }} for {{ $labels.subject }} on {{ $value }} node(s), for over an hour"
          description: Run `portdrift drift` for the ports and the fix, or accept it with `portdrift drift -o expected`.
          runbook_url: docs/alerts.md#portdriftlastingwarning

      - alert: PortdriftAgentsSilent
        expr: portdrift:nodes_lacking_source:count{source="agent"}
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} node(s) have not reported their ports for 10 minutes"
          description: Drift on these nodes goes unseen. `portdrift drift` lists them as gaps.
          runbook_url: docs/alerts.md#portdriftagentssilent

      # Some networks keep their forwards where no agent can read them, so that gap does not alert.
      - alert: PortdriftSourceUnread
        expr: |
          portdrift:nodes_lacking_source:count{source=~"sockets|owners"}
          or portdrift:nodes_lacking_source:count{source="forwards"}
            and on () max_over_time(portdrift:nodes_with_forwards:count[1d]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.source }} of {{ $value }} node(s) have not been read in full for 10 minutes"
          description: Findings that rest on this source go unseen. `portdrift drift` gives the reason under gaps.
          runbook_url: docs/alerts.md#portdriftsourceunread

      - alert: PortdriftClaimsStale
        expr: max(max_over_time(portdrift_claims_up[5m])) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The portdrift aggregator cannot follow the API server
          description: Its view of pods, nodes and Services is out of date. Its log has the error.
          runbook_url: docs/alerts.md#portdriftclaimsstale

      - alert: PortdriftAggregatorAbsent
        expr: absent(portdrift_start_time_seconds)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: The portdrift aggregator has not been scraped for 10 minutes
          description: No new finding can raise an alert, and those that are firing cannot resolve.
          runbook_url: docs/alerts.md#portdriftaggregatorabsent

      - alert: PortdriftFindingsCapped
        expr: max(max_over_time(portdrift_series_omitted{metric="portdrift_finding_info"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} findings are missing from the metrics"
          description: The mildest findings raise no alert while the cap is reached. `portdrift drift` still lists them.
          runbook_url: docs/alerts.md#portdriftfindingscapped

      - alert: PortdriftExpectedInvalid
        expr: max(max_over_time(portdrift_expected_entries{state="invalid"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} entries of the expected list are ignored"
          description: What they were meant to accept raises alerts. `portdrift drift` names each, with the cause.
          runbook_url: docs/alerts.md#portdriftexpectedinvalid
