//go:build linux

package cilium

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
	"github.com/portdrift/portdrift/internal/testenv/ciliummaps"
)

var (
	at           = netip.MustParseAddrPort
	node4, node6 = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")
)

// isolated returns the root of an empty bpffs, or false in the test that is rerun in namespaces.
func isolated(t *testing.T) (root string, ok bool) {
	t.Helper()
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return "", false
	}
	return ciliummaps.Mount(t, t.TempDir()), true
}

func hostPort(protocol port.Protocol, place, pod string, nodeAddrs ...netip.Addr) []ciliummaps.Entry {
	return ciliummaps.HostPortEntries(protocol, at(place), at(pod), nodeAddrs...)
}

func web() []ciliummaps.Entry { return hostPort(port.TCP, "0.0.0.0:80", "10.244.0.5:8080", node4) }

const webForward = "TCP 0.0.0.0:80 > 10.244.0.5:8080"

// refresh reads whatever the budget says.
func refresh(r *Reader) (changed bool) {
	r.usual, r.ceiling = pace.Budget{}, pace.Budget{}
	return r.Refresh()
}

// expect reads, and compares the forwards. An empty gap means that there is no error.
func expect(t *testing.T, r *Reader, gap string, want ...string) {
	t.Helper()
	refresh(r)
	forwards, err := r.Forwards()
	if (err == nil) != (gap == "") || !strings.Contains(fmt.Sprint(err), gap) {
		t.Errorf("error %v, want %q", err, gap)
	}
	var got []string
	for _, f := range forwards {
		target := "none"
		if f.Target.IsValid() {
			target = f.Target.String()
		}
		got = append(got, f.At(f.Addr)+" > "+target)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("forwards (-want +got):\n%s", diff)
	}
}

func TestEntriesBecomeForwards(t *testing.T) {
	root, ok := isolated(t)
	if !ok {
		return
	}
	backends := []netip.AddrPort{at("10.244.0.6:81"), at("10.244.0.6:80")}
	for _, r := range []struct {
		name    string
		entries []ciliummaps.Entry
		want    []string
	}{
		{"empty maps", nil, nil},
		{"a wildcard and its copies", hostPort(port.TCP, "0.0.0.0:80", "10.244.0.5:8080", node4, node4.Next()), []string{webForward}},
		{"both families", slices.Concat(web(), hostPort(port.TCP, "[::]:80", "[fd00::5]:8080", node6)),
			[]string{webForward, "TCP [::]:80 > [fd00::5]:8080"}},
		{"a hostIP", hostPort(port.UDP, "192.0.2.1:53", "10.244.0.5:5353"), []string{"UDP 192.0.2.1:53 > 10.244.0.5:5353"}},
		{"loopback", slices.Concat(hostPort(port.TCP, "127.0.0.1:80", "10.244.0.5:80"), hostPort(port.SCTP, "[::1]:80", "[fd00::5]:80")),
			[]string{"TCP 127.0.0.1:80 > 10.244.0.5:80", "SCTP [::1]:80 > [fd00::5]:80"}},
		{"loopback with a copy", append(hostPort(port.TCP, "127.0.0.1:80", "10.244.0.6:80"), ciliummaps.Entry{
			Protocol: port.TCP, At: at("192.0.2.1:80"), Flags: ciliummaps.HostPort | ciliummaps.Loopback, Backends: backends[1:],
		}), []string{"TCP 127.0.0.1:80 > 10.244.0.6:80"}},
		{"loopback and a hostIP of one pod",
			slices.Concat(hostPort(port.TCP, "127.0.0.1:80", "10.244.0.5:80"), hostPort(port.TCP, "192.0.2.1:80", "10.244.0.5:80")),
			[]string{"TCP 192.0.2.1:80 > 10.244.0.5:80", "TCP 127.0.0.1:80 > 10.244.0.5:80"}},
		{"an address that leads elsewhere", slices.Concat(web(), hostPort(port.TCP, "192.0.2.1:80", "10.244.0.9:80")),
			[]string{"TCP 192.0.2.1:80 > 10.244.0.9:80", webForward}},
		{"any protocol yields to TCP", slices.Concat(web(), hostPort(ciliummaps.AnyProtocol, "0.0.0.0:80", "10.244.0.9:80", node4)),
			[]string{"SCTP 0.0.0.0:80 > 10.244.0.9:80", webForward, "UDP 0.0.0.0:80 > 10.244.0.9:80"}},
		{"no backend", []ciliummaps.Entry{{Protocol: port.TCP, At: at("192.0.2.1:80"), Flags: ciliummaps.HostPort}},
			[]string{"TCP 192.0.2.1:80 > none"}},
		{"two backends", []ciliummaps.Entry{{Protocol: port.TCP, At: at("0.0.0.0:80"), Flags: ciliummaps.HostPort, Backends: backends}},
			[]string{"TCP 0.0.0.0:80 > 10.244.0.6:80", "TCP 0.0.0.0:80 > 10.244.0.6:81"}},
		{"no hostPorts", []ciliummaps.Entry{
			{Protocol: port.TCP, At: at("10.96.0.1:443"), Backends: backends},
			{Protocol: port.TCP, At: at("192.0.2.1:30080"), Flags: ciliummaps.NodePort | ciliummaps.Routable, Backends: backends},
			{Protocol: port.TCP, At: at("192.0.2.1:80"), Flags: ciliummaps.HostPort, Backends: backends, Internal: true},
		}, nil},
	} {
		t.Run(r.name, func(t *testing.T) {
			ciliummaps.New(t, root, ciliummaps.IPv4, ciliummaps.IPv6).Put(r.entries...)
			expect(t, NewReader(root), "", r.want...)
		})
	}
}

