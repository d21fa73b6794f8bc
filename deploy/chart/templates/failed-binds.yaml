{{- if include "portdrift.keepsFailedBinds" . -}}
# The aggregator keeps failed binds here, so that they outlast an upgrade.
apiVersion: v1
kind: ConfigMap
metadata:
  name: portdrift-failed-binds
  {{- include "portdrift.metadata" (list . "aggregator") | nindent 2 }}
{{- end }}
