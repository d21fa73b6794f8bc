package kube

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/portdrift/portdrift/internal/model/object"
)

// feed passes one resource's objects on as they arrive, and keeps only their names.
type feed struct {
	resource
	client *Client
	set    func(runtime.Object)
	delete func(object.Ref)
	// changed is called when state has a new answer.
	changed func()

	mu    sync.Mutex
	known map[name]struct{}
	// listed is true from the end of a listing until its watch cannot go on.
	listed bool
	// failure is that of the latest attempt to list or watch.
	failure error
	// heard is when an object last arrived.
	heard time.Time
}

// name is all that a reflector is given of an object, to tell at the end of a listing what it held.
type name struct{ namespace, name string }

func (n name) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (n name) DeepCopyObject() runtime.Object   { return n }
func (n name) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: n.namespace, Name: n.name}
}

var errListing = errors.New("pods, nodes and Services are still being listed")

// state returns why the feed is behind, or nil, and when it last heard from the server.
func (f *feed) state() (heard time.Time, behind error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure == nil && !f.listed {
		return f.heard, errListing
	}
	return f.heard, f.failure
}

func (f *feed) update(change func()) {
	f.mu.Lock()
	change()
	f.mu.Unlock()
	f.changed()
}

// run lists and watches until the context ends, listing again whenever a watch cannot be resumed.
func (f *feed) run(ctx context.Context, longestPause time.Duration) {
	logger := logr.FromSlogHandler(slog.Default().Handler()).V(1)
	const shortestPause = 250 * time.Millisecond
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		attempt, cancel := context.WithCancel(logr.NewContext(ctx, logger))
		store, began := &listing{feed: f, ended: attempt.Done()}, time.Now()
		source := &cache.ListWatch{ListWithContextFunc: store.list, WatchFuncWithContext: store.watch}
		options := cache.ReflectorOptions{Name: plural(f.kind), Logger: &logger}
		err := cache.NewReflectorWithOptions(source, nil, store, options).ListAndWatchWithContext(attempt)
		cancel()
		if inner, ok := errors.AsType[briefError](err); ok {
			err = inner
		}
		if ctx.Err() != nil {
			err = nil
		}
		f.update(func() { f.listed, f.failure = false, err })
		if time.Since(began) > time.Minute {
			pause = shortestPause
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// listing is the source and the store of one reflector, for one listing and the watch that follows.
type listing struct {
	*feed
	ended <-chan struct{}
}

// list is used where the server cannot stream a listing. The reflector's own paging would hold
// every object in full until the last page.
func (l *listing) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	var names metainternal.List
	var err error
	names.ResourceVersion, err = l.client.each(ctx, l.resource, func(item runtime.Object) {
		names.Items = append(names.Items, l.pass(item))
	})
	return &names, err
}

func (l *listing) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch, options.FieldSelector = true, l.fields
	watcher, err := l.client.Query(plural(l.kind), options).Watch(ctx)
	// The reflector retries some failures without returning. A refusal to stream is none.
	if options.SendInitialEvents == nil {
		l.update(func() { l.failure = Brief(err) })
	}
	return watcher, Brief(err)
}

func nameOf(item runtime.Object) name {
	if named, ok := item.(metav1.Object); ok {
		return name{named.GetNamespace(), named.GetName()}
	}
	return item.(name)
}

func (l *listing) pass(item runtime.Object) name {
	if passed, ok := item.(name); ok {
		return passed
	}
	key := nameOf(item)
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.ended:
		// A reflector leaves its listing running, which must not overwrite that of the next one.
	default:
		l.known[key], l.heard = struct{}{}, time.Now()
		l.set(item)
	}
	return key
}

func (l *listing) forget(key name) {
	delete(l.known, key)
	l.delete(object.Ref{Kind: l.kind, Namespace: key.namespace, Name: key.name})
}

// Transformer sees each object of a streamed listing before the reflector sets it aside.
func (l *listing) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return l.pass(item.(runtime.Object)), nil }
}

func (l *listing) Add(item any) error { return l.Update(item) }

func (l *listing) Update(item any) error {
	l.pass(item.(runtime.Object))
	return nil
}

func (l *listing) Delete(item any) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forget(nameOf(item.(runtime.Object)))
	return nil
}

// Replace ends a listing, whose objects have all been passed on. Any other has vanished.
func (l *listing) Replace(items []any, _ string) error {
	present := make(map[name]struct{}, len(items))
	for _, item := range items {
		present[nameOf(item.(runtime.Object))] = struct{}{}
	}
	l.update(func() {
		for key := range l.known {
			if _, ok := present[key]; !ok {
				l.forget(key)
			}
		}
		l.known, l.listed, l.failure = present, true, nil
	})
	return nil
}

func (l *listing) Resync() error { return nil }
