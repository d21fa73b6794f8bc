package stream

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

// remote is an agent as the aggregator sees it. It has one probe under way at a time, and all who
// ask meanwhile share the next.
type remote struct {
	stream  pb.AgentService_ReportServer
	sending sync.Mutex

	mu            sync.Mutex
	current, next *round
	rounds        uint64
}

type round struct {
	id     uint64
	ports  port.Ranges
	done   chan struct{}
	result port.Probe
}

var errGone = errors.New("the agent's stream ended during a probe")

// Probe implements port.Prober.
func (r *remote) Probe(ctx context.Context, ports port.Ranges) (port.Probe, error) {
	r.mu.Lock()
	if r.next == nil {
		r.rounds++
		r.next = &round{id: r.rounds, done: make(chan struct{})}
	}
	mine := r.next
	mine.ports = append(mine.ports, ports...).Merged()
	if r.current == nil {
		r.startNext()
	}
	r.mu.Unlock()
	select {
	case <-ctx.Done():
		return port.Probe{}, ctx.Err()
	case <-r.stream.Context().Done():
		return port.Probe{}, errGone
	case <-mine.done:
	}
	probe := port.Probe{Gap: mine.result.Gap, TCPGap: mine.result.TCPGap}
	for _, s := range mine.result.Sockets {
		if ports.Contains(s.Port) {
			probe.Sockets = append(probe.Sockets, s)
		}
	}
	return probe, nil
}

func (r *remote) startNext() {
	if r.current, r.next = r.next, nil; r.current != nil {
		request := &pb.ProbeRequest{Id: r.current.id, Ports: encodeRanges(coarsen(r.current.ports, port.MaxProbeRanges))}
		go r.send(&pb.ReportResponse{Message: &pb.ReportResponse_ProbeRequest{ProbeRequest: request}})
	}
}

// send drops its error: a stream that cannot send also fails to receive, which ends it.
func (r *remote) send(message *pb.ReportResponse) {
	r.sending.Lock()
	defer r.sending.Unlock()
	_ = r.stream.Send(message)
}

// answer reports whether the result is the one that was waited for.
func (r *remote) answer(result *pb.ProbeResult) (bool, error) {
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

// coarsen closes the narrowest gaps between merged ranges until at most so many are left.
func coarsen(ranges port.Ranges, most int) port.Ranges {
	if len(ranges) <= most {
		return ranges
	}
	gaps := make([]uint16, len(ranges)-1)
	for i := range gaps {
		gaps[i] = ranges[i+1].From - ranges[i].To
	}
	widestClosed := slices.Sorted(slices.Values(gaps))[len(ranges)-most-1]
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
