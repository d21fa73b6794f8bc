package stream

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

// slowScanner has a connection on every port, and each of its probes takes the given time.
func slowScanner(duration time.Duration, probes *atomic.Int64) *scanner {
	s := newScanner(sample("x"))
	s.probe = func(ports port.Ranges) (found port.Probe) {
		probes.Add(1)
		time.Sleep(duration)
		for _, r := range ports {
			for number := r.From; number <= r.To; number++ {
				found.Sockets = append(found.Sockets, port.Socket{
					Key: port.Key{Protocol: port.TCP, Port: number}, Addr: netip.IPv4Unspecified(), State: port.Connected,
				})
			}
		}
		return found
	}
	return s
}

func TestProbesAreMerged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var probes atomic.Int64
		agent := inMemory(t).startAgent("node1", slowScanner(time.Millisecond, &probes)).agent
		var callers sync.WaitGroup
		for i := range uint16(500) {
			callers.Go(func() {
				number := 1000 + 3*i
				got, err := agent.Probe(t.Context(), port.Ranges{port.One(number)})
				if len(got.Sockets) != 1 || got.Sockets[0].Port != number {
					t.Errorf("port %d: got %v, %v", number, got, err)
				}
			})
		}
		callers.Wait()
		if probes.Load() != 2 {
			t.Errorf("500 callers made %d probes, want 2", probes.Load())
		}
	})
}

func TestProbesTakeATenthOfTheTime(t *testing.T) {
	for duration, limit := range map[time.Duration]int64{0: 501, 50 * time.Millisecond: 21} {
		synctest.Test(t, func(t *testing.T) {
			var probes atomic.Int64
			f := inMemory(t)
			agent := f.startAgent("node1", slowScanner(duration, &probes)).agent
			for end := time.Now().Add(10 * time.Second); time.Now().Before(end); {
				must(agent.Probe(t.Context(), port.Ranges{port.One(53)}))
			}
			if probes.Load() > limit || len(f.left) > 0 {
				t.Errorf("%d probes of %s in ten seconds, and %d streams ended", probes.Load(), duration, len(f.left))
			}
		})
	}
}

func TestAgentThatDoesNotRead(t *testing.T) {
	f := onLoopback(t)
	stream := f.rawStream("node1", bearer+"node1/x")
	must(0, stream.Send(snapshotRequest(func(*pb.Snapshot) {})))
	agent := f.awaitReport("node1").agent
	for range 20 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		if _, err := agent.Probe(ctx, port.Ranges{port.One(53)}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want a timeout", err)
		}
		cancel()
	}
	if queued := agent.(*remoteAgent).lastID; queued != 2 {
		t.Errorf("%d probes were queued, want 2", queued)
	}
	must(0, stream.Send(snapshotRequest(func(*pb.Snapshot) {})))
	f.awaitReport("node1")
	must(0, stream.CloseSend())
	if _, err := agent.Probe(t.Context(), nil); !errors.Is(err, errStreamEnded) {
		t.Errorf("got %v, want %v", err, errStreamEnded)
	}
}

func TestCoarsenLosesNoPort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ranges := port.Ranges(rapid.SliceOf(rapid.Map(rapid.Uint16(), port.One)).Draw(t, "ports")).Merged()
		limit := rapid.IntRange(1, 8).Draw(t, "limit")
		coarse := coarsen(ranges, limit)
		for _, r := range ranges {
			if len(coarse) > limit || !coarse.Contains(r.From) || !coarse.Contains(r.To) {
				t.Fatalf("%v became %v", ranges, coarse)
			}
		}
	})
}
