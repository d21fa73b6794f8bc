//go:build linux

package netfilter

import "golang.org/x/sys/unix"

// headerField is where a field lies in the network or the transport header.
type headerField struct {
	base, offset uint32
	size         int
	field        field
}

var transportFields = []headerField{
	{unix.NFT_PAYLOAD_TRANSPORT_HEADER, 0, 2, sourcePort}, {unix.NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2, destPort},
	{unix.NFT_PAYLOAD_TRANSPORT_HEADER, 13, 1, tcpFlags}, {unix.NFT_PAYLOAD_LL_HEADER, 12, 2, etherType},
}

var headerFields = map[Family][]headerField{
	IPv4: append([]headerField{
		// The first packet is no fragment.
		{unix.NFT_PAYLOAD_NETWORK_HEADER, 6, 2, zero}, {unix.NFT_PAYLOAD_NETWORK_HEADER, 9, 1, protocol},
		{unix.NFT_PAYLOAD_NETWORK_HEADER, 12, 4, sourceAddr}, {unix.NFT_PAYLOAD_NETWORK_HEADER, 16, 4, destAddr},
	}, transportFields...),
	IPv6: append([]headerField{
		{unix.NFT_PAYLOAD_NETWORK_HEADER, 6, 1, protocol},
		{unix.NFT_PAYLOAD_NETWORK_HEADER, 8, 16, sourceAddr}, {unix.NFT_PAYLOAD_NETWORK_HEADER, 24, 16, destAddr},
	}, transportFields...),
}

func (d *nftDecoder) payload(e attributes) {
	base, offset, size := e.number(unix.NFTA_PAYLOAD_BASE), e.number(unix.NFTA_PAYLOAD_OFFSET), int(e.number(unix.NFTA_PAYLOAD_LEN))
	var operands []operand
	left := size
	for _, f := range headerFields[d.family] {
		if f.base == base && f.offset == offset && left > 0 {
			operands = append(operands, load(f.field, min(left, f.size)))
			offset, left = offset+uint32(f.size), left-f.size
		}
	}
	switch {
	case e.has(unix.NFTA_PAYLOAD_SREG):
		// Writing an address or a port is NAT with no conntrack.
		if len(operands) > 0 && operands[0].field >= sourceAddr && operands[0].field <= sourcePort {
			d.add(verdict{kind: divert})
		}
	case left > 0:
		d.store(e.number(unix.NFTA_PAYLOAD_DREG), load(unknownField, size))
	default:
		d.store(e.number(unix.NFTA_PAYLOAD_DREG), operands...)
	}
}

// metaSecPath is NFT_META_SECPATH.
const metaSecPath = 25

var metaOperands = map[uint32]operand{
	unix.NFT_META_PROTOCOL: load(etherType, 2), unix.NFT_META_NFPROTO: load(familyNumber, 1), unix.NFT_META_L4PROTO: load(protocol, 1),
	unix.NFT_META_IIF: load(inIndex, 4), unix.NFT_META_OIF: load(outIndex, 4), unix.NFT_META_MARK: load(mark, 4),
	unix.NFT_META_IIFNAME: load(inName, 16), unix.NFT_META_OIFNAME: load(outName, 16), unix.NFT_META_PRANDOM: load(chance, 4),
	// The packet is for this host, and did not come through IPsec.
	unix.NFT_META_PKTTYPE: load(zero, 1), metaSecPath: load(zero, 1),
}

func (d *nftDecoder) meta(e attributes) {
	key := e.number(unix.NFTA_META_KEY)
	if e.has(unix.NFTA_META_SREG) {
		if key == unix.NFT_META_MARK {
			d.add(setMark{target: mark, value: d.read(e.number(unix.NFTA_META_SREG), 4)})
		}
		return
	}
	o, known := metaOperands[key]
	if !known {
		o = load(unknownField, 4)
	}
	d.store(e.number(unix.NFTA_META_DREG), o)
}

// The keys of ct for one family's addresses.
const ctSourceIPv4, ctDestIPv4, ctSourceIPv6, ctDestIPv6 = 19, 20, 21, 22

func (d *nftDecoder) conntrack(e attributes) {
	key, reply, size := e.number(unix.NFTA_CT_KEY), e.number(unix.NFTA_CT_DIRECTION) == 1, d.family.size()
	if e.has(unix.NFTA_CT_SREG) {
		if key == unix.NFT_CT_MARK {
			d.add(setMark{target: connMark, value: d.read(e.number(unix.NFTA_CT_SREG), 4)})
		}
		return
	}
	if key != unix.NFT_CT_STATE {
		d.add(isTracked)
	}
	o := load(unknownField, 4)
	switch key {
	case unix.NFT_CT_STATE:
		o = load(connState, 4)
	case unix.NFT_CT_STATUS:
		o = load(connStatus, 4)
	case unix.NFT_CT_MARK:
		o = load(connMark, 4)
	case unix.NFT_CT_DIRECTION:
		o = load(zero, 1)
	case unix.NFT_CT_L3PROTOCOL:
		o = load(familyNumber, 1)
	case unix.NFT_CT_PROTOCOL:
		o = load(protocol, 1)
	case unix.NFT_CT_PROTO_SRC:
		o = load(either(reply, destPort, sourcePort), 2)
	case unix.NFT_CT_PROTO_DST:
		o = load(either(reply, sourcePort, originalPort), 2)
	case unix.NFT_CT_SRC, ctSourceIPv4, ctSourceIPv6:
		o = load(either(reply, destAddr, sourceAddr), size)
	case unix.NFT_CT_DST, ctDestIPv4, ctDestIPv6:
		o = load(either(reply, sourceAddr, originalAddr), size)
	}
	if key >= ctSourceIPv4 && key <= ctDestIPv6 {
		d.add(always((key <= ctDestIPv4) == (d.family == IPv4)))
	}
	d.store(e.number(unix.NFTA_CT_DREG), o)
}

// fib takes the source to be a unicast address that is routed back through the link on which it came.
func (d *nftDecoder) fib(e attributes) {
	flags, result := e.number(unix.NFTA_FIB_FLAGS), e.number(unix.NFTA_FIB_RESULT)
	ofSource, o := flags&unix.NFTA_FIB_F_SADDR != 0, load(unknownField, 4)
	switch {
	case flags&unix.NFTA_FIB_F_OIF != 0:
	case result == unix.NFT_FIB_RESULT_ADDRTYPE && ofSource:
		o = constant(hostOrder(unix.RTN_UNICAST).bytes(4))
	case result == unix.NFT_FIB_RESULT_ADDRTYPE:
		o = load(either(flags&unix.NFTA_FIB_F_IIF != 0, destTypeOnLink, destType), 4)
	case ofSource && flags&unix.NFTA_FIB_F_PRESENT != 0:
		o = constant([]byte{1, 0, 0, 0})
	case ofSource && result == unix.NFT_FIB_RESULT_OIF:
		o = load(inIndex, 4)
	case ofSource:
		o = load(inName, 16)
	}
	d.store(e.number(unix.NFTA_FIB_DREG), o)
}

// extensionHeader knows that the packet has no IPv6 extension header, and nothing of its TCP options.
func (d *nftDecoder) extensionHeader(e attributes) {
	switch register := e.number(unix.NFTA_EXTHDR_DREG); {
	case !e.has(unix.NFTA_EXTHDR_DREG):
	case e.number(exthdrOperation) != 0:
		d.store(register, load(unknownField, int(e.number(unix.NFTA_EXTHDR_LEN))))
	case e.number(exthdrFlags) != 0:
		d.store(register, load(zero, 1))
	default:
		d.add(always(false))
	}
}
