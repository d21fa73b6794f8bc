package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/portdrift/portdrift/internal/cli/render"
	"github.com/portdrift/portdrift/internal/kube/tunnel"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/server/state"
)

// fallBack answers from the API server's objects alone, since the aggregator is of no use.
func (s *source) fallBack(ctx context.Context, cause error) error {
	if s.client == nil {
		return cause
	}
	set, version, err := s.client.List(ctx)
	if err != nil {
		return fmt.Errorf("%w; and without it, %w", cause, err)
	}
	s.bypass = render.NoAnswer
	if errors.Is(cause, tunnel.ErrNoAggregator) {
		s.bypass = render.NoAggregator
	}
	s.useClaims(ctx, set, version, cause.Error())
	return nil
}

func (s *source) useClaims(ctx context.Context, set object.Set, version, noAgents string) {
	core := s.loaded(state.Options{NoAgents: noAgents}, set, version)
	core.Settle(ctx)
	s.answerer, s.live = core, false
}
