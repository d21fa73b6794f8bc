//go:build e2e

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// The ports of the staged conflicts. Those of the ordinary workloads follow them.
const soakBindPort, soakClaimPort = 8800, 8801

// slow is longer than the grace, so that a passing state that is taken for drift becomes a finding.
const slow = grace + 2*time.Second

// soak is a cluster in ordinary use, with two conflicts that nobody mends.
type soak struct {
	*scenario
	random *rand.Rand
	jobs   int
}

type operation struct {
	name string
	run  func()
}

// TestOrdinaryOperationsRaiseNoWarning deals operations from a deck, which it shuffles again when it runs out. By default it
// deals the deck once. Changes to workloads overlap with each other and with restarts.
func TestOrdinaryOperationsRaiseNoWarning(t *testing.T) {
	seed := numberFrom(t, "SOAK_SEED", 1)
	s := &soak{scenario: newScenario(t, "soak", soakBindPort, soakClaimPort), random: rand.New(rand.NewPCG(uint64(seed), 0))}
	s.setUp()
	stop := s.watch(time.Now())
	deck := s.operations()
	total := numberFrom(t, "SOAK_OPERATIONS", len(deck))
	for i := 0; i < total && !t.Failed(); i++ {
		if i%len(deck) == 0 {
			s.random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		t.Logf("%s: %d of %d, seed %d: %s", time.Now().Format(time.TimeOnly), i+1, total, seed, deck[i%len(deck)].name)
		deck[i%len(deck)].run()
	}
	s.settle()
	time.Sleep(slow)
	stop()
	s.awaitConflicts()
}

func numberFrom(t *testing.T, variable string, otherwise int) int {
	number, err := strconv.Atoi(cmp.Or(os.Getenv(variable), strconv.Itoa(otherwise)))
	must(t, err)
	return number
}

func (s *soak) setUp() {
	surging := hostPortApp("surging", "", 8802)
	surging.readyAfter = slow
	recreated := hostNetworkApp("recreated", "", 8803).deployment()
	recreated.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	draining := hostNetworkApp("draining", "", 8804).with("-drain", slow.String()).rolling(2, 1, 1)
	draining.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(30))
	ordered := hostNetworkApp("ordered", "", 8805)
	set := &appsv1.StatefulSet{ObjectMeta: ordered.meta(), Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(2)), Selector: ordered.deployment().Spec.Selector, Template: ordered.template(),
	}}
	s.apply(surging.rolling(2, 1, 1), recreated, draining, set,
		hostPortApp("one-by-one", "", 8806).rolling(2, 0, 1), hostPortApp("spare-node", "", 8807).rolling(1, 1, 0),
		hostPortApp("ingress", "", 8808).daemonSet(), hostNetworkApp("exporter", "", 8809).daemonSet(),
		hostPortApp("first", node1, soakClaimPort).daemonSet())
	s.startDaemon(node1, "soak-holder", anyIPv4(soakBindPort))
	s.awaitRunning("first", node1)
	// Only the agent that saw this server fail can know of it.
	s.apply(hostPortApp("second", node1, soakClaimPort).daemonSet(), hostNetworkApp("runs-on", node1, soakBindPort).undeclared().with("-run-on").daemonSet())
	s.settle()
	s.awaitConflicts()
}

func (s *soak) awaitConflicts() {
	s.awaitFindings(
		finding{kind: drift.BindConflict, severity: report.Critical, node: node1, port: soakBindPort, holders: []string{"soak-holder.service"}},
		finding{kind: drift.SchedulingConflict, severity: report.Critical, node: node1, port: soakClaimPort})
}

var soakWorkloads = []string{
	"deploy/surging", "deploy/recreated", "deploy/draining", "deploy/one-by-one", "deploy/spare-node", "sts/ordered", "ds/ingress", "ds/exporter",
}

func (s *soak) operations() (deck []operation) {
	for _, workload := range soakWorkloads {
		deck = append(deck, operation{"roll out " + workload, func() {
			s.awaitRollout(workload)
			s.kubectl("rollout", "restart", workload)
		}})
	}
	return append(deck,
		operation{"scale", s.scale}, operation{"scale", s.scale}, operation{"run a Job", s.runJob},
		operation{"drain a node", s.drain}, operation{"reboot " + node2, s.reboot},
		operation{"restart a kubelet", func() { lab(s.t, "restart-kubelet", s.anyNode()) }},
		operation{"restart an agent", func() { s.replace(agentPod(s.t, s.anyNode()).Name) }},
		operation{"restart the aggregator", func() { s.replace(aggregatorPod(s.t).Name) }})
}

