package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// whyPending explains a pod that has no node.
func (w *World) whyPending(pod *object.Pod) outcome {
	c := w.newcomer(pod)
	judgements := w.judgeCandidates(c)
	usable := eligible(judgements)
	open := where(usable, func(j *judgement) bool { return !j.has(report.CauseScheduling) })
	switch {
	case pod.Stuck != nil && pod.Stuck.Cause == object.Gated:
		return outcome{
			verdict: report.NotPorts, nodes: judgements, summary: "Not ports: the pod has a scheduling gate, so the scheduler has not looked at it.",
			fixes: []string{"See spec.schedulingGates for the controller that is meant to lift it."},
		}
	case len(judgements) == 0 && c.Pinned() != "" && w.Store.Node(c.Pinned()) == nil:
		return outcome{verdict: report.NotPorts, summary: fmt.Sprintf("Not ports: the pod is pinned to the node %s, which does not exist.", c.Pinned())}
	case len(usable) == 0:
		return nowhere(judgements)
	case len(open) == 0:
		o := conclude(judgements, usable, "")
		if spare := where(judgements, func(j *judgement) bool { return j.Verdict == report.NotPorts && !j.has(report.CauseSelector) }); len(spare) > 0 {
			o.notes = append(o.notes, fmt.Sprintf("Its ports are free on %s, but %s.", nodeNames(spare), spare[0].headline))
			o.fixes = append(o.fixes, spare[0].fixes...)
		}
		return o
	case pod.Stuck == nil:
		best := slices.MaxFunc(open, func(a, b *judgement) int { return a.Verdict.Rank() - b.Verdict.Rank() })
		return conclude(judgements, withVerdict(open, best.Verdict), "the pod fits on "+nodeNames(open)+", and the scheduler has yet to place it")
	}
	return passedOver(pod, judgements, open)
}

// passedOver explains a pod that the scheduler refuses although its ports are free on some nodes.
func passedOver(pod *object.Pod, judgements, open []*judgement) outcome {
	message, parsed := query.ParseScheduling(pod.Stuck.Message)
	quotes := []string{pod.Stuck.Message}
	if parsed {
		quotes = nil
		for _, part := range message.Parts {
			// A pinned pod's other nodes are counted under a reason that names only a plugin.
			if part.Cause == report.CauseOther {
				quotes = append(quotes, part.Text)
			}
		}
	}
	reason, fix := fmt.Sprintf("the scheduler says: %q", strings.Join(quotes, ", ")), ""
	const stale = "If the pod stays Pending for more than a few minutes, restart kube-scheduler: that is the known cure for a stale view."
	switch {
	case len(quotes) > 0:
		everyNodeOpen := parsed && len(open) == len(judgements) && len(open) == message.Total
		if everyNodeOpen && message.Has(report.CauseScheduling) {
			fix = "The scheduler also blames ports that no pod claims, so its view may be stale. " + stale
		}
	case message.Has(report.CauseScheduling):
		reason = "the scheduler blames ports that no pod there claims, so its view may be stale"
		fix = stale
	default:
		reason = fmt.Sprintf("the scheduler has not tried again since it said: %q", pod.Stuck.Message)
	}
	o := outcome{
		verdict: report.NotPorts, nodes: judgements, fixes: appendNew(nil, fix),
		summary: fmt.Sprintf("Not ports: no claim keeps the pod off %s, and %s.", nodeNames(open), reason),
	}
	for _, j := range open {
		if j.Verdict == report.Blocked && len(o.notes) < maxAdvice {
			o.notes = append(o.notes, fmt.Sprintf("Once placed on %s, it would meet another problem: %s.", j.Node, j.headline))
		} else if j.Verdict == report.Unknown {
			// What was not seen cannot be why the scheduler refuses it.
			j.Verdict = report.VerdictFree
		}
		j.divert(report.CauseOther, reason, "")
	}
	return o
}

// maxTold bounds the workloads that are explained for one message.
const maxTold = 3

// podsTold returns one pod of each workload that has been given the message.
func (w *World) podsTold(q query.Why) []*object.Pod {
	var exact, alike []*object.Pod
	matches := map[string]*query.Scheduling{}
	for pod := range w.Store.Pods() {
		if pod.Stuck == nil || pod.Terminating() || q.Namespace != "" && pod.Namespace != q.Namespace {
			continue
		}
		message, seen := matches[pod.Stuck.Message]
		if !seen {
			if parsed, ok := query.ParseScheduling(pod.Stuck.Message); ok && parsed.Same(q.Scheduling) {
				message = parsed
			}
			matches[pod.Stuck.Message] = message
		}
		if message != nil && message.Total == q.Scheduling.Total && slices.Equal(message.Parts, q.Scheduling.Parts) {
			exact = append(exact, pod)
		} else if message != nil {
			alike = append(alike, pod)
		}
	}
	if len(exact) == 0 {
		exact = alike
	}
	slices.SortFunc(exact, object.ByName)
	seen := map[object.Ref]bool{}
	return slices.DeleteFunc(exact, func(pod *object.Pod) bool {
		repeated := seen[pod.Group()]
		seen[pod.Group()] = true
		return repeated
	})
}

var meanings = map[report.Cause]string{
	report.CauseScheduling: "another pod there declares the same host port; sockets play no part in this",
	report.CauseTaint:      "a taint or cordon that the pod does not tolerate, which may hide a port conflict",
	report.CauseSelector:   "the pod's nodeSelector or affinity rules the node out",
	report.CauseOther:      "nothing to do with ports",
}

// whyMessage explains a scheduler's message through the pods that it belongs to.
func (w *World) whyMessage(q query.Why) outcome {
	var notes []string
	for _, part := range q.Scheduling.Parts {
		quote := fmt.Sprintf("%q", part.Text)
		if part.Nodes > 0 {
			quote += " on " + text.Count(part.Nodes, "node")
		}
		notes = append(notes, fmt.Sprintf("%s means: %s.", quote, meanings[part.Cause]))
	}
	pods := w.podsTold(q)
	if len(pods) == 0 {
		o := outcome{verdict: report.NotPorts, notes: notes, summary: "Not ports: the message blames no port, and no pod has it now."}
		if q.Scheduling.Has(report.CauseScheduling) {
			o.verdict, o.summary = report.Unknown, "Unknown: the message blames ports but names none, and no pod has it now."
			o.fixes = []string{"Ask about the workload instead, as in `portdrift why deploy/NAME` or `portdrift check -f FILE`."}
		}
		return o
	}
	var names []string
	var outcomes []outcome
	for i, pod := range pods {
		names = append(names, pod.Namespace+"/"+pod.Name)
		if i < maxTold {
			o := w.whyPod(pod)
			o.summary = fmt.Sprintf("%s That is why pod %s does not run.", o.summary, names[i])
			outcomes = append(outcomes, o)
		}
	}
	o := merge(outcomes)
	if len(pods) > 1 {
		o.notes = append(o.notes, "Pods of other workloads have this message too. One of each: "+text.List(names, 10)+".")
	}
	o.notes = append(o.notes, notes...)
	return o
}
