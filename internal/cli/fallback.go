package cli

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/portdrift/portdrift/internal/cli/render"
	"github.com/portdrift/portdrift/internal/cli/tenant"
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
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; and without it, %w", cause, err)
	}
	s.bypass = render.NoAnswer
	if errors.Is(cause, tunnel.ErrNoAggregator) {
		s.bypass = render.NoAggregator
	}
	if err != nil {
		s.answerer, s.live, s.bypass = tenant.New(s.client, cause), false, render.OwnNamespace
	} else {
		s.useClaims(ctx, set, version, cause.Error())
	}
	return nil
}

// ownNamespaces are that of -n and that of the context.
func (o *options) ownNamespaces() []string {
	overrides := o.overrides
	overrides.Context.Namespace = ""
	ofContext, _, _ := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(o.rules, &overrides).Namespace()
	return []string{o.overrides.Context.Namespace, ofContext}
}

func (s *source) useClaims(ctx context.Context, set object.Set, version, noAgents string) {
	core := s.loaded(state.Options{NoAgents: noAgents}, set, version)
	core.Settle(ctx)
	s.answerer, s.live = core, false
}
