package stream

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

func destination(addr string) port.Destination {
	return port.Destination{Key: port.Key{Protocol: port.UDP, Port: 53}, Addr: netip.MustParseAddr(addr)}
}

var sampleRequest = port.TraceRequest{
	Packets: []port.Destination{destination("0.0.0.0"), destination("::")},
	Flows:   []port.Destination{{Key: port.Key{Protocol: port.UDP, Port: 53}}, destination("10.0.0.1")},
	Pods:    []port.Destination{destination("fd00::7")},
	Relayed: []port.Relayed{{Destination: destination("fd00::7"), Peer: netip.MustParseAddr("fd00:1::9")}},
	Inside:  []string{"6f1c"}, FailedOn: port.Ranges{port.One(53)},
}

// sampleTrace sets every field, with name for all text.
func sampleTrace(name string) port.Trace {
	to, target := destination("10.0.0.1"), netip.MustParseAddrPort("10.0.0.7:8080")
	rule := func(number uint64, writer port.Writer) port.Rule {
		return port.Rule{Store: port.NFTables, Table: name, Chain: name, Number: number, Writer: writer, Comment: name}
	}
	return port.Trace{
		Paths: []port.Path{{Destination: to, Link: name, Transit: true, Relayed: true, PeerRouted: true, Branches: []port.Branch{{
			Sources: []port.AddrRange{
				{From: netip.MustParseAddr("10.0.0.0"), To: netip.MustParseAddr("10.0.0.255")},
				{From: netip.IPv6Unspecified(), To: netip.MustParseAddr("::ffff:1.2.3.4")},
			},
			Except: true, MoreSources: true, Uncertain: true, Undecided: rule(1, port.Calico), NAT: rule(2, port.ServiceProxy),
			Target: target, Link: name, Fate: port.Diverted, Stop: rule(1<<40, port.UFW), Stage: port.Forwarding,
			Jump: rule(3, port.OtherWriter), Untrack: rule(4, port.OtherWriter), Exempt: rule(5, port.OtherWriter),
			Route: port.ByDetour,
		}}}},
		Flows:   []port.Flows{{Destination: to, Target: target, Count: 7}},
		Pods:    []port.PodPort{{Destination: to, Gap: name, Listeners: sample(name).Sockets, Relays: true, RulesUnseen: true}},
		PathGap: name, FlowGap: name,
		Inside:      []port.PodInside{{UID: name, Gap: name, Sockets: sample(name).Sockets}},
		PodFailures: sample(name).FailedBinds, PodBindsSince: sample(name).BindsSince,
		Containers: []port.ContainerName{{ID: name, Name: name}},
	}
}

func traceResult(id uint64, edit func(*pb.TraceResult)) *pb.ReportRequest {
	result := encodeTrace(id, sampleTrace("x"))
	edit(result)
	return &pb.ReportRequest{Message: &pb.ReportRequest_TraceResult{TraceResult: result}}
}

// largestTrace is at every limit, with names of this length.
func largestTrace(length int) port.Trace {
	trace := sampleTrace(strings.Repeat("x", length))
	path := &trace.Paths[0]
	path.Link, path.Branches[0].Link = "eth0", "cni0"
	// A packet that NAT has taken was not exempt from it.
	path.Branches[0].Exempt = port.Rule{}
	path.Branches[0].Sources = slices.Repeat(path.Branches[0].Sources[1:], port.MaxSources)
	path.Branches = slices.Repeat(path.Branches, port.MaxBranches)
	trace.Pods[0].Listeners = slices.Repeat(sample("x").Sockets, port.MaxPodListeners)
	trace.Paths, trace.Pods = slices.Repeat(trace.Paths, port.MaxTraced), slices.Repeat(trace.Pods, port.MaxTraced)
	trace.Flows = slices.Repeat(trace.Flows, port.MaxFlowGroups)
	return trace
}

func (f *fixture) startTracer(trace func(context.Context, port.TraceRequest) port.Trace) *remoteAgent {
	s := newScanner(sample("x"))
	s.trace, s.probe = trace, func(port.Ranges) port.Probe { return port.Probe{} }
	return f.startAgent("node1", s).agent.(*remoteAgent)
}

// rawTracer returns both ends of a stream on which the test plays the agent.
func (f *fixture) rawTracer() (pb.AgentService_ReportClient, *remoteAgent) {
	stream := f.rawStream("node1", bearer+"node1/x")
	must(0, stream.Send(snapshotRequest(func(*pb.Snapshot) {})))
	return stream, f.awaitReport("node1").agent.(*remoteAgent)
}

