//go:build linux

package forward

import (
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
)

func fixture(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func render(forwards []port.Forward) string {
	var text strings.Builder
	for _, f := range forwards {
		line := fmt.Sprintf("%s > %s %s %s %s", f.At(f.Addr), f.Target, f.Writer, f.Chain, f.Sandbox)
		text.WriteString(strings.TrimSpace(line))
		if !f.Reached {
			text.WriteString(" (not reached)")
		}
		text.WriteString("\n")
	}
	return text.String()
}

// want checks what a fresh reader finds, and waits for the running reader to find the same.
func want(t *testing.T, running *Reader, store port.Store, text string) {
	t.Helper()
	text = strings.TrimLeft(strings.ReplaceAll(text, "\t", ""), "\n")
	fresh := NewReader()
	defer fresh.Close()
	fresh.Refresh()
	forwards, err := fresh.Forwards()
	hosttest.Must(t, err)
	if diff := cmp.Diff(text, render(forwards)); diff != "" {
		t.Fatalf("forwards (-want +got):\n%s", diff)
	}
	for _, forward := range forwards {
		if forward.Store != store {
			t.Errorf("%+v is not in %s", forward, store)
		}
	}
	for deadline := time.Now().Add(70 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		running.Refresh()
		forwards, _ = running.Forwards()
		if render(forwards) == text {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("a running reader is left with (-want +got):\n%s", cmp.Diff(text, render(forwards)))
		}
	}
}

func unreached(text string) string { return strings.ReplaceAll(text, "\n", " (not reached)\n") }

// iptables runs iptables-legacy or iptables-nft in the test's own namespaces.
type iptables struct {
	*testing.T
	store  port.Store
	reader *Reader
}

func eachIPTables(t *testing.T, test func(iptables)) {
	for _, store := range []port.Store{port.IPTablesNFT, port.IPTablesLegacy} {
		t.Run(string(store), func(t *testing.T) {
			if hosttest.Isolated(t, string(store)) {
				test(iptables{t, store, NewReader()})
			}
		})
	}
}

func (t iptables) load(name string) {
	program := string(t.store)
	if strings.HasSuffix(name, "6.rules") {
		program = strings.Replace(program, "ip", "ip6", 1)
	}
	hosttest.Run(t.T, program+"-restore", fixture(t, name))
}

func (t iptables) change(arguments string) {
	hosttest.Run(t.T, string(t.store)+" -t nat "+arguments, "")
}

func (t iptables) want(text string) {
	t.Helper()
	want(t.T, t.reader, t.store, text)
}

const (
	oldPod  = "TCP 0.0.0.0:80 > 10.244.1.2:8080 portmap CNI-DN-old 1111\n"
	newTCP  = "TCP 0.0.0.0:80 > 10.244.1.3:8080 portmap CNI-DN-new 2222\n"
	newRest = "UDP 10.0.0.1:53 > 10.244.1.3:5353 portmap CNI-DN-new 2222\n" +
		"SCTP 0.0.0.0:3868 > 10.244.1.3:3868 portmap CNI-DN-new 2222\n"
)

func TestPortmapInIPTables(t *testing.T) {
	eachIPTables(t, func(t iptables) {
		t.want("")
		t.load("portmap.rules")
		t.want(oldPod + newTCP + newRest)

		t.Log("a rule that leaves the table size as it is")
		t.change("-R CNI-DN-old 3 -p tcp --dport 80 -j DNAT --to-destination 10.244.1.9:8080")
		t.want(strings.Replace(oldPod, "1.2:", "1.9:", 1) + newTCP + newRest)

		t.Log("a port that the jump does not list")
		t.change("-R CNI-DN-old 3 -p tcp --dport 81 -j DNAT --to-destination 10.244.1.2:8080")
		t.want(newTCP + newRest + unreached(strings.Replace(oldPod, ":80 ", ":81 ", 1)))

		t.Log("a chain that nothing jumps to")
		t.load("portmap.rules")
		t.change("-D CNI-HOSTPORT-DNAT 1")
		t.want(newTCP + newRest + unreached(strings.Replace(oldPod, " 1111", "", 1)))

		t.Log("an earlier rule that takes all of a port's traffic, and one that takes only some")
		t.load("portmap.rules")
		t.change("-I PREROUTING -p tcp --dport 80 -j ACCEPT")
		t.change("-I PREROUTING -s 192.0.2.0/24 -j RETURN")
		t.want(newRest + unreached(oldPod+newTCP))

		t.Log("only local traffic leads to the rules")
		t.change("-F PREROUTING")
		t.want(unreached(oldPod + newTCP + newRest))

		t.Log("a way through someone else's chain")
		t.change("-N firewall")
		t.change("-A firewall -g CNI-HOSTPORT-DNAT")
		t.change("-A PREROUTING -j firewall")
		t.want(oldPod + newTCP + newRest)

		t.change("-F")
		t.want("")
		t.load("portmap6.rules")
		t.want(`TCP [::]:80 > [fd00:10::3]:8080 portmap CNI-DN-new 2222
			TCP [fd00::1]:443 > [fd00:10::3]:8443 portmap CNI-DN-new 2222
		`)
	})
}

func TestCRIOInIPTables(t *testing.T) {
	eachIPTables(t, func(t iptables) {
		const dns = "UDP 10.0.0.1:53 > 10.85.0.3:53 cri-o KUBE-HP-DNS\n"
		const web = "TCP 0.0.0.0:80 > 10.85.0.2:8080 cri-o KUBE-HP-WEB\n"
		t.load("crio.rules")
		t.want(dns + web)
		t.change("-D KUBE-HOSTPORTS 1")
		t.want(web + unreached(dns))
	})
}

func TestDockerInIPTables(t *testing.T) {
	eachIPTables(t, func(t iptables) {
		t.load("docker.rules")
		t.want(`TCP 0.0.0.0:80 > 172.17.0.2:8080 docker DOCKER
			UDP 127.0.0.1:53 > 172.17.0.3:53 docker DOCKER
		`)
	})
}

func TestNFTables(t *testing.T) {
	if !hosttest.Isolated(t, "nft") {
		return
	}
	reader := NewReader()
	for name, forwards := range map[string]string{
		"portmap.nft": `TCP [fd00::1]:80 > [fd00:10::2]:8080 portmap hostports 1111
			UDP 10.0.0.1:53 > 10.244.1.3:5353 portmap hostip_hostports 2222
			TCP 0.0.0.0:80 > 10.244.1.2:8080 portmap hostports 1111
			SCTP 0.0.0.0:3868 > 10.244.1.3:3868 portmap hostports 2222
		`,
		"crio.nft": `TCP [fd00::1]:443 > [fd00:85::2]:8443 cri-o hostipports
			TCP [::]:80 > [fd00:85::2]:8080 cri-o hostports
			UDP 10.0.0.1:53 > 10.85.0.3:53 cri-o hostipports
			TCP 0.0.0.0:80 > 10.85.0.2:8080 cri-o hostports
		`,
		"docker.nft": "TCP 0.0.0.0:80 > 172.17.0.2:8080 docker nat-prerouting-and-output\n",
		// The first release hooked its rules into input, where they have no effect.
		"portmap-1.6.nft": unreached("UDP 10.0.0.1:53 > 10.244.1.3:5353 portmap hostip_hostports 2222\n" +
			"TCP 0.0.0.0:80 > 10.244.1.2:8080 portmap hostports 1111\n"),
	} {
		hosttest.Run(t, "nft -f -", "flush ruleset\n"+fixture(t, name))
		want(t, reader, port.NFTables, forwards)
	}

	const docker = "TCP 0.0.0.0:80 > 172.17.0.2:8080 docker nat-prerouting-and-output\n"
	for _, damage := range []string{
		"flush chain ip docker-bridges nat-PREROUTING",
		"flush chain ip docker-bridges nat-PREROUTING; delete chain ip docker-bridges nat-PREROUTING",
		"add table ip docker-bridges { flags dormant; }",
	} {
		hosttest.Run(t, "nft -f -", "flush ruleset\n"+fixture(t, "docker.nft"))
		want(t, reader, port.NFTables, docker)
		hosttest.Run(t, "nft -f -", damage)
		want(t, reader, port.NFTables, unreached(docker))
	}
}

func TestRereadsOnlyAfterAChange(t *testing.T) {
	if !hosttest.Isolated(t, "nft") {
		return
	}
	hosttest.Run(t, "nft -f -", fixture(t, "portmap.nft"))
	reader := NewReader()
	if first, second := reader.Refresh(), reader.Refresh(); !first || second {
		t.Errorf("the first refresh reread: %t; the second: %t", first, second)
	}
	if names, _ := os.ReadFile("/proc/self/net/ip_tables_names"); len(names) > 0 {
		t.Errorf("reading has created the legacy tables %q", names)
	}
}

// The first forward listed must be the one that a real packet takes, also across tables.
func TestOrderIsThatOfRealPackets(t *testing.T) {
	if !hosttest.Isolated(t, "nft", "ip", "nsenter") {
		return
	}
	outside := hosttest.Child{Name: "outside", OwnNetwork: true}.Start(t)
	there := fmt.Sprintf("nsenter --net=/proc/%d/ns/net ", outside.PID())
	hosttest.Run(t, "ip -batch -", fmt.Sprintf("link add eth0 type veth peer eth0 netns %d\n"+
		"addr add 10.0.0.1/24 dev eth0\nlink set eth0 up\n", outside.PID()))
	hosttest.Run(t, there+"ip -batch -", "addr add 10.0.0.2/24 dev eth0\nlink set eth0 up\n")
	for _, target := range []string{"172.17.0.2", "10.244.1.2", "10.85.0.2"} {
		hosttest.Run(t, "ip addr add dev lo "+target, "")
	}
	listener, err := net.Listen("tcp4", ":8080")
	hosttest.Must(t, err)
	defer listener.Close()

	reader := NewReader()
	defer reader.Close()
	for _, order := range [][]string{{"docker.nft", "portmap.nft", "crio.nft"}, {"crio.nft", "docker.nft"}} {
		hosttest.Run(t, "nft flush ruleset", "")
		for _, name := range order {
			hosttest.Run(t, "nft -f -", fixture(t, name))
		}
		if !outside.Do(t, "dial 10.0.0.1:80") {
			t.Fatal("no forward took the connection")
		}
		connection, err := listener.Accept()
		hosttest.Must(t, err)
		reader.Refresh()
		forwards, _ := reader.Forwards()
		first := forwards[slices.IndexFunc(forwards, func(f port.Forward) bool { return f.Addr.Is4() && f.Port == 80 })]
		if first.Target.String() != connection.LocalAddr().String() {
			t.Errorf("after %v the packet went to %v, but the first forward is to %v", order, connection.LocalAddr(),
				first.Target)
		}
	}
}

func TestMain(m *testing.M) { hosttest.Main(m) }

func TestTheNetworkOfARuleIsRead(t *testing.T) {
	eachIPTables(t, func(t iptables) {
		t.load("portmap.rules")
		t.reader.Refresh()
		if forwards, err := t.reader.Forwards(); err != nil || forwards[0].Network != "net" || forwards[0].Sandbox != "1111" {
			t.Errorf("got %+v (%v)", forwards, err)
		}
	})
}

func TestALegacyTableThatWouldNotFitIsAGap(t *testing.T) {
	if !hosttest.Isolated(t, "iptables-legacy", "nft") {
		return
	}
	legacy := iptables{t, port.IPTablesLegacy, NewReader()}
	legacy.load("portmap.rules")
	hosttest.Run(t, "nft -f -", fixture(t, "docker.nft"))
	const filler = "-A KUBE-SERVICES -p tcp -m comment --comment endpoint -j DNAT --to-destination 10.244.0.1:80\n"
	hosttest.Run(t, "iptables-legacy-restore --noflush", "*nat\n"+strings.Repeat(filler, 20_000)+"COMMIT\n") // 9 MiB
	read := func(memoryLimit int64) ([]port.Forward, error) {
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(memoryLimit))
		legacy.reader.Refresh()
		return legacy.reader.Forwards()
	}
	forwards, err := read(16 << 20)
	if err == nil || !strings.Contains(err.Error(), "over the limit of 8 MiB") ||
		len(forwards) != 1 || forwards[0].Store != port.NFTables {
		t.Errorf("past the limit, got %v with:\n%s", err, render(forwards))
	}
	if forwards, err := read(32 << 20); err != nil || len(forwards) != 5 {
		t.Errorf("within the limit, got %v with:\n%s", err, render(forwards))
	}
}
