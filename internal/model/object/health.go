package object

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/port"
)

// StableAfter is how long a restarted container must run before its crash loop counts as over.
const StableAfter = time.Minute

// Started reports whether the pod has got as far as running, and has its network. A manifest that names its node
// counts as running.
func (p *Pod) Started() bool {
	return p.Node != "" && !p.NoSandbox && (p.Phase == corev1.PodRunning || p.Phase == corev1.PodSucceeded || p.Phase == "")
}

// Container returns the status of the named container, or nil.
func (p *Pod) Container(name string) *Container {
	for i := range p.Containers {
		if p.Containers[i].Name == name {
			return &p.Containers[i]
		}
	}
	return nil
}

// Failing returns the first container that is failing, or nil.
func (p *Pod) Failing(now time.Time) *Container {
	for i := range p.Containers {
		if p.Containers[i].Failing(now) {
			return &p.Containers[i]
		}
	}
	return nil
}

// Failing holds through every stage of a crash loop: ended, waiting, and briefly running again.
// A nil container is not failing.
func (c *Container) Failing(now time.Time) bool {
	switch {
	case c == nil, c.Reason != crashLoop && c.LastRun.lost():
		return false
	case c.State == Running:
		return c.Restarts > 0 && now.Sub(c.Started) < StableAfter
	case c.State == Terminated:
		return c.ExitCode != 0 || c.Restarts > 0 && !c.Init
	default:
		return c.Reason == crashLoop || c.Restarts > 0
	}
}

// Recovered reports whether a restarted container is ready, and has clearly outlasted its last run.
func (c *Container) Recovered(now time.Time) bool {
	const margin = 10 * time.Second
	return c.State == Running && c.Ready && (c.LastRun == nil || now.Sub(c.Started) > c.LastRun.Ended.Sub(c.LastRun.Started)+margin)
}

// WasRestarted reports whether a container is ready again after a run that was long, or that a signal from outside ended.
func (c *Container) WasRestarted() bool {
	const killed, terminated = 128 + 9, 128 + 15
	if c.State != Running || !c.Ready || c.LastRun == nil || c.LastRun.Reason == "OOMKilled" {
		return false
	}
	return c.ExitCode == killed || c.ExitCode == terminated || c.ExitCode == 0 && c.Restarts == 1 ||
		c.LastRun.Ended.Sub(c.LastRun.Started) >= StableAfter
}

// RanSince reports whether an agent that has watched since then would remember the container's failed binds: those of its
// last run if it is failing, and otherwise those of its present one. The container may be nil.
func (c *Container) RanSince(since, now time.Time) bool {
	var run Run
	if c != nil && c.LastRun != nil && (c.State != Running || c.Failing(now)) {
		run = *c.LastRun
	} else if c != nil {
		run.Started = c.Started
	}
	forgotten := !run.Ended.IsZero() && now.Sub(run.Ended) >= port.FailureTTL
	return !forgotten && !run.Started.Before(since)
}

const crashLoop = "CrashLoopBackOff"

// lost reports whether the run ended with its node or its runtime, through no fault of its own.
func (r *Run) lost() bool {
	return r != nil && (r.Reason == "Unknown" || r.Reason == "ContainerStatusUnknown")
}

// Broken reports whether the pod is unlikely to get ready by itself.
func (p *Pod) Broken() bool {
	lasting := []string{"ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"}
	return !p.Ready && slices.ContainsFunc(p.Containers, func(c Container) bool {
		return c.Restarts > 1 && c.ExitCode != 0 && !c.LastRun.lost() && !c.Ready || slices.Contains(lasting, c.Reason)
	})
}

// Ended is when the last container of a finished pod ended, or for one that never ran when it was made.
func (p *Pod) Ended() time.Time {
	ended := p.Created
	for _, c := range p.Containers {
		if c.LastRun != nil && c.LastRun.Ended.After(ended) {
			ended = c.LastRun.Ended
		}
	}
	return ended
}

// Leaving reports whether the pod is terminating and still within its deadline.
func (p *Pod) Leaving(now time.Time) bool { return p.Terminating() && now.Before(p.GoneBy()) }

// GoneBy is when a terminating pod should have gone.
func (p *Pod) GoneBy() time.Time {
	// The kubelet needs a moment after the deadline to kill the pod and report it.
	const cleanup = 15 * time.Second
	return p.Deadline.Add(cleanup)
}

// OtherRevisionOf reports whether the two pods are of one workload, on different sides of a rollout.
func (p *Pod) OtherRevisionOf(other *Pod) bool {
	return p.Workload.Name != "" && p.Workload == other.Workload && p.Revision != other.Revision
}

// NodeUID is the UID by which its node knows the pod.
func (p *Pod) NodeUID() string { return cmp.Or(p.StaticUID, p.UID) }

// HasUID reports whether a node knows the pod by that UID.
func (p *Pod) HasUID(uid string) bool { return uid != "" && (p.UID == uid || p.StaticUID == uid) }

// ByName orders pods by namespace and name.
func ByName(a, b *Pod) int {
	if a.Namespace != b.Namespace {
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return strings.Compare(a.Name, b.Name)
}

// OldestFirst orders pods by age, and then by name.
func OldestFirst(a, b *Pod) int { return cmp.Or(a.Created.Compare(b.Created), ByName(a, b)) }
