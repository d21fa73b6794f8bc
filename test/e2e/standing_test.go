//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// The ports of the standing drift.
const (
	undeclaredPort = 9601 + iota
	conflictPort
	shadowedPort
	contestedPort
	healthyPort
	// sparePort is for what a fault stages by itself.
	sparePort
)

// standing is drift that lasts while faults come and go.
type standing struct {
	*scene
	// before are its findings, as they were before any fault.
	before []*report.Finding
	// home is the aggregator's node, and away is the other.
	home, away string
	// gone is a node whose drift has really ended.
	gone string
}

// Node labels, which let the pods onto a node in the right order.
const (
	furnished = "furnished"
	contested = "contested"
)

func stageStandingDrift(t *testing.T) *standing {
	s := &standing{scene: newScene(t, "standing", undeclaredPort, conflictPort, shadowedPort, contestedPort, healthyPort)}
	set := func(a app, label string) *appsv1.DaemonSet {
		set := a.daemonSet()
		set.Spec.Template.Spec.NodeSelector = map[string]string{label: "true"}
		return set
	}
	// One pod has three ports, because every pod costs time.
	web := hostPortApp("web", "", shadowedPort)
	web.ports = slices.Concat(web.ports, hostPorts(contestedPort), hostPorts(healthyPort))
	web.ports[1].ContainerPort, web.ports[2].ContainerPort = 8001, 8002
	s.apply(set(web, furnished), set(hostNetworkApp("gateway", "", conflictPort), furnished), set(hostPortApp("rival", "", contestedPort), contested))
	t.Cleanup(func() { kubectl(t, "label", "nodes", "--all", furnished+"-", contested+"-") })
	for _, node := range nodes {
		s.furnish(t, node)
	}
	s.before = s.drift(slices.Concat(
		undeclaredBind("", undeclaredPort, "legacy.service").onEveryNode(),
		witnessedConflict("", conflictPort, s.own("DaemonSet/gateway"), "legacy.service").onEveryNode(),
		finding{kind: report.ShadowedListener, severity: report.Critical, port: shadowedPort, subject: "legacy.service"}.onEveryNode(),
		schedulingConflict("", contestedPort, s.own("DaemonSet/rival"), s.own("DaemonSet/web")).onEveryNode(),
	)...)
	return s
}

// furnish stages the node's share of the drift.
func (s *standing) furnish(t *testing.T, node string) {
	here := s.within(t)
	here.daemon(node, "legacy", anyIPv4(undeclaredPort), anyIPv4(conflictPort), anyIPv4(shadowedPort))
	s.units = here.units
	kubectl(t, "label", "node", node, furnished+"=true")
	here.served(node, shadowedPort, "web")
	kubectl(t, "label", "node", node, contested+"=true")
}

// within is the scene, for use in a subtest.
func (s *standing) within(t *testing.T) *scene {
	here := *s.scene
	here.t = t
	return &here
}

func (s *standing) isKnown(f *report.Finding) bool {
	return slices.ContainsFunc(s.before, func(before *report.Finding) bool { return before.ID == f.ID })
}

func openAs(before *report.Finding) func(*report.Finding) bool {
	same := finding{
		kind: before.Kind, severity: before.Severity, node: before.Node, port: before.Port,
		subject: before.Subject.Stable(), holders: stableNames(before.Holders),
	}
	return func(f *report.Finding) bool { return f.ID == before.ID && !f.Resolved() && same.is(f) }
}

// restored fails unless all is seen, and the findings are those of before, under the same ids.
func (s *standing) restored() error {
	open, err := s.findings(func(f *report.Finding) bool { return isAlarm(f) && !f.Resolved() })
	for _, before := range s.before {
		if len(open) != len(s.before) || !slices.ContainsFunc(open, openAs(before)) {
			return errors.Join(err, fmt.Errorf("the findings were:\n%sand are:\n%s", describeFindings(s.before), describeFindings(open)))
		}
	}
	return fullCoverage()
}

