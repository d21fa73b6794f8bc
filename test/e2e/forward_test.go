//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/report"
)

var portmapBackend = map[string]string{node1: "iptables", node2: "nftables"}

// onEachBackend runs the test on both nodes at once.
func onEachBackend(t *testing.T, namespace string, ports []uint16, test func(t *testing.T, s *scenario, node string)) {
	for _, node := range nodes {
		t.Run(portmapBackend[node], func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, namespace+"-"+portmapBackend[node], ports...)
			s.node = node
			test(t, s, node)
		})
	}
}

func TestHostPortTakesTheTrafficOfNginx(t *testing.T) {
	t.Parallel()
	onEachBackend(t, "shadow", []uint16{8080}, func(t *testing.T, s *scenario, node string) {
		config := filepath.Join(t.TempDir(), "nginx.conf")
		must(t, os.WriteFile(config, []byte(`daemon off; pid /run/nginx.pid; events {}
			http {
				access_log off;
				client_body_temp_path /run; proxy_temp_path /run; fastcgi_temp_path /run; uwsgi_temp_path /run; scgi_temp_path /run;
				server { listen 8080; listen [::]:8080; return 200 nginx; }
			}`), 0o644))
		s.startUnit(node, "nginx", "nginx", "-e", "stderr", "-c", config)
		s.awaitResponse(node, 8080, "nginx")
		ingress := hostPortApp("ingress", node, 8080).daemonSet()
		s.expectCheck(blocked(node, report.CauseCapture, "nginx.service"), ingress)

		s.apply(ingress)
		s.awaitResponse(node, 8080, "ingress")
		s.noError(mentions(runOn(t, node, "busybox wget -qO- http://[::1]:8080"), "^nginx$"))
		pod := s.qualify("DaemonSet/ingress")
		s.awaitFindings(finding{
			kind: drift.ShadowedListener, severity: report.Critical, node: node, address: "0.0.0.0", port: 8080,
			subject: "nginx.service", holders: []string{pod}, patterns: []string{"IPv4"},
		})
		s.expectWhy(answer{verdict: report.Blocked, patterns: []string{"nginx.service", "ingress"}, byNode: map[string]nodeAnswer{
			node: {verdict: report.Blocked, cause: report.CauseCapture},
		}, path: pathAnswer{node, report.Taken, report.StepNAT}}, "8080", "--node", node)
	})
}

func TestHostPortTakesLoopbackTraffic(t *testing.T) {
	t.Parallel()
	onEachBackend(t, "loopback", []uint16{8153}, func(t *testing.T, s *scenario, node string) {
		const fetchLocally = "timeout 2 busybox wget -qO- http://127.0.0.53:8153 || true"
		s.startDaemon(node, "stub", "tcp4/127.0.0.53:8153")
		s.noError(mentions(runOn(t, node, fetchLocally), "^stub$"))
		cache := hostPortApp("cache", node, 8153).daemonSet()
		s.expectCheck(blocked(node, report.CauseCapture, "stub.service", "hostIP"), cache)

		s.apply(cache)
		s.awaitResponse(node, 8153, "cache")
		if answer := runOn(t, node, fetchLocally); answer == "stub" {
			t.Fatal("the listener on loopback still gets its traffic")
		}
		s.awaitFindings(finding{
			kind: drift.ShadowedListener, severity: report.Critical, node: node, address: "127.0.0.53", port: 8153,
			subject: "stub.service", holders: []string{s.qualify("DaemonSet/cache")}, patterns: []string{"loopback"},
		})
	})
}

// leakForward has the real plugin write the rule of a sandbox that no longer exists, and returns
// the chain that holds it.
func (s *scenario) leakForward(node string, number int, target string) (chain string) {
	return s.addForward(node, "lab", fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, node, number))), number, target)
}

// addForward has the real plugin write a rule for any of its callers.
func (s *scenario) addForward(node, network, sandbox string, number int, target string) (chain string) {
	portmap := func(command string) {
		_, err := executeWithInput(fmt.Sprintf(`{"cniVersion": "1.0.0", "name": %q, "type": "portmap", "backend": %q,
			"runtimeConfig": {"portMappings": [{"hostPort": %d, "containerPort": 8000, "protocol": "tcp"}]},
			"prevResult": {"cniVersion": "1.0.0", "interfaces": [{"name": "eth0", "sandbox": "/gone"}], "ips": [{"interface": 0, "address": "%s/24"}]}}`,
			network, portmapBackend[node], number, target),
			labScript, "on", node, "env", "CNI_COMMAND="+command, "CNI_CONTAINERID="+sandbox, "CNI_NETNS=/gone", "CNI_IFNAME=eth0",
			"CNI_PATH="+inLab("cni"), inLab("cni/portmap"))
		must(s.t, err)
	}
	portmap("ADD")
	s.t.Cleanup(func() { portmap("DEL") })
	if portmapBackend[node] == "nftables" {
		return "hostports"
	}
	return regexp.MustCompile(sandbox + `.* -j (CNI-DN-\w+)`).FindStringSubmatch(runOn(s.t, node, "iptables-save -t nat"))[1]
}

