package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/analysis/reserved"
	"github.com/portdrift/portdrift/internal/model/report"
)

// showReserved prints the entries in force before the new ones, since Helm replaces a list and never adds to it.
func (d *driftOptions) showReserved(cmd *cobra.Command, s *source, answer report.Drift) error {
	if slices.ContainsFunc(answer.Findings, lacksDaemon) {
		return errors.New("the aggregator is too old for -o reserved; upgrade the chart first")
	}
	inForce, unread := s.reservedInForce(cmd.Context())
	proposal := reserved.Propose(answer.Findings, reserved.Options{
		InForce: inForce, Known: unread == nil, Usual: d.all, Pool: d.pool(answer.Coverage),
	})
	stderr := d.page(os.Stderr)
	stderr.AboutReserved(proposal, len(inForce), unread)
	stderr.Gaps(answer.Coverage)
	if unread != nil && len(proposal.New) == 0 {
		// An empty list would end every reservation.
		return stderr.Flush()
	}
	return errors.Join(append(inForce, proposal.New...).Write(cmd.OutOrStdout()), stderr.Flush())
}

func lacksDaemon(f *report.Finding) bool {
	return f.Kind == drift.UndeclaredBind && f.Subject.Kind == report.OwnerUnit && f.Daemon == nil
}

// pool returns the nodes that were asked about, if a nodeSelector can say the same.
func (d *driftOptions) pool(coverage report.Coverage) *reserved.Pool {
	selector, err := labels.ConvertSelectorToLabelsMap(d.selector)
	if err != nil || d.local || len(d.nodes) > 0 {
		return nil
	}
	return &reserved.Pool{Labels: selector, Nodes: coverage.Nodes - coverage.Unsupported}
}

func (s *source) reservedInForce(ctx context.Context) (reserved.List, error) {
	if s.client == nil {
		return nil, cmp.Or(s.noCluster, errors.New("no cluster was asked"))
	}
	if err := s.client.LogIn(ctx); err != nil {
		return nil, err
	}
	value, err := s.client.ReservedValue(ctx, s.aggregatorNamespace)
	if err != nil {
		return nil, err
	}
	list, err := reserved.Parse(value)
	if err != nil {
		return nil, fmt.Errorf("the ConfigMap portdrift-reserved: %w", err)
	}
	return list, nil
}
