// Package peak measures the most memory that a piece of a benchmark needs.
package peak

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// MiB runs a function, and returns by how much the memory that the Go runtime holds from the system
// rose at its highest. It is sampled every 5 ms.
func MiB(run func()) float64 {
	debug.FreeOSMemory()
	before := held()
	most, done := before, make(chan struct{})
	go func() {
		defer close(done)
		run()
	}()
	for {
		select {
		case <-done:
			return float64(max(most, held())-before) / (1 << 20)
		case <-time.After(5 * time.Millisecond):
			most = max(most, held())
		}
	}
}

func held() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}
