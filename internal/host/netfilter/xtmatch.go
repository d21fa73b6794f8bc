//go:build linux

package netfilter

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// extension is a match or a target of iptables. iptables-legacy and iptables-nft use the same structs, whose offsets
// here are from linux/netfilter/xt_*.h.
type extension struct {
	name, data []byte
	revision   uint8
}

// xtMatch decodes one kind of match from at least so many bytes.
type xtMatch struct {
	size   int
	decode func(r *rule, f Family, e extension)
}

var xtMatches = map[string]xtMatch{
	"comment": {0, func(r *rule, _ Family, e extension) { r.comment = string(cString(e.data)) }},
	"tcp":     {12, tcpMatch},
	"udp":     {9, func(r *rule, _ Family, e extension) { r.addPorts(e.data, e.data[4:], e.data[8]) }},
	"sctp":    {292, sctpMatch}, "multiport": {48, multiportMatch}, "iprange": {65, rangeMatch},
	"addrtype": {8, addrTypeMatch}, "conntrack": {156, conntrackMatch}, "recent": {210, recentMatch},
	"state":    {4, func(r *rule, _ Family, e extension) { r.add(hasBits(connState, nativeUint32(e.data, 0), false)) }},
	"mark":     {9, func(r *rule, _ Family, e extension) { r.add(markTest(mark, e.data)) }},
	"connmark": {9, func(r *rule, _ Family, e extension) { r.add(isTracked, markTest(connMark, e.data)) }},
	"set":      {4, setMatch}, "physdev": {66, physdevMatch},
	"statistic": {0, func(r *rule, _ Family, _ extension) { r.add(byChance) }},
	// The packet is for this host, has a route back, and did not come through IPsec.
	"pkttype": {8, func(r *rule, _ Family, e extension) {
		r.add(always((nativeUint32(e.data, 0) == unix.PACKET_HOST) != (nativeUint32(e.data, 4) != 0)))
	}},
	"rpfilter": {1, func(r *rule, _ Family, e extension) { r.add(always(e.data[0]&8 == 0)) }},
	"policy":   {308, policyMatch},
	// It has no IPv6 extension header.
	"rt": {0, never}, "frag": {0, never}, "hbh": {0, never}, "dst": {0, never},
}

func never(r *rule, _ Family, _ extension) { r.add(always(false)) }

func (r *rule) match(f Family, e extension) {
	if m, known := xtMatches[string(e.name)]; known && len(e.data) >= m.size {
		m.decode(r, f, e)
	} else {
		r.add(undecided)
	}
}

func portSpan(data []byte) spans {
	return between(small(uint64(nativeUint16(data, 0))), small(uint64(nativeUint16(data, 2))))
}

// addPorts takes two ranges, and the bits that invert them.
func (r *rule) addPorts(source, destination []byte, inverted byte) {
	for i, t := range []test{{operand: load(sourcePort, 2), values: portSpan(source)}, {operand: load(destPort, 2), values: portSpan(destination)}} {
		if t.invert = inverted&(1<<i) != 0; t.invert || !t.values.covers(between(number{}, ones(16))) {
			r.add(t)
		}
	}
}

func tcpMatch(r *rule, _ Family, e extension) {
	option, mask, flags, inverted := e.data[8], e.data[9], e.data[10], e.data[11]
	r.addPorts(e.data, e.data[4:], inverted)
	if matches := (flagSYN&mask == flags) != (inverted&4 != 0); !matches {
		r.add(always(false))
	}
	if option != 0 {
		r.add(undecided)
	}
}

func sctpMatch(r *rule, _ Family, e extension) {
	const given, inverted, chunkTypes = 284, 288, 4
	for i, which := range []field{sourcePort, destPort} {
		if nativeUint32(e.data, given)&(1<<i) != 0 {
			r.add(test{operand: load(which, 2), values: portSpan(e.data[4-4*i:]), invert: nativeUint32(e.data, inverted)&(1<<i) != 0})
		}
	}
	if nativeUint32(e.data, given)&chunkTypes != 0 {
		r.add(undecided)
	}
}

func multiportMatch(r *rule, _ Family, e extension) {
	const list, isRange, inverted, maxPorts = 2, 32, 47, 15
	var ports []span
	at := func(i int) number { return small(uint64(nativeUint16(e.data, list+2*i))) }
	for i, count := 0, min(int(e.data[1]), maxPorts); i < count; i++ {
		s := span{at(i), at(i)}
		if e.data[isRange+i] != 0 && i+1 < count {
			i++
			s.to = at(i)
		}
		ports = append(ports, s)
	}
	source := test{operand: load(sourcePort, 2), values: spansOf(ports), invert: e.data[inverted] != 0}
	destination := source
	destination.field = destPort
	switch which := e.data[0]; {
	case which == 0:
		r.add(source)
	case which == 1:
		r.add(destination)
	case source.invert:
		r.add(destination, source)
	default:
		r.add(anyOf{destination, source})
	}
}

func rangeMatch(r *rule, f Family, e extension) {
	for i, which := range []field{sourceAddr, destAddr} {
		if flags := e.data[64] >> i; flags&1 != 0 {
			values := between(numberOf(e.data[32*i:][:f.size()]), numberOf(e.data[32*i+16:][:f.size()]))
			r.add(test{operand: load(which, f.size()), values: values, invert: flags&(1<<4) != 0})
		}
	}
}

