package stream

import (
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/time/rate"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

// After a probe the agent rests nine times as long as it took, within these bounds. So probes take
// a tenth of one core at most, unless a single one takes longer than a ninth of a second. A longer
// rest would make the next caller time out on a node whose processors are merely busy.
const minRest, maxRest = 20 * time.Millisecond, time.Second

// reporter is the agent's side of one accepted stream. One goroutine scans and sends, so that a scan
// that hangs also stops the heartbeats that would vouch for it.
type reporter struct {
	*Client
	stream pb.AgentService_ReportClient
	budget *rate.Limiter
	sent   *port.Snapshot
	beaten time.Time
}

func (c *Client) report(ctx context.Context, stream pb.AgentService_ReportClient) error {
	requests, ended := make(chan *pb.ReportResponse), make(chan error, 1)
	go func() { ended <- receive(ctx, stream, requests) }()
	r := &reporter{Client: c, stream: stream, budget: rate.NewLimiter(sendRate, sendBurst)}
	ticker := time.NewTicker(min(c.Interval, heartbeatEvery))
	defer ticker.Stop()
	incoming := requests
	var rested <-chan time.Time
	err := r.scan(ctx)
	for err == nil {
		select {
		case err = <-ended:
			return err
		case <-ticker.C:
			err = r.scan(ctx)
		case <-c.Scanner.Wake():
			err = r.scan(ctx)
		case <-rested:
			incoming, rested = requests, nil
		case request := <-incoming:
			var took time.Duration
			took, err = r.respond(ctx, request)
			incoming, rested = nil, time.After(min(max(9*took, minRest), maxRest))
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	// A send says only that the stream has ended. The reason comes from the other direction.
	for {
		select {
		case <-requests:
		case err = <-ended:
			return err
		}
	}
}

func receive(ctx context.Context, stream pb.AgentService_ReportClient, requests chan<- *pb.ReportResponse) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		select {
		case requests <- request:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// scan sends the snapshot if it has changed, and a heartbeat if one is due.
func (r *reporter) scan(ctx context.Context) error {
	if snapshot, _ := r.Scanner.Scan(); snapshot != r.sent {
		r.sent = snapshot
		if err := r.volunteer(ctx, &pb.ReportRequest{Message: &pb.ReportRequest_Snapshot{Snapshot: encodeSnapshot(snapshot)}}); err != nil {
			return err
		}
	}
	// Ticks are not exact, so take the one nearest to the time.
	if time.Since(r.beaten) < heartbeatEvery-min(r.Interval, heartbeatEvery)/2 {
		return nil
	}
	r.beaten = time.Now()
	return r.volunteer(ctx, &pb.ReportRequest{Message: &pb.ReportRequest_Heartbeat{Heartbeat: encodeUsage(r.Scanner.Usage())}})
}

func (r *reporter) volunteer(ctx context.Context, message *pb.ReportRequest) error {
	if err := r.budget.WaitN(ctx, cost(message)); err != nil {
		return err
	}
	return r.stream.Send(message)
}

// respond answers a request, and returns how long the node was kept busy. It ignores a request that
// only a newer release knows.
func (r *reporter) respond(ctx context.Context, request *pb.ReportResponse) (time.Duration, error) {
	switch message := request.GetMessage().(type) {
	case *pb.ReportResponse_TokenRequest:
		token, err := r.token()
		if err != nil {
			return 0, err
		}
		return 0, r.volunteer(ctx, &pb.ReportRequest{Message: &pb.ReportRequest_Token{Token: token}})
	case *pb.ReportResponse_ProbeRequest:
		if err := r.scan(ctx); err != nil {
			return 0, err
		}
		var d decoder
		ports := d.ranges(message.ProbeRequest.GetPorts(), port.MaxProbeRanges)
		began, result := time.Now(), &pb.ProbeResult{Id: message.ProbeRequest.GetId()}
		if d.err != nil {
			result.Gap = "the agent refused the probe: " + d.err.Error()
		} else if len(ports) > 0 {
			probe := r.Scanner.Probe(ports)
			result.Sockets, result.Gap, result.TcpGap = encodeSockets(probe.Sockets), valid(probe.Gap), valid(probe.TCPGap)
		}
		return time.Since(began), r.stream.Send(&pb.ReportRequest{Message: &pb.ReportRequest_ProbeResult{ProbeResult: result}})
	}
	return 0, nil
}
