package object_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/object"
)

func TestPodAfterAReboot(t *testing.T) {
	noSandbox := []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse}}
	for name, test := range map[string]struct {
		status  corev1.PodStatus
		started bool
	}{
		"no address":                 {corev1.PodStatus{}, false},
		"the last sandbox's address": {corev1.PodStatus{PodIP: "10.244.0.7", Conditions: noSandbox}, false},
		"its new sandbox":            {corev1.PodStatus{PodIP: "10.244.0.8"}, true},
	} {
		in := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "n1"}, Status: test.status}
		in.Status.Phase = corev1.PodRunning
		in.Status.ContainerStatuses = []corev1.ContainerStatus{{
			RestartCount: 1, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 255, Reason: "Unknown"}},
		}}
		if pod := object.FromPod(in); pod.Started() != test.started || (len(pod.IPs) > 0) != test.started || pod.Failing(time.Now()) != nil {
			t.Errorf("%s: got %+v", name, pod)
		}
	}
}
