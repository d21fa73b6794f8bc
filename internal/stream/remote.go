package stream

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

// remoteAgent is the aggregator's handle on one agent's stream. One probe is in flight at a time, and
// requests that arrive meanwhile share the next ones.
type remoteAgent struct {
	stream pb.AgentService_ReportServer
	sendMu sync.Mutex
	traces *pendingTraces

	mu      sync.Mutex
	waiting probeQueue
	// current is the batch in flight, if any, and lastID the id of its probe.
	current *probeBatch
	lastID  uint64
}

var errStreamEnded = errors.New("the agent's stream ended before it answered")

// Probe implements port.Prober.
func (r *remoteAgent) Probe(ctx context.Context, ports port.Ranges) (port.Probe, error) {
	return r.probe(ctx, ports.Merged(), coarse)
}

// probe asks again, with less sharing, where sockets on other ports may have crowded out those asked about.
func (r *remoteAgent) probe(ctx context.Context, ports port.Ranges, how sharing) (port.Probe, error) {
	batch, err := r.await(ctx, ports, how)
	if err != nil {
		return port.Probe{}, err
	}
	probe, asked := port.Probe{Gap: batch.result.Gap, TCPGap: batch.result.TCPGap}, port.SetOf(ports...)
	for _, s := range batch.result.Sockets {
		if asked.Contains(s.Port) {
			probe.Sockets = append(probe.Sockets, s)
		}
	}
	if !truncated(probe) || slices.Equal(batch.sent, ports) {
		return probe, nil
	}
	// Narrow requests that do not look like the cause try together first: many could not wait for a probe each.
	if suspect := batch.wide || 2*len(probe.Sockets) > len(batch.result.Sockets); how == coarse && !suspect {
		how = exact
	} else {
		how = alone
	}
	if whole, ok := r.probeInParts(ctx, ports, how); ok {
		return whole, nil
	}
	return probe, nil
}

// probeInParts needs no coarsening. It returns false if a part fails or is truncated.
func (r *remoteAgent) probeInParts(ctx context.Context, ports port.Ranges, how sharing) (whole port.Probe, ok bool) {
	for ranges := range slices.Chunk(ports, port.MaxProbeRanges) {
		part, err := r.probe(ctx, ranges, how)
		if err != nil || truncated(part) {
			return port.Probe{}, false
		}
		whole.Sockets = append(whole.Sockets, part.Sockets...)
		whole.Gap, whole.TCPGap = cmp.Or(whole.Gap, part.Gap), cmp.Or(whole.TCPGap, part.TCPGap)
	}
	return whole, true
}

// truncated reports whether the agent found more than port.MaxSockets. Agents say so only in these words, and
// the number of sockets does not tell, since they merge like ones afterwards.
func truncated(probe port.Probe) bool {
	return strings.Contains(probe.Gap, "truncated to ") || strings.Contains(probe.TCPGap, "found more than ")
}

// await returns the batch that has probed the ports.
func (r *remoteAgent) await(ctx context.Context, ports port.Ranges, how sharing) (*probeBatch, error) {
	r.mu.Lock()
	batch := r.waiting.join(ports, how)
	if r.current == nil {
		r.startNext()
	}
	r.mu.Unlock()
	select {
	case <-batch.done:
		return batch, nil
	case <-r.stream.Context().Done():
		return nil, errStreamEnded
	case <-ctx.Done():
		r.mu.Lock()
		defer r.mu.Unlock()
		r.waiting.leave(batch)
		return nil, ctx.Err()
	}
}

func (r *remoteAgent) startNext() {
	r.current = r.waiting.pop()
	if r.current != nil {
		r.lastID++
		r.current.sent = coarsen(r.current.ports, port.MaxProbeRanges)
		request := &pb.ProbeRequest{Id: r.lastID, Ports: encodeRanges(r.current.sent)}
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
	if r.current == nil || r.lastID != result.GetId() {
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
	fewer := port.Ranges{ranges[0]}
	for i, gap := range gaps {
		if gap <= widestClosed {
			fewer[len(fewer)-1].To = ranges[i+1].To
		} else {
			fewer = append(fewer, ranges[i+1])
		}
	}
	return fewer
}
