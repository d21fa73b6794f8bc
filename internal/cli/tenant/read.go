package tenant

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/kube/events"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/server"
	"github.com/portdrift/portdrift/internal/server/findings"
	"github.com/portdrift/portdrift/internal/server/state"
)

// reading is what the caller's rights show of the namespace of one object.
type reading struct {
	about  object.Ref
	pods   []*object.Pod
	events []report.Event
	// unread says which pods were not read.
	unread report.Reason
	gaps   []report.Gap
}

func (a *Answerer) read(ctx context.Context, about object.Ref) (r *reading, err error) {
	namespace := about.Namespace
	r = &reading{about: about, unread: wording.OnlyOneNamespace.Named(namespace)}
	r.pods, err = a.client.PodsIn(ctx, namespace)
	if apierrors.IsForbidden(err) && about.Kind == object.KindPod {
		r.unread = wording.OnlyOnePod.Named(namespace)
		r.pods, err = a.onePod(ctx, about)
	}
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%s takes the right to list pods in namespace %s, or -n if it is in another", about, namespace)
	} else if err != nil {
		return nil, fmt.Errorf("reading the pods of namespace %s: %w", namespace, err)
	}
	if r.events, err = events.Read(ctx, a.client, namespace); apierrors.IsForbidden(err) {
		r.gaps = append(r.gaps, wording.Gap("", report.SourceEvents, wording.EventsNeedList.Named(namespace)))
	} else if err != nil {
		r.gaps = append(r.gaps, wording.Gap("", report.SourceEvents, wording.EventsUnread.Named(err.Error())))
	}
	return r, nil
}

// onePod returns none for a pod that does not exist.
func (a *Answerer) onePod(ctx context.Context, ref object.Ref) ([]*object.Pod, error) {
	var pod corev1.Pod
	err := kube.Do(ctx, a.client.REST.Get().Namespace(ref.Namespace).Resource("pods").Name(ref.Name), &pod)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return []*object.Pod{object.FromPod(&pod)}, nil
}

// core has some of the pods, the nodes that they or the caller name, and a gap for all other claims.
func (r *reading) core(pods []*object.Pod, nodes []string, noAgents string) *server.Core {
	nodes = slices.Clone(nodes)
	for _, pod := range r.pods {
		nodes = append(nodes, schedule.PinnedNode(pod), pod.Nominated)
	}
	slices.Sort(nodes)
	set := object.Set{Pods: pods}
	for _, name := range slices.Compact(nodes) {
		if name != "" {
			set.Nodes = append(set.Nodes, &object.Node{Name: name, Implied: true})
		}
	}
	core := server.New(state.Options{NoAgents: noAgents}, findings.Options{OneShot: true})
	core.Load(set)
	core.SetStale(wording.Everyone.Say(r.unread))
	return core
}