func addrTypeMatch(r *rule, f Family, e extension) {
	const invertSource, invertDest, onLinkIn, onLinkOut = 1, 2, 4, 8
	source, dest, flags := nativeUint16(e.data, 0), nativeUint16(e.data, 2), nativeUint32(e.data, 4)
	if e.revision == 0 || flags&onLinkOut != 0 {
		r.add(undecided)
		return
	}
	if source != 0 {
		r.add(always(isOfType(f, source, unix.RTN_UNICAST) != (flags&invertSource != 0)))
	}
	if dest != 0 {
		var values []span
		for _, kind := range []uint32{unix.RTN_UNICAST, unix.RTN_LOCAL} {
			if isOfType(f, dest, kind) {
				values = append(values, span{hostOrder(kind), hostOrder(kind)})
			}
		}
		r.add(test{operand: load(either(flags&onLinkIn != 0, destTypeOnLink, destType), 4), values: spansOf(values), invert: flags&invertDest != 0})
	}
}

// isOfType is the match's rule. In IPv6 a local address is a unicast one too, and multicast and unspecified are
// each demanded, where IPv4 takes any of the types.
func isOfType(f Family, types uint16, kind uint32) bool {
	const ofRoute = 1<<unix.RTN_LOCAL | 1<<unix.RTN_ANYCAST | 1<<unix.RTN_UNREACHABLE
	if f == IPv4 {
		return types&(1<<kind) != 0
	}
	return types&(1<<unix.RTN_MULTICAST|1<<unix.RTN_UNSPEC) == 0 && (types&ofRoute == 0 || types&ofRoute&(1<<kind) != 0)
}

func hasBits(f field, bits uint32, invert bool) test {
	return equals(load(f, 4).masked(hostOrder(bits), number{}), number{}, !invert)
}

func markTest(f field, data []byte) test {
	return equals(load(f, 4).masked(numberOf(data[4:8]), number{}), numberOf(data[:4]), data[8] != 0)
}

// maskedTest compares the bits of a field that are in a mask.
func maskedTest(f field, value, mask []byte, invert bool) test {
	return equals(load(f, len(value)).masked(numberOf(mask), number{}), numberOf(value).and(numberOf(mask)), invert)
}

func conntrackMatch(r *rule, f Family, e extension) {
	const (
		state, byProtocol, firstAddr, status, expires, firstPort, direction = 0, 1, 2, 6, 7, 8, 12
		protocolAt, portsAt, flagsAt, invertedAt, stateAt, statusAt, highAt = 136, 138, 146, 148, 150, 152, 154
	)
	if e.revision < 3 || len(e.data) < highAt+8 {
		r.add(undecided)
		return
	}
	given := func(bit int) bool { return nativeUint16(e.data, flagsAt)&(1<<bit) != 0 }
	inverted := func(bit int) bool { return nativeUint16(e.data, invertedAt)&(1<<bit) != 0 }
	if given(state) {
		r.add(hasBits(xtState, uint32(nativeUint16(e.data, stateAt)), inverted(state)))
	} else {
		r.add(isTracked)
	}
	add := func(bit int, t test) {
		if t.ifTracked = true; given(bit) {
			r.add(t)
		}
	}
	add(byProtocol, equals(load(protocol, 1), small(uint64(nativeUint16(e.data, protocolAt))), inverted(byProtocol)))
	add(status, hasBits(connStatus, uint32(nativeUint16(e.data, statusAt)), inverted(status)))
	add(expires, undecided)
	add(direction, always(!inverted(direction)))
	for i, addr := range []field{sourceAddr, originalAddr, destAddr, sourceAddr} {
		add(firstAddr+i, maskedTest(addr, e.data[32*i:][:f.size()], e.data[32*i+16:][:f.size()], inverted(firstAddr+i)))
	}
	for i, number := range []field{sourcePort, originalPort, destPort, sourcePort} {
		from, to := nativeUint16(e.data, portsAt+2*i), nativeUint16(e.data, highAt+2*i)
		add(firstPort+i, test{operand: load(number, 2), values: between(small(uint64(from)), small(uint64(to))), invert: inverted(firstPort + i)})
	}
}

func recentMatch(r *rule, _ Family, e extension) {
	const records = 2
	switch inverted := e.data[9] != 0; {
	case e.data[8]&records != 0:
		r.add(always(!inverted))
	case bytes.HasPrefix(e.data[10:], []byte("KUBE-SEP-")):
		// A new client has no affinity yet.
		r.add(always(inverted))
	default:
		r.add(undecided)
	}
}

func setMatch(r *rule, _ Family, e extension) {
	// Later revisions can also compare the element's counters.
	options := e.data[min(len(e.data), 8):]
	if e.revision == 0 || e.revision >= 3 && bytes.Count(options, []byte{0}) != len(options) {
		r.add(undecided)
		return
	}
	r.add(ipsetLookup{index: binary.NativeEndian.Uint16(e.data), dimensions: e.data[2], sources: e.data[3], invert: e.data[3]&1 != 0})
}

// physdevMatch takes the packet to be routed, and to come from no bridge. It then matches if all that it asks is inverted.
func physdevMatch(r *rule, _ Family, e extension) {
	const bridged = 4
	inverted, asked := e.data[64], e.data[65]
	if asked&bridged != 0 && inverted&bridged == 0 || asked == bridged {
		r.add(always(asked&^inverted == 0))
	} else {
		r.add(undecided)
	}
}

func policyMatch(r *rule, _ Family, e extension) {
	const flagsAt, in, none = 304, 1, 4
	if flags := nativeUint16(e.data, flagsAt); flags&in != 0 {
		r.add(always(flags&none != 0))
	} else {
		r.add(undecided)
	}
}
