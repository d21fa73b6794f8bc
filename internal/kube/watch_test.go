package kube_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math"
	"net"
	"net/http/httptest"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/test/bufconn"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/kube/kubetest"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/testenv"
	"github.com/portdrift/portdrift/internal/testenv/peak"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	// The default handlers sleep relative to a real time, which is decades away on synctest's clock.
	utilruntime.ErrorHandlers = nil
	m.Run()
}

type podSink struct {
	kubetest.Guarded
	// Sink is nil: the server has no nodes or Services.
	object.Sink
	pods     map[object.Ref]*object.Pod
	version  string
	stale    string
	scaleUps []string
	rollouts []string
	syncs    int
	// deleteDelay is how long a deletion takes.
	deleteDelay time.Duration
	// whenCurrent is the number of pods at each moment that the sink was declared current.
	whenCurrent []int
}

func newPodSink() *podSink { return &podSink{pods: map[object.Ref]*object.Pod{}} }

func (s *podSink) synced()                   { s.With(func() { s.syncs++ }) }
func (s *podSink) SetVersion(version string) { s.With(func() { s.version = version }) }

func (s *podSink) NoteScaleUp(pod object.Ref) {
	s.With(func() { s.scaleUps = append(s.scaleUps, pod.Name) })
}

func (s *podSink) SetRollout(deployment object.Ref, rollout object.Rollout) {
	s.With(func() { s.rollouts = append(s.rollouts, fmt.Sprint(deployment, rollout)) })
}

func (s *podSink) Delete(ref object.Ref) {
	time.Sleep(s.deleteDelay)
	s.With(func() { delete(s.pods, ref) })
}

// SetPod keeps the pod that it has if the new one is equal, as the aggregator does.
func (s *podSink) SetPod(pod *object.Pod) {
	s.With(func() {
		if !reflect.DeepEqual(s.pods[pod.Ref()], pod) {
			s.pods[pod.Ref()] = pod
		}
	})
}

func (s *podSink) SetStale(reason string) {
	s.With(func() {
		s.stale = reason
		if reason == "" {
			s.whenCurrent = append(s.whenCurrent, len(s.pods))
		}
	})
}

// fixture runs Watch against a podServer over an in-memory network, inside a synctest bubble.
type fixture struct {
	*testing.T
	server *podServer
	sink   *podSink
	// Connections are numbered from 1. Those up to dropped lose all that is written to them.
	accepted, dropped atomic.Int64
}

type lossyListener struct {
	net.Listener
	fixture *fixture
}

func (l lossyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return lossyConn{&deadlineConn{Conn: conn}, l.fixture, l.fixture.accepted.Add(1)}, err
}

type lossyConn struct {
	net.Conn
	fixture *fixture
	number  int64
}

