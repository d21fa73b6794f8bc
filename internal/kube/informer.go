package kube

import (
	"context"
	"reflect"

	"github.com/go-logr/logr"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/portdrift/portdrift/internal/model/object"
)

// trimmed is an API object reduced to the fields that portdrift uses.
type trimmed interface{ Ref() object.Ref }

// entry lets an informer cache a trimmed object. With one pointer as its only field, it needs no allocation.
type entry[T trimmed] struct{ value T }

func (e entry[T]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (e entry[T]) DeepCopyObject() runtime.Object   { return e }

func (e entry[T]) GetObjectMeta() metav1.Object {
	ref := e.value.Ref()
	return &metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}
}

// informer configures a client-go informer that trims each API object A to a T, and hands it to set or delete.
type informer[A runtime.Object, T trimmed] struct {
	source *source
	trim   func(A) T
	set    func(T)
	delete func(object.Ref)
	store  cache.Store
}

// runInformer returns when the context ends.
func runInformer[A runtime.Object, T trimmed](
	ctx context.Context, source *source, trim func(A) T, set func(T), remove func(object.Ref),
) {
	i := &informer[A, T]{source: source, trim: trim, set: set, delete: remove}
	var controller cache.Controller
	i.store, controller = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: &cache.ListWatch{ListWithContextFunc: i.list, WatchFuncWithContext: source.watch},
		Transform:     func(item any) (any, error) { return i.transform(item.(runtime.Object)), nil },
		Handler:       i,
	})
	// The watcher logs a failure once. client-go would log it on every retry.
	controller.RunWithContext(logr.NewContext(ctx, logr.Discard()))
}

// transform is idempotent, because client-go applies it twice to a list.
func (i *informer[A, T]) transform(item runtime.Object) runtime.Object {
	full, ok := item.(A)
	if !ok {
		return item
	}
	latest := entry[T]{i.trim(full)}
	// Reuse an unchanged object, or the cache and the sink would each hold a copy of it.
	if cached, exists, _ := i.store.Get(latest); exists && reflect.DeepEqual(cached, latest) {
		return cached.(entry[T])
	}
	return latest
}

// list is used where the server cannot stream. It trims each page, whereas client-go would hold every
// object in full until the last page.
func (i *informer[A, T]) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	var list metainternal.List
	var err error
	list.ResourceVersion, err = i.source.list(ctx, func(item runtime.Object) {
		list.Items = append(list.Items, i.transform(item))
	})
	return &list, err
}

// OnAdd implements cache.ResourceEventHandler.
func (i *informer[A, T]) OnAdd(item any, _ bool) { i.set(item.(entry[T]).value) }

// OnUpdate implements cache.ResourceEventHandler.
func (i *informer[A, T]) OnUpdate(old, item any) {
	if old != item {
		i.OnAdd(item, false)
	}
}

// OnDelete implements cache.ResourceEventHandler.
func (i *informer[A, T]) OnDelete(item any) {
	switch item := item.(type) {
	case entry[T]:
		i.delete(item.value.Ref())
	case cache.DeletedFinalStateUnknown:
		i.OnDelete(item.Obj)
	case *syncMarker:
		i.source.markCurrent(item.generation)
	}
}
