package explain_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

// shop stages a node port with two pods, and lets the row change what serves it.
func shop(mode port.ProxyMode, change func(*object.Backends)) func(*stage.Cluster) {
	return func(c *stage.Cluster) {
		service := c.NodePort("shop", 30080)
		c.Snapshots["n1"].Proxy = port.Proxy{Mode: mode, NodePortAddrs: []netip.Addr{netip.IPv4Unspecified()}}
		backends := &object.Backends{Selector: map[string]string{"app": "shop"}, Ports: []object.BackendPort{{ServicePort: service.Ports[0]}}}
		for range 2 {
			pod := c.Pod("shop", "n1")
			backends.Ports[0].Endpoints = append(backends.Ports[0].Endpoints,
				object.Backend{Target: netip.AddrPortFrom(pod.IPs[0], 80), Pod: pod.Ref(), Node: "n1", Ready: true, Serving: true})
		}
		change(backends)
		c.Backends[service.Ref()] = backends
	}
}

func withClusterIP(staged func(*stage.Cluster)) func(*stage.Cluster) {
	return func(c *stage.Cluster) {
		staged(c)
		c.Services[0].ClusterIPs = []netip.Addr{netip.MustParseAddr("10.96.0.7")}
	}
}

func eachEndpoint(change func(*object.Backend)) func(*object.Backends) {
	return func(b *object.Backends) {
		for i := range b.Ports[0].Endpoints {
			change(&b.Ports[0].Endpoints[i])
		}
	}
}

