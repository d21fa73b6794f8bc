package explain

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// whyWorkload explains a workload through its pods, and through its template where it has none.
// The template may be nil.
func (w *World) whyWorkload(ref object.Ref, template *object.Workload, pods []*object.Pod) outcome {
	pods = w.telling(pods)
	if len(pods) == 0 && template != nil {
		return w.newForecast([]*object.Workload{template}, nil).workload(template)
	}
	if len(pods) == 0 {
		return outcome{verdict: report.VerdictFree, summary: fmt.Sprintf("Free: %s has no live pod on the selected nodes.", ref)}
	}
	var outcomes []outcome
	for _, pod := range pods {
		outcomes = append(outcomes, w.whyPod(pod))
	}
	stuck := where(outcomes, func(o outcome) bool { return o.verdict == report.NotPorts })
	o := merge(outcomes)
	switch {
	case o.verdict != report.Unknown || len(stuck) == 0:
	case pods[0].Workload.Kind == object.KindDaemonSet:
		o.summary, o.fixes = stuck[0].summary+" "+o.summary, append(o.fixes, stuck[0].fixes...)
	default:
		// That the pods which run could not be seen to serve is not why the others do not run.
		o.verdict, o.summary, o.notes, o.fixes = report.NotPorts, stuck[0].summary, stuck[0].notes, stuck[0].fixes
	}
	if template != nil && template.Ref.Kind == object.KindDaemonSet {
		w.addPodless(&o, template)
	}
	troubled := where(outcomes, func(other outcome) bool { return other.verdict == o.verdict })
	switch {
	case o.verdict == report.VerdictFree && len(pods[0].Claims) > 0 && !slices.ContainsFunc(pods, func(p *object.Pod) bool { return !p.Started() }):
		o.summary = fmt.Sprintf("Free: %s runs %s, and holds its ports (%s).", ref, text.Count(len(pods), "pod"), claimNames(pods[0].Claims))
		if slices.ContainsFunc(o.nodes, func(j *judgement) bool { return !j.servesAll(pods[0].Group()) }) {
			o.summary = fmt.Sprintf("Free: nothing is in the way of %s, but it does not serve all of %s.", ref, claimNames(pods[0].Claims))
		}
	case o.verdict == report.Blocked && len(troubled) > 1:
		o.summary = conclude(o.nodes, eligible(o.nodes), "").orElse(o).summary
	}
	return o
}

// orElse returns the outcome if it has the other's verdict.
func (o outcome) orElse(other outcome) outcome {
	if o.verdict == other.verdict {
		return o
	}
	return other
}

// telling keeps the pods that have something of their own to tell: every live pod on a selected
// node, one of those that wait for the same thing, and the latest that a kubelet still rejects.
func (w *World) telling(pods []*object.Pod) []*object.Pod {
	type wish struct{ revision, node string }
	waiting := map[wish]bool{}
	rejected := map[string][]schedule.Rejection{}
	var kept, finished []*object.Pod
	for _, pod := range pods {
		node := schedule.NewRequest(w.Store, pod).Pinned()
		switch key := (wish{pod.Revision, node}); {
		case node != "" && w.node(node) == nil:
		case pod.Stuck != nil && pod.Stuck.Cause == object.RejectedForPorts:
			if rejected[node] == nil {
				rejected[node] = append([]schedule.Rejection{}, schedule.Rejections(w.Store, node)...)
			}
			if slices.ContainsFunc(rejected[node], func(r schedule.Rejection) bool { return r.Request.Pod == pod }) {
				kept = append(kept, pod)
			}
		case pod.Finished():
			finished = append(finished, pod)
		case pod.Node != "":
			kept = append(kept, pod)
		case !waiting[key]:
			waiting[key], kept = true, append(kept, pod)
		}
	}
	if len(kept) == 0 && len(finished) > 0 {
		return []*object.Pod{slices.MaxFunc(finished, object.OldestFirst)}
	}
	return kept
}

// addPodless adds the nodes on which a DaemonSet has no pod. Only its targets bear on the verdict.
func (w *World) addPodless(o *outcome, template *object.Workload) {
	covered := map[string]bool{}
	for _, j := range o.nodes {
		covered[j.Node] = true
	}
	c := w.newcomer(template.Pod())
	for _, node := range w.Nodes {
		if covered[node.Name] {
			continue
		}
		j := w.judgeNewcomer(c, node)
		o.nodes = append(o.nodes, j)
		if !j.excluded && j.Verdict.Rank() < o.verdict.Rank() {
			*o = conclude(o.nodes, []*judgement{j}, "")
		}
	}
}
