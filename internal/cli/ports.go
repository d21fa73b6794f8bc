package cli

import (
	"github.com/spf13/cobra"

	"github.com/portdrift/portdrift/internal/cli/render"
	"github.com/portdrift/portdrift/internal/cli/target"
	"github.com/portdrift/portdrift/internal/model/query"
)

func portsCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use: "ports [PORT]", Short: "Show claims, sockets and forwards side by side",
		Long: `Shows, for each port and owner, what is claimed, what is bound and what is forwarded.
Given a port, it also finds connections, TIME_WAIT and sockets that never listen.`,
		Example: `portdrift ports --node node1
portdrift ports 53/udp -o wide
portdrift ports --inspect --node node1
sudo portdrift ports --local`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			var q query.Ports
			if len(args) > 0 {
				bind, err := target.ParsePort(args[0])
				if err != nil {
					return err
				}
				q.Place = new(query.PlaceOf(bind))
			}
			s, err := o.open(cmd)
			if err != nil {
				return err
			}
			defer s.close()
			q.Scope = o.scope()
			answer, err := ask(cmd.Context(), s, query.Answerer.Ports, q)
			if err != nil {
				return err
			}
			answer.Coverage.Gaps = append(answer.Coverage.Gaps, s.minorGaps...)
			return show(cmd, o, answer, (*render.Page).Ports)
		},
	}
}
