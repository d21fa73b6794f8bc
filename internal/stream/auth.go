package stream

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	// acceptTimeout allows for a handshake and a token review while every agent is connecting at once.
	acceptTimeout = 30 * time.Second
	maxNodeName   = 253
)

// Reviewer returns the node that a token may report for. An error whose Refused method returns true
// is a refusal. Any other error means that the review could not be made.
type Reviewer interface {
	Review(ctx context.Context, token string) (node string, err error)
}

// authenticate returns the node that a new stream reports for.
func (s *Server) authenticate(ctx context.Context) (string, error) {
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