func TestChangesAreFollowed(t *testing.T) {
	root, ok := isolated(t)
	if !ok {
		return
	}
	maps, r := ciliummaps.New(t, root, ciliummaps.IPv4), NewReader(root)
	maps.Put(web()...)
	if first, second := refresh(r), refresh(r); !first || second {
		t.Errorf("changed: %t at first, and then %t", first, second)
	}
	maps.DeleteBackend(at("10.244.0.5:8080"))
	expect(t, r, "", "TCP 0.0.0.0:80 > none")
	maps.Delete(web()...)
	expect(t, r, "")
	ciliummaps.New(t, root, ciliummaps.IPv4).Put(web()...)
	expect(t, r, "", webForward)
}

func TestUnknownMapsAreAGap(t *testing.T) {
	root, ok := isolated(t)
	if !ok {
		return
	}
	expect(t, NewReader(root), "none is pinned in "+root+"/tc/globals")
	for _, r := range []struct {
		name, pin          string
		keySize, valueSize uint32
		gap                string
		want               []string
	}{
		{"an older map that was left behind", "cilium_lb4_backends_v2", 4, 8, "", []string{webForward}},
		{"a newer map", "cilium_lb4_services_v3", 12, 12, "layout of cilium_lb4_services_v3 is not known", nil},
		{"a longer key", "cilium_lb4_services_v2", 16, 12, "keys of 16 bytes", nil},
		{"a longer value", "cilium_lb4_backends_v3", 4, 16, "values of 16", nil},
		{"only an older map", "cilium_lb6_services", 20, 24, "layout of cilium_lb6_services is not known", []string{webForward}},
		{"half a family", "cilium_lb6_services_v2", 24, 12, "cilium_lb6_backends_v3 is missing", []string{webForward}},
	} {
		t.Run(r.name, func(t *testing.T) {
			ciliummaps.New(t, root, ciliummaps.IPv4).Put(web()...)
			ciliummaps.Pin(t, root, r.pin, r.keySize, r.valueSize)
			expect(t, NewReader(root), r.gap, r.want...)
		})
	}
}

func TestMapsAreOpenedReadOnlyAndNotKept(t *testing.T) {
	root, ok := isolated(t)
	if !ok {
		return
	}
	ciliummaps.New(t, root, ciliummaps.IPv4).Put(web()...)
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		hosttest.Must(t, err)
		return len(open)
	}
	before, r := descriptors(), NewReader(root)
	expect(t, r, "", webForward)
	if after := descriptors(); after != before {
		t.Errorf("%d descriptors before a read, and %d after", before, after)
	}
	pins, err := findPins(r.roots)
	hosttest.Must(t, err)
	backends, err := pins.open(ipv4.backends)
	hosttest.Must(t, err)
	defer backends.Close()
	if err := backends.Delete(uint32(1)); !errors.Is(err, os.ErrPermission) {
		t.Errorf("a write gave %v", err)
	}
}

// The main thread is what /proc/1/root shows, so onThread must not get it.
func init() { runtime.LockOSThread() }

