//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/model/report"
)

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
	t.Log("Linux", on(t, vm, "uname -r"))
	// The agent may be waiting out a failed pull.
	kubectl(t, "delete", "pods", "-n", releaseNamespace, "--field-selector", "spec.nodeName="+vm, "--force")

	for _, mode := range []string{"privileged", "unprivileged"} {
		t.Run(mode, func(t *testing.T) {
			must(t, installChart("--set", fmt.Sprint("agent.privileged=", mode == "privileged")))
			onMachine := func(t *testing.T, name string, ports ...uint16) *scene {
				s := newScene(t, mode+"-"+name, ports...)
				s.node = vm
				return s
			}
			t.Run("stock", func(t *testing.T) { stockMachine(onMachine(t, "stock")) })
			t.Run("holders", func(t *testing.T) {
				for name, holder := range map[string]struct {
					port uint16
					test func(*scene)
				}{"dns": {53, resolvedThenDnsmasq}, "rpcbind": {111, rpcbindSocket}, "docker": {8088, dockerContainer}, "bound": {9400, boundOnly}} {
					t.Run(name, func(t *testing.T) {
						t.Parallel()
						holder.test(onMachine(t, name, holder.port))
					})
				}
			})
			t.Run("firewalld", func(t *testing.T) { firewalldStarts(onMachine(t, "firewalld", 8089)) })
		})
	}
}

// stockMachine has nothing staged but the kernel's NFS server, which brings lockd.
func stockMachine(s *scene) {
	t := s.t
	on(t, vm, `systemctl start rpcbind; modprobe nfsd; [ -e /proc/fs/nfsd/threads ] || mount -t nfsd nfsd /proc/fs/nfsd
		echo 1 >/proc/fs/nfsd/threads`)
	s.undo(vm, "echo 0 >/proc/fs/nfsd/threads; systemctl stop rpcbind.service")
	lockd := on(t, vm, `rpcinfo -p | awk '$3 == "tcp" && $5 == "nlockmgr" { print $4; exit }'`)
	s.why(blocked(vm, report.CauseBind, "kernel"), lockd+"/tcp", "--node", vm)
	throughout(t, grace+3*time.Second, "no warning and no gap", func() error {
		_, err := portdrift("drift", "--node", vm, "--fail-on", "warning").text(exitOK)
		return err
	})
	transcribe(t, portdrift("drift", "--node", vm, "--all"))

	text, err := portdrift("why", "9399", "--node", vm).text(exitOK)
	if err != nil || !strings.HasPrefix(text, "Free") || strings.Contains(text, "Not seen") {
		t.Errorf("about a free port: %v\n%s", err, text)
	}
	s.freePorts([]uint16{9399}, "9399", "--node", vm)
	s.check(free, hostNetworkApp("newcomer", vm, 9399).pod())

	containerd := regexp.MustCompile(`127\.0\.0\.1:(\d+) [^\n]*"containerd"`).FindStringSubmatch(on(t, vm, "ss -Htlnp"))[1]
	for number, unit := range map[string]string{"22": "ssh.service", "10250": "kubelet.service", containerd: "containerd.service"} {
		text, err := portdrift("why", number+"/tcp", "--node", vm).text(exitOK)
		if s.verify(errors.Join(err, mentions(text, unit+" holds", `part\s+of\s+the\s+platform`))); mentions(text, "disable|stop|kill") == nil {
			t.Errorf("it offers to stop %s:\n%s", unit, text)
		}
	}
}

// conflict starts a pod that declares nothing, sees its bind fail, and returns the finding that names
// the holder. The pod tries again by itself, since restarting a container is slow on an emulated processor.
func (s *scene) conflict(name, address, holder string) *report.Finding {
	s.t.Helper()
	s.apply(app{name: name, node: vm, hostNetwork: true, args: []string{fmt.Sprintf("tcp4/%s:%d", address, s.ports[0])}}.with("-retry").pod())
	s.running(name, vm)
	eventually(s.t, "the bind to fail", func() error {
		log, err := execute("kubectl", "logs", "-n", s.namespace, name)
		return errors.Join(err, mentions(log, addressInUse))
	})
	var found []*report.Finding
	eventually(s.t, "the conflict", func() (err error) {
		found, err = s.findings(func(f *report.Finding) bool {
			return !f.Resolved() && witnessedConflict(vm, s.ports[0], s.own("Pod/"+name), holder).is(f)
		})
		if len(found) == 0 {
			return errors.Join(err, errors.New("there is none"))
		}
		return nil
	})
	s.whyOf(blocked(vm, report.CauseBind, holder), "pod/"+name)
	return found[0]
}

// cured waits until the victim serves, and its conflict is over.
func (s *scene) cured(name string, conflict *report.Finding) {
	s.t.Helper()
	if conflict.Address == cacheAddress {
		eventually(s.t, name+" to bind", func() error { return mentions(on(s.t, vm, "ss -Htlnp src "+cacheAddress), "fixture") })
	} else {
		s.served(vm, int32(s.ports[0]), name)
	}
	eventually(s.t, "the conflict to end", func() error {
		open, err := s.findings(func(f *report.Finding) bool { return f.Severity == report.Critical && !f.Resolved() })
		if len(open) > 0 {
			return errors.New(describeFindings(open))
		}
		return err
	})
}

