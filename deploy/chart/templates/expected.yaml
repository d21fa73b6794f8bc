apiVersion: v1
kind: ConfigMap
metadata:
  name: portdrift-expected
  {{- include "portdrift.metadata" (list . "aggregator") | nindent 2 }}
data:
  expected.yaml: |
    {{- dict "expected" (.Values.expected | default list) | toYaml | nindent 4 }}
