// Package inspect reads nodes through the API server: by an exec in the agent's pod, or else in a short-lived pod.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/stream"
)

// Options say how to inspect.
type Options struct {
	// AgentNamespace is the only one in which to look for agents, unless it is empty.
	AgentNamespace string
	// PodNamespace is the only one for short-lived pods, unless it is empty.
	PodNamespace string
	// OwnNamespaces are the caller's. An empty one is passed over.
	OwnNamespaces []string
	// Image is that of short-lived pods. Empty means that of the installed agents, or else the chart's.
	Image string
	// Say tells the user what is done to the cluster.
	Say func(message string)
}

// Inspector is safe for concurrent use. It must be closed.
type Inspector struct {
	Options
	client *kube.Client
	sink   stream.Sink
	// installed and template are worked out once, for all nodes.
	installed func() (installation, error)
	template  func() (*corev1.Pod, error)

	// cancel ends the streams, and reading counts them.
	cancel  context.CancelFunc
	reading sync.WaitGroup

	mu sync.Mutex
	// started are the short-lived pods that may exist.
	started []*corev1.Pod
}

// New returns an inspector that passes the nodes' reports to the sink, and the context to call Read with.
func New(ctx context.Context, client *kube.Client, sink stream.Sink, options Options) (*Inspector, context.Context) {
	i := &Inspector{Options: options, client: client, sink: sink}
	ctx, i.cancel = context.WithCancel(ctx)
	i.installed = sync.OnceValues(func() (installation, error) { return i.findInstallation(ctx) })
	i.template = sync.OnceValues(func() (*corev1.Pod, error) { return i.admittedPod(ctx) })
	return i, ctx
}

// Read returns once the sink has the node's first snapshot. The node reports until the context ends.
func (i *Inspector) Read(ctx context.Context, node *object.Node) error {
	if _, err := i.installed(); err != nil {
		return err
	}
	noAgent := i.readAgent(ctx, node)
	switch {
	case noAgent == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case node.KubeletSilent:
		return errors.New("its kubelet has stopped reporting, so no pod can be reached or started there; use --local on the node")
	}
	if err := i.readByPod(ctx, node.Name, noAgent); err != nil {
		return fmt.Errorf("%w, and %w", noAgent, err)
	}
	return nil
}

// Close ends the streams and removes the short-lived pods, even after an interrupt. No Read may be running.
func (i *Inspector) Close() {
	i.cancel()
	var removing sync.WaitGroup
	for _, pod := range i.started {
		removing.Go(func() { i.remove(pod) })
	}
	removing.Wait()
	i.reading.Wait()
}
