//go:build linux

package rulesets

import (
	"fmt"
	"strconv"
)

const intervals = "; flags interval"

func (r *nftRule) write(depth int, allowList bool) string {
	transport := ""
	if r.hasTransport(r.nat) {
		r.protocol = r.dice.protocol()
		transport = r.transportMatch()
	} else if r.chance(20) {
		transport = r.anyTransportMatch()
	}
	matches := r.matches(r.matchCount(transport != ""))
	if r.chance(50) {
		transport, matches = matches, transport
	}
	return words(transport, matches, r.maybe(25, "counter"), r.maybe(5, `log prefix "seen: "`),
		r.action(depth, allowList), r.maybe(15, `comment "managed by ansible"`))
}

func (r *nftRule) not() string { return r.maybe(20, "!=") }

// field is a part of the IP header.
func (r *nftRule) field(name string) string { return r.f.nft + " " + name }

func (r *nftRule) transportMatch() string {
	d, dport := r.dice, r.protocol+" dport"
	protocolField := "ip protocol"
	if r.f == ipv6 {
		protocolField = "ip6 nexthdr"
	}
	return r.draw(1,
		r.oneOf(10, "meta l4proto "+r.protocol, protocolField+" "+r.protocol),
		option{40, func() string { return words(dport, r.not(), r.port()) }},
		option{10, func() string { return words(dport, r.not(), r.portRange("-")) }},
		option{4, func() string { return words(dport, pick(d, "<", "<=", ">", ">="), r.port()) }},
		option{14, func() string { return words(dport, r.not(), r.set("inet_service", r.port)) }},
		option{8, func() string {
			element := func() string { return pick(d, r.port(), r.portRange("-")) }
			return words(dport, r.not(), r.set("inet_service"+intervals+"; auto-merge", element))
		}},
		option{6, func() string {
			element := func() string { return r.destinationAddr(r.f) + " . " + r.port() }
			return words(r.field("daddr ."), dport, r.not(), r.set(r.f.addrType()+" . inet_service", element))
		}},
		option{5, func() string {
			element := func() string { return pick(d, r.f.apart()...) + " . " + pick(d, "22", "53-443", "8000-9000") }
			return words(r.field("saddr ."), dport, r.not(), r.set(r.f.addrType()+" . inet_service"+intervals, element))
		}},
		option{3, func() string { return words(r.protocol, "sport", r.not(), pick(d, "53", "1-1023", "1024-65535")) }},
		option{when(r.hook != ingress, 4), func() string {
			return words("meta l4proto", r.protocol, "ct original proto-dst", r.not(), r.port())
		}},
		option{when(r.protocol == "tcp", 14), func() string {
			return words(r.maybe(50, dport+" "+r.port()), "tcp flags", pick(d, "syn", "ack", "== syn", "!= syn",
				"& (fin|syn|rst|ack) == syn", "& (fin|syn|rst|ack) != syn", "& (syn|ack) == syn|ack", "& (fin|rst) == 0"))
		}},
	)
}

func (r *nftRule) anyTransportMatch() string {
	return r.draw(1,
		r.oneOf(3, "meta l4proto != tcp", "meta l4proto != udp", "meta l4proto sctp", "meta l4proto { icmp, ipv6-icmp }"),
		option{4, func() string { return words("meta l4proto { tcp, udp } th dport", r.not(), r.port()) }},
		option{3, func() string {
			element := func() string { return r.dice.protocol() + " . " + r.port() }
			return words("meta l4proto . th dport", r.not(), r.set("inet_proto . inet_service", element))
		}},
	)
}

func (r *nftRule) matches(count int) string {
	d, f := r.dice, r.f
	tracked := r.hook != ingress
	return r.draw(count,
		option{44, func() string { return r.addrMatch("saddr", r.sourceAddr, r.sourcePrefix) }},
		option{34, func() string { return r.addrMatch("daddr", r.destinationAddr, r.destinationPrefix) }},
		option{when(r.hook.hasInLink(), 24) + when(r.hook == postrouting, 6), func() string {
			return r.linkMatch("iif", r.inLink)
		}},
		option{when(r.hook.hasOutLink(), 30), func() string { return r.linkMatch("oif", r.outLink) }},
		option{when(tracked, 16), func() string {
			return words(pick(d, "fib daddr type", "fib daddr type", "fib saddr type"), r.not(),
				pick(d, "local", "local", "unicast", "{ local, broadcast, multicast }"))
		}},
		r.oneOf(when(r.hook == prerouting, 6), "fib saddr . iif oif missing", "fib saddr oif exists",
			"fib saddr . mark . iif oif 0", "fib daddr . iif type != local", "fib daddr . iif type local"),
		option{when(tracked, 30), r.conntrackMatch},
		option{22, func() string { return r.markMatch("meta mark") }},
		option{when(tracked, 8), func() string { return r.markMatch("ct mark") }},
		r.oneOf(when(r.only == nil && tracked, 5), "meta nfproto "+f.nfproto()),
		r.oneOf(2, "meta protocol "+f.nft, "meta pkttype host", "meta pkttype { broadcast, multicast }"),
		option{6, r.unpredictableMatch},
	)
}

