package cli

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
)

// likeness is the evidence that this machine is a node. Each kind outweighs all those before it.
type likeness uint8

const (
	hasItsAddress likeness = 1 << iota
	hasItsName
	runsItsPods
)

func (l likeness) String() string {
	switch {
	case l >= runsItsPods:
		return "it runs that node's pods"
	case l >= hasItsName:
		return "it has that name"
	default:
		return "it has that node's address"
	}
}

// nodesOf gives the addresses of each node, and also of those that only pods name: a pod on the host
// network has its node's.
func nodesOf(set object.Set) map[string][]netip.Addr {
	nodes := map[string][]netip.Addr{}
	for _, pod := range set.Pods {
		if pod.Node == "" {
			continue
		}
		addrs := nodes[pod.Node]
		if pod.HostNetwork {
			addrs = append(addrs, pod.IPs...)
		}
		nodes[pod.Node] = addrs
	}
	for _, node := range set.Nodes {
		nodes[node.Name] = node.Addrs
	}
	return nodes
}

// likenesses compares this machine with each node. runsPods says that any pod has a socket here, known or not.
func likenesses(nodes map[string][]netip.Addr, pods []*object.Pod, hostname string, snapshot *port.Snapshot) (byNode map[string]likeness, runsPods bool) {
	byNode, uids := map[string]likeness{}, map[string]bool{}
	for s := range snapshot.Listeners() {
		if s.Owner.PodUID != "" {
			uids[s.Owner.PodUID] = true
		}
	}
	for _, pod := range pods {
		if uids[pod.UID] || uids[pod.StaticUID] {
			byNode[pod.Node] |= runsItsPods
		}
	}
	isHere := func(addr netip.Addr) bool { return slices.Contains(snapshot.Network.Addrs, addr) }
	for name, addrs := range nodes {
		if name == hostname {
			byNode[name] |= hasItsName
		}
		if slices.ContainsFunc(addrs, isHere) {
			byNode[name] |= hasItsAddress
		}
	}
	return byNode, len(uids) > 0
}

// ownName finds this machine among the nodes, or checks the name that was given. Under another
// node's name, every pod that runs here would pass for a leftover.
func ownName(given, hostname string, set object.Set, snapshot *port.Snapshot) (string, error) {
	hostname = strings.ToLower(hostname)
	nodes := nodesOf(set)
	byNode, runsPods := likenesses(nodes, set.Pods, hostname, snapshot)
	best := given
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		if byNode[name] > byNode[best] {
			best = name
		}
	}
	switch {
	case given != "" && best != given:
		return "", fmt.Errorf("--local reads this machine, which is the node %s (%s) and not %s; to ask about another node, leave out --local",
			best, byNode[best], given)
	case byNode[best] > 0:
		return best, nil
	case best == "" && len(set.Nodes) > 1:
		return "", fmt.Errorf("none of the %d nodes has this machine's name (%s) or address; say which it is with --node", len(set.Nodes), hostname)
	case best == "" && len(set.Nodes) == 1:
		best = set.Nodes[0].Name
	}
	best = cmp.Or(best, hostname)
	// A node that gives no address may be any machine.
	if addrs, known := nodes[best]; runsPods && len(nodes) > 0 && (!known || len(addrs) > 0) {
		return "", fmt.Errorf("--local reads this machine, whose pods are not among those that were read, and which has no address "+
			"of the node %s; the objects are those of another node or cluster", best)
	}
	return best, nil
}
