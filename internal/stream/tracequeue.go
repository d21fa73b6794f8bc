package stream

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

const (
	// maxQueuedTraces leaves room for the requests of a stream that has just ended.
	maxQueuedTraces = 2 * maxTracesInFlight
	// maxTraceWait is how late a trace may begin. With less time left, it would use the CPU only to find gaps.
	maxTraceWait = port.TraceTime * 3 / 4
	// Traces may take traceBurst at once, and after that one part in traceShare of a core.
	traceBurst, traceShare = 5 * time.Second, 10
	// maxTraceBytes leaves room for the message around a result.
	maxTraceBytes = maxMessageBytes - 64
)

const (
	traceBusy   = "the agent is busy with other traces; ask again"
	traceRested = "traces have used up their share of the agent's CPU; ask again in "
)

// traceQueue runs an agent's traces one at a time. It outlasts the streams, so that
// reconnecting neither overlaps two traces nor renews the budget. It has no goroutine while it is idle.
type traceQueue struct {
	scanner Scanner
	// queued has an element for each request that is not yet answered, and turn one while a trace runs.
	queued, turn chan struct{}
	// budget belongs to whoever has the turn.
	budget pace.Budget
}

func newTraceQueue(scanner Scanner) *traceQueue {
	return &traceQueue{
		scanner: scanner, queued: make(chan struct{}, maxQueuedTraces), turn: make(chan struct{}, 1),
		budget: pace.Budget{Burst: traceBurst, OneIn: traceShare, MaxWait: traceShare * traceBurst},
	}
}

// close waits for the trace that is running, and lets no other begin.
func (q *traceQueue) close() { q.turn <- struct{}{} }

// submit takes a request that has just arrived. It calls reply once, mostly from another goroutine.
func (q *traceQueue) submit(ctx context.Context, in *pb.TraceRequest, reply func(*pb.TraceResult)) {
	arrived, id := time.Now(), in.GetId()
	request, err := decodeTraceRequest(in)
	if err != nil {
		reply(encodeTrace(id, failedTrace("the agent refused the trace: "+err.Error())))
		return
	}
	select {
	case q.queued <- struct{}{}:
		go func() {
			reply(acceptable(encodeTrace(id, q.run(ctx, request, arrived))))
			<-q.queued
		}()
	default:
		reply(encodeTrace(id, failedTrace(traceBusy)))
	}
}

func (q *traceQueue) run(ctx context.Context, request port.TraceRequest, arrived time.Time) port.Trace {
	latestStart := arrived.Add(maxTraceWait)
	waiting, cancel := context.WithDeadline(ctx, latestStart)
	defer cancel()
	select {
	case q.turn <- struct{}{}:
		defer func() { <-q.turn }()
	case <-waiting.Done():
		return failedTrace(traceBusy)
	}
	now := time.Now()
	if rest := q.budget.Wait(now); rest > 0 {
		if now.Add(rest).After(latestStart) {
			return failedTrace(traceRested + (rest.Truncate(time.Second) + time.Second).String())
		}
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return failedTrace(ctx.Err().Error())
		}
	}
	ctx, cancel = context.WithDeadline(ctx, arrived.Add(port.TraceTime))
	defer cancel()
	began, cpu := time.Now(), q.scanner.Usage().CPU
	trace := q.scanner.Trace(ctx, request)
	// On a node that is short of CPU, most of the time goes on waiting for it.
	spent := min(time.Since(began), q.scanner.Usage().CPU-cpu)
	q.budget.Spend(time.Now().Add(-spent), time.Now())
	return trace
}

// acceptable replaces a result for which the aggregator would end the stream, and with it the node's reports.
func acceptable(result *pb.TraceResult) *pb.TraceResult {
	if proto.Size(result) > maxTraceBytes {
		return encodeTrace(result.GetId(), failedTrace("the agent's trace is too large to send"))
	}
	if _, err := decodeTrace(result); err != nil {
		return encodeTrace(result.GetId(), failedTrace("the agent's trace cannot be sent: "+err.Error()))
	}
	return result
}

func failedTrace(reason string) port.Trace { return port.Trace{PathGap: reason, FlowGap: reason} }
