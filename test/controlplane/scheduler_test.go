//go:build e2e

package controlplane

import (
	"encoding/json"
	"flag"
	"maps"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

var (
	seed  = flag.Uint64("seed", 1, "seed of the random scheduling cases")
	cases = flag.Int("cases", 1200, "number of random scheduling cases")
)

const podsPath = "/api/v1/namespaces/default/pods"

// A pod that the scheduler binds must fit its node by our rules. One that it turns away must fit
// none, and for each reason we must count as many nodes as the scheduler's message does.
func TestPlacementAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	all := p.stageCases(t, dice{rand.New(rand.NewPCG(*seed, 0))})
	client := must(kube.Connect(p.Config))
	before, version, err := client.List(t.Context())
	check(t, err)
	store := object.NewStore(before)
	store.Version = version

	// Started only now, the scheduler never sees a holder finish. It would then forget the port even
	// if a second holder on the node still claimed it.
	p.Run(t, "kube-scheduler", "--kubeconfig", p.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=2000", "--kube-api-burst=2000")
	var after *object.Store
	eventually(t, "the scheduler to try every pod", func() bool {
		time.Sleep(time.Second)
		set, _, err := client.List(t.Context())
		check(t, err)
		after = object.NewStore(set)
		for pod := range after.Pods() {
			if pod.Node == "" && pod.Stuck == nil {
				return false
			}
		}
		return true
	})

	outcomes := map[string]int{}
	for _, c := range all {
		manifest := object.FromWorkload(c.candidate)
		decided, live := after.Pod(manifest.Ref), store.Pod(manifest.Ref)
		// The manifest has had none of the API server's defaulting. It replaces its own live copy,
		// which is bound nowhere in the store and so holds no port.
		for form, pod := range map[string]*object.Pod{"live": live, "manifest": manifest.Pod()} {
			if fault := disagreement(store, schedule.NewRequest(store, pod), decided); fault != "" {
				t.Fatalf("seed %d, %s pod %s: %s\n%s", *seed, form, pod.Name, fault, must(json.Marshal(c.candidate.Spec)))
			}
		}
		outcomes[outcome(decided)]++
	}
	t.Logf("%d cases on %d nodes against %s: %v", len(all), len(before.Nodes), version, outcomes)
	for _, kind := range []string{"bound", "refused for ports", "refused otherwise"} {
		if outcomes[kind] < len(all)/10 {
			t.Errorf("only %d cases were %s, too few to test much", outcomes[kind], kind)
		}
	}
}

func (p *admin) stageCases(t *testing.T, d dice) (all []schedulingCase) {
	var pools [][]*corev1.Node
	for number := range 40 {
		pools = append(pools, d.pool(number))
		for _, node := range pools[number] {
			check(t, p.send(http.MethodPost, "/api/v1/nodes", node, nil))
		}
	}
	var creating errgroup.Group
	creating.SetLimit(8)
	for number := range *cases {
		c := d.schedulingCase(number, pick(d, pools...))
		all = append(all, c)
		creating.Go(func() error { return p.send(http.MethodPost, podsPath, c.candidate, nil) })
		for _, h := range c.holders {
			creating.Go(func() error { return p.stageHolder(h) })
		}
	}
	check(t, creating.Wait())
	return all
}

func (p *admin) stageHolder(h holder) error {
	path := podsPath + "/" + h.pod.Name
	err := p.send(http.MethodPost, podsPath, h.pod, nil)
	if err == nil && h.terminating {
		// With no kubelet to confirm it, the pod stays.
		err = p.send(http.MethodDelete, path, nil, nil)
	}
	if err == nil && h.phase != "" {
		err = p.send(http.MethodPatch, path+"/status", map[string]corev1.PodStatus{"status": {Phase: h.phase}}, nil)
	}
	return err
}

func outcome(decided *object.Pod) string {
	if decided.Node != "" {
		return "bound"
	}
	if message, _ := query.ParseScheduling(decided.Stuck.Message); message.Has(report.CauseScheduling) {
		return "refused for ports"
	}
	return "refused otherwise"
}

func disagreement(store *object.Store, request *schedule.Request, decided *object.Pod) string {
	if decided.Node != "" {
		if node := store.Node(decided.Node); !request.Fits(store, node) {
			return "the scheduler chose " + node.Name + ", which we exclude by " + string(firstObstacle(request, node))
		}
		return ""
	}
	message, ok := query.ParseScheduling(decided.Stuck.Message)
	if !ok {
		return "cannot parse " + decided.Stuck.Message
	}
	theirs, ours := map[report.Cause]int{}, map[report.Cause]int{}
	for _, part := range message.Parts {
		theirs[part.Cause] += part.Nodes
	}
	for node := range store.Nodes() {
		if request.Fits(store, node) {
			return "we say that " + node.Name + " fits, and the scheduler: " + decided.Stuck.Message
		}
		ours[firstObstacle(request, node)]++
	}
	if schedule.PinnedNode(request.Pod) != "" {
		// Whether the nodes that a pinned pod never tried are counted depends on the version.
		delete(ours, report.CauseSelector)
		delete(theirs, report.CauseSelector)
	}
	if !maps.Equal(ours, theirs) {
		return "we count " + string(must(json.Marshal(ours))) + ", and the scheduler: " + decided.Stuck.Message
	}
	return ""
}

// firstObstacle follows the order of the scheduler's filters, which counts a node under the first.
func firstObstacle(request *schedule.Request, node *object.Node) report.Cause {
	exclusion := request.Exclusion(node)
	switch pinned := schedule.PinnedNode(request.Pod); {
	case pinned != "" && pinned != node.Name:
		return report.CauseSelector
	case exclusion.Cordoned, len(exclusion.Taints) > 0:
		return report.CauseTaint
	case exclusion.Selector:
		return report.CauseSelector
	}
	return report.CauseScheduling
}