func TestServices(t *testing.T) {
	none := func(selected ...object.SelectedPod) func(*object.Backends) {
		return func(b *object.Backends) { b.Ports[0].Endpoints, b.Selected = nil, selected }
	}
	running := object.SelectedPod{Name: "shop", Phase: corev1.PodRunning, IPs: []netip.Addr{netip.MustParseAddr("10.244.0.2")}}
	byProxy := func(target string) func(*port.Trace) {
		return func(trace *port.Trace) {
			nat := port.Rule{Store: port.IPTablesNFT, Table: "nat", Chain: "KUBE-SEP-1", Number: 2, Writer: port.ServiceProxy}
			trace.Paths[0].Branches = []port.Branch{{NAT: nat, Target: netip.MustParseAddrPort(target), Link: "cni0", Fate: port.SentOn}}
		}
	}
	both, healthy := says("30080", "svc/shop"), func(*object.Backends) {}
	onLoopback := func(mode port.ProxyMode) func(*stage.Cluster) {
		return func(c *stage.Cluster) {
			shop(mode, healthy)(c)
			c.Snapshots["n1"].Proxy.NodePortAddrs = []netip.Addr{port.AllLoopback}
		}
	}
	virtual := func(c *stage.Cluster) {
		shop(port.ProxyIPTables, healthy)(c)
		c.Services[0].Addrs = []netip.Addr{netip.MustParseAddr("192.0.2.200")}
		c.Snapshots["n1"].Network.Addrs = append(c.Snapshots["n1"].Network.Addrs, c.Services[0].Addrs...)
	}
	const lost, iptables, ipvs = "blocked endpoints service:lost", port.ProxyIPTables, port.ProxyIPVS
	runTraffic(t, []trafficRow{
		{"served", says("30080"), shop(iptables, healthy), byProxy("10.244.0.2:80"), "in use service route firewall pod:delivered", says("one of 2 endpoints")},
		{"served by IPVS", says("svc/shop"), shop(ipvs, healthy), nil, "free service firewall pod:delivered", nil},
		{"no pod", both, shop(iptables, none()), nil, lost, says("its selector app=shop matches no pod")},
		{"no pod, under IPVS", both, shop(ipvs, none()), nil, lost, says("matches no pod")},
		{"no pod runs", both, shop(iptables, none(object.SelectedPod{Phase: corev1.PodPending})), nil, lost, says("none runs")},
		{"no slice", both, shop(iptables, none(running)), nil, lost, says("no EndpointSlice lists them")},
		{"no selector", both, shop(iptables, func(b *object.Backends) { b.Ports[0].Endpoints, b.Selector = nil, nil }), nil, lost, says("no selector")},
		{"a slice for another port", both, shop(iptables, func(b *object.Backends) {
			b.Ports[0].Endpoints, b.Ports[0].Name, b.Selector, b.Slice = nil, "web", nil, "by-hand"
		}), nil, lost, says(`EndpointSlice by-hand has no TCP port with the name of the Service's, "web"`)},
		{"served on loopback alone", says("svc/shop"), onLoopback(iptables), nil, "blocked endpoints firewall socket:refused", says("a range that has 192.0.2.1")},
		{"the port of that", says("30080"), onLoopback(iptables), nil, "in use firewall socket:refused", says("not served on TCP 192.0.2.1:30080")},
		{"served since the snapshot", says("svc/shop"), onLoopback(iptables), byProxy("10.244.0.2:80"), "free service route firewall pod:delivered", nil},
		{"not yet seen in IPVS", says("svc/shop"), onLoopback(ipvs), nil, "free firewall socket:refused", says("not served on TCP 192.0.2.1:30080")},
		{"on a virtual address", says("192.0.2.200:80"), virtual, byProxy("10.244.0.2:80"), "in use service route firewall pod:delivered", nil},
		{"a rule leads to a virtual address", says("81"), func(c *stage.Cluster) {
			virtual(c)
			c.Redirect("n1", stage.TCP(81), "192.0.2.200:80")
		}, nil, "blocked capture nat nat:lost", says("only NAT serves TCP 192.0.2.200:80")},
		{"its external address serves no node port", says("192.0.2.1:30080"), func(c *stage.Cluster) {
			onLoopback(iptables)(c)
			c.Services[0].Addrs = c.Snapshots["n1"].Network.Addrs[:1]
		}, nil, "free firewall socket:refused", nil},
		{"beside a virtual address", says("80"), virtual, nil, "free firewall socket:refused", says("takes traffic to TCP 192.0.2.200:80")},
		{"a closed health check", says("svc/shop"), func(c *stage.Cluster) {
			shop(ipvs, healthy)(c)
			c.Services[0].HealthCheckPort = 30999
		}, func(trace *port.Trace) {
			trace.Paths[1].Branches[0] = stopped(trace.Paths[1].Branches[0], port.Dropped, filterRule("INPUT", 1, port.OtherWriter))
		}, "blocked firewall service firewall pod:delivered", says("health check on TCP 192.0.2.1:30999 is lost")},
		{"by its cluster IP", says("10.96.0.7:80"), withClusterIP(shop(iptables, healthy)), nil, "free", says("is the cluster IP of Service apps/shop")},
		{"by its cluster IP, with no pod", says("10.96.0.7:80"), withClusterIP(shop(iptables, none())), nil, "blocked endpoints", says("matches no pod")},
		{"no such port", both, shop(iptables, func(b *object.Backends) {
			none(running)(b)
			b.Ports[0].TargetName = "http"
		}), nil, lost, says(`TCP port named "http"`)},
		{"not ready", both, shop(iptables, eachEndpoint(func(b *object.Backend) { b.Ready, b.Serving = false, false })), nil, lost, says("is ready", "describe pod")},
		{"terminating", says("svc/shop"), shop(ipvs, eachEndpoint(func(b *object.Backend) { b.Ready, b.Terminating = false, true })), nil,
			"free service firewall pod:delivered", nil},
		{"another family", both, shop(iptables, eachEndpoint(func(b *object.Backend) { b.Target = netip.MustParseAddrPort("[fd00::2]:80") })), nil, lost, says("any IPv4")},
		{"Local", both, shop(iptables, func(b *object.Backends) {
			b.ExternalLocal = true
			eachEndpoint(func(b *object.Backend) { b.Node = "n2" })(b)
		}), nil, lost, says("only on n2, and its externalTrafficPolicy is Local")},
		{"no rule", both, shop(iptables, healthy), nil, lost, says("kube-proxy has written no rule")},
		{"an old rule", both, shop(iptables, healthy), byProxy("10.244.0.9:80"), "blocked endpoints service route firewall service:lost", says("out of date")},
		{"another proxy", says("svc/shop"), shop("", healthy), nil, "free service:undecided", nil},
		{"one endpoint does not listen", both, shop(ipvs, healthy), func(trace *port.Trace) { trace.Pods[1].Listeners = nil },
			"blocked endpoints service firewall pod:partly-lost pod:delivered", says("some connections", "targetPort")},
		{"no agent to follow it", both, func(c *stage.Cluster) {
			shop(iptables, none())(c)
			c.Snapshots["n1"].Traces = false
		}, nil, "blocked endpoints", says("matches no pod")},
		{"a cluster IP", says("svc/shop"), func(c *stage.Cluster) {
			shop(iptables, none())(c)
			c.Services[0].Type, c.Services[0].Ports[0].NodePort = corev1.ServiceTypeClusterIP, 0
		}, nil, "blocked endpoints", says("matches no pod")},
	})
}

