package explain

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

// PlanWhy gives the probes that Why needs.
func PlanWhy(w *World, q query.Why) (Plan, error) {
	plan := Plan{Nodes: w.Nodes, SkipsTCP: len(q.Places) > 0}
	for _, place := range q.Places {
		plan.Ports, plan.SkipsTCP = append(plan.Ports, port.One(place.Port)), plan.SkipsTCP && place.SkipsTCP()
	}
	pods := w.podsOf(q.Object)
	everywhere := len(q.Places) > 0 || q.Object.Kind != object.KindPod
	if q.Scheduling != nil {
		pods = w.podsTold(q)
	}
	if q.Workload != nil {
		plan.Ports = append(plan.Ports, claimedPorts(q.Workload.Claims)...)
	}
	if service := w.Store.Service(q.Object); service != nil {
		for _, key := range service.HostKeys() {
			plan.Ports = append(plan.Ports, port.One(key.Port))
		}
	}
	var pinned []*object.Node
	for _, pod := range pods {
		plan.Ports = append(plan.Ports, claimedPorts(pod.Claims)...)
		if node := w.node(schedule.NewRequest(w.Store, pod).Pinned()); node != nil {
			pinned = append(pinned, node)
			plan.Ports = append(plan.Ports, w.failedPorts(pod, node)...)
		} else {
			everywhere = true
		}
	}
	if !everywhere {
		plan.Nodes = pinned
	}
	plan.Ports = plan.Ports.Merged()
	ports := 0
	for _, r := range plan.Ports {
		ports += int(r.To-r.From) + 1
	}
	return plan, limitWork(work(ports, len(plan.Nodes)))
}

func (w *World) failedPorts(pod *object.Pod, node *object.Node) port.Ranges {
	var ports port.Ranges
	if in := w.Input(node); in.Snapshot != nil {
		for i := range in.Snapshot.FailedBinds {
			if f := &in.Snapshot.FailedBinds[i]; in.Identify(f.Owner).Pod == pod {
				ports = append(ports, port.One(f.Port))
			}
		}
	}
	return ports
}

// Why explains a port, an object or a scheduler's message.
func Why(w *World, q query.Why) (report.Answer, error) {
	switch pods := w.podsOf(q.Object); {
	case len(q.Places) > 0:
		return w.whyPlaces(q).answer(), nil
	case q.Scheduling != nil:
		return w.whyMessage(q).answer(), nil
	case q.Object.Name == "":
		return report.Answer{}, query.Refusal("the question names no port, object or message")
	case q.Object.Kind == object.KindService && w.Store.Service(q.Object) != nil:
		return w.whyService(w.Store.Service(q.Object), pods).answer(), nil
	case q.Object.Kind == object.KindPod && len(pods) == 1:
		return w.whyPod(pods[0]).answer(), nil
	case len(pods) > 0 || q.Workload != nil:
		return w.whyWorkload(q.Object, q.Workload, pods).answer(), nil
	default:
		return report.Answer{}, w.notFound(q.Object)
	}
}

func (w *World) notFound(ref object.Ref) error {
	message := fmt.Sprintf("no %s in namespace %s", ref, ref.Namespace)
	if ref.Kind != object.KindPod && ref.Kind != object.KindService {
		message = fmt.Sprintf("no %s, and no pod of one, in namespace %s", ref, ref.Namespace)
	}
	for pod := range w.Store.Pods() {
		elsewhere := object.Ref{Kind: ref.Kind, Namespace: pod.Namespace, Name: ref.Name}
		if pod.Ref() == elsewhere || pod.Workload == elsewhere {
			return query.Refusal(fmt.Sprintf("%s; there is one in %s (-n %[2]s)", message, pod.Namespace))
		}
	}
	return query.Refusal(message)
}

// podsOf returns an object's pods by name. Those of a Service are the ones that k3s runs for it.
func (w *World) podsOf(ref object.Ref) []*object.Pod {
	pods := slices.Clone(w.Store.PodsOf(ref))
	if len(pods) == 0 && (ref.Kind == object.KindService || ref.Kind == object.KindJob || ref.Kind == object.KindReplicaSet) {
		for pod := range w.Store.Pods() {
			if belongs(pod, ref) {
				pods = append(pods, pod)
			}
		}
	}
	slices.SortFunc(pods, object.ByName)
	return pods
}

// refsOf lists every object that the pod belongs to, itself included.
func refsOf(pod *object.Pod) []object.Ref {
	refs := appendNew(nil, pod.Ref(), pod.Workload)
	if pod.Balances != nil {
		refs = append(refs, *pod.Balances)
	}
	if pod.Job != "" {
		refs = append(refs, object.Ref{Kind: object.KindJob, Namespace: pod.Namespace, Name: pod.Job})
	}
	if pod.Workload.Kind == object.KindDeployment {
		refs = append(refs, object.Ref{Kind: object.KindReplicaSet, Namespace: pod.Namespace, Name: pod.Workload.Name + "-" + pod.Revision})
	}
	return refs
}

func belongs(pod *object.Pod, ref object.Ref) bool {
	return (pod.Namespace == ref.Namespace || pod.Balances != nil) && slices.Contains(refsOf(pod), ref)
}
