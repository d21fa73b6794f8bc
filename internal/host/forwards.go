//go:build linux

package host

import (
	"github.com/portdrift/portdrift/internal/host/forward"
	"github.com/portdrift/portdrift/internal/host/links"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/text"
)

// ciliumLink exists on every node that runs Cilium.
const ciliumLink = "cilium_host"

func reportForwards(snapshot *port.Snapshot, reader *forward.Reader, table *links.Table) {
	seen := coverage{source: port.SourceForwards}
	forwards, err := reader.Forwards()
	seen.fail(err)
	// Without the links there is no telling whether Cilium is here.
	seen.fail(table.Err)
	if table.Has(ciliumLink) {
		seen.miss("Cilium can serve hostPorts in eBPF, with no socket and no NAT rule, and its maps are not read")
	}
	if len(forwards) > port.MaxForwards {
		seen.miss(truncated(port.MaxForwards, len(forwards), "forwards"))
		forwards = forwards[:port.MaxForwards]
	}
	for i := range forwards {
		forwards[i].Chain, forwards[i].Sandbox = text.Clean(forwards[i].Chain), text.Clean(forwards[i].Sandbox)
		forwards[i].Network = text.Clean(forwards[i].Network)
	}
	snapshot.Forwards = forwards
	seen.report(snapshot)
}
