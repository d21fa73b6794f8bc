//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/portdrift/portdrift/internal/model/report"
)

// expectFreePorts wants exactly these ports from `portdrift free`.
func (s *scenario) expectFreePorts(want []uint16, args ...string) {
	s.t.Helper()
	c := portdrift(append([]string{"free"}, args...)...)
	s.pollCommand(c, func() error {
		answer, err := askFor[report.Free](c, exitOK)
		var got []uint16
		for _, free := range answer.Ports {
			got = append(got, free.Port)
		}
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("ports %v, want %v", got, want)
		}
		return err
	})
}

func TestFreeSkipsEveryLedger(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "free", 30030, 30031, 30032, 30033, 30034)
	s.startDaemon(node1, "listener", anyIPv4(30030))
	s.startDaemon(node2, "client", "-from", "30031", "-connect", nodeIP[node1]+":30030")
	s.apply(hostPortApp("web", node1, 30032).pod(), nodePortService("empty", 30033))
	s.leakForward(node2, 30034, "10.244.2.253")
	s.awaitResponse(node1, 30032, "web")

	s.expectFreePorts([]uint16{30035, 30036}, "30030-30036")
	s.expectFreePorts([]uint16{30031, 30034}, "30030-30034", "--node", node1)
	s.expectFreePorts([]uint16{30030, 30032}, "30030-30034", "-l", "kubernetes.io/hostname="+node2)
	s.expectFreePorts([]uint16{30030, 30031}, "30030-30036", "--protocol", "udp", "--count", "2")
}

func TestWatchFollowsAFinding(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "watch", 9030)
	watch := background(t, inRepo("bin/portdrift"), "drift", "--watch", "-o", "json")
	await := func(want report.ChangeKind) {
		eventually(t, "the watch to say "+string(want), func() error {
			// The lines that are not JSON come from standard error.
			for line := range strings.Lines(watch.output()) {
				var change report.Change
				if json.Unmarshal([]byte(line), &change) == nil && change.Kind == want &&
					undeclaredBind(node2, 9030, "passing.service").matches(change.Finding) {
					return nil
				}
			}
			return errors.New(watch.output())
		})
	}
	s.startDaemon(node2, "passing", anyIPv4(9030))
	await(report.Opened)
	lab(t, "stop-unit", node2, "passing")
	await(report.Resolved)
	s.expectWhy(answer{verdict: report.VerdictFree, patterns: []string{`passing\.service held TCP 0\.0\.0\.0:9030 until`}}, "9030")
	s.noError(mentions(kubectl(t, "logs", "-n", releaseNamespace, aggregatorPod(t).Name),
		`finding opened[^\n]*passing\.service`, `finding resolved[^\n]*passing\.service`))
}

func TestLocalRefusesAnotherNodesName(t *testing.T) {
	t.Parallel()
	local := func(name string) call {
		return portdriftOn(node1, "drift", "--local", "--kubeconfig", inLab("kubeconfig"), "--node", name)
	}
	_, err := local(node1).text(exitOK)
	must(t, err)
	_, code, err := local(node2).run()
	if code != exitNoReply || mentions(err.Error(), "which is the node node1 .* and not node2") != nil {
		t.Errorf("exit %d: %v", code, err)
	}
	unchecked, err := portdriftOn(node1, "why", "10250", "--local", "--node", node2, "-o", "json").text(exitOK)
	must(t, errors.Join(err, mentions(unchecked, "nothing shows that this machine, node1, is the node node2")))
}

func TestLocalWarnsAboutPodsThatAreNewerThanItsFile(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "dated", 8062, 8063)
	dump := filepath.Join(t.TempDir(), "cluster.json")
	must(t, os.WriteFile(dump, []byte(kubectl(t, "get", "nodes,pods", "-A", "-o", "json")), 0o644))
	s.apply(hostNetworkApp("bound", node1, 8062).pod(), hostPortApp("forwarded", node1, 8063).pod())
	for number, name := range map[int32]string{8062: "bound", 8063: "forwarded"} {
		s.awaitResponse(node1, number, name)
		why := portdriftOn(node1, "why", fmt.Sprint(number), "--local", "--from", dump)
		answer, err := askFor[report.Why](why, exitOK)
		s.noError(errors.Join(err, mentions(strings.Join(answer.Fixes, "\n"), "^First read the cluster's pods again")))
	}
}

func TestExpectedFindingIsLoweredWithoutARestart(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "expected", 9102, 9103)
	s.startDaemon(node1, "bacula-fd", anyIPv4(9102))
	s.startDaemon(node1, "intruder", anyIPv4(9103))
	accepted, other := undeclaredBind(node1, 9102, "bacula-fd.service"), undeclaredBind(node1, 9103, "intruder.service")
	s.awaitFindings(accepted, other)
	before := aggregatorPod(t)

	// Of the printed entries, only this one is kept: the rest are other tests' findings.
	printed, err := portdrift("drift", "-o", "expected").text(exitOK)
	must(t, err)
	var values struct {
		Expected []json.RawMessage `json:"expected"`
	}
	must(t, yaml.Unmarshal([]byte(printed), &values))
	values.Expected = slices.DeleteFunc(values.Expected, func(entry json.RawMessage) bool {
		return !strings.Contains(string(entry), "bacula-fd")
	})
	text, err := yaml.Marshal(values)
	file := filepath.Join(t.TempDir(), "values.yaml")
	must(t, errors.Join(err, os.WriteFile(file, text, 0o644)))
	ownRelease(t)
	must(t, installChart("--values", file))

	accepted.severity = report.Info
	s.awaitFindings(accepted, other)
	s.expectWhy(blocked(node1, report.CauseBind, "bacula-fd.service"), "9102")
	if after := aggregatorPod(t); containerID(after) != containerID(before) {
		t.Error("the aggregator was restarted")
	}
}
