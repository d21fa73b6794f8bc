//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/model/report"
)

// commandOnMachine is where the virtual machine has bin/portdrift.
const commandOnMachine = "/root/portdrift"

// TestRealMachine adds a node that has its own kernel, systemd and Debian's daemons. It runs alone,
// because no other test expects a third node.
func TestRealMachine(t *testing.T) {
	machine := inRepo("test/lab/vm")
	t.Cleanup(func() {
		run(t, machine, "down")
		nodes = []string{node1, node2}
		must(t, installChart())
	})
	run(t, machine, "up")
	nodes = []string{node1, node2, vm}
	run(t, machine, "load", inRepo("dist/portdrift-agent.tar"))
	run(t, machine, "load", inLab("fixture.tar"))
	run(t, machine, "put", fixturePath(), "/root/fixture")
	run(t, machine, "put", inRepo("bin/portdrift"), commandOnMachine)
	t.Log("Linux", runOn(t, vm, "uname -r"))
	// The agent's pod may be in ImagePullBackOff.
	kubectl(t, "delete", "pods", "-n", releaseNamespace, "--field-selector", "spec.nodeName="+vm, "--force")

	for _, mode := range []string{"privileged", "unprivileged"} {
		t.Run(mode, func(t *testing.T) {
			must(t, installChart("--set", fmt.Sprint("agent.privileged=", mode == "privileged")))
			onMachine := func(t *testing.T, name string, ports ...uint16) *scenario {
				s := newScenario(t, mode+"-"+name, ports...)
				s.node = vm
				return s
			}
			t.Run("stock", func(t *testing.T) { stockMachine(onMachine(t, "stock")) })
			t.Run("holders", func(t *testing.T) {
				for name, holder := range map[string]struct {
					port uint16
					test func(*scenario)
				}{
					"dns":     {53, resolvedThenDnsmasq},
					"rpcbind": {111, rpcbindSocket},
					"docker":  {8088, dockerContainer},
					"sidecar": {9430, sidecarOnMachine},
					"bound":   {9400, boundOnly},
				} {
					t.Run(name, func(t *testing.T) {
						t.Parallel()
						holder.test(onMachine(t, name, holder.port))
					})
				}
			})
			if mode == "privileged" {
				t.Run("fixes", func(t *testing.T) {
					for name, test := range map[string]func(*testing.T){
						"chosen":    func(t *testing.T) { unitOnAChosenPort(onMachine(t, "chosen")) },
						"activated": func(t *testing.T) { activatedService(onMachine(t, "activated", 9420)) },
						"transient": func(t *testing.T) { transientUnit(onMachine(t, "transient", 9421)) },
						"socket":    func(t *testing.T) { socketUnit(onMachine(t, "socket", 9422)) },
						"swarm":     func(t *testing.T) { dockerSwarm(onMachine(t, "swarm", 2377)) },
						"exporter":  func(t *testing.T) { nodeExporterGivesUp(onMachine(t, "exporter", 9100)) },
						"nfs":       func(t *testing.T) { nfsClient(onMachine(t, "nfs")) },
					} {
						t.Run(name, func(t *testing.T) {
							t.Parallel()
							test(t)
						})
					}
				})
			}
			t.Run("firewalld", func(t *testing.T) {
				firewalldStarts(onMachine(t, "firewalld", 8089))
				// firewall-cmd is slow on an emulated CPU, so only the agent with fewer rights gets these.
				if mode == "unprivileged" {
					t.Run("rules", func(t *testing.T) { firewalldRules(onMachine(t, "firewalld-rules", 9410)) })
				}
			})
		})
	}
	t.Run("ipvs", hostPortBeatsIPVS)
	t.Run("kubeadm", kubeadmPreflight)
}

