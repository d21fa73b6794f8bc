# What is known of the usual parts of a node.

# No fix offers to remove a system pod: one of these, or one with a system priority class. Any other static pod
# keeps its port against an ordinary pod, but may be removed.
systemPods: [kube-system/*, openshift-*/*, calico-system/*, tigera-operator/*, kube-flannel/*, gke-managed-*/*]

# Clients look for these ports by their number, so no fix offers another in their place.
knownByNumber: [25, 53, 67, 68, 69, 80, 88, 111, 123, 137, 138, 139, 161, 162, 179, 389, 443, 445, 465, 500, 546, 547, 587, 636,
  853, 993, 995, 1900, 2049, 4500, 5353, 5355]

# Of several entries that match a socket, the first is named.
#   name          as it reads in a sentence
#   programs      patterns for a process name (the kernel cuts it at 15 bytes), or a unit's without its suffix
#   pods          patterns for NAMESPACE/WORKLOAD, where the program's name says too little
#   cgroups       patterns for the cgroup of a process that is known by that alone
#   common        operators run these programs too, so in a pod they count only if it is a system pod
#   tcp, udp      the baseline: ports that it holds without declaring them. Loopback needs no entry
#   assumed       ports taken to be its own when the holder cannot be seen, or is systemd for an unnamed unit
#   optional      a node works without it. No fix offers to stop any of the others
#   healthChecks  it serves the health-check node ports of Services, and may hold their node ports
#   static        OpenShift runs it in a static pod whose UID looks like an ordinary pod's
#   distribution  it sets up a node without kubeadm
components:
  # Kubernetes
  - {name: kubelet, programs: [kubelet*], tcp: [4194, 10248, 10250, 10255], assumed: [10250]}
  - {name: kube-proxy, programs: [kube-proxy*], tcp: [10249, 10256], assumed: [10256], healthChecks: true}
  - {name: the API server, programs: [kube-apiserver*], tcp: [443, 6443, 8443], static: true}
  - name: the control plane
    programs: [kube-controller*, kube-scheduler*, cloud-controlle*]
    tcp: [10257-10259]
    static: true
  - {name: etcd, programs: [etcd*], common: true, tcp: [2379-2383], static: true}
  - name: the container runtime
    programs: [containerd*, cri-dockerd, cri-docker]
    cgroups: [/system/runtime, /podruntime/runtime]
    tcp: [10010, ephemeral]
  - {name: CRI-O, programs: [crio*], tcp: [9090, 9537, 10010]}
  - {name: Docker, programs: [dockerd, docker]}
  - {name: node-problem-detector, programs: [node-problem-de*], tcp: [20256, 20257]}
  - {name: the node-local DNS cache, programs: [node-cache*], tcp: [8080, 9254, 9256, 9353]}
  - {name: kube-vip, programs: [kube-vip*], tcp: [2112]}

  # Distributions
  - name: the Kubernetes distribution
    programs: [k3s*, rke2*, k0s*, kubelite]
    tcp: [2379, 2380, 5001, 6443, 9345, 9443, 10249, 10250, 10256, 10257, 10259, 16443]
    healthChecks: true
    distribution: true
  - {name: MicroK8s, programs: [snap.microk8s.*, k8s-dqlite], tcp: [16443, 19001, 25000], distribution: true}
  - {name: Talos, programs: [apid, trustd], cgroups: [/system/*, /podruntime/*], tcp: [50000, 50001], distribution: true}
  - {name: the DNS cache of Talos, programs: [init, machined], common: true, tcp: [53], udp: [53]}
  - {name: the API server's local proxy, pods: [kube-system/nginx-proxy*, kube-system/haproxy*], tcp: [8081]}
  - {name: OpenShift's node DNS, pods: [openshift-*-infra/coredns*], tcp: [53, 18080], udp: [53]}
  - {name: OpenShift's API load balancer, pods: [openshift-*-infra/haproxy*], tcp: [9444, 9445, 9454]}
  - {name: OpenShift's control plane, programs: [cluster-etcd-op*, cluster-kube-ap*, cluster-policy-*], static: true}

  # Pod networks
  - {name: Calico, programs: [calico*], tcp: [5473, 9091, 9093, 9098, 9099, 10256], healthChecks: true}
  - {name: Calico, programs: [bird, bird6], tcp: [179]}
  # Ingress and Gateway objects choose these ports, so the pod cannot declare them.
  - {name: Cilium's proxy, programs: [cilium-envoy], tcp: [1-65535]}
  - {name: Cilium, programs: [cilium*], tcp: [4240, 4244, 4250, 9234, 9962-9965, 9990, 10256], healthChecks: true}
  - {name: flannel, programs: [flanneld], tcp: [8081], udp: [8285]}
  - {name: kube-router, programs: [kube-router], tcp: [179, 20244], healthChecks: true}
  - {name: OVN-Kubernetes, programs: [ovnkube*], tcp: [9103, 9105, 9107, 10256], healthChecks: true}
  - {name: Open vSwitch, programs: [ovs-vswitchd, ovsdb-server, ovn-controller]}

  # Clouds
  - {name: the AWS VPC CNI, programs: [aws-k8s-agent], tcp: [50051, 61678]}
  - {name: the AWS network policy agent, pods: [kube-system/aws-node*], tcp: [8162, 8163, 50052, 61680]}
  - {name: the EKS pod identity agent, programs: [eks-pod-identit*], tcp: [80, 2703, 2705]}
  - {name: Azure CNI, programs: [azure-cns, azure-npm], tcp: [10090-10092]}
  - {name: the Azure storage drivers, programs: [azurediskplugin, azurefileplugin], tcp: [29604, 29605, 29614, 29615]}
  - {name: the node exporter of AKS, programs: [node-exporter], common: true, tcp: [19100]}
  - {name: the local DNS of AKS, programs: [localdns], tcp: [53, 8181, 9253], udp: [53]}
  - {name: the GKE metadata server, programs: [gke-metadata-se*], tcp: [987-990]}
  - {name: the cloud's guest agent, programs: [amazon-ssm-agen*, google-guest-ag*, google_guest_ag*, walinuxagent, waagent]}

  # The operating system
  - {name: sshd, programs: [sshd*, ssh, ssh@*, dropbear*], common: true, tcp: [22], assumed: [22]}
  - {name: rpcbind, programs: [rpcbind], common: true, optional: true, tcp: [111], udp: [111, 600-1023], assumed: [111]}
  - {name: the NFS client, programs: [rpc.statd, rpc-statd], tcp: [ephemeral], udp: [600-1023]}
  - {name: time synchronisation, programs: [chrony, chronyd, ntpd, systemd-timesyn*], common: true, udp: [123, 323]}
  - name: the network configuration
    programs: [dhclient, dhcpcd, systemd-network*, NetworkManager, wickedd*, networking, network, ifup@*]
    udp: [68, 546]
    assumed: [68, 546]
  - {name: systemd-resolved, programs: [systemd-resolve*], tcp: [5355], udp: [5353, 5355]}
  - {name: init, programs: [systemd], common: true}
