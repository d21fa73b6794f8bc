//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// TestFaults breaks portdrift and the cluster in one way after another, while some drift stands.
func TestFaults(t *testing.T) {
	s := stageStandingDrift(t)
	for _, fault := range []struct {
		name   string
		inject func(*testing.T, *standing)
	}{
		{"aggregator killed", killAggregator},
		{"agent killed", killAgent},
		{"two agents for one node", doubleAgent},
		{"one node partitioned and one agent frozen", partitionAndFreeze},
		{"API server down for a minute", stopAPIServer},
		{"node deleted and recreated", recreateNode},
		{"tokens and certificates rotated", rotateCredentials},
		{"upgraded to unprivileged agents", upgradeToUnprivileged},
		{"uninstalled and installed with kubectl", reinstall},
	} {
		t.Run(fault.name, func(t *testing.T) {
			s.home = aggregatorPod(t).Spec.NodeName
			s.away = nodes[1-slices.Index(nodes, s.home)]
			fault.inject(t, s)
		})
	}
}

func killAggregator(t *testing.T, s *standing) {
	defer s.guard(t, portdrift)()
	kill(t, aggregatorPod(t))
}

func killAgent(t *testing.T, s *standing) {
	defer s.guard(t, portdrift)()
	kill(t, agentPod(t, s.away))
}

func signalContainer(t *testing.T, pod *corev1.Pod, signal string) {
	lab(t, "on", pod.Spec.NodeName, "ctr", "-n", "k8s.io", "task", "kill", "-s", signal, containerID(pod))
}

// kill ends one of portdrift's containers, and waits for the next.
func kill(t *testing.T, pod *corev1.Pod) {
	signalContainer(t, pod, "KILL")
	awaitPod(t, releaseNamespace, "", pod.Spec.NodeName, func(now *corev1.Pod) bool {
		return now.UID == pod.UID && isReady(now) && containerID(now) != containerID(pod)
	})
}

func doubleAgent(t *testing.T, s *standing) {
	defer s.guard(t, portdrift)()
	twins := newScene(t, releaseNamespace+"-twin", sparePort)
	twin := &corev1.Pod{ObjectMeta: app{name: "twin"}.meta(), Spec: agentPod(t, s.away).Spec}
	twin.Namespace = releaseNamespace
	twins.apply(twin)
	awaitPod(t, releaseNamespace, "app=twin", s.away, isReady)
	// The two must not take turns at pushing each other out.
	throughout(t, grace, "the node to go on reporting", fullCoverage)
	kubectl(t, "delete", "pod", "-n", releaseNamespace, "twin")
	twins.daemon(s.away, "latecomer", anyIPv4(sparePort))
	twins.why(blocked(s.away, report.CauseBind, "latecomer.service"), fmt.Sprint(sparePort))
}

func partitionAndFreeze(t *testing.T, s *standing) {
	defer s.guard(t, portdrift)()
	unseen := newScene(t, "unseen", sparePort)
	// The last snapshots must not show an earlier fault's daemon.
	unseen.why(free, fmt.Sprint(sparePort))
	frozen := agentPod(t, s.home)
	signalContainer(t, frozen, "STOP")
	lab(t, "partition", s.away)
	mend := sync.OnceFunc(func() {
		lab(t, "heal", s.away)
		signalContainer(t, frozen, "CONT")
	})
	defer mend()

	for _, node := range nodes {
		unseen.daemon(node, "latecomer", anyIPv4(sparePort))
	}
	// Before the heartbeats are missed, only the unanswered probes show that something is wrong.
	unknown := nodeAnswer{verdict: report.Unknown}
	why, err := askFor[report.Why](portdrift("why", fmt.Sprint(sparePort)), exitOK)
	unseen.verify(errors.Join(err, answer{verdict: report.Unknown, on: map[string]nodeAnswer{node1: unknown, node2: unknown}}.compare(why.Answer)))
	_, err = portdrift("free", fmt.Sprint(sparePort)).text(exitGap)
	unseen.verify(err)
	eventually(t, "both nodes to fall silent", func() error { return errors.Join(silent(node1), silent(node2)) })
	transcribe(t, portdrift("drift"))

	mend()
	unseen.drift(undeclaredBind("", sparePort, "latecomer.service").onEveryNode()...)
}

func stopAPIServer(t *testing.T, s *standing) {
	// With no port-forward to be had, the command runs in the aggregator's own network namespace.
	pid := regexp.MustCompile(containerID(aggregatorPod(t)) + `\s+(\d+)`).FindStringSubmatch(on(t, s.home, "ctr -n k8s.io task list"))[1]
	direct := func(args ...string) call {
		return call{args: append(args, "--aggregator", "http://127.0.0.1:7472"), through: []string{labScript, "on", s.home, "nsenter", "-n", "-t", pid}}
	}
	defer s.guard(t, direct)()
	outage := newScene(t, "outage", sparePort)
	lab(t, "stop", "apiserver")
	aMinute := time.After(time.Minute)
	defer lab(t, "start", "apiserver")

	_, err := portdrift("drift").text(exitNoReply)
	outage.verify(err)
	outage.daemon(s.away, "latecomer", anyIPv4(sparePort))
	// The streams outlive the outage, and where no socket is in the way the claims are in doubt.
	want := blocked(s.away, report.CauseBind, "latecomer.service")
	want.on[s.home] = nodeAnswer{verdict: report.Unknown}
	<-aMinute
	outage.explains(want, direct("why", fmt.Sprint(sparePort)))
	drift, err := askFor[report.Drift](direct("drift"), exitOK)
	if c := drift.Coverage; err != nil || c.Reporting != len(nodes) || !c.Lacks(port.SourceClaims) {
		t.Errorf("want every node reporting and a gap in the claims, got %+v, %v", c, err)
	}
}

