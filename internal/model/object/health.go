package object

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// StableAfter is how long a restarted container must run before its crash loop counts as over.
const StableAfter = time.Minute

// Started reports whether the pod has got as far as running. A manifest that names its node
// counts as running.
func (p *Pod) Started() bool {
	return p.Node != "" && (p.Phase == corev1.PodRunning || p.Phase == corev1.PodSucceeded || p.Phase == "")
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
	case c == nil:
		return false
	case c.State == Running:
		return c.Restarts > 0 && now.Sub(c.Started) < StableAfter
	case c.State == Terminated:
		return c.ExitCode != 0 || c.Restarts > 0 && !c.Init
	default:
		return c.Reason == "CrashLoopBackOff" || c.Restarts > 0
	}
}

// Leaving reports whether the pod is terminating and still within its deadline.
func (p *Pod) Leaving(now time.Time) bool {
	// The kubelet needs a moment after the deadline to kill the pod and report it.
	const cleanup = 15 * time.Second
	return p.Terminating() && now.Before(p.Deadline.Add(cleanup))
}

// OtherRevisionOf reports whether the two pods are of one workload, on different sides of a rollout.
func (p *Pod) OtherRevisionOf(other *Pod) bool {
	return p.Workload.Name != "" && p.Workload == other.Workload && p.Revision != other.Revision
}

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
