//go:build linux

package owner

import (
	"path"
	"strings"

	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
)

// ofUnheld names the owner of a socket that no visible process holds. That is the kernel, unless a
// process outside this pid namespace may have it, which the socket's cgroup tells.
func (n *Namer) ofUnheld(entry socket.Entry) Result {
	kernel := Result{Owner: port.Owner{Kernel: true}}
	if n.initialPIDs {
		return kernel
	}
	cgroup, place := n.cgroups.locate(entry.Cgroup)
	owner := n.tidy(fromPath(cgroup))
	switch {
	case place == unplaced, place != belowRoot && entry.UID != 0:
		return Result{Doubt: NoProcess}
	case place != belowRoot:
		// The kernel's threads live in the root, and its sockets outlast the cgroup that asked for them.
		return kernel
	case strings.HasSuffix(owner.Unit, ".socket"):
		owner.Activated = true
	case !n.cgroups.hasOutsiders(cgroup):
		return kernel
	case owner == port.Owner{}:
		// An init without units, such as that of Talos, names each cgroup after its daemon.
		owner.Process = strings.Clone(path.Base(cgroup))
	}
	owner.Cgroup = cgroup
	return Result{Owner: owner}
}
