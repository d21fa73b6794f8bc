package drift

import (
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/ledger"
	"github.com/portdrift/portdrift/internal/port"
	"github.com/portdrift/portdrift/internal/report"
)

// component is a usual part of a node, known by its owner and its ports together. Loopback-only
// sockets need no entry.
type component struct {
	name string
	// owners are prefixes of a process or unit name. The kernel cuts the former at 15 bytes.
	owners   []string
	tcp, udp port.Ranges
	// random means that it also listens on TCP ports that the kernel chooses.
	random bool
}

func ports(numbers ...uint16) port.Ranges {
	var ranges port.Ranges
	for _, number := range numbers {
		ranges = append(ranges, port.One(number))
	}
	return ranges
}

var components = []component{
	{name: "kubelet", owners: []string{"kubelet"}, tcp: ports(4194, 10248, 10250, 10255)},
	{name: "kube-proxy", owners: []string{"kube-proxy"}, tcp: ports(10249, 10256)},
	{name: "the API server", owners: []string{"kube-apiserver"}, tcp: ports(443, 6443, 8443)},
	{name: "the control plane", owners: []string{"kube-controller", "kube-scheduler", "cloud-controlle"}, tcp: ports(10257, 10258, 10259)},
	{name: "etcd", owners: []string{"etcd"}, tcp: ports(2379, 2380, 2381)},
	{
		name: "the Kubernetes distribution", owners: []string{"k3s", "rke2", "k0s", "kubelite"},
		tcp: ports(2379, 2380, 5001, 6443, 9345, 9443, 10249, 10250, 10256, 10257, 10259, 16443),
	},
	{name: "the container runtime", owners: []string{"containerd", "cri-dockerd"}, tcp: ports(10010), random: true},
	{name: "CRI-O", owners: []string{"crio"}, tcp: ports(9090, 9537, 10010)},
	{name: "Calico", owners: []string{"bird", "calico"}, tcp: ports(179, 5473, 9091, 9093, 9098, 9099, 10256)},
	{name: "Cilium", owners: []string{"cilium"}, tcp: ports(4240, 4244, 4250, 9234, 9962, 9963, 9964, 9965, 9990, 10256)},
	{name: "flannel", owners: []string{"flanneld"}, tcp: ports(8081), udp: ports(8285)},
	{name: "kube-router", owners: []string{"kube-router"}, tcp: ports(179, 20244)},
	{name: "OVN-Kubernetes", owners: []string{"ovnkube"}, tcp: ports(9103, 9105, 9107, 10256)},
	{name: "the AWS VPC CNI", owners: []string{"aws-k8s-agent"}, tcp: ports(61678)},
	{name: "the AWS network policy agent", owners: []string{"controller"}, tcp: ports(8162, 8163)},
	{name: "the EKS pod identity agent", owners: []string{"eks-pod-identit"}, tcp: ports(80, 2703, 2705)},
	{name: "Azure CNI", owners: []string{"azure-cns", "azure-npm"}, tcp: ports(10090, 10091, 10092)},
	{name: "the GKE metadata server", owners: []string{"gke-metadata-se"}, tcp: ports(987, 988, 989, 990)},
	{name: "node-problem-detector", owners: []string{"node-problem-de"}, tcp: ports(20256, 20257)},
	{name: "the node-local DNS cache", owners: []string{"node-cache"}, tcp: ports(8080, 9254, 9256, 9353)},
	{name: "sshd", owners: []string{"sshd", "ssh.", "dropbear"}, tcp: ports(22)},
	{name: "rpcbind", owners: []string{"rpcbind"}, tcp: ports(111), udp: port.Ranges{port.One(111), {From: 600, To: 1023}}},
	{name: "the NFS client", owners: []string{"rpc.statd", "rpc-statd"}, udp: port.Ranges{{From: 600, To: 1023}}, random: true},
	{name: "time synchronisation", owners: []string{"chronyd", "ntpd"}, udp: ports(123, 323)},
	{name: "the DHCP client", owners: []string{"dhclient", "dhcpcd", "systemd-network", "NetworkManager", "wickedd"}, udp: ports(68, 546)},
	{name: "systemd-resolved", owners: []string{"systemd-resolve"}, tcp: ports(5355), udp: ports(5353, 5355)},
	{name: "socket activation", owners: []string{"systemd", "init.scope"}, tcp: ports(22, 111), udp: ports(111)},
}

// baseline says why the socket is to be expected on a node, or returns "".
func baseline(s ledger.Socket, n Node) string {
	if s.Who.Kind == report.OwnerKernel {
		return "baseline: a kernel socket"
	}
	// Without access, a port that only one usual daemon has is given to it.
	if n.OwnerUnseen(s) && slices.Contains([]uint16{22, 68, 111, 546, 10250, 10256}, s.Port) {
		return "baseline: by its port alone"
	}
	for i := range components {
		if c := &components[i]; c.has(s, n) && slices.ContainsFunc(c.owners, func(prefix string) bool {
			return strings.HasPrefix(s.Owner.Process, prefix) || strings.HasPrefix(s.Owner.Unit, prefix)
		}) {
			return "baseline: " + c.name
		}
	}
	return ""
}

func (c *component) has(s ledger.Socket, n Node) bool {
	if s.Protocol == port.UDP {
		return c.udp.Contains(s.Port)
	}
	return s.Protocol == port.TCP && (c.tcp.Contains(s.Port) || c.random && n.Snapshot.Network.Ephemeral.Contains(s.Port))
}
