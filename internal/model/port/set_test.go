package port

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSetsAgreeWithTheirPorts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Both ends of the port numbers, where an edge could overflow.
	numbers := []uint16{1, 2, 3, 4, 5, 6, 63, 64, 65, 65531, 65532, 65533, 65534, 65535}
	setOf := func(keep func(uint16) bool) Set {
		var marks Marks
		var ranges []Range
		for _, number := range numbers {
			if keep(number) {
				marks.Add(number)
				ranges = append(ranges, One(number))
			}
		}
		if got, want := marks.Set(), SetOf(ranges...); !got.Equal(want) || len(slices.Collect(got.Numbers())) != len(ranges) {
			t.Fatalf("marking %v gave %v", want, got)
		}
		return marks.Set()
	}
	for range 500 {
		a, b := setOf(func(uint16) bool { return random.IntN(3) > 0 }), setOf(func(uint16) bool { return random.IntN(2) > 0 })
		for name, pair := range map[string][2]Set{
			"Union":     {a.Union(b), setOf(func(n uint16) bool { return a.Contains(n) || b.Contains(n) })},
			"Intersect": {a.Intersect(b), setOf(func(n uint16) bool { return a.Contains(n) && b.Contains(n) })},
			"Without":   {a.Without(b), setOf(func(n uint16) bool { return a.Contains(n) && !b.Contains(n) })},
			"Toggle":    {a.Toggle(b), setOf(func(n uint16) bool { return a.Contains(n) != b.Contains(n) })},
		} {
			if !pair[0].Equal(pair[1]) {
				t.Fatalf("%s of %v and %v is %v, want %v", name, a, b, pair[0], pair[1])
			}
		}
	}
}
