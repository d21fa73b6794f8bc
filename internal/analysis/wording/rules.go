package wording

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/traffic"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

var (
	ruleByPosition = define("rule-by-position", "rule ${number} in chain ${chain} of table ${name} (${name 1})")
	ruleByHandle   = define("rule-by-handle", "the rule with handle ${number} in chain ${chain} of table ${name} (${name 1})")
	policy         = define("policy", "the policy of chain ${chain} in table ${name} (${name 1})")
	dockerPort     = define("docker-port", "a port that Docker publishes")
	hostPortOf     = define("host-port-of", "the host port of ${party}")

	targetOnNode = define("target-on-node", "port ${port} of the node")
	targetAt     = define("target-at", "${end}")

	addrRange  = define("address-range", "${addr}-${addr 1}")
	addrPrefix = define("address-prefix", "${addr}/${number}")
	someRanges = define("some-ranges", "${parts}")
	manyRanges = define("many-ranges", "${part}, ${part 1} and many more")
	allBut     = define("all-but", "everywhere but ${part}")
)

// Anybody's NAT rules. The first part names the rule, and the second its target.
var (
	Redirects       = define("redirects", "${part} sends traffic for ${at} to ${part 1}")
	RedirectsToNone = define("redirects-to-none", "${part} sends traffic for ${at} to ${part 1}, where nothing listens")
	RedirectsToNAT  = define("redirects-to-nat", "${part} sends traffic for ${at} to ${part 1}, which only a second NAT could serve")
	AndStarves      = define("and-starves", "${part}, so ${party} gets none of it")
)

// TransitCapture.
var (
	TakesTransit = define("takes-transit", "the rule for ${key} of ${party} does not test for a local destination, so it also takes "+
		"traffic that only passes through the node, such as pods' connections to that port anywhere")
	UpgradePortmap = define("upgrade-portmap", "portmap up to 1.8 writes its nftables rules so. Upgrade the CNI plugins to 1.9 or later, "+
		`or set "backend": "iptables" for portmap, and then recreate the pods that have hostPorts.`)
	MatchLocalOnly = define("match-local-only", "Whatever leads from PREROUTING to the chain ${chain} must match only the node's own "+
		"addresses: `-m addrtype --dst-type LOCAL` in iptables, or `fib daddr type local` in nftables.")
	NarrowRule = define("narrow-rule", "If that is not meant, keep the rule to the node's own addresses: add `${name}` to its matches, "+
		"on the node and in whatever writes it.")
)

// Fixes for rules.
var (
	IfPodIsGone      = define("if-pod-is-gone", "First make sure that its pod is gone. ${part}")
	UnlessMeant      = define("unless-meant", "If that is not meant, ${part}")
	StartOrRemove    = define("start-or-remove", "Start what should listen on port ${port}, or ${part}")
	AvoidOrRemove    = define("avoid-or-remove", "Use another port, or ${part}")
	RemoveByCommand  = define("remove-by-command", "remove the rule on the node, and from whatever writes it: `${name}`")
	RemoveByPosition = define("remove-by-position", "remove the rule on the node, and from whatever writes it. "+
		"Check with `${name}` that it is still the rule for this traffic, then run `${name 1}`")
	RemoveFromShared    = define("remove-from-shared", "take this port out of the rule, which has other ports too. If none is needed, ${part}")
	RemoveByHand        = define("remove-by-hand", "remove the rule on the node, and from whatever writes it. Its names are not safe to put in a command.")
	RemoveOddRule       = define("remove-odd-rule", "Remove the rule on the node. The name of its chain is not safe to put in a command.")
	OpenByHand          = define("open-by-hand", "If the port is meant to be open, accept it ahead of that rule. Its names are not safe to put in a command.")
	RemoveFromFirewalld = define("remove-from-firewalld", "run `${name}` on the node, and again with --permanent. "+
		"If a rich rule or a policy has it, `firewall-cmd --list-all-zones` and `--list-all-policies` show which.")
	StopPodman = define("stop-podman", "stop the container that `podman ps` lists with that port, or publish it on another.")

	OpenByCommand = define("open-by-command", "If the port is meant to be open, run `${name}` on the node, and put the same into whatever writes these rules.")
	OpenInUFW     = define("open-in-ufw", "If the port is meant to be open, run `${name}` on the node.")
	InsertInUFW   = define("insert-in-ufw", "If the port is meant to be open, find the number of the rule with `ufw status numbered` on the node, "+
		"and run `${name}`. If ufw skips that as a rule that exists, replace the rule with `${name 1}`")
	OpenInFirewalld = define("open-in-firewalld", "If the port is meant to be open, run `${name}` on the node, and again with --permanent.")
	SeeFirewalld    = define("see-firewalld", "If the port is meant to be open, change the rich rule, zone or policy of firewalld that closes it: "+
		"`firewall-cmd --list-all-zones` and `--list-all-policies` show them.")
	AllowDiscovery   = define("allow-discovery", "IPv6 also needs that chain to accept ICMPv6, for neighbour discovery.")
	SeeCalico        = define("see-calico", "If the port is meant to be open, allow it in the network policy that Calico enforces there.")
	SeeSourceRanges  = define("see-source-ranges", "If these clients are meant to get through, add them to the Service's loadBalancerSourceRanges.")
	TurnOnForwarding = define("turn-on-forwarding", "On the node, run `sysctl -w ${name}=1`, and find what turned it off, such as a file in /etc/sysctl.d.")
	AddRoute         = define("add-route", "On the node, look for a wrong route with `ip route show to match ${addr}`, and for a link that is down with `ip link`. "+
		"If there is neither, restore the route. For a pod, that is the CNI's job: look at its pod on this node.")
	AvoidLoopback = define("avoid-loopback", "Send it to another address of the node, with the server listening there, as REDIRECT does.")
)

