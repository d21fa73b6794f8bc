//go:build linux

package rulesets

import (
	"fmt"
	"slices"
	"strings"
)

// nftWriter writes one table.
type nftWriter struct {
	*dice
	// table is the family and the name. only is nil in the families inet and netdev.
	table string
	only  *family
	// shared means that iptables has rules on the node too.
	shared   bool
	lines    []string
	finished map[chainKind][]string
}

// chainKind is what limits the rules of a base chain, and of the chains that it jumps to.
type chainKind struct {
	hook hook
	nat  bool
}

// nftRule is what the parts of one rule must agree on.
type nftRule struct {
	*nftWriter
	chainKind
	f *family
	// protocol is empty unless the rule matches just one.
	protocol string
}

// nftScript replaces all of nftables' rules, those of iptables-nft too.
func nftScript(d *dice, f *family, shared bool) []string {
	lines := []string{"flush ruleset"}
	tool := pickTool(d, f, nftTools)
	tables := pick(d, 1, 2, 2, 3)
	var taken []string
	for range tables {
		w := &nftWriter{dice: d, only: pick(d, nil, f), shared: shared, finished: map[chainKind][]string{}}
		name := pick(d, "filter", "nat", "mangle", "main", "my_table")
		if shared || slices.Contains(taken, name) {
			name = d.unique(name)
		}
		taken = append(taken, name)
		w.table = "inet " + name
		if w.only != nil {
			w.only = pick(d, f, f, f, d.family())
			w.table = w.only.nft + " " + name
		}
		kinds := []chainKind{
			{prerouting, true}, {prerouting, true}, {prerouting, true}, {prerouting, true}, {prerouting, false},
			{prerouting, false}, {prerouting, false}, {input, false}, {input, false}, {input, false}, {forward, false},
			{forward, false}, {forward, false}, {postrouting, false}, {postrouting, true}, {output, d.chance(50)},
		}
		lines = append(lines, w.write(1+d.IntN(9/tables), kinds...)...)
	}
	if d.chance(12) {
		w := &nftWriter{dice: d, table: pick(d, "netdev edge", "netdev edge", "inet edge"), finished: map[chainKind][]string{}}
		lines = append(lines, w.write(pick(d, 1, 1, 2), chainKind{hook: ingress})...)
	}
	return append(lines, tool...)
}

func (w *nftWriter) write(baseChains int, kinds ...chainKind) []string {
	w.add("table", w.maybe(6, "{ flags dormant; }"))
	for range baseChains {
		w.baseChain(pick(w.dice, kinds...))
	}
	return w.lines
}

func (w *nftWriter) add(object string, parts ...string) {
	w.lines = append(w.lines, words("add", object, w.table, words(parts...)))
}

func (w *nftWriter) baseChain(kind chainKind) {
	name := w.unique(pick(w.dice, string(kind.hook), kind.hook.upper(), "base"))
	chainType, policy, device := "filter", "accept", ""
	if kind.nat {
		chainType = "nat"
	}
	if w.chance(2 + when(kind.hook == input || kind.hook == forward, 20)) {
		policy = "drop"
	}
	if kind.hook == ingress {
		device = "device " + pick(w.dice, uplink, uplink, uplink, podLinks[0])
	}
	w.add("chain", name, "{ type", chainType, "hook", string(kind.hook), device,
		fmt.Sprintf("priority %d; policy %s; }", w.priority(kind), policy))
	w.fill(name, kind, 0, policy == "drop")
}

func (w *nftWriter) priority(kind chainKind) int {
	var priority int
	switch {
	case kind.nat && kind.hook == postrouting:
		priority = pick(w.dice, 100, 100, 100, 110, 90, 0)
	case kind.nat:
		priority = pick(w.dice, -100, -100, -100, -110, -90, -199, 0, 10)
	case kind.hook == prerouting:
		priority = pick(w.dice, -400, -300, -300, -300, -250, -200, -175, -150, -150, -150, -110, -100, -90, 0, 0, 10)
	default:
		priority = pick(w.dice, -150, -10, -1, 0, 0, 0, 0, 10, 50, 100, 200)
	}
	if kind.nat && w.shared && (priority == -100 || priority == 100) {
		// Nothing shows which of two backends registered its NAT chain first.
		priority += pick(w.dice, -1, 1)
	}
	return priority
}

// fill writes a chain's rules. Most of them accept where the chain is an allow list.
func (w *nftWriter) fill(chain string, kind chainKind, depth int, allowList bool) {
	firewall := kind.hook == input || kind.hook == forward
	if firewall && depth == 0 && w.chance(50) {
		w.add("rule", chain, pick(w.dice, "ct state established,related accept", "ct state invalid drop",
			"ct state vmap { established : accept, related : accept, invalid : drop }", "iif lo accept"))
	}
	catchAll := firewall && w.chance(10)
	for range w.ruleCount(when(allowList || catchAll || kind == chainKind{prerouting, true}, 2)) {
		r := &nftRule{nftWriter: w, chainKind: kind, f: w.only}
		if r.f == nil {
			r.f = w.family()
		}
		w.add("rule", chain, r.write(depth, allowList || catchAll))
	}
	if catchAll {
		w.add("rule", chain, pick(w.dice, "drop", "reject", "counter drop"))
	}
}

func (w *nftWriter) userChain(kind chainKind, depth int, allowList bool) string {
	if len(w.finished[kind]) > 0 && w.chance(30) {
		return pick(w.dice, w.finished[kind]...)
	}
	name := w.unique(pick(w.dice, "zone_", "allow-", "Custom"))
	w.add("chain", name)
	w.fill(name, kind, depth, allowList)
	w.finished[kind] = append(w.finished[kind], name)
	return name
}

func braces(elements []string) string { return "{ " + strings.Join(elements, ", ") + " }" }

// set is an anonymous set, or the name of a new one. A declaration is the type, with any flags.
func (w *nftWriter) set(declaration string, element func() string) string {
	return w.collection("set", declaration, w.several(element))
}

// mapOf is like set, for a map.
func (w *nftWriter) mapOf(declaration string, key, value func() string) string {
	elements := w.several(key)
	for i := range elements {
		elements[i] += " : " + value()
	}
	return w.collection("map", declaration, elements)
}

func (w *nftWriter) collection(object, declaration string, elements []string) string {
	if w.chance(55) {
		return braces(elements)
	}
	name := w.unique(object)
	w.add(object, name, "{ type", declaration+"; }")
	if w.chance(92) {
		w.add("element", name, braces(elements))
	}
	return "@" + name
}

// apart gives prefixes that do not overlap, as the keys of a map and the intervals of a concatenation must not.
func (f *family) apart() []string {
	if f == ipv4 {
		return []string{"192.0.2.0/24", "198.51.100.0/25", "198.51.100.128-198.51.100.200", "10.0.0.0/8"}
	}
	return []string{"2001:db8::/64", "2001:db8:1::/97", "2001:db8:1::8000:0-2001:db8:1::8000:1", "fd00::/8"}
}

func (f *family) addrType() string {
	if f == ipv4 {
		return "ipv4_addr"
	}
	return "ipv6_addr"
}

func (f *family) nfproto() string { return strings.TrimSuffix(f.addrType(), "_addr") }
