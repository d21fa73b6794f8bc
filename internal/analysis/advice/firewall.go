package advice

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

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
