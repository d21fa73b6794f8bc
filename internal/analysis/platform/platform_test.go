package platform_test

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/portdrift/portdrift/internal/analysis/explain"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

// alarms are the findings of warning and above.
func alarms(c *stage.Cluster) []*report.Finding {
	return slices.DeleteFunc(c.Findings(), func(f *report.Finding) bool { return f.Severity == report.Info })
}

func wantAlarms(t *testing.T, c *stage.Cluster, want ...string) {
	t.Helper()
	var got []string
	for _, f := range alarms(c) {
		got = append(got, fmt.Sprintf("%s %s %d", f.Severity, f.Kind, f.Port))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("findings (-want +got):\n%s", diff)
	}
}

func fixesOfWhy(t *testing.T, c *stage.Cluster, key port.Key) string {
	t.Helper()
	answer, err := explain.Why(c.Selection(), query.Why{Pasted: true, Places: []query.Place{{Protocol: key.Protocol, Port: key.Port}}})
	if err != nil || answer.Verdict != report.Blocked || len(answer.Fixes) == 0 {
		t.Fatalf("why %s gave %+v (%v)", key, answer, err)
	}
	return strings.Join(answer.Fixes, "\n")
}

// spares matches a fix that moves the planted pod, or has the holder pick another of its random ports.
var spares = regexp.MustCompile(`^Move Deployment/planted to another port|^Clients .* give Deployment/planted another node|probably (chose|picked) port`)

var stops = regexp.MustCompile(`(?i)\b(stop|disable|kill|remove|delete|recreate)\b`)

func TestStockNodesAreQuiet(t *testing.T) {
	eachPlatform(t, func(t *testing.T, rows table) { wantAlarms(t, rows.stage()) })
}

func TestAddOnsWarnOfWhatTheyDoNotDeclare(t *testing.T) {
	all := tables(t)
	for name, want := range map[string][]string{
		"addon-aws-lb-controller-hostnetwork": {"warning UndeclaredBind 61779"},
		"addon-ingress-nginx-hostnetwork":     {"warning UndeclaredBind 8181", "warning UndeclaredBind 10254"},
		"addon-metallb":                       nil,
		"addon-nfs3-mount":                    nil,
		"addon-node-exporter":                 nil,
	} {
		t.Run(name, func(t *testing.T) {
			wantAlarms(t, slices.Concat(all["kubeadm-calico-worker"], all[name]).stage(), want...)
		})
	}
}

// plantings are the ways to put a pod on a row's port. Each returns false where it does not apply.
var plantings = map[string]func(*stage.Cluster, row) bool{
	"on the host network": func(c *stage.Cluster, r row) bool {
		pod := c.HostPod("planted", node)
		if !r.bound {
			c.Listen(node, fmt.Sprint("0.0.0.0:", r.Port), stage.Of(pod))
			return true
		}
		place := netip.AddrPortFrom(netip.IPv6Unspecified(), r.Port).String()
		if r.Protocol == port.UDP {
			place = "udp " + place
		}
		c.Fail(stage.Crash(pod), place)
		return true
	},
	"with a claim": func(c *stage.Cluster, r row) bool {
		pod := c.Pod("planted", "", r.Port)
		pod.Claims[0].Key = r.Key
		return r.declared
	},
	"with a hostPort": func(c *stage.Cluster, r row) bool {
		pod := c.Pod("planted", node, r.Port)
		pod.Claims[0].Key, c.Rule(node, r.Port, pod.IPs[0]).Key = r.Key, r.Key
		return r.bound && !r.declared && !r.addr.IsLoopback()
	},
}

func TestAPodPlantedOnAnyPortIsCriticalAndIsWhatMoves(t *testing.T) {
	eachPlatform(t, func(t *testing.T, rows table) {
		for _, r := range rows {
			for way, plant := range plantings {
				c := rows.stage()
				if !plant(c, r) {
					continue
				}
				found := alarms(c)
				if len(found) != 1 || found[0].Severity != report.Critical || found[0].Key() != r.Key {
					t.Errorf("%s, %s: the findings are %+v", r.Key, way, found)
					continue
				}
				// Each of these has a cure of its own, which leaves the node whole.
				optional := r.process == "rpcbind" || r.Port == 53 && slices.ContainsFunc(rows, func(r row) bool { return r.process == "systemd-resolve" })
				if fix := found[0].Fix; !optional && (stops.MatchString(fix) || !spares.MatchString(fix)) {
					t.Errorf("%s of %s, %s: the fix is %q", r.Key, r.process, way, fix)
				}
			}
		}
	})
}

