//go:build linux

package owner

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Namer names the owner behind a process. It is safe for concurrent use.
type Namer struct {
	cgroups *Cgroups
	// node is the container that the whole node runs in, as under kind or k3d. It owns nothing.
	node string
	// initialPIDs says that this process sees the pids that the kernel's hooks report.
	initialPIDs bool
}

// NewNamer returns a Namer. The hierarchy may be nil.
func NewNamer(cgroups *Cgroups) *Namer {
	const initialPIDNamespace = 0xEFFFFFFC // PROC_PID_INIT_INO of linux/proc_ns.h
	var info unix.Stat_t
	return &Namer{
		cgroups:     cgroups,
		node:        fromProcFile(readFile("/proc/1/cgroup")).ContainerID,
		initialPIDs: unix.Stat("/proc/self/ns/pid", &info) == nil && info.Ino == initialPIDNamespace,
	}
}

// name describes a living process. cgroup is its v2 path from the node's root, if that is known:
// from inside a cgroup namespace /proc shows only part of it.
func (n *Namer) name(pid int32, state status, cgroup string) port.Owner {
	owner := fromPath(cgroup)
	if owner.PodUID == "" || owner.ContainerID == "" {
		if other := fromProcFile(readFile(procPath(pid, "cgroup"))); detail(other) > detail(owner) {
			owner = other
		}
	}
	owner = n.tidy(owner)
	owner.PID, owner.Process = pid, state.name
	if state.name == "docker-proxy" {
		owner.ProxyTo = proxyTarget(readFile(procPath(pid, "cmdline")))
	}
	return owner
}

// tidy also copies the names, so that a kept owner does not keep the file that they came from.
func (n *Namer) tidy(owner port.Owner) port.Owner {
	if owner.ContainerID == n.node && owner.PodUID == "" {
		owner.ContainerID = ""
	}
	if owner.ContainerID != "" {
		owner.Unit = "" // a unit inside a container is none of the node's
	}
	return port.Owner{PodUID: strings.Clone(owner.PodUID), ContainerID: strings.Clone(owner.ContainerID), Unit: strings.Clone(owner.Unit)}
}

// Task is a thread as an eBPF hook saw it.
type Task struct {
	// PID is its process, in the initial pid namespace.
	PID int32
	// Name is the thread's comm.
	Name                 string
	Cgroup, ParentCgroup uint64
}

// Process is an owner whose process may end.
type Process struct {
	port.Owner
	started uint64
}

// Lives reports whether the very same process still runs.
func (p Process) Lives() bool {
	if p.PID == 0 {
		return false
	}
	state, ok := statusOf(p.PID)
	return ok && state.started == p.started
}

// OfPID names a process, unless it has ended.
func (n *Namer) OfPID(pid int32) (Process, bool) {
	state, ok := statusOf(pid)
	if !ok {
		return Process{}, false
	}
	return Process{n.name(pid, state, ""), state.started}, true
}

// OfTask names a task that may have ended already.
func (n *Namer) OfTask(task Task) Process {
	cgroup := n.cgroups.path(task.Cgroup)
	candidates := []int32{task.PID}
	if !n.initialPIDs {
		// The pid means nothing here: take the cgroup's newest process of that name.
		candidates = n.cgroups.members(cgroup)
	}
	for _, pid := range slices.Backward(candidates) {
		if state, ok := statusOf(pid); ok && (n.initialPIDs || state.name == task.Name) {
			return Process{n.name(pid, state, cgroup), state.started}
		}
	}
	if cgroup == "" {
		// A pod's cgroup outlives those of its containers.
		cgroup = n.cgroups.path(task.ParentCgroup)
	}
	owner := n.tidy(fromPath(cgroup))
	owner.Process = task.Name
	return Process{Owner: owner}
}
