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

// apiServer is the simulated one or the real one.
type apiServer interface {
	addNode(node *corev1.Node)
	addService(service *corev1.Service)
	// addPod gives the pod the UID under which it was stored.
	addPod(pod *corev1.Pod)
	// token is one that is bound to the pod.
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

// newCluster has two Services for each node, and spreads the pods evenly.
func newCluster(t *testing.T, api apiServer, nodes, pods int) *cluster {
	c := &cluster{t: t, api: api, dir: t.TempDir(), address: plane.FreeAddresses(t, 1)[0], agents: make([]*agent, nodes)}
	issueCertificate(c.dir)
	perNode := pods / nodes
	each(nodes, func(node int) {
		api.addNode(newNode(node))
		api.addService(newService(2 * node))
		api.addService(newService(2*node + 1))
		var onHost []*corev1.Pod
		for slot := range perNode {
			pod := newPod(node, slot, node*perNode+slot)
			if api.addPod(pod); slot < daemons {
				onHost = append(onHost, pod)
			}
		}
		c.agents[node] = c.newAgent(node, onHost)
	})
	t.Cleanup(c.stopAgents)
	return c
}

func each(count int, do func(int)) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	must(0, group.Wait())
}

// paced calls do so many times a second.
func paced(perSecond int, duration time.Duration, do func(int)) {
	start := time.Now()
	for i := range perSecond * int(duration.Seconds()) {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		do(i)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(dir, name string, content []byte) string {
	path := filepath.Join(dir, name)
	return must(path, os.WriteFile(path, content, 0o600))
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
