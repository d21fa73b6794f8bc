package kube

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/object"
)

// The reasons of the Events with which cluster-autoscaler and Karpenter announce a node for a pod.
const (
	autoscalerReason = "TriggeredScaleUp"
	karpenterReason  = "Nominated"
)

// maxScaleUpAge keeps old Events in a list from counting as new scale-ups.
const maxScaleUpAge = 5 * time.Minute

const kindEvent object.Kind = "Event"

// scaleUpEvent is a trimmed Event from an autoscaler.
type scaleUpEvent struct {
	event, pod object.Ref
	addsNode   bool
	lastSeen   time.Time
}

func (e *scaleUpEvent) Ref() object.Ref { return e.event }

func trimScaleUp(event *corev1.Event) *scaleUpEvent {
	// Karpenter also nominates nodes that exist, as "node/NAME" alone.
	namesNewNode := strings.Contains(event.Message, "nodeclaim/") || strings.Contains(event.Message, "machine/")
	lastSeen := event.CreationTimestamp.Time
	switch {
	case event.Series != nil:
		lastSeen = event.Series.LastObservedTime.Time
	case !event.LastTimestamp.IsZero():
		lastSeen = event.LastTimestamp.Time
	}
	pod := event.InvolvedObject
	return &scaleUpEvent{
		event:    object.Ref{Kind: kindEvent, Namespace: event.Namespace, Name: event.Name},
		pod:      object.Ref{Kind: object.KindPod, Namespace: pod.Namespace, Name: pod.Name},
		addsNode: event.Reason == autoscalerReason || namesNewNode,
		lastSeen: lastSeen,
	}
}

// watchScaleUps is optional: its failure does not make the sink stale.
func (w *watcher) watchScaleUps(ctx context.Context, reason string) {
	events := w.newSource(resource{
		kind:          kindEvent,
		newList:       func() apiList { return &corev1.EventList{} },
		fieldSelector: "involvedObject.kind=Pod,reason=" + reason,
	})
	note := func(event *scaleUpEvent) {
		if event.addsNode && time.Since(event.lastSeen) < maxScaleUpAge {
			w.sink.NoteScaleUp(event.pod)
		}
	}
	runInformer(ctx, events, trimScaleUp, note, func(object.Ref) {})
}
