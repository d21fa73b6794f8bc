//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/report"
)

// pathAnswer wants a path with that result, on which a step of that kind has the same result.
type pathAnswer struct {
	node   string
	result report.PathResult
	step   report.StepKind
}

func (want pathAnswer) compare(got report.Answer) error {
	if want.node == "" {
		return nil
	}
	var paths []report.Path
	for _, node := range got.Nodes {
		if node.Node == want.node {
			paths = node.Paths
		}
	}
	decides := func(s report.Step) bool { return s.Kind == want.step && s.Result == want.result }
	if !slices.ContainsFunc(paths, func(p report.Path) bool { return p.Result == want.result && slices.ContainsFunc(p.Steps, decides) }) {
		return fmt.Errorf("no path %+v among %+v:\n%s", want, paths, got.Summary)
	}
	return mentions(got.NotExamined, "cloud firewalls", "network policy")
}

// lost wants the node to be blocked for the cause, with a path that ends at the step.
func lost(node string, cause report.Cause, step report.StepKind, patterns ...string) answer {
	return answer{
		verdict: report.Blocked, byNode: map[string]nodeAnswer{node: {verdict: report.Blocked, cause: cause}},
		path: pathAnswer{node, report.Lost, step}, patterns: patterns,
	}
}

// inUse is the answer about a port that its rightful owner serves.
func inUse(node string, step report.StepKind, patterns ...string) answer {
	return answer{
		verdict: report.Blocked, noFix: true, path: pathAnswer{node, report.Delivered, step},
		patterns: append(patterns, "^In use on "+node),
	}
}

// delivered is the answer about a pod or Service that gets its traffic.
func delivered(node string, step report.StepKind) answer {
	return answer{verdict: report.VerdictFree, noFix: true, path: pathAnswer{node, report.Delivered, step}}
}

// expectWhyPort asks about a port of the node whose path is wanted.
func (s *scenario) expectWhyPort(want answer, number int32) report.Answer {
	s.t.Helper()
	return s.expectWhy(want, fmt.Sprint(number), "--node", want.path.node)
}

// expectWhyLocal asks on the node whose path is wanted, with no cluster.
func (s *scenario) expectWhyLocal(want answer, number int32) report.Answer {
	s.t.Helper()
	c := portdriftOn(want.path.node, "why", fmt.Sprint(number), "--local")
	c.wrapper = append(c.wrapper, "env", "-u", "KUBECONFIG", "HOME=/nonexistent")
	if want.path.node == vm {
		c.program = commandOnMachine
	}
	return s.expectWhyCall(want, c)
}

// expectWhyPortAndLocal wants the same diagnosis and the same commands from the cluster and from the node alone.
func (s *scenario) expectWhyPortAndLocal(want answer, number int32) report.Answer {
	s.t.Helper()
	got := s.expectWhyPort(want, number)
	s.expectSameCommands(got, s.expectWhyLocal(want, number))
	return got
}

func (s *scenario) expectSameCommands(a, b report.Answer) {
	s.t.Helper()
	if !slices.Equal(commandsIn(a), commandsIn(b)) {
		s.t.Errorf("the fixes differ:\n%s\n%s", a.Fixes, b.Fixes)
	}
}

// expectOnlyRulesBlamed wants the victim of a rule not to be among the holders.
func (s *scenario) expectOnlyRulesBlamed(got report.Answer) {
	s.t.Helper()
	var holders []report.Owner
	for _, node := range got.Nodes {
		holders = append(holders, node.Holders...)
	}
	if len(holders) == 0 || slices.ContainsFunc(holders, func(o report.Owner) bool { return o.Kind != report.OwnerRule }) {
		s.t.Errorf("the holders are %s, want only rules", stableNames(holders))
	}
}

var quotedCommand = regexp.MustCompile("`([^`]+)`")

func commandsIn(got report.Answer) (commands []string) {
	for _, match := range quotedCommand.FindAllStringSubmatch(strings.Join(got.Fixes, "\n"), -1) {
		commands = append(commands, match[1])
	}
	return commands
}

// commandsOf returns the commands of an answer's fix, and ends the test unless it is one fix that has some.
func (s *scenario) commandsOf(got report.Answer) []string {
	s.t.Helper()
	commands := commandsIn(got)
	if len(got.Fixes) != 1 || len(commands) == 0 {
		s.t.Fatalf("want one fix with a command: %q", got.Fixes)
	}
	return commands
}

// parseAnswer returns what a pattern's group matches in an answer's summary or fixes.
func (s *scenario) parseAnswer(got report.Answer, pattern string) string {
	s.t.Helper()
	text := got.Summary + "\n" + strings.Join(got.Fixes, "\n")
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		s.t.Fatalf("no %q in: %s", pattern, text)
	}
	return match[1]
}
