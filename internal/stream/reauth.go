package stream

import (
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

const (
	reviewInterval = time.Hour
	// reviewRetry is the wait after a review that could not be made.
	reviewRetry = time.Minute
	// tokenTimeout is how long an agent has to answer a request for its token.
	tokenTimeout = time.Minute
)

// reauthenticator receives a stream's messages, and has the agent's token reviewed periodically.
// The deadline is checked on each message, so an idle stream needs no timer.
type reauthenticator struct {
	// reviewer is nil on an insecure server.
	reviewer Reviewer
	node     string
	agent    *remoteAgent
	// deadline is when to request a token or, with tokenRequested, when it is overdue.
	deadline       time.Time
	tokenRequested bool
	// pending delivers the result of the review in progress. It is nil when there is none.
	pending chan error
}

func newReauthenticator(reviewer Reviewer, node string, agent *remoteAgent) *reauthenticator {
	return &reauthenticator{reviewer: reviewer, node: node, agent: agent, deadline: jitteredDeadline(reviewInterval)}
}

// jitteredDeadline is up to a quarter early, so that reviews do not all come at once.
func jitteredDeadline(after time.Duration) time.Time { return time.Now().Add(after - rand.N(after/4)) }

// receive returns the next message, or an error if the token is refused or overdue. It never waits for a review.
func (r *reauthenticator) receive() (*pb.ReportRequest, error) {
	if r.pending != nil {
		return r.receiveDuringReview()
	}
	request, err := r.agent.stream.Recv()
	if err != nil || r.reviewer == nil {
		return request, err
	}
	switch token := request.GetToken(); {
	case r.tokenRequested && token != "":
		result := make(chan error, 1)
		go func() { result <- review(r.agent.stream.Context(), r.reviewer, token, r.node) }()
		r.pending = result
		r.tokenRequested = false
	case time.Now().Before(r.deadline):
	case r.tokenRequested:
		return nil, status.Error(codes.Unauthenticated, "the agent did not renew its token")
	default:
		r.tokenRequested = true
		r.deadline = time.Now().Add(tokenTimeout)
		// Send blocks if the agent does not read.
		go r.agent.send(&pb.ReportResponse{Message: &pb.ReportResponse_TokenRequest{TokenRequest: &pb.TokenRequest{}}})
	}
	return request, nil
}

// receiveDuringReview calls Recv in a goroutine, so that a refusal also ends an idle stream. Doing
// that at all times would cost a stack for each of thousands of streams.
func (r *reauthenticator) receiveDuringReview() (*pb.ReportRequest, error) {
	var request *pb.ReportRequest
	received := make(chan error, 1)
	go func() {
		var err error
		request, err = r.agent.stream.Recv()
		received <- err
	}()
	for {
		select {
		case err := <-received:
			return request, err
		case err := <-r.pending:
			r.pending = nil
			switch status.Code(err) {
			case codes.OK:
				r.deadline = jitteredDeadline(reviewInterval)
			case codes.Unavailable:
				r.deadline = jitteredDeadline(reviewRetry)
			default:
				return nil, err
			}
		}
	}
}
