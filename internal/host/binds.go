//go:build linux

package host

import (
	"errors"
	"fmt"

	"github.com/portdrift/portdrift/internal/host/owner"
	"github.com/portdrift/portdrift/internal/host/witness"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/text"
)

// binds is the part of a snapshot that comes from the bind hooks.
type binds struct {
	// witness is nil if the hooks are not attached, and absent then says why.
	witness *witness.Witness
	absent  error
}

// witnessed is a node as the hooks need it.
type witnessed struct {
	*owner.Namer
	prober *prober
}

func (n witnessed) OfTask(task owner.Task) owner.Process {
	process := n.Namer.OfTask(task)
	process.Owner = cleanOwner(process.Owner)
	return process
}

func (n witnessed) LinkName(index uint32) string {
	if index == 0 {
		return ""
	}
	return text.Clean(n.prober.links.Table().Name(index))
}

func (n witnessed) Holders(ranges port.Ranges) []port.Socket { return n.prober.probe(ranges).Sockets }

// startBinds takes the node's cgroups, or else the reason why there are none.
func startBinds(options Options, node witnessed, cgroups *owner.Cgroups, err error) (b binds) {
	switch {
	case options.Once:
		return binds{absent: errors.New("failed binds are seen only by a running agent")}
	case !options.BindHooks:
		return binds{absent: errors.New("the bind hooks are turned off")}
	case err == nil && cgroups.RootHasPods():
		return binds{absent: errors.New("pods run in the root of the cgroup v2 hierarchy, where hooks could break other programs")}
	case err == nil:
		b.witness, err = witness.Start(cgroups.Dir(), node)
	}
	if err != nil {
		b.absent = fmt.Errorf("the bind hooks could not be loaded: %w", err)
	}
	return b
}

func (b binds) refresh() bool { return b.witness != nil && b.witness.Refresh() }

func (b binds) report(snapshot *port.Snapshot) {
	seen := coverage{source: port.SourceBinds}
	seen.fail(b.absent)
	if b.witness != nil {
		seen.miss(b.witness.Gap())
		var lossy bool
		if snapshot.FailedBinds, lossy = b.witness.Failures(); lossy {
			seen.caveat("a program binds so many ports that only some of its attempts are recorded")
		}
	}
	seen.report(snapshot)
}
