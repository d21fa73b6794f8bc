//go:build linux

package podnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

func TestListeners(t *testing.T) {
	if !isolated(t) {
		return
	}
	p := startPod(t).join("10.1.0.2/24", "fd00::2/64 nodad")
	ip(t, fmt.Sprintf("address add 10.1.0.1/24 dev pod%d", p.pid))
	p.listen(port.TCP, "127.0.0.1:80", "[::]:81").listen(port.UDP, "10.1.0.2:80")
	p.do(func() {
		bind := hosttest.At(port.TCP, "[::]:82")
		bind.Stack, bind.Device = port.V6Only, "eth0"
		hosttest.Listen(t, bind)
		conn, err := net.Dial("udp", "10.1.0.1:9")
		hosttest.Must(t, err)
		t.Cleanup(func() { conn.Close() })
	})
	hosttest.Listen(t, hosttest.At(port.TCP, "0.0.0.0:83"))
	startPod(t).join("10.1.0.3/24")
	for number, served := range map[int]bool{80: false, 81: true, 82: false} {
		conn, err := net.DialTimeout("tcp", fmt.Sprint("10.1.0.2:", number), 5*time.Second)
		if (err == nil) != served {
			t.Fatalf("connecting to port %d: %v", number, err)
		}
		if served {
			defer conn.Close()
		}
	}

	wanted := tcp("10.1.0.2:80", "10.1.0.1:83", "10.1.0.9:80", "10.1.0.255:80", "127.0.0.1:80", "[fd00::2]:82", "10.1.0.3:80")
	expect(t, Inspect(t.Context(), wanted, noNAT),
		"TCP 10.1.0.2:80: TCP 127.0.0.1:80, UDP 10.1.0.2:80, TCP [::]:81 dual, TCP [::]:82 v6only eth0",
		"TCP [fd00::2]:82: TCP [::]:82 v6only eth0, TCP 127.0.0.1:80, TCP [::]:81 dual, UDP 10.1.0.2:80",
		"TCP 10.1.0.3:80: ")
	expect(t, inspectWithout(t, "sys_admin", wanted),
		"TCP 10.1.0.2:80: TCP 127.0.0.1:80, UDP 10.1.0.2:80, TCP [::]:81, TCP [::]:82, rules unseen",
		"TCP [fd00::2]:82: TCP [::]:82, TCP 127.0.0.1:80, TCP [::]:81, UDP 10.1.0.2:80, rules unseen",
		"TCP 10.1.0.3:80: rules unseen")
}

func TestTheServingListenerIsNeverLeftOut(t *testing.T) {
	if !isolated(t) {
		return
	}
	p := startPod(t).join("192.0.2.2/24").listen(port.TCP, "192.0.2.2:80")
	for i := range 2 * port.MaxPodListeners {
		p.listen(port.TCP, fmt.Sprintf("127.0.0.%d:80", i+1), fmt.Sprint("0.0.0.0:", i+1))
	}
	got := Inspect(t.Context(), tcp("192.0.2.2:80"), noNAT)[0].Listeners
	if len(got) != port.MaxPodListeners || got[0].Addr.String() != "192.0.2.2" || got[len(got)-1].Port != 80 {
		t.Errorf("got %+v", got)
	}
}

func TestEveryListenerOfALongTableIsFound(t *testing.T) {
	if !isolated(t) {
		return
	}
	p := startPod(t).join("10.1.0.2/24")
	var wanted []port.Destination
	for number := 1; number <= 100; number++ {
		for _, protocol := range []port.Protocol{port.TCP, port.UDP} {
			p.listen(protocol, fmt.Sprint("0.0.0.0:", number), fmt.Sprint("[::]:", 100+number))
			wanted = append(wanted, to(protocol, fmt.Sprint("10.1.0.2:", number)), to(protocol, fmt.Sprint("10.1.0.2:", 100+number)))
		}
	}
	for _, pods := range [][]port.PodPort{Inspect(t.Context(), wanted, noNAT), inspectWithout(t, "sys_admin", wanted)} {
		for i, destination := range wanted {
			if pods[i].Listeners[0].Key != destination.Key {
				t.Errorf("for %s the first listener is on %s", destination, pods[i].Listeners[0].Key)
			}
		}
	}
}

func TestRelays(t *testing.T) {
	if !isolated(t) {
		return
	}
	if err := unix.Access("/dev/net/tun", unix.R_OK|unix.W_OK); err != nil {
		testenv.Skip(t, "needs /dev/net/tun: "+err.Error())
	}
	startPod(t).join("10.1.0.2/24").do(func() { ip(t, "tuntap add tap0 mode tap") })
	startPod(t).join("10.1.0.3/24").do(func() { ip(t, "tuntap add tun0 mode tun") })
	wanted := tcp("10.1.0.2:80", "10.1.0.3:80")
	expect(t, Inspect(t.Context(), wanted, noNAT), "TCP 10.1.0.2:80: relays", "TCP 10.1.0.3:80: ")
	expect(t, inspectWithout(t, "sys_admin", wanted), "TCP 10.1.0.2:80: relays, rules unseen", "TCP 10.1.0.3:80: rules unseen")
	expect(t, Inspect(t.Context(), wanted[1:], func() (bool, error) { return true, nil }), "TCP 10.1.0.3:80: relays")
	expect(t, Inspect(t.Context(), wanted[1:], func() (bool, error) { return false, errors.New("no") }),
		"TCP 10.1.0.3:80: rules unseen")
}

