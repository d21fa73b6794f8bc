//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/report"
)

// neverWarned fails if the scenario's ports have a warning or worse, open or resolved.
func (s *scenario) neverWarned() error {
	warnings, err := s.findings(isWarningOrWorse)
	if len(warnings) > 0 {
		return errors.New(describeFindings(warnings))
	}
	return err
}

func TestSlowRolloutOnEveryNode(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "slow-rollout", 8721)
	web := hostPortApp("web", "", 8721)
	web.readyAfter = 2 * grace
	rolledOut := func() {
		kubectl(t, "rollout", "status", "deploy/web", "-n", s.namespace, "--timeout", waitTimeout.String())
	}
	s.apply(web.rolling(2, 1, 1))
	rolledOut()
	s.apply(web.with("-drain=1ms").rolling(2, 1, 1))
	s.awaitUnschedulable("web", noFreePorts)
	s.expectWhyObject(answer{verdict: report.Blocked, patterns: []string{"rollout is making progress"}}, "deploy/web")
	rolledOut()
	s.noError(s.neverWarned())

	// These pods never get ready, and the Deployment gives up sooner than by default.
	stuck := web.with("-delay=1h").rolling(2, 1, 1)
	stuck.Spec.ProgressDeadlineSeconds = new(int32(10))
	s.apply(stuck)
	kubectl(t, "wait", "--for=condition=Progressing=false", "deploy/web", "-n", s.namespace, "--timeout", waitTimeout.String())
	s.awaitFindings(finding{kind: drift.SchedulingConflict, severity: report.Critical, port: 8721, subject: s.qualify("Deployment/web")}.onEveryNode()...)
}

func TestFallingBackToAnyPortRaisesNoWarning(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "fallback", 8731)
	s.apply(hostNetworkApp("holder", node1, 8731).pod())
	s.awaitResponse(node1, 8731, "holder")
	s.apply(hostNetworkApp("flexible", node1, 8731).undeclared().with("-fallback").pod())
	eventually(t, "the server to listen elsewhere", func() error {
		ports, err := askFor[report.Ports](portdrift("ports", "-n", s.namespace), exitOK)
		for _, entry := range ports.Ports {
			if entry.Owner.Name == "flexible" {
				s.ports = append(s.ports, entry.Port)
				return nil
			}
		}
		return errors.Join(err, errors.New("it has no socket"))
	})
	s.awaitResponse(node1, int32(s.ports[1]), "flexible")
	s.awaitRunning("flexible", node1)
	s.noError(mentions(kubectl(t, "logs", "-n", s.namespace, "flexible"), addressInUse))
	consistently(t, grace+3*time.Second, "no warning", s.neverWarned)
	s.expectWhyObject(free, "pod/flexible")
}

func TestFailedJobPassesIntoHistory(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "failed-job", 8741)
	s.apply(hostNetworkApp("holder", node2, 8741).pod())
	s.awaitResponse(node2, 8741, "holder")
	s.apply(hostNetworkApp("migrate", node2, 8741).undeclared().job())
	s.awaitCrash("migrate", node2, addressInUse)
	conflict := finding{kind: drift.BindConflict, severity: report.Critical, node: node2, port: 8741, subject: s.qualify("Job/migrate")}
	s.awaitFindings(conflict)
	s.awaitFindings()
	if history, err := s.findings(conflict.matches); len(history) != 1 || !history[0].Resolved() {
		t.Errorf("history has %s%v", describeFindings(history), err)
	}
	s.expectWhyObject(blocked(node2, report.CauseBind, s.qualify("Pod/holder")), "job/migrate")
}

func TestMediaServerIsOneFinding(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "media")
	s.apply(app{name: "rtp", node: node2, hostNetwork: true, args: []string{"-media", "20000-24999 2000 100"}}.daemonSet())
	s.awaitRunning("rtp", node2)
	warnings := func() ([]*report.Finding, error) {
		answer, err := askFor[report.Drift](portdrift("drift", "--since", "1h", "-n", s.namespace), exitOK)
		return answer.Findings, err
	}
	one := func() error {
		found, err := warnings()
		if len(found) != 1 || found[0].Range == nil || found[0].Range.Count < 1990 || found[0].Range.From > 20100 || found[0].Resolved() {
			return errors.Join(err, errors.New("the findings are:\n"+describeFindings(found)))
		}
		events, err := s.events()
		if len(events) != 1 {
			return errors.Join(err, fmt.Errorf("there are %d Events", len(events)))
		}
		return nil
	}
	eventually(t, "one finding with one Event", one)
	consistently(t, grace, "one finding with one Event", one)
	saveTranscript(t, portdrift("drift", "-n", s.namespace))
	entry, err := portdrift("drift", "-n", s.namespace, "-o", "expected").text(exitOK)
	s.noError(errors.Join(err, mentions(entry, `ports: \[20000-25000\]`)))

	kubectl(t, "delete", "daemonset", "rtp", "-n", s.namespace)
	eventually(t, "the finding to resolve", func() error {
		found, err := warnings()
		if len(found) != 1 || !found[0].Resolved() {
			return errors.Join(err, errors.New(describeFindings(found)))
		}
		return nil
	})
}
