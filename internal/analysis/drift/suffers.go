package drift

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Unrecovered reports whether a failed bind is that of a pod or host daemon which still suffers from it, or has failed for good.
func Unrecovered(n *ledger.Node, p *ledger.Port, f ledger.Failure) bool {
	if f.Pod == nil {
		return daemonSuffers(n, p, f)
	}
	pod := f.Pod
	if pod.Terminating() || pod.Phase == corev1.PodSucceeded {
		return false
	}
	bound := func(s ledger.Socket) bool { return s.Is(pod) && s.Who.Container == f.Who.Container }
	failing := pod.Failing(n.Now) != nil
	switch {
	case foundAnother(n, p, f):
		return false
	case f.MetItself():
		return DiedOf(f, n.Now)
	case slices.ContainsFunc(p.Sockets, bound):
		return false
	case failing || p.Declares(pod):
		return true
	default:
		// A process that failed once and ended, in a pod that runs on, was no server.
		return f.Owner.PID != 0 || n.Now.Sub(f.Last) < object.StableAfter
	}
}

// DiedOf reports whether a pod's process has ended since its bind failed, and its container is failing. Many programs
// meet a socket of their own and carry on.
func DiedOf(f ledger.Failure, now time.Time) bool {
	c := f.Pod.Container(f.Who.Container)
	if c == nil {
		c = f.Pod.Failing(now)
	}
	return c.Failing(now) && (f.Owner.PID == 0 || c.State != object.Running)
}

// foundAnother reports whether the process took another port in place of the one that it missed. A declared port has
// no stand-in but in its own range, and stands in for an undeclared one only at the end of a search.
func foundAnother(n *ledger.Node, p *ledger.Port, f ledger.Failure) bool {
	if p.Declares(f.Pod) {
		return f.MovedOn && n.InDeclaredRange(f.Pod, p.Key)
	}
	next := port.Key{Protocol: p.Protocol, Port: f.MovedTo}
	isNext := func(c port.Claim) bool { return c.Key == next }
	endsSearch := func(last port.FailedBind) bool {
		return last.Owner.ContainerID == f.Owner.ContainerID && last.MovedTo == f.MovedTo && last.LikeSearch()
	}
	return f.MovedOn &&
		(f.Fallback != 0 || !slices.ContainsFunc(f.Pod.Claims, isNext) || slices.ContainsFunc(n.Snapshot.FailedBinds, endsSearch))
}

// ForSocketUnit reports whether systemd itself failed, as it does for a .socket unit.
func ForSocketUnit(f ledger.Failure) bool {
	return f.Who.Kind == report.OwnerProcess && f.Owner.PID == 1 && f.Owner.Process == "systemd"
}

func daemonSuffers(n *ledger.Node, p *ledger.Port, f ledger.Failure) bool {
	running := f.Owner.PID != 0
	gotThePort := func(s ledger.Socket) bool { return s.Same(f.Identity) && !f.Met(s) }
	current := n.Now.Before(daemonUntil(f))
	switch {
	case ForSocketUnit(f):
		return current
	case !running && !current:
		return false
	case f.Who.Kind != report.OwnerUnit, platform.Party{Owner: f.Owner}.IsOneOff():
		return false
	case f.MadeDo():
		return false
	case f.MetItself():
		return !running
	default:
		return !slices.ContainsFunc(p.Sockets, gotThePort)
	}
}

// Retries is how often a process must fail, in a unit or container that runs on, to pass for the server that is supervised there.
const Retries = 3

// daemonUntil is when a host daemon ceases to have a finding, unless it fails again.
func daemonUntil(f ledger.Failure) time.Time {
	switch {
	case f.Owner.PID != 0, f.UnitSince.IsZero():
		return f.Last.Add(port.FailureTTL)
	case f.UnitSince.After(f.Last):
		return f.UnitSince.Add(object.StableAfter)
	case f.Count >= Retries:
		return f.Last.Add(object.StableAfter)
	default:
		return f.Last
	}
}
