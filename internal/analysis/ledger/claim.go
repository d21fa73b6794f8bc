package ledger

import (
	"net/netip"
	"slices"
	"time"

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

// ExpectedForward is the rule that a claim gets on the pod network.
func (n *Node) ExpectedForward(c Claim) Forward {
	target := netip.AddrPortFrom(netip.Addr{}, c.ContainerPort)
	rule := &port.Forward{Key: c.Key, Addr: c.Addr(), Target: target, Writer: port.Portmap, Reached: true}
	if !rule.Addr.IsValid() {
		addrs := n.podAddrs(c.Pod)
		if len(addrs) == 0 {
			addrs = n.Object.Addrs
		}
		rule.Addr = wildcardFor(addrs)
	}
	return Forward{Forward: rule, Who: c.Who(), Pod: c.Pod, State: report.Live}
}

// LacksFamily reports whether a claim has a hostIP of a family that its pod is known not to have.
func (n *Node) LacksFamily(c Claim) bool {
	return c.Addr().IsValid() && !port.AddrsMeet(wildcardFor(n.podAddrs(c.Pod)), c.Addr())
}

// podAddrs show which families a pod has or will have: its own addresses, or another pod's on the node.
func (n *Node) podAddrs(pod *object.Pod) []netip.Addr {
	if len(pod.IPs) > 0 {
		return pod.IPs
	}
	for _, other := range n.Pods {
		if !other.HostNetwork && len(other.IPs) > 0 {
			return other.IPs
		}
	}
	return nil
}

// wildcardFor is the wildcard of the addresses' family, or the zero Addr if they have both or none.
func wildcardFor(addrs []netip.Addr) netip.Addr {
	switch ipv4, ipv6 := slices.ContainsFunc(addrs, netip.Addr.Is4), slices.ContainsFunc(addrs, netip.Addr.Is6); {
	case ipv4 == ipv6:
		return netip.Addr{}
	case ipv4:
		return netip.IPv4Unspecified()
	default:
		return netip.IPv6Unspecified()
	}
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
	case !n.SeesListeners(p.Key), slices.ContainsFunc(p.Sockets, n.OwnerUnseen):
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

// declarer is a pod's claims of one protocol.
type declarer struct {
	pod      *object.Pod
	protocol port.Protocol
}

// InDeclaredRange reports whether the port is one of a long run that the pod declares. Such a pod binds them as it
// needs them. A run may skip every other port, as RTP does.
func (n *Node) InDeclaredRange(pod *object.Pod, key port.Key) bool {
	if len(pod.Claims) <= report.ManyPorts {
		return false
	}
	runs, known := n.declaredRanges[declarer{pod, key.Protocol}]
	if !known {
		var marks port.Marks
		for _, claim := range pod.Claims {
			if claim.Protocol == key.Protocol {
				marks.Add(claim.Port)
			}
		}
		runs = longRuns(slices.Collect(marks.Set().Numbers()))
		if n.declaredRanges == nil {
			n.declaredRanges = map[declarer]port.Set{}
		}
		n.declaredRanges[declarer{pod, key.Protocol}] = runs
	}
	return runs.Contains(key.Port)
}

func longRuns(sorted []uint16) (runs port.Set) {
	first := 0
	for i, number := range sorted {
		if i+1 < len(sorted) && sorted[i+1]-number <= 2 {
			continue
		}
		if i+1-first > report.ManyPorts {
			runs = runs.Extend(port.Range{From: sorted[first], To: number})
		}
		first = i + 1
	}
	return runs
}

// MayBeVictim reports whether the claim's socket cannot be seen, and its container is in no state to hold one.
func (c Claim) MayBeVictim(now time.Time) bool {
	container := c.Pod.Container(c.Container)
	return c.State == report.StateUnknown && c.Pod.HostNetwork && container != nil && (container.Failing(now) || !container.Ready)
}
