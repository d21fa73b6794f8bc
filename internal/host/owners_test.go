//go:build linux

package host

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

const podUID = "0f4a7c1e-52b3-4d6a-9c8e-7b1d2e3f4a5b"

func containerID(digit string) string { return strings.Repeat(digit, 64) }

func containerCgroup(t *testing.T, root, digit string) string {
	t.Helper()
	return hosttest.Cgroup(t, root, "kubepods/burstable/pod"+podUID+"/"+containerID(digit))
}

func ownerOn(snapshot *port.Snapshot, number uint16) port.Owner {
	for _, s := range snapshot.Sockets {
		if s.Port == number {
			return s.Owner
		}
	}
	return port.Owner{}
}

func awaitHolder(t *testing.T, scanner *Scanner, number uint16, pid int32, name string) {
	t.Helper()
	await(t, scanner, name+" as the holder", func(snapshot *port.Snapshot) bool {
		return ownerOn(snapshot, number).PID == pid && ownerOn(snapshot, number).Process == name
	})
}

func TestNamesUnitsAndPods(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	root := hosttest.CgroupRoot(t)
	unit := hosttest.Child{Name: "dnsmasq", Cgroup: hosttest.Cgroup(t, root, "system.slice/dnsmasq.service")}.Start(t)
	pod := hosttest.Child{Name: "node-cache", Cgroup: containerCgroup(t, root, "a")}.Start(t)
	unit.Do(t, "udp :53")
	pod.Do(t, "tcp :9253")
	// The socket stays in the cgroup where it was made, and only a scan of all processes finds its new holder.
	passed := hosttest.Listen(t, hosttest.At(port.TCP, "0.0.0.0:80"))
	inheritor := hosttest.Child{Name: "inheritor", Cgroup: containerCgroup(t, root, "b"), Files: []*os.File{passed}}.Start(t)
	passed.Close()

	snapshot := scan(newScanner(t, Options{CgroupRoot: root}))
	equal(t, "unit", ownerOn(snapshot, 53), port.Owner{PID: unit.PID(), Process: "dnsmasq", Unit: "dnsmasq.service"})
	equal(t, "pod", ownerOn(snapshot, 9253), port.Owner{
		PID: pod.PID(), Process: "node-cache", PodUID: podUID, ContainerID: containerID("a"),
	})
	equal(t, "inheritor", ownerOn(snapshot, 80), port.Owner{
		PID: inheritor.PID(), Process: "inheritor", PodUID: podUID, ContainerID: containerID("b"),
	})
}

func TestFollowsTheHolder(t *testing.T) {
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	listener := hosttest.Listen(t, hosttest.At(port.TCP, "0.0.0.0:80"))
	first := hosttest.Child{Name: "runc:[2:INIT]", Files: []*os.File{listener}}.Start(t)
	second := hosttest.Child{Name: "daemon", Files: []*os.File{listener}}.Start(t)
	listener.Close()
	scanner := newScanner(t, Options{})
	awaitHolder(t, scanner, 80, first.PID(), "runc:[2:INIT]")
	first.Do(t, "rename httpd")
	awaitHolder(t, scanner, 80, first.PID(), "httpd")
	first.Stop()
	equal(t, "holder right after the first has died", ownerOn(scan(scanner), 80).PID, second.PID())
}

func TestPrefersTheMasterToItsWorkers(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	listener := hosttest.Listen(t, hosttest.At(port.TCP, "0.0.0.0:80"))
	for range 3 {
		hosttest.Child{Name: "worker", Files: []*os.File{listener}}.Start(t)
	}
	equal(t, "holder", ownerOn(scan(newScanner(t, Options{})), 80).PID, int32(os.Getpid()))
}

