//go:build linux

package host

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/vishvananda/netlink"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

func TestMain(m *testing.M) {
	if root := os.Getenv(traceVariable); root != "" {
		traceOnce(root)
		return
	}
	hosttest.Main(m)
}

func newScanner(t *testing.T, options Options) *Scanner {
	t.Helper()
	scanner, err := New(options)
	hosttest.Must(t, err)
	t.Cleanup(func() { hosttest.Must(t, scanner.Close()) })
	return scanner
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{}), cmpopts.EquateEmpty())
	if diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func scan(scanner *Scanner) *port.Snapshot {
	snapshot, _ := scanner.Scan()
	return snapshot
}

// await scans until a snapshot passes a check.
func await(t *testing.T, scanner *Scanner, what string, check func(*port.Snapshot) bool) *port.Snapshot {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !check(scan(scanner)); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s in %+v", what, *scan(scanner))
		}
	}
	return scan(scanner)
}

func gapOf(snapshot *port.Snapshot, source port.Source) string {
	for _, gap := range snapshot.Gaps {
		if gap.Source == source {
			return gap.Reason
		}
	}
	return ""
}

func wantGap(t *testing.T, snapshot *port.Snapshot, source port.Source, read bool, reason string) {
	t.Helper()
	if gap := gapOf(snapshot, source); snapshot.Has(source) != read || !strings.Contains(gap, reason) {
		t.Errorf("%s: read %t with gap %q; want %t with %q", source, snapshot.Has(source), gap, read, reason)
	}
}

func addLink(t *testing.T, link netlink.Link) {
	t.Helper()
	if err := netlink.LinkAdd(link); err != nil {
		testenv.Skip(t, "needs links of type "+link.Type()+": "+err.Error())
	}
	hosttest.Must(t, netlink.LinkSetUp(link))
}

// assortedListeners gives each of several processes a listener of each kind.
func assortedListeners(t *testing.T) {
	t.Helper()
	number := uint16(7000)
	for i, address := range []string{"0.0.0.0", "127.0.0.53", "::", "::1", "::ffff:127.0.0.1"} {
		var files []*os.File
		for _, protocol := range []port.Protocol{port.TCP, port.UDP} {
			for _, bind := range []port.Bind{{}, {Device: "lo"}, {Stack: port.V6Only}} {
				number++
				bind.Key, bind.Addr = port.Key{Protocol: protocol, Port: number}, netip.MustParseAddr(address)
				if bind.Stack != port.V6Only || address == "::" {
					files = append(files, hosttest.Listen(t, bind))
				}
			}
		}
		hosttest.Child{Name: fmt.Sprint("server", i), Files: files}.Start(t).Do(t, fmt.Sprintf("tcp :%d", 8000+i))
		for _, file := range files {
			file.Close()
		}
	}
	connection, err := net.Dial("tcp", "127.0.0.1:8000")
	hosttest.Must(t, err)
	t.Cleanup(func() { connection.Close() })
}

func TestAgreesWithSS(t *testing.T) {
	if !hosttest.Isolated(t, "ss") {
		return
	}
	assortedListeners(t)
	var want, got []string
	for line := range strings.Lines(hosttest.Run(t, "ss -tulpnH", "")) {
		fields := strings.Fields(line)
		users, _, _ := strings.Cut(fields[6], ",fd=")
		local := strings.Replace(fields[4], "[::ffff:127.0.0.1]", "127.0.0.1", 1)
		want = append(want, strings.ToUpper(fields[0])+" "+local+" "+users)
	}
	snapshot := scan(newScanner(t, Options{}))
	for _, s := range snapshot.Sockets {
		local := s.Addr.String()
		if s.Stack == port.DualStack {
			local = "*"
		} else if s.Addr.Is6() {
			local = "[" + local + "]"
		}
		if s.Device != "" {
			local += "%" + s.Device
		}
		got = append(got, fmt.Sprintf("%s %s:%d users:((%q,pid=%d", s.Protocol, local, s.Port, s.Owner.Process, s.Owner.PID))
	}
	equal(t, "sockets", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	equal(t, "count", len(got), 27)
	equal(t, "sources", snapshot.Read, []port.Source{port.SourceSockets, port.SourceOwners, port.SourceForwards})
	wantGap(t, snapshot, port.SourceBinds, false, "turned off")
}

func TestFallsBackToProcNet(t *testing.T) {
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	assortedListeners(t)
	want := slices.Clone(scan(newScanner(t, Options{Once: true})).Sockets)
	for i := range want {
		want[i].Stack, want[i].Device = port.StackUnknown, ""
	}
	fallback := open(Options{Once: true}, true)
	defer fallback.Close()
	equal(t, "sockets", scan(fallback).Sockets, want)
	wantGap(t, scan(fallback), port.SourceSockets, true, "/proc/net")
	if probe := fallback.Probe(port.Ranges{port.One(8000)}); len(probe.Sockets) == 0 || probe.Gap != "" {
		t.Errorf("a probe through /proc/net gave %+v", probe)
	}
}

func TestReportsOnlyChanges(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	scanner := newScanner(t, Options{})
	hosttest.Listen(t, hosttest.At(port.TCP, "0.0.0.0:80"))
	first := scan(scanner)
	connection, err := net.Dial("tcp", "127.0.0.1:80")
	hosttest.Must(t, err)
	defer connection.Close()
	if again, changed := scanner.Scan(); changed || again != first {
		t.Errorf("a connection changed the snapshot to %+v", again)
	}
	if allocations := testing.AllocsPerRun(200, func() { scanner.Scan() }); allocations > 10 {
		t.Errorf("an unchanged scan allocates %v times", allocations)
	}

	other := hosttest.Listen(t, hosttest.At(port.UDP, "[::]:53"))
	second, changed := scanner.Scan()
	if !changed || len(second.Sockets) != 2 || !second.Sockets[0].Since.After(first.Sockets[0].Since) {
		t.Fatalf("after a new listener: changed %t, %+v", changed, second.Sockets)
	}
	other.Close()
	equal(t, "after closing it", scan(scanner).Sockets, first.Sockets)
	equal(t, "Since of a single scan", scan(newScanner(t, Options{Once: true})).Sockets[0].Since, time.Time{})
	if usage := scanner.Usage(); usage.CPU <= 0 || usage.ResidentBytes == 0 || usage.Scan <= 0 {
		t.Errorf("usage is %+v", usage)
	}
}

func TestFollowsNetworkSettings(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	scanner := newScanner(t, Options{})
	scan(scanner)
	want := port.Network{
		Ephemeral: port.Range{From: 1024, To: 65000}, UnprivilegedStart: 80,
		Reserved: port.Ranges{{From: 100, To: 200}},
	}
	reserved := "100-200"
	for number := uint16(10000); number < 10400; number += 2 {
		want.Reserved = append(want.Reserved, port.One(number))
		reserved = fmt.Sprint(reserved, ",", number)
	}
	hosttest.Sysctl(t, "ip_unprivileged_port_start", "80")
	hosttest.Sysctl(t, "ip_local_port_range", "1024 65000")
	hosttest.Sysctl(t, "ip_local_reserved_ports", reserved)
	for name, address := range map[string]string{"nodelocaldns": "169.254.25.10", "kube-ipvs0": "10.96.0.1"} {
		link := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: name}}
		addLink(t, link)
		hosttest.Must(t, netlink.AddrAdd(link, &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(address))}))
	}
	want.Addrs = []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("169.254.25.10"), netip.IPv6Loopback()}
	equal(t, "network", scan(scanner).Network, want)
}
