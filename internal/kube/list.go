package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/portdrift/portdrift/internal/model/object"
)

// ErrNotFound is wrapped by the error for a workload that the cluster does not have.
var ErrNotFound = errors.New("not found")

const pageSize = 500

const corePath, appsPath = "/api/v1", "/apis/apps/v1"

type apiList interface {
	runtime.Object
	metav1.ListInterface
}

// resource is a kind of object that is listed across all namespaces.
type resource struct {
	kind object.Kind
	// path is that of its API group, and empty for the core group.
	path          string
	newList       func() apiList
	fieldSelector string
}

var (
	nodeResource    = resource{kind: object.KindNode, newList: func() apiList { return &corev1.NodeList{} }}
	podResource     = resource{kind: object.KindPod, newList: func() apiList { return &corev1.PodList{} }}
	serviceResource = resource{kind: object.KindService, newList: func() apiList { return &corev1.ServiceList{} }}
)

func plural(kind object.Kind) string { return strings.ToLower(string(kind)) + "s" }

func (c *Client) query(of resource, options metav1.ListOptions) *rest.Request {
	return c.Query(plural(of.kind), options).AbsPath(cmp.Or(of.path, corePath))
}

// listPages visits every object, a page at a time, and returns the resource version of the list. It
// asks for no particular version, since the server ignores the page size when asked for "0".
func (c *Client) listPages(ctx context.Context, of resource, visit func(runtime.Object)) (string, error) {
	options := metav1.ListOptions{Limit: pageSize, FieldSelector: of.fieldSelector}
	for {
		page := of.newList()
		if err := Do(ctx, c.query(of, options), page); err != nil {
			return "", err
		}
		err := meta.EachListItem(page, func(item runtime.Object) error {
			visit(item)
			return nil
		})
		options.Continue = page.GetContinue()
		if err != nil || options.Continue == "" {
			return page.GetResourceVersion(), err
		}
	}
}

// List reads the cluster's nodes, pods and Services once, and the API server's version.
func (c *Client) List(ctx context.Context) (set object.Set, version string, err error) {
	if err := c.LogIn(ctx); err != nil {
		return object.Set{}, "", err
	}
	if version, err = c.version(ctx); err != nil {
		return object.Set{}, "", err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		set.Nodes, err = listKind(ctx, c, nodeResource, object.FromNode)
		return err
	})
	group.Go(func() (err error) {
		set.Pods, err = c.ListPods(ctx, nil)
		return err
	})
	group.Go(func() (err error) {
		set.Services, err = c.ListServices(ctx)
		return err
	})
	if err := group.Wait(); err != nil {
		return object.Set{}, "", err
	}
	return set, version, nil
}

// Workload gets a pod, or a built-in workload that has a pod template.
func (c *Client) Workload(ctx context.Context, ref object.Ref) (*object.Workload, error) {
	in := object.NewAPI(ref.Kind)
	if _, template := object.TemplateOf(in); template == nil {
		return nil, fmt.Errorf("%s is not of a built-in kind that makes pods", ref)
	}
	path := corePath
	switch ref.Kind {
	case object.KindDaemonSet, object.KindDeployment, object.KindReplicaSet, object.KindStatefulSet:
		path = appsPath
	case object.KindJob, object.KindCronJob:
		path = "/apis/batch/v1"
	}
	request := c.REST.Get().AbsPath(path).Namespace(ref.Namespace).Resource(plural(ref.Kind)).Name(ref.Name)
	err := Do(ctx, request, in)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s %w in namespace %s", ref, ErrNotFound, ref.Namespace)
	} else if err != nil {
		return nil, fmt.Errorf("getting %s: %w", ref, err)
	}
	return object.FromWorkload(in), nil
}
