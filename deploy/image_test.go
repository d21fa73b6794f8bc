package deploy_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/deploy"
	"github.com/portdrift/portdrift/internal/stream"
)

func TestAgentIsAsInspectExpectsIt(t *testing.T) {
	pod := render(t, "").agent(t).Spec
	agent := pod.Containers[0]
	if repository, tag, err := deploy.AgentImage(); err != nil || repository+":"+tag != agent.Image {
		t.Errorf("got %s:%s and %v, want %s", repository, tag, err, agent.Image)
	}
	// With hostIPC, /dev/shm would be the node's.
	isSocket := func(v corev1.EnvVar) bool {
		return v.Name == stream.InspectSocketVariable && strings.HasPrefix(v.Value, "/dev/shm/")
	}
	if agent.Name != "agent" || pod.HostIPC || !slices.ContainsFunc(agent.Env, isSocket) {
		t.Errorf("the container %s has no socket of its own in %v", agent.Name, agent.Env)
	}
}