func TestTraceRoundTrip(t *testing.T) {
	plain := port.Trace{Flows: []port.Flows{{Destination: sampleRequest.Flows[0]}}}
	for _, fate := range []port.Fate{
		port.ForNode, port.SentOn, port.Dropped, port.Rejected, port.NoRoute, port.NotForwarding, port.LinkNotForwarding, port.ToLoopback,
	} {
		plain.Paths = append(plain.Paths, port.Path{Destination: destination("::1"), Branches: []port.Branch{{Fate: fate}}})
	}
	tooMany := sampleTrace("x")
	tooMany.Paths = slices.Repeat(tooMany.Paths, port.MaxTraced+1)
	f, results := onLoopback(t), make(chan port.Trace, 1)
	agent := f.startTracer(func(_ context.Context, request port.TraceRequest) port.Trace {
		if diff := cmp.Diff(sampleRequest, request, snapshotOptions); diff != "" {
			t.Error(diff)
		}
		return <-results
	})
	for name, test := range map[string]struct{ sent, want port.Trace }{
		"every field":  {sampleTrace("x"), sampleTrace("x")},
		"few fields":   {plain, plain},
		"hostile text": {sampleTrace("a\x1b[2J\n\xff"), sampleTrace("a?[2J??")},
		"long text":    {sampleTrace(strings.Repeat("x", 9000)), sampleTrace(strings.Repeat("x", maxText-3) + "...")},
		"too many":     {tooMany, failedTrace("the agent's trace cannot be sent: 33 paths, and the limit is 32")},
		"too large":    {largestTrace(1000), failedTrace("the agent's trace is too large to send")},
	} {
		results <- test.sent
		if diff := cmp.Diff(test.want, must(agent.Trace(t.Context(), sampleRequest)), snapshotOptions); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestTracesAtEveryLimitAreExemptFromTheRateLimit(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		agent := inMemory(t).startTracer(func(context.Context, port.TraceRequest) port.Trace { return largestTrace(255) })
		for range 6 {
			got, err := agent.Trace(t.Context(), sampleRequest)
			if err != nil || len(got.Paths) != port.MaxTraced || len(got.Paths[0].Branches[0].Sources) != port.MaxSources {
				t.Fatalf("got %d paths, the gap %q and %v", len(got.Paths), got.PathGap, err)
			}
		}
	})
}

func TestTraceAtEveryLimitOnPodsIsAccepted(t *testing.T) {
	trace := sampleTrace(strings.Repeat("x", 64))
	trace.Inside[0].Sockets = slices.Repeat(trace.Inside[0].Sockets, port.MaxInsideSockets)
	trace.Inside = slices.Repeat(trace.Inside, port.MaxTraced)
	trace.PodFailures[0].Holders = trace.Inside[0].Sockets[:port.MaxBindHolders]
	trace.PodFailures = slices.Repeat(trace.PodFailures, port.MaxPodFailures)
	agent := onLoopback(t).startTracer(func(context.Context, port.TraceRequest) port.Trace { return trace })
	if got := must(agent.Trace(t.Context(), sampleRequest)); len(got.Inside) != port.MaxTraced || len(got.PodFailures) != port.MaxPodFailures {
		t.Errorf("got %d pods, %d failed binds and the gap %q", len(got.Inside), len(got.PodFailures), got.PathGap)
	}
}

func TestTraceResultsThatNobodyAskedForAreLimited(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		stream, _ := inMemory(t).rawTracer()
		for range serverRateFactor * sendBurst {
			_ = stream.Send(traceResult(1, func(*pb.TraceResult) {}))
		}
		wantEnd(t, stream, codes.ResourceExhausted, "too much")
	})
}

func TestBadTraceResultEndsTheStream(t *testing.T) {
	f := onLoopback(t)
	for message, edit := range map[string]func(*pb.TraceResult){
		"33 paths":     func(r *pb.TraceResult) { r.Paths = slices.Repeat(r.Paths, 33) },
		"33 branches":  func(r *pb.TraceResult) { r.Paths[0].Branches = slices.Repeat(r.Paths[0].Branches, 33) },
		"65 ranges":    func(r *pb.TraceResult) { r.Paths[0].Branches[0].Ipv4Sources = make([]byte, 64*8) },
		"257 groups":   func(r *pb.TraceResult) { r.Flows = slices.Repeat(r.Flows, 257) },
		"33 pods":      func(r *pb.TraceResult) { r.Pods = slices.Repeat(r.Pods, 33) },
		"33 sockets":   func(r *pb.TraceResult) { r.Pods[0].Listeners = slices.Repeat(r.Pods[0].Listeners, 33) },
		"33 pods look": func(r *pb.TraceResult) { r.Inside = slices.Repeat(r.Inside, 33) },
		"129 sockets":  func(r *pb.TraceResult) { r.Inside[0].Sockets = slices.Repeat(r.Inside[0].Sockets, 129) },
		"129 failed":   func(r *pb.TraceResult) { r.PodFailures = slices.Repeat(r.PodFailures, 129) },
		"no branch":    func(r *pb.TraceResult) { r.Paths[0].Branches = nil },
		"malformed":    func(r *pb.TraceResult) { r.Paths[0].Branches[0].Ipv6Sources = make([]byte, 8) },
		"is malformed": func(r *pb.TraceResult) { r.Paths[0].Branches[0].Ipv4Sources = []byte{9, 0, 0, 0, 8, 0, 0, 0} },
		"has 0 bytes":  func(r *pb.TraceResult) { r.Paths[0].Destination.Address = nil },
		"no port":      func(r *pb.TraceResult) { r.Flows[0].Destination.Port = 0 },
		"out of range": func(r *pb.TraceResult) { r.Flows[0].Target.Port = 1 << 16 },
	} {
		stream, agent := f.rawTracer()
		failed := make(chan error, 1)
		go func() {
			_, err := agent.Trace(t.Context(), sampleRequest)
			failed <- err
		}()
		must(0, stream.Send(traceResult(must(stream.Recv()).GetTraceRequest().GetId(), edit)))
		wantEnd(t, stream, codes.InvalidArgument, message)
		if err := next(t, failed); !errors.Is(err, errStreamEnded) {
			t.Errorf("%s: got %v, want %v", message, err, errStreamEnded)
		}
	}
}

