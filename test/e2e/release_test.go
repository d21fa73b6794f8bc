//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	releaseNamespace = "portdrift"
	agentLabels      = "app.kubernetes.io/name=portdrift,app.kubernetes.io/component=agent"
	aggregatorLabels = "app.kubernetes.io/name=portdrift,app.kubernetes.io/component=aggregator"
)

// grace is longer than the few seconds for which claims, sockets and rules disagree in a healthy rollout.
const grace = 6 * time.Second

// installChart installs or upgrades the release, and waits until every node reports. Values that
// the flags do not give go back to their defaults.
func installChart(flags ...string) error {
	if err := createNamespace(releaseNamespace); err != nil {
		return err
	}
	args := []string{
		"upgrade", "--install", "portdrift", inRepo("deploy/chart"), "-n", releaseNamespace,
		"--reset-values", "--set", "aggregator.grace=" + grace.String(),
	}
	if _, err := execute("helm", append(args, flags...)...); err != nil {
		return err
	}
	return awaitRelease()
}

var releaseLock sync.Mutex

// ownRelease lets a parallel test upgrade the release, which gets its defaults back when the test ends. Its upgrades
// must restart no agent and no aggregator.
func ownRelease(t *testing.T) {
	releaseLock.Lock()
	t.Cleanup(func() {
		defer releaseLock.Unlock()
		must(t, installChart())
	})
}

func awaitRelease() error {
	for _, workload := range []string{"deployment/portdrift-aggregator", "daemonset/portdrift-agent"} {
		if _, err := execute("kubectl", "rollout", "status", "-n", releaseNamespace, workload, "--timeout", waitTimeout.String()); err != nil {
			return err
		}
	}
	return poll(waitTimeout, fullCoverage)
}

// fullCoverage fails unless every source of every node is seen.
func fullCoverage() error {
	drift, err := latestDrift()
	if err != nil {
		return err
	}
	if c := drift.Coverage; c.Nodes != len(nodes) || c.Reporting != len(nodes) || len(c.Gaps) > 0 {
		return fmt.Errorf("coverage is %+v", c)
	}
	return nil
}

// findPods lists the pods that have the labels and are not being deleted. The node may be empty.
func findPods(namespace, labels, node string) ([]corev1.Pod, error) {
	list, err := kube.CoreV1().Pods(namespace).List(context.Background(), metav1.ListOptions{LabelSelector: labels})
	if err != nil {
		return nil, err
	}
	var pods []corev1.Pod
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil && (node == "" || pod.Spec.NodeName == node) {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

// awaitPod waits for a pod that has the labels and meets the condition.
func awaitPod(t *testing.T, namespace, labels, node string, condition func(*corev1.Pod) bool) (found *corev1.Pod) {
	t.Helper()
	eventually(t, "a pod with "+labels, func() error {
		pods, err := findPods(namespace, labels, node)
		if err != nil {
			return err
		}
		for i := range pods {
			if condition(&pods[i]) {
				found = &pods[i]
				return nil
			}
		}
		return fmt.Errorf("none of %d pods is in the wanted state", len(pods))
	})
	return found
}

func aggregatorPod(t *testing.T) *corev1.Pod {
	t.Helper()
	return awaitPod(t, releaseNamespace, aggregatorLabels, "", isReady)
}

func agentPod(t *testing.T, node string) *corev1.Pod {
	t.Helper()
	return awaitPod(t, releaseNamespace, agentLabels, node, isReady)
}

// aggregatorAddress is the pod's address behind a named port of the Service, such as "metrics".
func aggregatorAddress(t *testing.T, portName string) string {
	t.Helper()
	number := kubectl(t, "get", "endpointslices", "-n", releaseNamespace, "-l", "kubernetes.io/service-name=portdrift-aggregator",
		"-o", fmt.Sprintf("jsonpath={.items[0].ports[?(@.name==%q)].port}", portName))
	return net.JoinHostPort(aggregatorPod(t).Status.PodIP, number)
}

// describeRelease is the state and the last log lines of portdrift's own pods.
func describeRelease() string {
	return diagnose(
		[]string{"kubectl", "get", "pods", "-n", releaseNamespace, "-o", "wide"},
		[]string{"kubectl", "logs", "-n", releaseNamespace, "-l", "app.kubernetes.io/name=portdrift", "--prefix", "--tail", "8"},
	)
}

// diagnose runs commands and returns their output or errors, for the log of a failed test.
func diagnose(commands ...[]string) string {
	var text strings.Builder
	for _, command := range commands {
		output, err := execute(command[0], command[1:]...)
		if err != nil {
			output = err.Error()
		}
		fmt.Fprintf(&text, "$ %s\n%s\n", strings.Join(command, " "), output)
	}
	return text.String()
}
