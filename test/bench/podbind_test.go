//go:build bench && linux

package bench

import (
	"fmt"
	"net/netip"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host"
	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

// TestBindInAPod has this process play one new container after another, in turn under the hooks and beside them.
func TestBindInAPod(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t) {
		return
	}
	const containers, laterBinds = 300, 50
	roots := [2]string{hosttest.CgroupRoot(t), hosttest.CgroupRoot(t)}
	var pods [2]string
	for i, root := range roots {
		pods[i] = hosttest.Cgroup(t, root, "kubepods/burstable/pod"+victimPod.uid())
	}
	scanner, err := host.New(host.Options{CgroupRoot: roots[1], BindHooks: true})
	hosttest.Must(t, err)
	defer scanner.Close()
	pause := hosttest.Child{Name: "pause", Cgroup: hosttest.Cgroup(t, pods[1], victimPod.container()), OwnNetwork: true}.Start(t)
	inContainer := func(pod string, number int, work func()) {
		cgroup := hosttest.Cgroup(t, pod, fmt.Sprintf("%064d", 100+number))
		hosttest.Within(t, cgroup, func() { hosttest.Namespace(pause.PID()).Do(t, work) })
		hosttest.Must(t, os.Remove(cgroup))
	}

	rows := []string{"a container's first", "its second", "later ones, TCP", "later ones, UDP", "later ones, to port 0"}
	var times [2][5][]time.Duration
	for number := range containers {
		for i, pod := range pods {
			inContainer(pod, number, func() {
				note := func(row, kind int, number uint16) { times[i][row] = append(times[i][row], timeBind(t, kind, number)) }
				note(0, unix.SOCK_STREAM, 8080)
				note(1, unix.SOCK_STREAM, 8081)
				for range laterBinds {
					note(2, unix.SOCK_STREAM, 8082)
					note(3, unix.SOCK_DGRAM, 8082)
					note(4, unix.SOCK_STREAM, 0)
				}
			})
		}
	}

	// The times mean nothing unless the hooks were at work.
	inContainer(pods[1], containers, func() {
		hosttest.Listen(t, hosttest.At(port.TCP, "0.0.0.0:80"))
		_, _ = hosttest.Bind(hosttest.At(port.TCP, "0.0.0.0:80")) // It fails.
	})
	if got := scanner.Trace(t.Context(), port.TraceRequest{FailedOn: port.Ranges{port.All}}).PodFailures; len(got) != 1 {
		t.Fatalf("got %+v, want the one staged failure", got)
	}

	var results table
	for _, heading := range []string{"no hooks", "hooks", "added (target 1000 ns)"} {
		results.add("successful bind() in a pod", heading)
	}
	for row, name := range rows {
		without, with := percentile(times[0][row], 50), percentile(times[1][row], 50)
		results.add(name, fmt.Sprintf("%d ns", without))
		results.add(name, fmt.Sprintf("%d ns", with))
		results.add(name, fmt.Sprintf("%d ns (%.2fx)", with-without, float64(with)/float64(without)))
	}
	results.print("Times are medians of single calls. A container's first bind finds the CPU's caches cold.")
}

// timeBind times the system call alone.
func timeBind(t *testing.T, kind int, number uint16) time.Duration {
	fd, err := unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC, 0)
	hosttest.Must(t, err)
	defer unix.Close(fd)
	address, start := hosttest.Sockaddr(netip.IPv4Unspecified(), number), time.Now()
	err = unix.Bind(fd, address)
	elapsed := time.Since(start)
	hosttest.Must(t, err)
	return elapsed
}
