package cli

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/object"
	"github.com/portdrift/portdrift/internal/port"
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

// likenesses compares this machine with each node that the objects name. runsPods says that any pod
// has a socket here, known or not.
func likenesses(set object.Set, hostname string, snapshot *port.Snapshot) (byNode map[string]likeness, runsPods bool) {
	byNode, uids := map[string]likeness{}, map[string]bool{}
	for _, s := range snapshot.Sockets {
		if s.Owner.PodUID != "" {
			uids[s.Owner.PodUID] = true
		}
	}
	for _, pod := range set.Pods {
		if uids[pod.UID] || uids[pod.StaticUID] {
			byNode[pod.Node] |= runsItsPods
		}
	}
	isHere := func(addr netip.Addr) bool { return slices.Contains(snapshot.Network.Addrs, addr) }
	for _, node := range set.Nodes {
		if node.Name == hostname {
			byNode[node.Name] |= hasItsName
		}
		if slices.ContainsFunc(node.Addrs, isHere) {
			byNode[node.Name] |= hasItsAddress
		}
	}
	return byNode, len(uids) > 0
}

// ownName finds this machine among the nodes, or checks the name that was given. Under another
// node's name, every pod that runs here would pass for a leftover.
func ownName(given, hostname string, set object.Set, snapshot *port.Snapshot) (string, error) {
	hostname = strings.ToLower(hostname)
	byNode, runsPods := likenesses(set, hostname, snapshot)
	best := given
	for _, node := range set.Nodes {
		if byNode[node.Name] > byNode[best] {
			best = node.Name
		}
	}
	switch {
	case given != "" && best != given:
		return "", fmt.Errorf("--local reads this machine, which is the node %s (%s) and not %s; "+
			"run it on %[3]s, or ask the aggregator without --local", best, byNode[best], given)
	case byNode[best] > 0, len(set.Nodes) == 0:
		return cmp.Or(best, hostname), nil
	case best == "" && len(set.Nodes) > 1:
		return "", fmt.Errorf("none of the %d nodes has this machine's name (%s) or address; say which it is with --node", len(set.Nodes), hostname)
	}
	best = cmp.Or(best, set.Nodes[0].Name)
	at := slices.IndexFunc(set.Nodes, func(node *object.Node) bool { return node.Name == best })
	if runsPods && (at < 0 || len(set.Nodes[at].Addrs) > 0) {
		return "", fmt.Errorf("--local reads this machine, which has neither the name, the address nor any pod of the node %s, "+
			"and runs pods that the cluster does not know; is it a node of another cluster?", best)
	}
	return best, nil
}
