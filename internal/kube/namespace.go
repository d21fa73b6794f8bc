package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/portdrift/portdrift/internal/model/object"
)

// UsualNamespace is where portdrift is looked for first.
const UsualNamespace = "portdrift"

// IsNamespace reports whether a namespace can have that name.
func IsNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

func (c *Client) listIn(ctx context.Context, namespace string, of resource, visit func(runtime.Object)) error {
	if !IsNamespace(namespace) {
		return fmt.Errorf("%q is no name of a namespace", namespace)
	}
	of.path = corePath + "/namespaces/" + namespace
	_, err := c.listPages(ctx, of, visit)
	return err
}

// PodsIn lists the pods of one namespace.
func (c *Client) PodsIn(ctx context.Context, namespace string) (pods []*object.Pod, err error) {
	err = c.listIn(ctx, namespace, podResource, func(item runtime.Object) { pods = append(pods, object.FromPod(item.(*corev1.Pod))) })
	return pods, err
}

// EventsIn lists the Events that one component has written in a namespace.
func (c *Client) EventsIn(ctx context.Context, namespace, component string) (events []*corev1.Event, err error) {
	of := resource{kind: "Event", newList: func() apiList { return &corev1.EventList{} }, fieldSelector: "source=" + component}
	err = c.listIn(ctx, namespace, of, func(item runtime.Object) { events = append(events, item.(*corev1.Event)) })
	return events, err
}
