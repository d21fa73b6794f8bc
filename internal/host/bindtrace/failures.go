//go:build linux

package bindtrace

import (
	"cmp"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/host/owner"
	"github.com/portdrift/portdrift/internal/model/port"
)

const (
	// sequenceWindow is the longest pause between two binds of one process that count as a sequence.
	sequenceWindow = time.Second
	// mptcpRetryWindow covers Go, which repeats a failed Multipath TCP bind with plain TCP.
	mptcpRetryWindow = 100 * time.Millisecond
	// fallbackWindow is how soon after a failure a bind to port 0 may be made in its place.
	fallbackWindow = 3 * time.Second
	// fallbackTrial is how long the socket of such a bind has to start listening, and for UDP how long it must
	// last, to count as a server's. A client's waits for less.
	fallbackTrial = 10 * time.Second
	// maxRecentSuccesses is how many successful binds are kept to compare with later failures.
	maxRecentSuccesses = 64
)

// failureKey is a port, and the part of the caller's identity that survives a restart.
type failureKey struct {
	key                           port.Key
	pod, unit, process, container string
}

func newFailureKey(key port.Key, owner port.Owner) failureKey {
	switch {
	case owner.PodUID != "":
		return failureKey{key: key, pod: owner.PodUID}
	case owner.Unit != "":
		return failureKey{key: key, unit: owner.Unit}
	}
	return failureKey{key: key, process: owner.Process, container: owner.ContainerID}
}

// failure counts the failed binds with one failureKey, and keeps the last.
type failure struct {
	last       bindCall
	failedAt   time.Time
	count      uint32
	mptcpRetry bool
	movedOn    bool
	movedTo    uint16
	// ownPort marks a port far from the many others that its process binds. That one is not part of any search.
	ownPort bool
	// settled means that it has been compared with the hooks' record of its process.
	settled bool
	// anyPorts are those that binds to port 0 got right afterwards, and fallback the one that is served.
	anyPorts []uint16
	fallback uint16
	// clearedAt is when a successful bind ended the failure. The entry is kept for another sequenceWindow, so
	// that a program that binds one address and fails on the next, on each start, keeps its count.
	clearedAt time.Time
}

// harmless reports whether nobody is likely to miss the failure.
func (f *failure) harmless() bool {
	return f.movedOn && !f.ownPort || f.last.maybeRefused || !f.clearedAt.IsZero()
}

func (f *failure) report() *port.FailedBind {
	failed := &port.FailedBind{
		Bind: f.last.bind, Owner: f.last.process.Owner, UID: f.last.UID, Count: f.count, Last: f.failedAt,
		MovedOn: f.fallback != 0, Fallback: f.fallback, MaybeRefused: f.last.maybeRefused, Holders: f.last.holders,
	}
	if f.movedOn && !f.ownPort {
		failed.MovedOn, failed.MovedTo = true, f.movedTo
	}
	return failed
}

// failureTable holds the current failed binds. Its only I/O is to check whether a process still runs.
type failureTable struct {
	byKey     map[failureKey]*failure
	successes []bindCall
	total     uint64
	// evictedAt is when a current failure was last evicted from the full table.
	evictedAt time.Time
}

// inSequence reports whether one process made both binds, the second right after the first.
func inSequence(first, second bindCall) bool {
	return first.PID == second.PID && second.Time-first.Time <= sequenceWindow
}

func (t *failureTable) addFailure(call bindCall, now time.Time) {
	id := newFailureKey(call.bind.Key, call.process.Owner)
	isOwn := func(holder port.Socket) bool { return newFailureKey(holder.Key, holder.Owner) == id }
	justBound := func(success bindCall) bool { return success.bind.Key == call.bind.Key && inSequence(success, call) }
	if slices.ContainsFunc(t.successes, justBound) {
		// The process has just bound this port. Ignore a failure that its own socket caused, or an address
		// family that the node lacks.
		call.holders = slices.DeleteFunc(call.holders, isOwn)
		if len(call.holders) == 0 {
			return
		}
	}
	call.holders = call.holders[:min(len(call.holders), port.MaxBindHolders)]
	f := t.byKey[id]
	if f == nil {
		t.evictIfFull(now)
		f = &failure{}
		t.byKey[id] = f
	}
	isMPTCPRetry := !f.mptcpRetry && f.last.PID == call.PID && f.last.bind == call.bind &&
		call.Time-f.last.Time <= mptcpRetryWindow && call.bind.Protocol == port.TCP
	if !isMPTCPRetry {
		f.count++
		if !call.maybeRefused {
			t.total++
		}
	} else if len(call.holders) == 0 {
		call.holders = f.last.holders
	}
	*f = failure{last: call, failedAt: now, count: f.count, mptcpRetry: isMPTCPRetry, ownPort: f.ownPort && f.last.PID == call.PID}
}

func (t *failureTable) addSuccess(call bindCall, now time.Time) {
	t.successes = append(t.successes[max(0, len(t.successes)+1-maxRecentSuccesses):], call)
	id := newFailureKey(call.bind.Key, call.process.Owner)
	if f := t.byKey[id]; f != nil && f.clearedAt.IsZero() {
		// A program that wants several addresses has not recovered by getting another of them.
		otherAddress := call.bind.Against(&port.Socket{Key: id.key, Addr: f.last.bind.Addr}) == port.Apart
		if !otherAddress || len(f.last.holders) == 0 || !inSequence(f.last, call) {
			f.clearedAt = now
		}
	}
	t.markMovedOn(call)
}