func TestSocketActivation(t *testing.T) {
	testenv.Root(t)
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	root := hosttest.CgroupRoot(t)
	hosttest.Must(t, os.WriteFile("/proc/self/comm", []byte("systemd"), 0))
	// Like systemd, make the socket in its unit's cgroup, and keep it elsewhere.
	var listener *os.File
	hosttest.Within(t, hosttest.Cgroup(t, root, "system.slice/rpcbind.socket"), func() {
		listener = hosttest.Listen(t, hosttest.At(port.TCP, "0.0.0.0:111"))
	})

	scanner := newScanner(t, Options{CgroupRoot: root})
	idle := port.Owner{PID: 1, Process: "systemd", Activated: true, Unit: "rpcbind.socket"}
	equal(t, "before the service runs", ownerOn(scan(scanner), 111), idle)
	service := hosttest.Child{
		Name: "rpcbind", Cgroup: hosttest.Cgroup(t, root, "system.slice/rpcbind.service"),
		Files: []*os.File{listener},
	}.Start(t)
	awaitHolder(t, scanner, 111, service.PID(), "rpcbind")
	equal(t, "while it runs", ownerOn(scan(scanner), 111), port.Owner{
		PID: service.PID(), Process: "rpcbind", Activated: true, Unit: "rpcbind.service",
	})
	service.Stop()
	equal(t, "after it has stopped", ownerOn(scan(scanner), 111), idle)
}

func TestDockerProxyTarget(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	arguments := strings.Fields("-proto tcp -host-ip 0.0.0.0 -host-port 80 -container-ip 172.17.0.2 -container-port 8080")
	hosttest.Child{Name: "docker-proxy", Arguments: arguments}.Start(t).Do(t, "tcp4 :80")
	hosttest.Child{Name: "other", Arguments: arguments}.Start(t).Do(t, "tcp4 :81")
	snapshot := scan(newScanner(t, Options{}))
	equal(t, "docker-proxy", ownerOn(snapshot, 80).ProxyTo, netip.MustParseAddrPort("172.17.0.2:8080"))
	equal(t, "another program", ownerOn(snapshot, 81).ProxyTo, netip.AddrPort{})
}

func TestHostileProcessNames(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	for name, want := range map[string]string{
		"\x1b[2Jx\ny\r":   "?[2Jx?y?",
		"a) S 1 (b":       "a) S 1 (b",
		"\xff\xfe'\"$(x)": "??'\"$(x)",
		"a\u202eb\u009b":  "a?b?",
		"éééééééé":        "ééééééé?", // the kernel cuts it in the middle of a character
	} {
		child := hosttest.Child{Name: name}.Start(t)
		child.Do(t, "tcp :80")
		scanner := newScanner(t, Options{})
		equal(t, "in a scan", ownerOn(scan(scanner), 80).Process, want)
		equal(t, "in a probe", scanner.Probe(port.Ranges{port.One(80)}).Sockets[0].Owner.Process, want)
		child.Stop()
	}
}

func TestKernelSocket(t *testing.T) {
	if !hosttest.Isolated(t) {
		return
	}
	scanner := newScanner(t, Options{})
	scan(scanner)
	addLink(t, &netlink.Vxlan{LinkAttrs: netlink.LinkAttrs{Name: "vxlan0"}, VxlanId: 1, Port: 8472})
	equal(t, "owner", ownerOn(scan(scanner), 8472), port.Owner{Kernel: true, Link: "vxlan0"})
	equal(t, "gap", gapOf(scan(scanner), port.SourceOwners), "")
}

func TestWithoutPrivileges(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	loadNFTables(t)
	hosttest.Child{Name: "sshd"}.Start(t).Do(t, "tcp :22; tcp :23")
	// Only this thread becomes another user, and it ends with the goroutine.
	scanned := make(chan *port.Snapshot)
	go func() {
		runtime.LockOSThread()
		const nobody = 65534
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, nobody, nobody, nobody)
		scanner := open(Options{Once: true}, false)
		defer scanner.Close()
		scanned <- scan(scanner)
	}()
	snapshot := <-scanned
	equal(t, "sockets", len(snapshot.Sockets), 2)
	equal(t, "owner", ownerOn(snapshot, 22), port.Owner{})
	wantGap(t, snapshot, port.SourceSockets, true, "")
	wantGap(t, snapshot, port.SourceOwners, false,
		"the owners of 2 sockets are unknown: inspecting other users' processes needs root")
	wantGap(t, snapshot, port.SourceForwards, false, "needs root")
}

