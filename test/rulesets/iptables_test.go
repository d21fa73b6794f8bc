//go:build linux

package rulesets

import (
	"fmt"
	"slices"
	"strings"
)

// hook is where a base chain is, by its name in nftables.
type hook string

const (
	ingress     hook = "ingress"
	prerouting  hook = "prerouting"
	input       hook = "input"
	forward     hook = "forward"
	output      hook = "output"
	postrouting hook = "postrouting"
)

func (h hook) hasInLink() bool  { return h != output && h != postrouting }
func (h hook) hasOutLink() bool { return h == forward || !h.hasInLink() }
func (h hook) upper() string    { return strings.ToUpper(string(h)) }

// maxDepth is the limit on jumps within jumps.
const maxDepth = 3

// builtIn is a chain that iptables always has, with the chance that it gets rules and that its policy is DROP.
type builtIn struct {
	hook        hook
	used, drops int
}

var iptablesTables = []struct {
	name   string
	chains []builtIn
}{
	{"raw", []builtIn{{prerouting, 30, 2}, {output, 5, 2}}},
	{"mangle", []builtIn{{prerouting, 45, 2}, {input, 15, 2}, {forward, 15, 2}, {output, 5, 2}, {postrouting, 15, 2}}},
	{"nat", []builtIn{{prerouting, 85, 0}, {input, 4, 0}, {output, 10, 0}, {postrouting, 30, 0}}},
	{"filter", []builtIn{{input, 80, 25}, {forward, 75, 25}, {output, 10, 10}}},
	{"security", []builtIn{{input, 4, 0}, {forward, 4, 0}, {output, 0, 0}}},
}

// iptablesWriter writes one table.
type iptablesWriter struct {
	*dice
	f             *family
	sets          *ipsets
	table         string
	chains, rules []string
	// finished are the user chains to which a rule can jump with no loop.
	finished map[hook][]string
}

// iptablesScript names every table, so that it replaces all rules of the family. Each built-in chain's chances are
// divided by thinning.
func iptablesScript(d *dice, f *family, sets *ipsets, thinning int) (lines []string) {
	tool := pickTool(d, f, iptablesTools)
	for _, table := range iptablesTables {
		w := &iptablesWriter{dice: d, f: f, sets: sets, table: table.name, finished: map[hook][]string{}}
		for _, chain := range table.chains {
			policy := "ACCEPT"
			if d.chance(chain.used / thinning) {
				if d.chance(chain.drops) {
					policy = "DROP"
				}
				w.fill(chain.hook.upper(), chain.hook, 0, policy == "DROP")
			}
			w.chains = append(w.chains, fmt.Sprintf(":%s %s [0:0]", chain.hook.upper(), policy))
		}
		w.addTool(tool)
		lines = slices.Concat(lines, []string{"*" + table.name}, w.chains, w.rules, []string{"COMMIT"})
	}
	return lines
}

// addTool puts a tool's rules for this table before or after the others.
func (w *iptablesWriter) addTool(tool []string) {
	var rules []string
	for _, line := range tool {
		switch table, text, _ := strings.Cut(line, " "); {
		case table != w.table:
		case strings.HasPrefix(text, ":"):
			for _, name := range strings.Fields(text) {
				w.chains = append(w.chains, name+" - [0:0]")
			}
		default:
			rules = append(rules, text)
		}
	}
	w.rules = slices.Insert(w.rules, pick(w.dice, 0, len(w.rules)), rules...)
}

// fill writes a chain's rules. Most of them accept where the chain is an allow list.
func (w *iptablesWriter) fill(chain string, h hook, depth int, allowList bool) {
	add := func(rule string) { w.rules = append(w.rules, "-A "+chain+" "+rule) }
	if w.table == "filter" && depth == 0 && w.chance(50) {
		add(pick(w.dice, "-m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT", "-m conntrack --ctstate INVALID -j DROP",
			"-m state --state RELATED,ESTABLISHED -j ACCEPT"))
	}
	catchAll := w.table == "filter" && w.chance(12)
	for range w.ruleCount(when(allowList || catchAll || w.table == "nat" && h == prerouting, 2)) {
		add(w.rule(h, depth, allowList || catchAll))
	}
	if catchAll {
		add(pick(w.dice, "-j DROP", "-j REJECT"))
	}
}

func (w *iptablesWriter) rule(h hook, depth int, allowList bool) string {
	protocol, transport := "", ""
	if w.hasTransport(w.table == "nat") {
		protocol = w.protocol()
		transport = words("-p", protocol, w.transportMatch(protocol))
	} else if w.chance(12) {
		transport = pick(w.dice, "! -p tcp", "! -p udp", "-p sctp", "-p icmp", "! -p icmp")
	}
	matches := w.matches(h, w.matchCount(transport != ""))
	comment := w.maybe(15, `-m comment --comment "managed by ansible"`)
	return words(transport, matches, comment, w.action(h, protocol, depth, allowList))
}

