package explain

import (
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

// anyNode stands where a node's name would. No real node can have it.
const anyNode = "(any node)"

// CheckAlone judges the manifests against each other, with no cluster. The results are in the order of Check.
func CheckAlone(q query.Check, now time.Time) report.Check {
	answer := report.Check{Results: []report.Result{}, Coverage: report.Coverage{Since: report.Stamp(now), Gaps: []report.Gap{}}}
	add := func(ref object.Ref, o outcome) {
		o.weighRisks(q.Strict)
		answer.Results = append(answer.Results, result(ref, o))
	}
	a := newAlone(q, now)
	for _, workload := range q.Workloads {
		add(workload.Ref, a.checkWorkload(workload))
	}
	f := a.newForecast(nil, q.Services)
	for _, service := range f.services {
		o := because(report.VerdictFree, wording.NoHostPort, nil)
		if clash := f.nodePortClash(service); !clash.IsZero() {
			o = because(report.Blocked, clash, nil, wording.ChooseNodePort)
		} else if shared := f.externalClash(service); !shared.reason.IsZero() {
			o = blockedAnywhere(shared)
		} else if len(service.HostKeys()) > 0 {
			o = because(report.VerdictFree, wording.NoOtherService, nil)
		}
		add(service.Ref(), o)
	}
	return answer
}

// alone judges manifests on one empty node, two at a time. Their placements say whether they would meet there.
type alone struct {
	selection
	services *forecast
	// byPort has the workloads that make pods, in the order of their rank.
	byPort map[port.Key][]*object.Workload
	reach  map[*object.Workload]reach
}

func newAlone(q query.Check, now time.Time) *alone {
	node := &object.Node{Name: anyNode}
	v := view.New(now, object.NewStore(object.Set{Nodes: []*object.Node{node}}))
	// The node may run Cilium, so that no hostPort is taken to be unserved.
	v.Reports.Set(anyNode, &view.Report{Agents: []view.Agent{{Snapshot: &port.Snapshot{Cilium: true}, LastSeen: now}}})
	a := &alone{
		selection: selection{Selection: view.Selection{View: v, Nodes: []*object.Node{node}}},
		byPort:    map[port.Key][]*object.Workload{}, reach: map[*object.Workload]reach{},
	}
	a.services = a.newForecast(nil, q.Services)
	for _, workload := range a.byRank(q.Workloads) {
		if keys := port.KeysOf(workload.Wants()); len(keys) > 0 && workload.MakesPods() && ownConflict(workload).reason.IsZero() {
			a.reach[workload] = reachOf(workload)
			for _, key := range keys {
				a.byPort[key] = append(a.byPort[key], workload)
			}
		}
	}
	return a
}

func (a *alone) checkWorkload(workload *object.Workload) outcome {
	switch own := ownConflict(workload); {
	case !own.reason.IsZero():
		return blockedAnywhere(own)
	case len(workload.Wants()) == 0:
		return withoutPorts(workload)
	case !workload.MakesPods():
		return because(report.VerdictFree, wording.NoReplicas, nil)
	}
	if c := a.meet(workload); !c.reason.IsZero() {
		return blockedAnywhere(c.conflict)
	}
	o, j := because(report.VerdictFree, wording.NoCertainClash, nil), judge(anyNode)
	for _, rival := range a.rivals(workload) {
		shared := a.reach[workload].shares(a.reach[rival])
		if shared == never || shared == perhaps && len(o.risks) >= enoughRemarks {
			continue
		}
		c := a.meet(workload, rival)
		if c.reason.IsZero() {
			continue
		}
		if shared == always && !c.uncertain {
			return blockedAnywhere(c.conflict)
		}
		if shared == perhaps {
			c.reason = wording.IfNodeIsShared.With(c.reason)
		}
		j.hazards = append(j.hazards, c.conflict)
		o.addRisk(c.reason, c.fix)
	}
	if len(j.hazards) > 0 {
		o.nodes = []*judgement{j}
	}
	o.addOwnRisks(workload)
	return o
}

// checkWithoutNodes is for a cluster of which no node is known. There, only a conflict is certain.
func (a *alone) checkWithoutNodes(workload *object.Workload) outcome {
	o := a.checkWorkload(workload)
	if o.verdict == report.VerdictFree && len(workload.Wants()) > 0 && workload.MakesPods() {
		o.verdict, o.summary = report.Unknown, wording.IsUnknown.With(wording.NoNode)
		o.addFix(wording.GiveNodes)
	}
	return o
}

// addOwnRisks adds those that a workload has on any cluster.
func (o *outcome) addOwnRisks(workload *object.Workload) {
	who := ledger.WorkloadOwner(workload.Ref)
	if workload.Ref.Kind.RunsPerNode() && surges(workload) {
		o.addRisk(wording.NextDeadlock, wording.DropSurge.Of(who))
	}
	if at := slices.IndexFunc(workload.Claims, func(c port.Claim) bool { return c.Sidecar }); at >= 0 && !workload.HostNetwork {
		who.Container = workload.Claims[at].Container
		o.addRisk(wording.SidecarNeedsCilium.Of(who).Ports(workload.Claims[at].Key), wording.DeclareOnContainer)
	}
}

// rivals are the workloads that have one of its ports, and come before it.
func (a *alone) rivals(workload *object.Workload) (rivals []*object.Workload) {
	for _, key := range port.KeysOf(workload.Wants()) {
		rivals = append(rivals, a.byPort[key][:slices.Index(a.byPort[key], workload)]...)
	}
	return distinct(rivals)
}

// meeting is what a workload would meet on the node. Its reason is zero if nothing is in its way.
type meeting struct {
	conflict
	uncertain bool
}

// meet puts the workload on the node, after the Services and the rivals.
func (a *alone) meet(workload *object.Workload, rivals ...*object.Workload) meeting {
	f := *a.services
	f.planned = map[port.Key][]plannedClaim{}
	for _, rival := range rivals {
		f.assign(rival, rival.Pod(), []string{anyNode})
	}
	unplaced := *workload
	unplaced.NodeName, unplaced.Placement = "", object.Placement{}
	j := f.newRollout(&unplaced, unplaced.Pod()).judgements[0]
	if j.verdict == report.Blocked {
		c := conflict{cause: j.causes[0], reason: j.headline, holders: j.holders}
		if len(j.fixes) > 0 {
			c.fix = j.fixes[0]
		}
		return meeting{conflict: c}
	}
	// A hazard with no holder is about the node, of which nothing is known.
	if at := slices.IndexFunc(j.hazards, func(c conflict) bool { return len(c.holders) > 0 }); at >= 0 {
		return meeting{conflict: j.hazards[at], uncertain: true}
	}
	return meeting{}
}

func blockedAnywhere(c conflict) outcome {
	j := judge(anyNode)
	j.block(c)
	return because(report.Blocked, c.reason, []*judgement{j}, c.fix)
}
