package kube

import (
	"context"
	"errors"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

var (
	errListing    = errors.New("pods, nodes and Services are still being listed")
	errCatchingUp = errors.New("the watches are still catching up with the API server")
)

// source lists and watches one resource for an informer. It also tracks whether the informer is
// current, which client-go reports only for the first list.
type source struct {
	resource
	watcher *watcher

	mu sync.Mutex
	// stale is why the informer may be out of date, or nil.
	stale error
	// generation counts the calls of markStale. Only a watch of the latest generation can clear stale.
	generation int
}

func (s *source) state() (generation int, stale error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.generation, s.stale
}

// markStale keeps an earlier failure as the reason while a retry is in progress.
func (s *source) markStale(reason error) {
	s.mu.Lock()
	if isFailure(reason) || !isFailure(s.stale) {
		s.stale = reason
	}
	s.generation++
	s.mu.Unlock()
	s.watcher.publish()
}

func isFailure(stale error) bool {
	return stale != nil && !errors.Is(stale, errListing) && !errors.Is(stale, errCatchingUp)
}

func (s *source) markCurrent(generation int) {
	s.mu.Lock()
	if generation == s.generation {
		s.stale = nil
	}
	s.mu.Unlock()
	s.watcher.publish()
}

// beginList waits for a healthy server, so that a list does not add to an overload.
func (s *source) beginList(ctx context.Context) {
	s.markStale(errListing)
	s.watcher.waitUntilHealthy(ctx)
}

func (s *source) list(ctx context.Context, visit func(runtime.Object)) (resourceVersion string, err error) {
	s.beginList(ctx)
	resourceVersion, err = s.watcher.client.listPages(ctx, s.resource, visit)
	if err != nil && ctx.Err() == nil {
		s.markStale(err)
	}
	return resourceVersion, err
}

func (s *source) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	options.FieldSelector = s.fieldSelector
	if options.SendInitialEvents == nil {
		return s.resume(ctx, options)
	}
	s.beginList(ctx)
	// Ask for the latest state. The informer would accept any that is not older than its own.
	options.ResourceVersion = ""
	// A failure is not recorded, because the informer then falls back to list.
	return s.open(ctx, options)
}

// resume retries through an outage. Given the error, the informer would relist or back off for up to a minute.
func (s *source) resume(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	tooSlow := time.AfterFunc(probeTimeout, func() { s.markStale(Brief(context.DeadlineExceeded)) })
	defer tooSlow.Stop()
	for {
		opened, err := s.open(ctx, options)
		if err == nil || ctx.Err() != nil {
			return opened, err
		}
		s.markStale(Brief(err))
		if s.watcher.healthy() && !errors.Is(err, context.DeadlineExceeded) {
			return nil, err
		}
		s.watcher.waitUntilHealthy(ctx)
	}
}

// open starts one watch. The timeout covers only the wait for the response's headers.
func (s *source) open(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	ctx, cancel := context.WithCancel(ctx)
	timeout := time.AfterFunc(requestTimeout, cancel)
	upstream, err := s.watcher.client.query(s.resource, options).Watch(ctx)
	if timedOut := !timeout.Stop(); timedOut && err != nil {
		err = context.DeadlineExceeded
	}
	if err != nil {
		cancel()
		return nil, err
	}
	events := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(events)
	go func() {
		defer cancel()
		s.forward(wait.ContextForChannel(proxy.StopChan()), options, upstream, events)
	}()
	return proxy, nil
}
