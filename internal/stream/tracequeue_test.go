package stream

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

func TestHungTraceDelaysNoProbeOrHeartbeat(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		f, release := inMemory(t), make(chan struct{})
		agent := f.startTracer(func(context.Context, port.TraceRequest) port.Trace {
			<-release
			return port.Trace{}
		})
		defer close(release)
		go func() { _, _ = agent.Trace(t.Context(), sampleRequest) }()
		synctest.Wait()
		began := time.Now()
		must(agent.Probe(t.Context(), port.Ranges{port.One(53)}))
		if took := time.Since(began); took > 0 {
			t.Errorf("a probe took %s", took)
		}
		if got := must(agent.Trace(t.Context(), sampleRequest)); got.FlowGap != traceBusy || time.Since(began) != maxTraceWait {
			t.Errorf("the next trace got %+v after %s", got, time.Since(began))
		}
		time.Sleep(time.Minute)
		if got := f.heartbeats.Load(); got != 7 {
			t.Errorf("got %d heartbeats in a minute", got)
		}
	})
}

func TestTraceTimeRunsFromArrival(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		s := slowScanner(5*time.Second, new(atomic.Int64))
		var running atomic.Int64
		var arrived time.Time
		s.trace = func(ctx context.Context, _ port.TraceRequest) port.Trace {
			defer running.Add(-1)
			if deadline, _ := ctx.Deadline(); running.Add(1) > 1 || deadline.Sub(arrived) != port.TraceTime {
				t.Errorf("%d traces run, and this one ends %s after it arrived", running.Load(), deadline.Sub(arrived))
			}
			time.Sleep(600 * time.Millisecond)
			return port.Trace{}
		}
		agent := inMemory(t).startAgent("node1", s).agent.(*remoteAgent)
		var callers sync.WaitGroup
		callers.Go(func() { must(agent.Probe(t.Context(), port.Ranges{port.One(53)})) })
		synctest.Wait()
		arrived = time.Now()
		var served atomic.Int64
		for range 5 {
			callers.Go(func() {
				if must(agent.Trace(t.Context(), sampleRequest)).PathGap == "" {
					served.Add(1)
				}
			})
		}
		callers.Wait()
		if served.Load() != 3 {
			t.Errorf("%d traces were served, want the 3 that could begin in time", served.Load())
		}
	})
}

func TestManyQuickTracesAreAllServed(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		agent := inMemory(t).startTracer(func(_ context.Context, request port.TraceRequest) port.Trace {
			time.Sleep(time.Millisecond)
			return port.Trace{Pods: []port.PodPort{{Destination: request.Pods[0]}}}
		})
		var callers sync.WaitGroup
		for i := range uint16(500) {
			callers.Go(func() {
				pod := destination("10.0.0.7")
				pod.Port = 1000 + i
				got, err := agent.Trace(t.Context(), port.TraceRequest{Pods: []port.Destination{pod}})
				if len(got.Pods) != 1 || got.Pods[0].Destination != pod {
					t.Errorf("%s: got %+v, %v", pod, got, err)
				}
			})
		}
		callers.Wait()
	})
}

func TestTracesTakeATenthOfTheTime(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		var worked atomic.Int64
		agent := inMemory(t).startTracer(func(ctx context.Context, _ port.TraceRequest) port.Trace {
			began := time.Now()
			<-ctx.Done()
			worked.Add(int64(time.Since(began)))
			return port.Trace{}
		})
		const span = 10 * time.Minute
		for i, end := 0, time.Now().Add(span); time.Now().Before(end); i++ {
			began := time.Now()
			got := must(agent.Trace(t.Context(), sampleRequest))
			if got.PathGap != "" && (i < 3 || !strings.HasPrefix(got.FlowGap, traceRested) || time.Since(began) > 0) {
				t.Fatalf("trace %d got %+v after %s", i, got, time.Since(began))
			}
			time.Sleep(300 * time.Millisecond)
		}
		if got := time.Duration(worked.Load()); got < span/10 || got > span/10+traceBurst+port.TraceTime {
			t.Errorf("traces took %s of %s", got, span)
		}
	})
}

func TestWaitingForTheCPUIsNotChargedToTraces(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		q := newTraceQueue(&scanner{starved: true, trace: func(context.Context, port.TraceRequest) port.Trace {
			time.Sleep(time.Second)
			return port.Trace{}
		}})
		for i := range 60 {
			if got := q.run(t.Context(), sampleRequest, time.Now()); got.PathGap != "" {
				t.Fatalf("trace %d: %s", i, got.PathGap)
			}
		}
	})
}

func TestTraceQueueIsBounded(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		q := newTraceQueue(&scanner{trace: func(context.Context, port.TraceRequest) port.Trace {
			time.Sleep(time.Millisecond)
			return port.Trace{}
		}})
		const extra = 5
		results := make(chan *pb.TraceResult, maxQueuedTraces+extra)
		for range cap(results) {
			q.submit(t.Context(), encodeTraceRequest(1, sampleRequest), func(result *pb.TraceResult) { results <- result })
		}
		for i := range cap(results) {
			if gap := next(t, results).GetPathGap(); (gap == traceBusy) != (i < extra) {
				t.Errorf("result %d has the gap %q", i, gap)
			}
		}
	})
}

func TestAgentStopsOnlyAfterItsTrace(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		f, s := inMemory(t), newScanner(sample("x"))
		s.trace = func(ctx context.Context, _ port.TraceRequest) port.Trace {
			<-ctx.Done()
			time.Sleep(time.Millisecond)
			return port.Trace{}
		}
		stop := f.background(f.client("node1", s).Run)
		agent := f.awaitReport("node1").agent.(port.Tracer)
		go func() { _, _ = agent.Trace(t.Context(), sampleRequest) }()
		synctest.Wait()
		began := time.Now()
		stop()
		if took := time.Since(began); took != time.Millisecond {
			t.Errorf("stopping took %s, want the time in which a cancelled trace returns", took)
		}
	})
}
