//go:build linux

package netfilter

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/wire"
)

// From linux/netfilter/nf_tables.h, where x/sys lacks them.
const (
	bitwiseOperation                    = 6
	dynsetExpression, dynsetExpressions = 7, 10
	exthdrFlags, exthdrOperation        = 5, 6
	netmapFlag                          = 1 << 6
	// registerBytes is the size of all registers together.
	registerBytes = 80
)

// harmlessObjects are the kinds of named object that let every packet go on.
var harmlessObjects = []uint32{
	unix.NFT_OBJECT_COUNTER, unix.NFT_OBJECT_CT_HELPER, unix.NFT_OBJECT_CT_TIMEOUT, unix.NFT_OBJECT_SECMARK, unix.NFT_OBJECT_CT_EXPECT,
}

// nftDecoder turns one rule's expressions into operations. It follows what the registers hold, so that no operation
// needs them.
type nftDecoder struct {
	rule
	family Family
	// loaded is in the order of loading. Each offset is into the registers, whose 16-byte and 4-byte forms overlap.
	loaded []part
}

func decodeNFTRule(f Family, message attributes) *rule {
	d := nftDecoder{family: f}
	d.handle = numberOf(message.get(unix.NFTA_RULE_HANDLE)).low
	d.comment = commentFromUserData(message.get(unix.NFTA_RULE_USERDATA))
	for _, raw := range wire.Attributes(message.get(unix.NFTA_RULE_EXPRESSIONS)) {
		expression := attributes(raw)
		d.expression(expression.text(unix.NFTA_EXPR_NAME), expression.get(unix.NFTA_EXPR_DATA))
	}
	return new(d.rule)
}

// commentFromUserData reads the list of type, length and value that tools keep with a rule. The kernel does
// not check it.
func commentFromUserData(data []byte) string {
	for len(data) >= 2 && len(data) >= 2+int(data[1]) {
		end := 2 + int(data[1])
		if data[0] == 0 {
			return string(cString(data[2:end]))
		}
		data = data[end:]
	}
	return ""
}

func offsetOf(register uint32) int {
	if register >= unix.NFT_REG32_00 {
		return 16 + 4*int(min(register-unix.NFT_REG32_00, registerBytes))
	}
	return 16 * int(register)
}

func (d *nftDecoder) store(register uint32, operands ...operand) {
	at := offsetOf(register)
	for _, o := range operands {
		d.loaded = append(d.loaded, part{o, at})
		at += int(o.size)
	}
}

// at returns what begins at an offset. Of a map's value, whose size is not known, it takes so many bytes.
func (d *nftDecoder) at(offset, size int) (operand, bool) {
	for _, p := range slices.Backward(d.loaded) {
		if p.field == mapValue && p.size == 0 && p.at <= offset && offset-p.at < registerBytes {
			o := load(mapValue, size)
			o.offset = uint8(offset - p.at)
			return o, true
		} else if p.at == offset {
			return p.operand, p.size > 0
		}
	}
	return operand{}, false
}

// read returns so many bytes of a register, which must be those of one operand.
func (d *nftDecoder) read(register uint32, size int) operand {
	o, found := d.at(offsetOf(register), size)
	switch {
	case !found || size == 0 || size > 16 || o.reversed && size != int(o.size):
		return load(unknownField, max(size, 1))
	case size < int(o.size):
		cut := 8 * (int(o.size) - size)
		o.size, o.mask, o.xor = uint8(size), o.mask.shiftRight(cut), o.xor.shiftRight(cut)
	case size > int(o.size) && o.size < 4 && size <= 4:
		// The rest of a register is zero, unless the same load put another field there.
		if _, shared := d.at(offsetOf(register)+int(o.size), 0); shared || o.field == chance {
			return load(unknownField, size)
		}
		grow := 8 * (size - int(o.size))
		o.size, o.mask, o.xor = uint8(size), o.mask.shiftLeft(grow), o.xor.shiftLeft(grow)
	case size > int(o.size):
		return load(unknownField, size)
	}
	return o
}

