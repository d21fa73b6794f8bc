package port

import (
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
