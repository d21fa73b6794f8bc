package explain_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

// probing turns the claim into a port that only a probe reveals.
func probing(w *object.Workload) { w.HostNetwork, w.Probed, w.Claims = true, w.Claims, nil }

func listening(place, unit string, nodes ...string) func(*stage.Cluster) {
	return func(c *stage.Cluster) {
		for _, node := range nodes {
			c.Listen(node, place, stage.Unit(unit))
		}
	}
}

func TestRisks(t *testing.T) {
	empty := func(*stage.Cluster) {}
	resolved := listening("127.0.0.53:53", "systemd-resolved", "n1", "n2")
	running := func(c *stage.Cluster) {
		for _, node := range c.Nodes {
			c.Serve(c.Pod("web", node.Name, 80))
		}
	}
	cordoned := func(c *stage.Cluster) {
		for _, node := range c.Nodes {
			node.Cordoned = true
		}
	}
	onWindows := func(w *object.Workload) {
		w.Placement.NodeSelector = map[string]string{corev1.LabelOSStable: "windows"}
	}
	const free, twoHeld = "free, n1 free, n2 free, n3 free", "n1 blocked[bind], n2 blocked[bind], n3 free"
	const unselected = "not-ports, n1 not-ports[selector], n2 not-ports[selector], n3 not-ports[selector]"
	for _, r := range []struct {
		name     string
		stage    func(*stage.Cluster)
		workload *object.Workload
		// strict is empty where it makes no difference.
		plain, strict string
		risk          []string
	}{
		{"a clean DaemonSet", empty, deployment("new", 0, 80, everywhere, onHost), free, "", nil},
		{"a clean Deployment", empty, deployment("new", 2, 80, surging), free, "", nil},
		{"no replicas", resolved, deployment("new", 0, 53, onHost, surging), free, "", nil},
		{"nothing declared on the host network", empty, deployment("new", 1, 80, onHost, func(w *object.Workload) { w.Claims = nil }), "free", "", nil},
		{"TIME_WAIT", func(c *stage.Cluster) { c.Hold("n1", "192.0.2.1:80", port.TimeWait, port.Owner{}) },
			deployment("new", 0, 80, everywhere, onHost), free, "", nil},
		{"a node that the scheduler avoids", func(c *stage.Cluster) { c.Serve(c.Pod("web", "n1", 80)) },
			deployment("new", 1, 80), "free, n1 blocked[scheduling], n2 free, n3 free", "", nil},
		{"a DaemonSet for other nodes", empty, deployment("new", 0, 80, everywhere, onWindows), unselected, "", nil},

		{"a holder on loopback", resolved, deployment("dns", 0, 53, everywhere, onHost), free, "blocked, " + twoHeld,
			says("n1 and n2", "systemd-resolved.service", "127.0.0.53:53")},
		{"and a wildcard hostIP", resolved, deployment("dns", 0, 53, everywhere, onHost, at("0.0.0.0")), "blocked, " + twoHeld, "", nil},
		{"and its very address", resolved, deployment("dns", 0, 53, everywhere, onHost, at("127.0.0.53")), "blocked, " + twoHeld, "", nil},
		{"and another address", resolved, deployment("dns", 0, 53, everywhere, onHost, at("169.254.20.10")), free, "", nil},
		{"and one on the node's address", func(c *stage.Cluster) {
			resolved(c)
			c.Listen("n1", "192.0.2.1:53", stage.Unit("dnsmasq"))
		}, deployment("dns", 0, 53, everywhere, onHost), "blocked, n1 blocked[bind], n2 free, n3 free", "", nil},

		{"held on two of three nodes", listening("0.0.0.0:80", "nginx", "n1", "n2"), deployment("new", 1, 80, onHost),
			"free, " + twoHeld, "blocked, " + twoHeld, says("n1 and n2", "crash", "nginx.service", ":80")},
		{"and the third is silent", func(c *stage.Cluster) {
			listening("0.0.0.0:80", "nginx", "n1", "n2")(c)
			delete(c.Snapshots, "n3")
		}, deployment("new", 1, 80, onHost), "unknown, n1 blocked[bind], n2 blocked[bind], n3 unknown",
			"blocked, n1 blocked[bind], n2 blocked[bind], n3 unknown", says("nginx.service")},
		{"a capture on one", listening("0.0.0.0:80", "nginx", "n1"), deployment("new", 1, 80),
			"free, n1 blocked[capture], n2 free, n3 free", "blocked, n1 blocked[capture], n2 free, n3 free", says("n1", "silently take")},
		{"a probe's port on two", listening("0.0.0.0:80", "nginx", "n1", "n2"), deployment("new", 1, 80, probing),
			"free, " + twoHeld, "blocked, " + twoHeld, says("nginx.service")},

		{"an unchanged template", running, deployment("web", 3, 80, surging), free,
			"blocked, n1 blocked[scheduling], n2 blocked[scheduling], n3 blocked[scheduling]", says("unchanged", "80/TCP")},
		{"the next rollout", empty, deployment("new", 3, 80, surging), free, "blocked, n1 free, n2 free, n3 free", says("next rollout")},
		{"the ephemeral range", empty, deployment("new", 1, 40000, onHost), free,
			"blocked, n1 blocked[bind], n2 blocked[bind], n3 blocked[bind]", says("32768-60999")},
		{"a client that may be a server", listening("udp 0.0.0.0:51820", "vpn", "n1"), deployment("new", 0, 51820, everywhere, udp),
			free, "blocked, n1 blocked[capture], n2 free, n3 free", says("vpn.service")},
		{"no node takes it", cordoned, deployment("new", 1, 80), "not-ports, n1 not-ports[taint], n2 not-ports[taint], n3 not-ports[taint]",
			"blocked, n1 not-ports[taint], n2 not-ports[taint], n3 not-ports[taint]", says("no node")},
	} {
		t.Run(r.name, func(t *testing.T) {
			c := stage.New("n1", "n2", "n3")
			r.stage(c)
			q := apply(r.workload)
			plain := checkAll(c.Selection(), q)[0]
			q.Strict = true
			strict := checkAll(c.Selection(), q)[0]
			expect(t, plain.Answer, r.plain, nil)
			if r.strict == "" {
				if expect(t, strict.Answer, r.plain, nil); plain.Risk+strict.Risk != "" {
					t.Errorf("it has the risk %q", plain.Risk+strict.Risk)
				}
				return
			}
			expect(t, strict.Answer, r.strict, r.risk)
			expect(t, report.Answer{Summary: plain.Risk}, "", r.risk)
			if !strings.HasPrefix(plain.Summary, plain.Risk) || len(plain.Fixes) == 0 || len(strict.Fixes) == 0 {
				t.Errorf("the summary %q must lead with the risk, and have a fix: %q, %q", plain.Summary, plain.Fixes, strict.Fixes)
			}
		})
	}
}