func TestTraceOfANewerAgent(t *testing.T) {
	noPath := func(want *port.Trace) { want.Paths, want.PathGap = nil, newerAgent }
	for name, test := range map[string]struct {
		edit func(*pb.TraceResult)
		want func(*port.Trace)
	}{
		"fate":     {func(r *pb.TraceResult) { r.Paths[0].Branches[0].Fate = 99 }, noPath},
		"stage":    {func(r *pb.TraceResult) { r.Paths[0].Branches[0].Stage = 99 }, noPath},
		"store":    {func(r *pb.TraceResult) { r.Paths[0].Branches[0].Nat.Store = 99 }, noPath},
		"protocol": {func(r *pb.TraceResult) { r.Paths[0].Destination.Protocol = 99 }, noPath},
		"writer": {
			func(r *pb.TraceResult) { r.Paths[0].Branches[0].Stop.Writer = 99 },
			func(want *port.Trace) { want.Paths[0].Branches[0].Stop.Writer = port.OtherWriter },
		},
		"flow": {
			func(r *pb.TraceResult) { r.Flows[0].Destination.Protocol = 99 },
			func(want *port.Trace) { want.Flows, want.FlowGap = nil, newerAgent },
		},
		"failed bind": {
			func(r *pb.TraceResult) { r.PodFailures[0].Protocol = 99 },
			func(want *port.Trace) { want.PodFailures, want.PodBindsSince = nil, time.Time{} },
		},
		"socket in a pod": {
			func(r *pb.TraceResult) { r.Inside[0].Gap, r.Inside[0].Sockets[0].State = "", 99 },
			func(want *port.Trace) { want.Inside[0].Gap, want.Inside[0].Sockets = newerAgent, nil },
		},
		"listener": {
			func(r *pb.TraceResult) { r.Pods[0].Listeners[0].State = 99 },
			func(want *port.Trace) {
				want.Pods[0] = port.PodPort{Destination: want.Pods[0].Destination, Gap: newerAgent}
			},
		},
	} {
		want := sampleTrace("x")
		want.PathGap, want.FlowGap = "", ""
		sent := encodeTrace(1, want)
		test.edit(sent)
		test.want(&want)
		if diff := cmp.Diff(want, must(decodeTrace(sent)), snapshotOptions); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAgentRefusesABadTraceRequest(t *testing.T) {
	agent := onLoopback(t).startTracer(func(context.Context, port.TraceRequest) port.Trace { return port.Trace{} })
	for want, request := range map[string]port.TraceRequest{
		"33 pods":         {Pods: slices.Repeat(sampleRequest.Pods, port.MaxTraced+1)},
		"33 pods to look": {Inside: slices.Repeat(sampleRequest.Inside, port.MaxTraced+1)},
		"has 0 bytes":     {Packets: sampleRequest.Flows},
		"the protocol":    {Packets: []port.Destination{{}}},
	} {
		if got := must(agent.Trace(t.Context(), request)); !strings.Contains(got.PathGap, want) || got.FlowGap != got.PathGap {
			t.Errorf("got %+v, want gaps with %q", got, want)
		}
	}
}

func TestAgentThatDoesNotAnswerTraces(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		f := inMemory(t)
		stream, agent := f.rawTracer()
		for range 3 * maxTracesInFlight {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			if _, err := agent.Trace(ctx, sampleRequest); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v, want a timeout", err)
			}
			cancel()
		}
		if sent := agent.traces.lastID; sent != maxTracesInFlight {
			t.Errorf("%d requests were sent", sent)
		}
		must(0, stream.Send(traceResult(1, func(*pb.TraceResult) {})))
		synctest.Wait()
		if len(agent.traces.places) != maxTracesInFlight-1 || len(f.left) > 0 {
			t.Errorf("after a late result, %d are in flight and %d streams ended", len(agent.traces.places), len(f.left))
		}
	})
}
