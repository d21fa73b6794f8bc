package explain_test

import (
	"net/netip"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/explain"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

func deployment(name string, replicas int32, number uint16, edits ...func(*object.Workload)) *object.Workload {
	w := &object.Workload{
		Ref: object.Ref{Kind: object.KindDeployment, Namespace: stage.Namespace, Name: name}, Replicas: replicas,
		Claims: []port.Claim{{Key: stage.TCP(number), ContainerPort: number, Container: "main"}},
	}
	for _, edit := range edits {
		edit(w)
	}
	return w
}

func onHost(w *object.Workload)     { w.HostNetwork = true }
func everywhere(w *object.Workload) { w.Ref.Kind = object.KindDaemonSet }
func udp(w *object.Workload)        { w.Claims[0].Protocol = port.UDP }
func surging(w *object.Workload)    { w.Surge = 1 }

func at(hostIP string) func(*object.Workload) {
	return func(w *object.Workload) { w.Claims[0].HostIP = hostIP }
}

func labelled(labels ...string) func(*object.Workload) {
	return func(w *object.Workload) { w.Endpoint = &object.Endpoint{Labels: labels} }
}

func apply(workloads ...*object.Workload) query.Check { return query.Check{Workloads: workloads} }

// TestCheck judges the last object of each row.
func TestCheck(t *testing.T) {
	empty := func(*stage.Cluster) {}
	claimed := func(c *stage.Cluster) { c.Serve(c.Pod("web", "n1", 80)) }
	nginx := func(c *stage.Cluster) { c.Listen("n1", "0.0.0.0:80", stage.Unit("nginx")) }
	balancer := query.Check{Services: []*object.Service{{
		Namespace: stage.Namespace, Name: "gateway", Type: corev1.ServiceTypeLoadBalancer, Ports: []object.ServicePort{{Protocol: port.TCP, Port: 80}},
	}}}
	const free = "free, n1 free, n2 free"
	for _, r := range []struct {
		name  string
		stage func(*stage.Cluster)
		check query.Check
		want  string
		says  []string
	}{
		{"Pending on one node", claimed, apply(deployment("new", 0, 80, everywhere)), "blocked, n1 blocked[scheduling], n2 free", says("keep the two on different nodes")},
		{"one replica has room", claimed, apply(deployment("new", 1, 80)), "free, n1 blocked[scheduling], n2 free", nil},
		{"two have not", claimed, apply(deployment("new", 2, 80)), "blocked, n1 blocked[scheduling], n2 free", says("fits on only 1")},
		{"more replicas than nodes", empty, apply(deployment("new", 3, 80)), "blocked, n1 free, n2 free", says("a node of its own")},
		{"an upgrade replaces its own pods", claimed, apply(deployment("web", 2, 80)), free, nil},
		{"a surge with a spare node", claimed, apply(deployment("web", 1, 80, surging)), free, nil},
		{"a surge with none", claimed, apply(deployment("web", 2, 80, surging, labelled("v=2"))), "blocked, n1 blocked[scheduling], n2 free", says("deadlock", "maxSurge: 0")},
		{"a failed bind", nginx, apply(deployment("new", 0, 80, everywhere, onHost)), "blocked, n1 blocked[bind], n2 free", says("nginx.service")},
		{"captured traffic", nginx, apply(deployment("new", 0, 80, everywhere)), "blocked, n1 blocked[capture], n2 free", says("silently take")},
		{"a node that the scheduler would not avoid", nginx, apply(deployment("new", 1, 80, onHost)), "free, n1 blocked[bind], n2 free", says("would crash on n1, which the scheduler may still choose")},
		{"two manifests", empty, apply(deployment("a", 0, 80, everywhere), deployment("b", 1, 80)),
			"blocked, n1 blocked[scheduling], n2 blocked[scheduling]", says("among these manifests")},
		{"a DaemonSet keeps its place, though it comes later", empty, apply(deployment("b", 1, 80), deployment("a", 0, 80, everywhere)), free, nil},
		{"a sidecar", empty, apply(deployment("new", 1, 80, func(w *object.Workload) { w.Claims[0].Sidecar = true })),
			"blocked, n1 blocked[other], n2 blocked[other]", says("never forwards")},
		{"the ephemeral range", empty, apply(deployment("new", 1, 40000, onHost)), free, says("ip_local_reserved_ports")},
		{"TIME_WAIT passes", func(c *stage.Cluster) { c.Hold("n1", "192.0.2.1:80", port.TimeWait, port.Owner{}) },
			apply(deployment("new", 0, 80, everywhere, onHost)), free, says("TIME_WAIT")},
		{"no port, and no node that will have it", func(c *stage.Cluster) { c.Nodes[0].Cordoned, c.Nodes[1].Cordoned = true, true },
			apply(deployment("new", 1, 80, func(w *object.Workload) { w.Claims = nil })), "not-ports, n1 not-ports[taint], n2 not-ports[taint]", nil},
		{"a silent node", func(c *stage.Cluster) { delete(c.Snapshots, "n2") }, apply(deployment("new", 0, 80, everywhere)), "unknown, n1 free, n2 unknown", nil},
		{"a node port that is taken", func(c *stage.Cluster) { c.NodePort("shop", 30080) },
			query.Check{Services: []*object.Service{stage.New().NodePort("new", 30080)}}, "blocked, n1 free, n2 free", says("belongs to Service apps/shop")},
		{"a LoadBalancer on k3s", func(c *stage.Cluster) {
			c.Serve(c.Pod("svclb-traefik", "n1", 80)).Balances = &object.Ref{Kind: object.KindService, Namespace: "kube-system", Name: "traefik"}
		}, balancer, "blocked, n1 blocked[scheduling], n2 free", says("Service kube-system/traefik", "--disable=traefik")},
		{"OnDelete keeps its old pods", claimed,
			apply(deployment("web", 1, 81, func(w *object.Workload) { w.KeepsPods = true }), deployment("new", 0, 80, everywhere)),
			"blocked, n1 blocked[scheduling], n2 free", nil},
		{"two spellings of one address", empty, apply(deployment("a", 0, 80, everywhere, onHost, at("fd00::1")), deployment("b", 0, 80, everywhere, onHost, at("fd00:0::1"))),
			"blocked, n1 blocked[bind], n2 blocked[bind]", says("takes to be apart")},
		{"two addresses", empty, apply(deployment("a", 0, 80, everywhere, at("fd00::1")), deployment("b", 0, 80, everywhere, at("fd00::2"))), free, nil},
		{"a higher priority", claimed, apply(deployment("new", 0, 80, everywhere, func(w *object.Workload) { w.Priority = 9 })),
			"blocked, n1 blocked[scheduling], n2 free", says("may evict")},
		{"an update keeps its node port", func(c *stage.Cluster) { c.NodePort("shop", 30080) },
			query.Check{Services: []*object.Service{stage.New().NodePort("shop", 0), stage.New().NodePort("new", 30080)}},
			"blocked, n1 free, n2 free", says("belongs to Service apps/shop")},
		{"a LoadBalancer with ServiceLB off", func(c *stage.Cluster) {
			c.Nodes[0].KubeletVersion, c.NodePort("other", 0).Type = "v1.34.3+k3s1", corev1.ServiceTypeLoadBalancer
		}, balancer, "free", says("taken to be disabled")},
		{"a hostPort over a resolver on loopback", func(c *stage.Cluster) { c.Listen("n1", "127.0.0.53:53", stage.Unit("systemd-resolved")) },
			apply(deployment("dns", 0, 53, everywhere)), "blocked, n1 blocked[capture], n2 free", says("127.0.0.53:53", "silently take", "a hostIP")},
		{"a hostIP spares that resolver", func(c *stage.Cluster) { c.Listen("n1", "127.0.0.53:53", stage.Unit("systemd-resolved")) },
			apply(deployment("dns", 0, 53, everywhere, at("192.0.2.1"))), free, nil},
		{"an IPv4 node port over a dual-stack socket that the pod has now", func(c *stage.Cluster) { dualStackUnderNodePort(c, 30080) },
			apply(deployment("web", 1, 30080, onHost)),
			"blocked, n1 blocked[capture], n2 blocked[capture]", says("node port of Service apps/shop")},
		{"a hostPort on a health-check node port", func(c *stage.Cluster) { c.NodePort("shop", 30080).HealthCheckPort = 32000 },
			apply(deployment("new", 1, 32000)), "blocked, n1 blocked[capture], n2 blocked[capture]", says("health check of Service apps/shop")},
		{"a listener on ::1, where pods have no IPv6", func(c *stage.Cluster) { c.Listen("n1", "[::1]:80", stage.Unit("app")) },
			apply(deployment("new", 0, 80, everywhere)), free, nil},
		{"and where they have", func(c *stage.Cluster) {
			c.Listen("n1", "[::1]:80", stage.Unit("app"))
			pod := c.Pod("other", "n1")
			pod.IPs = append(pod.IPs, netip.MustParseAddr("fd44::2"))
		}, apply(deployment("new", 0, 80, everywhere)), "blocked, n1 blocked[capture], n2 free", nil},
		{"a hostIP of a family that pods lack", func(c *stage.Cluster) { c.Pod("other", "n1") },
			apply(deployment("new", 0, 80, everywhere, at("::"))), "blocked, n1 blocked[other], n2 free", says("no address of the family")},
		{"a UDP socket in the ephemeral range may be a server", func(c *stage.Cluster) { c.Listen("n1", "udp 0.0.0.0:51820", stage.Unit("vpn")) },
			apply(deployment("new", 0, 51820, everywhere, udp)), free, says("vpn.service", "taken for a client")},
		{"a tunnel's is one", func(c *stage.Cluster) { c.Listen("n1", "udp 0.0.0.0:51820", port.Owner{Kernel: true, Link: "wg0"}) },
			apply(deployment("new", 0, 51820, everywhere, udp)), "blocked, n1 blocked[capture], n2 free", says("wg0")},
		{"a bind on a health-check node port", func(c *stage.Cluster) { c.NodePort("shop", 30080).HealthCheckPort = 32000 },
			apply(deployment("new", 1, 32000, onHost)), "blocked, n1 blocked[bind], n2 blocked[bind]", nil},
		{"a LoadBalancer elsewhere", claimed, balancer, "free", nil},
	} {
		t.Run(r.name, func(t *testing.T) {
			c := stage.New("n1", "n2")
			r.stage(c)
			results := checkAll(c.Selection(), r.check)
			expect(t, results[len(results)-1].Answer, r.want, r.says)
		})
	}
}

// freePorts runs a search, with probes that find the cluster's hidden sockets.
func freePorts(c *stage.Cluster, q query.Free) (numbers []uint16) {
	search := explain.NewSearch(c.Selection(), q)
	for plan, more := search.Next(); more; plan, more = search.Next() {
		for _, hidden := range c.Hidden {
			search.Exclude(slices.DeleteFunc(slices.Clone(hidden), func(s port.Socket) bool { return !plan.Ports.Contains(s.Port) }))
		}
	}
	for _, free := range search.Ports() {
		numbers = append(numbers, free.Port)
	}
	return numbers
}

func TestFreeLooksPastPortsThatOnlyAProbeFinds(t *testing.T) {
	for _, held := range []uint16{4, 5, 21, 100, 101} {
		c := stage.New("n1")
		for i := range held {
			c.Hold("n1", "0.0.0.0:"+strconv.Itoa(20000+int(i)), port.Bound, stage.Unit("app"))
		}
		want := []uint16{20000 + held}
		if held > 100 {
			want = nil
		}
		if got := freePorts(c, query.Free{Range: port.Range{From: 20000, To: 20100}, Count: 1}); !slices.Equal(got, want) {
			t.Errorf("with %d ports bound, got %v, want %v", held, got, want)
		}
	}
}

func TestFreeSkipsEveryLedger(t *testing.T) {
	c := stage.New("n1", "n2")
	c.Pod("web", "n1", 30001)
	c.Listen("n2", "127.0.0.1:30002", stage.Unit("app"))
	c.Rule("n1", 30003, c.Nodes[0].Addrs[0])
	c.NodePort("shop", 30004)
	c.Hold("n2", "192.0.2.2:30005", port.Connected, stage.Unit("app"))
	c.Listen("n1", "udp 0.0.0.0:30006", stage.Unit("app"))
	got := freePorts(c, query.Free{Range: port.Range{From: 30000, To: 30006}})
	if want := []uint16{30000, 30006}; !slices.Equal(got, want) {
		t.Errorf("free ports are %v, want %v", got, want)
	}
}

func TestTooMuchWorkIsRefused(t *testing.T) {
	c, huge := stage.New(), deployment("huge", 1, 1)
	for i := range 2000 {
		c.Nodes = append(c.Nodes, &object.Node{Name: strconv.Itoa(i)})
		huge.Claims = append(huge.Claims, port.Claim{Key: stage.TCP(uint16(i + 2))})
	}
	_, check := explain.PlanCheck(c.Selection(), apply(huge))
	_, why := explain.PlanWhy(c.Selection(), query.Why{Object: huge.Ref, Workload: huge})
	_, usual := explain.PlanCheck(c.Selection(), apply(deployment("usual", 1, 80)))
	if check == nil || why == nil || usual != nil {
		t.Errorf("2,000 ports gave %v and %v, and one port gave %v", check, why, usual)
	}
}

func TestCheckSeesServicesAsTheyWillBe(t *testing.T) {
	c := stage.New("n1")
	c.NodePort("shop", 30500)
	moved := stage.New().NodePort("shop", 30501)
	moved.Selector, moved.Ports[0].Target = map[string]string{"app": "shop"}, 30501
	selected := func(w *object.Workload) { w.Endpoint = &object.Endpoint{Labels: []string{"app=shop"}} }
	for _, r := range []struct {
		workload *object.Workload
		want     string
	}{
		{deployment("heir", 1, 30500, onHost), "free, n1 free"},
		{deployment("rival", 1, 30501, onHost), "blocked, n1 blocked[capture]"},
		{deployment("rival", 1, 30501), "blocked, n1 blocked[capture]"},
		{deployment("shop", 1, 30501, onHost, selected), "free, n1 free"},
	} {
		expect(t, checkAll(c.Selection(), query.Check{Workloads: []*object.Workload{r.workload}, Services: []*object.Service{moved}})[0].Answer, r.want, nil)
	}
}

func TestNodesLeftOutAreNoShortage(t *testing.T) {
	c, two := stage.New("n1", "n2"), apply(deployment("new", 2, 80))
	narrowed := c.Selection()
	narrowed.Nodes = narrowed.Nodes[:1]
	expect(t, checkAll(narrowed, two)[0].Answer, "free, n1 free", nil)
	c = stage.New("n1")
	c.Nodes[0].Implied = true
	expect(t, checkAll(c.Selection(), two)[0].Answer, "unknown, n1 free", says("Node objects"))
}
