package object

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Node is a node.
type Node struct {
	Name     string
	Labels   map[string]string
	Taints   []corev1.Taint
	Cordoned bool
	// Addrs are its internal and external addresses.
	Addrs          []netip.Addr
	Created        time.Time
	KubeletVersion string
	// KubeletSilent means that the node's Ready condition is Unknown, so that the status of its
	// pods may be out of date.
	KubeletSilent bool
	// Unsupported nodes can run no agent: Windows, Fargate and virtual kubelets.
	Unsupported bool
	// Implied marks a node known only by its name, whose labels and taints were not seen.
	Implied bool
}