func recreateNode(t *testing.T, s *standing) {
	s.gone = s.away
	defer func() { s.gone = "" }()
	defer s.guard(t, portdrift)()
	lab(t, "stop", s.away)
	eventually(t, "the node to fall silent", func() error { return silent(s.away) })
	removeNode(t, s.away)
	eventually(t, "the node to be forgotten", func() error {
		drift, err := latestDrift()
		if drift.Coverage.Nodes != 1 || slices.ContainsFunc(drift.Findings, func(f *report.Finding) bool { return f.Node == s.away && !f.Resolved() }) {
			return errors.Join(err, fmt.Errorf("%+v\n%s", drift.Coverage, describeFindings(drift.Findings)))
		}
		return nil
	})
	lab(t, "start", s.away)
	agentPod(t, s.away)
	s.furnish(t, s.away)
}

func rotateCredentials(t *testing.T, s *standing) {
	defer s.guard(t, portdrift)()
	agents := []string{containerID(agentPod(t, node1)), containerID(agentPod(t, node2))}
	ca := func() string {
		return kubectl(t, "get", "configmap", "-n", releaseNamespace, "portdrift-ca", "-o", "jsonpath={.data}")
	}
	oldCA := ca()

	// A new account voids the tokens of the old one, and a restarted kubelet projects new ones at once.
	accounts := kube.CoreV1().ServiceAccounts(releaseNamespace)
	account, err := accounts.Get(t.Context(), "portdrift-agent", metav1.GetOptions{})
	must(t, errors.Join(err, accounts.Delete(t.Context(), "portdrift-agent", metav1.DeleteOptions{})))
	account.UID, account.ResourceVersion = "", ""
	_, err = accounts.Create(t.Context(), account, metav1.CreateOptions{})
	must(t, err)
	for _, node := range nodes {
		lab(t, "restart-kubelet", node)
	}
	// A running aggregator would put the old CA back.
	kubectl(t, "scale", "-n", releaseNamespace, "deployment/portdrift-aggregator", "--replicas=0")
	kubectl(t, "wait", "--for=delete", "pods", "-n", releaseNamespace, "-l", aggregatorLabels, "--timeout", patience.String())
	kubectl(t, "patch", "secret", "-n", releaseNamespace, "portdrift-tls", "--type=merge", "-p", `{"data": null}`)
	kubectl(t, "scale", "-n", releaseNamespace, "deployment/portdrift-aggregator", "--replicas=1")
	must(t, awaitRelease())

	if ca() == oldCA {
		t.Error("the CA is still the same")
	}
	if now := []string{containerID(agentPod(t, node1)), containerID(agentPod(t, node2))}; !slices.Equal(now, agents) {
		t.Error("an agent was restarted, and should have reread its files")
	}
}

func upgradeToUnprivileged(t *testing.T, s *standing) {
	defer s.guard(t, portdrift)()
	// The log level is there to roll the aggregator too.
	must(t, installChart("--set", "agent.privileged=false,logLevel=debug"))
	if privileged := agentPod(t, node1).Spec.Containers[0].SecurityContext.Privileged; privileged != nil && *privileged {
		t.Error("the agent is still privileged")
	}
	// Only the new agents' hooks can have seen this bind fail, as the pod declares no port.
	late := newScene(t, "unprivileged", sparePort)
	late.daemon(node1, "latecomer", anyIPv4(sparePort))
	late.apply(hostNetworkApp("victim", node1, sparePort).undeclared().pod())
	late.drift(witnessedConflict(node1, sparePort, late.own("Pod/victim"), "latecomer.service"))
}

func reinstall(t *testing.T, s *standing) {
	for _, node := range nodes {
		if bindHooks(t, node) == 0 {
			t.Errorf("%s has no hooks to leave behind", node)
		}
	}
	install := inRepo("deploy/install.yaml")
	t.Cleanup(func() {
		kubectl(t, "delete", "-f", install, "--ignore-not-found")
		must(t, installChart())
	})
	run(t, "helm", "uninstall", "portdrift", "-n", releaseNamespace)
	eventually(t, "nothing to be left", func() error {
		left := kubectl(t, "get", "all,secrets,configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,resourcequotas",
			"--all-namespaces", "-o", "name", "-l", "app.kubernetes.io/name=portdrift")
		for _, node := range nodes {
			left += on(t, node, `{ ps -eo comm; nft list ruleset; } 2>&1 | grep portdrift || true
				find /run /etc/cni /var/lib/cni /sys/fs/bpf -iname 'portdrift*'`)
			if count := bindHooks(t, node); count > 0 {
				left += fmt.Sprintln(count, "hooks on", node)
			}
		}
		if left != "" {
			return errors.New(left)
		}
		return nil
	})
	kubectl(t, "delete", "namespace", releaseNamespace, "--wait=false")
	t.Run("commands answer from the claims", s.answersWithoutAggregator)

	// The lab enforces the baseline level in a namespace with no label, so the file must bring its own.
	kubectl(t, "wait", "--for=delete", "namespace", releaseNamespace, "--timeout", patience.String())
	kubectl(t, "apply", "-f", install)
	must(t, awaitRelease())
	eventually(t, "the findings of before", s.restored)
}