func TestProbedPorts(t *testing.T) {
	empty := func(*stage.Cluster) {}
	unseen := func(then func(*stage.Cluster)) func(*stage.Cluster) {
		return func(c *stage.Cluster) {
			then(c)
			clear(c.Snapshots)
		}
	}
	declared := func(c *stage.Cluster) { c.HostPod("holder", "n1", 7000) }
	forwarded := func(c *stage.Cluster) { c.Serve(c.Pod("holder", "n1", 7000)) }
	router, local := deployment("router", 0, 7000, everywhere, probing), deployment("router", 0, 7000, everywhere, at("127.0.0.1"), probing)
	const free, held, allHeld = "free, n1 free, n2 free", "blocked, n1 blocked[bind], n2 free", "blocked, n1 blocked[bind], n2 blocked[bind]"
	for _, r := range []struct {
		name  string
		stage func(*stage.Cluster)
		check query.Check
		want  string
		says  []string
	}{
		{"nobody has it", empty, apply(router), free, nil},
		{"a daemon", listening("0.0.0.0:7000", "app", "n1"), apply(router), held, says("app.service", "probes")},
		{"a pod's socket", func(c *stage.Cluster) { c.Serve(c.HostPod("holder", "n1", 7000)) }, apply(router), held, says("holder-n1")},
		{"a claim that is not yet bound", declared, apply(router), held, says("claimed by pod apps/holder-n1")},
		{"a reservation", func(c *stage.Cluster) { c.Reserve("backup", "n1", 7000) }, apply(router), held, says("backup")},
		{"a claim with no agent", unseen(declared), apply(router), "blocked, n1 blocked[bind], n2 unknown", nil},
		{"a hostPort's rule", forwarded, apply(router), "blocked, n1 blocked[capture], n2 free", nil},
		{"a hostPort with no agent", unseen(forwarded), apply(router), "blocked, n1 blocked[capture], n2 unknown", nil},
		{"a node port", func(c *stage.Cluster) { c.NodePort("shop", 7000) }, apply(router), "blocked, n1 blocked[capture], n2 blocked[capture]", nil},
		{"its own old pod", func(c *stage.Cluster) { c.Listen("n1", "0.0.0.0:7000", stage.Of(c.HostPod("web", "n1"))) },
			apply(deployment("web", 2, 7000, surging, probing)), free, nil},
		{"a holder on loopback", listening("127.0.0.1:7000", "app", "n1"), apply(router), free, says("Risk: on n1")},
		{"and a probe of loopback", listening("127.0.0.1:7000", "app", "n1"), apply(local), held, nil},
		{"which spares the node's address", listening("192.0.2.1:7000", "app", "n1"), apply(local), free, nil},
		{"after a manifest that declares it", empty, apply(deployment("a", 0, 7000, everywhere, onHost), router), allHeld, says("DaemonSet/a")},
		{"before one", empty, apply(router, deployment("b", 0, 7000, everywhere, onHost)), allHeld, says("DaemonSet/router")},
		{"beside another probe", empty, apply(router, deployment("b", 1, 7000, probing)), allHeld, nil},
		{"more replicas than nodes", empty, apply(deployment("new", 3, 7000, probing)), "blocked, n1 free, n2 free", says("its own for 7000/TCP")},
	} {
		t.Run(r.name, func(t *testing.T) {
			c := stage.New("n1", "n2")
			r.stage(c)
			results := checkAll(c.Selection(), r.check)
			expect(t, results[len(results)-1].Answer, r.want, r.says)
		})
	}
}