// onThread runs work on a thread that setUp may change, and that ends afterwards.
func onThread(t *testing.T, setUp func() error, work func()) {
	t.Helper()
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := setUp()
		if err == nil {
			work()
		}
		done <- err
	}()
	hosttest.Must(t, <-done)
}

func keepCapabilities(capabilities ...int) error {
	var sets [2]unix.CapUserData
	for _, capability := range capabilities {
		sets[capability/32].Effective |= 1 << (capability % 32)
		sets[capability/32].Permitted |= 1 << (capability % 32)
	}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
}

// The test is process 1, and so stands for the node's init.
func TestAPodReadsTheMapsThroughProcess1(t *testing.T) {
	testenv.Root(t)
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	hosttest.Must(t, unix.Mount("tmpfs", "/sys/fs", "tmpfs", 0, ""))
	hosttest.Must(t, os.Mkdir("/sys/fs/bpf", 0o755))
	inPod := func(capabilities ...int) func() error {
		return func() error {
			if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
				return err
			}
			return errors.Join(unix.Mount("tmpfs", "/sys/fs", "tmpfs", 0, ""), keepCapabilities(capabilities...))
		}
	}
	r := NewReader("")
	onThread(t, inPod(unix.CAP_SYS_PTRACE, unix.CAP_BPF), func() { expect(t, r, "none is pinned in /sys/fs/bpf/tc/globals") })
	ciliummaps.New(t, ciliummaps.Mount(t, "/sys/fs/bpf"), ciliummaps.IPv4).Put(web()...)
	onThread(t, inPod(unix.CAP_SYS_PTRACE, unix.CAP_BPF), func() { expect(t, r, "", webForward) })
	expect(t, NewReader(""), "", webForward)
}

func TestAnotherUserIsToldWhatItNeeds(t *testing.T) {
	root, ok := isolated(t)
	if !ok {
		return
	}
	ciliummaps.New(t, root, ciliummaps.IPv4).Put(web()...)
	const nobody = 65534
	onThread(t, func() error { return unix.Setfsuid(nobody) }, func() { expect(t, NewReader(root), "needs root") })
}

func TestManyServicesAreReadWithinTheBudget(t *testing.T) {
	root, ok := isolated(t)
	if !ok {
		return
	}
	maps := ciliummaps.New(t, root, ciliummaps.IPv4, ciliummaps.IPv6)
	for _, services := range []int{0, 10_000} {
		maps.PutServices(services)
		maps.Put(web()...)
		fastest := time.Hour
		for range 20 {
			start := time.Now()
			expect(t, NewReader(root), "", webForward)
			fastest = min(fastest, time.Since(start))
		}
		t.Logf("a read beside %d Services takes %s", services, fastest)
	}

	r, busy := NewReader(root), time.Duration(0)
	for range 1000 {
		start := time.Now()
		r.Refresh()
		busy += time.Since(start)
		if r.usual.Wait(time.Now()) > 0 {
			break
		}
	}
	maps.Delete(web()...)
	wait := r.usual.Wait(time.Now())
	if wait <= 0 || wait > 3*time.Second {
		t.Errorf("after %s of reading, the next read is due in %s", busy, wait)
	}
	r.usual.Spend(time.Now().Add(-time.Second), time.Now())
	if r.Refresh() {
		t.Error("the maps were read with the budget spent")
	}
	expect(t, r, "")
}

func TestWithoutBatchesTheSameHeadsAreFound(t *testing.T) {
	root, ok := isolated(t)
	if !ok {
		return
	}
	maps := ciliummaps.New(t, root, ciliummaps.IPv4)
	const hostPorts = 2 * batchSize
	for i := range hostPorts {
		maps.Put(hostPort(port.TCP, fmt.Sprint("0.0.0.0:", 1000+i), "10.244.0.5:80")...)
	}
	maps.PutServices(batchSize)
	services, err := ebpf.LoadPinnedMap(ciliummaps.Path(root, ipv4.services.pin()), nil)
	hosttest.Must(t, err)
	defer services.Close()
	batched, err := listHeads[serviceKey4](services)
	hosttest.Must(t, err)
	singly, err := listHeadsSingly[serviceKey4](services)
	hosttest.Must(t, err)
	if len(batched) != 2*hostPorts || !cmp.Equal(batched, singly, cmp.AllowUnexported(head{})) {
		t.Errorf("%d heads in batches and %d singly, which should be the same %d", len(batched), len(singly), 2*hostPorts)
	}
}
