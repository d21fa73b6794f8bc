package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

// Review is Check of one object that the API server is about to store. It needs no probes, and is not
// yet worded, since its readers may know only one namespace.
type Review struct {
	Verdict report.Verdict
	// Conflicts are whole sentences, and empty unless the object is blocked or at risk.
	Conflicts, Fixes []report.Reason

	// old is nil for a new object.
	applied, old *reviewed
	// rollsOut means that an update changes the pods' template.
	rollsOut bool
	outcome
}

// reviewed is an object as it is applied, or as it was.
type reviewed struct {
	*forecast
	who report.Owner
	// workload is nil for a Service.
	workload *object.Workload
	// unknownPriority means that the pods have a priority class whose value is not known.
	unknownPriority bool
}

// maxReviewWork keeps a review well within the API server's timeout.
const maxReviewWork = 20_000

// NewReview judges a pod, a workload or a Service. old is nil unless it is an update.
func NewReview(current *view.View, applied, old object.API) (*Review, error) {
	unprobed := *current
	unprobed.Unprobed = true
	nodes := &sampler{current: &unprobed}
	r := &Review{applied: newReviewed(applied, nodes)}
	if old != nil {
		_, before := object.TemplateOf(old)
		_, after := object.TemplateOf(applied)
		r.old, r.rollsOut = newReviewed(old, nodes), !equality.Semantic.DeepEqual(before, after)
	}
	sample := nodes.take()
	if ports := len(distinct(nodes.keys)); work(ports, len(sample.Nodes)) > maxReviewWork {
		return nil, fmt.Errorf("%d ports on %d unlike nodes would take too long", ports, len(sample.Nodes))
	}
	r.outcome = r.applied.judgeOn(sample.Selection)
	r.Verdict = r.verdict
	r.describe(sample)
	return r, nil
}

// newReviewed also tells the sampler what the object asks of a node.
func newReviewed(in object.API, nodes *sampler) *reviewed {
	s := selection{Selection: view.Selection{View: nodes.current}}
	if service, is := in.(*corev1.Service); is {
		f := s.newForecast(nil, []*object.Service{object.FromService(service)})
		nodes.addService(f.services[0])
		if pods := f.balancer.podsFor(f.services[0]); pods != nil {
			nodes.addWorkload(pods)
		}
		return &reviewed{forecast: f, who: ledger.ServiceOwner(f.services[0])}
	}
	workload := object.FromWorkload(in)
	nodes.addWorkload(workload)
	_, template := object.TemplateOf(in)
	return &reviewed{
		forecast: s.newForecast([]*object.Workload{workload}, nil), who: ledger.WorkloadOwner(workload.Ref), workload: workload,
		unknownPriority: template.Spec.PriorityClassName != "" && template.Spec.Priority == nil && workload.Priority == 0,
	}
}

// judgeOn does not look for another Service on a node port: the API server has done so, and knows better.
func (v *reviewed) judgeOn(nodes view.Selection) outcome {
	v.Selection = nodes
	if v.workload == nil {
		return v.predictService(v.services[0], nil)
	}
	return v.newRollout(v.workload, v.workload.Pod()).conclude()
}

var consequences = map[report.Cause]report.Reason{
	report.CauseScheduling: wording.NotBePlaced, report.CauseBind: wording.FailToBind, report.CauseCapture: wording.Misdirect,
}

// describe gives one sentence to each thing that is in the way, with all the nodes where it is.
func (r *Review) describe(nodes sample) {
	sentence := wording.MayConflict
	if r.verdict == report.Blocked {
		sentence = wording.WillConflict
	}
	for _, g := range joinPorts(groupConflicts(eligible(r.nodes), r.worthAWarning)) {
		consequence, known := consequences[g.cause]
		if !known {
			consequence = wording.NotServe
		}
		r.Conflicts = append(r.Conflicts, nodes.widen(sentence.Of(r.applied.who).On(g.nodes...).With(consequence, g.reason)))
		r.Fixes = appendReason(r.Fixes, g.fix)
	}
	if len(r.Conflicts) == 0 && r.verdict == report.Blocked {
		r.Conflicts, r.Fixes = []report.Reason{wording.HasConflict.Of(r.applied.who).With(nodes.widen(r.summary))}, r.fixes
	}
}

// joinPorts makes one of the conflicts that differ only in their ports, such as a daemon's TCP and UDP.
func joinPorts(groups []*conflictGroup) (joined []*conflictGroup) {
	byRest := map[string]*conflictGroup{}
	for _, g := range groups {
		rest := g.reason
		rest.Places = nil
		key := fmt.Sprint(wording.Likeness(rest), g.nodes)
		if first := byRest[key]; first != nil && wording.ListsPlaces(rest) {
			first.reason.Places = slices.Concat(first.reason.Places, g.reason.Places)
		} else {
			byRest[key], joined = g, append(joined, g)
		}
	}
	return joined
}

// worthAWarning leaves out the risks that nobody holds a port for, and the deadlock of a rollout that does not begin now.
func (r *Review) worthAWarning(j *judgement) []conflict {
	switch {
	case r.verdict == report.Blocked:
		return j.obstacles
	case len(r.risks) == 0, j.has(report.CauseScheduling):
		return nil
	}
	return append(where(j.hazards, func(c conflict) bool {
		return len(c.holders) > 0 && (c.reason.Code != wording.UnchangedDeadlock.Code || r.rollsOut)
	}), j.obstacles...)
}
