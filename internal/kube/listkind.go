package kube

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/portdrift/portdrift/internal/model/object"
)

// ListNodes reads the nodes, and the API server's version.
func (c *Client) ListNodes(ctx context.Context) (nodes []*object.Node, version string, err error) {
	if version, err = c.version(ctx); err != nil {
		return nil, "", err
	}
	nodes, err = listKind(ctx, c, nodeResource, object.FromNode)
	return nodes, version, err
}

// ListServices reads the Services of all namespaces.
func (c *Client) ListServices(ctx context.Context) ([]*object.Service, error) {
	return listKind(ctx, c, serviceResource, object.FromService)
}

// ListPods reads the pods of all namespaces that have these fields.
func (c *Client) ListPods(ctx context.Context, having fields.Set) ([]*object.Pod, error) {
	pods := podResource
	pods.fieldSelector = having.AsSelector().String()
	return listKind(ctx, c, pods, object.FromPod)
}

func listKind[In runtime.Object, Out object.Node | object.Pod | object.Service](
	ctx context.Context, c *Client, of resource, convert func(In) *Out,
) (all []*Out, err error) {
	_, err = c.listPages(ctx, of, func(item runtime.Object) {
		if in, ok := item.(In); ok {
			all = append(all, convert(in))
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", plural(of.kind), err)
	}
	return all, nil
}
