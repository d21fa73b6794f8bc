package stream

import (
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
)

// maxNarrowPorts is the most ports of a narrow request. Narrow requests never share a probe with wide ones,
// whose result may be truncated.
const maxNarrowPorts = 64

// sharing is how far a request's probe may reach beyond its own ports.
type sharing int

const (
	// coarse allows other requests' ports, and those in between if there are too many ranges for a probe.
	coarse sharing = iota
	// exact allows other requests' ports.
	exact
	// alone allows no other port.
	alone
)

// probeBatch is the requests that share one probe.
type probeBatch struct {
	sharing sharing
	wide    bool
	ports   port.Ranges
	waiters int
	// sent is what the agent was asked. It and result may be read once done is closed.
	sent   port.Ranges
	result port.Probe
	done   chan struct{}
}

// add takes in a request's merged ranges, if its sharing allows that.
func (b *probeBatch) add(ports port.Ranges) bool {
	all := slices.Concat(b.ports, ports).Merged()
	if b.sharing == exact && len(all) > port.MaxProbeRanges || b.sharing == alone && !slices.Equal(b.ports, ports) {
		return false
	}
	b.ports = all
	b.waiters++
	return true
}

// probeQueue is the batches that wait for an agent, oldest first.
type probeQueue struct {
	batches  []*probeBatch
	lastWide bool
}

func (q *probeQueue) join(ports port.Ranges, how sharing) *probeBatch {
	wide := port.SetOf(ports...).Len() > maxNarrowPorts
	for _, batch := range q.batches {
		if batch.sharing == how && batch.wide == wide && batch.add(ports) {
			return batch
		}
	}
	batch := &probeBatch{sharing: how, wide: wide, ports: ports, waiters: 1, done: make(chan struct{})}
	q.batches = append(q.batches, batch)
	return batch
}

// leave drops a batch for which nobody waits any more.
func (q *probeQueue) leave(batch *probeBatch) {
	batch.waiters--
	q.batches = slices.DeleteFunc(q.batches, func(b *probeBatch) bool { return b.waiters == 0 })
}

// pop returns nil if nothing waits. Narrow and wide batches alternate, since the agent may rest for a second
// after a wide probe: a narrow request could not wait for a row of them.
func (q *probeQueue) pop() *probeBatch {
	if len(q.batches) == 0 {
		return nil
	}
	at := max(0, slices.IndexFunc(q.batches, func(b *probeBatch) bool { return b.wide != q.lastWide }))
	batch := q.batches[at]
	q.batches, q.lastWide = slices.Delete(q.batches, at, at+1), batch.wide
	return batch
}
