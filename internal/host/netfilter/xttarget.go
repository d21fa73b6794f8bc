//go:build linux

package netfilter

import "slices"

// harmlessTargets change nothing that bears on a packet's way.
var harmlessTargets = []string{
	"AUDIT", "CHECKSUM", "CLASSIFY", "CONNSECMARK", "DSCP", "ECN", "HL", "IDLETIMER", "LED", "LOG", "NFLOG", "RATEEST",
	"SECMARK", "SET", "TCPMSS", "TCPOPTSTRIP", "TEE", "TOS", "TRACE", "TTL",
}

func (r *rule) target(f Family, e extension) {
	switch name := string(e.name); {
	case slices.Contains(harmlessTargets, name):
	case name == "REJECT":
		r.add(verdict{kind: reject})
	case name == "MASQUERADE", name == "SNAT":
		r.add(translateSource{})
	case name == "DNAT", name == "REDIRECT":
		r.add(decodeNAT(f, e.data, name == "REDIRECT"))
	case name == "NOTRACK", name == "CT" && len(e.data) >= 2 && nativeUint16(e.data, 0)&3 != 0:
		r.add(untrack{})
	case name == "CT":
	case name == "MARK" && len(e.data) >= 8:
		r.add(setMark{target: mark, keep: allBut(e.data[4:8]), value: constant(e.data[:4])})
	case name == "CONNMARK" && len(e.data) >= 15:
		r.add(decodeConnMark(e))
	case name == "HMARK":
		r.add(setMark{target: mark, value: load(unknownField, 4)})
	default:
		r.add(verdict{kind: divert})
	}
}

func allBut(mask []byte) number { return numberOf(mask).xor(ones(32)) }

// decodeNAT reads a struct nf_nat_range, or for IPv4 the shorter one that came before it.
func decodeNAT(f Family, data []byte, redirect bool) operation {
	const hasAddr, hasPort, shiftsPorts = 1, 2, 1 << 5
	const size, oldSize = 40, 20
	addrSize := 16
	switch {
	case len(data) < oldSize, len(data) < size && f == IPv6:
		return verdict{kind: divert}
	case len(data) < size:
		data, addrSize = data[4:], 4
	}
	t, flags, ports := translate{redirect: redirect}, nativeUint32(data, 0), data[4+2*addrSize:]
	if flags&shiftsPorts != 0 {
		return verdict{kind: divert}
	}
	if flags&hasAddr != 0 && !redirect {
		t.addr, t.lastAddr = constant(data[4:][:f.size()]), constant(data[4+addrSize:][:f.size()])
	}
	if flags&hasPort != 0 {
		t.port, t.lastPort = constant(ports[:2]), constant(ports[2:4])
	}
	return t
}

func decodeConnMark(e extension) operation {
	const set, save = 0, 1
	value, connMask, packetMask, mode, shift := e.data[:4], e.data[4:8], e.data[8:12], e.data[12], byte(0)
	if e.revision >= 2 {
		shift, mode = e.data[13], e.data[14]
	}
	switch {
	case shift != 0:
		return setMark{target: mark, value: load(unknownField, 4)}
	case mode == set:
		return setMark{target: connMark, keep: allBut(connMask), value: constant(value)}
	case mode == save:
		return setMark{target: connMark, keep: allBut(connMask), value: load(mark, 4).masked(numberOf(packetMask), number{})}
	default:
		return restoreMark{setMark{target: mark, keep: allBut(packetMask), value: load(connMark, 4).masked(numberOf(connMask), number{})}}
	}
}

// restoreMark leaves the mark of a packet that has no connection as it is.
type restoreMark struct{ setMark }

func (r restoreMark) apply(f *frame, p *packets, rest []operation) bool {
	return p.tracking != isNew || r.setMark.apply(f, p, rest)
}
