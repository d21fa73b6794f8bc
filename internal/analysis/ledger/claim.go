package ledger

import (
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Claim is a declared port, and whether its own pod serves it.
type Claim struct {
	port.Claim
	Pod   *object.Pod
	State report.State
}

// Who names the claim's pod and container.
func (c Claim) Who() report.Owner { return PodOwner(c.Pod, c.Container) }

// ExpectedSocket is the listener that the claim's container makes with that bind, on the host network.
func (c Claim) ExpectedSocket(bind port.Bind) Socket {
	return Socket{Socket: bind.Listener(), Identity: Identity{Who: c.Who(), Pod: c.Pod}}
}

// ExpectedForward is the rule that the claim gets on the pod network. Without a hostIP, it has both families.
func (c Claim) ExpectedForward() Forward {
	target := netip.AddrPortFrom(netip.Addr{}, c.ContainerPort)
	rule := &port.Forward{Key: c.Key, Addr: c.Addr(), Target: target, Writer: port.Portmap, Reached: true}
	return Forward{Forward: rule, Who: c.Who(), Pod: c.Pod, State: report.Live}
}

func (n *Node) classifyClaims(p *Port) {
	for i := range p.Claims {
		claim := &p.Claims[i]
		if claim.Pod.HostNetwork {
			claim.State = n.socketState(p, claim.Pod)
		} else {
			claim.State = n.forwardState(p, claim)
		}
	}
}

func (n *Node) socketState(p *Port, pod *object.Pod) report.State {
	switch {
	case slices.ContainsFunc(p.Sockets, func(s Socket) bool { return s.Is(pod) }):
		return report.Met
	case !n.Sees(port.SourceSockets), slices.ContainsFunc(p.Sockets, n.OwnerUnseen):
		return report.StateUnknown
	default:
		return report.Unmet
	}
}

// OwnerUnseen reports whether the socket's owner might be anyone, for lack of access.
func (n *Node) OwnerUnseen(s Socket) bool {
	return s.Who.Kind == report.OwnerUnknown && s.State != port.TimeWait && !n.Sees(port.SourceOwners)
}

func (n *Node) forwardState(p *Port, claim *Claim) report.State {
	state := report.Unmet
	if !n.Sees(port.SourceForwards) {
		state = report.StateUnknown
	}
	for _, f := range p.Forwards {
		switch {
		case !f.Reached || f.Pod != claim.Pod || !serves(f.Forward, claim.Claim):
		case f.State == report.Live:
			return report.Met
		default:
			state = report.StateUnknown
		}
	}
	return state
}

// Declares reports whether the pod claims the port.
func (p *Port) Declares(pod *object.Pod) bool {
	return slices.ContainsFunc(p.Claims, func(c Claim) bool { return c.Pod == pod })
}