func (d *nftDecoder) expression(name []byte, e attributes) {
	switch string(name) {
	case "counter", "log", "last", "dup", "flow_offload":
	case "payload":
		d.payload(e)
	case "meta":
		d.meta(e)
	case "ct":
		d.conntrack(e)
	case "fib":
		d.fib(e)
	case "exthdr":
		d.extensionHeader(e)
	case "numgen":
		d.store(e.number(unix.NFTA_NG_DREG), load(chance, 4))
	case "hash":
		d.store(e.number(unix.NFTA_HASH_DREG), load(chance, 4))
	case "bitwise":
		d.bitwise(e)
	case "byteorder":
		o := d.read(e.number(unix.NFTA_BYTEORDER_SREG), int(e.number(unix.NFTA_BYTEORDER_SIZE)))
		o.reversed = o.reversed != (hostOrder(1) != one)
		d.store(e.number(unix.NFTA_BYTEORDER_DREG), o)
	case "cmp":
		d.compare(e.number(unix.NFTA_CMP_SREG), e.number(unix.NFTA_CMP_OP), e.get(unix.NFTA_CMP_DATA).get(unix.NFTA_DATA_VALUE))
	case "range":
		from, to := e.get(unix.NFTA_RANGE_FROM_DATA).get(unix.NFTA_DATA_VALUE), e.get(unix.NFTA_RANGE_TO_DATA).get(unix.NFTA_DATA_VALUE)
		d.add(test{
			operand: d.read(e.number(unix.NFTA_RANGE_SREG), len(from)), values: between(numberOf(from), numberOf(to)),
			invert: e.number(unix.NFTA_RANGE_OP) == unix.NFT_RANGE_NEQ,
		})
	case "lookup":
		d.lookup(e)
	case "immediate":
		if data := e.get(unix.NFTA_IMMEDIATE_DATA); data.has(unix.NFTA_DATA_VERDICT) {
			d.add(decodeVerdict(data.get(unix.NFTA_DATA_VERDICT)))
		} else {
			d.store(e.number(unix.NFTA_IMMEDIATE_DREG), constant(data.get(unix.NFTA_DATA_VALUE)))
		}
	case "nat":
		d.nat(e)
	case "redir":
		d.add(translate{redirect: true, port: d.ifGiven(e, unix.NFTA_REDIR_REG_PROTO_MIN, 2), lastPort: d.ifGiven(e, unix.NFTA_REDIR_REG_PROTO_MAX, 2)})
	case "masq":
		d.add(translateSource{})
	case "reject":
		d.add(verdict{kind: reject})
	case "notrack":
		d.add(untrack{})
	case "queue", "tproxy", "synproxy", "fwd":
		d.add(verdict{kind: divert})
	case "objref":
		if !slices.Contains(harmlessObjects, e.number(unix.NFTA_OBJREF_IMM_TYPE)) {
			d.add(undecided)
		}
	case "dynset":
		// One that has expressions is a meter.
		if e.has(dynsetExpression) || e.has(dynsetExpressions) {
			d.add(undecided)
		}
	case "match":
		d.match(d.family, extension{e.text(unix.NFTA_MATCH_NAME), e.get(unix.NFTA_MATCH_INFO), uint8(e.number(unix.NFTA_MATCH_REV))})
	case "target":
		d.target(d.family, extension{e.text(unix.NFTA_TARGET_NAME), e.get(unix.NFTA_TARGET_INFO), uint8(e.number(unix.NFTA_TARGET_REV))})
	default:
		// It may end the rule, and may have loaded any register.
		d.loaded = nil
		d.add(undecided)
	}
}

func decodeVerdict(a attributes) verdict {
	const codeMask = 0xff
	switch code := int32(a.number(unix.NFTA_VERDICT_CODE)); {
	case code == unix.NFT_JUMP:
		return verdict{jump, string(a.text(unix.NFTA_VERDICT_CHAIN))}
	case code == unix.NFT_GOTO:
		return verdict{goTo, string(a.text(unix.NFTA_VERDICT_CHAIN))}
	case code == unix.NFT_RETURN:
		return verdict{kind: leaveChain}
	case code < 0:
		return verdict{kind: proceed}
	case code&codeMask == 0:
		return verdict{kind: drop}
	case code&codeMask == 1:
		return verdict{kind: accept}
	default:
		return verdict{kind: divert}
	}
}

