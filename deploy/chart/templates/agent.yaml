{{- $this := list . "agent" }}
{{- $agent := .Values.agent -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: portdrift-agent
  {{- include "portdrift.metadata" $this | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: portdrift-agent
  {{- include "portdrift.metadata" $this | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "portdrift.selector" $this | nindent 6 }}
  {{- with $agent.updateStrategy }}
  updateStrategy:
    type: {{ .type }}
    {{- if eq .type "RollingUpdate" }}
    rollingUpdate:
      {{- toYaml .rollingUpdate | nindent 6 }}
    {{- end }}
  {{- end }}
  template:
    metadata:
      {{- include "portdrift.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "portdrift.pod" $this | nindent 6 }}
      hostNetwork: true
      hostPID: true
      dnsPolicy: ClusterFirstWithHostNet
      # The Service's address comes from the environment, which still works when DNS does not.
      enableServiceLinks: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      containers:
        - name: agent
          {{- include "portdrift.container" $this | nindent 10 }}
          args:
            - --aggregator=portdrift-aggregator.{{ .Release.Namespace }}.svc:7470
            - --ca-file=/etc/portdrift/ca/ca.crt
            - --token-file=/etc/portdrift/token/token
            - --cgroup-root=/host/cgroup
            - --bind-hooks={{ $agent.bindHooks }}
            - --interval={{ $agent.interval }}
            - --log-level={{ .Values.logLevel }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # `portdrift --inspect` reaches this by an exec. The pod has a /dev/shm of its own.
            - name: PORTDRIFT_INSPECT_SOCKET
              value: /dev/shm/inspect.sock
            {{- include "portdrift.env" $agent | nindent 12 }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if $agent.privileged }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: {{ concat $agent.capabilities (ternary (list "BPF" "PERFMON") list $agent.bindHooks) | uniq | toJson }}
            # The default SELinux and AppArmor profiles hide the descriptors of the node's processes.
            seLinuxOptions: {type: spc_t}
            {{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
            appArmorProfile: {type: Unconfined}
            {{- end }}
            {{- end }}
          volumeMounts:
            - {name: ca, mountPath: /etc/portdrift/ca, readOnly: true}
            - {name: token, mountPath: /etc/portdrift/token, readOnly: true}
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
      volumes:
        # Naming the key makes the kubelet retry the mount until the CA is there. An empty volume
        # would be mounted at once, and filled only at the next sync, a minute later.
        - name: ca
          {{- if .Values.tls.existingSecret }}
          secret:
            secretName: {{ quote .Values.tls.existingSecret }}
          {{- else }}
          configMap:
            name: portdrift-ca
          {{- end }}
            items: [{key: ca.crt, path: ca.crt}]
        - name: token
          projected:
            sources:
              - serviceAccountToken: {audience: portdrift, expirationSeconds: 3600, path: token}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