func TestWhichNamespaceIsChosen(t *testing.T) {
	if !isolated(t) {
		return
	}
	outer := startPod(t).join("10.1.0.2/24").listen(port.TCP, "0.0.0.0:1")
	nested := startPod(t)
	outer.do(func() { nested.join("10.1.0.2/24") })
	nested.listen(port.TCP, "0.0.0.0:2")

	startPod(t).join("10.1.0.3/24")
	startPod(t).join("10.1.0.3/24")

	otherNode, otherPod := startPod(t), startPod(t)
	otherNode.do(func() { otherPod.join("10.1.0.4/24") })

	macvlan := startPod(t)
	ip(t, fmt.Sprintf("link add uplink up type veth\nlink add link uplink name eth0 netns %d type macvlan", macvlan.pid))
	macvlan.assign("10.1.0.5/24").listen(port.TCP, "0.0.0.0:5")

	const twice = "TCP 10.1.0.3:80: 2 network namespaces on the node have this address"
	wanted := tcp("10.1.0.2:80", "10.1.0.3:80", "10.1.0.4:80", "10.1.0.5:80")
	expect(t, Inspect(t.Context(), wanted, noNAT), "TCP 10.1.0.2:80: TCP 0.0.0.0:1", twice, "TCP 10.1.0.5:80: TCP 0.0.0.0:5")
	expect(t, inspectWithout(t, "sys_admin", wanted), "TCP 10.1.0.2:80: TCP 0.0.0.0:1, rules unseen", twice,
		"TCP 10.1.0.4:80: "+errNoVeth.Error(), "TCP 10.1.0.5:80: "+errNoVeth.Error())
}

func TestAnIncompleteSearchIsAGap(t *testing.T) {
	if !isolated(t) {
		return
	}
	startPod(t).join("10.1.0.2/24")
	wanted := tcp("10.1.0.2:80")
	expect(t, inspectWithout(t, "sys_admin,sys_ptrace", wanted), "TCP 10.1.0.2:80: "+errHiddenProcesses.Error())
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	expect(t, Inspect(late, wanted, noNAT), "TCP 10.1.0.2:80: time ran out before the pod's network namespace was read")
}

func TestAProcessThatEndsIsPassedOver(t *testing.T) {
	if !isolated(t) {
		return
	}
	first, second := startPod(t), exec.Command("sleep", "600")
	first.do(func() { hosttest.StartIn(t, second, "") })
	namespaces, err := listNamespaces(t.Context())
	if err != nil || len(namespaces) != 1 {
		t.Fatalf("got %v (%v)", namespaces, err)
	}
	check := func(want error) {
		t.Helper()
		readErr := namespaces[0].throughProcess(func(process string) error { return unix.Access(process, unix.F_OK) })
		if enterErr := namespaces[0].enter(func() {}); !errors.Is(readErr, want) || !errors.Is(enterErr, want) {
			t.Errorf("got %v and %v, want %v", readErr, enterErr, want)
		}
	}
	hosttest.Stop(first.command)
	check(nil)
	hosttest.Stop(second)
	check(errGone)
}

func TestOnlyASpareThreadEntersAndNothingIsHeld(t *testing.T) {
	if !isolated(t) {
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // A finalizer would hide a leaked file.
	name, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", startPod(t).join("10.1.0.2/24").pid))
	hosttest.Must(t, err)
	for range 50 {
		calls := 0
		Inspect(t.Context(), tcp("10.1.0.2:80", "10.1.0.2:81"), func() (bool, error) {
			calls++
			if here, _ := os.Readlink(ownNamespace); here != name || unix.Gettid() == unix.Getpid() {
				t.Errorf("called in %s, on thread %d", here, unix.Gettid())
			}
			return false, nil
		})
		if calls != 1 {
			t.Fatalf("hasNAT was called %d times", calls)
		}
		threads, _ := filepath.Glob("/proc/self/task/*/ns/net")
		descriptors, _ := filepath.Glob("/proc/self/fd/*")
		for _, path := range append(threads, descriptors...) {
			if target, _ := os.Readlink(path); target == name || strings.HasPrefix(target, "socket:") {
				t.Fatalf("%s is %s", path, target)
			}
		}
	}
}

func TestConnectionsAreNotReadThrough(t *testing.T) {
	if !isolated(t) {
		return
	}
	// Each leaves a socket in TIME_WAIT, which needs no descriptor. They are more than a table's limit on rows.
	const connections = 12_000
	startPod(t).join("10.1.0.2/24").do(func() {
		hosttest.Sysctl(t, "tcp_tw_reuse", "0")
		hosttest.Sysctl(t, "tcp_max_tw_buckets", "100000")
		listener, err := net.Listen("tcp4", "10.1.0.2:80")
		hosttest.Must(t, err)
		t.Cleanup(func() { listener.Close() })
		for range connections {
			client, err := net.Dial("tcp4", "10.1.0.2:80")
			hosttest.Must(t, err)
			server, err := listener.Accept()
			hosttest.Must(t, err)
			client.Close()
			server.Close()
		}
		table, err := os.ReadFile("/proc/thread-self/net/tcp")
		if rows := strings.Count(string(table), "\n"); err != nil || rows < connections {
			t.Fatalf("the table has %d rows (%v)", rows, err)
		}
	})
	expect(t, inspectWithout(t, "sys_admin", tcp("10.1.0.2:80")), "TCP 10.1.0.2:80: TCP 10.1.0.2:80, rules unseen")
}