func (r *nftRule) addrMatch(field string, addr, prefix func(*family) string) string {
	f := r.f
	return words(r.field(field), r.not(), r.draw(1,
		option{10, func() string { return prefix(f) }},
		option{2, func() string { return r.addrRange(addr(f)) }},
		option{3, func() string { return r.set(f.addrType(), func() string { return addr(f) }) }},
		option{4, func() string {
			element := func() string { return pick(r.dice, prefix(f), prefix(f), r.addrRange(addr(f))) }
			return r.set(f.addrType()+intervals+"; auto-merge", element)
		}},
	))
}

// linkMatch takes "iif" or "oif".
func (r *nftRule) linkMatch(key string, link func(wildcard string) string) string {
	return r.draw(1,
		option{6, func() string { return words(key+"name", r.not(), strconv.Quote(link("*"))) }},
		option{2, func() string { return words(key, r.not(), pick(r.dice, uplink, uplink, "lo", podLinks[0])) }},
		option{2, func() string {
			return words(key+"name", r.not(), r.set("ifname", func() string { return strconv.Quote(link("")) }))
		}},
	)
}

func (r *nftRule) conntrackMatch() string {
	d := r.dice
	return r.draw(1,
		r.oneOf(10, "ct state new", "ct state new", "ct state != new", "ct state { new, untracked }", "ct state untracked",
			"ct state established,related", "ct state invalid", "ct state new,established", "ct state != { invalid, new }"),
		r.oneOf(6, "ct status dnat", "ct status dnat", "ct status & dnat == 0", "ct status snat", "ct status confirmed",
			"ct status != dnat"),
		option{3, func() string { return words("ct original", r.field("daddr"), r.not(), r.destinationPrefix(r.f)) }},
		option{1, func() string { return words("ct original", r.field("saddr"), r.not(), r.sourcePrefix(r.f)) }},
		option{1, func() string { return words("ct reply", r.field("saddr"), r.not(), r.destinationAddr(r.f)) }},
		option{1, func() string { return "ct direction " + pick(d, "original", "reply") }},
	)
}

func (r *nftRule) markMatch(key string) string {
	mark := r.mark()
	return words(key, pick(r.dice, mark, "!= "+mark, "& "+mark+" == "+mark, "& "+mark+" != 0", "& "+mark+" == 0",
		"{ 0x1, 0x2 }"))
}

// unpredictableMatch depends on chance, on time or on what only the sender knows.
func (r *nftRule) unpredictableMatch() string {
	return r.draw(1,
		r.oneOf(3, "limit rate 1/hour burst 2 packets", "limit rate over 1000/second burst 1000 packets"),
		r.oneOf(2, "numgen random mod 2 0", "numgen inc mod 2 1"),
		r.oneOf(when(r.f == ipv4, 1), "ip ttl < 5", "ip ttl > 10"),
		r.oneOf(when(r.f == ipv6, 1), "ip6 hoplimit 255", "ip6 hoplimit > 10"),
		r.oneOf(1, "meta length < 65", "meta length > 1000"),
		r.oneOf(when(r.hook.hasInLink(), 1), "ether saddr "+peerMAC, "ether saddr != "+peerMAC),
	)
}