func TestALoadBalancerNeedsNoEndpointOnEveryNode(t *testing.T) {
	for kind, want := range map[corev1.ServiceType]report.Verdict{corev1.ServiceTypeLoadBalancer: report.VerdictFree, corev1.ServiceTypeNodePort: report.Blocked} {
		c := stage.New("n1", "n2")
		shop(port.ProxyIPVS, func(b *object.Backends) { b.ExternalLocal = true })(c)
		c.Services[0].Type, c.Snapshots["n2"].Proxy = kind, c.Snapshots["n1"].Proxy
		if a := askTraced(t, c, "svc/shop", nil); a.Verdict != want || a.Nodes[1].Verdict != report.Blocked {
			t.Errorf("a %s is %s", kind, brief(a))
		}
		if a := askTraced(t, c, "30080", nil); strings.HasPrefix(a.Summary, "In use on n1") != (want == report.VerdictFree) {
			t.Errorf("about the node port of a %s: %s", kind, a.Summary)
		}
	}
}

func TestALoadBalancersAddressIsNotTheNodes(t *testing.T) {
	for name, beside := range map[string]func(c *stage.Cluster, node string){
		"nothing":    func(*stage.Cluster, string) {},
		"a daemon":   func(c *stage.Cluster, node string) { c.Listen(node, "0.0.0.0:80", stage.Unit("nginx")) },
		"a hostPort": func(c *stage.Cluster, node string) { c.Serve(c.Pod("web", node, 80)) },
	} {
		c := stage.New("n1", "n2")
		shop(port.ProxyIPTables, func(b *object.Backends) { b.ExternalLocal = true })(c)
		c.Services[0].Type, c.Services[0].Addrs = corev1.ServiceTypeLoadBalancer, []netip.Addr{netip.MustParseAddr("192.0.2.200")}
		c.Snapshots["n2"].Proxy = c.Snapshots["n1"].Proxy
		beside(c, "n1")
		beside(c, "n2")
		a := askTraced(t, c, "192.0.2.200:80/tcp", func(trace *port.Trace) {
			trace.Pods, c.Traces["n2"].Pods = nil, nil
			nat := port.Rule{Store: port.IPTablesNFT, Table: "nat", Chain: "KUBE-SEP-1", Number: 2, Writer: port.ServiceProxy}
			trace.Paths[0].Branches = []port.Branch{{NAT: nat, Target: netip.MustParseAddrPort("10.244.0.2:80"), Link: "cni0", Fate: port.SentOn}}
		})
		if !strings.HasPrefix(a.Summary, "In use on n1: the external address of Service apps/shop") || len(a.Fixes) > 0 || len(a.Notes) != 1 {
			t.Errorf("beside %s: %s %s %s", name, a.Summary, a.Notes, a.Fixes)
		}
	}
}

func TestAClusterIPWithoutThatPort(t *testing.T) {
	c := stage.New("n1")
	withClusterIP(shop(port.ProxyIPVS, func(*object.Backends) {}))(c)
	if a := askTraced(t, c, "10.96.0.7:81", nil); a.Verdict != report.Blocked || !strings.Contains(a.Summary, "has no port 81, only 80/TCP") {
		t.Errorf("the answer is %q", a.Summary)
	}
}