// guard asks questions all through a fault, and fails the test on any false answer. The function
// that it returns waits for the recovery, and ends the questions.
func (s *standing) guard(t *testing.T, command func(...string) call) (recovered func()) {
	start := time.Now()
	ctx, stop := context.WithCancel(t.Context())
	var asking sync.WaitGroup
	asking.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			if err := errors.Join(s.honestDrift(command, start), s.honestWhy(command)); err != nil {
				t.Errorf("%s into the fault: %v", time.Since(start).Round(time.Second), err)
				return
			}
		}
	})
	return func() {
		defer asking.Wait()
		defer stop()
		eventually(t, "the findings of before", s.restored)
	}
}

// honestDrift fails on a finding that is new or resolved, and on one that is missing with nothing
// to say why. Giving no answer is honest.
func (s *standing) honestDrift(command func(...string) call, start time.Time) error {
	drift, code, err := ask[report.Drift](command("drift", "--since", "1h"))
	if code != exitOK || err != nil {
		return unlessNoReply(code, err)
	}
	for _, f := range drift.Findings {
		switch {
		case f.Port == sparePort, f.Resolved() && f.ResolvedAt.Before(start):
		case f.Node == s.gone && f.Kind == report.UndeclaredBind:
			// On a node that is staged anew, the daemon comes before the pods.
		case !s.isKnown(f):
			return errors.New("a false finding:\n" + describeFindings([]*report.Finding{f}))
		case f.Resolved() && f.Node != s.gone:
			return errors.New("resolved, though its cause is still there:\n" + describeFindings([]*report.Finding{f}))
		}
	}
	if len(drift.Coverage.Gaps) > 0 || time.Since(drift.Coverage.Since) < 2*grace {
		return nil
	}
	for _, before := range s.before {
		if before.Node != s.gone && !slices.ContainsFunc(drift.Findings, openAs(before)) {
			return errors.New("missing, with no gap in the coverage:\n" + describeFindings([]*report.Finding{before}))
		}
	}
	return nil
}

// honestWhy fails if a port that only a socket holds is called free.
func (s *standing) honestWhy(command func(...string) call) error {
	why, code, err := ask[report.Why](command("why", fmt.Sprint(undeclaredPort)))
	for _, node := range why.Nodes {
		if node.Verdict == report.VerdictFree && node.Node != s.gone {
			return fmt.Errorf("a held port is called free: %+v", why)
		}
	}
	return unlessNoReply(code, err)
}

func unlessNoReply(code int, err error) error {
	if code == exitNoReply {
		return nil
	}
	return err
}

func (s *standing) answersWithoutAggregator(t *testing.T) {
	here := s.within(t)
	drift, err := askFor[report.Drift](portdrift("drift", "--fail-on", "critical"), exitFound)
	here.verify(err)
	transcribe(t, portdrift("drift"))
	if !drift.Coverage.Lacks(port.SourceAgent) || drift.Coverage.Reporting != 0 {
		t.Errorf("coverage is %+v, want a gap for the agents", drift.Coverage)
	}
	for _, before := range s.before {
		if found := slices.ContainsFunc(drift.Findings, openAs(before)); found != (before.Kind == report.SchedulingConflict) {
			t.Errorf("want only what the claims show, got:\n%s", describeFindings(drift.Findings))
			break
		}
	}
	web := s.own("DaemonSet/web")
	here.ledgers(healthyPort, "node1 claim unknown "+web, "node2 claim unknown "+web)
	here.whyOf(blocked("", report.CauseScheduling, web), "ds/rival")
	here.why(answer{verdict: report.Unknown}, fmt.Sprint(undeclaredPort))
	here.check(blocked("", report.CauseScheduling, web), hostPortApp("newcomer", "", healthyPort).daemonSet())
	here.check(answer{verdict: report.Unknown}, hostNetworkApp("newcomer", "", undeclaredPort).daemonSet())
	_, err = portdrift("free", fmt.Sprint(undeclaredPort)).text(exitGap)
	here.verify(err)
}
