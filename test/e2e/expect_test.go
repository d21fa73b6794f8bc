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
	// says are patterns for the summary and the fix.
	says []string
}

// onEveryNode is the same finding once for each node.
func (f finding) onEveryNode() (all []finding) {
	for _, f.node = range nodes {
		all = append(all, f)
	}
	return all
}

func (f finding) is(got *report.Finding) bool {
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

// findings lists those on the scene's ports that meet the condition, resolved ones included.
func (s *scene) findings(condition func(*report.Finding) bool) (found []*report.Finding, err error) {
	drift, err := latestDrift()
	for _, f := range drift.Findings {
		if slices.Contains(s.ports, f.Port) && (s.node == "" || s.node == f.Node) && condition(f) {
			found = append(found, f)
		}
	}
	return found, err
}

func isAlarm(f *report.Finding) bool { return f.Severity != report.Info }

// match pairs the wanted findings with the open ones. It fails if one is missing, or if there is
// another of warning or above.
func (s *scene) match(want []finding) ([]*report.Finding, error) {
	open, err := s.findings(func(f *report.Finding) bool { return !f.Resolved() })
	if err != nil {
		return nil, err
	}
	var matched []*report.Finding
	rest := slices.Clone(open)
	for _, f := range want {
		i := slices.IndexFunc(rest, f.is)
		if i < 0 {
			return nil, fmt.Errorf("no finding %+v among:\n%s", f, describeFindings(open))
		}
		matched = append(matched, rest[i])
		rest = slices.Delete(rest, i, i+1)
	}
	if slices.ContainsFunc(rest, isAlarm) {
		return nil, fmt.Errorf("findings beyond the %d wanted:\n%s", len(want), describeFindings(rest))
	}
	return matched, nil
}

func (s *scene) compare(want []finding) error {
	_, err := s.match(want)
	return err
}

// drift waits until the scene has exactly these findings, and returns them in the same order.
func (s *scene) drift(want ...finding) (got []*report.Finding) {
	s.t.Helper()
	eventually(s.t, "the findings", func() (err error) {
		got, err = s.match(want)
		return err
	})
	for i, f := range got {
		if f.ID == "" || f.Since.IsZero() || f.Summary == "" || isAlarm(f) && f.Fix == "" {
			s.t.Errorf("a finding lacks its id, time, summary or fix: %+v", f)
		}
		s.verify(mentions(f.Summary+"\n"+f.Fix, want[i].says...))
	}
	if len(got) > 0 {
		transcribe(s.t, portdrift("drift", "--node", got[0].Node))
		transcribe(s.t, portdrift("ports", fmt.Sprint(got[0].Port)))
	}
	return got
}

// steady wants exactly these findings for longer than any other would need to open.
func (s *scene) steady(want ...finding) {
	s.t.Helper()
	throughout(s.t, grace+3*time.Second, "no change in the findings", func() error { return s.compare(want) })
}

// verify fails the test on an error, and lets it go on.
func (s *scene) verify(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Error(err)
	}
}

// answer is what a test wants of why or check.
type answer struct {
	verdict report.Verdict
	// on is the answer for some of the nodes.
	on map[string]nodeAnswer
	// says are patterns for all of the answer's sentences.
	says []string
}

// nodeAnswer wants exactly the verdict, at least the cause, and exactly the holders if it has any.
type nodeAnswer struct {
	verdict report.Verdict
	cause   report.Cause
	holders []string
}

var free = answer{verdict: report.VerdictFree}

// blocked wants one cause and one holder, on one node or, if that is empty, on all.
func blocked(node string, cause report.Cause, holder string, says ...string) answer {
	want := answer{verdict: report.Blocked, on: map[string]nodeAnswer{}, says: says}
	for _, name := range nodes {
		if node == "" || node == name {
			want.on[name] = nodeAnswer{report.Blocked, cause, []string{holder}}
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
	for name, want := range a.on {
		i := slices.IndexFunc(got.Nodes, func(node report.NodeVerdict) bool { return node.Node == name })
		if i < 0 {
			return fmt.Errorf("no word of %s:\n%s", name, text)
		}
		node := got.Nodes[i]
		if node.Verdict != want.verdict || want.cause != "" && !slices.Contains(node.Causes, want.cause) ||
			want.holders != nil && !sameOwners(node.Holders, want.holders) {
			return fmt.Errorf("on %s: %s %s %s, want %v:\n%s", name, node.Verdict, node.Causes, stableNames(node.Holders), want, text)
		}
	}
	return mentions(text, a.says...)
}

// settle is the time that an answer gets to catch up with a state that is already staged.
const settle = 20 * time.Second

// answers runs the command until the check of its answer passes.
func (s *scene) answers(c call, check func() error) {
	s.t.Helper()
	if err := poll(settle, check); err != nil {
		s.t.Errorf("%s: %v", c, err)
	}
	transcribe(s.t, c)
}

// why asks about a port or an error line.
func (s *scene) why(want answer, args ...string) {
	s.t.Helper()
	s.explains(want, portdrift(append([]string{"why"}, args...)...))
}

// whyOf asks about an object of the scene, such as "ds/name".
func (s *scene) whyOf(want answer, object string) {
	s.t.Helper()
	s.why(want, object, "-n", s.namespace)
}

func (s *scene) explains(want answer, c call) {
	s.t.Helper()
	s.answers(c, func() error {
		got, err := askFor[report.Why](c, exitOK)
		if err != nil {
			return err
		}
		return want.compare(got.Answer)
	})
}

// check asks about a manifest before it is applied. The exit code must go with the verdict.
func (s *scene) check(want answer, object manifest) {
	s.t.Helper()
	c := call{args: []string{"check", "-f", "-"}, input: render(s.t, s.namespace, object)}
	code := map[report.Verdict]int{report.Blocked: exitFound, report.Unknown: exitGap}[want.verdict]
	name := object.GetObjectKind().GroupVersionKind().Kind + "/" + object.GetName()
	s.answers(c, func() error {
		got, err := askFor[report.Check](c, code)
		if len(got.Results) != 1 || got.Results[0].Object != name {
			return errors.Join(err, fmt.Errorf("want one result, for %s: %+v", name, got.Results))
		}
		return errors.Join(err, want.compare(got.Results[0].Answer))
	})
}

// ledgers wants exactly these entries for the port, each as "node ledger state owner".
func (s *scene) ledgers(number uint16, want ...string) {
	s.t.Helper()
	c := portdrift("ports", fmt.Sprint(number))
	slices.Sort(want)
	s.answers(c, func() error {
		ports, err := askFor[report.Ports](c, exitOK)
		var got []string
		for _, entry := range ports.Ports {
			got = append(got, fmt.Sprint(entry.Node, " ", entry.Ledger, " ", entry.State, " ", entry.Owner.Stable()))
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("entries %q, want %q", got, want)
		}
		return err
	})
}
