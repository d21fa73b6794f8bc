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
	"github.com/portdrift/portdrift/internal/testenv"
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
	testenv.FakeClock(t, func(t *testing.T) {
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
		testenv.FakeClock(t, func(t *testing.T) {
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
	if remote := agent.(*remoteAgent); remote.lastID != 1 || len(remote.waiting.batches) > 0 {
		t.Errorf("%d probes were sent and %d wait, want 1 and none", remote.lastID, len(remote.waiting.batches))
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

// crowded is the port on which crowdedScanner has more sockets than a probe can list.
const crowded = 20000

// crowdedScanner has a connection on every port. A probe that covers the crowded one is slow, lists only
// that, and has the gap.
func crowdedScanner(gap port.Probe) *scanner {
	s := slowScanner(time.Millisecond, new(atomic.Int64))
	list := s.probe
	s.probe = func(ports port.Ranges) port.Probe {
		if !ports.Contains(crowded) {
			return list(ports)
		}
		time.Sleep(300 * time.Millisecond)
		return port.Probe{Sockets: list(port.Ranges{port.One(crowded)}).Sockets, Gap: gap.Gap, TCPGap: gap.TCPGap}
	}
	return s
}

func everyThird(from uint16, count int) (ports port.Ranges) {
	for i := range uint16(count) {
		ports = append(ports, port.One(from+3*i))
	}
	return ports
}

func TestOnlyWhoAsksAboutACrowdIsTruncated(t *testing.T) {
	wide := port.Ranges{{From: 1024, To: 29999}}
	var singles []port.Ranges
	for _, r := range everyThird(crowded-601, 400) {
		singles = append(singles, port.Ranges{r})
	}
	for name, questions := range map[string][]port.Ranges{
		"narrow beside wide":     {wide, wide, {port.One(53)}, {port.One(8080)}, nil},
		"two wide ones":          {wide, {{From: 30000, To: 32767}}},
		"beside a crowded port":  append([]port.Ranges{{port.One(crowded)}}, singles[:30]...),
		"one that is coarsened":  {everyThird(crowded-97, 65)},
		"one with many ranges":   {everyThird(crowded-1501, 1000)},
		"many that are together": singles,
	} {
		// The first is also how an agent of release 0.1.0 words it.
		for _, gap := range []port.Probe{
			{Gap: "truncated to 4096 sockets: ask about fewer ports"},
			{TCPGap: "on this kernel, TCP sockets that are bound and do not listen take an eBPF walk to find, and it found more than 4096"},
		} {
			testenv.FakeClock(t, func(t *testing.T) {
				agent := inMemory(t).startAgent("node1", crowdedScanner(gap)).agent
				var callers sync.WaitGroup
				// The first keeps the agent busy, so that the others wait together.
				for _, ports := range append([]port.Ranges{{port.One(1)}}, questions...) {
					callers.Go(func() {
						ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
						defer cancel()
						got, err := agent.Probe(ctx, ports)
						truncated := got.Gap+got.TCPGap != ""
						if err != nil || truncated != ports.Contains(crowded) || !truncated && len(got.Sockets) != port.SetOf(ports...).Len() {
							t.Errorf("%s: %v got %d sockets, the gap %q and %v", name, ports, len(got.Sockets), got.Gap+got.TCPGap, err)
						}
					})
					synctest.Wait()
				}
				callers.Wait()
			})
		}
	}
}

func TestNeitherWideNorNarrowProbesStarveTheOthers(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		agent := inMemory(t).startAgent("node1", crowdedScanner(port.Probe{Gap: "truncated to 4096 sockets"})).agent
		var callers sync.WaitGroup
		for _, ports := range []port.Ranges{{port.All}, {port.All}, {port.One(53)}, {port.One(80)}} {
			callers.Go(func() {
				for range 10 {
					ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
					if got, err := agent.Probe(ctx, ports); err != nil || (got.Gap != "") != ports.Contains(crowded) {
						t.Errorf("%v got the gap %q and %v", ports, got.Gap, err)
					}
					cancel()
				}
			})
		}
		callers.Wait()
	})
}
