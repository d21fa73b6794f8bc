# Cases for `promtool test rules`. One sample is one minute. The aggregator "old" has been up for long.
rule_files: [../chart/rules/portdrift.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster with bind hooks off is quiet
    interval: 1m
    input_series:
      - &started {series: 'portdrift_start_time_seconds{instance="old"}', values: -9000x200}
      - &claims {series: 'portdrift_claims_up{instance="old"}', values: 1x200}
      - &joined {series: 'portdrift_node_join_time_seconds{node="a"}', values: -9000x200}
      - &agent {series: 'portdrift_source_up{node="a", source="agent"}', values: 1x200}
      - {series: 'portdrift_source_up{node="a", source="sockets"}', values: 1x200}
      - {series: 'portdrift_source_up{node="a", source="binds"}', values: 0x200}
      - {series: 'portdrift_series_omitted{metric="portdrift_finding_info"}', values: 0x200}
      - {series: 'portdrift_series_omitted{metric="portdrift_port_info"}', values: 70x200}
    promql_expr_test:
      - &never {expr: 'count_over_time(ALERTS{alertstate="firing"}[3h])', eval_time: 100m, exp_samples: []}

  - name: a conflict on several nodes and protocols pages once, and resolves with its cause
    interval: 1m
    input_series:
      - *started
      - *claims
      - series: portdrift_finding_info{node="a", protocol="TCP", port="53", severity="critical", kind="BindConflict", workload_namespace="dns", subject="dns/DaemonSet/cache", holder="dnsmasq.service"}
        values: 1x9 stale
      - series: portdrift_finding_info{node="a", protocol="UDP", port="5353", severity="critical", kind="BindConflict", workload_namespace="dns", subject="dns/DaemonSet/cache", holder="avahi-daemon.service"}
        values: 1x9 stale
      - series: portdrift_finding_info{node="b", protocol="TCP", port="53", severity="critical", kind="BindConflict", workload_namespace="dns", subject="dns/DaemonSet/cache", holder="dnsmasq.service"}
        values: 1x9 stale
    alert_rule_test:
      - alertname: PortdriftCriticalFinding
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, kind: BindConflict, workload_namespace: dns, subject: dns/DaemonSet/cache}
            exp_annotations:
              summary: BindConflict for dns/DaemonSet/cache on 2 node(s)
              description: TCP 53 is held by dnsmasq.service. UDP 5353 is held by avahi-daemon.service. Run `portdrift drift` for the nodes and the fix.
              runbook_url: docs/alerts.md#portdriftcriticalfinding
      - {alertname: PortdriftCriticalFinding, eval_time: 10m, exp_alerts: []}

  - name: a restart of 20 minutes neither resolves nor repeats a page
    interval: 1m
    input_series:
      - {series: 'portdrift_start_time_seconds{instance="old"}', values: -9000x69 stale}
      - {series: 'portdrift_claims_up{instance="old"}', values: 1x69 stale}
      - {series: 'portdrift_finding_info{instance="old", node="a", severity="critical", kind="StaleForward", subject="x"}', values: 1x69 stale}
      - {series: 'portdrift_finding_info{instance="old", node="a", severity="warning", kind="SharedPort", subject="y"}', values: 1x69 stale}
      - {series: 'portdrift_finding_info{instance="old", node="a", severity="critical", kind="StaleForward", subject="mended"}', values: 1x69 stale}
      - {series: 'portdrift_source_up{instance="old", node="a", source="agent"}', values: 1x69 stale}
      - {series: 'portdrift_source_up{instance="old", node="b", source="agent"}', values: 0x69 stale}
      - {series: 'portdrift_node_join_time_seconds{instance="old", node="a"}', values: -9000x69 stale}
      - {series: 'portdrift_node_join_time_seconds{instance="old", node="b"}', values: -9000x69 stale}
      - {series: 'portdrift_start_time_seconds{instance="new"}', values: _x90 5400x30}
      - {series: 'portdrift_claims_up{instance="new"}', values: _x90 0 1x29}
      - {series: 'portdrift_finding_info{instance="new", node="a", severity="critical", kind="StaleForward", subject="x"}', values: _x94 1x26}
      - {series: 'portdrift_finding_info{instance="new", node="a", severity="warning", kind="SharedPort", subject="y"}', values: _x94 1x26}
      - {series: 'portdrift_source_up{instance="new", node="a", source="agent"}', values: _x90 0 0 1x28}
      - {series: 'portdrift_source_up{instance="new", node="b", source="agent"}', values: _x90 0x30}
      - {series: 'portdrift_node_join_time_seconds{instance="new", node="a"}', values: _x90 -9000x30}
      - {series: 'portdrift_node_join_time_seconds{instance="new", node="b"}', values: _x90 -9000x30}
    promql_expr_test:
      # Each of these fired at every evaluation from minute 66 to 115.
      - expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[49m30s]) == 50)
        eval_time: 115m
        exp_samples:
          - {labels: '{alertname="PortdriftCriticalFinding"}', value: 1}
          - {labels: '{alertname="PortdriftLastingWarning"}', value: 1}
          - {labels: '{alertname="PortdriftAgentsSilent"}', value: 1}
      - expr: max(max_over_time(portdrift:nodes_lacking_source:count[2h]))
        eval_time: 115m
        exp_samples: [{labels: '{}', value: 1}]
      - {expr: 'ALERTS{subject="mended"}', eval_time: 98m, exp_samples: []}
    alert_rule_test:
      - {alertname: PortdriftAggregatorAbsent, eval_time: 79m, exp_alerts: []}
      - alertname: PortdriftAggregatorAbsent
        eval_time: 81m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The portdrift aggregator has not been scraped for 10 minutes
              description: No new finding can raise an alert, and those that are firing cannot resolve.
              runbook_url: docs/alerts.md#portdriftaggregatorabsent

  - name: a warning waits for an hour
    interval: 1m
    input_series:
      - *started
      - *claims
      - {series: 'portdrift_finding_info{node="a", severity="warning", kind="UndeclaredBind", subject="nginx.service"}', values: 1x200}
    alert_rule_test:
      - {alertname: PortdriftLastingWarning, eval_time: 59m, exp_alerts: []}
      - {alertname: PortdriftCriticalFinding, eval_time: 61m, exp_alerts: []}
      - alertname: PortdriftLastingWarning
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, kind: UndeclaredBind, subject: nginx.service}
            exp_annotations:
              summary: UndeclaredBind for nginx.service on 1 node(s), for over an hour
              description: Run `portdrift drift` for the ports and the fix, or accept it with `portdrift drift -o expected`.
              runbook_url: docs/alerts.md#portdriftlastingwarning

  - name: a slow new node, reboots one after another and a removed node page nobody
    interval: 1m
    input_series:
      - *started
      - *claims
      - *joined
      - {series: 'portdrift_source_up{node="a", source="agent"}', values: 1x19 0x7 1x100}
      - {series: 'portdrift_node_join_time_seconds{node="b"}', values: -9000x34 stale}
      - {series: 'portdrift_source_up{node="b", source="agent"}', values: 1x26 0x7 stale}
      - {series: 'portdrift_node_join_time_seconds{node="new"}', values: _x50 3000x100}
      - {series: 'portdrift_source_up{node="new", source="agent"}', values: _x50 0x13 1x100}
      - {series: 'portdrift_source_up{node="new", source="sockets"}', values: _x50 0x13 1x100}
    promql_expr_test: [*never]

  - name: a silent node is one alert, and not one for each source
    interval: 1m
    input_series:
      - *started
      - *claims
      - *joined
      - {series: 'portdrift_source_up{node="a", source="agent"}', values: 1x9 0x100}
      - {series: 'portdrift_source_up{node="a", source="sockets"}', values: 1x9 0x100}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertname="PortdriftSourceUnread"}[1h])', eval_time: 40m, exp_samples: []}
    alert_rule_test:
      - {alertname: PortdriftAgentsSilent, eval_time: 18m, exp_alerts: []}
      - alertname: PortdriftAgentsSilent
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, source: agent}
            exp_annotations:
              summary: 1 node(s) have not reported their ports for 10 minutes
              description: Drift on these nodes goes unseen. `portdrift drift` lists them as gaps.
              runbook_url: docs/alerts.md#portdriftagentssilent

  - name: forwards that were readable are lost
    interval: 1m
    input_series:
      - *started
      - *claims
      - *joined
      - *agent
      - {series: 'portdrift_source_up{node="a", source="forwards"}', values: 1x9 0x100}
    alert_rule_test:
      - {alertname: PortdriftSourceUnread, eval_time: 18m, exp_alerts: []}
      - alertname: PortdriftSourceUnread
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, source: forwards}
            exp_annotations:
              summary: The forwards of 1 node(s) have not been read in full for 10 minutes
              description: Findings that rest on this source go unseen. `portdrift drift` gives the reason under gaps.
              runbook_url: docs/alerts.md#portdriftsourceunread

  - name: forwards that were never readable are quiet
    interval: 1m
    input_series:
      - *started
      - *claims
      - *joined
      - *agent
      - {series: 'portdrift_source_up{node="a", source="forwards"}', values: 0x200}
    promql_expr_test: [*never]

  - name: the API server is away for 3 minutes, then for long
    interval: 1m
    input_series:
      - *started
      - {series: portdrift_claims_up, values: 1x4 0x2 1x11 0x100}
    alert_rule_test:
      - {alertname: PortdriftClaimsStale, eval_time: 7m, exp_alerts: []}
      - alertname: PortdriftClaimsStale
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The portdrift aggregator cannot follow the API server
              description: Its view of pods, nodes and Services is out of date. Its log has the error.
              runbook_url: docs/alerts.md#portdriftclaimsstale

  - name: findings overflow their cap
    interval: 1m
    input_series:
      - *started
      - *claims
      - {series: 'portdrift_series_omitted{metric="portdrift_finding_info"}', values: 12x100}
    alert_rule_test:
      - {alertname: PortdriftFindingsCapped, eval_time: 14m, exp_alerts: []}
      - alertname: PortdriftFindingsCapped
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 12 findings are missing from the metrics
              description: The mildest findings raise no alert while the cap is reached. `portdrift drift` still lists them.
              runbook_url: docs/alerts.md#portdriftfindingscapped

  - name: an entry of the expected list is bad
    interval: 1m
    input_series:
      - *started
      - *claims
      - {series: 'portdrift_expected_entries{state="unmatched"}', values: 3x100}
      - {series: 'portdrift_expected_entries{state="invalid"}', values: 0x19 2x80}
    alert_rule_test:
      - {alertname: PortdriftExpectedInvalid, eval_time: 30m, exp_alerts: []}
      - alertname: PortdriftExpectedInvalid
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 2 entries of the expected list are ignored
              description: What they were meant to accept raises alerts. `portdrift drift` names each, with the cause.
              runbook_url: docs/alerts.md#portdriftexpectedinvalid
