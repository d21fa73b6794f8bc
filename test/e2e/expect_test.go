//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// finding is what a test wants of one finding. Owners are written as Owner.Stable gives them.
// Fields left empty may be anything, except that the protocol is then TCP.
type finding struct {
	kind       report.Kind
	severity   report.Severity
	confidence report.Confidence
	node       string
	protocol   port.Protocol
	address    string
	port       uint16
	subject    string
	holders    []string
	// patterns must match the summary or the fix.
	patterns []string
}

// onEveryNode is the same finding once for each node.
func (f finding) onEveryNode() (all []finding) {
	for _, node := range nodes {
		f.node = node
		all = append(all, f)
	}
	return all
}

func (f finding) matches(got *report.Finding) bool {
	return f.kind == got.Kind && f.severity == got.Severity && f.node == got.Node && f.port == got.Port &&
		(f.protocol == got.Protocol || f.protocol == "" && got.Protocol == port.TCP) &&
		(f.confidence == "" || f.confidence == got.Confidence) &&
		(f.address == "" || f.address == got.Address) &&
		(f.subject == "" || f.subject == got.Subject.Stable()) &&
		(f.holders == nil || sameOwners(got.Holders, f.holders))
}

func sameOwners(got []report.Owner, want []string) bool {
	return slices.Equal(stableNames(got), slices.Sorted(slices.Values(want)))
}

func stableNames(owners []report.Owner) (names []string) {
	for _, owner := range owners {
		names = append(names, owner.Stable())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func describeFindings(findings []*report.Finding) string {
	var text strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&text, "  %s %s (%s) on %s %s %s, subject %s, holders %s, resolved %t: %s\n", f.Severity, f.Kind, f.Confidence,
			f.Node, f.Address, f.Key(), f.Subject.Stable(), stableNames(f.Holders), f.Resolved(), f.Summary)
	}
	return text.String()
}

// findings lists those on the scenario's ports that meet the condition, resolved ones included.
func (s *scenario) findings(condition func(*report.Finding) bool) (found []*report.Finding, err error) {
	drift, err := latestDrift()
	for _, f := range drift.Findings {
		if slices.Contains(s.ports, f.Port) && (s.node == "" || s.node == f.Node) && condition(f) {
			found = append(found, f)
		}
	}
	return found, err
}

func isWarningOrWorse(f *report.Finding) bool { return f.Severity != report.Info }

// matchFindings pairs the wanted findings with the open ones. It fails if one is missing, or if there is
// another of warning or above.
func (s *scenario) matchFindings(want []finding) ([]*report.Finding, error) {
	open, err := s.findings(func(f *report.Finding) bool { return !f.Resolved() })
	if err != nil {
		return nil, err
	}
	var matched []*report.Finding
	rest := slices.Clone(open)
	for _, f := range want {
		i := slices.IndexFunc(rest, f.matches)
		if i < 0 {
			return nil, fmt.Errorf("no finding %+v among:\n%s", f, describeFindings(open))
		}
		matched = append(matched, rest[i])
		rest = slices.Delete(rest, i, i+1)
	}
	if slices.ContainsFunc(rest, isWarningOrWorse) {
		return nil, fmt.Errorf("findings beyond the %d wanted:\n%s", len(want), describeFindings(rest))
	}
	return matched, nil
}

func (s *scenario) hasFindings(want []finding) error {
	_, err := s.matchFindings(want)
	return err
}

// awaitFindings waits until the scenario has exactly these findings, and returns them in the same order.
func (s *scenario) awaitFindings(want ...finding) (got []*report.Finding) {
	s.t.Helper()
	eventually(s.t, "the findings", func() (err error) {
		got, err = s.matchFindings(want)
		return err
	})
	for i, f := range got {
		if f.ID == "" || f.Since.IsZero() || f.Summary == "" || isWarningOrWorse(f) && f.Fix == "" {
			s.t.Errorf("a finding lacks its id, time, summary or fix: %+v", f)
		}
		s.noError(mentions(f.Summary+"\n"+f.Fix, want[i].patterns...))
	}
	if len(got) > 0 {
		saveTranscript(s.t, portdrift("drift", "--node", got[0].Node))
		saveTranscript(s.t, portdrift("ports", fmt.Sprint(got[0].Port)))
	}
	return got
}

// expectStableFindings wants exactly these findings for longer than the grace period, in which any other
// finding would open.
func (s *scenario) expectStableFindings(want ...finding) {
	s.t.Helper()
	consistently(s.t, grace+3*time.Second, "no change in the findings", func() error { return s.hasFindings(want) })
}

// noError fails the test on an error, and lets it go on.
func (s *scenario) noError(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Error(err)
	}
}

// answer is what a test wants of why or check.
type answer struct {
	verdict report.Verdict
	// byNode is the answer for some of the nodes.
	byNode map[string]nodeAnswer
	// patterns must match somewhere in the answer's text.
	patterns []string
	// path, if it has a node, is wanted among that node's paths.
	path pathAnswer
	// noFix wants no fix at all.
	noFix bool
}

