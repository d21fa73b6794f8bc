//go:build scale && linux

package scale

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/test/internal/plane"
)

// apiServer is a simulated or a real Kubernetes API server.
type apiServer interface {
	addNode(node *corev1.Node)
	addService(service *corev1.Service)
	// addPod stores the pod, and sets its UID to the stored one.
	addPod(pod *corev1.Pod)
	// token returns a service account token that is bound to the pod.
	token(pod *corev1.Pod) string
	kubeconfig() string
}

// cluster is an API server's objects, and an agent for each node.
type cluster struct {
	t       *testing.T
	api     apiServer
	dir     string
	address string
	agents  []*agent
}

// newCluster has two Services for each node, and spreads the pods evenly. One DaemonSet also claims the
// extra hostPorts, on every node.
func newCluster(t *testing.T, api apiServer, nodes, pods int, extraHostPorts ...uint16) *cluster {
	c := &cluster{t: t, api: api, dir: t.TempDir(), address: plane.FreeAddresses(t, 1)[0]}
	c.agents = make([]*agent, nodes)
	issueCertificate(c.dir)
	perNode := pods / nodes
	inParallel(nodes, func(node int) {
		api.addNode(newNode(node))
		api.addService(newService(2 * node))
		api.addService(newService(2*node + 1))
		var daemonPods []*corev1.Pod
		for slot := range perNode {
			pod := newPod(node, slot, node*perNode+slot)
			if slot == hostPortSlot {
				addHostPorts(pod, extraHostPorts)
			}
			api.addPod(pod)
			if slot < daemonSets {
				daemonPods = append(daemonPods, pod)
			}
		}
		c.agents[node] = c.newAgent(node, daemonPods)
	})
	t.Cleanup(c.stopAgents)
	return c
}

func inParallel(count int, do func(int)) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	mustSucceed(group.Wait())
}

// paced calls do at a fixed rate, for the duration.
func paced(perSecond int, duration time.Duration, do func(int)) {
	start := time.Now()
	for i := range perSecond * int(duration.Seconds()) {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		do(i)
	}
}

func must[T any](value T, err error) T {
	mustSucceed(err)
	return value
}

func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

func writeFile(dir, name string, content []byte) string {
	path := filepath.Join(dir, name)
	mustSucceed(os.WriteFile(path, content, 0o600))
	return path
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