// stockMachine checks a default installation. It starts only the kernel's NFS server, which starts lockd.
func stockMachine(s *scenario) {
	t := s.t
	runOn(t, vm, `systemctl start rpcbind; modprobe nfsd; [ -e /proc/fs/nfsd/threads ] || mount -t nfsd nfsd /proc/fs/nfsd
		echo 1 >/proc/fs/nfsd/threads`)
	s.cleanUpOn(vm, "echo 0 >/proc/fs/nfsd/threads; systemctl stop rpcbind.service")
	lockd := runOn(t, vm, `rpcinfo -p | awk '$3 == "tcp" && $5 == "nlockmgr" { print $4; exit }'`)
	s.expectWhy(blocked(vm, report.CauseBind, "kernel"), lockd+"/tcp", "--node", vm)
	consistently(t, grace+3*time.Second, "no warning and no gap", func() error {
		_, err := portdrift("drift", "--node", vm, "--fail-on", "warning").text(exitOK)
		return err
	})
	saveTranscript(t, portdrift("drift", "--node", vm, "--all"))

	text, err := portdrift("why", "9399", "--node", vm).text(exitOK)
	if err != nil || !strings.HasPrefix(text, "Free") || strings.Contains(text, "Not seen") {
		t.Errorf("about a free port: %v\n%s", err, text)
	}
	s.expectFreePorts([]uint16{9399}, "9399", "--node", vm)
	s.expectCheck(free, hostNetworkApp("candidate", vm, 9399).pod())

	containerd := regexp.MustCompile(`127\.0\.0\.1:(\d+) [^\n]*"containerd"`).FindStringSubmatch(runOn(t, vm, "ss -Htlnp"))[1]
	for number, unit := range map[string]string{"22": "ssh.service", "10250": "kubelet.service", containerd: "containerd.service"} {
		s.expectWhy(answer{verdict: report.Blocked, noFix: true, patterns: []string{"^In use on vm1: " + unit}}, number+"/tcp", "--node", vm)
		text, err := portdrift("why", "listen tcp 0.0.0.0:"+number+": "+addressInUse, "--node", vm).text(exitOK)
		s.noError(errors.Join(err, mentions(text, unit+" holds", `part\s+of\s+the\s+platform`)))
		if mentions(text, "disable|stop|kill") == nil {
			t.Errorf("it offers to stop %s:\n%s", unit, text)
		}
	}
}

// provokeBindConflict starts a pod that declares no port, waits for its bind to fail, and returns the finding
// that names the holder. The fixture retries the bind, because restarting a container is slow on an emulated
// CPU.
func (s *scenario) provokeBindConflict(name, address, holder string) *report.Finding {
	s.t.Helper()
	listen := fmt.Sprintf("tcp4/%s:%d", address, s.ports[0])
	s.apply(app{name: name, node: vm, hostNetwork: true, args: []string{"-retry", listen}}.pod())
	s.awaitRunning(name, vm)
	eventually(s.t, "the bind to fail", func() error {
		log, err := execute("kubectl", "logs", "-n", s.namespace, name)
		return errors.Join(err, mentions(log, addressInUse))
	})
	var found []*report.Finding
	eventually(s.t, "the conflict", func() (err error) {
		found, err = s.findings(func(f *report.Finding) bool {
			return !f.Resolved() && confirmedConflict(vm, s.ports[0], s.qualify("Pod/"+name), holder).matches(f)
		})
		if len(found) == 0 {
			return errors.Join(err, errors.New("there is none"))
		}
		return nil
	})
	s.expectWhyObject(blocked(vm, report.CauseBind, holder), "pod/"+name)
	return found[0]
}

// awaitConflictResolved waits until the pod has bound its port, and its conflict is resolved.
func (s *scenario) awaitConflictResolved(name string, conflict *report.Finding) {
	s.t.Helper()
	if conflict.Address == cacheAddress {
		eventually(s.t, name+" to bind", func() error { return mentions(runOn(s.t, vm, "ss -Htlnp src "+cacheAddress), "fixture") })
	} else {
		s.awaitResponse(vm, int32(s.ports[0]), name)
	}
	eventually(s.t, "the conflict to end", func() error {
		open, err := s.findings(func(f *report.Finding) bool { return f.Severity == report.Critical && !f.Resolved() })
		if len(open) > 0 {
			return errors.New(describeFindings(open))
		}
		return err
	})
}

