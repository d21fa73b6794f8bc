package explain

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// suggest names a nearby port for the first of a blocked workload's that someone else has.
func (f *forecast) suggest(o *outcome, workload *object.Workload) {
	if o.verdict != report.Blocked {
		return
	}
	nodes := where(o.nodes, func(j *judgement) bool { return !j.has(report.CauseSelector) })
	at := slices.IndexFunc(workload.Claims, func(claim port.Claim) bool {
		return slices.ContainsFunc(nodes, func(j *judgement) bool { return j.Verdict == report.Blocked && f.contested(j, workload, claim.Key) })
	})
	if at < 0 {
		return
	}
	claim, seen := workload.Claims[at], true
	taken := map[uint16]bool{}
	for _, j := range nodes {
		n := ledger.JoinPorts(f.Input(f.node(j.Node)), port.Ranges{above(claim.Port)})
		seen = seen && (n.Object.Unsupported || n.Sees(allLedgers...) && n.Probe != nil && n.Probe.Gap == "")
		for _, p := range n.Ports {
			taken[p.Port] = taken[p.Port] || p.Protocol == claim.Protocol && p.Taken()
		}
	}
	for number := int(claim.Port) + 1; number <= int(above(claim.Port).To); number++ {
		if key := (port.Key{Protocol: claim.Protocol, Port: uint16(number)}); !taken[key.Port] && !f.declared[key] {
			f.declared[key] = true
			suggestion := fmt.Sprintf("In place of %s, port %s is free on all of its nodes", claim.Key, key)
			if !seen {
				suggestion += ", as far as could be seen"
			}
			o.fixes = append(o.fixes, suggestion+".")
			return
		}
	}
	o.fixes = append(o.fixes, "`portdrift free` lists ports that are free on every node.")
}

// contested reports whether anyone but the workload itself has the port on the judged node.
func (f *forecast) contested(j *judgement, workload *object.Workload, key port.Key) bool {
	return slices.ContainsFunc(f.planned[placedPort{j.Node, key}], func(pod *object.Pod) bool { return pod.Group() != workload.Ref }) ||
		slices.ContainsFunc(j.Entries, func(e report.Entry) bool {
			return e.Protocol == key.Protocol && e.Port == key.Port && (e.Owner.Namespace != workload.Ref.Namespace || e.Owner.Workload != workload.Ref.String())
		})
}
