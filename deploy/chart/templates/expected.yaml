{{- /* Checks of an entry that the JSON schema cannot express. */ -}}
{{- $octet := "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])" }}
{{- $ipv4 := printf "%[1]s(\\.%[1]s){3}" $octet }}
{{- $groups := "([0-9a-fA-F]{1,4}(:[0-9a-fA-F]{1,4}){0,6})?" }}
{{- $ipv6 := printf "([0-9a-fA-F]{1,4}(:[0-9a-fA-F]{1,4}){7}|%[1]s::%[1]s)" $groups }}
{{- $address := printf "^(node|%s(/(3[0-2]|[12]?[0-9]))?|%s(/(12[0-8]|1[01][0-9]|[1-9]?[0-9]))?)$" $ipv4 $ipv6 }}
{{- range $index, $entry := .Values.expected }}
{{- $name := printf "expected entry %d (%q)" (add1 $index) $entry.reason }}
{{- if and $entry.address (not (regexMatch $address (toString $entry.address))) }}
{{- fail (printf "%s: address %q is not an IP address, a CIDR block or \"node\"" $name $entry.address) }}
{{- end }}
{{- range $ports := without ($entry.ports | default list) "ephemeral" }}
{{- include "portdrift.checkPorts" (list $name $ports) }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: portdrift-expected
  {{- include "portdrift.metadata" (list . "aggregator") | nindent 2 }}
data:
  expected.yaml: |
    {{- dict "expected" (.Values.expected | default list) | toYaml | nindent 4 }}