// parseFix returns the parts of a printed fix that a pattern's groups match.
func (s *scenario) parseFix(f *report.Finding, pattern string) []string {
	s.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(f.Fix)
	if match == nil {
		s.t.Fatalf("no %q in the fix: %s", pattern, f.Fix)
	}
	return match[1:]
}

// dnsmasq can take the wildcard only once systemd-resolved has let go of its addresses.
func resolvedThenDnsmasq(s *scenario) {
	t := s.t
	runOn(t, vm, "cp /etc/systemd/resolved.conf /etc/dnsmasq.conf /root; "+
		"ip link add nodelocaldns up type dummy; ip address add "+cacheAddress+" dev nodelocaldns")
	s.cleanUpOn(vm, `systemctl stop dnsmasq; ip link delete nodelocaldns; cp /root/dnsmasq.conf /etc; cp /root/resolved.conf /etc/systemd
		systemctl restart systemd-resolved`)

	conflict := s.provokeBindConflict("pihole", "0.0.0.0", "systemd-resolved.service")
	fix := s.parseFix(conflict, `set (\S+) in (\S+), point (\S+) at (\S+), and restart it`)
	runOn(t, vm, fmt.Sprintf("echo %s >>%s; ln -sf %s %s; systemctl restart %s", fix[0], fix[1], fix[3], fix[2],
		conflict.Holders[0].Unit))
	s.awaitConflictResolved("pihole", conflict)
	kubectl(t, "delete", "pod", "-n", s.namespace, "pihole")

	runOn(t, vm, "systemctl start dnsmasq")
	conflict = s.provokeBindConflict("cache", cacheAddress, "dnsmasq.service")
	fix = s.parseFix(conflict, `set (\S+)NAME together with (\S+) .*then restart it`)
	runOn(t, vm, fmt.Sprintf(`printf '%seth0\n%s\n' >>/etc/dnsmasq.conf; systemctl restart %s`, fix[0], fix[1],
		conflict.Holders[0].Unit))
	s.awaitConflictResolved("cache", conflict)
	runOn(t, vm, "systemctl is-active dnsmasq systemd-resolved")
	kubectl(t, "delete", "pod", "-n", s.namespace, "cache")

	// However it is limited, dnsmasq is in the way of a wildcard.
	s.followAgainst(vm, 53, "dnsmasq.service", "port=0")
}

func rpcbindSocket(s *scenario) {
	// The pod must be gone before the socket can come back.
	s.cleanUpOn(vm, "systemctl enable --now --no-reload rpcbind.socket")
	defer kubectl(s.t, "delete", "pod", "-n", s.namespace, "nfs", "--ignore-not-found")
	conflict := s.provokeBindConflict("nfs", "0.0.0.0", "rpcbind.socket")
	runOn(s.t, vm, s.parseFix(conflict, "`(.*)`")[0])
	s.awaitConflictResolved("nfs", conflict)
}

func dockerContainer(s *scenario) {
	runOn(s.t, vm, `systemctl start docker; docker image inspect busybox >/dev/null 2>&1 || tar -C /usr/bin -c busybox | docker import - busybox
		docker run --rm -d --stop-signal KILL -p 8088:80 busybox /busybox httpd -f`)
	// Docker is stopped, because the firewalld test would flush its chains.
	s.cleanUpOn(vm, "docker ps -q | xargs -r docker stop; systemctl stop docker.socket docker")
	conflict := s.provokeBindConflict("ingress", "0.0.0.0", "container/docker-proxy")
	s.noError(mentions(conflict.Summary, `the Docker container at 172\.17\.0\.\d+:80`))
	named := runOn(s.t, vm, s.parseFix(conflict, "Stop the Docker container.*names it: `(.*)`")[0]+" --quiet")
	runOn(s.t, vm, "docker stop "+named)
	s.awaitConflictResolved("ingress", conflict)
}