// addAnyPort notes a bind to port 0 that may stand in for one that failed: in the same process, or in the next
// that its container or unit runs.
func (t *failureTable) addAnyPort(call bindCall) {
	for id, f := range t.byKey {
		soonAfter := id.key.Protocol == call.bind.Protocol && call.Time-f.last.Time <= fallbackWindow
		if soonAfter && (f.last.PID == call.PID || f.last.Cgroup == call.Cgroup && !f.last.process.IsRunning()) {
			f.anyPorts = append(f.anyPorts, call.Port)
		}
	}
}

// markMovedOn detects a search for a free port. It marks the failures on other ports that form an unbroken
// sequence up to the success.
func (t *failureTable) markMovedOn(success bindCall) {
	var tried []*failure
	for id, f := range t.byKey {
		if f.last.PID == success.PID && id.key.Protocol == success.bind.Protocol && id.key != success.bind.Key {
			tried = append(tried, f)
		}
	}
	slices.SortFunc(tried, func(a, b *failure) int { return cmp.Compare(b.last.Time, a.last.Time) })
	next := success
	for _, f := range tried {
		if !inSequence(f.last, next) {
			break
		}
		f.movedOn, f.movedTo = true, success.bind.Port
		next = f.last
	}
}

// evictIfFull drops one failure from a full table: a harmless one if possible, and otherwise
// the oldest of the process that has the most.
func (t *failureTable) evictIfFull(now time.Time) {
	if len(t.byKey) < port.MaxFailedBinds {
		return
	}
	// One process that sweeps a range of ports must not push out the failures of others.
	perProcess := map[int32]int{}
	for _, f := range t.byKey {
		perProcess[f.last.PID]++
	}
	weight := func(f *failure) int {
		if f.harmless() {
			return -port.MaxFailedBinds - 1
		}
		return -perProcess[f.last.PID]
	}
	var leastKey failureKey
	var least *failure
	for id, f := range t.byKey {
		if least == nil || cmp.Or(cmp.Compare(weight(f), weight(least)), cmp.Compare(f.last.Time, least.last.Time)) < 0 {
			leastKey, least = id, f
		}
	}
	if !least.harmless() {
		t.evictedAt = now
	}
	delete(t.byKey, leastKey)
}

// update brings the failures up to date with the node's processes and listeners, and removes the cleared and the old.
func (t *failureTable) update(listeners *port.Snapshot, now time.Time) (changed bool) {
	for id, f := range t.byKey {
		if f.last.process.PID != 0 && !f.last.process.IsRunning() {
			f.last.process.PID, changed = 0, true
		}
		age, served := now.Sub(f.failedAt), func(number uint16) bool {
			return len(listeners.ListenersOn(port.Key{Protocol: id.key.Protocol, Port: number})) > 0
		}
		if age < fallbackTrial && (f.fallback == 0 || id.key.Protocol == port.UDP) {
			before := f.fallback
			f.fallback = 0
			if at := slices.IndexFunc(f.anyPorts, served); at >= 0 {
				f.fallback = f.anyPorts[at]
			}
			changed = changed || f.fallback != before
		}
		recovered := f.clearedAt.IsZero() && age > sequenceWindow && f.gotItsPort(id, listeners)
		ended := !f.clearedAt.IsZero() && now.Sub(f.clearedAt) > sequenceWindow
		over := f.last.process.PID == 0 || f.report().LikeSearch()
		if f.fallback != 0 {
			over = !served(f.fallback)
		}
		if recovered || ended || age > port.FailureTTL && over {
			delete(t.byKey, id)
			changed = true
		}
	}
	return changed
}

// gotItsPort reports whether the owner listens where it failed to, for a success that sent no event.
func (f *failure) gotItsPort(id failureKey, listeners *port.Snapshot) bool {
	isOwn := func(s port.Socket) bool { return newFailureKey(s.Key, s.Owner) == id }
	return !slices.ContainsFunc(f.last.holders, isOwn) && slices.ContainsFunc(listeners.ListenersOn(id.key), func(s *port.Socket) bool {
		return isOwn(*s) && s.Since.After(f.failedAt) && f.last.bind.Against(s) == port.Overlaps
	})
}

// adopt adds a failure that an earlier agent saw, unless there is a newer one. process is zero if that has ended.
func (t *failureTable) adopt(earlier port.FailedBind, process owner.Process, now time.Time) {
	id := newFailureKey(earlier.Key, earlier.Owner)
	if t.byKey[id] != nil {
		return
	}
	earlier.Owner.PID = process.PID
	process.Owner = earlier.Owner
	t.evictIfFull(now)
	t.byKey[id] = &failure{
		last: bindCall{
			event: event{UID: earlier.UID}, bind: earlier.Bind, process: process, holders: earlier.Holders, maybeRefused: earlier.MaybeRefused,
		},
		failedAt: earlier.Last, count: earlier.Count, movedOn: earlier.MovedOn, movedTo: earlier.MovedTo, settled: true,
	}
	if earlier.Fallback != 0 {
		t.byKey[id].anyPorts, t.byKey[id].fallback = []uint16{earlier.Fallback}, earlier.Fallback
	}
}

func (t *failureTable) list() []port.FailedBind {
	var failures []port.FailedBind
	for _, f := range t.byKey {
		if f.clearedAt.IsZero() {
			failures = append(failures, *f.report())
		}
	}
	slices.SortFunc(failures, func(a, b port.FailedBind) int {
		return cmp.Or(a.Compare(b.Key), cmp.Compare(a.Owner.PodUID, b.Owner.PodUID), cmp.Compare(a.Owner.Unit, b.Owner.Unit),
			cmp.Compare(a.Owner.Process, b.Owner.Process), cmp.Compare(a.Owner.ContainerID, b.Owner.ContainerID))
	})
	return failures
}
