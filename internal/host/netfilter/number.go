//go:build linux

package netfilter

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"
	"sort"
)

// number is up to 16 bytes of a packet or a register, read as big-endian.
type number struct{ high, low uint64 }

func small(value uint64) number { return number{low: value} }

// numberOf reads the first 16 bytes at most.
func numberOf(raw []byte) number {
	var all [16]byte
	copy(all[16-min(len(raw), 16):], raw)
	return number{binary.BigEndian.Uint64(all[:]), binary.BigEndian.Uint64(all[8:])}
}

func numberOfAddr(addr netip.Addr) number { return numberOf(addr.AsSlice()) }

// hostOrder is a value that a register holds in the machine's byte order, as it does a mark.
func hostOrder(value uint32) number {
	var raw [4]byte
	binary.NativeEndian.PutUint32(raw[:], value)
	return numberOf(raw[:])
}

// ones is the largest number of so many bits.
func ones(count int) number { return number{^uint64(0), ^uint64(0)}.shiftRight(128 - count) }

func (n number) bytes(size int) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, n.high), n.low)[16-size:]
}

func (n number) compare(other number) int {
	if n.high != other.high {
		return cmp.Compare(n.high, other.high)
	}
	return cmp.Compare(n.low, other.low)
}

func (n number) less(other number) bool  { return n.compare(other) < 0 }
func (n number) and(other number) number { return number{n.high & other.high, n.low & other.low} }
func (n number) or(other number) number  { return number{n.high | other.high, n.low | other.low} }
func (n number) xor(other number) number { return number{n.high ^ other.high, n.low ^ other.low} }

func (n number) plus(other number) number {
	low, carry := bits.Add64(n.low, other.low, 0)
	return number{n.high + other.high + carry, low}
}

func (n number) minus(other number) number {
	low, borrow := bits.Sub64(n.low, other.low, 0)
	return number{n.high - other.high - borrow, low}
}

func (n number) shiftRight(by int) number {
	if by >= 64 {
		return number{low: n.high >> (by - 64)}
	}
	return number{n.high >> by, n.low>>by | n.high<<(64-by)}
}

func (n number) shiftLeft(by int) number {
	if by >= 64 {
		return number{high: n.low << (by - 64)}
	}
	return number{n.high<<by | n.low>>(64-by), n.low << by}
}

var one = small(1)

// span is the numbers from one to another, both included.
type span struct{ from, to number }

// spans is a set of numbers, as the fewest spans in order. It is never changed once made.
type spans []span

func only(n number) spans { return spans{{n, n}} }

func between(from, to number) spans {
	if to.less(from) {
		return nil
	}
	return spans{{from, to}}
}

func spanOfPrefix(prefix netip.Prefix) span {
	first := numberOfAddr(prefix.Masked().Addr())
	return span{first, first.or(ones(prefix.Addr().BitLen() - prefix.Bits()))}
}

// spansOf takes over a list in any order.
func spansOf(list []span) spans {
	slices.SortFunc(list, func(a, b span) int { return a.from.compare(b.from) })
	var merged spans
	for _, s := range list {
		merged = merged.extend(s)
	}
	return merged
}

// extend adds a span that begins no earlier than any other, in place.
func (s spans) extend(next span) spans {
	last := len(s) - 1
	switch {
	case next.to.less(next.from):
	case last < 0 || s[last].to.less(next.from) && s[last].to.plus(one) != next.from:
		return append(s, next)
	case s[last].to.less(next.to):
		s[last].to = next.to
	}
	return s
}

// seek is the index of the first span that ends at the number or later.
func (s spans) seek(n number) int {
	return sort.Search(len(s), func(i int) bool { return !s[i].to.less(n) })
}

func (s spans) contains(n number) bool {
	at := s.seek(n)
	return at < len(s) && !n.less(s[at].from)
}

func (s spans) covers(other spans) bool {
	return !slices.ContainsFunc(other, func(part span) bool {
		at := s.seek(part.to)
		return at == len(s) || part.from.less(s[at].from)
	})
}

func (s spans) meets(other spans) bool {
	if len(other) > len(s) {
		s, other = other, s
	}
	return slices.ContainsFunc(other, func(part span) bool {
		at := s.seek(part.from)
		return at < len(s) && !part.to.less(s[at].from)
	})
}

func (s spans) union(other spans) spans {
	all := make(spans, 0, len(s)+len(other))
	for len(s)+len(other) > 0 {
		if len(s) == 0 || len(other) > 0 && other[0].from.less(s[0].from) {
			s, other = other, s
		}
		all, s = all.extend(s[0]), s[1:]
	}
	return all
}

// divide returns the numbers that the other set has too, and the rest.
func (s spans) divide(other spans) (in, out spans) {
	for _, part := range s {
		rest := true
		for _, cut := range other[other.seek(part.from):] {
			if part.to.less(cut.from) {
				break
			}
			if part.from.less(cut.from) {
				out, part.from = append(out, span{part.from, cut.from.minus(one)}), cut.from
			}
			if !cut.to.less(part.to) {
				in, rest = append(in, part), false
				break
			}
			in, part.from = append(in, span{part.from, cut.to}), cut.to.plus(one)
		}
		if rest {
			out = append(out, part)
		}
	}
	return in, out
}

func (s spans) without(other spans) spans {
	_, out := s.divide(other)
	return out
}

// single returns the set's number, if it has just one.
func (s spans) single() (number, bool) {
	if len(s) == 1 && s[0].from == s[0].to {
		return s[0].from, true
	}
	return number{}, false
}

// isMost reports whether the set has over half of the numbers of so many bits.
func (s spans) isMost(bits int) bool {
	var size number
	for _, part := range s {
		size = size.plus(part.to.minus(part.from))
	}
	return ones(bits - 1).less(size)
}
