//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// hasAgentGap fails unless the node's agent is a gap in the coverage.
func hasAgentGap(node string) error {
	drift, err := latestDrift()
	isAgentGap := func(gap report.Gap) bool { return gap.Node == node && gap.Source == port.SourceAgent }
	if !slices.ContainsFunc(drift.Coverage.Gaps, isAgentGap) {
		return errors.Join(err, fmt.Errorf("%s is no gap: %+v", node, drift.Coverage))
	}
	return nil
}

// podToken is a token of the pod's own ServiceAccount, as the kubelet would project it.
func podToken(t *testing.T, pod *corev1.Pod, audience string) string {
	return kubectl(t, "create", "token", pod.Spec.ServiceAccountName, "-n", pod.Namespace, "--audience", audience,
		"--bound-object-kind", "Pod", "--bound-object-name", pod.Name)
}

// It runs alone, because it adds a node that has no kubelet, for which this test starts the agents.
func TestOnlyANodesOwnAgentMayReport(t *testing.T) {
	const node = "node9"
	s := newScenario(t, "access")
	_, err := kube.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: node, Labels: map[string]string{corev1.LabelOSStable: "linux", corev1.LabelHostname: node},
		},
		Status: corev1.NodeStatus{Allocatable: nodeAllocatable(t)},
	}, metav1.CreateOptions{})
	must(t, err)
	t.Cleanup(func() {
		removeNode(t, node)
		eventually(t, "the node to be forgotten", fullCoverage)
	})
	eventually(t, "the new node to be a gap", func() error { return hasAgentGap(node) })

	t.Run("a silent node is a gap", func(t *testing.T) {
		candidate := render(t, s.namespace, hostNetworkApp("candidate", "", 9040).daemonSet())
		candidate = strings.Replace(candidate, "hostNetwork: true", "hostNetwork: true\n      tolerations: [{operator: Exists}]", 1)
		for _, c := range []call{
			portdrift("drift", "--fail-on", "warning"),
			portdrift("free", "9040-9041"),
			{args: []string{"check", "-f", "-"}, input: candidate},
		} {
			saveTranscript(t, c)
			for flags, code := range map[string]int{"": exitGap, "--allow-gaps": exitOK, "--node=" + node1: exitOK} {
				_, err := call{args: slices.Concat(c.args, strings.Fields(flags)), input: c.input}.text(code)
				if err != nil {
					t.Error(err)
				}
			}
		}
	})
	s.expectWhy(answer{
		verdict: report.Unknown,
		byNode:  map[string]nodeAnswer{node: {verdict: report.Unknown}, node1: {verdict: report.VerdictFree}},
	}, "9040")

	own := awaitPod(t, releaseNamespace, agentLabels, node, func(*corev1.Pod) bool { return true })
	// The impostor's account has the right name, in the wrong namespace.
	impostor := app{name: "impostor"}.pod()
	impostor.Spec.NodeName, impostor.Spec.ServiceAccountName = node, "portdrift-agent"
	impostor.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	s.apply(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "portdrift-agent"}}, impostor)

	ca := kubectl(t, "get", "configmap", "-n", releaseNamespace, "portdrift-ca", "-o", `jsonpath={.data.ca\.crt}`)
	address := aggregatorAddress(t, "agents")
	startAgent := func(t *testing.T, token string) *process {
		caFile, tokenFile := filepath.Join(t.TempDir(), "ca.crt"), filepath.Join(t.TempDir(), "token")
		must(t, errors.Join(os.WriteFile(caFile, []byte(ca), 0o600), os.WriteFile(tokenFile, []byte(token), 0o600)))
		return background(t, inRepo("bin/portdrift-agent"), "--node", node, "--aggregator", address,
			"--ca-file", caFile, "--token-file", tokenFile)
	}
	unboundToken := kubectl(t, "create", "token", "portdrift-agent", "-n", releaseNamespace, "--audience", "portdrift")
	for name, bad := range map[string]struct{ token, refusal string }{
		"no token":                 {"", "gave no token"},
		"a made-up token":          {"made-up", "does not accept the token"},
		"another account's token":  {podToken(t, impostor, "portdrift"), "the token is that of"},
		"another audience's token": {podToken(t, own, "vault"), "does not accept the token"},
		"a token bound to no pod":  {unboundToken, "not bound to a pod"},
		"another node's token":     {podToken(t, agentPod(t, node1), "portdrift"), "may not report for " + node},
	} {
		t.Run(name, func(t *testing.T) {
			agent := startAgent(t, bad.token)
			eventually(t, "the refusal", func() error { return mentions(agent.output(), bad.refusal) })
			must(t, hasAgentGap(node))
		})
	}
	t.Run("its own token", func(t *testing.T) {
		agent := startAgent(t, podToken(t, own, "portdrift"))
		eventually(t, "the node to report", func() error {
			drift, err := latestDrift()
			if drift.Coverage.Reporting != len(nodes)+1 {
				return errors.Join(err, fmt.Errorf("coverage is %+v; the agent said:\n%s", drift.Coverage, agent.output()))
			}
			return nil
		})
	})
}

func nodeAllocatable(t *testing.T) corev1.ResourceList {
	node, err := kube.CoreV1().Nodes().Get(t.Context(), node1, metav1.GetOptions{})
	must(t, err)
	return node.Status.Allocatable
}

// removeNode deletes a node that has no kubelet, and its pods as the garbage collector would a
// minute later.
func removeNode(t *testing.T, node string) {
	kubectl(t, "delete", "node", node)
	kubectl(t, "delete", "pods", "--all-namespaces", "--field-selector", "spec.nodeName="+node, "--force")
}

func TestAnotherPodCannotQuery(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "neighbour")
	aggregator, metrics := aggregatorPod(t), aggregatorAddress(t, "metrics")
	s.apply(app{name: "curious", node: aggregator.Spec.NodeName}.pod())
	s.awaitRunning("curious", "")
	for url, want := range map[string]string{
		metrics + "/healthz":  "200 OK",
		metrics + "/v1/drift": "404",
		net.JoinHostPort(aggregator.Status.PodIP, "7472") + "/v1/drift": "connection refused",
	} {
		output, _ := execute("kubectl", "exec", "-n", s.namespace, "curious", "--", "fixture", "-get", "http://"+url)
		s.noError(mentions(output, want))
	}
}

func TestQueryRoleSuffices(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "on-call", 9041)
	s.startDaemon(node1, "private", anyIPv4(9041))
	s.awaitFindings(undeclaredBind(node1, 9041, "private.service"))
	s.apply(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "engineer"}})
	asEngineer := "--token=" + kubectl(t, "create", "token", "engineer", "-n", s.namespace)
	_, err := portdrift("drift", asEngineer).text(exitNoReply)
	s.noError(err)

	s.apply(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: releaseNamespace, Name: "on-call"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: "portdrift-query"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.namespace, Name: "engineer"}},
	})
	t.Cleanup(func() { kubectl(t, "delete", "rolebinding", "-n", releaseNamespace, "on-call") })
	candidate := render(t, s.namespace, hostNetworkApp("candidate", node1, 9041).daemonSet())
	for command, code := range map[string]int{"drift": exitOK, "ports 9041": exitOK, "why 9041": exitOK, "check -f -": exitFound} {
		s.noError(poll(answerTimeout, func() error {
			output, err := call{args: append(strings.Fields(command), asEngineer), input: candidate}.text(code)
			return errors.Join(err, mentions(output, "private.service"))
		}))
	}
}
