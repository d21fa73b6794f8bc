apiVersion: v1
kind: Pod
metadata:
  annotations: {prometheus.io/port: "8080", prometheus.io/scrape: "true"}
  creationTimestamp: "2026-01-02T12:00:00Z"
  labels: {app.kubernetes.io/name: web, app.kubernetes.io/instance: shop, pod-template-hash: 5d9c7b6f48}
  ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true, blockOwnerDeletion: true, uid: 7c1f0e52-0000-4000-8000-000000000000}
  resourceVersion: "1"
spec:
  containers:
    - name: main
      image: registry.example/shop/web:1.2.3
      imagePullPolicy: IfNotPresent
      args: [--listen=:8080, --log-format=json]
      env:
        - {name: MODE, value: production}
        - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
      ports: [{name: http, containerPort: 8080, protocol: TCP}]
      readinessProbe: {httpGet: {path: /ready, port: http, scheme: HTTP}, periodSeconds: 10, timeoutSeconds: 1, failureThreshold: 3}
      resources: {limits: {memory: 256Mi}, requests: {cpu: 100m, memory: 128Mi}}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts: [{name: kube-api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  volumes:
    - name: kube-api-access
      projected:
        defaultMode: 420
        sources:
          - serviceAccountToken: {expirationSeconds: 3607, path: token}
          - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
          - downwardAPI: {items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]}
status:
  phase: Running
  qosClass: Burstable
  startTime: "2026-01-02T12:00:00Z"
  hostIP: 10.0.0.1
  podIP: 10.244.0.2
  podIPs: [{ip: 10.244.0.2}]
  conditions:
    - {type: Initialized, status: "True", lastTransitionTime: "2026-01-02T12:00:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-01-02T12:00:05Z"}
    - {type: ContainersReady, status: "True", lastTransitionTime: "2026-01-02T12:00:05Z"}
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-01-02T12:00:00Z"}
  containerStatuses:
    - name: main
      image: registry.example/shop/web:1.2.3
      imageID: registry.example/shop/web@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
      ready: true
      started: true
      state: {running: {startedAt: "2026-01-02T12:00:02Z"}}
