// Package peak measures the peak memory of a part of a benchmark.
package peak

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// MiB runs a function, and returns the largest increase in the memory that the Go runtime holds from the
// system. It samples every 5 ms.
func MiB(run func()) float64 {
	debug.FreeOSMemory()
	before := runtimeBytes()
	highest, done := before, make(chan struct{})
	go func() {
		defer close(done)
		run()
	}()
	for {
		select {
		case <-done:
			return float64(max(highest, runtimeBytes())-before) / (1 << 20)
		case <-time.After(5 * time.Millisecond):
			highest = max(highest, runtimeBytes())
		}
	}
}

func runtimeBytes() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}
