package inspect

import (
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/portdrift/portdrift/deploy"
	"github.com/portdrift/portdrift/internal/kube/kubetest"
	"github.com/portdrift/portdrift/internal/model/object"
)

// cluster is an API server whose pods never run.
type cluster struct {
	kubetest.Guarded
	agents []corev1.Pod
	// denied is a right that the caller lacks, and closed a namespace that admits no pod.
	denied right
	closed string
	// status is that of every short-lived pod. With loseReply, its creation seems to fail.
	status    corev1.PodStatus
	loseReply bool

	created []*corev1.Pod
	deleted []string
}

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.Lock()
	defer c.Unlock()
	switch last := path.Base(r.URL.Path); {
	case last == "selfsubjectaccessreviews":
		review := kubetest.Decode[*authorizationv1.SelfSubjectAccessReview](r)
		asked := review.Spec.ResourceAttributes
		review.Status.Allowed = right{asked.Verb, asked.Subresource} != c.denied
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_ = json.NewEncoder(w).Encode(review)
	case last == "exec", r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/"+c.closed+"/"):
		kubetest.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
	case r.Method == http.MethodPost:
		pod := kubetest.Decode[*corev1.Pod](r)
		if !r.URL.Query().Has("dryRun") {
			c.created = append(c.created, pod)
		}
		if c.loseReply && len(c.created) > 0 {
			kubetest.Refuse(w, http.StatusGatewayTimeout, metav1.StatusReasonTimeout)
			return
		}
		kubetest.Reply(w, pod)
	case r.Method == http.MethodDelete:
		c.deleted = append(c.deleted, last)
	case last == "pods":
		kubetest.Reply(w, &corev1.PodList{Items: c.agents})
	default:
		kubetest.Reply(w, &corev1.Pod{Status: c.status})
	}
}

func inState(state corev1.ContainerState) corev1.PodStatus {
	return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: containerName, State: state}}}
}

func waiting(reason string) corev1.PodStatus {
	return inState(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}})
}

func agentWith(edit func(*corev1.Pod)) []corev1.Pod {
	pod := newPod("ops", "registry.example:5000/portdrift-agent:0.0.1")
	pod.Name, pod.Status = "agent-1", inState(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	edit(pod)
	return []corev1.Pod{*pod}
}

func TestEveryFailureNamesItsCauseAndLeavesNoPod(t *testing.T) {
	repository, tag, err := deploy.AgentImage()
	if err != nil {
		t.Fatal(err)
	}
	chartImage, noImage := repository+":"+tag, waiting("ErrImagePull")
	for name, test := range map[string]struct {
		cluster *cluster
		node    object.Node
		// pod is the namespace and image of the one that is created, if any.
		pod, cause string
	}{
		"nothing installed": {cluster: &cluster{status: noImage}, pod: "team " + chartImage, cause: "with --image"},
		"the caller's namespace is closed": {
			cluster: &cluster{status: noImage, closed: "team"}, pod: "portdrift " + chartImage, cause: "cannot be pulled",
		},
		"an agent that crashes": {
			cluster: &cluster{status: noImage, agents: agentWith(func(p *corev1.Pod) { p.Status = waiting("CrashLoopBackOff") })},
			pod:     "ops registry.example:5000/portdrift-agent:0.0.1", cause: "agent-1 is not running (CrashLoopBackOff)",
		},
		"an old agent": {
			cluster: &cluster{status: noImage, agents: agentWith(func(p *corev1.Pod) { p.Spec.Containers[0].Env = nil })},
			pod:     "ops registry.example:5000/portdrift-agent:" + tag, cause: "too old",
		},
		"an ordinary pod with the agents' labels": {
			cluster: &cluster{status: noImage, agents: agentWith(func(p *corev1.Pod) { p.Spec.HostPID = false })},
			pod:     "team " + chartImage, cause: "no agent is installed",
		},
		"a full node": {
			cluster: &cluster{status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfpods"}}, pod: "team " + chartImage, cause: "OutOfpods",
		},
		"a lost reply": {cluster: &cluster{loseReply: true}, pod: "team " + chartImage, cause: "was not created"},
		"no right to delete": {
			cluster: &cluster{denied: right{verb: "delete"}},
			cause:   "the right to delete pods in the namespaces team, portdrift and kube-system is missing",
		},
		"no right to exec": {
			cluster: &cluster{denied: execInPods, agents: agentWith(func(*corev1.Pod) {})},
			cause:   "agent-1 cannot be read (the right to create pods/exec in namespace ops is missing)",
		},
		"a node that is down": {cluster: &cluster{}, node: object.Node{KubeletSilent: true}, cause: "kubelet has stopped reporting"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := test.cluster
			inspector, ctx := New(t.Context(), kubetest.Serve(t, c), nil, Options{OwnNamespaces: []string{"", "team"}, Say: func(string) {}})
			err := inspector.Read(ctx, &test.node)
			inspector.Close()
			if err == nil || !strings.Contains(err.Error(), test.cause) {
				t.Errorf("got %v, want %q", err, test.cause)
			}
			var pods, names []string
			for _, pod := range c.created {
				pods, names = append(pods, pod.Namespace+" "+agentContainer(pod).Image), append(names, pod.Name)
			}
			if strings.Join(pods, ", ") != test.pod || !slices.Equal(names, c.deleted) {
				t.Errorf("created %q as %q and deleted %q, want %q", pods, names, c.deleted, test.pod)
			}
		})
	}
}

func TestRetag(t *testing.T) {
	for image, want := range map[string]string{
		"agent": "agent:2", "host:5000/agent": "host:5000/agent:2", "host:5000/agent:1@sha256:ab": "host:5000/agent:2",
	} {
		if got := retag(image, "2"); got != want {
			t.Errorf("%s: got %s, want %s", image, got, want)
		}
	}
}
