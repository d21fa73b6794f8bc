package stream

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

// wantEnd reads a stream to its end.
func wantEnd(t *testing.T, stream pb.AgentService_ReportClient, code codes.Code, message string) {
	t.Helper()
	ended := make(chan error, 1)
	go func() {
		var err error
		for err == nil {
			_, err = stream.Recv()
		}
		ended <- err
	}()
	if err := next(t, ended); status.Code(err) != code || !strings.Contains(err.Error(), message) {
		t.Errorf("got %v, want %s with %q", err, code, message)
	}
}

func TestWhoMayReport(t *testing.T) {
	f := onLoopback(t)
	for _, test := range []struct {
		node, token string
		apiDown     bool
		code        codes.Code
		message     string
	}{
		{"node1", "", false, codes.Unauthenticated, "no token"},
		{"node1", "node1/x", false, codes.Unauthenticated, "no token"},
		{"node1", bearer + "stolen", false, codes.Unauthenticated, "no such token"},
		{"node1", bearer + "node2/x", false, codes.PermissionDenied, "for node node2"},
		{"node1", bearer + "node1/x", true, codes.Unavailable, "no API server"},
		{"", bearer + "/x", false, codes.InvalidArgument, "node name"},
		{strings.Repeat("n", 254), bearer + "node1/x", false, codes.InvalidArgument, "node name"},
	} {
		f.apiDown.Store(test.apiDown)
		stream := f.rawStream(test.node, test.token)
		_ = stream.Send(snapshotRequest(func(*pb.Snapshot) {}))
		wantEnd(t, stream, test.code, test.message)
	}
	if len(f.reports) > 0 {
		t.Errorf("the sink got a report from %s", (<-f.reports).node)
	}
}

func TestBadSnapshotEndsOnlyItsStream(t *testing.T) {
	f, s := onLoopback(t), newScanner(sample("x"))
	otherAgent := f.startAgent("good", s).agent
	for message, test := range map[string]struct {
		edit func(*pb.Snapshot)
		code codes.Code
	}{
		"larger than max":  {func(s *pb.Snapshot) { s.Gaps[0].Reason = strings.Repeat("x", maxMessageBytes) }, codes.ResourceExhausted},
		"parts":            {func(s *pb.Snapshot) { s.Sockets = slices.Repeat([]*pb.Socket{{}}, 4*maxParts) }, codes.Internal},
		"4097 sockets":     {func(s *pb.Snapshot) { s.Sockets = slices.Repeat(s.Sockets, port.MaxSockets+1) }, codes.InvalidArgument},
		"4097 forwards":    {func(s *pb.Snapshot) { s.Forwards = slices.Repeat(s.Forwards, port.MaxForwards+1) }, codes.InvalidArgument},
		"129 failed binds": {func(s *pb.Snapshot) { s.FailedBinds = slices.Repeat(s.FailedBinds, port.MaxFailedBinds+1) }, codes.InvalidArgument},
		"9 sockets":        {func(s *pb.Snapshot) { s.FailedBinds[0].Holders = slices.Repeat(s.Sockets, 9) }, codes.InvalidArgument},
		"33 gaps":          {func(s *pb.Snapshot) { s.Gaps = slices.Repeat(s.Gaps, maxGaps+1) }, codes.InvalidArgument},
		"run backwards":    {func(s *pb.Snapshot) { s.Forwards[0].LastPort = 1 }, codes.InvalidArgument},
		"no port":          {func(s *pb.Snapshot) { s.Sockets[0].Local.Port = 0 }, codes.InvalidArgument},
		"out of range":     {func(s *pb.Snapshot) { s.Forwards[0].Target.Port = 1 << 16 }, codes.InvalidArgument},
		"3 bytes":          {func(s *pb.Snapshot) { s.Network.Addresses[0] = []byte{1, 2, 3} }, codes.InvalidArgument},
		// A snapshot's field that ends in the middle of its length.
		"unmarshal": {func(s *pb.Snapshot) { s.ProtoReflect().SetUnknown([]byte{0x0a, 0xff}) }, codes.Internal},
	} {
		stream := f.rawStream("bad", bearer+"bad/x")
		_ = stream.Send(snapshotRequest(test.edit))
		wantEnd(t, stream, test.code, message)
		if left := next(t, f.left); left != "bad" || len(f.reports) > 0 {
			t.Errorf("%s: %s left, and %d snapshots were taken", message, left, len(f.reports))
		}
	}
	s.set(sample("y"))
	if f.awaitReport("good").agent != otherAgent {
		t.Error("another node lost its stream")
	}
}

func TestFloodEndsOnlyItsStream(t *testing.T) {
	f, s := onLoopback(t), newScanner(sample("x"))
	otherAgent := f.startAgent("good", s).agent
	for _, message := range []*pb.ReportRequest{
		snapshotRequest(func(*pb.Snapshot) {}), {}, {Message: &pb.ReportRequest_ProbeResult{ProbeResult: &pb.ProbeResult{Id: 1}}},
		{Message: &pb.ReportRequest_Token{Token: "bad/again"}},
	} {
		stream := f.rawStream("bad", bearer+"bad/x")
		for sent := 0; sent < 2000 && stream.Send(message) == nil; sent++ {
		}
		wantEnd(t, stream, codes.ResourceExhausted, "sends too much")
	}
	s.set(sample("y"))
	if f.awaitReport("good").agent != otherAgent || *f.reviewed.Load() == "bad/again" {
		t.Error("another node lost its stream, or a token that was not asked for reached the API server")
	}
}

func TestStreamsPerNodeAreLimited(t *testing.T) {
	f := onLoopback(t)
	var last pb.AgentService_ReportClient
	for range maxStreamsPerNode {
		last = f.rawStream("node1", bearer+"node1/x")
		must(last.Header())
	}
	wantEnd(t, f.rawStream("node1", bearer+"node1/x"), codes.ResourceExhausted, "streams already")
	must(0, last.CloseSend())
	f.startAgent("node1", newScanner(sample("x")))
}

func TestInsecureIsForLoopbackOnly(t *testing.T) {
	for address, allowed := range map[string]bool{
		"127.0.0.1:1": true, "[::1]:1": true, "localhost:1": true,
		":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false, "localhost.example:1": false, "127.0.0.1": false,
	} {
		if err := RequireLoopback(address); (err == nil) != allowed {
			t.Errorf("%s: got %v", address, err)
		}
	}
	f, listener := newFixture(t), must(net.Listen("tcp", "127.0.0.1:0"))
	c := &Client{Node: "node1", Scanner: newScanner(sample("x")), Interval: time.Second, Insecure: true}
	c.Addresses = []string{listener.Addr().String(), "192.0.2.1:1"}
	c.connect = func(context.Context, string, string) (net.Conn, error) { panic("it dialled") }
	if err := c.Run(t.Context()); err == nil {
		t.Error("the agent reports off loopback without TLS")
	}
	for _, server := range []*Server{{Sink: f}, {Sink: f, Reviewer: f}} {
		if err := server.Serve(t.Context(), wildcardListener{must(net.Listen("tcp", "127.0.0.1:0"))}); err == nil {
			t.Error("the aggregator serves off loopback without TLS")
		}
	}
	c.Addresses, c.connect = c.Addresses[:1], nil
	f.background(func(ctx context.Context) error { return (&Server{Sink: f}).Serve(ctx, listener) })
	f.background(c.Run)
	f.awaitReport("node1")
}

// wildcardListener claims to listen on every address.
type wildcardListener struct{ net.Listener }

func (wildcardListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 7470} }