func TestOnlyAChangedTemplateDeadlocks(t *testing.T) {
	tolerance := corev1.Toleration{Key: "edge", Operator: corev1.TolerationOpExists}
	affinity := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
		{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{"n1"}},
	}}}}
	adding := func(label string) func(*object.Workload, *object.Pod) {
		return func(_ *object.Workload, pod *object.Pod) { pod.Endpoint.Labels = append(pod.Endpoint.Labels, label) }
	}
	for name, r := range map[string]struct {
		edit    func(*object.Workload, *object.Pod)
		changed bool
	}{
		"a controller's label": {adding("pod-template-hash=5d8f"), false},
		"an injected label":    {adding("security.istio.io/tlsMode=istio"), false},
		"a default toleration": {func(w *object.Workload, _ *object.Pod) {
			w.Placement.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeNotReady}}
		}, false},
		"a DaemonSet's pinned pod": {func(w *object.Workload, pod *object.Pod) {
			w.Ref.Kind, pod.Workload.Kind, pod.Placement.Affinity = object.KindDaemonSet, object.KindDaemonSet, affinity
		}, false},
		"a removed label":    {adding("tier=edge"), true},
		"a new label":        {func(w *object.Workload, _ *object.Pod) { labelled("app=web", "v=2")(w) }, true},
		"the network":        {func(w *object.Workload, _ *object.Pod) { w.HostNetwork = true }, true},
		"a host port's peer": {func(w *object.Workload, _ *object.Pod) { w.Claims[0].ContainerPort++ }, true},
		"a containerPort": {func(w *object.Workload, _ *object.Pod) {
			w.ContainerPorts = []object.ContainerPort{{Key: stage.TCP(9000), Container: "main"}}
		}, true},
		"a selector": {func(w *object.Workload, _ *object.Pod) {
			w.Placement.NodeSelector = map[string]string{corev1.LabelHostname: "n1"}
		}, true},
		"an affinity":  {func(w *object.Workload, _ *object.Pod) { w.Placement.Affinity = affinity }, true},
		"a toleration": {func(w *object.Workload, _ *object.Pod) { w.Placement.Tolerations = []corev1.Toleration{tolerance} }, true},
	} {
		t.Run(name, func(t *testing.T) {
			c, w := stage.New("n1"), deployment("web", 1, 80, surging, labelled("app=web"))
			pod := c.Serve(c.Pod("web", "n1", 80))
			pod.Endpoint = &object.Endpoint{Labels: []string{"app=web"}}
			r.edit(w, pod)
			want, phrase := "free, n1 free", "looks unchanged"
			if r.changed {
				want, phrase = "blocked, n1 blocked[scheduling]", "the rollout would deadlock"
			}
			expect(t, checkAll(c.Selection(), apply(w))[0].Answer, want, says(phrase))
		})
	}
}

