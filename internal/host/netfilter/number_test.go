//go:build linux

package netfilter

import (
	"math"
	"math/rand/v2"
	"runtime/debug"
	"testing"
)

// TestSpansAgreeWithBits compares the sets with a bitmap, also across the carry into the high half and at the last number.
func TestSpansAgreeWithBits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, base := range []number{{}, {low: math.MaxUint64 - 31}, ones(128).minus(small(63))} {
		draw := func() (s spans, bits uint64) {
			var list []span
			for range random.IntN(5) {
				from := random.Uint64N(64)
				to := min(63, from+random.Uint64N(20))
				list, bits = append(list, span{base.plus(small(from)), base.plus(small(to))}), bits|(1<<(to+1)-1)&^(1<<from-1)
			}
			return spansOf(list), bits
		}
		bitsOf := func(s spans) (bits uint64) {
			for i := range uint64(64) {
				if s.contains(base.plus(small(i))) {
					bits |= 1 << i
				}
			}
			return bits
		}
		for range 2000 {
			a, aBits := draw()
			b, bBits := draw()
			in, out := a.divide(b)
			if bitsOf(in) != aBits&bBits || bitsOf(out) != aBits&^bBits || bitsOf(a.union(b)) != aBits|bBits ||
				a.meets(b) != (aBits&bBits != 0) || a.covers(b) != (bBits&^aBits == 0) {
				t.Fatalf("with %v and %v", a, b)
			}
		}
	}
}

func TestWidenAgreesWithMasking(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		from := random.Uint64N(256)
		values := between(small(from), small(min(255, from+random.Uint64N(40))))
		o := load(destPort, 1).masked(ones(8).xor(ones(random.IntN(9))), number{})
		whole, ok := o.widen(values, 2)
		for x := uint64(0); x < 1<<16; x += 97 {
			if !ok || whole.contains(small(x)) != values.contains(small(x>>8).and(o.mask)) {
				t.Fatalf("%v under the mask %v gives %v, which is wrong for %d", values, o.mask, whole, x)
			}
		}
	}
}

func TestWithNoMemoryLimitALegacyTableMayHave64MiB(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	if CheckLegacySize("", 64<<20) != nil || CheckLegacySize("", 64<<20+1) == nil {
		t.Error("the limit is not 64 MiB")
	}
}
