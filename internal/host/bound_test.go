//go:build linux

package host

import (
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

var everyPort = port.Ranges{{From: 1, To: 65535}}

func openIterator(t *testing.T) *socket.BoundIterator {
	t.Helper()
	iterator, err := socket.OpenBoundIterator()
	if err != nil {
		testenv.Skip(t, "needs the eBPF iterator: "+err.Error())
	}
	t.Cleanup(func() { hosttest.Must(t, iterator.Close()) })
	return iterator
}

func TestIteratorFindsExactlyTheBoundSockets(t *testing.T) {
	testenv.Root(t)
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	factory, iterator := newSocketFactory(t), openIterator(t)
	// Descriptors that could be mistaken for a bound socket.
	for _, kind := range [][3]int{
		{unix.AF_INET, unix.SOCK_STREAM}, {unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_TCP}, {unix.AF_UNIX, unix.SOCK_STREAM},
	} {
		_, err := unix.Socket(kind[0], kind[1], kind[2])
		hosttest.Must(t, err)
	}
	path := t.TempDir() + "/socket"
	listener, err := net.Listen("unix", path)
	hosttest.Must(t, err)
	defer listener.Close()
	_, err = unix.Open(path, unix.O_PATH, 0)
	hosttest.Must(t, err)

	number := uint16(2000)
	for _, protocol := range []port.Protocol{port.TCP, port.UDP} {
		for _, bind := range factory.allBinds(port.Key{Protocol: protocol}) {
			for state := range socketStateCount {
				number++
				bind.Port = number
				factory.openSocket(bind, state)
				var got, want []port.Bind
				if protocol == port.TCP && (state == onlyBound || state > onlyBound && bind.Device == "br0") {
					want = []port.Bind{bind}
					want[0].Addr = bind.Addr.Unmap()
					if want[0].Addr.Is6() && bind.Stack != port.V6Only {
						// The kernel sets IPV6_V6ONLY on a socket that binds one IPv6 address.
						want[0].Stack = map[bool]port.Stack{true: port.DualStack, false: port.V6Only}[bind.Addr.IsUnspecified()]
					}
				}
				entries, err := iterator.OnPorts(everyPort)
				hosttest.Must(t, err)
				for _, e := range entries {
					got = append(got, port.Bind{Key: e.Key, Addr: e.Addr, Stack: e.Stack})
					if link, err := net.InterfaceByIndex(int(e.Link)); err == nil {
						got[len(got)-1].Device = link.Name
					}
				}
				equal(t, "bound sockets", got, want)
				factory.closeAll()
			}
		}
	}
}

func TestIteratorSeesMultipathAndOnlyThisNetwork(t *testing.T) {
	testenv.Root(t)
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	iterator := openIterator(t)
	hosttest.Child{Name: "pod", OwnNetwork: true}.Start(t).Do(t, "bind 0.0.0.0:81")
	want := 0
	if fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP); err == nil {
		hosttest.Must(t, unix.Bind(fd, &unix.SockaddrInet4{Port: 80}))
		want = 1
	}
	if entries, err := iterator.OnPorts(everyPort); err != nil || len(entries) != want || want == 1 && entries[0].Port != 80 {
		t.Errorf("got %+v (%v)", entries, err)
	}
}

// Without sock_diag, a probe uses the iterator, as on a kernel before 6.8.
func TestProbeNamesABoundHolderWithTheIterator(t *testing.T) {
	testenv.Root(t)
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	openIterator(t)
	root := hosttest.CgroupRoot(t)
	holder := hosttest.Child{Name: "bind-only", Cgroup: hosttest.Cgroup(t, root, "bind-only.service")}.Start(t)
	holder.Do(t, "bind 0.0.0.0:10254")
	scanner := open(Options{CgroupRoot: root}, true)
	defer scanner.Close()
	equal(t, "probe", scanner.Probe(port.Ranges{{From: 10250, To: 10260}}), port.Probe{Sockets: []port.Socket{{
		Key: port.Key{Protocol: port.TCP, Port: 10254}, Addr: hosttest.At(port.TCP, "0.0.0.0:1").Addr,
		State: port.Bound, UID: uint32(os.Getuid()), Count: 1,
		Owner: port.Owner{PID: holder.PID(), Process: "bind-only", Unit: "bind-only.service"},
	}}})
}

func TestIteratorNeedsTwoCapabilities(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	openIterator(t)
	gapWith := func(capabilities ...int) (gap string) {
		withCapabilities(t, capabilities, func() {
			scanner := open(Options{}, true)
			defer scanner.Close()
			gap = scanner.Probe(port.Ranges{port.One(80)}).TCPGap
		})
		return gap
	}
	equal(t, "gap with both", gapWith(unix.CAP_BPF, unix.CAP_PERFMON), "")
	for _, only := range []int{unix.CAP_BPF, unix.CAP_PERFMON} {
		if gap := gapWith(only); !strings.Contains(gap, "CAP_BPF and CAP_PERFMON") {
			t.Errorf("with only capability %d, the gap is %q", only, gap)
		}
	}
}
