apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: node1}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: user, namespace: portdrift}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: agent, namespace: portdrift}
    spec: {nodeName: node1, serviceAccountName: portdrift-agent, containers: [{name: main, image: none}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: aggregator
      namespace: portdrift
      labels: {app.kubernetes.io/name: portdrift, app.kubernetes.io/component: aggregator}
    spec: {nodeName: node1, serviceAccountName: portdrift-aggregator, containers: [{name: main, image: none}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: static-node1
      annotations: {kubernetes.io/config.mirror: 0123456789abcdef0123456789abcdef}
    spec: {nodeName: node1, containers: [{name: main, image: none}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web}
    spec: &web
      hostNetwork: true
      containers: [{name: main, image: none, ports: [{containerPort: 80}]}]
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}}, spec: *web}
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: web}
    spec:
      schedule: "@daily"
      jobTemplate: {spec: {template: {spec: {<<: *web, restartPolicy: Never}}}}
