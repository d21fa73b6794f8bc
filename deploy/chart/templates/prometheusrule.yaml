{{- with .Values.prometheusRule }}
{{- if .enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: portdrift
  {{- include "portdrift.metadata" (list $ "aggregator" .labels) | nindent 2 }}
spec:
  {{- $.Files.Get "rules/portdrift.yaml" | replace "docs/alerts.md" .runbookURL | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
