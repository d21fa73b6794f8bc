package stream

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

// remoteAgent is the aggregator's handle on one agent's stream. One probe is in flight at a time, and
// requests that arrive meanwhile are merged into the next.
type remoteAgent struct {
	stream pb.AgentService_ReportServer
	sendMu sync.Mutex

	mu            sync.Mutex
	current, next *probeBatch
	lastID        uint64
}

type probeBatch struct {
	id     uint64
	ports  port.Ranges
	done   chan struct{}
	result port.Probe
}

var errStreamEnded = errors.New("the agent's stream ended during a probe")

// Probe implements port.Prober.
func (r *remoteAgent) Probe(ctx context.Context, ports port.Ranges) (port.Probe, error) {
	r.mu.Lock()
	if r.next == nil {
		r.lastID++
		r.next = &probeBatch{id: r.lastID, done: make(chan struct{})}
	}
	batch := r.next
	batch.ports = append(batch.ports, ports...).Merged()
	if r.current == nil {
		r.startNext()
	}
	r.mu.Unlock()
	select {
	case <-ctx.Done():
		return port.Probe{}, ctx.Err()
	case <-r.stream.Context().Done():
		return port.Probe{}, errStreamEnded
	case <-batch.done:
	}
	probe := port.Probe{Gap: batch.result.Gap, TCPGap: batch.result.TCPGap}
	for _, s := range batch.result.Sockets {
		if ports.Contains(s.Port) {
			probe.Sockets = append(probe.Sockets, s)
		}
	}
	return probe, nil
}

func (r *remoteAgent) startNext() {
	r.current, r.next = r.next, nil
	if r.current != nil {
		request := &pb.ProbeRequest{Id: r.current.id, Ports: encodeRanges(coarsen(r.current.ports, port.MaxProbeRanges))}
		go r.send(&pb.ReportResponse{Message: &pb.ReportResponse_ProbeRequest{ProbeRequest: request}})
	}
}

// send drops its error: a stream that cannot send also fails to receive, which ends it.
func (r *remoteAgent) send(message *pb.ReportResponse) {
	r.sendMu.Lock()
	defer r.sendMu.Unlock()
	_ = r.stream.Send(message)
}

// completeProbe reports whether the result belongs to the probe in flight.
func (r *remoteAgent) completeProbe(result *pb.ProbeResult) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == nil || r.current.id != result.GetId() {
		return false, nil
	}
	probe, err := decodeProbe(result)
	if err != nil {
		return false, err
	}
	r.current.result = probe
	close(r.current.done)
	r.startNext()
	return true, nil
}

// coarsen closes the narrowest gaps between merged ranges until at most limit ranges are left.
func coarsen(ranges port.Ranges, limit int) port.Ranges {
	if len(ranges) <= limit {
		return ranges
	}
	gaps := make([]uint16, len(ranges)-1)
	for i := range gaps {
		gaps[i] = ranges[i+1].From - ranges[i].To
	}
	widestClosed := slices.Sorted(slices.Values(gaps))[len(ranges)-limit-1]
	coarse := port.Ranges{ranges[0]}
	for i, gap := range gaps {
		if gap <= widestClosed {
			coarse[len(coarse)-1].To = ranges[i+1].To
		} else {
			coarse = append(coarse, ranges[i+1])
		}
	}
	return coarse
}
