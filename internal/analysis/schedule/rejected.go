package schedule

import (
	"maps"
	"slices"

	"github.com/portdrift/portdrift/internal/model/object"
)

// Rejection is the pods of one workload that a node's kubelet refused for their ports.
type Rejection struct {
	// Request is that of the newest.
	Request *Request
	Pods    int
}

// Rejections lists a node's rejections, leaving out those of workloads that have since got a pod
// running in their place: failed pods stay in the API long after their cause has gone.
func Rejections(store *object.Store, node string) []Rejection {
	var byWorkload map[object.Ref][]*object.Pod
	for _, pod := range store.PodsOn(node) {
		if pod.Stuck != nil && pod.Stuck.Cause == object.RejectedForPorts && !pod.Terminating() {
			if byWorkload == nil {
				byWorkload = map[object.Ref][]*object.Pod{}
			}
			byWorkload[pod.Group()] = append(byWorkload[pod.Group()], pod)
		}
	}
	var rejections []Rejection
	for pods := range maps.Values(byWorkload) {
		request := NewRequest(store, slices.MaxFunc(pods, object.OldestFirst))
		if !slices.ContainsFunc(store.PodsOf(request.Pod.Workload), request.replacedBy) {
			rejections = append(rejections, Rejection{Request: request, Pods: len(pods)})
		}
	}
	slices.SortFunc(rejections, func(a, b Rejection) int { return object.ByName(a.Request.Pod, b.Request.Pod) })
	return rejections
}

func (r *Request) replacedBy(sibling *object.Pod) bool {
	perNode := r.Pod.Workload.Kind == object.KindDaemonSet || r.Pod.Workload.Kind == object.KindStaticPod
	return sibling.Started() && !sibling.Created.Before(r.Pod.Created) && (!perNode || sibling.Node == r.Pod.Node)
}
