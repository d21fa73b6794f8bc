package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/cli/render"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// repeatedFlags choose the cluster, the caller and the objects. None of them holds a secret.
var repeatedFlags = []string{
	"namespace", "all-namespaces", "aggregator-namespace", "kubeconfig", "context", "cluster", "user", "server", "as", "as-uid", "as-group",
	"certificate-authority", "client-certificate", "client-key", "insecure-skip-tls-verify", "tls-server-name",
}

// covered is any answer.
type covered interface{ Covered() report.Coverage }

// offerInspection returns the command that reads the nodes whose agent an answer lacks, or "" if there is none. An unknown
// answer in JSON or YAML gets it as a fix.
func offerInspection[A query.Answer](cmd *cobra.Command, o *options, answer A) (A, string) {
	if o.inspect || o.local || len(o.from) > 0 || o.bypass == render.OwnNamespace || !canInspect(cmd) {
		return answer, ""
	}
	why, isWhy := covered(answer).(report.Why)
	selection, lacking := o.unseenNodes(answer.Covered(), why.Nodes)
	if !lacking {
		return answer, ""
	}
	command := inspectCommand(cmd, selection)
	if isWhy && why.Verdict == report.Unknown && o.output.structured() {
		why.Fixes = append(why.Fixes, "Read what was not seen through the API server: `"+command+"`.")
		answer, _ = covered(why).(A)
	}
	return answer, command
}

// unseenNodes returns the flags that select the nodes without an agent. Where some nodes were judged, only those count.
func (o *options) unseenNodes(coverage report.Coverage, judged []report.NodeVerdict) (flags []string, lacking bool) {
	isJudged := map[string]bool{}
	for _, verdict := range judged {
		isJudged[verdict.Node] = true
	}
	var nodes []string
	for _, gap := range coverage.Gaps {
		switch {
		case !wording.LacksAgent(gap):
		case gap.Node == "":
			return o.askedNodes(coverage, judged), true
		case len(nodes) < maxInspected && (len(judged) == 0 || isJudged[gap.Node]):
			nodes = append(nodes, gap.Node)
		}
	}
	return []string{"--node", strings.Join(nodes, ",")}, len(nodes) > 0
}

// askedNodes repeats the question's own selection, unless that is more than --inspect would read.
func (o *options) askedNodes(coverage report.Coverage, judged []report.NodeVerdict) (flags []string) {
	if len(o.nodes) > 0 {
		flags = []string{"--node", strings.Join(o.nodes, ",")}
	} else if coverage.Nodes > maxInspected && (len(judged) == 0 || len(judged) > maxInspected) {
		return []string{"--node", "NODE"}
	}
	if o.selector != "" {
		flags = append(flags, "-l", o.selector)
	}
	return flags
}

// inspectCommand is the command line again, for a shell, with --inspect and other nodes.
func inspectCommand(cmd *cobra.Command, selection []string) string {
	words := []string{cmd.CommandPath()}
	// A target that looks like a flag has to come last.
	target := text.Line(strings.Join(cmd.Flags().Args(), " "))
	last := len(target) > 1 && target[0] == '-'
	if target == "-" {
		words = append(words, target)
	} else if target != "" && !last {
		words = append(words, text.Quote(target))
	}
	for _, name := range repeatedFlags {
		words = append(words, repeatFlag(cmd.Flags().Lookup(name))...)
	}
	words = append(words, "--inspect")
	for at := 0; at < len(selection); at += 2 {
		words = append(words, selection[at], text.Quote(selection[at+1]))
	}
	if last {
		words = append(words, "--", text.Quote(target))
	} else if target == "-" {
		words = append(words, "# with the same log piped in")
	}
	return strings.Join(words, " ")
}

func repeatFlag(flag *pflag.Flag) (words []string) {
	// A server's URL may hold a password.
	if !flag.Changed || flag.Name == "server" && strings.Contains(flag.Value.String(), "@") {
		return nil
	}
	values := []string{flag.Value.String()}
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		values = list.GetSlice()
	}
	for _, value := range values {
		switch {
		case flag.NoOptDefVal != "":
			words = append(words, "--"+flag.Name+"="+value)
		case flag.Name == "namespace":
			words = append(words, "-n", text.Quote(value))
		default:
			words = append(words, "--"+flag.Name, text.Quote(value))
		}
	}
	return words
}
