//go:build linux && bench

package podnet

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
)

func TestAFullNode(t *testing.T) {
	if !isolated(t) {
		return
	}
	const pods, processesEach = 250, 20
	var wanted []port.Destination
	for i := 1; i <= pods; i++ {
		p := startPod(t).join(fmt.Sprintf("10.1.0.%d/24", i), fmt.Sprintf("fd00::%d/64 nodad", i))
		p.listen(port.TCP, "[::]:80").do(func() {
			for range processesEach - 1 {
				hosttest.StartIn(t, exec.Command("sleep", "600"), "")
			}
		})
		wanted = append(wanted, tcp(fmt.Sprintf("10.1.0.%d:80", i), fmt.Sprintf("[fd00::%d]:80", i))[i%2])
	}
	for name, inspect := range map[string]func([]port.Destination) []port.PodPort{
		"privileged":                         func(w []port.Destination) []port.PodPort { return Inspect(t.Context(), w, noNAT) },
		"unprivileged, with a process start": func(w []port.Destination) []port.PodPort { return inspectWithout(t, "sys_admin", w) },
	} {
		for _, n := range []int{1, port.MaxTraced} {
			var times, cpu []time.Duration
			for range 5 {
				start, used := time.Now(), cpuTime(t)
				found := inspect(wanted[:n])
				times = append(times, time.Since(start).Round(time.Millisecond))
				cpu = append(cpu, (cpuTime(t) - used).Round(time.Millisecond))
				if len(found) != n || slices.ContainsFunc(found, func(p port.PodPort) bool { return len(p.Listeners) != 1 }) {
					t.Fatalf("got %+v", found)
				}
			}
			t.Logf("%s, %d pods: %v, CPU %v", name, n, times, cpu)
			if slices.Min(cpu) > 300*time.Millisecond {
				t.Error("too slow")
			}
		}
	}
}

// cpuTime is that of this process and of the children that have ended. Other work on the machine changes it little.
func cpuTime(t *testing.T) (total time.Duration) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		hosttest.Must(t, unix.Getrusage(who, &usage))
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}