// fromFix returns the parts of a printed fix that a pattern's groups match.
func (s *scene) fromFix(f *report.Finding, pattern string) []string {
	s.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(f.Fix)
	if match == nil {
		s.t.Fatalf("no %q in the fix: %s", pattern, f.Fix)
	}
	return match[1:]
}

// dnsmasq can take the wildcard only once systemd-resolved has let go of its addresses.
func resolvedThenDnsmasq(s *scene) {
	t := s.t
	on(t, vm, "cp /etc/systemd/resolved.conf /etc/dnsmasq.conf /root; ip link add nodelocaldns up type dummy; ip address add "+cacheAddress+" dev nodelocaldns")
	s.undo(vm, `systemctl stop dnsmasq; ip link delete nodelocaldns; cp /root/dnsmasq.conf /etc; cp /root/resolved.conf /etc/systemd
		systemctl restart systemd-resolved`)

	conflict := s.conflict("pihole", "0.0.0.0", "systemd-resolved.service")
	fix := s.fromFix(conflict, `set (\S+) in (\S+), point (\S+) at (\S+), and restart it`)
	on(t, vm, fmt.Sprintf("echo %s >>%s; ln -sf %s %s; systemctl restart %s", fix[0], fix[1], fix[3], fix[2], conflict.Holders[0].Unit))
	s.cured("pihole", conflict)
	kubectl(t, "delete", "pod", "-n", s.namespace, "pihole")

	on(t, vm, "systemctl start dnsmasq")
	conflict = s.conflict("cache", cacheAddress, "dnsmasq.service")
	fix = s.fromFix(conflict, `set (\S+)NAME together with (\S+) .*then restart it`)
	on(t, vm, fmt.Sprintf(`printf '%seth0\n%s\n' >>/etc/dnsmasq.conf; systemctl restart %s`, fix[0], fix[1], conflict.Holders[0].Unit))
	s.cured("cache", conflict)
	on(t, vm, "systemctl is-active dnsmasq systemd-resolved")
}

func rpcbindSocket(s *scene) {
	// The pod must be gone before the socket can come back.
	s.undo(vm, "systemctl enable --now --no-reload rpcbind.socket")
	defer kubectl(s.t, "delete", "pod", "-n", s.namespace, "nfs", "--ignore-not-found")
	conflict := s.conflict("nfs", "0.0.0.0", "rpcbind.socket")
	on(s.t, vm, s.fromFix(conflict, "`(.*)`")[0])
	s.cured("nfs", conflict)
}

func dockerContainer(s *scene) {
	on(s.t, vm, `systemctl start docker; docker image inspect busybox >/dev/null 2>&1 || tar -C /usr/bin -c busybox | docker import - busybox
		docker run --rm -d --stop-signal KILL -p 8088:80 busybox /busybox httpd -f`)
	// A daemon that stayed would lose its chains to firewalld.
	s.undo(vm, "docker ps -q | xargs -r docker stop; systemctl stop docker.socket docker")
	conflict := s.conflict("ingress", "0.0.0.0", "container/docker-proxy")
	s.verify(mentions(conflict.Summary, `the Docker container at 172\.17\.0\.\d+:80`))
	named := on(s.t, vm, s.fromFix(conflict, `Stop the Docker container.*names it: (.*)`)[0]+" --quiet")
	on(s.t, vm, "docker stop "+named)
	s.cured("ingress", conflict)
}

func boundOnly(s *scene) {
	on(s.t, vm, "systemd-run --collect --unit lurker /root/fixture bound/0.0.0.0:9400")
	s.undo(vm, "systemctl stop lurker || true")
	eventually(s.t, "the bind", func() error { return mentions(on(s.t, vm, "journalctl -u lurker -n 1"), fixtureReady) })
	if shown := on(s.t, vm, "ss -Htln sport = 9400"); shown != "" {
		s.t.Fatal("it listens: " + shown)
	}
	s.why(blocked(vm, report.CauseBind, "lurker.service", "bound and never listens"), "9400", "--node", vm)
	s.freePorts([]uint16{9401}, "9400-9401", "--node", vm)
	conflict := s.conflict("web", "0.0.0.0", "lurker.service")
	on(s.t, vm, s.fromFix(conflict, `run: (.*)`)[0])
	s.cured("web", conflict)
}

func firewalldStarts(s *scene) {
	t := s.t
	s.apply(hostPortApp("web", vm, 8089).deployment())
	s.served(vm, 8089, "web")
	// Debian 13's firewalld leaves iptables alone unless that is its backend.
	on(t, vm, `! grep -q '^VERSION_ID="13"' /etc/os-release || sed -i 's/^FirewallBackend=.*/FirewallBackend=iptables/' /etc/firewalld/firewalld.conf
		systemctl start firewalld`)
	// Stopping it flushes the rules once more, and the next agent needs those of kube-proxy.
	s.undo(vm, "systemctl stop firewalld; systemctl restart kube-proxy")
	s.unserved(vm, 8089)
	missing := s.drift(finding{
		kind: report.MissingForward, severity: report.Critical, node: vm, port: 8089, subject: s.own("Deployment/web"), says: []string{"vanished", "firewall"},
	})[0]
	run(t, "sh", "-ec", s.fromFix(missing, "`(.*)`")[0])
	s.served(vm, 8089, "web")
	s.drift()
}
