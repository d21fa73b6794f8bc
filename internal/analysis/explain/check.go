package explain

import (
	"cmp"
	"slices"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

// lookAhead is how many ports above a blocked one are tried for a suggestion.
const lookAhead = 16

func above(number uint16) port.Range {
	return port.Range{From: number, To: uint16(min(int(number)+lookAhead, 65535))}
}

// PlanCheck gives the probes that Check needs.
func PlanCheck(w *World, q query.Check) (Plan, error) {
	plan, judgements := Plan{Nodes: w.Nodes}, 0
	for _, workload := range q.Workloads {
		for _, claim := range workload.Claims {
			plan.Ports = append(plan.Ports, above(claim.Port))
		}
		if len(workload.Claims) > 0 || w.homeless(workload) {
			judgements += work(len(workload.Claims), len(w.candidates(w.newcomer(workload.Pod()))))
		}
	}
	balancer := w.serviceLB()
	for _, service := range q.Services {
		before := len(plan.Ports)
		for _, key := range service.HostKeys() {
			plan.Ports = append(plan.Ports, port.One(key.Port))
		}
		if pods := balancer.podsFor(service); pods != nil {
			plan.Ports = append(plan.Ports, claimedPorts(pods.Claims)...)
		}
		if len(plan.Ports) > before {
			judgements += work(len(plan.Ports)-before, len(w.Nodes))
		}
	}
	plan.Ports = plan.Ports.Merged()
	return plan, limitWork(judgements)
}

// homeless reports whether the workload wants pods, and every node that it could use excludes them.
func (w *World) homeless(workload *object.Workload) bool {
	c := w.newcomer(workload.Pod())
	nodes := w.candidates(c)
	return (workload.Replicas > 0 || workload.Ref.Kind == object.KindDaemonSet) && len(nodes) > 0 &&
		!slices.ContainsFunc(nodes, func(node *object.Node) bool { return c.Exclusion(node).None() })
}

// Check predicts what would become of the manifests. The results are in their order, workloads first.
func Check(w *World, q query.Check) []report.Result {
	f := w.newForecast(q.Workloads, q.Services)
	// Of two manifests that clash, the one that runs already keeps its place, and then the one
	// with less choice of nodes.
	rank := func(workload *object.Workload) int {
		rank := 0
		if len(w.Store.PodsOf(workload.Ref)) == 0 {
			rank += 4
		}
		if workload.Ref.Kind != object.KindDaemonSet && workload.NodeName == "" {
			rank++
			if len(workload.Placement.NodeSelector) == 0 && workload.Placement.Affinity == nil {
				rank++
			}
		}
		return rank
	}
	order, ranks := make([]int, len(q.Workloads)), make([]int, len(q.Workloads))
	for i, workload := range q.Workloads {
		order[i], ranks[i] = i, rank(workload)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(ranks[a], ranks[b]) })
	results := make([]report.Result, len(q.Workloads), len(q.Workloads)+len(q.Services))
	for _, i := range order {
		workload := q.Workloads[i]
		o := outcome{verdict: report.VerdictFree, summary: "Free: it declares no host port."}
		if len(workload.Claims) > 0 || w.homeless(workload) {
			o = f.workload(workload)
			f.suggest(&o, workload)
		} else if workload.HostNetwork {
			o.notes = []string{"It is on the host network and declares no port, so what it will bind cannot be checked."}
		}
		results[i] = result(workload.Ref, o)
	}
	for _, service := range f.services {
		results = append(results, result(service.Ref(), f.service(service)))
	}
	return results
}

func result(ref object.Ref, o outcome) report.Result {
	return report.Result{Object: ref.String(), Namespace: ref.Namespace, Answer: o.answer()}
}
