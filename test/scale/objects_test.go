//go:build scale && linux

package scale

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv/testpod"
)

const (
	// Each node's first pods belong to DaemonSets: three on the host network, and one with a hostPort.
	daemonSets   = 4
	hostPortSlot = 3
	// claimedPort is the first of their ports, roguePort is for a finding, and freePort is unused.
	claimedPort, roguePort, freePort = 8080, 9000, 9500
	pools                            = 50
)

func nodeName(node int) string { return fmt.Sprintf("node-%d.cluster.internal", node) }

func pool(number int) string { return fmt.Sprint("pool-", number%pools) }

func newNode(number int) *corev1.Node {
	name := nodeName(number)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Now()}}
	node.Labels = map[string]string{
		corev1.LabelHostname: name, "pool": pool(number),
		corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		"beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64", corev1.LabelInstanceTypeStable: "large",
		corev1.LabelTopologyRegion: "north", corev1.LabelTopologyZone: fmt.Sprint("north-", number%3),
	}
	node.Status.NodeInfo.KubeletVersion = "v1.34.3"
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeAddr(number).String()}}
	for image := range 30 {
		reference := fmt.Sprintf("registry.example/shop/web@sha256:%064x", image)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{reference}})
	}
	return node
}

func nodeAddr(node int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 0, byte(node >> 8), byte(node)})
}

// newPod makes the pod in one of a node's slots. Each serial gives another name, UID and container.
func newPod(node, slot, serial int) *corev1.Pod {
	const apps = testpod.PerNode - daemonSets
	if slot >= daemonSets {
		pod := testpod.Numbered(serial/apps*testpod.PerNode + daemonSets + serial%apps)
		pod.Spec.NodeName = nodeName(node)
		return pod
	}
	pod := testpod.Numbered(serial*testpod.PerNode + slot)
	owner := fmt.Sprint("daemon", slot)
	pod.Namespace, pod.Name = "portdrift", fmt.Sprintf("%s-%d", owner, serial)
	pod.Spec.NodeName = nodeName(node)
	pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name = "DaemonSet", owner
	pod.Spec.ServiceAccountName = "portdrift-agent"
	thisNode := &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{nodeName(node)}},
		}}},
	}
	pod.Spec.Affinity = &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: thisNode},
	}
	taints := []string{"disk-pressure", "memory-pressure", "pid-pressure", "unschedulable", "network-unavailable"}
	for _, taint := range taints {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
			Key:      "node.kubernetes.io/" + taint,
			Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule,
		})
	}
	return pod
}

func addHostPorts(pod *corev1.Pod, numbers []uint16) {
	container := &pod.Spec.Containers[0]
	for _, number := range numbers {
		container.Ports = append(container.Ports,
			corev1.ContainerPort{Protocol: corev1.ProtocolTCP, ContainerPort: int32(number), HostPort: int32(number)})
	}
}

// scatteredPorts returns up to 9,500 ports in random order. No two are adjacent, and a healthy node uses none.
func scatteredPorts(count int) []uint16 {
	const from, to = 11000, 30000
	random := rand.New(rand.NewPCG(1, 1))
	var numbers []uint16
	for _, i := range random.Perm((to - from) / 2)[:count] {
		numbers = append(numbers, uint16(from+2*i))
	}
	return numbers
}

// newDaemonSet returns a manifest for check.
func newDaemonSet(name string, hostPorts ...uint16) *object.Workload {
	workload := &object.Workload{Ref: object.Ref{Kind: object.KindDaemonSet, Namespace: "default", Name: name}}
	for _, number := range hostPorts {
		workload.Claims = append(workload.Claims, port.Claim{Key: port.Key{Protocol: port.TCP, Port: number}})
	}
	return workload
}

