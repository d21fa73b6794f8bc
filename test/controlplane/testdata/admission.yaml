apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: team}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: secret-project}}
  - apiVersion: v1
    kind: Node
    metadata: {name: node1}
    status: {addresses: [{type: InternalIP, address: 192.0.2.1}]}
  - apiVersion: v1
    kind: Pod
    metadata: {namespace: secret-project, name: secret-name}
    spec:
      nodeName: node1
      containers:
        - {name: secret-container, image: i, ports: [{containerPort: 80, hostPort: 8080}, {containerPort: 81, hostPort: 30080}]}
  - apiVersion: v1
    kind: Pod
    metadata: {namespace: team, name: web}
    spec:
      nodeName: node1
      containers: [{name: c, image: i, ports: [{containerPort: 80, hostPort: 8081}]}]
