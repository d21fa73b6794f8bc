package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/portdrift/portdrift/internal/cli/render"
	"github.com/portdrift/portdrift/internal/kube/manifest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func checkCommand(o *options) *cobra.Command {
	var files []string
	j := &judging{options: o}
	cmd := &cobra.Command{
		Use: "check -f FILE", Short: "Predict the port conflicts of manifests before applying them",
		Long: `Says on which nodes these manifests would stay Pending, fail to bind or capture someone's traffic.
It exits 1 if anything is blocked, and 3 if a node that matters could not be seen.`,
		Example: `portdrift check -f deploy/
helm template ingress ./chart | portdrift check -f - -n ingress
portdrift check -f app.yaml --from cluster.yaml --allow-gaps`,
		// Further arguments are files too, as the shell makes them of -f *.yaml.
		RunE: func(cmd *cobra.Command, more []string) error { return o.check(cmd, j, append(files, more...)) },
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "`file`, folder, or - for standard input; repeatable")
	j.addFlags(cmd.Flags())
	return cmd
}

func (o *options) check(cmd *cobra.Command, j *judging, files []string) error {
	if len(files) == 0 {
		return errors.New("check needs manifests: give -f with a file, a folder or -")
	}
	if err := o.claimStdin("-f"); err != nil && slices.Contains(files, "-") {
		return err
	}
	set, err := manifest.Read(files, cmd.InOrStdin(), manifest.Options{Namespace: o.objectNamespace(), Apply: true})
	if err != nil {
		return err
	}
	answer, err := j.judge(cmd, set)
	if err != nil {
		return err
	}
	for _, ref := range set.Unread {
		answer.Coverage.Gaps = append(answer.Coverage.Gaps, report.Gap{
			Source: port.SourceClaims, Reason: ref.String() + " uses host ports or the host network, and is of a kind that cannot be checked",
		})
	}
	if err := show(cmd, o, answer, (*render.Page).Check); err != nil {
		return err
	}
	if slices.ContainsFunc(answer.Results, func(r report.Result) bool { return r.Verdict == report.Blocked }) {
		return exitFound
	}
	// The scheduler may choose a node that was not seen, even where the others would do.
	return o.gapExit(len(set.Unread) > 0 || slices.ContainsFunc(answer.Results, func(r report.Result) bool {
		return r.Verdict == report.Unknown || slices.ContainsFunc(r.Nodes, func(n report.NodeVerdict) bool { return n.Verdict == report.Unknown })
	}))
}
