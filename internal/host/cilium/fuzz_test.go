//go:build linux

package cilium

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/portdrift/portdrift/internal/model/port"
)

// decodeRecords takes each record as a service key, its value and a backend's value.
func decodeRecords(f family, records [][]byte) []port.Forward {
	var entries []entry
	seen := map[frontend]bool{}
	for _, record := range records {
		key, rest := record[:f.services.keySize], record[f.services.keySize:]
		h := head{key, serviceValue(rest)}
		e, ok := f.decodeHead(h)
		if !ok || !h.value.isHostPort() || seen[e.frontend] {
			continue
		}
		seen[e.frontend] = true
		if h.value.backendCount() > 0 {
			e.targets = []netip.AddrPort{f.decodeEndpoint(rest[len(h.value):])}
		}
		entries = append(entries, e)
	}
	return toForwards(entries, f.services.pin())
}

func FuzzDecode(f *testing.F) {
	value, backend := []byte{0, 0, 0, 0, 1, 0, 0, 7, 0x08, 0, 0, 0}, []byte{10, 244, 0, 5, 0x1f, 0x90, 6, 0, 0, 0, 0, 0}
	wildcard, copied := []byte{0, 0, 0, 0, 0, 80, 0, 0, 6, 0, 0, 0}, []byte{192, 0, 2, 1, 0, 80, 0, 0, 0, 0, 0, 0}
	f.Add(slices.Concat(wildcard, value, backend, copied, value, backend), false)
	f.Add(slices.Concat(make([]byte, 12), wildcard, value, make([]byte, 12), backend), true)
	f.Fuzz(func(t *testing.T, raw []byte, isIPv6 bool) {
		family := ipv4
		if isIPv6 {
			family = ipv6
		}
		size := int(family.services.keySize + family.services.valueSize + family.backends.valueSize)
		records := slices.Collect(slices.Chunk(raw[:len(raw)/size*size], size))
		forwards := decodeRecords(family, records)
		for i, forward := range forwards {
			if forward.Port == 0 || forward.Protocol == "" || !forward.Addr.IsValid() || forward.Addr.Is4In6() {
				t.Errorf("the aggregator would refuse %+v", forward)
			}
			if slices.Contains(forwards[:i], forward) {
				t.Errorf("%+v is listed twice", forward)
			}
		}
		if again := decodeRecords(family, records); !slices.Equal(forwards, again) {
			t.Errorf("the same maps gave %+v, and then %+v", forwards, again)
		}
	})
}