func TestWhyAndCheckNeverOfferToStopThePlatform(t *testing.T) {
	eachPlatform(t, func(t *testing.T, rows table) {
		c := rows.stage()
		for _, r := range slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.process == "rpcbind" }) {
			fixes := fixesOfWhy(t, c, r.Key)
			for _, hostNetwork := range []bool{true, false} {
				fixes += strings.Join(slices.Collect(explain.Check(c.Selection(), query.Check{Workloads: []*object.Workload{{
					Ref: object.Ref{Kind: object.KindDaemonSet, Namespace: stage.Namespace, Name: "new"}, HostNetwork: hostNetwork,
					Claims: []port.Claim{{Key: r.Key, ContainerPort: r.Port}},
				}}}))[0].Fixes, "\n")
			}
			if stops.MatchString(fixes) {
				t.Errorf("%s of %s: %s", r.Key, r.process, fixes)
			}
		}
	})
}

func TestWhoMayBeStopped(t *testing.T) {
	for name, r := range map[string]struct {
		port  uint16
		owner port.Owner
		may   bool
	}{
		"sshd on another port":            {2222, port.Owner{PID: 9, Process: "sshd", Unit: "ssh.service"}, false},
		"sshd's socket unit":              {22, port.Owner{PID: 1, Process: "systemd", Unit: "ssh.socket", Activated: true}, false},
		"an unnamed socket unit on 22":    {22, port.Owner{PID: 1, Process: "systemd", Activated: true}, false},
		"init, under any name":            {7000, port.Owner{PID: 1, Process: "runit"}, false},
		"a daemon known by its cgroup":    {7000, port.Owner{Process: "apid", Cgroup: "/system/apid"}, false},
		"the containerd of Talos":         {41234, port.Owner{Process: "runtime", Cgroup: "/podruntime/runtime"}, false},
		"a child in the kubelet's unit":   {7000, port.Owner{PID: 9, Process: "glusterfs", Unit: "kubelet.service"}, false},
		"the kubelet in a container":      {10250, port.Owner{PID: 9, Process: "kubelet", ContainerID: "1a2b"}, false},
		"the kubelet in a unit of a site": {10250, port.Owner{PID: 9, Process: "kubelet", Unit: "node.service"}, false},
		"the Docker daemon":               {2376, port.Owner{PID: 9, Process: "dockerd", Unit: "docker.service"}, false},
		"the DHCP client's unit":          {7000, port.Owner{PID: 9, Process: "udhcpc", Unit: "networking.service"}, false},
		"another socket unit":             {9090, port.Owner{PID: 1, Process: "systemd", Unit: "cockpit.socket", Activated: true}, true},
		"a web server":                    {80, stage.Unit("nginx"), true},
		"a stranger on the port of sshd":  {22, port.Owner{PID: 9, Process: "nc"}, true},
	} {
		c := stage.New(node)
		c.Listen(node, fmt.Sprint("0.0.0.0:", r.port), r.owner)
		fixes := fixesOfWhy(t, c, stage.TCP(r.port))
		for _, f := range alarms(c) {
			fixes += "\n" + f.Fix
		}
		if stops.MatchString(fixes) != r.may {
			t.Errorf("%s: %s", name, fixes)
		}
	}
}

func TestAUnitThatAlsoRunsTheKubeletIsNeverStopped(t *testing.T) {
	c := stage.New(node)
	c.Listen(node, "0.0.0.0:8443", port.Owner{PID: 8, Process: "haproxy", Unit: "supervisor.service"})
	c.Listen(node, "0.0.0.0:10250", port.Owner{PID: 9, Process: "kubelet", Unit: "supervisor.service"})
	if fixes := alarms(c)[0].Fix + fixesOfWhy(t, c, stage.TCP(8443)); stops.MatchString(fixes) {
		t.Error(fixes)
	}
}

func TestAVictimIsNeverStopped(t *testing.T) {
	c := stage.New(node)
	c.Listen(node, "0.0.0.0:80", stage.Unit("nginx"))
	c.Serve(c.Pod("web", node, 80))
	if fixes := alarms(c)[0].Fix + fixesOfWhy(t, c, stage.TCP(80)); stops.MatchString(fixes) {
		t.Errorf("for a listener that has lost its traffic: %s", fixes)
	}
}

