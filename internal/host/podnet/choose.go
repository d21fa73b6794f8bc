//go:build linux

package podnet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
)

var errNoVeth = errors.New("a network namespace has this address but no veth to the node, " +
	"and telling whether it is the pod's needs CAP_SYS_ADMIN")

// node tells which namespaces are joined to the caller's. /proc also shows those of containers nested in a pod and,
// where several nodes share a machine, those of other nodes.
type node struct {
	// peers are the namespaces at the far end of the node's veth and netkit links. It is nil until it is needed.
	peers map[namespaceID]bool
}

// choose picks the namespace that the node reaches from those with one address. It is nil if there is none.
func (n *node) choose(ctx context.Context, holders []*namespace) (*namespace, error) {
	chosen, err := filter(ctx, holders, n.isPeer)
	if err == nil && len(chosen) == 0 {
		chosen, err = filter(ctx, holders, hasOtherUplink)
	}
	switch {
	case err != nil || len(chosen) == 0:
		return nil, err
	case len(chosen) > 1:
		return nil, fmt.Errorf("%d network namespaces on the node have this address", len(chosen))
	default:
		return chosen[0], nil
	}
}

func filter(ctx context.Context, all []*namespace, test func(*namespace) (bool, error)) (kept []*namespace, err error) {
	for _, ns := range all {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		ok, err := test(ns)
		if err != nil && !errors.Is(err, errGone) {
			return nil, err
		}
		if ok {
			kept = append(kept, ns)
		}
	}
	return kept, nil
}

func (n *node) isPeer(ns *namespace) (bool, error) {
	// The links come first, because listing them is what gives their peers an id.
	if n.peers == nil {
		links, err := listLinks(noNamespace)
		if err != nil {
			return false, err
		}
		n.peers = map[namespaceID]bool{}
		for _, l := range links {
			if l.peer != noNamespace && (l.kind == "veth" || l.kind == "netkit") {
				n.peers[l.peer] = true
			}
		}
	}
	file, err := ns.open()
	if err != nil {
		return false, err
	}
	defer file.Close()
	id, err := idOf(file)
	if err != nil || !n.peers[id] {
		return false, err
	}
	ns.id = id
	return true, nil
}

// hasOtherUplink reports whether a namespace has a link whose parent is the node's, as with macvlan and ipvlan, or a
// physical one, as with SR-IOV. Those show only from inside.
func hasOtherUplink(ns *namespace) (found bool, err error) {
	node, err := os.Open(ownNamespace)
	if err != nil {
		return false, err
	}
	defer node.Close()
	switch enterErr := ns.enter(func() { found, err = hasUplinkTo(node) }); {
	case errors.Is(enterErr, errCannotEnter):
		return false, errNoVeth
	case enterErr != nil:
		return false, enterErr
	default:
		return found, err
	}
}

func hasUplinkTo(node *os.File) (bool, error) {
	links, err := listLinks(noNamespace)
	if err != nil {
		return false, err
	}
	id, err := idOf(node)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(links, func(l link) bool { return l.physical() || id != noNamespace && l.peer == id }), nil
}