func (s *soak) anyNode() string { return nodes[s.random.IntN(len(nodes))] }

func (s *soak) kubectl(args ...string) { kubectl(s.t, append(args, "-n", s.namespace)...) }

func (s *soak) awaitRollout(workload string) {
	s.kubectl("rollout", "status", workload, "--timeout", waitTimeout.String())
}

// settle waits until nothing is under way.
func (s *soak) settle() {
	for _, workload := range soakWorkloads {
		s.awaitRollout(workload)
	}
	s.awaitJob()
}

func (s *soak) scale() {
	workload := []string{"deploy/surging", "deploy/draining", "deploy/one-by-one", "sts/ordered"}[s.random.IntN(4)]
	s.kubectl("scale", workload, "--replicas", strconv.Itoa(s.random.IntN(len(nodes))))
	time.Sleep(time.Duration(s.random.IntN(3)) * time.Second)
	s.kubectl("scale", workload, "--replicas", strconv.Itoa(len(nodes)))
}

// runJob starts more pods than there are nodes, so that one has to wait its turn.
func (s *soak) runJob() {
	s.awaitJob()
	s.jobs++
	name := fmt.Sprint("batch-", s.jobs)
	job := []app{hostPortApp(name, "", 8810), hostNetworkApp(name, "", 8810)}[s.random.IntN(2)].with("-for", slow.String()).job()
	job.Spec.Parallelism, job.Spec.Completions = new(int32(len(nodes)+1)), new(int32(len(nodes)+1))
	s.apply(job)
}

func (s *soak) awaitJob() {
	if s.jobs > 0 {
		s.kubectl("wait", "--for=condition=complete", fmt.Sprint("job/batch-", s.jobs), "--timeout", waitTimeout.String())
	}
}

func (s *soak) drain() {
	s.settle()
	node := s.anyNode()
	defer kubectl(s.t, "uncordon", node)
	kubectl(s.t, "drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout", waitTimeout.String())
	must(s.t, awaitRelease())
	time.Sleep(slow)
}

// reboot spares the node with the staged conflicts, whose daemon would not come back.
func (s *soak) reboot() {
	s.settle()
	reboot(s.t, node2, func() {})
	must(s.t, awaitRelease())
}

// replace deletes one of portdrift's pods, and waits until every node is seen again.
func (s *soak) replace(pod string) {
	kubectl(s.t, "delete", "pod", "-n", releaseNamespace, pod)
	must(s.t, awaitRelease())
}

// watch checks every answer until it is stopped.
func (s *soak) watch(start time.Time) (stop func()) {
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		checked := 0
		for {
			select {
			case <-done:
				s.t.Logf("checked %d answers of the aggregator", checked)
				return
			case <-time.After(time.Second):
			}
			// While the aggregator is away, the command fails, or answers by itself and with no grace.
			answer, err := latestDrift()
			if err != nil || slices.ContainsFunc(answer.Coverage.Gaps, func(gap report.Gap) bool { return gap.Node == "" && gap.Source == port.SourceAgent }) {
				continue
			}
			checked++
			if err := onlyStagedConflicts(answer, start); err != nil {
				s.t.Errorf("at %s: %v", time.Now().Format(time.TimeOnly), err)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		watching.Wait()
	})
	s.t.Cleanup(stop)
	return stop
}

// onlyStagedConflicts wants both open. An aggregator that has just started may instead have a gap for their node.
func onlyStagedConflicts(answer report.Drift, start time.Time) error {
	open := 0
	for _, f := range answer.Findings {
		switch staged := f.Port == soakBindPort || f.Port == soakClaimPort; {
		case !isWarningOrWorse(f), f.Resolved() && f.ResolvedAt.Before(start):
		case staged && f.Severity == report.Critical && !f.Resolved():
			open++
		default:
			return errors.New("a false alarm or a false all-clear:\n" + describeFindings([]*report.Finding{f}))
		}
	}
	unseen := slices.ContainsFunc(answer.Coverage.Gaps, func(gap report.Gap) bool { return gap.Node == node1 || gap.Node == "" })
	if open != 2 && (!unseen || time.Since(answer.Coverage.Since) > time.Minute) {
		return fmt.Errorf("%d of the staged conflicts are open, with %+v", open, answer.Coverage)
	}
	return nil
}
