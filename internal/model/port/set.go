package port

import (
	"iter"
	"math/bits"
	"slices"
	"sort"
)

// Set is ports that are looked up often, in logarithmic time. The zero Set is empty.
type Set struct{ merged Ranges }

// All is the range of every port.
var All = Range{From: 1, To: 65535}

// SetOf returns the ports of the ranges.
func SetOf(ranges ...Range) Set { return Set{Ranges(ranges).Merged()} }

// SetOfKeys returns the keys' port numbers.
func SetOfKeys(keys ...Key) Set {
	ranges := make(Ranges, len(keys))
	for i, key := range keys {
		ranges[i] = One(key.Port)
	}
	return SetOf(ranges...)
}

// Ranges returns the ports as the fewest ranges, in order.
func (s Set) Ranges() Ranges { return slices.Clip(s.merged) }

// Len is the number of ports.
func (s Set) Len() (ports int) {
	for _, r := range s.merged {
		ports += int(r.To-r.From) + 1
	}
	return ports
}

// Contains reports whether the set has the port.
func (s Set) Contains(number uint16) bool { return s.covers(One(number)) }

// Covers reports whether the set has every port of the other.
func (s Set) Covers(other Set) bool {
	return !slices.ContainsFunc(other.merged, func(r Range) bool { return !s.covers(r) })
}

func (s Set) covers(r Range) bool {
	at := sort.Search(len(s.merged), func(i int) bool { return s.merged[i].To >= r.To })
	return at < len(s.merged) && s.merged[at].From <= r.From
}

// IsEmpty reports whether the set has no port.
func (s Set) IsEmpty() bool { return len(s.merged) == 0 }

// Equal reports whether two sets have the same ports.
func (s Set) Equal(other Set) bool { return slices.Equal(s.merged, other.merged) }

// Span is the range from the lowest port to the highest. The set must not be empty.
func (s Set) Span() Range { return Range{From: s.merged[0].From, To: s.merged[len(s.merged)-1].To} }

// Numbers yields the ports in order.
func (s Set) Numbers() iter.Seq[uint16] {
	return func(yield func(uint16) bool) {
		for _, r := range s.merged {
			for number := int(r.From); number <= int(r.To); number++ {
				if !yield(uint16(number)) {
					return
				}
			}
		}
	}
}

// Union returns the ports that are in either set.
func (s Set) Union(other Set) Set { return combine(s, other, func(a, b bool) bool { return a || b }) }

// Intersect returns the ports that are in both sets.
func (s Set) Intersect(other Set) Set {
	return combine(s, other, func(a, b bool) bool { return a && b })
}

// Without returns the ports that the other set lacks.
func (s Set) Without(other Set) Set {
	return combine(s, other, func(a, b bool) bool { return a && !b })
}

// Toggle returns the ports that are in just one of the sets.
func (s Set) Toggle(other Set) Set { return combine(s, other, func(a, b bool) bool { return a != b }) }

// pastAll is beyond every edge.
const pastAll = 1<<16 + 1

// edge is the port at which the set begins (even i) or ceases (odd i) to have ports.
func (s Set) edge(i int) int {
	switch {
	case i == 2*len(s.merged):
		return pastAll
	case i%2 == 0:
		return int(s.merged[i/2].From)
	default:
		return int(s.merged[i/2].To) + 1
	}
}

// combine walks the edges of both sets at once, in linear time.
func combine(a, b Set, keep func(inA, inB bool) bool) (result Set) {
	inside := false
	for i, j := 0, 0; ; {
		at := min(a.edge(i), b.edge(j))
		if at == pastAll {
			return result
		}
		if a.edge(i) == at {
			i++
		}
		if b.edge(j) == at {
			j++
		}
		if keep(i%2 == 1, j%2 == 1) == inside {
			continue
		}
		if inside {
			result.merged[len(result.merged)-1].To = uint16(at - 1)
		} else {
			result.merged = append(result.merged, Range{From: uint16(at)})
		}
		inside = !inside
	}
}

// Marks collects ports in any order, at a constant cost for each. The zero Marks is empty.
type Marks [1 << 10]uint64

// Add marks a port.
func (m *Marks) Add(number uint16) { m[number/64] |= 1 << (number % 64) }

// Set returns the marked ports.
func (m *Marks) Set() (s Set) {
	for i, word := range m {
		for ; word != 0; word &= word - 1 {
			s = s.Extend(One(uint16(i*64 + bits.TrailingZeros64(word))))
		}
	}
	return s
}

// Extend adds a range that lies above all of the set's ports. Like append, it may reuse the set's memory.
func (s Set) Extend(r Range) Set {
	if last := len(s.merged) - 1; last >= 0 && s.merged[last].To+1 == r.From {
		s.merged[last].To = r.To
		return s
	}
	return Set{append(s.merged, r)}
}
