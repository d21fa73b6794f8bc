package advice

import (
	"cmp"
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

// ForFirewall says how to let a packet past the rule that stops it. Earlier rules, such as bans, still apply.
func ForFirewall(to port.Destination, b *port.Branch) report.Reason {
	// ARP is no matter for these chains, but what IPv6 has in its place is.
	if r := b.Stop; to.Addr.Is6() && b.Stage != port.Forwarding && r.Number == 0 && r.Writer == port.OtherWriter {
		return wording.Sentences.With(pastRule(to, b), wording.AllowDiscovery)
	}
	return pastRule(to, b)
}

func pastRule(to port.Destination, b *port.Branch) report.Reason {
	r, protocol := cmp.Or(b.Jump, b.Stop), lower(to.Protocol)
	// A rule of firewalld's that someone wrote to close a port comes before those that open one.
	explicit := strings.HasSuffix(r.Chain, "_deny") || strings.HasSuffix(r.Chain, "_pre") || strings.HasSuffix(r.Chain, "_direct")
	switch {
	case r.Writer == port.Firewalld && b.Stage == port.Input && !explicit:
		return wording.OpenInFirewalld.Named(fmt.Sprintf("firewall-cmd%s --add-port=%d/%s", zoneFlag(r.Chain), b.Target.Port(), protocol))
	case r.Writer == port.Firewalld:
		return wording.SeeFirewalld
	case r.Writer == port.UFW:
		return forUFW(r, protocol, b)
	case r.Writer == port.Calico:
		return wording.SeeCalico
	case r.Writer == port.ServiceProxy:
		return wording.SeeSourceRanges
	case !nameable(r):
		return wording.OpenByHand
	case r.Store == port.NFTables && r.Number == 0:
		return wording.OpenByCommand.Named(fmt.Sprintf("nft add rule %s %s %s accept", r.Table, r.Chain, nftMatch(to, b)))
	case r.Store == port.NFTables:
		return wording.OpenByCommand.Named(fmt.Sprintf("nft insert rule %s %s handle %d %s accept", r.Table, r.Chain, r.Number, nftMatch(to, b)))
	}
	where := fmt.Sprintf("-I %s %d", text.Quote(r.Chain), r.Number)
	if r.Writer == port.Docker && r.Table == "filter" {
		where = "-I DOCKER-USER"
	} else if r.Number == 0 {
		where = "-A " + text.Quote(r.Chain)
	}
	tool := wording.Tool(r.Store, to.Addr)
	return wording.OpenByCommand.Named(fmt.Sprintf("%s -t %s %s %s -j ACCEPT", tool, text.Quote(r.Table), where, iptablesMatch(to, b)))
}

// forUFW leaves a rule's number to the user, since ufw counts the rules of all its chains together.
func forUFW(r port.Rule, protocol string, b *port.Branch) report.Reason {
	tool, allow := "ufw ", fmt.Sprintf("allow %d/%s", b.Target.Port(), protocol)
	if b.Stage != port.Input {
		tool, allow = "ufw route ", fmt.Sprintf("allow proto %s to %s port %d", protocol, b.Target.Addr(), b.Target.Port())
	}
	if strings.Contains(r.Chain, "-user-") {
		return wording.InsertInUFW.Named(tool+"insert NUMBER "+allow, tool+allow)
	}
	return wording.OpenInUFW.Named(tool + allow)
}

// iptablesMatch names a translated connection by its original port, which outlasts the pod and covers the replies.
func iptablesMatch(to port.Destination, b *port.Branch) string {
	switch protocol := lower(to.Protocol); {
	case b.Target != to.AddrPort():
		return fmt.Sprintf("-p %s -m conntrack --ctstate DNAT --ctorigdstport %d", protocol, to.Port)
	case b.Stage == port.Forwarding:
		return fmt.Sprintf("-p %s -m conntrack --ctorigdst %s --ctorigdstport %d", protocol, to.Addr, to.Port)
	default:
		return fmt.Sprintf("-p %s --dport %d", protocol, to.Port)
	}
}

func nftMatch(to port.Destination, b *port.Branch) string {
	original := fmt.Sprintf("meta l4proto %s ct original proto-dst %d", lower(to.Protocol), to.Port)
	switch {
	case b.Target != to.AddrPort():
		return "ct status dnat " + original
	case b.Stage == port.Forwarding && to.Addr.Is4():
		return fmt.Sprintf("ct original ip daddr %s %s", to.Addr, original)
	case b.Stage == port.Forwarding:
		return fmt.Sprintf("ct original ip6 daddr %s %s", to.Addr, original)
	default:
		return fmt.Sprintf("%s dport %d", lower(to.Protocol), to.Port)
	}
}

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
