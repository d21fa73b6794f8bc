//go:build linux

package host

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Usage returns this process's CPU time and memory, the duration of the last scan and the number of failed
// binds. The agent sends it in each heartbeat. It is safe to call during a scan.
func (s *Scanner) Usage() port.Usage {
	usage := port.Usage{Scan: time.Duration(s.lastScanDuration.Load())}
	if s.binds.tracer != nil {
		usage.FailedBinds = s.binds.tracer.Total()
	}
	var self unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &self) == nil {
		usage.CPU = time.Duration(self.Utime.Nano() + self.Stime.Nano())
	}
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		var size, resident uint64
		_, _ = fmt.Sscan(string(statm), &size, &resident)
		usage.ResidentBytes = resident * uint64(os.Getpagesize())
	}
	return usage
}
