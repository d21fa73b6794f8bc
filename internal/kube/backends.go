package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/portdrift/portdrift/internal/model/object"
)

const (
	discoveryPath = "/apis/discovery.k8s.io/v1"
	// A slice usually has up to 100 endpoints, and may have 1,000.
	slicesPerPage, maxSliceEndpoints = 50, 20_000
	// maxPages bounds the requests for one list. A page may be short, or empty, and still not be the last.
	maxPages        = 20
	maxSelectedPods = 20
)

// Backends reads what serves a Service. The error for a request that is forbidden names the right that it takes.
func (c *Client) Backends(ctx context.Context, ref object.Ref) (*object.Backends, error) {
	var endpointSlices []discoveryv1.EndpointSlice
	var slicesErr error
	var group sync.WaitGroup
	group.Go(func() { endpointSlices, slicesErr = c.endpointSlices(ctx, ref) })
	service, err := c.service(ctx, ref)
	group.Wait()
	if err := cmp.Or(err, slicesErr); err != nil {
		return nil, err
	}
	backends := object.FromBackends(service, endpointSlices)
	if len(backends.Selector) > 0 && slices.ContainsFunc(backends.Ports, noneReady) {
		if backends.Selected, err = c.selectedPods(ctx, ref.Namespace, backends.Selector); err != nil {
			return nil, err
		}
	}
	return backends, nil
}

func noneReady(p object.BackendPort) bool {
	return !slices.ContainsFunc(p.Endpoints, func(b object.Backend) bool { return b.Ready })
}

// service lists by name, since the aggregator has no right to get a Service.
func (c *Client) service(ctx context.Context, ref object.Ref) (*corev1.Service, error) {
	var list corev1.ServiceList
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, ref.Name).String()}
	if err := Do(ctx, c.Query("services", options).Namespace(ref.Namespace), &list); err != nil {
		return nil, listError(err, "services", ref.Namespace)
	}
	if len(list.Items) == 0 {
		return nil, fmt.Errorf("%s %w in namespace %s", ref, ErrNotFound, ref.Namespace)
	}
	return &list.Items[0], nil
}

func (c *Client) endpointSlices(ctx context.Context, ref object.Ref) (all []discoveryv1.EndpointSlice, err error) {
	options := metav1.ListOptions{LabelSelector: labels.Set{discoveryv1.LabelServiceName: ref.Name}.String(), Limit: slicesPerPage}
	endpoints := 0
	for range maxPages {
		var page discoveryv1.EndpointSliceList
		if err := Do(ctx, c.Query("endpointslices", options).AbsPath(discoveryPath).Namespace(ref.Namespace), &page); err != nil {
			return nil, listError(err, "endpointslices."+discoveryv1.GroupName, ref.Namespace)
		}
		for i := range page.Items {
			endpoints += len(page.Items[i].Endpoints)
		}
		if endpoints > maxSliceEndpoints {
			return nil, fmt.Errorf("the Service has more than %d endpoints", maxSliceEndpoints)
		}
		all = append(all, page.Items...)
		if page.Continue == "" {
			return all, nil
		}
		options.Continue = page.Continue
	}
	return nil, fmt.Errorf("the Service's EndpointSlices take more than %d requests to list", maxPages)
}

// selectedPods returns fewer than maxSelectedPods only if the selector matches no more.
func (c *Client) selectedPods(ctx context.Context, namespace string, selector labels.Set) (pods []object.SelectedPod, err error) {
	options := metav1.ListOptions{LabelSelector: selector.String(), Limit: maxSelectedPods}
	for range maxPages {
		var page corev1.PodList
		if err := Do(ctx, c.Query("pods", options).Namespace(namespace), &page); err != nil {
			return nil, listError(err, "pods", namespace)
		}
		for i := range min(len(page.Items), maxSelectedPods-len(pods)) {
			pods = append(pods, object.FromSelectedPod(&page.Items[i]))
		}
		if len(pods) == maxSelectedPods || page.Continue == "" {
			return pods, nil
		}
		options.Continue = page.Continue
	}
	return nil, fmt.Errorf("the Service's pods take more than %d requests to list", maxPages)
}

func listError(err error, resource, namespace string) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("the right to list %s in namespace %s is missing", resource, namespace)
	}
	return fmt.Errorf("listing %s: %w", resource, err)
}
