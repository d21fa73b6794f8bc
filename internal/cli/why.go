package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/portdrift/portdrift/internal/cli/render"
	"github.com/portdrift/portdrift/internal/cli/target"
	"github.com/portdrift/portdrift/internal/model/query"
)

func whyCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use: "why TARGET", Short: "Say why a port cannot be bound or reached, or a pod cannot be placed",
		Long: `Says why a port cannot be bound, at which step its traffic is lost, or why a pod cannot be placed.

TARGET is one of:
  a port or address   53, 53/udp, 169.254.25.10:53, [::1]:53
  an object           pod/NAME, ds/NAME, deploy/NAME, sts/NAME, job/NAME, svc/NAME
  an error line       a bind error or a FailedScheduling message, in quotes
  -                   a log on standard input`,
		Example: `portdrift why 53/udp --node node1
portdrift why ds/node-exporter -n monitoring
portdrift why 'listen tcp :9100: bind: address already in use'
kubectl logs --previous web-0 | portdrift why -`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			subject, err := o.target(cmd, strings.Join(args, " "))
			if err != nil {
				return err
			}
			if len(subject.Binds) == 0 && o.offline() && len(o.from) == 0 {
				return errors.New("--local alone knows no pods: add --kubeconfig or --from")
			}
			s, err := o.open(cmd)
			if err != nil {
				return err
			}
			defer s.close()
			q := query.Why{Scope: o.scope(), Pasted: subject.Pasted, Denied: subject.Denied, Object: subject.Object, Scheduling: subject.Scheduling}
			for _, bind := range subject.Binds {
				q.Places = append(q.Places, query.PlaceOf(bind))
			}
			var noTemplate error
			if q.Object.Name != "" {
				q.Object.Namespace = o.objectNamespace()
				q.Workload, noTemplate = s.template(cmd.Context(), q.Object)
			}
			answer, err := ask(cmd.Context(), s, query.Answerer.Why, q)
			if err != nil {
				return err
			}
			if noTemplate != nil {
				answer.Notes = append(answer.Notes, "Only its pods were judged, and not its template: "+noTemplate.Error()+".")
			}
			answer.Coverage.Gaps = append(answer.Coverage.Gaps, s.minorGaps...)
			return show(cmd, o, answer, (*render.Page).Why)
		},
	}
}

func (o *options) target(cmd *cobra.Command, argument string) (target.Target, error) {
	if argument != "-" {
		return target.Parse(argument)
	}
	if err := o.claimStdin("why -"); err != nil {
		return target.Target{}, err
	}
	return target.ParseLog(cmd.InOrStdin())
}
