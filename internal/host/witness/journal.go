//go:build linux

package witness

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
)

const (
	// rightAfter is how close two binds of one process must be to count as one act.
	rightAfter = time.Second
	// twinWithin covers Go, which repeats a failed Multipath TCP bind with plain TCP.
	twinWithin = 100 * time.Millisecond
	// forgetAfter is three times the kubelet's longest back-off.
	forgetAfter = 15 * time.Minute
	// recentSuccesses bounds the memory of successes.
	recentSuccesses = 64
)

// identity is a port and as much of its would-be owner as survives a restart.
type identity struct {
	key                           port.Key
	pod, unit, process, container string
}

func identify(key port.Key, who port.Owner) identity {
	switch {
	case who.PodUID != "":
		return identity{key: key, pod: who.PodUID}
	case who.Unit != "":
		return identity{key: key, unit: who.Unit}
	}
	return identity{key: key, process: who.Process, container: who.ContainerID}
}

// record is the failures of one identity.
type record struct {
	last    sighting
	at      time.Time
	count   uint32
	twinned bool
	movedOn bool
	// cleared is when a success ended the record. It lingers, so that a program that binds one
	// address and fails on the next, on each start, keeps its count.
	cleared time.Time
}

// journal is the failed binds that still stand. It does no I/O but to ask whether a process lives.
type journal struct {
	records   map[identity]*record
	successes []sighting
	total     uint64
	// evicted is when a standing failure last had to make room.
	evicted time.Time
}

// sameAct reports whether one process made both binds, the second right after the first.
func sameAct(first, second sighting) bool {
	return first.PID == second.PID && second.Time-first.Time <= rightAfter
}

func (j *journal) failed(s sighting, now time.Time) {
	id := identify(s.bind.Key, s.process.Owner)
	isOwn := func(holder port.Socket) bool { return identify(holder.Key, holder.Owner) == id }
	if slices.ContainsFunc(j.successes, func(own sighting) bool { return own.bind.Key == s.bind.Key && sameAct(own, s) }) {
		// It has the port, and tripped over its own socket or over a family that the node lacks.
		if s.holders = slices.DeleteFunc(s.holders, isOwn); len(s.holders) == 0 {
			return
		}
	}
	s.holders = s.holders[:min(len(s.holders), port.MaxBindHolders)]
	r := j.records[id]
	if r == nil {
		j.makeRoom(now)
		r = &record{}
		j.records[id] = r
	}
	isTwin := !r.twinned && r.last.PID == s.PID && r.last.bind == s.bind && s.Time-r.last.Time <= twinWithin && s.bind.Protocol == port.TCP
	if !isTwin {
		r.count++
		j.total++
	} else if len(s.holders) == 0 {
		s.holders = r.last.holders
	}
	*r = record{last: s, at: now, count: r.count, twinned: isTwin}
}

func (j *journal) succeeded(s sighting, now time.Time) {
	j.successes = append(j.successes[max(0, len(j.successes)+1-recentSuccesses):], s)
	id := identify(s.bind.Key, s.process.Owner)
	if r := j.records[id]; r != nil && r.cleared.IsZero() {
		// A program that wants several addresses has not recovered by getting another of them.
		elsewhere := s.bind.Against(&port.Socket{Key: id.key, Addr: r.last.bind.Addr}) == port.Apart
		if !elsewhere || len(r.last.holders) == 0 || !sameAct(r.last, s) {
			r.cleared = now
		}
	}
	j.markHunt(s)
}

// markHunt marks the failures on other ports that led, each right after the other, to a success.
func (j *journal) markHunt(success sighting) {
	var tried []*record
	for id, r := range j.records {
		if r.last.PID == success.PID && id.key.Protocol == success.bind.Protocol && id.key != success.bind.Key {
			tried = append(tried, r)
		}
	}
	slices.SortFunc(tried, func(a, b *record) int { return cmp.Compare(b.last.Time, a.last.Time) })
	for next := success; len(tried) > 0 && sameAct(tried[0].last, next); tried = tried[1:] {
		tried[0].movedOn, next = true, tried[0].last
	}
}

// makeRoom drops the record that matters least, if there are too many.
func (j *journal) makeRoom(now time.Time) {
	if len(j.records) < port.MaxFailedBinds {
		return
	}
	// One process that sweeps a range of ports must not push out the failures of others.
	perProcess := map[int32]int{}
	for _, r := range j.records {
		perProcess[r.last.PID]++
	}
	weight := func(r *record) int {
		if r.movedOn || !r.cleared.IsZero() {
			return -port.MaxFailedBinds - 1
		}
		return -perProcess[r.last.PID]
	}
	least := slices.MinFunc(slices.Collect(maps.Keys(j.records)), func(a, b identity) int {
		return cmp.Or(cmp.Compare(weight(j.records[a]), weight(j.records[b])), cmp.Compare(j.records[a].last.Time, j.records[b].last.Time))
	})
	if r := j.records[least]; !r.movedOn && r.cleared.IsZero() {
		j.evicted = now
	}
	delete(j.records, least)
}

// expire forgets what is old, and the pids of processes that have ended.
func (j *journal) expire(now time.Time) (changed bool) {
	for id, r := range j.records {
		if r.last.process.PID != 0 && !r.last.process.Lives() {
			r.last.process.PID, changed = 0, true
		}
		ended := !r.cleared.IsZero() && now.Sub(r.cleared) > rightAfter
		if ended || now.Sub(r.at) > forgetAfter && (r.last.process.PID == 0 || r.movedOn) {
			delete(j.records, id)
			changed = true
		}
	}
	return changed
}

func (j *journal) list() []port.FailedBind {
	var failures []port.FailedBind
	for _, r := range j.records {
		if r.cleared.IsZero() {
			failures = append(failures, port.FailedBind{
				Bind: r.last.bind, Owner: r.last.process.Owner, UID: r.last.UID,
				Count: r.count, Last: r.at, MovedOn: r.movedOn, Holders: r.last.holders,
			})
		}
	}
	slices.SortFunc(failures, func(a, b port.FailedBind) int {
		return cmp.Or(a.Compare(b.Key), cmp.Compare(a.Owner.PodUID, b.Owner.PodUID), cmp.Compare(a.Owner.Unit, b.Owner.Unit),
			cmp.Compare(a.Owner.Process, b.Owner.Process), cmp.Compare(a.Owner.ContainerID, b.Owner.ContainerID))
	})
	return failures
}
