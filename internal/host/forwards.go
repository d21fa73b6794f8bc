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
	status := sourceStatus{source: port.SourceForwards}
	forwards, err := reader.Forwards()
	status.addError(err)
	// Cilium is detected by its link, so a failure to list the links is a gap too.
	status.addError(table.Err)
	if table.Has(ciliumLink) {
		status.addGap("Cilium can serve hostPorts in eBPF, with no socket and no NAT rule, and its maps are not read")
	}
	if len(forwards) > port.MaxForwards {
		status.addGap(truncated(port.MaxForwards, len(forwards), "forwards"))
		forwards = forwards[:port.MaxForwards]
	}
	for i := range forwards {
		forwards[i].Chain, forwards[i].Sandbox = text.Clean(forwards[i].Chain), text.Clean(forwards[i].Sandbox)
		forwards[i].Network = text.Clean(forwards[i].Network)
	}
	snapshot.Forwards = forwards
	// Beside Cilium, kube-proxy's rules may be leftovers, or get no packets.
	proxy := reader.Proxy(table.Addrs)
	if err == nil && table.Err == nil && !table.Has(ciliumLink) && len(proxy.NodePortAddrs) <= port.MaxNodePortAddrs {
		snapshot.Proxy = proxy
	}
	status.report(snapshot)
}
