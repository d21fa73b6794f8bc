package drift

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// broadcastPorts are those of DHCP, SSDP, mDNS and LLMNR, where every socket gets every packet.
var broadcastPorts = []uint16{67, 68, 546, 547, 1900, 5353, 5355}

func sharedPort(_ Node, p *ledger.Port) []*report.Finding {
	if len(p.Sockets) < 2 || p.Protocol == port.UDP && slices.Contains(broadcastPorts, p.Port) {
		return nil
	}
	listeners := filter(p.Listeners(), func(s ledger.Socket) bool {
		return s.Who.Kind != report.OwnerUnknown && (s.Pod == nil || !s.Pod.Terminating())
	})
	for _, first := range listeners {
		others := filter(listeners, func(s ledger.Socket) bool {
			return !s.Same(first.Identity) && !s.Is(first.Pod) && samePlace(first, s)
		})
		if len(others) == 0 {
			continue
		}
		f := finding(report.Warning, first.Addr, first.Who, ledger.Owners(others)...)
		names := []string{first.Who.String()}
		for _, holder := range f.Holders {
			names = append(names, holder.String())
		}
		f.Summary = fmt.Sprintf("%s listen on %s together, so its traffic is split between them.", text.List(names, 4), p.At(first.Addr))
		f.Fix = "Give each its own port. They can share it only because they set SO_REUSEPORT, or for UDP SO_REUSEADDR."
		return []*report.Finding{f}
	}
	return nil
}

func samePlace(a, b ledger.Socket) bool {
	bind := port.Bind{Key: a.Key, Addr: a.Addr, Stack: a.Stack, Device: a.Device}
	return a.Addr.IsUnspecified() == b.Addr.IsUnspecified() && bind.Against(b.Socket) == port.Overlaps &&
		(a.Addr.Is4() == b.Addr.Is4() || a.Stack == port.DualStack || b.Stack == port.DualStack)
}