func (d *nftDecoder) bitwise(e attributes) {
	size := int(e.number(unix.NFTA_BITWISE_LEN))
	o := d.read(e.number(unix.NFTA_BITWISE_SREG), size)
	if e.number(bitwiseOperation) != 0 {
		o = load(unknownField, size)
	}
	mask, xor := e.get(unix.NFTA_BITWISE_MASK).get(unix.NFTA_DATA_VALUE), e.get(unix.NFTA_BITWISE_XOR).get(unix.NFTA_DATA_VALUE)
	d.store(e.number(unix.NFTA_BITWISE_DREG), o.masked(numberOf(mask), numberOf(xor)))
}

func (d *nftDecoder) compare(register, operator uint32, data []byte) {
	// nft makes one comparison of neighbouring fields, such as both ports.
	if first, found := d.at(offsetOf(register), len(data)); found && int(first.size) < len(data) && operator == unix.NFT_CMP_EQ {
		if second, found := d.at(offsetOf(register)+int(first.size), 0); found && int(first.size+second.size) == len(data) {
			d.add(equals(first, numberOf(data[:first.size]), false), equals(second, numberOf(data[first.size:]), false))
			return
		}
	}
	t, value := test{operand: d.read(register, len(data))}, numberOf(data)
	switch operator {
	case unix.NFT_CMP_EQ, unix.NFT_CMP_NEQ:
		t.values, t.invert = only(value), operator == unix.NFT_CMP_NEQ
	case unix.NFT_CMP_LTE, unix.NFT_CMP_GT:
		t.values, t.invert = between(number{}, value), operator == unix.NFT_CMP_GT
	case unix.NFT_CMP_GTE, unix.NFT_CMP_LT:
		t.values, t.invert = between(value, ones(8*int(t.size))), operator == unix.NFT_CMP_LT
	default:
		t = undecided
	}
	d.add(t)
}

func (d *nftDecoder) lookup(e attributes) {
	l := lookup{
		set: string(e.text(unix.NFTA_LOOKUP_SET)), invert: e.number(unix.NFTA_LOOKUP_FLAGS)&unix.NFT_LOOKUP_F_INV != 0,
		isMap: e.has(unix.NFTA_LOOKUP_DREG),
	}
	first := offsetOf(e.number(unix.NFTA_LOOKUP_SREG))
	for at := 0; at < registerBytes; {
		o, found := d.at(first+at, 4)
		if !found {
			break
		}
		if o.field == mapValue {
			o.field = unknownField
		}
		l.key = append(l.key, part{o, at})
		at += (int(o.size) + 3) &^ 3
	}
	if register := e.number(unix.NFTA_LOOKUP_DREG); l.isMap && register != unix.NFT_REG_VERDICT {
		d.store(register, operand{field: mapValue})
	} else {
		l.hasVerdict = l.isMap
	}
	d.add(l)
}

func (d *nftDecoder) ifGiven(e attributes, register uint16, size int) operand {
	if !e.has(register) {
		return operand{}
	}
	return d.read(e.number(register), size)
}

func (d *nftDecoder) nat(e attributes) {
	switch family, size := e.number(unix.NFTA_NAT_FAMILY), d.family.size(); {
	case family != uint32(d.family) && family != unix.NFPROTO_INET:
	case e.number(unix.NFTA_NAT_TYPE) != unix.NFT_NAT_DNAT:
		d.add(translateSource{})
	case e.number(unix.NFTA_NAT_FLAGS)&netmapFlag != 0:
		d.add(verdict{kind: divert})
	default:
		d.add(translate{
			addr: d.ifGiven(e, unix.NFTA_NAT_REG_ADDR_MIN, size), lastAddr: d.ifGiven(e, unix.NFTA_NAT_REG_ADDR_MAX, size),
			port: d.ifGiven(e, unix.NFTA_NAT_REG_PROTO_MIN, 2), lastPort: d.ifGiven(e, unix.NFTA_NAT_REG_PROTO_MAX, 2),
		})
	}
}