// newPendingPod wants a port that every node has claimed. Ten pods make a workload, and every second
// workload selects one pool of nodes.
func newPendingPod(number int) *corev1.Pod {
	pod := testpod.Numbered(0)
	workload := number / 10
	owner := fmt.Sprintf("waiting%d-%s", workload, pod.Labels["pod-template-hash"])
	pod.Namespace, pod.Name = "default", fmt.Sprint(owner, "-", number)
	pod.UID = types.UID(fmt.Sprint("waiting-", number))
	pod.OwnerReferences[0].Name = owner
	pod.Spec.NodeName = ""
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
		Spec: corev1.ServiceSpec{
			Type:  corev1.ServiceTypeClusterIP,
			Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: 80}},
		},
	}
	if number%10 == 0 {
		service.Spec.Type = corev1.ServiceTypeNodePort
		service.Spec.Ports[0].NodePort = int32(30000 + number/10)
	}
	return service
}

func socket(protocol port.Protocol, address string, number uint16, owner port.Owner) port.Socket {
	return port.Socket{
		Key: port.Key{Protocol: protocol, Port: number}, Addr: netip.MustParseAddr(address),
		State: port.Listen, Count: 1, Since: time.Now(), Owner: owner,
	}
}

func unit(name string) port.Owner {
	return port.Owner{PID: 800, Process: name, Unit: name + ".service"}
}

// rogueSocket is a listener that no pod declares.
func rogueSocket(number uint16) port.Socket {
	return socket(port.TCP, "0.0.0.0", number, unit("rogue"))
}

// newSnapshot describes a healthy node, with 20 sockets and a forward for each hostPort, plus the extra sockets.
func newSnapshot(node int, pods []*corev1.Pod, extra ...port.Socket) *port.Snapshot {
	const any4, any6, local = "0.0.0.0", "::", "127.0.0.1"
	s := &port.Snapshot{Read: port.NodeSources(), Sockets: append([]port.Socket{
		socket(port.TCP, any4, 22, unit("sshd")), socket(port.TCP, any6, 22, unit("sshd")),
		socket(port.TCP, "127.0.0.53", 53, unit("systemd-resolve")),
		socket(port.UDP, "127.0.0.53", 53, unit("systemd-resolve")),
		socket(port.UDP, nodeAddr(node).String(), 68, unit("systemd-network")),
		socket(port.TCP, any4, 111, unit("rpcbind")), socket(port.TCP, any6, 111, unit("rpcbind")),
		socket(port.UDP, any4, 111, unit("rpcbind")), socket(port.UDP, any6, 111, unit("rpcbind")),
		socket(port.UDP, local, 323, unit("chronyd")), socket(port.UDP, "::1", 323, unit("chronyd")),
		socket(port.UDP, any4, 8472, port.Owner{Kernel: true, Link: "vxlan0"}),
		socket(port.TCP, local, 10248, unit("kubelet")), socket(port.TCP, any6, 10250, unit("kubelet")),
		socket(port.TCP, local, 10249, unit("kube-proxy")), socket(port.TCP, any6, 10256, unit("kube-proxy")),
		socket(port.TCP, local, uint16(33000+node), unit("containerd")),
	}, extra...)}
	s.Network = port.Network{
		Addrs: []netip.Addr{nodeAddr(node)}, Ephemeral: port.Range{From: 32768, To: 60999}, UnprivilegedStart: 1024,
	}
	for _, pod := range pods[:daemonSets] {
		id := strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
		for _, declared := range pod.Spec.Containers[0].Ports {
			number := uint16(declared.HostPort)
			if pod.Spec.HostNetwork {
				owner := port.Owner{PID: 900, Process: "daemon", PodUID: string(pod.UID), ContainerID: id}
				s.Sockets = append(s.Sockets, socket(port.TCP, any6, number, owner))
				continue
			}
			s.Forwards = append(s.Forwards, port.Forward{
				Key: port.Key{Protocol: port.TCP, Port: number}, Addr: netip.IPv4Unspecified(),
				Target:  netip.AddrPortFrom(netip.MustParseAddr(pod.Status.PodIP), number),
				Reached: true, Writer: port.Portmap, Store: port.IPTablesNFT, Chain: "CNI-DN-" + id[43:], Sandbox: id,
			})
		}
	}
	return s
}