func TestServiceLBNamesWhomItWouldEvict(t *testing.T) {
	critical, _ := object.PriorityOfClass(object.NodeCritical)
	for name, r := range map[string]struct {
		edit   func(*stage.Cluster, *object.Pod, *object.Service)
		evicts bool
	}{
		"an ordinary pod":   {func(*stage.Cluster, *object.Pod, *object.Service) {}, true},
		"an equal priority": {func(_ *stage.Cluster, holder *object.Pod, _ *object.Service) { holder.Priority = critical }, false},
		"a static pod":      {func(_ *stage.Cluster, holder *object.Pod, _ *object.Service) { holder.StaticUID = "1f" }, false},
		"another svclb pod": {func(_ *stage.Cluster, holder *object.Pod, _ *object.Service) {
			holder.Balances = &object.Ref{Kind: object.KindService, Namespace: "kube-system", Name: "traefik"}
		}, false},
		"no priority class": {func(_ *stage.Cluster, _ *object.Pod, s *object.Service) { s.BalancerPriorityClass = new("") }, false},
		"an older k3s":      {func(c *stage.Cluster, _ *object.Pod, _ *object.Service) { c.Nodes[0].KubeletVersion = "v1.29.5+k3s1" }, false},
		"a tolerated taint": {func(c *stage.Cluster, _ *object.Pod, s *object.Service) {
			c.Nodes[0].Taints = []corev1.Taint{{Key: "edge", Effect: corev1.TaintEffectNoSchedule}}
			s.BalancerTolerations = []corev1.Toleration{{Key: "edge", Operator: corev1.TolerationOpExists}}
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := stage.New("n1", "n2")
			c.Nodes[0].KubeletVersion = "v1.34.3+k3s1"
			service := &object.Service{
				Namespace: stage.Namespace, Name: "gateway", Type: corev1.ServiceTypeLoadBalancer, Ports: []object.ServicePort{{Protocol: port.TCP, Port: 80}},
			}
			r.edit(c, c.Serve(c.Pod("web", "n1", 80)), service)
			got := checkAll(c.Selection(), query.Check{Services: []*object.Service{service}})[0]
			expect(t, got.Answer, "blocked, n1 blocked[scheduling], n2 free", nil)
			mentioned := slices.ContainsFunc(append(got.Notes, got.Summary), func(s string) bool { return strings.Contains(s, "evict") })
			if mentioned != r.evicts || strings.Contains(got.Summary, "would evict pod apps/web-n1") != r.evicts {
				t.Errorf("%s %q", got.Summary, got.Notes)
			}
		})
	}
}

func TestAServiceRespectsAReservation(t *testing.T) {
	c := stage.New("n1", "n2")
	c.Reserve("backup", "n1", 30080)
	c.Nodes[0].KubeletVersion = "v1.34.3+k3s1"
	nodePort, checked, balancer := stage.New().NodePort("shop", 30080), stage.New().NodePort("shop", 30081), stage.New().NodePort("shop", 0)
	checked.HealthCheckPort = 30080
	balancer.Type, balancer.Ports[0].Port = corev1.ServiceTypeLoadBalancer, 30080
	for service, cause := range map[*object.Service]string{nodePort: "capture", checked: "bind", balancer: "scheduling"} {
		got := checkAll(c.Selection(), query.Check{Services: []*object.Service{service}})[0]
		expect(t, got.Answer, "blocked, n1 blocked["+cause+"], n2 free", says("backup"))
	}
}
