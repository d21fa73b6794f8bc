package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/portdrift/portdrift/internal/model/object"
)

// watcher keeps a sink in step with the cluster, and tells it when it is not.
type watcher struct {
	client *Client
	sink   object.Sink
	synced func()
	// feeds decide whether the sink is current. notices do not.
	feeds, notices []*feed
	// A quiet watch looks like a dead one, so the server is asked something at each interval.
	interval, patience time.Duration
	version            string
	versionRead        time.Time

	mu sync.Mutex
	// outage is why the feeds are not running.
	outage error
	stale  string
}

// Watch feeds the sink until the context ends, and then returns nil. It outlasts any failure of the
// API server, during which the sink is stale. synced is called once, when the sink first has
// every node, pod and Service.
func (c *Client) Watch(ctx context.Context, sink object.Sink, synced func()) error {
	newWatcher(c, sink, synced).run(ctx)
	return nil
}

func newWatcher(c *Client, sink object.Sink, synced func()) *watcher {
	w := &watcher{client: c, sink: sink, synced: sync.OnceFunc(synced), interval: 2 * time.Second, patience: 4 * time.Second}
	for _, of := range []resource{nodes, pods, services} {
		w.feeds = append(w.feeds, &feed{resource: of, client: c, set: w.set, delete: sink.Delete, changed: w.publish, known: map[name]struct{}{}})
	}
	for _, of := range scaleUpNotices() {
		w.notices = append(w.notices, &feed{resource: of, client: c, set: w.set, delete: func(object.Ref) {}, changed: func() {}, known: map[name]struct{}{}})
	}
	return w
}

func (w *watcher) set(item runtime.Object) {
	switch item := item.(type) {
	case *corev1.Node:
		w.sink.SetNode(object.FromNode(item))
	case *corev1.Pod:
		w.sink.SetPod(object.FromPod(item))
	case *corev1.Service:
		w.sink.SetService(object.FromService(item))
	case *corev1.Event:
		if pod, ok := scaleUpFor(item, time.Now()); ok {
			w.sink.NoteScaleUp(pod)
		}
	}
}

func (w *watcher) run(ctx context.Context) {
	for {
		err := w.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		w.setOutage(err)
		// The connection may be to a server that is gone without a word.
		utilnet.CloseIdleConnectionsFor(w.client.REST.Client.Transport)
		sleep(ctx, w.interval/2)
	}
}

// follow runs the feeds for as long as the server answers. They list afresh each time, since a
// resumed watch never says when it has caught up.
func (w *watcher) follow(ctx context.Context) error {
	if err := w.probe(ctx); err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	feeding, stop := context.WithCancel(ctx)
	defer stop()
	// The version decides which ports count, so the sink has it before the first pod.
	if err := w.readVersion(ctx); err != nil {
		return err
	}
	w.setOutage(nil)
	for _, f := range w.feeds {
		running.Go(func() { f.run(feeding, 8*time.Second) })
	}
	for _, f := range w.notices {
		// Without the right to read Events there is nothing to hurry for.
		running.Go(func() { f.run(feeding, 5*time.Minute) })
	}
	for sleep(ctx, w.interval) {
		asked := time.Now()
		if err := w.probe(ctx); err != nil && ctx.Err() == nil && !w.heardSince(asked) {
			w.setOutage(err)
			return err
		}
		// The servers may be upgraded one by one, with no outage. A failure is the probe's to report.
		if time.Since(w.versionRead) > 10*time.Minute {
			_ = w.readVersion(ctx)
		}
	}
	return nil
}

func (w *watcher) readVersion(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, w.patience)
	defer cancel()
	version, err := w.client.version(ctx)
	if err == nil && version != w.version {
		w.version = version
		w.sink.SetVersion(version)
	}
	w.versionRead = time.Now()
	return err
}

// probe makes a small read that needs the server's storage too. Being turned away is an answer.
func (w *watcher) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, w.patience)
	defer cancel()
	err := Do(ctx, w.client.Query(plural(services.kind), metav1.ListOptions{Limit: 1}).MaxRetries(0), services.newList())
	if apierrors.IsTooManyRequests(err) {
		return nil
	}
	return err
}

func (w *watcher) heardSince(moment time.Time) bool {
	for _, f := range w.feeds {
		if heard, _ := f.state(); heard.After(moment) {
			return true
		}
	}
	return false
}

func (w *watcher) setOutage(err error) {
	w.mu.Lock()
	w.outage = err
	w.mu.Unlock()
	w.publish()
}

// publish tells the sink whether it is current, if that has changed.
func (w *watcher) publish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	cause := w.outage
	for _, f := range w.feeds {
		_, behind := f.state()
		switch {
		case behind == nil:
		case errors.Is(behind, errListing):
			cause = cmp.Or(cause, errListing)
		case cause == nil || errors.Is(cause, errListing):
			cause = fmt.Errorf("watching %s: %w", plural(f.kind), behind)
		}
	}
	reason := ""
	if cause != nil {
		reason = cause.Error()
	}
	if reason == w.stale {
		return
	}
	w.stale = reason
	w.sink.SetStale(reason)
	if cause == nil {
		slog.Info("in step with the API server")
		w.synced()
	} else if !errors.Is(cause, errListing) {
		slog.Warn("out of step with the API server", "reason", reason)
	}
}