func TestThePlatformDoesNotGiveWay(t *testing.T) {
	c := stage.New(node)
	c.Listen(node, "0.0.0.0:10256", stage.Unit("nginx"))
	c.Listen(node, "0.0.0.0:10249", stage.Of(c.HostPod("web", node)))
	proxy := stage.Crash(c.HostPod("kube-proxy", node))
	c.Fail(proxy, "0.0.0.0:10249")
	c.Fail(proxy, "0.0.0.0:10256")
	for i, want := range []string{"Move Deployment/web to another port", "Move nginx.service off port 10256"} {
		if fix := alarms(c)[i].Fix; !strings.HasPrefix(fix, want) {
			t.Errorf("got %q, want %q", fix, want)
		}
		if fix := fixesOfWhy(t, c, alarms(c)[i].Key()); !strings.HasPrefix(fix, want) {
			t.Errorf("why gave %q, want %q", fix, want)
		}
	}
}

func TestAPodGivesWayToAUnitOfThePlatform(t *testing.T) {
	c := stage.New(node)
	squatter := c.HostPod("web", node, 10256)
	c.Listen(node, "0.0.0.0:10256", stage.Of(squatter))
	c.Fail(squatter, "0.0.0.0:10256").Owner = stage.Unit("kube-proxy")
	if fix := fixesOfWhy(t, c, stage.TCP(10256)); !strings.HasPrefix(fix, "Move Deployment/web to another port, since kube-proxy.service") {
		t.Error(fix)
	}
}

func TestAUnitInItsOwnWayIsNeverStopped(t *testing.T) {
	c := stage.New(node)
	c.Listen(node, "0.0.0.0:80", stage.Unit("twice"))
	c.Fail(c.HostPod("web", node), "0.0.0.0:80").Owner = stage.Unit("twice")
	if fix := fixesOfWhy(t, c, stage.TCP(80)); stops.MatchString(fix) || !strings.Contains(fix, "in its own way") {
		t.Error(fix)
	}
}

func TestAnOperatorsOwnCopyOfACommonProgramWarns(t *testing.T) {
	c := stage.New(node)
	c.Listen(node, "0.0.0.0:22", stage.Of(c.HostPod("sshd", node)))
	c.Listen(node, "0.0.0.0:53", stage.Of(c.HostPod("coredns", node)))
	c.Listen(node, "0.0.0.0:2379", stage.Of(c.HostPod("etcd", node)))
	c.Listen(node, "0.0.0.0:8081", stage.Of(c.HostPod("nginx-proxy", node)))
	wantAlarms(t, c, "warning UndeclaredBind 22", "warning UndeclaredBind 53", "warning UndeclaredBind 2379", "warning UndeclaredBind 8081")
}

func TestAStaticPodWithADashedUIDIsNoLeftover(t *testing.T) {
	c := stage.New(node)
	c.Listen(node, "0.0.0.0:2379", port.Owner{PID: 9, Process: "etcd", PodUID: "1-2-3", ContainerID: "c"})
	wantAlarms(t, c)
}

func TestHealthCheckPorts(t *testing.T) {
	for process, serves := range map[string]bool{
		"kube-proxy": true, "k3s-server": true, "k3s-agent": true, "k3s server": true, "kubelite": true, "cilium-agent": true,
		"calico-node": true, "kube-router": true, "ovnkube": true, "nginx": false,
	} {
		for _, inAPod := range []bool{false, true} {
			c, owner := stage.New(node), port.Owner{PID: 9, Process: process}
			if inAPod {
				owner = stage.Of(c.HostPod(process, node))
			}
			service := c.NodePort("shop", 30080)
			service.HealthCheckPort = 31000
			c.Listen(node, "0.0.0.0:31000", owner)
			answer, err := explain.Why(c.Selection(), query.Why{Object: service.Ref()})
			if quiet := len(alarms(c)) == 0; err != nil || quiet != serves || (answer.Verdict == report.VerdictFree) != serves {
				t.Errorf("%+v: quiet is %t, and why says %q (%v)", owner, quiet, answer.Summary, err)
			}
		}
	}
}

func TestAServiceCanTakeAProxysOwnPort(t *testing.T) {
	c := stage.New(node)
	c.Listen(node, "0.0.0.0:6443", port.Owner{PID: 9, Process: "k3s-server"})
	service := c.NodePort("shop", 0)
	service.Addrs, service.Ports[0].Port = c.Nodes[0].Addrs, 6443
	wantAlarms(t, c, "critical ShadowedListener 6443")
}
