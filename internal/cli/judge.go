package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

// judging is the flags of check that say against what, and how strictly, manifests are judged.
type judging struct {
	*options
	strict bool
}

func (j *judging) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&j.strict, "strict", false, "count a risk as blocked")
}

// judge gives one result for each workload and then for each Service, in their order.
func (j *judging) judge(cmd *cobra.Command, set object.Set) (report.Check, error) {
	s, err := j.open(cmd)
	if err != nil {
		return report.Check{}, err
	}
	q := query.Check{Scope: j.scope(), Workloads: set.Workloads, Services: set.Services, Strict: j.strict}
	answer, err := ask(cmd.Context(), s, query.Answerer.Check, q)
	answer.Coverage.Gaps = append(answer.Coverage.Gaps, s.minorGaps...)
	return answer, err
}
