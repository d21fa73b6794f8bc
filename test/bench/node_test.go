//go:build bench && linux

package bench

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
)

func TestMain(m *testing.M) { hosttest.Main(m) }

const (
	processes   = 500
	descriptors = 200_000
	listeners   = 200
	firstPort   = 10_000
)

// sizes are the numbers of connected sockets.
var sizes = []int{0, 10_000, 100_000}

// node is a busy machine. Each process has a cgroup of its own, as a unit or container has.
type node struct {
	t           *testing.T
	root        string
	connections int
}

func newNode(t *testing.T) *node {
	n := &node{t: t, root: hosttest.CgroupRoot(t)}
	null, err := os.Open(os.DevNull)
	hosttest.Must(t, err)
	defer null.Close()
	random := rand.New(rand.NewPCG(1, 2))
	for _, i := range random.Perm(processes) {
		files := make([]*os.File, descriptors/processes-3) // besides the standard three
		for j := range files {
			files[j] = null
		}
		var listener *os.File
		if i < listeners {
			protocol := []port.Protocol{port.TCP, port.TCP, port.TCP, port.UDP}[i%4]
			// A server makes its socket itself, and so in its own cgroup.
			hosttest.Within(t, n.unit(fmt.Sprint("server", i)), func() {
				listener = hosttest.Listen(t,
					hosttest.At(protocol, fmt.Sprint([]string{"0.0.0.0:", "[::]:", "127.0.0.1:"}[i%3], firstPort+i)))
			})
			// Anywhere among the descriptors, though real servers tend to have it early.
			files[random.IntN(len(files))] = listener
		}
		n.spawn(fmt.Sprint("server", i), files)
		listener.Close()
	}
	return n
}

// unit makes the cgroup that systemd gives a service.
func (n *node) unit(name string) string {
	return hosttest.Cgroup(n.t, n.root, "system.slice/"+name+".service")
}

func (n *node) spawn(unit string, files []*os.File) {
	command := exec.Command("sleep", "3600")
	command.ExtraFiles = files
	hosttest.StartIn(n.t, command, n.unit(unit))
}

// connect brings the node to a number of connected sockets, which further processes hold.
func (n *node) connect(total int) {
	number := uint16(900 + n.connections/1000) // earlier connections still hold their server's port
	server := hosttest.Listen(n.t, hosttest.At(port.TCP, fmt.Sprint("0.0.0.0:", number)))
	defer server.Close()
	for ; n.connections < total; n.connections += 1000 {
		var files []*os.File
		to := hosttest.Sockaddr(netip.AddrFrom4([4]byte{127, 1, 0, byte(1 + n.connections/1000)}), number)
		for range 500 {
			client, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
			hosttest.Must(n.t, err)
			hosttest.Must(n.t, unix.Connect(client, to))
			accepted, _, err := unix.Accept4(int(server.Fd()), unix.SOCK_CLOEXEC)
			hosttest.Must(n.t, err)
			files = append(files, os.NewFile(uintptr(client), "client"), os.NewFile(uintptr(accepted), "accepted"))
		}
		n.spawn("connections", files)
		for _, file := range files {
			file.Close()
		}
	}
}

// bindUDP binds UDP ports, as a media server does.
func (n *node) bindUDP(count int) {
	const first, each = 2000, 1000
	for from := first; from < first+count; from += each {
		var files []*os.File
		for number := from; number < from+each; number++ {
			files = append(files, hosttest.Listen(n.t, hosttest.At(port.UDP, fmt.Sprint("127.0.0.1:", number))))
		}
		n.spawn("media", files)
		for _, file := range files {
			file.Close()
		}
	}
}

// withFailingBinds makes 1,000 binds a second fail, on changing ports, for as long as a function runs.
func (n *node) withFailingBinds(during func()) {
	child := hosttest.Child{Name: "storm", Cgroup: n.unit("storm")}.Start(n.t)
	defer child.Stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		during()
	}()
	ticks := time.Tick(100 * time.Millisecond)
	for round := 0; ; round++ {
		var requests []string
		for i := range 100 {
			requests = append(requests, fmt.Sprint("udp4 192.0.2.1:", 10_000+round%100*100+i)) // no address of this namespace
		}
		child.Do(n.t, strings.Join(requests, ";"))
		select {
		case <-done:
			return
		case <-ticks:
		}
	}
}
