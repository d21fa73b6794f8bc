package explain

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

// Review is Check of one object that the API server is about to store. It needs no probes, and is not
// yet worded, since its readers may know only one namespace.
type Review struct {
	// old is nil for a new object.
	applied, old *reviewed
	// rollsOut means that an update changes the pods' template.
	rollsOut bool
	sample   sample
	outcome
}

// reviewed is an object as it is applied, or as it was.
type reviewed struct {
	*forecast
	who report.Owner
	// workload is nil for a Service.
	workload *object.Workload
	// pod is like those that it makes, or that k3s makes for it. It is nil for any other Service.
	pod *object.Pod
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
	r.sample = nodes.take()
	if ports := len(distinct(nodes.keys)); work(ports, len(r.sample.Nodes)) > maxReviewWork {
		return nil, fmt.Errorf("%d ports on %d unlike nodes would take too long", ports, len(r.sample.Nodes))
	}
	r.outcome = r.applied.judgeOn(r.sample.Selection)
	return r, nil
}

// Verdict is the one that Check would give.
func (r *Review) Verdict() report.Verdict { return r.verdict }

// newReviewed also tells the sampler what the object asks of a node.
func newReviewed(in object.API, nodes *sampler) *reviewed {
	s := selection{Selection: view.Selection{View: nodes.current}}
	if service, is := in.(*corev1.Service); is {
		f := s.newForecast(nil, []*object.Service{object.FromService(service)})
		nodes.addService(f.services[0])
		v := &reviewed{forecast: f, who: ledger.ServiceOwner(f.services[0])}
		if pods := f.balancer.podsFor(f.services[0]); pods != nil {
			nodes.addWorkload(pods)
			_, known := object.PriorityOfClass(f.balancer.priorityClass(f.services[0]))
			v.pod, v.unknownPriority = pods.Pod(), !known
		}
		return v
	}
	workload := object.FromWorkload(in)
	nodes.addWorkload(workload)
	_, template := object.TemplateOf(in)
	_, known := object.PriorityOfClass(template.Spec.PriorityClassName)
	return &reviewed{
		forecast: s.newForecast([]*object.Workload{workload}, nil), who: ledger.WorkloadOwner(workload.Ref), workload: workload,
		pod: workload.Pod(), unknownPriority: !known && template.Spec.Priority == nil,
	}
}

// judgeOn does not look for another Service on a node port: the API server has done so, and knows better.
func (v *reviewed) judgeOn(nodes view.Selection) outcome {
	v.Selection = nodes
	if v.workload == nil {
		return v.predictService(v.services[0], nil)
	}
	return v.newRollout(v.workload, v.pod).conclude()
}
