//go:build linux

package podnet

import (
	"context"
	"encoding/gob"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
)

// isolated hides the machine's processes, whose namespaces may have any address.
func isolated(t *testing.T, tools ...string) bool {
	return hosttest.IsolatedAsInit(t, append(tools, "ip", "sleep", "setpriv")...)
}

// pod is a process in a network namespace of its own.
type pod struct {
	t       *testing.T
	command *exec.Cmd
	pid     int
}

func startPod(t *testing.T) pod {
	command := exec.Command("sleep", "600")
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	hosttest.StartIn(t, command, "")
	return pod{t, command, command.Process.Pid}
}

// do runs work in the pod's namespace, on the test's goroutine.
func (p pod) do(work func()) {
	home, err := os.Open(ownNamespace)
	hosttest.Must(p.t, err)
	defer home.Close()
	target, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", p.pid))
	hosttest.Must(p.t, err)
	defer target.Close()
	runtime.LockOSThread()
	hosttest.Must(p.t, unix.Setns(int(target.Fd()), unix.CLONE_NEWNET))
	work()
	hosttest.Must(p.t, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
	runtime.UnlockOSThread()
}

func ip(t *testing.T, commands string) { hosttest.Run(t, "ip -batch -", commands+"\n") }

// join links the pod to the calling thread's namespace by a veth.
func (p pod) join(addresses ...string) pod {
	ip(p.t, fmt.Sprintf("link add pod%d up type veth peer name eth0 netns %[1]d", p.pid))
	return p.assign(addresses...)
}

func (p pod) assign(addresses ...string) pod {
	commands := "link set lo up\nlink set eth0 up"
	for _, address := range addresses {
		commands += "\naddress add " + address + " dev eth0"
	}
	p.do(func() { ip(p.t, commands) })
	return p
}

func (p pod) listen(protocol port.Protocol, addresses ...string) pod {
	p.do(func() {
		for _, address := range addresses {
			hosttest.Listen(p.t, hosttest.At(protocol, address))
		}
	})
	return p
}

// inspectWithout runs Inspect in a process that lacks some capabilities, such as "sys_admin". They belong to each
// thread, so this process could not give them up.
func inspectWithout(t *testing.T, capabilities string, wanted []port.Destination) (pods []port.PodPort) {
	var request []string
	for _, destination := range wanted {
		request = append(request, destination.String())
	}
	self, err := os.Executable()
	hosttest.Must(t, err)
	dropped := "-" + strings.ReplaceAll(capabilities, ",", ",-")
	command := exec.Command("setpriv", "--bounding-set", dropped, "--inh-caps", dropped, self)
	command.Env, command.Stderr = []string{requestVariable + "=" + strings.Join(request, ",")}, os.Stderr
	output, err := command.StdoutPipe()
	hosttest.Must(t, err)
	hosttest.StartIn(t, command, "")
	hosttest.Must(t, gob.NewDecoder(output).Decode(&pods))
	hosttest.Stop(command)
	return pods
}

const requestVariable = "PORTDRIFT_TEST_INSPECT"

func TestMain(m *testing.M) {
	request := os.Getenv(requestVariable)
	if request == "" {
		m.Run()
		return
	}
	var wanted []port.Destination
	for destination := range strings.SplitSeq(request, ",") {
		protocol, address, _ := strings.Cut(destination, " ")
		wanted = append(wanted, to(port.Protocol(protocol), address))
	}
	if err := gob.NewEncoder(os.Stdout).Encode(Inspect(context.Background(), wanted, noNAT)); err != nil {
		panic(err)
	}
}

func to(protocol port.Protocol, address string) port.Destination {
	parsed := netip.MustParseAddrPort(address)
	return port.DestinationOf(protocol, parsed)
}

func tcp(addresses ...string) (wanted []port.Destination) {
	for _, address := range addresses {
		wanted = append(wanted, to(port.TCP, address))
	}
	return wanted
}

func noNAT() (bool, error) { return false, nil }

func expect(t *testing.T, pods []port.PodPort, want ...string) {
	t.Helper()
	var got []string
	for _, p := range pods {
		var parts []string
		for _, l := range p.Listeners {
			stack := map[port.Stack]string{port.V6Only: " v6only", port.DualStack: " dual"}[l.Stack]
			parts = append(parts, strings.TrimSpace(l.At(l.Addr)+stack+" "+l.Device))
			if l.State != port.Listen || l.Count != 1 {
				t.Errorf("got %+v", l)
			}
		}
		if p.Relays {
			parts = append(parts, "relays")
		}
		if p.RulesUnseen {
			parts = append(parts, "rules unseen")
		}
		got = append(got, fmt.Sprintf("%s: %s%s", p.Destination, strings.Join(parts, ", "), p.Gap))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
