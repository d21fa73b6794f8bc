package explain

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// lookAhead is how many ports above a blocked one are tried for a suggestion.
const lookAhead = 16

func andAbove(number uint16) port.Range {
	return port.Range{From: number, To: uint16(min(int(number)+lookAhead, int(port.All.To)))}
}

// suggestPort names a nearby port for the first of a blocked workload's that someone else has.
func (f *forecast) suggestPort(o outcome, workload *object.Workload) report.Reason {
	if o.verdict != report.Blocked {
		return noFix
	}
	nodes := withoutCause(o.nodes, report.CauseSelector)
	wanted, found := f.firstContested(workload, withVerdict(nodes, report.Blocked))
	switch {
	case !found:
		return noFix
	case wanted.Port < defaultRange.From:
		return wording.AskFree
	}
	suggestion, nearby := wording.Suggestion, andAbove(wanted.Port)
	taken := map[port.Key]bool{}
	for _, j := range nodes {
		n := f.join(f.Selected(j.node), port.SetOf(nearby))
		if seen := n.Sees(allLedgers...) && n.SeesEverySocket(); !seen && !n.Object.Unsupported {
			suggestion = wording.UnseenSuggestion
		}
		for number := range port.SetOf(nearby).Numbers() {
			if key := (port.Key{Protocol: wanted.Protocol, Port: number}); n.IsEphemeral(number) {
				taken[key] = true
			}
		}
		for _, p := range n.Ports {
			taken[p.Key] = taken[p.Key] || p.Taken()
		}
	}
	for number := int(nearby.From) + 1; number <= int(nearby.To); number++ {
		if key := (port.Key{Protocol: wanted.Protocol, Port: uint16(number)}); !taken[key] && !f.declared[key] && canStandIn(key.Port) {
			f.declared[key] = true
			return suggestion.Ports(wanted, key)
		}
	}
	return wording.AskFree
}

// canStandIn reports whether neither a Service nor a server that clients know by its port may come to want the port.
func canStandIn(number uint16) bool {
	return !platform.NodePorts.Contains(number) && !platform.KnownByNumber(number)
}

// firstContested returns the first port of the workload that anyone else has, on a blocked node or in a manifest.
// It passes over those for which no other can stand in.
func (f *forecast) firstContested(workload *object.Workload, blocked []*judgement) (key port.Key, found bool) {
	held := map[port.Key]bool{}
	for _, j := range blocked {
		for _, e := range j.entries {
			if !partOf(e.Owner, workload.Ref) {
				held[port.Key{Protocol: e.Protocol, Port: e.Port}] = true
			}
		}
	}
	ofAnother := func(planned plannedClaim) bool { return planned.pod.Group() != workload.Ref && len(planned.nodes) > 0 }
	for _, claim := range workload.Wants() {
		if platform.KnownByNumber(claim.Port) {
			continue
		}
		if held[claim.Key] || len(blocked) > 0 && slices.ContainsFunc(f.planned[claim.Key], ofAnother) {
			return claim.Key, true
		}
	}
	return port.Key{}, false
}
