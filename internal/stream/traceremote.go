package stream

import (
	"context"
	"sync"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

// maxTracesInFlight is how many requests an agent is sent before it has answered. Further ones wait in the aggregator.
const maxTracesInFlight = 8

// Trace implements port.Tracer. An agent whose snapshot does not have Traces never answers.
func (r *remoteAgent) Trace(ctx context.Context, request port.TraceRequest) (port.Trace, error) {
	// The place is taken first, and the result is awaited only once there is one.
	places := r.traces.places
	var result <-chan port.Trace
	for {
		select {
		case places <- struct{}{}:
			var id uint64
			id, result = r.traces.add()
			places = nil
			go r.send(&pb.ReportResponse{Message: &pb.ReportResponse_TraceRequest{TraceRequest: encodeTraceRequest(id, request)}})
		case trace := <-result:
			return trace, nil
		case <-r.stream.Context().Done():
			return port.Trace{}, errStreamEnded
		case <-ctx.Done():
			return port.Trace{}, ctx.Err()
		}
	}
}

// pendingTraces are the requests in flight to one agent. One stays in flight after its caller has given up, so that
// a late result is still expected, and an agent that does not answer is sent no more.
type pendingTraces struct {
	// places has an element for each request in flight.
	places chan struct{}

	mu      sync.Mutex
	lastID  uint64
	results map[uint64]chan<- port.Trace
}

func newPendingTraces() *pendingTraces {
	return &pendingTraces{places: make(chan struct{}, maxTracesInFlight), results: map[uint64]chan<- port.Trace{}}
}

// add is for a caller that has taken a place.
func (p *pendingTraces) add() (id uint64, result <-chan port.Trace) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastID++
	channel := make(chan port.Trace, 1)
	p.results[p.lastID] = channel
	return p.lastID, channel
}

// complete reports whether the result belongs to a request in flight.
func (p *pendingTraces) complete(result *pb.TraceResult) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	waiter := p.results[result.GetId()]
	if waiter == nil {
		return false, nil
	}
	trace, err := decodeTrace(result)
	if err != nil {
		return false, err
	}
	delete(p.results, result.GetId())
	<-p.places
	waiter <- trace
	return true, nil
}