func (c lossyConn) Write(data []byte) (int, error) {
	if c.number <= c.fixture.dropped.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

// testWatch runs a test over HTTP/1.1 and HTTP/2, with streamed and paged lists. The server has 10 pods,
// and configure may change it before Watch starts.
func testWatch(t *testing.T, configure func(*podServer), test func(*fixture)) {
	for _, mode := range []struct{ streams, http2 bool }{{true, true}, {false, true}, {true, false}} {
		t.Run(fmt.Sprintf("%+v", mode), func(t *testing.T) {
			testenv.FakeClock(t, func(t *testing.T) {
				f := &fixture{T: t, server: newPodServer(10, mode.streams), sink: newPodSink()}
				f.sink.deleteDelay = time.Millisecond
				if configure != nil {
					configure(f.server)
				}
				client := f.connect(mode.http2)
				kubetest.Background(t, func(ctx context.Context) { client.Watch(ctx, f.sink, f.sink.synced) })
				time.Sleep(2500 * time.Millisecond)
				test(f)
			})
		})
	}
}

func (f *fixture) connect(http2 bool) *kube.Client {
	network := bufconn.Listen(1 << 16)
	server := httptest.NewUnstartedServer(f.server)
	server.Listener.Close()
	server.Listener = lossyListener{network, f}
	server.EnableHTTP2 = http2
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	f.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return kubetest.Must(kube.Connect(&rest.Config{
		Host:            "https://127.0.0.1",
		TLSClientConfig: rest.TLSClientConfig{Insecure: true},
		Dial:            func(ctx context.Context, _, _ string) (net.Conn, error) { return network.DialContext(ctx) },
	}))
}

// after lets time pass, and checks the number of pods and the reason for staleness, "" for none.
func (f *fixture) after(duration time.Duration, pods int, stale string) {
	f.Helper()
	time.Sleep(duration)
	f.sink.Lock()
	defer f.sink.Unlock()
	if len(f.sink.pods) != pods || !strings.Contains(f.sink.stale, stale) || stale == "" && f.sink.stale != "" {
		f.Fatalf("got %d pods and stale %q, want %d and %q", len(f.sink.pods), f.sink.stale, pods, stale)
	}
}

func (f *fixture) wantWhenCurrent(pods ...int) {
	f.Helper()
	f.sink.Lock()
	defer f.sink.Unlock()
	if !slices.Equal(f.sink.whenCurrent, pods) || f.sink.syncs != 1 || f.sink.version != "v1.34.3" {
		f.Errorf("declared current with %v pods, want %v; synced %d times; version %q",
			f.sink.whenCurrent, pods, f.sink.syncs, f.sink.version)
	}
}

// partition makes the server unreachable for ten seconds. The connections that were open never recover.
func (f *fixture) partition() {
	f.dropped.Store(f.accepted.Load())
	f.server.update(func() { f.server.latency = time.Hour })
	time.AfterFunc(10*time.Second, func() { f.server.update(func() { f.server.latency = 0 }) })
}

func (f *fixture) lists() (count int) {
	f.server.With(func() { count = f.server.lists })
	return count
}

// forbidLists fails the test if anything is listed from now on.
func (f *fixture) forbidLists() {
	before := f.lists()
	f.Cleanup(func() {
		if count := f.lists() - before; count > 0 {
			f.Errorf("%d LIST or initial-events requests, want none", count)
		}
	})
}

func TestWatchListsThenFollowsChanges(t *testing.T) {
	forbidden := func(s *podServer) {
		s.pods = threePages
		s.forbidden = "pods"
	}
	testWatch(t, forbidden, func(f *fixture) {
		f.after(0, 0, "watching pods: Forbidden by the test")
		f.server.update(func() { f.server.forbidden = "" })
		f.after(15*time.Second, threePages, "")
		f.forbidLists()
		f.server.changePod(watch.Added, 9999)
		f.after(time.Second, threePages+1, "")
		// The server times each watch out at least twice.
		f.after(21*time.Minute, threePages+1, "")
		f.server.changePod(watch.Deleted, 0)
		f.after(time.Second, threePages, "")
		f.wantWhenCurrent(threePages)
	})
}

func TestSlowServerMarksStaleWithoutRelisting(t *testing.T) {
	testWatch(t, nil, func(f *fixture) {
		f.forbidLists()
		f.server.update(func() { f.server.latency = 10 * time.Second })
		f.after(7*time.Second, 10, "did not answer in time")
		// The slow period outlasts the watches' own timeouts.
		for added := 1; added <= 12; added++ {
			f.server.changePod(watch.Added, 100+added)
			f.after(time.Minute, 10+added, "did not answer in time")
		}
		f.server.update(func() { f.server.latency = 0 })
		// Watches time out at random. One that was just reopened still waits out the latency, and then a quiet second.
		f.after(12*time.Second, 22, "")
		f.wantWhenCurrent(10, 22)
	})
}

func TestStaleUntilTheBacklogIsDelivered(t *testing.T) {
	testWatch(t, nil, func(f *fixture) {
		f.forbidLists()
		f.server.update(func() {
			f.server.latency = time.Hour
			f.server.eventDelay = time.Hour
		})
		for number := range 50 {
			f.server.changePod(watch.Added, 100+number)
		}
		f.after(time.Minute, 10, "did not answer in time")
		f.server.update(func() {
			f.server.latency = 0
			f.server.eventDelay = 400 * time.Millisecond
		})
		f.after(time.Minute, 60, "")
		f.wantWhenCurrent(10, 60)
	})
}

func TestCurrentSoonAfterALongOutage(t *testing.T) {
	testWatch(t, nil, func(f *fixture) {
		f.server.update(func() { f.server.unavailable = true })
		f.after(10*time.Second, 10, "ServiceUnavailable")
		lists := f.lists()
		f.after(10*time.Minute, 10, "ServiceUnavailable")
		if more := f.lists() - lists; more > 0 {
			f.Errorf("%d lists were sent to a server that is down", more)
		}
		f.server.expire(7)
		f.server.update(func() { f.server.unavailable = false })
		f.after(10*time.Second, 7, "")
		f.wantWhenCurrent(10, 7)
	})
}

func TestBusyClusterBecomesCurrentAgain(t *testing.T) {
	testWatch(t, nil, func(f *fixture) {
		f.server.update(func() { f.server.latency = time.Hour })
		f.after(7*time.Second, 10, "did not answer in time")
		f.server.update(func() { f.server.latency = 0 })
		for range 100 {
			f.server.changePod(watch.Modified, 0)
			time.Sleep(100 * time.Millisecond)
		}
		f.wantWhenCurrent(10, 10)
	})
}

func TestWatchResumesAfterASilentlyDroppedConnection(t *testing.T) {
	testWatch(t, nil, func(f *fixture) {
		f.forbidLists()
		f.partition()
		f.server.changePod(watch.Deleted, 0)
		f.after(7*time.Second, 10, "did not answer in time")
		f.after(time.Minute, 9, "")
		f.wantWhenCurrent(10, 9)
	})
}

func TestStaleWhileAWatchCannotBeReopened(t *testing.T) {
	testWatch(t, nil, func(f *fixture) {
		f.forbidLists()
		f.server.update(func() { f.server.watchLatency = 10 * time.Minute })
		f.after(11*time.Minute, 10, "did not answer in time")
		f.server.changePod(watch.Deleted, 0)
		f.server.update(func() { f.server.watchLatency = 0 })
		f.after(time.Minute, 9, "")
		f.wantWhenCurrent(10, 9)
	})
}

func TestExpiredWatchIsStaleUntilRelisted(t *testing.T) {
	testWatch(t, nil, func(f *fixture) {
		f.server.expire(7)
		f.after(100*time.Millisecond, 10, "still catching up")
		f.after(5*time.Second, 7, "")

		// This time the client learns of the expiry only when it resumes.
		f.partition()
		f.server.expire(2)
		f.after(2*time.Minute, 2, "")
		f.wantWhenCurrent(10, 7, 2)
	})
}

func TestScaleUpEvents(t *testing.T) {
	event := func(pod, reason, message string, age time.Duration) corev1.Event {
		return corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: pod},
			InvolvedObject: corev1.ObjectReference{Name: pod},
			Reason:         reason,
			Message:        message,
			LastTimestamp:  metav1.NewTime(time.Now().Add(-age)),
		}
	}
	configure := func(s *podServer) {
		s.events = []corev1.Event{
			event("recent", "TriggeredScaleUp", "pod triggered scale-up: [{pool 1->2 (max: 9)}]", time.Minute),
			event("old", "TriggeredScaleUp", "pod triggered scale-up: [{pool 1->2 (max: 9)}]", time.Hour),
			event("new-node", "Nominated", "Pod should schedule on: nodeclaim/default-tn8fg", 0),
			event("existing-node", "Nominated", "Pod should schedule on: node/existing", 0),
		}
	}
	testWatch(t, configure, func(f *fixture) {
		f.sink.Lock()
		defer f.sink.Unlock()
		got := slices.Compact(slices.Sorted(slices.Values(f.sink.scaleUps)))
		if !slices.Equal(got, []string{"new-node", "recent"}) {
			f.Errorf("got scale-ups for %v", got)
		}
	})
}

