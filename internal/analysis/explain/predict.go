package explain

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// predictBind judges the socket that a hostNetwork container would open.
func (j *judgement) predictBind(n *ledger.Node, p *ledger.Port, c newcomer, claim port.Claim, ignored func(*object.Pod) bool) {
	// The pod that it replaces shows which addresses the program really binds.
	var binds []port.Bind
	for _, s := range p.Listeners() {
		if s.Pod != nil && s.Is(s.Pod) && s.Pod.Group() == c.Pod.Group() && !claim.Addr().IsValid() {
			binds = append(binds, port.Bind{Key: p.Key, Addr: s.Addr, Stack: s.Stack, Device: s.Device})
		}
	}
	if len(binds) == 0 {
		binds = []port.Bind{{Key: p.Key, Addr: claim.Addr()}}
	}
	others := &ledger.Port{Key: p.Key, Forwards: p.Forwards}
	others.Exposures = where(p.Exposures, func(e ledger.Exposure) bool {
		return !slices.ContainsFunc(p.Sockets, func(s ledger.Socket) bool { return s.Pod != nil && c.replaced(s.Pod) && !e.Captures(s) })
	})
	for _, s := range p.Sockets {
		switch {
		case s.Pod != nil && !s.Orphaned && ignored(s.Pod):
		case c.forecast && s.State == port.TimeWait:
			j.mention(ledger.Holds([]ledger.Socket{s}))
			j.note(fmt.Sprintf("Port %d is in TIME_WAIT on %s, which passes within a minute.", p.Port, j.Node))
		default:
			others.Sockets = append(others.Sockets, s)
		}
	}
	for _, bind := range binds {
		wanter := advice.PodSide(c.Pod, port.Owner{})
		wanter.Addr = bind.Addr
		j.blockBind(n, j.inTheWay(others, bind), wanter)
		j.blockCapture(n, others, bind, ignored)
	}
	for _, e := range p.Exposures {
		if who := ledger.ServiceOwner(e.Service); e.Via == ledger.HealthCheck {
			j.block(report.CauseBind, fmt.Sprintf("the Service proxy binds %s for the health check of %s", p.Key, who), advice.ForExposure(e, p.Port), who)
		}
	}
	if n.Snapshot != nil && n.Snapshot.Network.IsEphemeral(p.Port) {
		j.mention(fmt.Sprintf("port %d lies in its unreserved ephemeral range %s", p.Port, n.Snapshot.Network.Ephemeral))
		j.note(ephemeral(p.Port, &n.Snapshot.Network))
	}
}

// predictForward judges the rule that a hostPort on the pod network would get.
func (j *judgement) predictForward(n *ledger.Node, p *ledger.Port, claim port.Claim, ignored func(*object.Pod) bool) {
	if claim.Sidecar {
		j.block(report.CauseOther, "the "+unforwardedSidecar(claim), advice.Sidecar)
		return
	}
	lost := where(p.Sockets, func(s ledger.Socket) bool {
		placeholder := s.Placeholder && s.Who.Kind != report.OwnerContainer
		return s.State == port.Listen && !placeholder && ledger.Receives(s.Socket, claim.Addr()) && (s.Pod == nil || !ignored(s.Pod))
	})
	for _, sockets := range ledger.ByOwner(lost) {
		j.block(report.CauseCapture, ledger.Holds(sockets)+", and the hostPort would silently take its traffic",
			advice.ForTaken(advice.SocketSide(n, sockets[0]), p.Port), sockets[0].Who)
	}
	// Rules that are there already come before the new one.
	j.blockCapture(n, p, port.Bind{Key: p.Key, Addr: claim.Addr(), Stack: port.V6Only}, ignored)
}

func unforwardedSidecar(claim port.Claim) string {
	return fmt.Sprintf("sidecar %s declares hostPort %s, which the kubelet never forwards", claim.Container, claim.Key)
}

// predictOverlap finds another manifest's claim that the scheduler takes to be on another address,
// and the node does not.
func (j *judgement) predictOverlap(pod *object.Pod, claim port.Claim, planned []*object.Pod) {
	for _, other := range planned {
		for _, held := range other.Claims {
			if held.Key != claim.Key || held.Clashes(claim) {
				continue
			}
			cause, meets := report.CauseCapture, port.AddrsMeet(held.Addr(), claim.Addr())
			if other.HostNetwork && pod.HostNetwork {
				holder := port.Socket{Key: held.Key, Addr: held.Addr(), State: port.Listen, Stack: port.DualStack}
				cause, meets = report.CauseBind, port.Bind{Key: claim.Key, Addr: claim.Addr()}.Against(&holder) == port.Overlaps
			}
			if who := ledger.PodOwner(other, held.Container); meets {
				j.block(cause, fmt.Sprintf("%s, also among these manifests, has %s, which the scheduler takes to be apart from %s and the node does not",
					who, held.At(held.Addr()), claim.HostIP), "Give one of the two another port or address.", who)
			}
		}
	}
}
