//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// scenario is a namespace and some ports that only one test uses. When the test ends, everything that it
// created is removed, and its findings must resolve.
type scenario struct {
	t         *testing.T
	namespace string
	ports     []uint16
	// node, if set, limits the scenario's ports to that node.
	node string
	// units are the host daemons that it started, as node and name.
	units [][2]string
}

func newScenario(t *testing.T, namespace string, ports ...uint16) *scenario {
	t.Helper()
	s := &scenario{t: t, namespace: namespace, ports: ports}
	must(t, createNamespace(namespace))
	t.Cleanup(s.cleanUp)
	return s
}

// createNamespace makes a namespace in which pods may use the host's network.
func createNamespace(name string) error {
	ctx := context.Background()
	namespace := metav1.ObjectMeta{Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "privileged"}}
	_, err := kube.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: namespace}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return poll(waitTimeout, func() error {
		_, err := kube.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (s *scenario) cleanUp() {
	if s.t.Failed() {
		s.t.Log("\n" + s.describe())
	}
	kubectl(s.t, "delete", "daemonsets,deployments,statefulsets,jobs,services,resourcequotas,pods", "--all", "-n", s.namespace, "--wait=false")
	for _, unit := range s.units {
		lab(s.t, "stop-unit", unit[0], unit[1])
	}
	eventually(s.t, "the pods to go", func() error {
		pods, err := kube.CoreV1().Pods(s.namespace).List(context.Background(), metav1.ListOptions{})
		if err == nil && len(pods.Items) > 0 {
			return fmt.Errorf("pod %s is still there", pods.Items[0].Name)
		}
		return err
	})
	must(s.t, kube.CoreV1().Events(s.namespace).DeleteCollection(context.Background(), metav1.DeleteOptions{},
		metav1.ListOptions{}))
	if len(s.ports) > 0 {
		eventually(s.t, "the findings to resolve once their causes are gone", func() error { return s.hasFindings(nil) })
	}
}

func (s *scenario) describe() string {
	commands := [][]string{{"kubectl", "get", "pods", "-n", s.namespace, "-o", "wide"}}
	for _, number := range s.ports[:min(len(s.ports), 3)] {
		commands = append(commands, []string{inRepo("bin/portdrift"), "ports", fmt.Sprint(number), "-o", "wide"})
	}
	return diagnose(commands...) + describeRelease()
}

func (s *scenario) apply(objects ...manifest) {
	s.t.Helper()
	_, err := executeWithInput(render(s.t, s.namespace, objects...), "kubectl", "apply", "--server-side",
		"--validate=false", "-f", "-")
	must(s.t, err)
}

// startUnit starts a program on a node as NAME.service.
func (s *scenario) startUnit(node, name string, command ...string) {
	s.t.Helper()
	s.units = append(s.units, [2]string{node, name})
	lab(s.t, append([]string{"unit", node, name}, command...)...)
}

// startDaemon starts the fixture on a node as NAME.service, under that name, and waits for its sockets.
func (s *scenario) startDaemon(node, name string, args ...string) {
	s.t.Helper()
	program, log := inLab(name), inLab("log/"+node+"-"+name+".log")
	if err := os.Symlink(fixturePath(), program); !errors.Is(err, fs.ErrExist) {
		must(s.t, err)
	}
	must(s.t, os.WriteFile(log, nil, 0o644))
	s.startUnit(node, name, append([]string{program, "-name", name}, args...)...)
	eventually(s.t, name+" to start", func() error {
		output, err := os.ReadFile(log)
		return errors.Join(err, mentions(string(output), fixtureReady))
	})
}

// cleanUpOn runs a shell script on the node when the test ends.
func (s *scenario) cleanUpOn(node, script string) { s.t.Cleanup(func() { runOn(s.t, node, script) }) }

// awaitRunning waits for a ready pod of the app. Here and below, an empty node means any.
func (s *scenario) awaitRunning(name, node string) *corev1.Pod {
	s.t.Helper()
	return awaitPod(s.t, s.namespace, "app="+name, node, isReady)
}

// awaitCrash waits for a pod of the app to exit with this message in its log.
func (s *scenario) awaitCrash(name, node, message string) *corev1.Pod {
	s.t.Helper()
	return awaitPod(s.t, s.namespace, "app="+name, node, func(pod *corev1.Pod) bool {
		return strings.Contains(terminationMessage(pod), message)
	})
}

// awaitUnschedulable waits for the scheduler to reject a pod of the app with this message.
func (s *scenario) awaitUnschedulable(name, message string) *corev1.Pod {
	s.t.Helper()
	return awaitPod(s.t, s.namespace, "app="+name, "", func(pod *corev1.Pod) bool {
		return strings.Contains(podCondition(pod, corev1.PodScheduled).Message, message)
	})
}

// The errors of the kernel and the scheduler for a port that is taken.
const (
	addressInUse = "bind: address already in use"
	noFreePorts  = "didn't have free ports for the requested pod ports"
)

// fixtureReady matches what the fixture prints once it holds its ports, and not the "already" of addressInUse.
const fixtureReady = `\bready\b`

// awaitResponse waits until traffic from outside to the node's port is answered by that name.
func (s *scenario) awaitResponse(node string, number int32, name string) {
	s.t.Helper()
	eventually(s.t, "traffic to reach "+name, func() error {
		answer, err := fetch(fmt.Sprintf("http://%s:%d", nodeIP[node], number))
		if err == nil && answer != name {
			return fmt.Errorf("%q answered", answer)
		}
		return err
	})
}

// awaitNoResponse waits until traffic from outside to the node's port gets no answer.
func (s *scenario) awaitNoResponse(node string, number int32) {
	s.t.Helper()
	eventually(s.t, "traffic to be lost", func() error {
		if answer, err := fetch(fmt.Sprintf("http://%s:%d", nodeIP[node], number)); err == nil {
			return fmt.Errorf("%q answered", answer)
		}
		return nil
	})
}

// events lists portdrift's Events in the namespace.
func (s *scenario) events() ([]corev1.Event, error) {
	list, err := kube.CoreV1().Events(s.namespace).List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(event corev1.Event) bool {
		return !strings.Contains(event.Source.Component+event.ReportingController, "portdrift")
	}), nil
}

// qualify adds the scenario's namespace to "Kind/name", which gives the form of Owner.Stable.
func (s *scenario) qualify(workload string) string { return s.namespace + "/" + workload }

func isReady(pod *corev1.Pod) bool {
	return podCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// terminationMessage is the end of the log of the pod's container, from when it last failed.
func terminationMessage(pod *corev1.Pod) string {
	for _, status := range pod.Status.ContainerStatuses {
		for _, state := range []corev1.ContainerState{status.State, status.LastTerminationState} {
			if state.Terminated != nil {
				return strings.TrimSpace(state.Terminated.Message)
			}
		}
	}
	return ""
}

func containerID(pod *corev1.Pod) string {
	return strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
}
