{{- if or .Values.openshift.enabled (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
{{- $this := list . "agent" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: portdrift-agent
  {{- include "portdrift.metadata" $this | nindent 2 }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: portdrift-agent
  {{- include "portdrift.metadata" $this | nindent 2 }}
{{ include "portdrift.binding" (append $this "Role") }}
{{- end }}
