# A second exporter, which wants the port that the first one claims.
# Try: portdrift check -f examples/exporter.yaml --from examples/cluster.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: second-exporter, namespace: platform}
spec:
  selector:
    matchLabels: {app: second-exporter}
  template:
    metadata:
      labels: {app: second-exporter}
    spec:
      hostNetwork: true
      containers:
        - {name: exporter, image: exporter, ports: [{containerPort: 19100}]}
