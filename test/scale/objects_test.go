//go:build scale && linux

package scale

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv/testpod"
)

const (
	// Each node's first pods belong to DaemonSets: three on the host network, and one with a hostPort.
	daemons = 4
	// claimedPort is the first of their ports, roguePort is for a finding, and freePort is unused.
	claimedPort, roguePort, freePort = 8080, 9000, 9500
	pools                            = 50
)

func nodeName(node int) string { return fmt.Sprintf("node-%d.cluster.internal", node) }

func pool(number int) string { return fmt.Sprint("pool-", number%pools) }

func newNode(number int) *corev1.Node {
	name := nodeName(number)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Now(), Labels: map[string]string{
		corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", "pool": pool(number),
		"beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64", corev1.LabelInstanceTypeStable: "large",
		corev1.LabelTopologyRegion: "north", corev1.LabelTopologyZone: fmt.Sprint("north-", number%3),
	}}}
	node.Status.NodeInfo.KubeletVersion = "v1.34.3"
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeAddr(number).String()}}
	for image := range 30 {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("registry.example/shop/web@sha256:%064x", image)}})
	}
	return node
}

func nodeAddr(node int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 0, byte(node >> 8), byte(node)})
}

// newPod makes the pod in one of a node's slots. Each serial gives another name, UID and container.
func newPod(node, slot, serial int) *corev1.Pod {
	const apps = testpod.PerNode - daemons
	if slot >= daemons {
		pod := testpod.Numbered(serial/apps*testpod.PerNode + daemons + serial%apps)
		pod.Spec.NodeName = nodeName(node)
		return pod
	}
	pod, owner := testpod.Numbered(serial*testpod.PerNode+slot), fmt.Sprint("daemon", slot)
	pod.Namespace, pod.Name, pod.Spec.NodeName = "portdrift", fmt.Sprintf("%s-%d", owner, serial), nodeName(node)
	pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name = "DaemonSet", owner
	pod.Spec.ServiceAccountName = "portdrift-agent"
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{nodeName(node)}},
		}}},
	}}}
	for _, taint := range []string{"disk-pressure", "memory-pressure", "pid-pressure", "unschedulable", "network-unavailable"} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations,
			corev1.Toleration{Key: "node.kubernetes.io/" + taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	}
	return pod
}

// newPending wants a port that every node has claimed. Ten pods make a workload, and every other
// workload keeps to one pool of nodes.
func newPending(number int) *corev1.Pod {
	pod, workload := testpod.Numbered(0), number/10
	owner := fmt.Sprintf("waiting%d-%s", workload, pod.Labels["pod-template-hash"])
	pod.Namespace, pod.Name, pod.UID = "default", fmt.Sprint(owner, "-", number), types.UID(fmt.Sprint("waiting-", number))
	pod.OwnerReferences[0].Name, pod.Spec.NodeName = owner, ""
	if workload%2 == 1 {
		pod.Spec.NodeSelector = map[string]string{"pool": pool(workload)}
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
		Message: "0/5000 nodes are available: 5000 node(s) didn't have free ports for the requested pod ports.",
	}}}
	return pod
}

func newService(number int) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("service", number)},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP, Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: 80}}},
	}
	if number%10 == 0 {
		service.Spec.Type, service.Spec.Ports[0].NodePort = corev1.ServiceTypeNodePort, int32(30000+number/10)
	}
	return service
}

func socket(protocol port.Protocol, address string, number uint16, owner port.Owner) port.Socket {
	return port.Socket{
		Key: port.Key{Protocol: protocol, Port: number}, Addr: netip.MustParseAddr(address), State: port.Listen, Count: 1,
		Since: time.Now(), Owner: owner,
	}
}

func unit(name string) port.Owner {
	return port.Owner{PID: 800, Process: name, Unit: name + ".service"}
}

// newSnapshot is a healthy node with 20 sockets and a forward, and any more sockets that are given.
func newSnapshot(node int, pods []*corev1.Pod, more ...port.Socket) *port.Snapshot {
	const any4, any6, local = "0.0.0.0", "::", "127.0.0.1"
	s := &port.Snapshot{Read: port.NodeSources(), Sockets: append([]port.Socket{
		socket(port.TCP, any4, 22, unit("sshd")), socket(port.TCP, any6, 22, unit("sshd")),
		socket(port.TCP, "127.0.0.53", 53, unit("systemd-resolve")), socket(port.UDP, "127.0.0.53", 53, unit("systemd-resolve")),
		socket(port.UDP, nodeAddr(node).String(), 68, unit("systemd-network")),
		socket(port.TCP, any4, 111, unit("rpcbind")), socket(port.TCP, any6, 111, unit("rpcbind")),
		socket(port.UDP, any4, 111, unit("rpcbind")), socket(port.UDP, any6, 111, unit("rpcbind")),
		socket(port.UDP, local, 323, unit("chronyd")), socket(port.UDP, "::1", 323, unit("chronyd")),
		socket(port.UDP, any4, 8472, port.Owner{Kernel: true, Link: "vxlan0"}),
		socket(port.TCP, local, 10248, unit("kubelet")), socket(port.TCP, any6, 10250, unit("kubelet")),
		socket(port.TCP, local, 10249, unit("kube-proxy")), socket(port.TCP, any6, 10256, unit("kube-proxy")),
		socket(port.TCP, local, uint16(33000+node), unit("containerd")),
	}, more...)}
	s.Network = port.Network{Addrs: []netip.Addr{nodeAddr(node)}, Ephemeral: port.Range{From: 32768, To: 60999}, UnprivilegedStart: 1024}
	for _, pod := range pods[:daemons] {
		number := uint16(pod.Spec.Containers[0].Ports[0].HostPort)
		id := strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
		if pod.Spec.HostNetwork {
			s.Sockets = append(s.Sockets, socket(port.TCP, any6, number, port.Owner{PID: 900, Process: "daemon", PodUID: string(pod.UID), ContainerID: id}))
			continue
		}
		s.Forwards = append(s.Forwards, port.Forward{
			Key: port.Key{Protocol: port.TCP, Port: number}, Addr: netip.IPv4Unspecified(), Reached: true, Writer: port.Portmap, Store: port.IPTablesNFT,
			Target: netip.AddrPortFrom(netip.MustParseAddr(pod.Status.PodIP), number), Chain: "CNI-DN-" + id[43:], Sandbox: id,
		})
	}
	return s
}
