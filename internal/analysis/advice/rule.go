package advice

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/traffic"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// RemoveRule ends a sentence with how to remove a NAT rule of no pod or container.
func RemoveRule(f ledger.Forward) report.Reason {
	switch f.Writer {
	case port.Firewalld:
		return wording.RemoveFromFirewalld.Named("firewall-cmd" + zoneFlag(f.Chain) + " --remove-forward-port=" + forwardPort(f))
	case port.Netavark:
		return wording.StopPodman
	}
	if f.Shared {
		return wording.RemoveFromShared.With(DeleteRule(f.Rule(), f.Addr))
	}
	return DeleteRule(f.Rule(), f.Addr)
}

// DeleteRule ends a sentence with the command that deletes a rule for packets to an address.
func DeleteRule(r port.Rule, to netip.Addr) report.Reason {
	switch {
	case !nameable(r):
		return wording.RemoveByHand
	case r.Store == port.NFTables:
		return wording.RemoveByCommand.Named(fmt.Sprintf("nft delete rule %s %s handle %d", r.Table, r.Chain, r.Number))
	default:
		command := func(flag string) string {
			return fmt.Sprintf("%s -t %s %s %s %d", wording.Tool(r.Store, to), text.Quote(r.Table), flag, text.Quote(r.Chain), r.Number)
		}
		return wording.RemoveByPosition.Named(command("-S"), command("-D"))
	}
}

var nftNames = regexp.MustCompile(`^([a-zA-Z_.][\w./-]* ){1,3}$`)

// nameable reports whether a command can name the rule's chain. nft joins its arguments and parses them again, so no quoting
// keeps a name from becoming a command. For iptables, it is enough that the name was not changed to be shown.
func nameable(r port.Rule) bool {
	if r.Store != port.NFTables {
		return !strings.Contains(r.Chain, "?")
	}
	names := strings.TrimLeft(r.Table+" "+r.Chain+" ", " ")
	return nftNames.MatchString(names) && !strings.Contains(r.Chain, " ") && !strings.Contains(names, "... ")
}

// ForTransit says how to keep a rule from traffic that only passes through the node.
func ForTransit(f ledger.Forward) report.Reason {
	switch {
	case f.Writer == port.OtherWriter && f.Store == port.NFTables:
		return wording.NarrowRule.Named("fib daddr type local")
	case f.Writer == port.OtherWriter:
		return wording.NarrowRule.Named("-m addrtype --dst-type LOCAL")
	case f.Writer.Foreign():
		return wording.UnlessMeant.With(RemoveRule(f))
	case f.Writer == port.Portmap && f.Store == port.NFTables:
		return wording.UpgradePortmap
	default:
		return wording.MatchLocalOnly.InChain(f.Chain)
	}
}

// ForDeadRedirect says how to mend the rule of an end at which nothing listens.
func ForDeadRedirect(e traffic.End) report.Reason {
	switch remove := RemoveRule(*e.Rule); {
	case e.Loss == traffic.NeedsSecondNAT:
		return wording.TakePortItself.With(remove)
	case len(e.Near) > 0:
		return wording.OrElse.With(ListenOnAll(e.Near[0], e.Target), remove)
	default:
		return wording.StartOrRemove.Ports(port.Key{Port: e.Target.Port()}).With(remove)
	}
}

// ListenOnAll says how to have a server that listens on another address get a forward's traffic.
func ListenOnAll(s ledger.Socket, target netip.AddrPort) report.Reason {
	who := wording.SocketOwner(s.Identity)
	if s.Pod != nil {
		who = wording.Party.Of(ledger.PodOwner(s.Pod, ""))
	}
	return wording.ListenOnAll.With(who).Named(netip.AddrPortFrom(port.WildcardLike(target.Addr()), target.Port()).String())
}

// ForExemption says how to undo a rule that keeps packets to an address from NAT.
func ForExemption(r port.Rule, to netip.Addr) report.Reason {
	return wording.LeavePortOut.With(DeleteRule(r, to))
}

func forwardPort(f ledger.Forward) string {
	ports := port.One(f.Port)
	if f.Last != 0 {
		ports = f.Whole
	}
	spec := fmt.Sprintf("port=%s:proto=%s", ports, lower(f.Protocol))
	if f.Last == 0 || f.Target.Port() != f.Port {
		spec += fmt.Sprint(":toport=", f.Target.Port())
	}
	if to := f.Target.Addr(); !to.IsUnspecified() {
		spec += ":toaddr=" + to.String()
	}
	return spec
}

var zoneChain = regexp.MustCompile(`^(?:nat_|filter_)?(?:PRE|IN)_([a-zA-Z0-9-]+)(?:_allow)?$`)

// zoneFlag is empty, which means firewalld's default zone, unless the chain names one.
func zoneFlag(chain string) string {
	if match := zoneChain.FindStringSubmatch(chain); match != nil {
		return " --zone=" + match[1]
	}
	return ""
}

func lower(protocol port.Protocol) string { return strings.ToLower(string(protocol)) }

// ForwardingSysctl is the setting that lets a node forward to an address.
func ForwardingSysctl(to netip.Addr) string {
	if to.Is4() {
		return "net.ipv4.ip_forward"
	}
	return "net.ipv6.conf.all.forwarding"
}

// LinkForwardingSysctl is the setting that lets it forward the IPv4 packets that come on one link.
func LinkForwardingSysctl(link string) string {
	return text.Quote("net.ipv4.conf." + strings.ReplaceAll(link, ".", "/") + ".forwarding")
}

// ForFlows gives the command that clears just these flows.
func ForFlows(f port.Flows) report.Reason {
	family := ""
	if f.Addr.Is6() {
		family = " -f ipv6"
	}
	return wording.ClearFlows.Named(fmt.Sprintf("conntrack -D%s -p udp --orig-dst %s --dport %d --reply-src %s --reply-port-src %d",
		family, f.Addr, f.Port, f.Target.Addr(), f.Target.Port()))
}
