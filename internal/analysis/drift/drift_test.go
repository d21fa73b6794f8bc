package drift_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/analysis/expected"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

const node = "n1"

var deadSandbox = netip.MustParseAddr("10.244.0.250")

// row is one state of the node. Findings are written as brief gives them, and says are phrases of
// their summaries and fixes.
type row struct {
	name       string
	stage      func(c *stage.Cluster)
	want, says []string
}

func ledgers(c *stage.Cluster) *ledger.Node { return ledger.Join(c.View().Node(c.Nodes[0])) }

func candidates(c *stage.Cluster, n *ledger.Node) []*report.Finding {
	queue := schedule.NewQueue()
	for _, pod := range c.Pods {
		queue.Replace(nil, pod)
	}
	queue.Update(n.Objects, nil, func(string) {})
	return drift.Fold(drift.Current(drift.Candidates(n, queue), stage.Now.After), drift.Folding{})
}

func find(c *stage.Cluster, accepted ...expected.Entry) []*report.Finding {
	accept := func(f *report.Finding) drift.Acceptance { return expected.List(accepted).Accept(f, nil) }
	return drift.Choose(candidates(c, ledgers(c)), accept)
}

func brief(f *report.Finding) string {
	s := fmt.Sprintf("%s %s %s %s", f.Severity, f.Kind, f.Place(), f.Subject.Stable())
	for _, holder := range f.Holders {
		s += " < " + holder.Stable()
	}
	if f.Confidence == report.Likely {
		s += " (likely)"
	}
	return strings.ReplaceAll(s, stage.Namespace+"/Deployment/", "")
}

func run(t *testing.T, rows []row) {
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) {
			c := stage.New(node)
			r.stage(c)
			var got []string
			prose := ""
			for _, f := range find(c) {
				got, prose = append(got, brief(f)), prose+f.Summary+" "+f.Fix+" "+f.Expected+"\n"
				if f.Summary == "" || f.Fix == "" || strings.Contains(prose, wording.Missing) {
					t.Errorf("%s lacks some of its summary or fix: %s", brief(f), prose)
				}
			}
			if diff := cmp.Diff(r.want, got); diff != "" {
				t.Errorf("findings (-want +got):\n%s%s", diff, prose)
			}
			for _, phrase := range r.says {
				if !strings.Contains(prose, phrase) {
					t.Errorf("no %q in:\n%s", phrase, prose)
				}
			}
		})
	}
}

func is(findings ...string) []string { return findings }

func TestHealthyStatesAreQuiet(t *testing.T) {
	run(t, []row{
		{name: "a hostPort has a rule and no socket", stage: func(c *stage.Cluster) { c.Serve(c.Pod("web", node, 80)) }},
		{name: "a hostNetwork pod has its socket", stage: func(c *stage.Cluster) { c.Serve(c.HostPod("web", node, 80)) }},
		{name: "a rule comes before its pod's address", stage: func(c *stage.Cluster) {
			pod := c.Serve(c.Pod("web", node, 80))
			pod.Phase, pod.IPs, pod.Containers = corev1.PodPending, nil, nil
		}},
		{name: "a terminating pod has closed its socket", stage: func(c *stage.Cluster) { c.HostPod("web", node, 80).Deadline = stage.Now.Add(time.Minute) }},
		{name: "a completed pod has lost its rule", stage: func(c *stage.Cluster) { c.Pod("job", node, 80).Phase = corev1.PodSucceeded }},
		{name: "a slow starter has not bound yet", stage: func(c *stage.Cluster) { c.HostPod("db", node, 80).Containers[0].Starting = true }},
		{name: "workers of one server share a port", stage: func(c *stage.Cluster) {
			pod := c.Serve(c.HostPod("web", node, 80))
			c.Listen(node, "0.0.0.0:80", stage.Of(pod)).Owner.PID++
		}},
		{name: "a restarted container binds before its status names it", stage: func(c *stage.Cluster) {
			s := c.Listen(node, "0.0.0.0:80", stage.Of(stage.Crash(c.HostPod("web", node, 80))))
			s.Owner.ContainerID, s.Since = "newest", stage.Now.Add(-time.Second)
		}},
		{name: "a Pending pod has a node left", stage: func(c *stage.Cluster) {
			c.Nodes = append(c.Nodes, &object.Node{Name: "n2"})
			c.Serve(c.Pod("web", node, 80))
			c.Pod("other", "", 80)
		}},
		{name: "Cilium serves hostPorts in eBPF", stage: func(c *stage.Cluster) {
			c.Pod("web", node, 80)
			c.Unread(node, port.SourceForwards, "Cilium")
		}},
		{name: "CRI-O holds a socket beside a live pod", stage: func(c *stage.Cluster) {
			c.Serve(c.Pod("web", node, 80))
			c.Listen(node, "0.0.0.0:80", stage.Unit("crio"))
		}},
		{name: "kube-proxy holds a placeholder", stage: func(c *stage.Cluster) {
			c.NodePort("shop", 30080)
			c.Listen(node, "0.0.0.0:30080", stage.Unit("kube-proxy"))
		}},
		{name: "a silent node", stage: func(c *stage.Cluster) {
			c.Pod("web", node, 80)
			c.HostPod("db", node, 81)
			delete(c.Snapshots, node)
		}},
		{name: "stale objects make no rule stale", stage: func(c *stage.Cluster) {
			c.Rule(node, 80, deadSandbox)
			c.Stale = true
		}},
		{name: "an unseen owner may be the claimant", stage: func(c *stage.Cluster) {
			c.HostPod("web", node, 80)
			c.Listen(node, "0.0.0.0:80", port.Owner{})
			c.Unread(node, port.SourceOwners, "no root")
		}},
	})
}

