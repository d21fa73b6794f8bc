package advice

import (
	"strings"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/report"
)

// bootPorts are those of dnsmasq's DHCP, TFTP and PXE, which its settings for DNS do not free.
var bootPorts = []uint16{67, 69, 547, 4011}

// forDnsmasq offers to limit dnsmasq only to a wanter that may bind one address: a wildcard overlaps whichever it keeps.
func forDnsmasq(n *ledger.Node, s ledger.Socket, wanter Side) report.Reason {
	one := wanter.Addr.IsValid() && !wanter.Addr.IsUnspecified()
	var fix report.Reason
	switch ownUnit := strings.HasPrefix(s.Owner.Unit, "dnsmasq"); {
	case !ownUnit && s.Owner.Unit != "":
		fix = wording.ConfigureParent
	case one && (wanter.Addr.String() == "127.0.0.1" || wanter.Addr.String() == "::1"):
		// dnsmasq adds loopback to the interfaces that it is given.
		return wording.ExceptLoopback
	case one && s.Addr.IsUnspecified():
		return wording.LimitDnsmasq
	case one:
		return wording.ExceptInterface
	case !ownUnit || n.Standing(s) > platform.Ordinary:
		fix = wording.StopDnsmasqDNS
	case wanter.Addr.IsValid() || !s.Addr.IsUnspecified():
		fix = wording.SilenceDnsmasq
	default:
		return wording.SilenceOrLimitDnsmasq
	}
	if one || s.Addr.IsUnspecified() {
		return fix
	}
	return wording.Sentences.With(wording.OrBindApart, fix.Of(s.Who).Ports(s.Key))
}

func forResolved(s ledger.Socket, wanter Side) report.Reason {
	const mDNS, llmnr = 5353, 5355
	stub := s.Addr.String() == "127.0.0.53" || s.Addr.String() == "127.0.0.54"
	switch {
	case s.Port == mDNS:
		return wording.SilenceMulticast.Named("MulticastDNS")
	case s.Port == llmnr:
		return wording.SilenceMulticast.Named("LLMNR")
	case !stub || s.Port != 53:
		return wording.DropExtraStub
	case wanter.Addr == s.Addr:
		return wording.SilenceResolved
	default:
		return wording.AvoidResolved
	}
}
