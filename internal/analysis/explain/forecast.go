package explain

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// forecast is the cluster as the manifests judged so far will leave it.
type forecast struct {
	*World
	// applied is true for the objects that replace what they have now, and false for those that keep their pods.
	applied map[object.Ref]bool
	// services are those of the manifests, as the API server will complete them.
	services []*object.Service
	exposed  map[port.Key][]*object.Service
	planned  map[placedPort][]*object.Pod
	declared map[port.Key]bool
	// nodePorts are those of the Services judged so far.
	nodePorts map[uint16]*object.Service
	balancer  serviceLB
}

type placedPort struct {
	node string
	key  port.Key
}

func (w *World) newForecast(workloads []*object.Workload, services []*object.Service) *forecast {
	f := &forecast{
		World: w, applied: map[object.Ref]bool{}, planned: map[placedPort][]*object.Pod{},
		declared: map[port.Key]bool{}, nodePorts: map[uint16]*object.Service{}, exposed: map[port.Key][]*object.Service{},
	}
	for _, workload := range workloads {
		f.applied[workload.Ref] = !workload.KeepsPods
		for _, claim := range workload.Claims {
			f.declared[claim.Key] = true
		}
	}
	for _, service := range services {
		service = keepNodePorts(service, w.Store.Service(service.Ref()))
		f.applied[service.Ref()], f.services = true, append(f.services, service)
		for _, key := range service.HostKeys() {
			f.declared[key], f.exposed[key] = true, append(f.exposed[key], service)
		}
	}
	if len(services) > 0 {
		f.balancer = w.serviceLB()
	}
	return f
}

// workload judges a template, and plans its pods.
func (f *forecast) workload(workload *object.Workload) outcome {
	return f.place(workload, workload.Pod())
}

func (f *forecast) place(workload *object.Workload, pod *object.Pod) outcome {
	c := f.newcomer(pod)
	c.forecast = true
	c.replaced = func(old *object.Pod) bool {
		return slices.ContainsFunc(refsOf(old), func(ref object.Ref) bool { return f.applied[ref] || ref == workload.Ref })
	}
	c.exposures = func(n *ledger.Node, p *ledger.Port) []ledger.Exposure {
		// What k3s runs for a Service is that Service's own.
		foreign := func(service *object.Service) bool { return pod.Balances == nil || *pod.Balances != service.Ref() }
		exposures := where(p.Exposures, func(e ledger.Exposure) bool { return !f.applied[e.Service.Ref()] })
		for _, service := range where(f.exposed[p.Key], foreign) {
			exposures = append(exposures, n.Exposures(service, p)...)
		}
		return exposures
	}
	c.planned = func(node string) []*object.Pod {
		var pods []*object.Pod
		for _, claim := range pod.Claims {
			pods = appendNew(pods, f.planned[placedPort{node, claim.Key}]...)
		}
		return pods
	}
	judgements := f.judgeCandidates(c)
	usable := eligible(judgements)
	var o outcome
	switch twice := declaredTwice(workload); {
	case twice != "":
		return outcome{verdict: report.Blocked, summary: "Blocked: " + twice + ".", nodes: judgements, fixes: []string{"Declare each port once."}}
	case len(usable) == 0:
		return nowhere(judgements)
	case workload.Ref.Kind == object.KindDaemonSet:
		f.blockSurge(workload, c, usable)
		o = conclude(judgements, usable, fmt.Sprintf("%s fits on %s", workload.Ref, nodeNames(usable)))
	default:
		o = f.replicas(workload, c, judgements, usable)
	}
	if workload.Surge > 0 && workload.Unavailable == 0 && o.verdict != report.Blocked && len(workload.Claims) > 0 &&
		(workload.Ref.Kind == object.KindDaemonSet || !f.narrowed() && len(unblocked(usable)) == int(workload.Replicas)) {
		o.notes = append(o.notes, "Its next rollout will deadlock: the surge pod has no node where the old one does not hold the port.")
		o.fixes = append(o.fixes, advice.ForSurge(workload.Ref))
	}
	f.plan(workload, c, usable)
	return o
}

func unblocked(judgements []*judgement) []*judgement {
	return where(judgements, func(j *judgement) bool { return j.Verdict != report.Blocked })
}

// declaredTwice finds what the API server accepts in a template, and then refuses in its pods.
func declaredTwice(workload *object.Workload) string {
	for i, a := range workload.Claims {
		for _, b := range workload.Claims[:i] {
			if a.Key == b.Key && a.HostIP == b.HostIP && !a.Sidecar && !b.Sidecar {
				return fmt.Sprintf("it declares host port %s twice (containers %s and %s), so the API server will refuse its pods", a.Key, b.Container, a.Container)
			}
		}
	}
	return ""
}

