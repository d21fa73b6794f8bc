package kube

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/portdrift/portdrift/internal/model/object"
)

const (
	// An idle watch looks the same as a dead one, so the server's health is probed separately.
	probeInterval = 2 * time.Second
	probeTimeout  = 4 * time.Second
	// versionInterval is for API servers that are upgraded one by one, with no outage.
	versionInterval = 10 * time.Minute
)

// watcher probes the API server, and tells the sink whether its objects are current.
type watcher struct {
	client *Client
	sink   object.Sink
	synced func()
	// required are the sources that must be current for the sink to be.
	required []*source
	// probedVersion is the cluster's resource version at the latest successful probe.
	probedVersion atomic.Pointer[string]
	versionRead   time.Time

	mu sync.Mutex
	// probeErr is the result of the latest probe, and errListing before the first.
	probeErr error
	// stale is the reason that the sink was last given.
	stale string
}

// trimmedNode gives a node the method that an informer needs.
type trimmedNode struct{ *object.Node }

func (n trimmedNode) Ref() object.Ref { return object.Ref{Kind: object.KindNode, Name: n.Name} }

func trimNode(node *corev1.Node) trimmedNode { return trimmedNode{object.FromNode(node)} }

// Watch keeps the sink up to date until the context ends. It survives any failure of the API server,
// during which the sink is stale. synced is called once, when the sink first has every node, pod and Service.
func (c *Client) Watch(ctx context.Context, sink object.Sink, synced func()) {
	var running sync.WaitGroup
	defer running.Wait()
	w := &watcher{client: c, sink: sink, probeErr: errListing}
	w.probedVersion.Store(new(""))
	w.synced = sync.OnceFunc(func() {
		synced()
		running.Go(func() { w.watchRollouts(ctx) })
		// The sink needs to have a pod before it is told of a scale-up for it.
		for _, reason := range []string{autoscalerReason, karpenterReason} {
			running.Go(func() { w.watchScaleUps(ctx, reason) })
		}
	})
	nodes, pods, services := w.newSource(nodeResource), w.newSource(podResource), w.newSource(serviceResource)
	w.required = []*source{nodes, pods, services}
	setNode := func(node trimmedNode) { sink.SetNode(node.Node) }
	running.Go(func() { runInformer(ctx, nodes, trimNode, setNode, sink.Delete) })
	running.Go(func() { runInformer(ctx, pods, object.FromPod, sink.SetPod, sink.Delete) })
	running.Go(func() { runInformer(ctx, services, object.FromService, sink.SetService, sink.Delete) })
	wait.UntilWithContext(ctx, w.checkHealth, probeInterval)
}

func (w *watcher) newSource(of resource) *source {
	return &source{resource: of, watcher: w, stale: errListing}
}

// checkHealth probes the server and publishes the result. A failure leaves the watches running.
func (w *watcher) checkHealth(ctx context.Context) {
	err := w.probe(ctx)
	// The server's version decides which ports count, so no list starts until the sink has it.
	if err == nil && time.Since(w.versionRead) > versionInterval {
		err = w.readVersion(ctx)
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		w.versionRead = time.Time{}
		// The next probe should not reuse a connection that may be dead.
		utilnet.CloseIdleConnectionsFor(w.client.REST.Client.Transport)
	} else if isFailure(w.probeErr) {
		// The server is back, but a watch may be behind, or on a dead connection.
		for _, s := range w.required {
			s.markStale(errCatchingUp)
		}
	}
	w.mu.Lock()
	w.probeErr = err
	w.mu.Unlock()
	w.publish()
}

func (w *watcher) healthy() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.probeErr == nil
}

// waitUntilHealthy returns early if the context ends.
func (w *watcher) waitUntilHealthy(ctx context.Context) {
	_ = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		return w.healthy(), nil
	})
}

// probe makes a small read that also needs the server's storage. A throttled request counts as a response.
func (w *watcher) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var list corev1.ServiceList
	err := Do(ctx, w.client.Query("services", metav1.ListOptions{Limit: 1}).MaxRetries(0), &list)
	if err != nil && !apierrors.IsTooManyRequests(err) {
		return err
	}
	w.probedVersion.Store(new(list.ResourceVersion))
	return nil
}

func (w *watcher) readVersion(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	version, err := w.client.version(ctx)
	if err != nil {
		return err
	}
	w.sink.SetVersion(version)
	w.versionRead = time.Now()
	return nil
}

// staleReason prefers a failure to a list or a catch-up that is in progress.
func (w *watcher) staleReason() (reason string, failed bool) {
	if w.probeErr != nil {
		return w.probeErr.Error(), isFailure(w.probeErr)
	}
	for _, s := range w.required {
		switch _, stale := s.state(); {
		case isFailure(stale):
			return fmt.Sprintf("watching %s: %v", plural(s.kind), stale), true
		case stale != nil:
			reason = cmp.Or(reason, stale.Error())
		}
	}
	return reason, false
}

// publish tells the sink whether it is current, if that has changed.
func (w *watcher) publish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	reason, failed := w.staleReason()
	if reason == w.stale {
		return
	}
	w.stale = reason
	w.sink.SetStale(reason)
	if reason == "" {
		slog.Info("in sync with the API server")
		w.synced()
	} else if failed {
		slog.Warn("out of sync with the API server", "reason", reason)
	}
}