// nodeAnswer wants exactly the verdict, at least the cause, and exactly the holders if it has any.
type nodeAnswer struct {
	verdict report.Verdict
	cause   report.Cause
	holders []string
}

var free = answer{verdict: report.VerdictFree}

// blocked wants one cause and one holder, on one node or, if that is empty, on all.
func blocked(node string, cause report.Cause, holder string, patterns ...string) answer {
	want := answer{verdict: report.Blocked, byNode: map[string]nodeAnswer{}, patterns: patterns}
	for _, name := range nodes {
		if node == "" || node == name {
			want.byNode[name] = nodeAnswer{report.Blocked, cause, []string{holder}}
		}
	}
	return want
}

func (a answer) compare(got report.Answer) error {
	sentences := slices.Concat([]string{got.Summary}, got.Notes, got.Fixes)
	for _, node := range got.Nodes {
		sentences = append(sentences, node.Reasons...)
	}
	text := strings.Join(sentences, "\n")
	if got.Verdict != a.verdict {
		return fmt.Errorf("verdict %s, want %s:\n%s", got.Verdict, a.verdict, text)
	}
	for name, want := range a.byNode {
		i := slices.IndexFunc(got.Nodes, func(node report.NodeVerdict) bool { return node.Node == name })
		if i < 0 {
			return fmt.Errorf("no verdict for %s:\n%s", name, text)
		}
		node := got.Nodes[i]
		if node.Verdict != want.verdict || want.cause != "" && !slices.Contains(node.Causes, want.cause) ||
			want.holders != nil && !sameOwners(node.Holders, want.holders) {
			return fmt.Errorf("on %s: %s %s %s, want %v:\n%s", name, node.Verdict, node.Causes,
				stableNames(node.Holders), want, text)
		}
	}
	if a.noFix && len(got.Fixes) > 0 {
		return fmt.Errorf("want no fix:\n%s", text)
	}
	return errors.Join(a.path.compare(got), mentions(text, a.patterns...))
}

// answerTimeout is how long an answer may lag behind a state that is already set up.
const answerTimeout = 20 * time.Second

// pollCommand runs the command until the check of its answer passes.
func (s *scenario) pollCommand(c call, check func() error) {
	s.t.Helper()
	if err := poll(answerTimeout, check); err != nil {
		s.t.Errorf("%s: %v", c, err)
	}
	saveTranscript(s.t, c)
}

// expectWhy asks about a port or an error line.
func (s *scenario) expectWhy(want answer, args ...string) report.Answer {
	s.t.Helper()
	return s.expectWhyCall(want, portdrift(append([]string{"why"}, args...)...))
}

// expectWhyObject asks about an object of the scenario, such as "ds/name".
func (s *scenario) expectWhyObject(want answer, object string) report.Answer {
	s.t.Helper()
	return s.expectWhy(want, object, "-n", s.namespace)
}

func (s *scenario) expectWhyCall(want answer, c call) report.Answer {
	s.t.Helper()
	var got report.Why
	s.pollCommand(c, func() (err error) {
		if got, err = askFor[report.Why](c, exitOK); err != nil {
			return err
		}
		return want.compare(got.Answer)
	})
	return got.Answer
}

// expectCheck asks about a manifest before it is applied. The exit code must go with the verdict.
func (s *scenario) expectCheck(want answer, object manifest, flags ...string) {
	s.t.Helper()
	c := call{args: append([]string{"check", "-f", "-"}, flags...), input: render(s.t, s.namespace, object)}
	code := map[report.Verdict]int{report.Blocked: exitFound, report.Unknown: exitGap}[want.verdict]
	name := object.GetObjectKind().GroupVersionKind().Kind + "/" + object.GetName()
	s.pollCommand(c, func() error {
		got, err := askFor[report.Check](c, code)
		if len(got.Results) != 1 || got.Results[0].Object != name {
			return errors.Join(err, fmt.Errorf("want one result, for %s: %+v", name, got.Results))
		}
		return errors.Join(err, want.compare(got.Results[0].Answer))
	})
}

// expectRisk wants a manifest to pass with a risk at the head of its summary, and the answer from a strict check.
func (s *scenario) expectRisk(strict answer, object manifest) {
	s.t.Helper()
	s.expectCheck(answer{verdict: report.VerdictFree, patterns: append([]string{`\ARisk: `}, strict.patterns...)}, object)
	s.expectCheck(strict, object, "--strict")
}

// expectPorts wants exactly these entries for the port, each as "node ledger state owner".
func (s *scenario) expectPorts(number uint16, want ...string) {
	s.t.Helper()
	c := portdrift("ports", fmt.Sprint(number))
	slices.Sort(want)
	s.pollCommand(c, func() error {
		ports, err := askFor[report.Ports](c, exitOK)
		var got []string
		for _, entry := range ports.Ports {
			got = append(got, fmt.Sprint(entry.Node, " ", entry.Ledger, " ", entry.State, " ", entry.Owner.Stable()))
		}
		slices.Sort(got)
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("entries %q, want %q", got, want)
		}
		return err
	})
}