func (w *iptablesWriter) not() string { return w.maybe(20, "!") }

func (w *iptablesWriter) transportMatch(protocol string) string {
	own := "-m " + protocol
	return w.draw(1,
		w.oneOf(12, ""),
		option{45, func() string { return words(own, w.not(), "--dport", w.port()) }},
		option{15, func() string { return words(own, w.not(), "--dport", w.portRange(":")) }},
		option{18, func() string {
			list := strings.Join(w.several(w.port), ",") + w.maybe(30, ","+w.portRange(":"))
			return words("-m multiport", w.not(), pick(w.dice, "--dports", "--dports", "--dports", "--ports"), list)
		}},
		option{3, func() string { return words(own, w.not(), "--sport", pick(w.dice, "53", "1:1023", "1024:65535")) }},
		option{when(protocol == "tcp", 15), func() string {
			flags := pick(w.dice, "--syn", "--syn", "--tcp-flags SYN,ACK SYN,ACK", "--tcp-flags ALL NONE",
				"--tcp-flags SYN,RST SYN", "--tcp-flags FIN,SYN FIN,SYN", "--tcp-flags ALL SYN")
			return words(own, w.maybe(50, "--dport "+w.port()), w.not(), flags)
		}},
	)
}

func (w *iptablesWriter) matches(h hook, count int) string {
	d, f := w.dice, w.f
	return w.draw(count,
		option{40, func() string { return words(w.not(), "-s", w.sourcePrefix(f)) }},
		option{30, func() string { return words(w.not(), "-d", w.destinationPrefix(f)) }},
		option{when(h.hasInLink(), 24), func() string { return words(w.not(), "-i", w.inLink("+")) }},
		option{when(h.hasOutLink(), 30), func() string { return words(w.not(), "-o", w.outLink("+")) }},
		option{6, func() string { return words("-m iprange", w.not(), "--src-range", w.addrRange(w.sourceAddr(f))) }},
		option{6, func() string { return words("-m iprange", w.not(), "--dst-range", w.addrRange(w.destinationAddr(f))) }},
		option{16, func() string {
			kind := pick(d, "--dst-type LOCAL", "--dst-type LOCAL", "--dst-type LOCAL", "--src-type LOCAL",
				"--dst-type UNICAST", "--src-type UNICAST", "--dst-type MULTICAST")
			return words("-m addrtype", w.not(), kind, w.maybe(when(h.hasInLink(), 15), "--limit-iface-in"))
		}},
		option{30, w.conntrackMatch},
		option{22, func() string { return words("-m mark", w.not(), "--mark", w.maskedMark()) }},
		option{8, func() string { return words("-m connmark", w.not(), "--mark", w.maskedMark()) }},
		option{12, func() string { return words("-m set", w.not(), "--match-set", w.sets.match(d, f)) }},
		option{2, func() string { return words("-m pkttype", w.not(), "--pkt-type", pick(d, "unicast", "broadcast")) }},
		option{when(h == prerouting && w.table != "nat", 4), func() string {
			return words("-m rpfilter", w.maybe(30, "--loose"), w.maybe(70, "--invert"))
		}},
		w.oneOf(when(h == forward, 2), "-m physdev --physdev-is-bridged", "-m physdev ! --physdev-is-bridged"),
		w.oneOf(when(h.hasInLink(), 1), "-m policy --dir in --pol ipsec", "-m policy --dir in --pol none"),
		option{6, func() string { return w.unpredictableMatch(h) }},
	)
}

func (w *iptablesWriter) maskedMark() string {
	mark := w.mark()
	return pick(w.dice, mark, mark+"/"+mark, mark+"/"+mark, "0x0/"+mark, mark+"/0xff")
}

func (w *iptablesWriter) conntrackMatch() string {
	d := w.dice
	if w.chance(15) {
		return words("-m state", w.not(), "--state", pick(d, "NEW", "NEW,ESTABLISHED", "INVALID", "UNTRACKED"))
	}
	states := []string{"NEW", "NEW", "NEW,UNTRACKED", "RELATED,ESTABLISHED", "INVALID", "UNTRACKED", "DNAT", "DNAT",
		"RELATED,ESTABLISHED,DNAT", "SNAT"}
	return "-m conntrack " + w.draw(pick(d, 1, 1, 1, 2),
		option{12, func() string { return words(w.not(), "--ctstate", pick(d, states...)) }},
		option{3, func() string { return words(w.not(), "--ctorigdstport", pick(d, w.port(), w.portRange(":"))) }},
		option{3, func() string { return words(w.not(), "--ctorigdst", w.destinationPrefix(w.f)) }},
		option{1, func() string { return words(w.not(), "--ctorigsrc", w.sourcePrefix(w.f)) }},
		option{1, func() string { return words(w.not(), "--ctreplsrc", w.destinationPrefix(w.f)) }},
		option{1, func() string { return words(w.not(), "--ctproto", w.protocol()) }},
		option{1, func() string { return words(w.not(), "--ctstatus", pick(d, "CONFIRMED", "SEEN_REPLY", "ASSURED")) }},
		w.oneOf(1, "--ctdir ORIGINAL", "--ctdir REPLY"),
	)
}

