//go:build linux

package bindtrace

import (
	"structs"
	"time"
)

// These mirror bpf/hooks.c.
const logCount, logSize = 512, 16

// logHead mirrors struct log_head.
type logHead struct {
	_      structs.HostLayout
	Cgroup uint64
	// Time is when the log was last written.
	Time time.Duration
}

type logIndex [logCount]logHead

// podLog mirrors struct log: the latest binds of one cgroup outside the node's network namespace.
type podLog struct {
	_                    structs.HostLayout
	ParentCgroup         uint64
	Attempts, Successes  uint16
	Fallbacks            uint32
	Unbound              [logSize]uint64
	Attempted, Succeeded [logSize]event
}

func (h *hooks) readIndex(index *logIndex) {
	_ = h.collection.Maps["log_index"].Lookup(new(uint32), index) // an array always has its element
}

func (h *hooks) readLog(number uint32, log *podLog) {
	_ = h.collection.Maps["logs"].Lookup(&number, log) // an array always has its element
}

// eventsOf lists a cgroup's successes, and its attempts on a chosen port that have not succeeded.
func (l *podLog) eventsOf(cgroup uint64) (events []event) {
	for i, attempt := range l.Attempted {
		if attempt.Cgroup == cgroup && attempt.Socket == l.Unbound[i] && attempt.Port != 0 {
			events = append(events, attempt)
		}
	}
	for _, success := range l.Succeeded {
		if success.Cgroup == cgroup && success.Stage != attempted {
			events = append(events, success)
		}
	}
	return events
}