func TestTheRulesOnAnEndpointsNodeCount(t *testing.T) {
	each := func(change func(port.Branch) []port.Branch) func(*port.Trace) {
		return func(trace *port.Trace) {
			for i, p := range trace.Paths {
				if p.Relayed {
					trace.Paths[i].Branches = change(p.Branches[0])
				}
			}
		}
	}
	drop := func(b port.Branch) port.Branch {
		return stopped(b, port.Dropped, filterRule("FORWARD", 1, port.OtherWriter))
	}
	dropFrom := func(sources []port.AddrRange) func(*port.Trace) {
		return each(func(passing port.Branch) []port.Branch {
			dropped := drop(passing)
			dropped.Sources, passing.Sources, passing.Except = sources, sources, true
			return []port.Branch{dropped, passing}
		})
	}
	nodes := []port.AddrRange{{From: netip.MustParseAddr("192.0.2.0"), To: netip.MustParseAddr("192.0.2.255")}}
	for name, r := range map[string]struct {
		found             func(*port.Trace)
		nodePort, cluster report.Verdict
		says              string
	}{
		"none": {nil, report.VerdictFree, report.VerdictFree, "no rule stops it, here or on n1"},
		"a drop": {each(func(b port.Branch) []port.Branch { return []port.Branch{drop(b)} }), report.Blocked, report.Blocked,
			"On n1: If the port is meant to be open, run `iptables-nft -t filter -I FORWARD 1 -p tcp -m conntrack --ctorigdst 10.244.0.2 "},
		"a drop of the nodes": {dropFrom(nodes), report.Blocked, report.VerdictFree, "on n1, from 192.0.2.0/24, rule 1 in chain FORWARD"},
		"a drop of others":    {dropFrom(office), report.VerdictFree, report.VerdictFree, "traffic reaches the Service's endpoints"},
		"a redirect": {each(func(port.Branch) []port.Branch {
			nat := port.Rule{Store: port.IPTablesNFT, Table: "nat", Chain: "PREROUTING", Number: 1, Writer: port.OtherWriter}
			return []port.Branch{{NAT: nat, Target: netip.MustParseAddrPort("192.0.2.1:7443"), Fate: port.ForNode}}
		}), report.Blocked, report.Blocked, "On n1: If that is not meant, keep the rule to the node's own addresses"},
		"not read": {func(trace *port.Trace) {
			trace.Paths = slices.DeleteFunc(trace.Paths, func(p port.Path) bool { return p.Relayed })
		},
			report.VerdictFree, report.VerdictFree, "Not examined: the rules on n1"},
	} {
		t.Run(name, func(t *testing.T) {
			c := stage.New("n1", "n2")
			withClusterIP(shop(port.ProxyIPVS, func(*object.Backends) {}))(c)
			c.Snapshots["n2"].Proxy = c.Snapshots["n1"].Proxy
			a := askTraced(t, c, "svc/shop", r.found)
			prose := fmt.Sprint(a.Summary, a.NotExamined, a.Fixes, a.Nodes[1].Paths)
			if a.Nodes[0].Verdict != report.VerdictFree || a.Nodes[1].Verdict != r.nodePort || !strings.Contains(prose, r.says) {
				t.Errorf("the node port is %s: %s", brief(a), prose)
			}
			clear(c.Traces)
			if a := askTraced(t, c, "10.96.0.7:80", r.found); a.Verdict != r.cluster {
				t.Errorf("the cluster IP is %s", brief(a))
			}
		})
	}
}

func TestAnAllowlistBeforeAnEndpointIsNamedAndNotOpenedToAll(t *testing.T) {
	c := stage.New("n1", "n2")
	withClusterIP(shop(port.ProxyIPVS, func(*object.Backends) {}))(c)
	c.Snapshots["n2"].Proxy = c.Snapshots["n1"].Proxy
	a := askTraced(t, c, "svc/shop", func(trace *port.Trace) {
		for i, p := range trace.Paths {
			passing := p.Branches[0]
			dropped := stopped(passing, port.Dropped, filterRule("FORWARD", 1, port.OtherWriter))
			passing.Sources, dropped.Sources, dropped.Except = office, office, true
			trace.Paths[i].Branches = []port.Branch{dropped, passing}
		}
	})
	fixes := strings.Join(a.Fixes, " ")
	if !strings.Contains(a.Summary, "On n1: TCP 192.0.2.1:30080 is open only to") || !strings.Contains(fixes, "externalTrafficPolicy: Local") || strings.Contains(fixes, "ACCEPT") {
		t.Errorf("%s\n%s", a.Summary, fixes)
	}
}

func TestARuleForAllThatPassesThroughTakesAClusterIP(t *testing.T) {
	for ahead, want := range map[bool]report.Verdict{true: report.Blocked, false: report.VerdictFree} {
		c := stage.New("n1")
		withClusterIP(shop(port.ProxyIPVS, func(*object.Backends) {}))(c)
		rule := c.Redirect("n1", stage.TCP(80), "0.0.0.0:5100")
		rule.Blanket, rule.Ahead = true, ahead
		if a := askTraced(t, c, "10.96.0.7:80", nil); a.Verdict != want {
			t.Errorf("ahead of kube-proxy is %t: %s", ahead, a.Summary)
		}
	}
}

func TestAClosedHealthCheckIsNoFaultWhereThereIsNoEndpoint(t *testing.T) {
	c := stage.New("n1")
	shop(port.ProxyIPVS, func(b *object.Backends) {
		b.ExternalLocal = true
		eachEndpoint(func(b *object.Backend) { b.Node = "n2" })(b)
	})(c)
	c.Services[0].HealthCheckPort = 30999
	a := askTraced(t, c, "svc/shop", func(trace *port.Trace) {
		trace.Paths[1].Branches[0] = stopped(trace.Paths[1].Branches[0], port.Dropped, filterRule("INPUT", 1, port.OtherWriter))
	})
	if causes := a.Nodes[0].Causes; !slices.Equal(causes, []report.Cause{report.CauseEndpoints}) {
		t.Errorf("the causes are %v", causes)
	}
}
