package kube

import (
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

// recentScaleUp is the age up to which a notice is news, rather than left over from before a listing.
const recentScaleUp = 5 * time.Minute

func scaleUpNotices() (notices []resource) {
	for _, reason := range []string{autoscalerReason, karpenterReason} {
		notices = append(notices, resource{
			kind: "Event", fields: "involvedObject.kind=Pod,reason=" + reason,
			newList: func() apiList { return &corev1.EventList{} },
		})
	}
	return notices
}

func scaleUpFor(event *corev1.Event, now time.Time) (pod object.Ref, ok bool) {
	// Karpenter also nominates nodes that exist, as "node/NAME" alone.
	adding := event.Reason == autoscalerReason || event.Reason == karpenterReason &&
		(strings.Contains(event.Message, "nodeclaim/") || strings.Contains(event.Message, "machine/"))
	last := event.CreationTimestamp.Time
	switch {
	case event.Series != nil:
		last = event.Series.LastObservedTime.Time
	case !event.LastTimestamp.IsZero():
		last = event.LastTimestamp.Time
	}
	pod = object.Ref{Kind: object.KindPod, Namespace: event.InvolvedObject.Namespace, Name: event.InvolvedObject.Name}
	return pod, adding && now.Sub(last) < recentScaleUp
}
