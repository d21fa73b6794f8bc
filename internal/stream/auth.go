package stream

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

const (
	// acceptTimeout is the time for a handshake and a review, while every agent is doing the same.
	acceptTimeout = 30 * time.Second
	reviewEvery   = time.Hour
	// reviewRetry is the time that an agent has to send its token, and the wait after an API outage.
	reviewRetry = time.Minute
	maxNodeName = 253
)

// Reviewer says which node a token's bearer may speak for. An error that has a method Refused,
// returning true, is final. Any other means that the review could not be made.
type Reviewer interface {
	Review(ctx context.Context, token string) (node string, err error)
}

// admit returns the node for which a new stream speaks.
func (s *Server) admit(ctx context.Context) (string, error) {
	header := func(name string) string { return strings.Join(metadata.ValueFromIncomingContext(ctx, name), ",") }
	node := header(nodeHeader)
	if node == "" || len(node) > maxNodeName || clean(node) != node {
		return "", status.Error(codes.InvalidArgument, "the agent gave no valid node name")
	}
	if s.Reviewer == nil {
		return node, nil
	}
	token, ok := strings.CutPrefix(header(tokenHeader), bearer)
	if !ok || token == "" {
		return node, status.Error(codes.Unauthenticated, "the agent gave no token")
	}
	return node, review(ctx, s.Reviewer, token, node)
}

func review(ctx context.Context, reviewer Reviewer, token, node string) error {
	ctx, cancel := context.WithTimeout(ctx, acceptTimeout)
	defer cancel()
	actual, err := reviewer.Review(ctx, token)
	var refusal interface{ Refused() bool }
	switch {
	case errors.As(err, &refusal) && refusal.Refused():
		return status.Error(codes.Unauthenticated, err.Error())
	case err != nil:
		return status.Errorf(codes.Unavailable, "the token could not be reviewed: %v", err)
	case actual != node:
		return status.Errorf(codes.PermissionDenied, "the token is for node %s, and may not report for %s", actual, node)
	}
	return nil
}

// pass is a stream's right to go on. It needs no timer, since a stream that sends nothing has no say.
type pass struct {
	reviewer Reviewer
	node     string
	due      time.Time
	asked    bool
}

func newPass(reviewer Reviewer, node string) *pass {
	p := &pass{reviewer: reviewer, node: node}
	p.extend(reviewEvery)
	return p
}

// extend falls a little short, by chance, so that reviews do not all come at once.
func (p *pass) extend(by time.Duration) { p.due, p.asked = time.Now().Add(by-rand.N(by/4)), false }

// renew is called on each message, with the token that it holds if any.
func (p *pass) renew(agent *remote, token string) error {
	switch {
	case p.reviewer == nil:
	case p.asked && token != "":
		switch err := review(agent.stream.Context(), p.reviewer, token, p.node); status.Code(err) {
		case codes.OK:
			p.extend(reviewEvery)
		case codes.Unavailable:
			p.extend(reviewRetry)
		default:
			return err
		}
	case time.Now().Before(p.due):
	case p.asked:
		return status.Error(codes.Unauthenticated, "the agent did not renew its token")
	default:
		p.due, p.asked = time.Now().Add(reviewRetry), true
		// An agent that does not read must not hold up the reading of what it sends.
		go agent.send(&pb.ReportResponse{Message: &pb.ReportResponse_TokenRequest{TokenRequest: &pb.TokenRequest{}}})
	}
	return nil
}