func TestRuleOfADeadSandbox(t *testing.T) {
	t.Parallel()
	onEachBackend(t, "stale", []uint16{8014, 8015}, func(t *testing.T, s *scenario, node string) {
		// The dead sandbox's address has gone to a pod that declares no such port.
		s.apply(hostPortApp("ip-reuser", node, 8015).pod())
		reusedIP := s.awaitRunning("ip-reuser", node).Status.PodIP
		ahead := s.leakForward(node, 8014, reusedIP)
		behind := s.leakForward(node, 8015, reusedIP[:strings.LastIndex(reusedIP, ".")]+".254")
		s.apply(hostPortApp("web", node, 8014).deployment())
		s.awaitRunning("web", node)
		s.awaitResponse(node, 8014, "ip-reuser")
		s.awaitResponse(node, 8015, "ip-reuser")

		stale := s.awaitFindings(
			finding{
				kind: drift.StaleForward, severity: report.Critical, node: node, port: 8014,
				subject: s.qualify("Deployment/web"), patterns: []string{ahead, reusedIP},
			},
			finding{kind: drift.StaleForward, severity: report.Warning, node: node, port: 8015, patterns: []string{behind}},
		)
		captured := answer{
			verdict: report.Blocked, patterns: []string{ahead},
			byNode: map[string]nodeAnswer{node: {verdict: report.Blocked, cause: report.CauseCapture}},
		}
		s.expectWhy(captured, "8014", "--node", node)
		s.expectWhyObject(captured, "deploy/web")
		s.expectWhyObject(free, "pod/ip-reuser")

		for _, f := range stale {
			s.follow(node, f.Fix)
		}
		s.awaitResponse(node, 8014, "web")
		s.awaitResponse(node, 8015, "ip-reuser")
		s.awaitFindings()
	})
}

func TestRulesOfOtherEnginesAreNotStale(t *testing.T) {
	t.Parallel()
	onEachBackend(t, "engines", []uint16{8030, 8031, 8032}, func(t *testing.T, s *scenario, node string) {
		// A pod that declares no port stands in for the containers.
		s.apply(hostPortApp("container", node, 0).undeclared().pod())
		target, id := s.awaitRunning("container", node).Status.PodIP, strings.Repeat("1a2b", 16)
		s.addForward(node, "bridge", "default-"+id, 8030, target)
		s.addForward(node, "nomad", "0f4a7c1e-52b3-4d6a-9c8e-7b1d2e3f4a5b", 8031, target)
		s.addForward(node, "podman", id, 8032, target)
		var want []finding
		if portmapBackend[node] == "nftables" {
			// There the rule names no network, and only the socket of Podman's monitor tells whose it is.
			s.startDaemon(node, "conmon", anyIPv4(8032))
			want = append(want, undeclaredBind(node, 8032, "container/Podman"))
		}
		for number, engine := range map[int32]string{8030: "nerdctl", 8031: "Nomad", 8032: "Podman"} {
			s.awaitResponse(node, number, "container")
			s.expectWhy(blocked(node, report.CauseCapture, "container/"+engine, "the "+engine), fmt.Sprint(number), "--node", node)
		}
		s.awaitFindings(want...)
		s.expectStableFindings(want...)
	})
}

const withoutPortmap = "/etc/cni/net.d/00-no-portmap.conflist"

// unchainPortmap leaves the node's new pods without rules for their hostPorts, until withoutPortmap is removed.
func (s *scenario) unchainPortmap(node string) {
	runOn(s.t, node, `sed 's/{"type": "portmap".*/{"type": "loopback"}]}/' /etc/cni/net.d/10-lab.conflist >`+withoutPortmap)
	s.cleanUpOn(node, "rm -f "+withoutPortmap)
}

// It runs alone, because it takes every hostPort off the nodes.
func TestHostPortsWithNoRule(t *testing.T) {
	s := newScenario(t, "missing", 8016, 8017)
	s.apply(hostPortApp("flushed", "", 8016).daemonSet())
	var forwarded []string
	for _, node := range nodes {
		s.awaitResponse(node, 8016, "flushed")
		forwarded = append(forwarded, node+" claim met "+s.qualify("DaemonSet/flushed"),
			node+" forward live "+s.qualify("DaemonSet/flushed"))
	}
	s.expectPorts(8016, forwarded...)
	s.expectStableFindings()
	runOn(t, node1, "iptables -t nat -F CNI-HOSTPORT-DNAT")
	runOn(t, node2, "nft delete table ip cni_hostport")

	for _, node := range nodes {
		s.unchainPortmap(node)
	}
	s.apply(hostPortApp("unmapped", "", 8017).daemonSet())
	for _, node := range nodes {
		s.awaitRunning("unmapped", node)
		runOn(t, node, "rm "+withoutPortmap)
		s.awaitNoResponse(node, 8016)
		s.awaitNoResponse(node, 8017)
	}

	vanished := finding{
		kind: drift.MissingForward, severity: report.Critical, port: 8016, subject: s.qualify("DaemonSet/flushed"),
		patterns: []string{`\d\d:\d\d|\d+s ago`, "recreate|delete"},
	}
	never := finding{
		kind: drift.MissingForward, severity: report.Critical, port: 8017, subject: s.qualify("DaemonSet/unmapped"),
		patterns: []string{"never", "portmap"},
	}
	s.awaitFindings(slices.Concat(vanished.onEveryNode(), never.onEveryNode())...)
	s.expectWhyObject(answer{verdict: report.Blocked, patterns: vanished.patterns}, "ds/flushed")
	s.expectWhyObject(answer{verdict: report.Blocked, patterns: never.patterns}, "ds/unmapped")

	kubectl(t, "delete", "pods", "-n", s.namespace, "-l", "app=flushed")
	for _, node := range nodes {
		s.awaitResponse(node, 8016, "flushed")
	}
	s.awaitFindings(never.onEveryNode()...)
}

