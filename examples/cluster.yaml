# A one-node cluster as `kubectl get nodes,pods -A -o yaml` would show it, cut down.
# `make demo` takes its claims from here. Try also: portdrift drift --from examples/cluster.yaml
apiVersion: v1
kind: Node
metadata:
  name: demo
  labels: {kubernetes.io/os: linux}
---
# It crashes, because the demo holds its port.
apiVersion: v1
kind: Pod
metadata:
  name: dns-cache-bslck
  namespace: kube-system
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: dns-cache, controller: true}]
spec:
  nodeName: demo
  hostNetwork: true
  containers:
    - {name: cache, image: dns-cache, ports: [{containerPort: 18053}]}
status:
  phase: Running
  containerStatuses:
    - {name: cache, restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1}}}
---
# It declares a port that it never binds.
apiVersion: v1
kind: Pod
metadata:
  name: exporter-x7k2p
  namespace: monitoring
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: exporter, controller: true}]
spec:
  nodeName: demo
  hostNetwork: true
  containers:
    - {name: exporter, image: exporter, ports: [{containerPort: 19100}]}
status:
  phase: Running
  containerStatuses:
    - {name: exporter, ready: true, state: {running: {}}}
