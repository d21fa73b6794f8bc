package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// exclude records what keeps the pod off the node apart from ports, with the cure for each.
func (j *judgement) exclude(r *schedule.Request, node *object.Node, e schedule.Exclusion) {
	j.excluded = !e.None()
	if e.Selector {
		reason, fix := mismatch(r.Placement, node)
		j.divert(report.CauseSelector, reason, fix)
	}
	if e.Cordoned {
		j.divert(report.CauseTaint, "the node is cordoned", "If its maintenance is over: kubectl uncordon "+text.Quote(node.Name))
	}
	for _, taint := range e.Taints {
		j.divert(report.CauseTaint, "the taint "+taint.ToString()+" is not tolerated", toleration(taint))
	}
	if len(e.Taints) > 0 && r.Placement.AnnotatedTolerations {
		j.mention("the annotation scheduler.alpha.kubernetes.io/tolerations is ignored")
		j.note("The pod has tolerations in the annotation scheduler.alpha.kubernetes.io/tolerations, which is ignored. Only spec.tolerations counts.")
	}
}

func toleration(taint corev1.Taint) string {
	if strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
		return fmt.Sprintf("Kubernetes sets the taint %s on a node that is unwell, and removes it when the node recovers.", taint.Key)
	}
	match := "operator: Exists"
	if taint.Value != "" {
		match = fmt.Sprintf("operator: Equal, value: %q", taint.Value)
	}
	return fmt.Sprintf("Add to the pod's tolerations: {key: %q, %s, effect: %s}", taint.Key, match, taint.Effect)
}

// mismatch names the labels that the node lacks.
func mismatch(placement *object.Placement, node *object.Node) (reason, fix string) {
	var missing []string
	for _, key := range slices.Sorted(maps.Keys(placement.NodeSelector)) {
		if value, ok := node.Labels[key]; !ok || value != placement.NodeSelector[key] {
			missing = append(missing, key+"="+placement.NodeSelector[key])
		}
	}
	reason = "the nodeSelector wants the label " + text.List(missing, len(missing))
	if len(missing) == 0 {
		var wants []string
		wants, missing = affinityWants(placement.Affinity, node)
		reason = "the required node affinity wants " + strings.Join(wants, ", or ")
	}
	if len(missing) == 0 {
		return reason, "Change the pod's node affinity, or add a node that matches it."
	}
	for i, label := range missing {
		missing[i] = text.Quote(label)
	}
	return reason, "Correct the selector, or label a node that should run it: kubectl label node NODE " + strings.Join(missing, " ")
}

// affinityWants words each term, and lists labels that the node needs for the first.
func affinityWants(affinity *corev1.NodeSelector, node *object.Node) (wants, labels []string) {
	if affinity == nil || len(affinity.NodeSelectorTerms) == 0 {
		return []string{"another node"}, nil
	}
	for i, term := range affinity.NodeSelectorTerms {
		var parts []string
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Key, r.Operator, strings.Join(r.Values, ","))))
		}
		wants = append(wants, strings.Join(parts, " and "))
		for _, r := range term.MatchExpressions {
			switch value, has := node.Labels[r.Key]; {
			case i > 0:
			case r.Operator == corev1.NodeSelectorOpIn && len(r.Values) > 0 && (!has || !slices.Contains(r.Values, value)):
				labels = append(labels, r.Key+"="+r.Values[0])
			case r.Operator == corev1.NodeSelectorOpExists && !has:
				labels = append(labels, r.Key+"=")
			}
		}
	}
	return wants, labels
}

// nowhere concludes for a pod that every node excludes. Tainted nodes come first, since they are the
// ones that its selector means.
func nowhere(judgements []*judgement) outcome {
	tainted := where(judgements, func(j *judgement) bool { return !j.has(report.CauseSelector) })
	curable := withVerdict(tainted, report.NotPorts)
	switch {
	case len(judgements) == 0:
		return conclude(nil, nil, "")
	case len(tainted) > 0 && len(curable) == 0:
		return conclude(judgements, tainted, "")
	}
	var clauses []string
	unselected := where(judgements, func(j *judgement) bool { return j.has(report.CauseSelector) })
	for _, group := range [][]*judgement{curable, unselected} {
		if len(group) > 0 {
			alike := where(group, func(j *judgement) bool { return j.headline == group[0].headline })
			clauses = append(clauses, fmt.Sprintf("on %s, %s", nodeNames(alike), group[0].headline))
		}
	}
	o := outcome{verdict: report.NotPorts, summary: "Not ports: " + strings.Join(clauses, "; ") + ".", nodes: judgements}
	if len(curable) == 0 {
		curable = unselected
	}
	o.advise(curable)
	for _, j := range withVerdict(tainted, report.Blocked) {
		o.advise([]*judgement{{notes: j.notes}})
	}
	return o
}

func eligible(judgements []*judgement) []*judgement {
	return where(judgements, func(j *judgement) bool { return !j.excluded })
}
