#!/bin/sh
# Renders the chart with its default values into the file given, for `kubectl apply`.
set -eu
rendered=$(helm template portdrift deploy/chart --namespace portdrift --kube-version 1.34.0)

{
  cat <<YAML
# Generated from deploy/chart by \`make generate\`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: portdrift
  labels:
    # The agent shares the node's network and processes.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
YAML
  # Helm does not manage what kubectl applies, and its versions differ in their blank lines.
  printf '%s\n' "$rendered" | grep -v -e '^# Source: ' -e 'app.kubernetes.io/managed-by: ' -e 'helm.sh/chart: ' -e '^ *$'
} >"$1"
