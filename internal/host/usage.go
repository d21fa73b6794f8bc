//go:build linux

package host

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Usage is what this process has cost and counted so far. It is safe to call during a scan.
func (s *Scanner) Usage() port.Usage {
	usage := port.Usage{Scan: time.Duration(s.lastScan.Load())}
	if s.binds.witness != nil {
		usage.FailedBinds = s.binds.witness.Total()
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
