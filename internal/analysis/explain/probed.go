package explain

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// probedPair is two manifests on one port, which at least one of them binds for a probe without declaring it.
type probedPair struct {
	wanted, held ledger.Claim
	// nodes are those of the holder, in order.
	nodes []string
}

// probedPairs lists those that the workload makes with the manifests that were planned before it.
func (f *forecast) probedPairs(workload *object.Workload, pod *object.Pod) (pairs []probedPair) {
	for i, wanted := range workload.Wants() {
		for _, held := range f.planned[wanted.Key] {
			if held.pod == pod {
				break
			}
			if held.probed || i >= len(workload.Claims) {
				pairs = append(pairs, probedPair{
					wanted: ledger.Claim{Claim: wanted, Pod: pod}, held: ledger.Claim{Claim: held.Claim, Pod: held.pod},
					nodes: slices.Sorted(slices.Values(held.nodes)),
				})
			}
		}
	}
	return pairs
}

// judgeProbed adds the conflicts over ports that only a probe reveals. The scheduler sees none of them.
func (r rollout) judgeProbed() {
	probed, pairs := r.workload.Probed, r.probedPairs(r.workload, r.pod.Pod)
	if len(probed)+len(pairs) == 0 {
		return
	}
	keys := port.KeysOf(probed)
	ports := port.SetOfKeys(keys...)
	for _, j := range withoutCause(r.judgements, report.CauseSelector) {
		node := r.Selected(j.node)
		n := r.join(node, ports)
		for _, key := range keys {
			j.addEntries(n, n.Port(key))
		}
		for _, claim := range probed {
			j.predictProbed(n, r.pod, ledger.Claim{Claim: claim, Pod: r.pod.Pod})
		}
		for _, pair := range pairs {
			if _, there := slices.BinarySearch(pair.nodes, j.node); there {
				j.predictUnscheduled(n, pair.wanted, pair.held, wording.AlsoWants)
			}
		}
		if !j.excluded && len(probed) > 0 {
			j.noteEphemeral(n, keys)
			j.markUnknown(n, allLedgers...)
			if node.Implied && r.pod.Selects() {
				j.decide(report.Unknown, wording.LabelsUnseen)
			}
		}
	}
}

// predictProbed judges the socket behind a probe. Another pod's claim stands in for a socket or rule that is not seen.
func (j *judgement) predictProbed(n *ledger.Node, c *candidatePod, wanted ledger.Claim) {
	// A fix for the daemon behind a reservation would not free the port.
	if reserved := n.Port(wanted.Key).Reservations; len(reserved) > 0 {
		holders := append(ledger.Owners(n.Port(wanted.Key).Daemons()), reserved[0].Who())
		j.markBlocked(report.CauseBind, wording.Reserved(n, reserved[0].Pod, wanted.Key), wording.AvoidReserved.Ports(wanted.Key), holders...)
		return
	}
	goes := func(pod *object.Pod) bool { return pod != nil && (c.replaced(pod) || pod.Leaving(n.Now)) }
	if others := othersOn(n, wanted.Key, c.services(wanted.Key), goes); others != nil {
		j.predictBind(n, others, c, wanted, c.services(wanted.Key))
	}
	for _, held := range n.Port(wanted.Key).Claims {
		if held.State != report.Met && !goes(held.Pod) && (held.Pod.HostNetwork || !advice.SidecarUnserved(n, held.Claim)) {
			j.predictUnscheduled(n, wanted, held, wording.IsClaimed)
		}
	}
}

// predictUnscheduled judges two pods that the scheduler does not keep apart. The reason takes the port and the holder.
func (j *judgement) predictUnscheduled(n *ledger.Node, wanted, held ledger.Claim, reason report.Reason) {
	cause, collides := collision(n, wanted, held)
	if !collides {
		return
	}
	reason = reason.Ports(held.Key).With(wording.Claimant(held.Pod, wanted.Pod, n.Now))
	fix := advice.Separate(advice.PodSide(held.Pod, port.Owner{}), advice.PodSide(wanted.Pod, port.Owner{}), held.Key)
	mayMiss := func(a, b ledger.Claim) bool { return a.HostIP == "" && b.Addr().IsLoopback() }
	if cause == report.CauseBind && (mayMiss(wanted, held) || mayMiss(held, wanted)) {
		j.markRisk(cause, wording.MayShareLoopback.With(reason), fix, held.Who())
	} else {
		j.markBlocked(cause, reason, fix, held.Who())
	}
}
