//go:build linux

package flows

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
)

var (
	node = netip.MustParseAddrPort("192.0.2.1:53")
	pod  = netip.MustParseAddrPort("10.0.0.5:5353")
)

func all(netip.Addr, port.Destination, netip.AddrPort) bool { return true }

func expect(t *testing.T, flows []port.Flows, err error, want ...string) {
	t.Helper()
	hosttest.Must(t, err)
	var got []string
	for _, f := range flows {
		got = append(got, fmt.Sprintf("%d %s to %s", f.Count, f.Destination, f.Target))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

// send starts n flows. Their sockets stay open, so that no two share a source port.
func send(t *testing.T, n int, to string) {
	t.Helper()
	for range n {
		conn, err := net.Dial("udp", to)
		hosttest.Must(t, err)
		t.Cleanup(func() { conn.Close() })
		_, err = conn.Write([]byte("x"))
		hosttest.Must(t, err)
	}
}

func startTraffic(t *testing.T) {
	send(t, 1, "127.0.0.2:53") // before tracking starts
	hosttest.Run(t, "nft -f -", `table inet t {
		chain zones { type filter hook output priority raw; udp dport 54 ct zone set 7; }
		chain out { type filter hook output priority 0; ct state new counter; }
	}`)
	send(t, 2, "127.0.0.2:53") // these bypass the later rule
	hosttest.Run(t, "nft -f -", `table inet t { chain nat { type nat hook output priority -100;
		ip daddr 127.0.0.2 udp dport 53 dnat ip to 127.0.0.3:5353
		ip6 daddr ::1 udp dport 53 dnat ip6 to [::1]:5353
	}; }`)
	send(t, 3, "127.0.0.2:53")
	send(t, 4, "[::1]:53")
	send(t, 1, "127.0.0.2:54")
	send(t, 1, "127.0.0.2:55")
	hosttest.Listen(t, hosttest.At(port.TCP, "127.0.0.2:53"))
	conn, err := net.Dial("tcp", "127.0.0.2:53")
	hosttest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
}

func checkTraffic(t *testing.T) {
	want := []string{
		"2 UDP 127.0.0.2:53 to 127.0.0.2:53", "3 UDP 127.0.0.2:53 to 127.0.0.3:5353", "4 UDP [::1]:53 to [::1]:5353",
		"1 UDP 127.0.0.2:54 to 127.0.0.2:54",
	}
	flows, err := Count(t.Context(), []uint16{53}, all)
	expect(t, flows, err, want[:3]...)
	flows, err = Count(t.Context(), []uint16{54}, all)
	expect(t, flows, err, want[3])
	flows, err = Count(t.Context(), []uint16{54, 53, 54}, all)
	expect(t, flows, err, want...)
	flows, err = Count(t.Context(), []uint16{5353}, all)
	expect(t, flows, err)
	flows, err = Count(t.Context(), []uint16{53}, func(source netip.Addr, to port.Destination, target netip.AddrPort) bool {
		return source.String() == "127.0.0.1" && to.AddrPort() != target
	})
	expect(t, flows, err, want[1])
}

func TestRealFlowsAreGrouped(t *testing.T) {
	if !hosttest.Isolated(t, "nft") {
		return
	}
	startTraffic(t)
	checkTraffic(t)
}

func TestWithoutTheNetlinkModule(t *testing.T) {
	if !hosttest.Isolated(t, "nft") {
		return
	}
	startTraffic(t)
	hasNetlink = func() bool { return false }
	if unix.Access("/proc/net/nf_conntrack", unix.F_OK) == nil {
		checkTraffic(t)
	}
	hosttest.Must(t, unix.Mount("tmpfs", "/proc", "tmpfs", 0, ""))
	_, err := Count(t.Context(), []uint16{53}, all)
	expectError(t, err, "nf_conntrack_netlink is not loaded")
}

func TestCountingDoesNotStartTracking(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	for range 2 {
		send(t, 1, "127.0.0.1:53")
		flows, err := Count(t.Context(), []uint16{53}, all)
		expect(t, flows, err)
		hosttest.Must(t, dump(t.Context(), []uint16{53}, func(f flow) { t.Errorf("%v is tracked", f) }))
	}
}

func TestWithoutConntrack(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	hosttest.Must(t, unix.Mount("tmpfs", "/proc/sys/net/netfilter", "tmpfs", 0, ""))
	hasNetlink = func() bool {
		t.Error("the table was asked for")
		return false
	}
	flows, err := Count(t.Context(), []uint16{53}, all)
	expect(t, flows, err)
}

func TestTheKernelFilters(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	hosttest.FillFlows(t, 5, node, pod)
	hosttest.FillFlows(t, 7, netip.MustParseAddrPort("[fd00::1]:54"), netip.MustParseAddrPort("[fd00::2]:54"))
	for number, want := range map[uint16]int{53: 5, 54: 7, 55: 0} {
		got := 0
		hosttest.Must(t, dump(t.Context(), []uint16{number}, func(flow) { got++ }))
		if got != want {
			t.Errorf("the kernel sent %d flows for port %d, want %d", got, number, want)
		}
	}
}

func TestTooManyGroups(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	to := node.Addr()
	for groups := 1; groups <= port.MaxFlowGroups+1; groups++ {
		to = to.Next()
		hosttest.FillFlows(t, 2, netip.AddrPortFrom(to, 53), netip.AddrPortFrom(to, 53))
		if groups < port.MaxFlowGroups {
			continue
		}
		flows, err := Count(t.Context(), []uint16{53}, all)
		short := slices.ContainsFunc(flows, func(f port.Flows) bool { return f.Count != 2 })
		if len(flows) != port.MaxFlowGroups || short || errors.Is(err, errTooManyGroups) != (groups > port.MaxFlowGroups) {
			t.Errorf("of %d groups got %d, some short: %t, error: %v", groups, len(flows), short, err)
		}
	}
}

func TestStopsWhenTheContextEnds(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	hosttest.FillFlows(t, 2000, node, pod)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	seen := 0
	flows, err := Count(ctx, []uint16{53}, func(netip.Addr, port.Destination, netip.AddrPort) bool {
		seen++
		if seen == 500 {
			cancel()
		}
		return true
	})
	expectError(t, err, "canceled")
	expect(t, flows, nil, "500 UDP 192.0.2.1:53 to 10.0.0.5:5353")

	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, err = Count(late, []uint16{53}, all)
	expectError(t, err, "time ran out")
}

func TestWithoutNetAdmin(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	hosttest.FillFlows(t, 1, node, pod)
	runtime.LockOSThread() // Capabilities belong to the thread, which ends with the test.
	var none [2]unix.CapUserData
	hosttest.Must(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
	_, err := Count(t.Context(), []uint16{53}, all)
	expectError(t, err, "needs CAP_NET_ADMIN")
}

func TestMemoryIsConstant(t *testing.T) {
	if hosttest.Isolated(t) {
		measure(t, 20_000)
	}
}

// measure counts n flows with each kind of filter.
func measure(t *testing.T, n int) {
	start := time.Now()
	hosttest.FillFlows(t, n, node, pod)
	t.Logf("adding %d flows took %s", n, time.Since(start))
	hasNetlink() // Its first call may read the kernel's symbols.
	for _, ports := range [][]uint16{{53}, {54}, {53, 54}, {54, 55}} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		start, used := time.Now(), cpuTime(t)
		flows, err := Count(t.Context(), ports, all)
		took, cpu := time.Since(start), cpuTime(t)-used
		runtime.ReadMemStats(&after)
		allocated := after.TotalAlloc - before.TotalAlloc
		t.Logf("ports %v: %s, CPU %s, %d KiB allocated", ports, took, cpu, allocated>>10)
		if ports[0] == node.Port() {
			expect(t, flows, err, fmt.Sprintf("%d UDP %s to %s", n, node, pod))
		} else {
			expect(t, flows, err)
		}
		if cpu > port.TraceTime || allocated > 128<<10 {
			t.Errorf("ports %v cost too much", ports)
		}
	}
}

// cpuTime is changed little by other work on the machine.
func cpuTime(t *testing.T) time.Duration {
	var usage unix.Rusage
	hosttest.Must(t, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func FuzzDecode(f *testing.F) {
	f.Add(request(unix.AF_INET, []uint16{53})[unix.NLMSG_HDRLEN:])
	const tuple = "\x14\x00\x01\x80\x08\x00\x01\x00\x7f\x00\x00\x01\x08\x00\x02\x00\x7f\x00\x00\x02" +
		"\x14\x00\x02\x80\x05\x00\x01\x00\x11\x00\x00\x00\x06\x00\x03\x00\x00\x35\x00\x00"
	f.Add([]byte("\x02\x00\x00\x00\x2c\x00\x01\x80" + tuple + "\x2c\x00\x02\x80" + tuple))
	f.Fuzz(func(t *testing.T, message []byte) {
		original, reply, ok := decode(message)
		if !ok {
			return
		}
		for _, addr := range []netip.Addr{original.source.Addr(), original.destination.Addr(), reply.source.Addr()} {
			if !addr.IsValid() || !bytes.Contains(message, addr.AsSlice()) {
				t.Errorf("%v is not in the message", addr)
			}
		}
	})
}

func FuzzParseLine(f *testing.F) {
	f.Add("ipv4 2 udp 17 29 src=10.0.0.1 dst=10.0.0.2 sport=9 dport=53 [UNREPLIED] src=10.0.0.3 dst=10.0.0.1 sport=54 dport=9")
	f.Add("ipv6 10 udp 17 29 src=::1 dst=::2 sport=9 dport=53 packets=1 bytes=49 src=::3 dst=::1 sport=54 dport=9 zone=7")
	f.Fuzz(func(t *testing.T, line string) {
		first, ok := parseLine(line)
		if !ok {
			return
		}
		line = fmt.Sprintf(" src=%s dst=%s dport=%d src=%s sport=%d",
			first.source, first.to.Addr(), first.to.Port(), first.target.Addr(), first.target.Port())
		if second, ok := parseLine(line); !ok || second != first {
			t.Errorf("%v came back as %v", first, second)
		}
	})
}
