package cli

import (
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/cli/render"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

// defaultCount is how many ports are listed when no range is given.
const defaultCount = 10

func freeCommand(o *options) *cobra.Command {
	q := query.Free{Protocol: port.TCP}
	cmd := &cobra.Command{
		Use: "free [FROM-TO]", Short: "List ports that are free on every selected node",
		Long: `Lists ports that no pod claims, no socket holds and no rule forwards, on every selected node.
Without a range it lists ten from 1024-29999, outside the nodes' ephemeral ranges.`,
		Example: `portdrift free
portdrift free 9100-9200 --count 1
portdrift free 5000-5100 --protocol udp -l role=edge`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) > 0 {
				if q.Range, err = port.ParseRange(args[0]); err != nil {
					return err
				}
			} else if !cmd.Flags().Changed("count") {
				q.Count = defaultCount
			}
			return o.free(cmd, q)
		},
	}
	cmd.Flags().Var(oneOf(&q.Protocol, port.Protocols()...), "protocol", "`protocol`: TCP, UDP or SCTP")
	cmd.Flags().IntVar(&q.Count, "count", 0, "list at most this `number` of ports; 0 is all")
	return cmd
}

func (o *options) free(cmd *cobra.Command, q query.Free) error {
	s, err := o.open(cmd)
	if err != nil {
		return err
	}
	q.Scope = o.scope()
	answer, err := ask(cmd.Context(), s, query.Answerer.Free, q)
	if err != nil {
		return err
	}
	unseen := answer.Coverage.PortGaps()
	answer.Coverage.Gaps = append(answer.Coverage.Gaps, s.minorGaps...)
	// Standard output has only the ports, for scripts.
	stderr := o.page(os.Stderr)
	err = show(cmd, o, answer, func(page *render.Page, answer report.Free) { page.Free(answer, stderr) })
	if err := errors.Join(err, stderr.Flush()); err != nil {
		return err
	}
	if slices.ContainsFunc(answer.Ports, func(p report.FreePort) bool { return platform.NodePorts.Contains(p.Port) }) {
		cmd.PrintErrf("%s is the default node port range, so a new Service can take a port in it at any time.\n", platform.NodePorts)
	}
	return o.gapExit(unseen)
}