// Tool is the program that lists a store's rules for an address's family.
func Tool(store port.Store, addr netip.Addr) string {
	if addr.Is6() {
		return strings.Replace(string(store), "iptables", "ip6tables", 1)
	}
	return string(store)
}

var writerNames = map[port.Writer]string{port.Docker: "Docker", port.Calico: "Calico", port.CRIO: "CRI-O"}

// Rule names a rule for packets to an address, by its table, chain and place, and by its writer where that is plain.
func Rule(r port.Rule, to netip.Addr) report.Reason {
	about := Tool(r.Store, to)
	if name, special := writerNames[r.Writer]; special {
		about += ", by " + name
	} else if r.Writer != port.OtherWriter {
		about += ", by " + string(r.Writer)
	}
	if r.Comment != "" && (r.Writer == port.OtherWriter || r.Writer == port.ServiceProxy) {
		about += ", " + strconv.Quote(text.Clip(r.Comment, 60))
	}
	named := ruleByPosition
	if r.Number == 0 {
		named = policy
	} else if r.Store == port.NFTables {
		named = ruleByHandle
	}
	return named.Count(int(r.Number)).InChain(r.Chain).Named(r.Table, about)
}

// Taker names a forward as what takes some traffic.
func Taker(f ledger.Forward) report.Reason {
	if f.Who.Kind == report.OwnerRule {
		return Rule(f.Rule(), f.Addr)
	}
	if f.Writer == port.Docker && f.Pod == nil {
		return dockerPort
	}
	return hostPortOf.Of(f.Who)
}

// Target names where a rule sends traffic.
func Target(to netip.AddrPort) report.Reason {
	if to.Addr().IsUnspecified() {
		return targetOnNode.To(to)
	}
	return targetAt.To(to)
}

// Redirect says where the rule of an end, which is no pod's or container's, sends traffic.
func Redirect(e traffic.End) report.Reason {
	reason := Redirects
	if e.Lost() && e.Loss == traffic.NeedsSecondNAT {
		reason = RedirectsToNAT
	} else if e.Lost() {
		reason = RedirectsToNone
	}
	return reason.At(e.Rule.Key, e.Rule.Addr).With(Taker(*e.Rule), Target(e.Rule.Target))
}

// Sources names those of some branches, none of which is for all.
func Sources(branches ...*port.Branch) report.Reason {
	list, more := someRanges, false
	for _, b := range branches {
		more = more || b.MoreSources
		for _, r := range b.Sources {
			list = list.With(sourceRange(r))
		}
	}
	if more && len(list.Parts) > 1 {
		list = manyRanges.With(list.Parts[:2]...)
	}
	if branches[0].Except {
		return allBut.With(list)
	}
	return list
}

func sourceRange(r port.AddrRange) report.Reason {
	if r.From == r.To {
		return oneAddr.At(port.Key{}, r.From)
	}
	for bits := range r.From.BitLen() {
		prefix := netip.PrefixFrom(r.From, bits)
		if prefix.Masked() == prefix && prefix.Contains(r.To) && !prefix.Contains(r.To.Next()) {
			return addrPrefix.At(port.Key{}, r.From).Count(bits)
		}
	}
	return addrRange.At(port.Key{}, r.From).At(port.Key{}, r.To)
}