// unpredictableMatch depends on chance, on time or on what only the sender knows.
func (w *iptablesWriter) unpredictableMatch(h hook) string {
	return w.draw(1,
		w.oneOf(3, "-m limit --limit 1/hour --limit-burst 2", "-m limit --limit 1000/second --limit-burst 1000"),
		w.oneOf(2, "-m statistic --mode random --probability 0.5", "-m statistic --mode nth --every 2 --packet 0"),
		w.oneOf(when(w.f == ipv4, 1), "-m ttl --ttl-lt 5", "-m ttl --ttl-gt 10"),
		w.oneOf(when(w.f == ipv6, 1), "-m hl --hl-eq 255", "-m hl --hl-gt 10"),
		w.oneOf(1, "-m length --length 0:64", "-m length --length 1000:65535"),
		w.oneOf(1, "-m recent --set --name ssh", "-m recent --update --seconds 60 --hitcount 4 --name ssh"),
		w.oneOf(1, "-m u32 --u32 0x0>>0x1c=0x4"),
		w.oneOf(when(h.hasInLink(), 1), "-m mac --mac-source "+peerMAC, "-m mac ! --mac-source "+peerMAC),
	)
}

func (w *iptablesWriter) action(h hook, protocol string, depth int, allowList bool) string {
	d := w.dice
	nat, filter, mangle := w.table == "nat", w.table == "filter", w.table == "mangle"
	dnat := nat && (h == prerouting || h == output)
	return w.draw(1,
		w.oneOf(8+when(filter, 12)+when(allowList, 90), "-j ACCEPT"),
		w.oneOf(when(!nat, 8)+when(filter, 8)+when(!nat && w.blunt, 25), "-j DROP"),
		w.oneOf(when(filter, 8), "-j REJECT"),
		w.oneOf(when(filter && protocol == "tcp", 4), "-j REJECT --reject-with tcp-reset"),
		w.oneOf(3+when(depth > 0, 8), "-j RETURN"),
		w.oneOf(6, "", `-j LOG --log-prefix "seen: "`, "-j NFLOG --nflog-group 5"),
		option{when(depth < maxDepth, 18-4*depth), func() string {
			return pick(d, "-j ", "-j ", "-g ") + w.userChain(h, depth+1, allowList)
		}},
		w.oneOf(when(w.table == "raw", 20), "-j NOTRACK", "-j CT --notrack"),
		option{4 + when(mangle, 30), func() string {
			return "-j MARK " + pick(d, "--set-mark "+w.mark(), "--set-xmark "+w.maskedMark(), "--or-mark "+w.mark(),
				"--xor-mark "+w.mark(), "--and-mark "+w.mark())
		}},
		option{2 + when(mangle, 16), func() string {
			return "-j CONNMARK " + pick(d, "--set-mark "+w.mark(), "--set-xmark "+w.maskedMark(), "--save-mark",
				"--restore-mark", "--restore-mark --nfmask 0xff --ctmask 0xff", "--save-mark --nfmask 0x1 --ctmask 0x1")
		}},
		w.oneOf(when(mangle, 2), "-j DSCP --set-dscp 10"),
		option{when(dnat && protocol != "", 70), func() string { return "-j DNAT --to-destination " + w.target(w.f) }},
		option{when(dnat && protocol != "", 6), func() string { return "-j DNAT --to-destination :" + w.targetPort() }},
		option{when(dnat, 12), func() string { return "-j DNAT --to-destination " + w.targetAddr(w.f) }},
		option{when(dnat && protocol != "", 30), func() string { return "-j REDIRECT --to-ports " + w.targetPort() }},
		w.oneOf(when(dnat, 4), "-j REDIRECT"),
		w.oneOf(when(dnat && protocol != "", 1), "-j REDIRECT --to-ports 8000-9000"),
		w.oneOf(when(nat && h == postrouting, 50), "-j MASQUERADE", "-j SNAT --to-source "+w.f.node[0]),
	)
}

func (w *iptablesWriter) userChain(h hook, depth int, allowList bool) string {
	if len(w.finished[h]) > 0 && w.chance(30) {
		return pick(w.dice, w.finished[h]...)
	}
	name := w.unique(pick(w.dice, "CUSTOM-", "f2b-sshd-", "allow_"))
	w.chains = append(w.chains, ":"+name+" - [0:0]")
	w.fill(name, h, depth, allowList)
	w.finished[h] = append(w.finished[h], name)
	return name
}
