//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

var backticked = regexp.MustCompile("`([^`]+)`")

// reboot cuts a node's power, and returns once its agent runs again.
func reboot(t *testing.T, node string, whileOff func()) {
	t.Helper()
	before := containerID(agentPod(t, node))
	lab(t, "stop", node)
	whileOff()
	lab(t, "start", node)
	awaitPod(t, releaseNamespace, agentLabels, node, func(pod *corev1.Pod) bool { return isReady(pod) && containerID(pod) != before })
}

// keepAggregatorOff moves the aggregator to another node.
func keepAggregatorOff(t *testing.T, node string) {
	t.Helper()
	if pod := aggregatorPod(t); pod.Spec.NodeName == node {
		kubectl(t, "cordon", node)
		defer kubectl(t, "uncordon", node)
		kubectl(t, "delete", "pod", "-n", releaseNamespace, pod.Name)
		must(t, awaitRelease())
	}
}

func TestRebootWithASlowCNI(t *testing.T) {
	keepAggregatorOff(t, node2)
	start := time.Now()
	s := newScenario(t, "slow-cni", 8701)
	s.apply(hostPortApp("ingress", node2, 8701).daemonSet())
	pod := s.awaitRunning("ingress", node2)

	// The runtime takes the first file, and has no network while it cannot read that.
	broken := inLab(node2 + "/etc/cni/net.d/00-starting.conflist")
	t.Cleanup(func() { _ = os.Remove(broken) })
	reboot(t, node2, func() { must(t, os.WriteFile(broken, []byte("{"), 0o644)) })
	awaitPod(t, s.namespace, "app=ingress", node2, func(now *corev1.Pod) bool {
		return now.Status.Phase == corev1.PodRunning && podCondition(now, corev1.PodReadyToStartContainers).Status == corev1.ConditionFalse
	})
	eventually(t, "the node to be seen", fullCoverage)
	s.expectPorts(8701, "node2 claim unmet "+s.qualify("DaemonSet/ingress"))
	consistently(t, grace+3*time.Second, "no warning", func() error { return noWarningSince(start) })
	s.expectWhyObject(answer{verdict: report.NotPorts, patterns: []string{"no sandbox"}}, "pod/"+pod.Name)

	must(t, os.Remove(broken))
	s.awaitResponse(node2, 8701, "ingress")
	s.noError(noWarningSince(start))
}

func TestFailedBindsFromBeforeTheAgent(t *testing.T) {
	s := newScenario(t, "earlier", 8711, 8712)
	s.startDaemon(node1, "early-holder", anyIPv4(8711), anyIPv4(8712))
	s.apply(hostNetworkApp("runs-on", node1, 8711).undeclared().with("-run-on").pod(), hostNetworkApp("once", node1, 8712).undeclared().job())
	s.apply(withSidecar(app{name: "shared", node: node1, args: []string{"-run-on", anyIPv4(8713)}, ports: containerPorts(8714), readyAfter: time.Second}, 8713))
	s.awaitCrash("once", node1, addressInUse)
	eventually(t, "the server to log its failure", func() error {
		log, err := execute("kubectl", "logs", "-n", s.namespace, "runs-on")
		return errors.Join(err, mentions(log, addressInUse, fixtureReady))
	})
	conflict := finding{kind: drift.BindConflict, severity: report.Critical, node: node1, port: 8711, holders: []string{"early-holder.service"}}
	s.ports = []uint16{8711}
	opened := s.awaitFindings(conflict)[0]

	kubectl(t, "delete", "pod", "-n", releaseNamespace, agentPod(t, node1).Name)
	must(t, awaitRelease())
	s.expectStableFindings(conflict)
	if now := s.awaitFindings(conflict)[0]; !now.Since.Equal(opened.Since) {
		t.Errorf("the conflict began at %s, and after the agent's restart at %s", opened.Since, now.Since)
	}
	for _, object := range []string{"pod/runs-on", "job/once"} {
		s.expectWhyObject(blocked(node1, report.CauseBind, "early-holder.service"), object)
	}

	// An upgrade may leave neither the agent nor the aggregator to tell the other.
	stored := func() string {
		return kubectl(t, "get", "-n", releaseNamespace, "configmap/portdrift-failed-binds", "-o", "jsonpath={.data}")
	}
	eventually(t, "the failed bind to be stored", func() error { return mentions(stored(), "8711") })
	restartBoth(t, func() {})
	s.awaitFindings(conflict)
	t.Cleanup(func() { must(t, installChart()) })
	must(t, installChart("--set", "logLevel=debug"))
	s.awaitFindings(conflict)

	restartBoth(t, func() {
		kubectl(t, "patch", "-n", releaseNamespace, "configmap/portdrift-failed-binds", "--type=merge", "-p", `{"data": null}`)
	})
	kubectl(t, "create", "rolebinding", "no-logs", "-n", releaseNamespace, "--role=portdrift-query", "--user=no-logs")
	t.Cleanup(func() { kubectl(t, "delete", "rolebinding", "no-logs", "-n", releaseNamespace) })
	for _, object := range []string{"pod/runs-on", "job/once"} {
		s.followLogFix(object)
	}
	s.expectWhyObject(blocked(node1, report.CauseBind, s.qualify("Pod/shared"), "container proxy holds", "taken from the container's log"), "pod/shared")
}

// restartBoth replaces the agent of node1 while there is no aggregator.
func restartBoth(t *testing.T, meanwhile func()) {
	t.Helper()
	kubectl(t, "scale", "-n", releaseNamespace, "deployment/portdrift-aggregator", "--replicas=0")
	kubectl(t, "wait", "-n", releaseNamespace, "--for=delete", "pod", "-l", aggregatorLabels)
	kubectl(t, "delete", "pod", "-n", releaseNamespace, agentPod(t, node1).Name)
	meanwhile()
	kubectl(t, "scale", "-n", releaseNamespace, "deployment/portdrift-aggregator", "--replicas=1")
	must(t, awaitRelease())
}

// followLogFix wants the holder from the pod's log. Someone who may not read that gets an unknown with its gap, whose fix
// leads to the holder too.
func (s *scenario) followLogFix(object string) {
	s.t.Helper()
	s.expectWhyObject(blocked(node1, report.CauseBind, "early-holder.service", "taken from the container's log"), object)
	why, err := askFor[report.Why](portdrift("why", object, "-n", s.namespace, "--as=no-logs"), exitOK)
	unread := answer{verdict: report.Unknown, patterns: []string{"before the agent started", "could not be read.*pods/log"}}
	must(s.t, errors.Join(err, unread.compare(why.Answer)))
	if !why.Coverage.Lacks(port.SourceBinds) {
		s.t.Errorf("%s has no gap in the binds: %+v", object, why.Coverage)
	}
	command := backticked.FindStringSubmatch(why.Fixes[0])[1]
	output := run(s.t, "sh", "-c", fmt.Sprintf("PATH=%s:$PATH; %s", inRepo("bin"), command))
	s.noError(mentions(output, "Blocked on node1: early-holder.service"))
}
