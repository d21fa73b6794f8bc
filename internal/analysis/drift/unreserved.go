package drift

import (
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// findUnreserved makes one SchedulingConflict for each placeholder that waits for the node, however many ports it has.
func (n *Node) findUnreserved() (byPort map[port.Key][]*report.Finding) {
	if n.queue == nil || !n.ClaimsKnown {
		return nil
	}
	for _, request := range n.queue.Placeholders(n.Object.Name) {
		if f, key := n.unreservedBy(request); f != nil {
			if byPort == nil {
				byPort = map[port.Key][]*report.Finding{}
			}
			byPort[key] = append(byPort[key], f)
		}
	}
	return byPort
}

// unreservedBy returns a Pending placeholder's finding and its port. There is none if other placeholders have all of its ports.
func (n *Node) unreservedBy(request *schedule.Request) (*report.Finding, port.Key) {
	pod := request.Pod
	lost := slices.DeleteFunc(port.KeysOf(pod.Claims), func(key port.Key) bool { return len(n.Port(key).Reservations) > 0 })
	clashes := request.Clashes(n.Objects, n.Object.Name)
	if len(lost) == 0 || len(clashes) == 0 && pod.Stuck == nil {
		return nil, port.Key{}
	}
	f := finding(report.Warning, netip.Addr{}, ledger.PodOwner(pod, ""))
	if len(clashes) == 0 {
		f.Reasons.Summary = wording.NotReserved(pod, n.Object.Name, lost, wording.SchedulerSays.Named(pod.Stuck.Message))
		f.Reasons.Fix = wording.MakeRoom.Of(f.Subject)
		return f, lost[0]
	}
	taken := schedule.WantedKeys(clashes)
	f.Reasons.Summary = wording.NotReserved(pod, n.Object.Name, lost, wording.Claimed(taken, n.blameClaimants(f, pod, clashes)))
	var passes bool
	if f.Reasons.Fix, passes = advice.ForPending(n.View, pod, clashes, schedule.Outlook{}); passes {
		f.Severity = report.Info
	}
	return f, taken[0]
}

// withUnreserved returns the node's ports, and then those that have nothing but a Pending placeholder.
func (n *Node) withUnreserved() []*ledger.Port {
	var empty []*ledger.Port
	for key := range n.unreserved {
		if n.Find(key) == nil {
			empty = append(empty, n.Port(key))
		}
	}
	slices.SortFunc(empty, func(a, b *ledger.Port) int { return a.Compare(b.Key) })
	return append(slices.Clip(n.Ports), empty...)
}