// oldPod returns the workload's present pod on a node, if the new one could not run beside it.
func (f *forecast) oldPod(workload *object.Workload, c newcomer, node string) *object.Pod {
	for _, clash := range c.Clashes(node) {
		if clash.Holder.Workload == workload.Ref && !clash.Holder.Terminating() {
			return clash.Holder
		}
	}
	return nil
}

// blockSurge blocks the nodes where a rollout would wait for an old pod that waits for it.
func (f *forecast) blockSurge(workload *object.Workload, c newcomer, judgements []*judgement) {
	for _, j := range judgements {
		if old := f.oldPod(workload, c, j.Node); old != nil && workload.Surge > 0 {
			who := ledger.PodOwner(old, "")
			j.block(report.CauseScheduling, fmt.Sprintf("the rollout would deadlock: its surge pod needs %s, which its own old revision, %s, keeps until the new one is ready",
				claimNames(workload.Claims), who), advice.ForSurge(workload.Ref), who)
			j.note("Waiting will not help.")
		}
	}
}

// replicas concludes for a workload that needs so many nodes, and any will do.
func (f *forecast) replicas(workload *object.Workload, c newcomer, judgements, usable []*judgement) outcome {
	need := int(workload.Replicas)
	if len(workload.Claims) == 0 {
		need = min(need, 1)
	}
	open := unblocked(usable)
	if f.narrowed() {
		// The other replicas, and a surge, may have room on the nodes that were left out.
		need = min(need, len(usable))
	} else if workload.Unavailable == 0 && len(open) == need {
		f.blockSurge(workload, c, open)
		open = unblocked(usable)
	}
	free, blocked := withVerdict(usable, report.VerdictFree), withVerdict(usable, report.Blocked)
	fits := fmt.Sprintf("%s needs %s and fits on %s", workload.Ref, text.Count(need, "node"), nodeNames(free))
	switch {
	case need == 0:
		return outcome{verdict: report.VerdictFree, summary: "Free: it has no replicas.", nodes: judgements}
	case len(free) >= need:
		o := conclude(judgements, free, fits)
		if traps := where(blocked, func(j *judgement) bool { return !j.has(report.CauseScheduling) }); len(traps) > 0 {
			o.notes = append(o.notes, fmt.Sprintf("The scheduler may still choose %s, not knowing that on %s, %s.", nodeNames(traps), traps[0].Node, traps[0].headline))
			o.fixes = append(o.fixes, "Keep it off those nodes with a node affinity, or use another port.")
		}
		return o
	case len(open) >= need:
		return conclude(judgements, open, fits)
	case !f.narrowed() && slices.ContainsFunc(f.Nodes, func(node *object.Node) bool { return node.Implied }) && len(usable) < need:
		return outcome{verdict: report.Unknown, nodes: judgements, summary: fmt.Sprintf(
			"Unknown: it needs %s, and only %d could be seen. Add the Node objects to --from.", text.Count(need, "node"), len(usable))}
	case len(blocked) > 0:
		o := conclude(judgements, blocked, "")
		if len(open) > 0 {
			o.notes = append(o.notes, fmt.Sprintf("It needs %s, and fits on only %d.", text.Count(need, "node"), len(open)))
		}
		return o
	default:
		return outcome{
			verdict: report.Blocked, nodes: judgements,
			summary: fmt.Sprintf("Blocked: each of its %d replicas needs a node of its own for %s, and it can use only %s.",
				need, claimNames(workload.Claims), text.Count(len(open), "node")),
			fixes: []string{"Lower the replicas, add nodes, or use a Service in place of the host port."},
		}
	}
}

// plan gives the workload's pods their nodes, preferring those where it runs now.
func (f *forecast) plan(workload *object.Workload, c newcomer, usable []*judgement) {
	var staying, moving []*judgement
	for _, j := range usable {
		if f.oldPod(workload, c, j.Node) != nil {
			staying = append(staying, j)
		} else if !j.has(report.CauseScheduling) {
			moving = append(moving, j)
		}
	}
	chosen := append(staying, moving...)
	if workload.Ref.Kind != object.KindDaemonSet {
		chosen = chosen[:min(len(chosen), max(0, int(workload.Replicas)))]
	}
	for _, j := range chosen {
		for _, claim := range workload.Claims {
			at := placedPort{j.Node, claim.Key}
			f.planned[at] = appendNew(f.planned[at], c.Pod)
		}
	}
}