func TestFixKeepsAPodThatHasNoController(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "bare", 8061)
	s.apply(hostPortApp("bare", node1, 8061).pod())
	s.awaitResponse(node1, 8061, "bare")
	s.expectPorts(8061, node1+" claim met "+s.qualify("Pod/bare"), node1+" forward live "+s.qualify("Pod/bare"))
	// The API server creates no pod that has such a container.
	kubectl(t, "debug", "-n", s.namespace, "bare", "--image", "lab.invalid/busybox:1", "--profile", "baseline", "--", "true")
	runOn(t, node1, `iptables -w -t nat -F $(iptables -w -t nat -S | awk '/--dport 8061 -j DNAT/ { print $2 }')`)
	s.awaitNoResponse(node1, 8061)
	missing := s.awaitFindings(finding{
		kind: drift.MissingForward, severity: report.Critical, node: node1, port: 8061,
		subject: s.qualify("Pod/bare"),
	})[0]
	for _, command := range s.parseFix(missing, "`(.*)`, then run `(.*)`") {
		run(t, "env", "-C", inLab(""), "sh", "-ec", command)
	}
	s.awaitResponse(node1, 8061, "bare")
	s.awaitFindings()
}

func TestNodePortTakesTheTrafficOfAListener(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "nodeport", 30018, 30019)
	s.startDaemon(node1, "minecraft", anyIPv4(30018))
	s.apply(hostNetworkApp("game", node2, 30019).pod(), hostPortApp("shop", node1, 0).undeclared().pod())
	s.awaitResponse(node1, 30018, "minecraft")
	s.awaitResponse(node2, 30019, "game")
	shop, empty := nodePortService("shop", 30018), nodePortService("empty", 30019)
	s.expectCheck(blocked(node1, report.CauseCapture, "minecraft.service"), shop)

	s.apply(shop, empty)
	s.awaitResponse(node1, 30018, "shop")
	s.awaitNoResponse(node2, 30019)
	s.awaitFindings(
		finding{
			kind: drift.ShadowedListener, severity: report.Critical, node: node1, port: 30018,
			subject: "minecraft.service", holders: []string{s.qualify("Service/shop")},
		},
		finding{
			kind: drift.ShadowedListener, severity: report.Critical, node: node2, port: 30019,
			subject: s.qualify("Pod/game"), holders: []string{s.qualify("Service/empty")},
		},
	)
	s.expectWhy(blocked(node2, report.CauseCapture, s.qualify("Service/shop")), "30018", "--node", node2)
	s.expectWhyPort(answer{verdict: report.Blocked, path: pathAnswer{node1, report.Taken, report.StepService}}, 30018)
	s.expectWhyObject(blocked(node2, report.CauseCapture, s.qualify("Service/empty")), "pod/game")
	s.expectWhyObject(blocked(node1, report.CauseCapture, "minecraft.service"), "svc/shop")
	s.expectCheck(blocked(node2, report.CauseCapture, s.qualify("Service/shop")), hostNetworkApp("candidate", node2, 30018).pod())
}

func TestSidecarHostPortIsNeverForwarded(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "sidecar", 8023)
	sidecar := hostPortApp("proxy", "", 8023).container()
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	pod := app{name: "web", node: node1}.pod()
	pod.Spec.InitContainers = []corev1.Container{sidecar}
	unforwarded := answer{verdict: report.Blocked, patterns: []string{"sidecar"}}
	s.expectCheck(unforwarded, pod)

	s.apply(pod)
	s.awaitRunning("web", node1)
	s.awaitNoResponse(node1, 8023)
	got := s.awaitFindings(finding{
		kind: drift.MissingForward, severity: report.Warning, node: node1, port: 8023,
		subject: s.qualify("Pod/web"), patterns: []string{"sidecar"},
	})[0]
	if got.Subject.Container != "proxy" {
		t.Errorf("the subject is %+v, want the sidecar", got.Subject)
	}
	s.expectWhyObject(unforwarded, "pod/web")
}
