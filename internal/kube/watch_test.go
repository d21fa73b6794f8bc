package kube_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/kube/kubetest"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/testenv/peak"
	"github.com/portdrift/portdrift/internal/testenv/testpod"
)

type podSink struct {
	kubetest.Guarded
	// Sink is nil: the server has no nodes, Services or Events.
	object.Sink
	store *object.Store
	pods  int
	stale string
	// whenCurrent is the number of pods at each moment that the sink was declared current.
	whenCurrent []int
}

func newPodSink() *podSink { return &podSink{store: object.NewStore(object.Set{})} }

func (s *podSink) SetVersion(version string) { s.With(func() { s.store.Version = version }) }
func (s *podSink) Delete(ref object.Ref)     { s.With(func() { s.store.DeletePod(ref); s.pods-- }) }

func (s *podSink) SetPod(pod *object.Pod) {
	s.With(func() {
		if s.store.Pod(pod.Ref()) == nil {
			s.pods++
		}
		s.store.SetPod(pod)
	})
}

func (s *podSink) SetStale(reason string) {
	s.With(func() {
		if s.stale = reason; reason == "" {
			s.whenCurrent = append(s.whenCurrent, s.pods)
		}
	})
}

func TestWatch(t *testing.T) {
	for _, streams := range []bool{true, false} {
		t.Run(fmt.Sprint("streams=", streams), func(t *testing.T) {
			t.Parallel()
			server, sink, syncs := newPodServer(kube.PageSize+10, streams), newPodSink(), 0
			server.forbidden = "pods"
			run := kube.FastWatch(kubetest.Serve(t, server), sink, func() { sink.With(func() { syncs++ }) })
			kubetest.Background(t, run)
			current := func(pods int) func() bool {
				return func() bool { return sink.stale == "" && sink.pods == pods }
			}

			sink.Await(t, "the refusal", func() bool { return sink.stale == "watching pods: Forbidden by the test" && syncs == 0 })
			server.With(func() { server.forbidden = "" })
			sink.Await(t, "the first listing", current(kube.PageSize+10))

			server.changes <- watch.Event{Type: watch.Added, Object: testpod.Numbered(9999)}
			sink.Await(t, "a new pod", current(kube.PageSize+11))
			server.changes <- watch.Event{Type: watch.Deleted, Object: testpod.Numbered(0)}
			sink.Await(t, "a deletion", current(kube.PageSize+10))

			server.With(func() { server.pods = 20 })
			server.changes <- watch.Event{Type: watch.Error, Object: &metav1.Status{Code: http.StatusGone, Reason: metav1.StatusReasonExpired}}
			sink.Await(t, "a new listing after the watch expired", current(20))

			server.With(func() { server.hung = true })
			sink.Await(t, "the hang to be noticed", func() bool { return strings.Contains(sink.stale, "did not answer") })
			server.With(func() { server.hung, server.pods = false, 5 })
			sink.Await(t, "a new listing after the hang", current(5))

			sink.With(func() {
				if got := fmt.Sprint(sink.store.Version, " ", syncs, slices.Compact(sink.whenCurrent)); got != "v1.34.3 1 [510 20 5]" {
					t.Errorf("version, calls of synced and pods when declared current: %s", got)
				}
			})
		})
	}
}

func TestList(t *testing.T) {
	server := newPodServer(2*kube.PageSize+1, false)
	client := kubetest.Serve(t, server)
	if set, version, err := client.List(t.Context()); err != nil || len(set.Pods) != 2*kube.PageSize+1 || version != "v1.34.3" {
		t.Errorf("got %d pods of %q, %v", len(set.Pods), version, err)
	}
	server.With(func() { server.forbidden = "nodes" })
	closed := httptest.NewServer(nil)
	closed.Close()
	for want, client := range map[string]*kube.Client{
		"listing nodes: Forbidden by the test": client,
		"the API server cannot be reached":     kubetest.Must(kube.Connect(&rest.Config{Host: closed.URL})),
		"does not answer like a Kubernetes":    kubetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") })),
	} {
		if _, _, err := client.List(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestScaleUpNotices(t *testing.T) {
	now := time.Now()
	for _, test := range []struct {
		reason, message string
		age             time.Duration
		want            bool
	}{
		{kube.AutoscalerReason, "pod triggered scale-up: [{pool 1->2 (max: 9)}]", time.Minute, true},
		{kube.AutoscalerReason, "pod triggered scale-up: [{pool 1->2 (max: 9)}]", time.Hour, false},
		{kube.KarpenterReason, "Pod should schedule on: nodeclaim/default-tn8fg", 0, true},
		{kube.KarpenterReason, "Pod should schedule on: node/existing", 0, false},
	} {
		event := &corev1.Event{Reason: test.reason, Message: test.message, LastTimestamp: metav1.NewTime(now.Add(-test.age))}
		if _, got := kube.ScaleUpFor(event, now); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}

// The figures include the stand-in server, which shares the process, and an indexed store. The peer
// is a stock reflector and store, and needs some 3 GiB for 150,000 pods.
func BenchmarkWatch(b *testing.B) {
	portdrift := func(ctx context.Context, client *kube.Client, synced func()) {
		_ = client.Watch(ctx, newPodSink(), synced)
	}
	reflector := func(ctx context.Context, client *kube.Client, synced func()) {
		source := cache.NewListWatchFromClient(client.REST, "pods", metav1.NamespaceAll, fields.Everything())
		reflector := cache.NewReflector(source, &corev1.Pod{}, cache.NewStore(cache.MetaNamespaceKeyFunc), 0)
		go reflector.RunWithContext(ctx)
		for reflector.LastSyncResourceVersion() == "" {
			time.Sleep(10 * time.Millisecond)
		}
		synced()
	}
	for _, run := range []struct {
		name    string
		streams bool
		watch   func(context.Context, *kube.Client, func())
	}{{"streamed", true, portdrift}, {"paged", false, portdrift}, {"stock-reflector-streamed", true, reflector}} {
		b.Run(run.name, func(b *testing.B) {
			client := kubetest.Serve(b, newPodServer(150_000, run.streams))
			for range b.N {
				b.ReportMetric(peak.MiB(func() {
					ctx, cancel := context.WithCancel(b.Context())
					run.watch(ctx, client, cancel)
				}), "peak-MiB")
			}
		})
	}
}
