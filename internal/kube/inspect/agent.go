package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/stream"
	"github.com/portdrift/portdrift/internal/text"
)

const (
	agentLabels   = "app.kubernetes.io/name=portdrift,app.kubernetes.io/component=agent"
	containerName = "agent"
	// sampleSize is how many agents are listed to learn their namespace and image.
	sampleSize = 100
)

// installation is what is known of the chart's agents.
type installation struct {
	// sample is the newest agent that was listed. If it is nil, absent says why.
	sample *corev1.Pod
	absent error
}

// findInstallation looks in the namespace given, or else in the default one and then in all.
func (i *Inspector) findInstallation(ctx context.Context) (installation, error) {
	first := cmp.Or(i.AgentNamespace, kube.UsualNamespace)
	agents, err := i.listAgents(ctx, first, metav1.ListOptions{Limit: sampleSize})
	absent := errors.New("no agent is installed in namespace " + first + " (--aggregator-namespace names another)")
	if i.AgentNamespace == "" && len(agents) == 0 && (err == nil || apierrors.IsForbidden(err)) {
		if all, allErr := i.listAgents(ctx, metav1.NamespaceAll, metav1.ListOptions{Limit: sampleSize}); !apierrors.IsForbidden(allErr) {
			agents, err, absent = all, allErr, errors.New("no agent is installed")
		}
	}
	namespaces := map[string]bool{}
	for _, agent := range agents {
		namespaces[agent.Namespace] = true
	}
	switch {
	case apierrors.IsForbidden(err):
		return installation{absent: fmt.Errorf("no agent was found (%w)", missingRights(first, listPods))}, nil
	case err != nil:
		return installation{}, fmt.Errorf("looking for the agents: %w", err)
	case len(agents) == 0:
		return installation{absent: absent}, nil
	case len(namespaces) > 1:
		return installation{}, fmt.Errorf("there are agents in the namespaces %s: choose one with --aggregator-namespace",
			text.List(slices.Sorted(maps.Keys(namespaces)), 5))
	}
	return installation{sample: agents[0]}, nil
}

// listAgents returns the newest first. Anyone can give a pod the labels, and its image may be run with every privilege,
// so it also has to have been admitted with the host's network and processes.
func (i *Inspector) listAgents(ctx context.Context, namespace string, options metav1.ListOptions) (agents []*corev1.Pod, err error) {
	options.LabelSelector = agentLabels
	var list corev1.PodList
	if err := kube.Do(ctx, i.client.Query("pods", options).NamespaceIfScoped(namespace, namespace != ""), &list); err != nil {
		return nil, err
	}
	for at := range list.Items {
		if pod := &list.Items[at]; pod.Spec.HostNetwork && pod.Spec.HostPID && agentContainer(pod) != nil {
			agents = append(agents, pod)
		}
	}
	slices.SortStableFunc(agents, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return agents, nil
}

func agentContainer(pod *corev1.Pod) *corev1.Container {
	at := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == containerName })
	if at < 0 {
		return nil
	}
	return &pod.Spec.Containers[at]
}

func agentState(pod *corev1.Pod) corev1.ContainerState {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == containerName {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

// hasSocket is false for an agent of a release that had no --inspect.
func hasSocket(pod *corev1.Pod) bool {
	return slices.ContainsFunc(agentContainer(pod).Env, func(v corev1.EnvVar) bool { return v.Name == stream.InspectSocketVariable })
}

// readAgent reads the node's running agent, or says why it cannot.
func (i *Inspector) readAgent(ctx context.Context, node *object.Node) error {
	installed, _ := i.installed()
	if installed.sample == nil {
		return installed.absent
	}
	agents, err := i.listAgents(ctx, installed.sample.Namespace, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name})
	if err != nil {
		return fmt.Errorf("its agent was not found (%w)", err)
	} else if len(agents) == 0 {
		return errors.New("it has no agent")
	}
	pod := agents[max(0, slices.IndexFunc(agents, func(pod *corev1.Pod) bool { return agentState(pod).Running != nil }))]
	switch state := agentState(pod); {
	case state.Waiting != nil:
		return fmt.Errorf("its agent %s is not running (%s)", pod.Name, state.Waiting.Reason)
	case state.Running == nil:
		return fmt.Errorf("its agent %s is not running", pod.Name)
	case !hasSocket(pod):
		return fmt.Errorf("its agent %s is too old for --inspect", pod.Name)
	}
	timeout := snapshotTimeout
	if node.KubeletSilent {
		timeout = silentNodeTimeout
	}
	if err := i.read(ctx, pod, timeout); err != nil {
		return fmt.Errorf("its agent %s cannot be read (%w)", pod.Name, cmp.Or(i.checkRights(ctx, pod.Namespace, pod.Name, execInPods), err))
	}
	return nil
}

// retag gives an image another tag, in place of its tag and digest.
func retag(image, tag string) string {
	image, _, _ = strings.Cut(image, "@")
	if at := strings.LastIndex(image, ":"); at > strings.LastIndex(image, "/") {
		image = image[:at]
	}
	return image + ":" + tag
}