func (r *nftRule) action(depth int, allowList bool) string {
	d := r.dice
	firewall := r.hook == input || r.hook == forward
	early := r.hook == prerouting && !r.nat
	return r.draw(1,
		r.oneOf(8+when(firewall, 12)+when(allowList, 90), "accept"),
		r.oneOf(2+when(!r.nat, 6)+when(firewall, 8)+when(!r.nat && r.blunt, 40), "drop"),
		r.oneOf(when(firewall, 8)+when(early, 1), "reject"),
		r.oneOf(when(firewall && r.protocol == "tcp", 4), "reject with tcp reset"),
		r.oneOf(3+when(depth > 0, 8), "return"),
		r.oneOf(4, "counter", "continue"),
		option{when(depth < maxDepth, 16-4*depth), func() string { return r.jump(depth, allowList) }},
		option{when(depth < maxDepth, 7), func() string { return r.verdictMap(depth, allowList) }},
		r.oneOf(when(early || r.hook == ingress, 10), "notrack"),
		option{5 + when(early, 20), func() string {
			mark := r.mark()
			return words("meta mark set", pick(d, mark, mark, "meta mark | "+mark, "meta mark ^ "+mark,
				fmt.Sprintf("meta mark & %#x", ^r.markBits())), r.maybe(15, "accept"))
		}},
		option{when(r.hook != ingress, 3) + when(early, 10), func() string {
			return pick(d, "ct mark set "+r.mark(), "ct mark set ct mark | "+r.mark(), "ct mark set meta mark",
				"meta mark set ct mark")
		}},
		option{when(r.nat && r.hook != postrouting, 90), r.dnat},
		r.oneOf(when(r.nat && r.hook == postrouting, 50), "masquerade", words("snat", r.natFamily(), "to", r.f.node[0])),
	)
}

func (r *nftRule) jump(depth int, allowList bool) string {
	return pick(r.dice, "jump ", "jump ", "goto ") + r.userChain(r.chainKind, depth+1, allowList)
}

func (r *nftRule) verdictMap(depth int, allowList bool) string {
	d := r.dice
	verdict := func() string {
		if r.chance(25) {
			return r.jump(depth+1, allowList)
		}
		return pick(d, "accept", "accept", "drop", "return", "continue")
	}
	vmap := func(selector, keyType, flags string, key func() string) string {
		return selector + " vmap " + r.mapOf(keyType+" : verdict"+flags, key, verdict)
	}
	return r.draw(1,
		option{when(r.protocol != "", 6), func() string { return vmap(r.protocol+" dport", "inet_service", "", r.port) }},
		option{when(r.protocol != "", 1), func() string {
			return vmap(r.protocol+" dport", "inet_service", "", func() string { return pick(d, r.port(), "*") })
		}},
		option{3, func() string {
			return vmap(r.field("saddr"), r.f.addrType(), intervals, func() string { return pick(d, r.f.apart()...) })
		}},
		option{when(r.hook.hasInLink(), 2), func() string {
			return vmap("iifname", "ifname", "", func() string { return strconv.Quote(r.inLink("")) })
		}},
		option{3, func() string {
			key := func() string { return r.destinationAddr(r.f) + " . " + d.protocol() + " . " + r.port() }
			return vmap(r.field("daddr . meta l4proto . th dport"), r.f.addrType()+" . inet_proto . inet_service", "", key)
		}},
	)
}

// natFamily is what NAT to an address needs in an inet table.
func (r *nftRule) natFamily() string {
	if r.only == nil {
		return r.f.nft
	}
	return ""
}

func (r *nftRule) dnat() string {
	f, hasPort := r.f, r.protocol != ""
	to, dport := words("dnat", r.natFamily(), "to"), r.protocol+" dport"
	addr := func() string { return r.targetAddr(f) }
	return r.draw(1,
		option{when(hasPort, 50), func() string { return words(to, r.target(f)) }},
		option{10, func() string { return words(to, addr()) }},
		option{when(hasPort && r.only != nil, 8), func() string { return "dnat to :" + r.targetPort() }},
		option{when(hasPort, 20), func() string { return "redirect to :" + r.targetPort() }},
		r.oneOf(3, "redirect"),
		r.oneOf(when(hasPort, 1), "redirect to :8000-9000"),
		option{when(hasPort, 4), func() string {
			return words("redirect to :", dport, "map", r.mapOf("inet_service : inet_service", r.port, r.targetPort))
		}},
		option{when(hasPort, 6), func() string {
			return words(to, dport, "map", r.mapOf("inet_service : "+f.addrType(), r.port, addr))
		}},
		option{when(hasPort, 10), func() string {
			target := func() string { return addr() + " . " + r.targetPort() }
			declaration := "inet_service : " + f.addrType() + " . inet_service"
			return words("dnat", f.nft, "addr . port to", dport, "map", r.mapOf(declaration, r.port, target))
		}},
		option{3, func() string {
			key := func() string { return pick(r.dice, f.apart()...) }
			return words(to, r.field("saddr map"), r.mapOf(f.addrType()+" : "+f.addrType()+intervals, key, addr))
		}},
		r.oneOf(1, fmt.Sprintf("%s numgen random mod 2 map { 0 : %s, 1 : %s }", to, f.pods[0], f.pods[1])),
	)
}
