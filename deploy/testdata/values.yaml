# Values that turn every optional part of the chart on.
image: {registry: registry.example.com/tools/, tag: edge}
imagePullSecrets: [{name: pull}]
commonLabels: {team: network}
expected:
  - reason: "the backup agent: {{ not a template }}"
    kinds: [UndeclaredBind]
    owner: {unit: bacula-fd.service}
    protocol: TCP
    ports: [9102, 9200-9210]
    nodeSelector: {role: storage}
agent:
  podLabels: {tier: node, app.kubernetes.io/name: other}
  podAnnotations: {note: text}
  extraArgs: [--interval=2s]
  extraEnv: [{name: GOGC, value: "50"}]
  updateStrategy: {type: OnDelete}
aggregator:
  maxSeries: 2000000
  serviceAnnotations: {prometheus.io/scrape: "true"}
rbac:
  querySubjects: [{kind: Group, name: on-call}]
networkPolicy:
  enabled: true
  nodeCIDRs: [10.0.0.0/16]
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
serviceMonitor: {enabled: true, labels: {release: stack}}
prometheusRule: {enabled: true, labels: {release: stack}, runbookURL: "https://wiki.example.com/portdrift"}
dashboards: {enabled: true, namespace: monitoring, annotations: {grafana_folder: Network}}
