//go:build linux

package bindtrace

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
)

const (
	// sequenceWindow is the longest pause between two binds of one process that count as a sequence.
	sequenceWindow = time.Second
	// mptcpRetryWindow covers Go, which repeats a failed Multipath TCP bind with plain TCP.
	mptcpRetryWindow = 100 * time.Millisecond
	// failureTTL is three times the kubelet's longest back-off.
	failureTTL = 15 * time.Minute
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
	// clearedAt is when a successful bind ended the failure. The entry is kept for another sequenceWindow, so
	// that a program that binds one address and fails on the next, on each start, keeps its count.
	clearedAt time.Time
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
		t.total++
	} else if len(call.holders) == 0 {
		call.holders = f.last.holders
	}
	*f = failure{last: call, failedAt: now, count: f.count, mptcpRetry: isMPTCPRetry}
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
		f.movedOn = true
		next = f.last
	}
}

// evictIfFull drops one failure from a full table: one that is cleared or moved on if possible, and otherwise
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
		if f.movedOn || !f.clearedAt.IsZero() {
			return -port.MaxFailedBinds - 1
		}
		return -perProcess[f.last.PID]
	}
	least := slices.MinFunc(slices.Collect(maps.Keys(t.byKey)), func(a, b failureKey) int {
		first, second := t.byKey[a], t.byKey[b]
		return cmp.Or(cmp.Compare(weight(first), weight(second)), cmp.Compare(first.last.Time, second.last.Time))
	})
	if f := t.byKey[least]; !f.movedOn && f.clearedAt.IsZero() {
		t.evictedAt = now
	}
	delete(t.byKey, least)
}

// expire removes cleared and old failures, and clears the pids of processes that have exited.
func (t *failureTable) expire(now time.Time) (changed bool) {
	for id, f := range t.byKey {
		if f.last.process.PID != 0 && !f.last.process.IsRunning() {
			f.last.process.PID, changed = 0, true
		}
		ended := !f.clearedAt.IsZero() && now.Sub(f.clearedAt) > sequenceWindow
		if ended || now.Sub(f.failedAt) > failureTTL && (f.last.process.PID == 0 || f.movedOn) {
			delete(t.byKey, id)
			changed = true
		}
	}
	return changed
}

func (t *failureTable) list() []port.FailedBind {
	var failures []port.FailedBind
	for _, f := range t.byKey {
		if f.clearedAt.IsZero() {
			failures = append(failures, port.FailedBind{
				Bind: f.last.bind, Owner: f.last.process.Owner, UID: f.last.UID,
				Count: f.count, Last: f.failedAt, MovedOn: f.movedOn, Holders: f.last.holders,
			})
		}
	}
	slices.SortFunc(failures, func(a, b port.FailedBind) int {
		return cmp.Or(a.Compare(b.Key), cmp.Compare(a.Owner.PodUID, b.Owner.PodUID), cmp.Compare(a.Owner.Unit, b.Owner.Unit),
			cmp.Compare(a.Owner.Process, b.Owner.Process), cmp.Compare(a.Owner.ContainerID, b.Owner.ContainerID))
	})
	return failures
}
