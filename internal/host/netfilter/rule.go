//go:build linux

// Package netfilter reads the rules of nftables and of both kinds of iptables, and works out what they do with the
// first packet of a connection from outside. It sends no packet, and changes no rule.
//
// Each backend is decoded into the same operations. A walk runs those on sets of packets, which a match divides.
package netfilter

import "slices"

// field is something that a rule can load.
type field uint8

// The fields. The first four may each stand for many values in one set of packets.
const (
	sourceAddr field = iota + 1
	destAddr
	destPort
	sourcePort

	originalAddr
	originalPort
	protocol
	familyNumber
	etherType
	tcpFlags
	inName
	outName
	inIndex
	outIndex
	mark
	connMark
	// connState has the bits of nftables, and xtState those of the conntrack match.
	connState
	xtState
	connStatus
	// tracked is 1 for a packet that has a connection.
	tracked
	// destType is the destination's type of route. destTypeOnLink counts only the arrival link's addresses as local.
	destType
	destTypeOnLink
	// zero gives constants, through an operand's xor.
	zero
	// mapValue is the data of the element that the rule has just looked up.
	mapValue
	// chance is a random number, or a counter that deals connections out.
	chance
)

// unknownField is all that cannot be known before the packet comes.
const unknownField field = 0

// operand is the first so many bytes of a field, masked and then xored.
type operand struct {
	field field
	size  uint8
	// offset is where it begins in a mapValue.
	offset uint8
	// reversed means that its bytes are then put in the opposite order.
	reversed  bool
	mask, xor number
}

func load(f field, size int) operand {
	size = min(size, 16)
	return operand{field: f, size: uint8(size), mask: ones(8 * size)}
}

func constant(raw []byte) operand {
	o := load(zero, len(raw))
	o.xor = numberOf(raw)
	return o
}

func (o operand) masked(mask, xor number) operand {
	if o.reversed {
		return load(unknownField, int(o.size))
	}
	o.mask, o.xor = o.mask.and(mask), o.xor.and(mask).xor(xor)
	return o
}

// operation is one step of a rule. It returns false for packets that are to go no further in the rule, having
// handed them to the frame.
type operation interface {
	apply(f *frame, p *packets, rest []operation) bool
}

// rule is a rule of any backend.
type rule struct {
	operations []operation
	comment    string
	// position counts from 1. Only nf_tables has handles.
	position int
	handle   uint64
}

func (r *rule) add(operations ...operation) { r.operations = append(r.operations, operations...) }

// test matches if the operand is among the values.
type test struct {
	operand
	values spans
	invert bool
	// ifTracked lets a packet pass that has no connection.
	ifTracked bool
}

func equals(o operand, value number, invert bool) test {
	return test{operand: o, values: only(value), invert: invert}
}

var (
	undecided = test{operand: load(unknownField, 1)}
	byChance  = test{operand: load(chance, 1)}
	isTracked = equals(load(tracked, 1), one, false)
)

func always(matches bool) test { return equals(load(zero, 1), number{}, !matches) }

// anyOf matches if one of two tests does.
type anyOf [2]test

// part is an operand at its offset in a set's keys.
type part struct {
	operand
	at int
}

// lookup matches if the key is in a set. In a map, the rest of the rule sees the element's value.
type lookup struct {
	set string
	// key may have further parts, past the length of the set's keys.
	key               []part
	invert            bool
	isMap, hasVerdict bool
}

// ipsetLookup is a lookup whose key follows from the type of an ipset.
type ipsetLookup struct {
	index uint16
	// dimensions is how many were given, and bit N of sources is set where the Nth, from 1, is the packet's source.
	dimensions, sources uint8
	invert              bool
}

// setMark keeps some bits of mark or connMark, and xors in the value.
type setMark struct {
	target field
	keep   number
	value  operand
}

// untrack keeps conntrack, and so NAT, off the packet.
type untrack struct{}

// translate is DNAT or REDIRECT. An operand of size 0 leaves that part as it is.
type translate struct {
	addr, lastAddr, port, lastPort operand
	redirect                       bool
}

// translateSource is SNAT or masquerading.
type translateSource struct{}

// verdict ends a rule.
type verdict struct {
	kind verdictKind
	// chain is that of a jump or a goto.
	chain string
}

type verdictKind uint8

const (
	proceed verdictKind = iota
	accept
	drop
	reject
	// divert hands the packet to a program, or changes it in a way that is not followed.
	divert
	jump
	goTo
	leaveChain
)

// ending is the rule's last verdict, which is to proceed where it has none.
func (r *rule) ending() verdict {
	for _, o := range slices.Backward(r.operations) {
		if v, ok := o.(verdict); ok {
			return v
		}
	}
	return verdict{}
}

// needsTracking reports whether the rule is one of NAT, or tests the connection.
func (r *rule) needsTracking() bool {
	return slices.ContainsFunc(r.operations, func(o operation) bool {
		switch o := o.(type) {
		case translate, translateSource:
			return true
		case test:
			return o.field == connState || o.field == xtState || o.field == tracked
		default:
			return false
		}
	})
}

// element is the keys from low to high, in each part.
type element struct {
	low, high, value []byte
	verdict          verdict
}

// set is a set or a map.
type set struct {
	keySize  int
	elements []element
	// catchAll is nil, or is what keys get that no other element has.
	catchAll *element
	// values caches the elements of a set whose key has one part.
	values spans
}
