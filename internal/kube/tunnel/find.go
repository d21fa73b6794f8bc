package tunnel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/model/object"
)

const (
	defaultNamespace = "portdrift"
	aggregatorLabels = "app.kubernetes.io/name=portdrift,app.kubernetes.io/component=aggregator"
	queryRole        = "portdrift-query"
)

// ErrNoAggregator is wrapped by the error for a cluster where none is installed, or none is running.
var ErrNoAggregator = errors.New("no aggregator")

// findAggregator returns the newest running aggregator pod, preferring a ready one. An unready pod may
// still answer, because pods stay marked unready for a while after an outage of the API server.
func findAggregator(ctx context.Context, c *kube.Client, namespace string) (object.Ref, error) {
	first := cmp.Or(namespace, defaultNamespace)
	found, err := listAggregators(ctx, c, first)
	searched := "namespace " + first
	if namespace == "" && len(found) == 0 && (err == nil || apierrors.IsForbidden(err)) {
		if all, allErr := listAggregators(ctx, c, metav1.NamespaceAll); !apierrors.IsForbidden(allErr) {
			found, err, searched = all, allErr, "any namespace"
		}
	}
	if err != nil {
		return object.Ref{}, explainAccess("looking for the aggregator", first, err)
	}
	if len(found) == 0 {
		return object.Ref{}, fmt.Errorf("%w is installed in %s", ErrNoAggregator, searched)
	}
	var best *object.Pod
	namespaces := map[string]bool{}
	for i := range found {
		pod := object.FromPod(&found[i])
		namespaces[pod.Namespace] = true
		if pod.Phase == corev1.PodRunning && !pod.Terminating() && preferred(pod, best) {
			best = pod
		}
	}
	if len(namespaces) > 1 {
		return object.Ref{}, fmt.Errorf(
			"there are aggregators in the namespaces %s: choose one with --aggregator-namespace",
			strings.Join(slices.Sorted(maps.Keys(namespaces)), ", "))
	}
	if best == nil {
		return object.Ref{}, fmt.Errorf("%w is running in namespace %s", ErrNoAggregator, found[0].Namespace)
	}
	return best.Ref(), nil
}

func preferred(pod, other *object.Pod) bool {
	switch {
	case other == nil:
		return true
	case pod.Ready != other.Ready:
		return pod.Ready
	}
	return pod.Created.After(other.Created)
}

func listAggregators(ctx context.Context, c *kube.Client, namespace string) ([]corev1.Pod, error) {
	// Version "0" is served from the API server's cache, which avoids a scan of all pods in etcd.
	request := c.Query("pods", metav1.ListOptions{LabelSelector: aggregatorLabels, ResourceVersion: "0"})
	var list corev1.PodList
	err := kube.Do(ctx, request.NamespaceIfScoped(namespace, namespace != ""), &list)
	return list.Items, err
}

func explainAccess(action, namespace string, err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%s needs the Role %s in namespace %s: %w", action, queryRole, namespace, err)
	}
	return fmt.Errorf("%s: %w", action, err)
}
