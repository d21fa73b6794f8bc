package stream

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

func randomPorts(random *rand.Rand, count int) port.Set {
	var marks port.Marks
	for range count {
		marks.Add(uint16(1 + random.IntN(65535)))
	}
	return marks.Set()
}

func TestOnlyChangedPortsAreSent(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		random, f, last := rand.New(rand.NewPCG(1, 2)), inMemory(t), sample("media")
		last.Sockets, last.Blocks[0].Ports = slices.Repeat(last.Sockets, 200), randomPorts(random, 20_000)
		s := newScanner(last)
		f.startAgent("node1", s)
		const rounds = 20
		before := f.wireBytes.Load()
		for round := range rounds {
			next := *last
			next.Blocks = slices.Clone(last.Blocks)
			next.Blocks[len(next.Blocks)-1].Ports = next.Blocks[len(next.Blocks)-1].Ports.Toggle(randomPorts(random, 200))
			if round == rounds/2 {
				other := port.Block{Socket: next.Blocks[0].Socket, Ports: randomPorts(random, 100)}
				other.UID++
				next.Blocks = slices.Insert(next.Blocks, 0, other)
			}
			last = &next
			s.set(last)
			if diff := cmp.Diff(last, f.awaitReport("node1").snapshot, snapshotOptions); diff != "" {
				t.Fatal(diff)
			}
			time.Sleep(time.Second)
		}
		if each := (f.wireBytes.Load() - before) / rounds; each > 1500 {
			t.Errorf("a change of 200 ports took %d bytes", each)
		}
	})
}

func TestAnOlderAggregatorGetsSockets(t *testing.T) {
	s := sample("media")
	s.Unlisted = nil
	got := must(decodeSnapshot(encodeSnapshot(flatten(s))))
	if len(got.Sockets) != 1+s.Blocks[0].Ports.Len() || !got.Has(port.SourceSockets) {
		t.Errorf("got %d sockets, and the sources %v", len(got.Sockets), got.Read)
	}
	s.Blocks = slices.Insert(s.Blocks, 0, port.Block{Socket: s.Blocks[0].Socket, Ports: port.SetOf(port.Range{From: 10_000, To: 29_999})})
	got = must(decodeSnapshot(encodeSnapshot(flatten(s))))
	smallBlock := len(got.ListenersOn(port.Key{Protocol: port.UDP, Port: 65535})) > 0
	if len(got.Sockets) != port.MaxSockets || got.Has(port.SourceSockets) || len(got.Gaps) != 2 || !smallBlock {
		t.Errorf("got %d sockets, the sources %v and the gaps %v", len(got.Sockets), got.Read, got.Gaps)
	}
}

func TestBadBlocksAreRefused(t *testing.T) {
	f := onLoopback(t)
	var everyOther port.Marks
	for number := 1; number <= 65535; number += 2 {
		everyOther.Add(uint16(number))
	}
	for name, edit := range map[string]func(*pb.Snapshot){
		"no snapshot before": func(s *pb.Snapshot) { s.OnlyBlocks = true },
		"no such base":       func(s *pb.Snapshot) { s.Blocks[0].Base = new(uint32(0)) },
		"no port":            func(s *pb.Snapshot) { s.Blocks[0].Ports = nil },
		"no socket":          func(s *pb.Snapshot) { s.Blocks[0].Socket = nil },
		"port 0":             func(s *pb.Snapshot) { s.Blocks[0].Ports = []byte{0, 1} },
		"half a range":       func(s *pb.Snapshot) { s.Blocks[0].Ports = []byte{1} },
		"past 65535":         func(s *pb.Snapshot) { s.Blocks[0].Ports = append(s.Blocks[0].Ports, 1, 1) },
		"too many blocks":    func(s *pb.Snapshot) { s.Blocks = slices.Repeat(s.Blocks, port.MaxBlocks+1) },
		"too many ranges": func(s *pb.Snapshot) {
			s.Blocks[0].Ports = encodeSet(everyOther.Set())
			s.Blocks = slices.Repeat(s.Blocks, 5)
		},
	} {
		stream := f.rawStream("node1", bearer+"node1/x")
		must(0, stream.Send(snapshotRequest(edit)))
		if _, err := stream.Recv(); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%s: got %v", name, err)
		}
		next(t, f.left)
	}
}

func TestANewAgentGetsTheEarlierFailuresBeforeAnyProbe(t *testing.T) {
	f, s, earlier := onLoopback(t), newScanner(sample("x")), sample("earlier").FailedBinds
	f.earlier.Store(&earlier)
	must(f.startAgent("node1", s).agent.Probe(t.Context(), nil))
	if diff := cmp.Diff(&earlier, s.adopted.Load(), snapshotOptions); diff != "" {
		t.Error(diff)
	}
}