func TestIDOutlastsRestarts(t *testing.T) {
	id := func(podName string, pid int32, number uint16) string {
		c := stage.New(node)
		stage.Crash(c.HostPod("dns", node, number)).Name = podName
		c.Listen(node, fmt.Sprint("0.0.0.0:", number), stage.Unit("dnsmasq")).Owner.PID = pid
		return find(c)[0].ID
	}
	if first := id("dns-a", 1, 53); first != id("dns-b", 2, 53) || first == id("dns-a", 1, 54) {
		t.Error("the id must follow the workload and port, and neither the pod's name nor a pid")
	}
}

func TestOnlyWhatIsSeenDisprovesAFinding(t *testing.T) {
	c := stage.New(node)
	c.Rule(node, 80, deadSandbox)
	stale := find(c)[0]
	c.Snapshots[node].Forwards = nil
	if !drift.Disproves(ledgers(c), stale) {
		t.Error("a rule that has gone from a table that was read must end its finding")
	}
	c.Unread(node, port.SourceForwards, "no access")
	if drift.Disproves(ledgers(c), stale) {
		t.Error("a table that was not read ended a finding")
	}
}

func TestAYoungLeftoverDoesNotEndItsFinding(t *testing.T) {
	c := stage.New(node)
	s := c.Listen(node, "0.0.0.0:80", stage.Of(stage.Crash(c.HostPod("web", node, 80))))
	s.Owner.ContainerID = "long-gone"
	orphan := find(c)[0]
	// A restarted agent sees every socket for the first time.
	s.Since = stage.Now
	if orphan.Kind != drift.OrphanedBind || drift.Disproves(ledgers(c), orphan) {
		t.Errorf("%s is disproved by an agent's restart", brief(orphan))
	}
}

func TestAcceptingOneOwnerLeavesAnother(t *testing.T) {
	c := stage.New(node)
	c.Listen(node, "192.0.2.1:9102", stage.Unit("backup"))
	accepted := expected.List{{Reason: "ours", Owner: expected.Owner{Unit: "backup.service"}}}
	choose := func() *report.Finding { return find(c, accepted...)[0] }
	if f := choose(); f.Severity != report.Info || f.Expected != "ours" {
		t.Errorf("got %s, want it lowered to info", brief(f))
	}
	c.Listen(node, "192.0.2.9:9102", stage.Unit("intruder"))
	if got, want := brief(choose()), "warning UndeclaredBind 9102/TCP intruder.service"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAcceptingAnUnboundClaimLeavesAStrangerOnItsPort(t *testing.T) {
	c := stage.New(node)
	c.HostPod("web", node, 9100)
	c.Listen(node, "0.0.0.0:9100", stage.Unit("intruder"))
	var got []string
	for _, f := range find(c, expected.Entry{Reason: "binds on demand", Kinds: []report.Kind{drift.UnboundClaim}, Owner: expected.Owner{Workload: "Deployment/web"}}) {
		got = append(got, brief(f))
	}
	if want := is("info UnboundClaim 9100/TCP web < intruder.service", "warning UndeclaredBind 9100/TCP intruder.service"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAcceptingOneAddressLeavesAnother(t *testing.T) {
	accepted := expected.List{{Reason: "ours", Address: "0.0.0.0"}}
	for further, want := range map[string]report.Severity{
		"127.0.0.1:123": report.Info, "192.0.2.1:123": report.Info, "[::1]:123": report.Info, "[::]:123": report.Warning, "[fd00::1]:123": report.Warning,
	} {
		c := stage.New(node)
		c.Listen(node, "udp "+further, stage.Unit("clock"))
		c.Listen(node, "udp 0.0.0.0:123", stage.Unit("clock"))
		if f := find(c, accepted...)[0]; f.Severity != want {
			t.Errorf("with a socket on %s too, got %s", further, brief(f))
		}
	}
}

func TestAFailingClaimWithNoListenerNeedsAProbe(t *testing.T) {
	c := stage.New(node)
	stage.Crash(c.HostPod("ingress", node, 10254, 80))
	c.Listen(node, "0.0.0.0:80", stage.Unit("nginx"))
	c.Serve(c.HostPod("fine", node, 9100))
	if ports, urgent := drift.NeedProbe(ledgers(c)); !slices.Equal(ports.Ranges(), port.Ranges{port.One(10254)}) || !urgent {
		t.Errorf("the ports are %v (urgent %t), want 10254 at once", ports, urgent)
	}
}