func TestRolloutSettings(t *testing.T) {
	deployment := func(name string, hostPort, seconds int32) (d appsv1.Deployment) {
		d.Name, d.Spec.ProgressDeadlineSeconds, d.Spec.Paused = name, &seconds, name != "slow"
		d.Spec.Template.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{ContainerPort: 80, HostPort: hostPort}}}}
		return d
	}
	configure := func(s *podServer) {
		s.deployments = []appsv1.Deployment{deployment("none", 80, math.MaxInt32), deployment("portless", 0, 60), deployment("slow", 80, 1800)}
	}
	testWatch(t, configure, func(f *fixture) {
		f.sink.Lock()
		defer f.sink.Unlock()
		got := slices.Sorted(slices.Values(f.sink.rollouts))
		if !slices.Equal(got, []string{"Deployment/none {0s true}", "Deployment/portless {0s false}", "Deployment/slow {30m0s false}"}) {
			f.Errorf("got the rollouts %v", got)
		}
	})
}

func liveHeapMiB() float64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// BenchmarkWatch lists 150,000 pods, and lists them again after the watch expires. The figures include
// the sink, and the fake server, which shares the process. The relist's peak is on top of the retained heap.
func BenchmarkWatch(b *testing.B) {
	const pods = 150_000
	for name, streams := range map[string]bool{"streamed": true, "paged": false} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				server, sink := newPodServer(pods, streams), newPodSink()
				client := kubetest.Serve(b, server)
				awaitLists := func(count int) {
					for done := false; !done; time.Sleep(10 * time.Millisecond) {
						sink.With(func() { done = len(sink.whenCurrent) >= count })
					}
				}
				before := liveHeapMiB()
				var stop func()
				b.ReportMetric(peak.MiB(func() {
					stop = kubetest.Background(b, func(ctx context.Context) { client.Watch(ctx, sink, sink.synced) })
					awaitLists(1)
				}), "peak-MiB")
				b.ReportMetric(liveHeapMiB()-before, "retained-MiB")
				b.ReportMetric(peak.MiB(func() {
					server.expire(pods)
					awaitLists(2)
				}), "relist-peak-MiB")
				b.ReportMetric(liveHeapMiB()-before, "relist-retained-MiB")
				stop()
			}
		})
	}
}