func boundOnly(s *scenario) {
	runOn(s.t, vm, "systemd-run --collect --unit bind-only /root/fixture bound/0.0.0.0:9400")
	s.cleanUpOn(vm, "systemctl stop bind-only || true")
	eventually(s.t, "the bind", func() error { return mentions(runOn(s.t, vm, "journalctl -u bind-only -n 1"), fixtureReady) })
	if shown := runOn(s.t, vm, "ss -Htln sport = 9400"); shown != "" {
		s.t.Fatal("it listens: " + shown)
	}
	s.expectWhy(blocked(vm, report.CauseBind, "bind-only.service", "bound and never listens"), "9400", "--node", vm)
	s.expectFreePorts([]uint16{9401}, "9400-9401", "--node", vm)
	conflict := s.provokeBindConflict("web", "0.0.0.0", "bind-only.service")
	runOn(s.t, vm, s.parseFix(conflict, "run: `(.*)`")[0])
	s.awaitConflictResolved("web", conflict)
}

func firewalldStarts(s *scenario) {
	t := s.t
	s.apply(hostPortApp("web", vm, 8089).deployment())
	s.awaitResponse(vm, 8089, "web")
	// Debian 13's firewalld leaves iptables alone unless that is its backend.
	runOn(t, vm, `! grep -q '^VERSION_ID="13"' /etc/os-release || sed -i 's/^FirewallBackend=.*/FirewallBackend=iptables/' /etc/firewalld/firewalld.conf
		systemctl start firewalld`)
	// Stopping it flushes the rules once more, and the next agent needs those of kube-proxy.
	s.cleanUpOn(vm, "systemctl stop firewalld; systemctl restart kube-proxy")
	s.awaitNoResponse(vm, 8089)
	missing := s.awaitFindings(finding{
		kind: drift.MissingForward, severity: report.Critical, node: vm, port: 8089, subject: s.qualify("Deployment/web"), patterns: []string{"vanished", "firewall"},
	})[0]
	run(t, "sh", "-ec", s.parseFix(missing, "`(.*)`")[0])
	s.awaitResponse(vm, 8089, "web")
	s.awaitFindings()
}

// firewalldRules needs firewalld running. Its default zone closes the daemon's port.
func firewalldRules(s *scenario) {
	const spare, unbound, number, forwardedTo = 9408, 9409, 9410, 9411
	t := s.t
	runOn(t, vm, "systemd-run --collect --unit panel /root/fixture -name panel "+anyIPv4(number))
	s.cleanUpOn(vm, "systemctl stop panel")
	s.awaitAnswerAt(loopback, number, "panel")
	s.awaitNoResponse(vm, number)
	closed := s.expectWhyPort(lost(vm, report.CauseFirewall, report.StepFirewall, "by firewalld"), number)
	open := s.commandsOf(closed)[0]
	runOn(t, vm, open+"; "+open+" --permanent")
	s.awaitResponse(vm, number, "panel")

	runOn(t, vm, fmt.Sprintf("firewall-cmd --add-forward-port=port=%d:proto=tcp:toport=%d --add-forward-port=port=%d:proto=tcp:toport=%d",
		number, forwardedTo, unbound, forwardedTo))
	s.awaitNoResponse(vm, number)
	s.awaitFindings(finding{
		kind: drift.ShadowedListener, severity: report.Critical, node: vm, port: number,
		subject: "panel.service", patterns: []string{"by firewalld", fmt.Sprint(forwardedTo)},
	})
	forwarded := s.expectWhyPortAndLocal(
		lost(vm, report.CauseCapture, report.StepSocket, "by firewalld", fmt.Sprint(forwardedTo)), number)
	s.expectOnlyRulesBlamed(forwarded)
	s.expectFreePorts([]uint16{spare}, fmt.Sprint(spare, "-", number), "--node", vm)
	remove := s.commandsOf(forwarded)[0]
	runOn(t, vm, remove+"; "+remove+" --permanent")
	s.awaitResponse(vm, number, "panel")
	s.expectWhyPort(inUse(vm, report.StepSocket, "panel.service"), number)
}
