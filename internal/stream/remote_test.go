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

// crowded has a connection on every port, and takes its time over each probe.
func crowded(takes time.Duration, probes *atomic.Int64) *scanner {
	s := newScanner(sample("x"))
	s.probe = func(ports port.Ranges) (found port.Probe) {
		probes.Add(1)
		time.Sleep(takes)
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
		agent := inMemory(t).join("node1", crowded(time.Millisecond, &probes)).agent
		var callers sync.WaitGroup
		for i := range uint16(500) {
			callers.Go(func() {
				number := 1000 + 3*i
				if got, err := agent.Probe(t.Context(), port.Ranges{port.One(number)}); len(got.Sockets) != 1 || got.Sockets[0].Port != number {
					t.Errorf("port %d: got %v, %v", number, got, err)
				}
			})
		}
		if callers.Wait(); probes.Load() != 2 {
			t.Errorf("500 callers made %d probes, want 2", probes.Load())
		}
	})
}

func TestProbesTakeATenthOfTheTime(t *testing.T) {
	for takes, most := range map[time.Duration]int64{0: 501, 50 * time.Millisecond: 21} {
		synctest.Test(t, func(t *testing.T) {
			var probes atomic.Int64
			r := inMemory(t)
			agent := r.join("node1", crowded(takes, &probes)).agent
			for end := time.Now().Add(10 * time.Second); time.Now().Before(end); {
				must(agent.Probe(t.Context(), port.Ranges{port.One(53)}))
			}
			if probes.Load() > most || len(r.left) > 0 {
				t.Errorf("%d probes of %s in ten seconds, and %d streams ended", probes.Load(), takes, len(r.left))
			}
		})
	}
}

func TestAgentThatDoesNotRead(t *testing.T) {
	r := onLoopback(t)
	stream := r.raw("deaf", bearer+"deaf/x")
	must(0, stream.Send(edited(func(*pb.Snapshot) {})))
	agent := r.reportOf("deaf").agent
	for range 20 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		if _, err := agent.Probe(ctx, port.Ranges{port.One(53)}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want a timeout", err)
		}
		cancel()
	}
	if rounds := agent.(*remote).rounds; rounds != 2 {
		t.Errorf("%d probes wait for it, want 2", rounds)
	}
	must(0, stream.Send(edited(func(*pb.Snapshot) {})))
	r.reportOf("deaf")
	must(0, stream.CloseSend())
	if _, err := agent.Probe(t.Context(), nil); !errors.Is(err, errGone) {
		t.Errorf("got %v, want %v", err, errGone)
	}
}

func TestCoarsenLosesNoPort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ranges := port.Ranges(rapid.SliceOf(rapid.Map(rapid.Uint16(), port.One)).Draw(t, "ports")).Merged()
		most := rapid.IntRange(1, 8).Draw(t, "most")
		coarse := coarsen(ranges, most)
		for _, r := range ranges {
			if len(coarse) > most || !coarse.Contains(r.From) || !coarse.Contains(r.To) {
				t.Fatalf("%v became %v", ranges, coarse)
			}
		}
	})
}