func TestFollowsAMoveToAnotherCgroup(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	root := hosttest.CgroupRoot(t)
	after := hosttest.Cgroup(t, root, "new.service")
	server := hosttest.Child{Name: "server", Cgroup: hosttest.Cgroup(t, root, "old.service")}.Start(t)
	server.Do(t, "tcp :80")
	scanner := newScanner(t, Options{CgroupRoot: root})
	equal(t, "unit at first", ownerOn(scan(scanner), 80).Unit, "old.service")
	hosttest.Must(t, os.WriteFile(after+"/cgroup.procs", fmt.Append(nil, server.PID()), 0))
	await(t, scanner, "the new unit", func(snapshot *port.Snapshot) bool { return ownerOn(snapshot, 80).Unit == "new.service" })
}

// watchListings returns a function that reports whether any of the directories was listed since its last call.
func watchListings(t *testing.T, dirs ...string) func() bool {
	t.Helper()
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	hosttest.Must(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	for _, dir := range dirs {
		_, err := unix.InotifyAddWatch(fd, dir, unix.IN_ACCESS)
		hosttest.Must(t, err)
	}
	return func() (listed bool) {
		events := make([]byte, 64<<10)
		n, _ := unix.Read(fd, events)
		for events = events[:max(n, 0)]; len(events) > 0; {
			// In a struct inotify_event, only an event of the directory itself has no name.
			nameLength := binary.NativeEndian.Uint32(events[unix.SizeofInotifyEvent-4:])
			listed = listed || nameLength == 0
			events = events[unix.SizeofInotifyEvent+nameLength:]
		}
		return listed
	}
}

func TestUnchangedScanListsNoProcesses(t *testing.T) {
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	server := hosttest.Child{Name: "server"}.Start(t)
	server.Do(t, "tcp :80; udp :53")
	hosttest.Listen(t, hosttest.At(port.TCP, "0.0.0.0:111"))
	addLink(t, &netlink.Vxlan{LinkAttrs: netlink.LinkAttrs{Name: "vxlan0"}, VxlanId: 1, Port: 8472})
	walked := watchListings(t, "/proc", "/proc/1/fd", fmt.Sprintf("/proc/%d/fd", server.PID()))
	scanner := newScanner(t, Options{})
	equal(t, "sockets", len(scan(scanner).Sockets), 4)
	equal(t, "the first scan walks", walked(), true)
	hosttest.Child{Name: "unrelated"}.Start(t)
	// Long enough for each owner to be revalidated twice.
	for start := time.Now(); time.Since(start) < 3*time.Second; time.Sleep(50 * time.Millisecond) {
		scan(scanner)
	}
	equal(t, "a later scan walks", walked(), false)
}

func TestFindsAListenerAnywhereAmongDescriptors(t *testing.T) {
	if !hosttest.IsolatedAsInit(t) {
		return
	}
	null, err := os.Open(os.DevNull)
	hosttest.Must(t, err)
	files := slices.Repeat([]*os.File{null}, 300)
	indexes := []uint16{1, 150, 299}
	for _, index := range indexes {
		files[index] = hosttest.Listen(t, hosttest.At(port.TCP, fmt.Sprint("0.0.0.0:", index)))
	}
	server := hosttest.Child{Name: "server", Files: files}.Start(t)
	for _, index := range indexes {
		files[index].Close()
	}
	snapshot := scan(newScanner(t, Options{}))
	for _, index := range indexes {
		equal(t, fmt.Sprint("holder at ", index), ownerOn(snapshot, index).PID, server.PID())
	}
}
