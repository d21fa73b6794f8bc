{{- with .Values.serviceMonitor }}
{{- if .enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: portdrift
  {{- include "portdrift.metadata" (list $ "aggregator" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "portdrift.selector" (list $ "aggregator") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      # The label node names the node that is reported on, never the one that the aggregator runs on.
      honorLabels: true
      {{- with .metricRelabelings }}
      metricRelabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
