//go:build e2e

package e2e

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/report"
)

// noWarningSince fails if any warning is open, or has come and gone since that time.
func noWarningSince(start time.Time) error {
	drift, err := latestDrift()
	warnings := slices.DeleteFunc(slices.Clone(drift.Findings), func(f *report.Finding) bool {
		return !isWarningOrWorse(f) || f.Resolved() && f.ResolvedAt.Before(start)
	})
	if len(warnings) > 0 {
		return errors.New(describeFindings(warnings))
	}
	return err
}

// It runs alone, so that it can ask for no warning anywhere.
func TestHealthyClusterHasNoWarnings(t *testing.T) {
	start := time.Now()
	s := newScenario(t, "healthy", 8001, 8002, 8003, 8004, 8005, 8006, 8007)
	ingress, exporter := hostPortApp("ingress", "", 8001), hostNetworkApp("exporter", "", 8002)
	recreated := func(a app) manifest {
		deployment := a.deployment()
		deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		return deployment
	}
	single := hostPortApp("single", node2, 8003)

	// A Pending pod has its rule while its image is missing, and a finished one has lost it.
	noImage := hostPortApp("no-image", node1, 8004).pod()
	noImage.Spec.Containers[0].Image, noImage.Spec.Containers[0].ImagePullPolicy = "lab.invalid/missing:1", corev1.PullNever
	finished := hostPortApp("finished", node2, 8005).with("-help").pod()
	finished.Spec.RestartPolicy = corev1.RestartPolicyNever
	// A terminating pod can stay Ready with no socket for longer than the grace.
	draining := hostNetworkApp("draining", node2, 8006).with("-drain", (2 * grace).String()).pod()
	draining.Spec.TerminationGracePeriodSeconds = new(int64(60))
	static := inLab(node1 + "/manifests/static.yaml")
	must(t, os.WriteFile(static, []byte(render(t, s.namespace, hostNetworkApp("static", "", 8007).pod())), 0o644))
	t.Cleanup(func() { must(t, os.Remove(static)) })
	s.apply(ingress.daemonSet(), exporter.daemonSet(), recreated(single), noImage, finished, draining)

	awaitPod(t, s.namespace, "app=finished", node2, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	s.awaitRunning("static", node1)
	s.awaitResponse(node2, 8006, "draining")
	rolledOut := func() {
		kubectl(t, "rollout", "status", "daemonsets,deployments", "-n", s.namespace, "--timeout", waitTimeout.String())
	}
	rolledOut()
	s.expectPorts(8003, "node2 claim met "+s.qualify("Deployment/single"), "node2 forward live "+s.qualify("Deployment/single"))
	s.expectPorts(8007, "node1 claim met "+s.qualify("StaticPod/static"), "node1 socket listen "+s.qualify("StaticPod/static"))
	s.expectWhyObject(answer{verdict: report.VerdictFree, patterns: []string{"holds?"}}, "pod/static-"+node1)
	s.expectWhyObject(free, "ds/ingress")
	saveTranscript(t, portdrift("ports"))

	kubectl(t, "delete", "pod", "-n", s.namespace, "draining", "--wait=false")
	s.apply(ingress.with("-drain=1ms").daemonSet(), exporter.with("-drain=1ms").daemonSet(), recreated(single.with("-drain=1ms")))
	rolledOut()
	kubectl(t, "delete", "pod", "-n", s.namespace, s.awaitRunning("ingress", node1).Name, "--force")
	rolledOut()
	consistently(t, grace+2*time.Second, "no warning", func() error { return noWarningSince(start) })

	_, err := portdrift("drift", "--fail-on", "warning").text(exitOK)
	s.noError(err)
	saveTranscript(t, portdrift("drift"))
	saveTranscript(t, portdrift("drift", "--all"))
}
