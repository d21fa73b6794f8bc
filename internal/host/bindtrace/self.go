//go:build linux

package bindtrace

import (
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
)

const (
	// minSelfTrial and maxSelfTrial bound the time for which a program that collided with itself must hold the port
	// without doing so again.
	minSelfTrial, maxSelfTrial = 5 * time.Second, time.Minute
	// fatalWithin is how soon after a collision with itself a process must end for that to count as the cause.
	fatalWithin = 10 * time.Second
)

// selfCollision is zero unless a program has met a socket of its own.
type selfCollision struct {
	self bool
	// sibling means that another process of its container or unit had bound that.
	sibling bool
	// selfAfter is how long after the first bind, if that is known.
	selfAfter time.Duration
}

func (c *bindCall) selfTrial() time.Duration { return min(minSelfTrial+2*c.selfAfter, maxSelfTrial) }

// countIfFatal is for a failure whose process has ended.
func (t *failureTable) countIfFatal(f *failure, now time.Time) {
	if f.uncounted && now.Sub(f.failedAt) <= fatalWithin {
		t.total++
	}
	f.uncounted = false
}

// sameRun reports whether two binds are of one process, or of one run of a container or unit. Each run has a new cgroup.
func sameRun(a, b *bindCall) bool {
	return a.Cgroup == b.Cgroup && (a.PID == b.PID || b.process.Unit != "" || b.process.ContainerID != "")
}

// madeBy reports whether a socket is one that a process, its container or its unit has bound.
func madeBy(s port.Socket, by port.Owner) bool {
	same := by.PID != 0 && by.PID == s.Owner.PID || by.Unit != "" && by.Unit == s.Owner.Unit ||
		by.ContainerID != "" && by.ContainerID == s.Owner.ContainerID
	return same && isBound(s) && !s.Owner.Activated
}

func isBound(s port.Socket) bool { return s.State == port.Listen || s.State == port.Bound }

// checkSelf decides whether a failure is a program's collision with itself, given the recent successes, oldest first.
// It leaves the holders that are to blame.
func (c *bindCall) checkSelf(successes []bindCall) {
	c.holders = slices.DeleteFunc(c.holders, func(holder port.Socket) bool { return c.cameLater(holder, successes) })
	first := c.ownEarlierBind(successes)
	var own, others []port.Socket
	for _, holder := range c.holders {
		// The process may have ended while the socket's owner was looked for.
		orphan := first != nil && holder.Owner == port.Owner{} && isBound(holder) && holder.Addr == first.bind.Addr && holder.UID == first.UID
		if orphan {
			holder.Owner = first.process.Owner
		}
		if orphan || madeBy(holder, c.process.Owner) {
			own = append(own, holder)
		} else {
			others = append(others, holder)
		}
	}
	// A process that has since changed its user may lack the right to the port. One that runs on without its socket
	// had closed that, and then what is left of its connections is to blame.
	if len(own) == 0 && first != nil && first.UID == c.UID && (len(others) == 0 || !c.process.IsRunning()) {
		own = append(own, first.vanishedSocket(c.bind))
	}
	// Connections come with a listener, and stay after it.
	blocks := func(other port.Socket) bool {
		return isBound(other) || other.State != port.TimeWait && !other.Accepted
	}
	// With IP_FREEBIND, a program can hold an address that is missing.
	missingAddr := c.missingAddr && !slices.ContainsFunc(own, func(s port.Socket) bool { return s.Addr == c.bind.Addr })
	if len(own) == 0 || missingAddr || c.maybeRefused || slices.ContainsFunc(others, blocks) {
		c.holders = others
		return
	}
	c.self, c.holders = true, own
	if first == nil {
		c.sibling = own[0].Owner.PID != 0 && own[0].Owner.PID != c.process.PID
		return
	}
	c.sibling, c.selfAfter = first.PID != c.PID, c.Time-first.Time
	if c.sibling && first.process.PID == c.process.PID && own[0].Owner.PID == c.process.PID {
		// From inside a pid namespace, a process that has ended was taken for its sibling of the same name.
		c.process.PID = 0
	}
}

// cameLater reports whether a holder is known to have bound its address only after the failure.
func (c *bindCall) cameLater(holder port.Socket, successes []bindCall) bool {
	at := slices.IndexFunc(successes, func(s bindCall) bool {
		return s.bind.Key == holder.Key && s.bind.Addr == holder.Addr && madeBy(holder, s.process.Owner)
	})
	return at >= 0 && successes[at].Time > c.Time
}

// ownEarlierBind is the last success of the same run that overlaps a failure, or nil.
func (c *bindCall) ownEarlierBind(successes []bindCall) *bindCall {
	for i := len(successes) - 1; i >= 0; i-- {
		s := &successes[i]
		if s.bind.Key == c.bind.Key && s.Time <= c.Time && sameRun(s, c) && c.bind.Against(s.bind.Listener()) != port.Apart {
			return s
		}
	}
	return nil
}

// vanishedSocket is the socket of a success, as far as a bind that failed against it shows.
func (c *bindCall) vanishedSocket(failed port.Bind) port.Socket {
	s := *c.bind.Listener()
	s.UID, s.Owner = c.UID, c.process.Owner
	if failed.Addr.Is6() {
		s.Stack = port.StackUnknown
	}
	if !c.process.IsRunning() {
		s.Owner.PID = 0
	}
	return s
}
