//go:build linux

package owner

import (
	"testing"

	"github.com/portdrift/portdrift/internal/host/socket"
)

func TestReadsOfABusyProcess(t *testing.T) {
	// The process has 1,000 known sockets from descriptor 3 on. 5,000 are wanted, of which others may have some.
	const known, wantedCount, firstWanted = 1000, 5000, 100_000
	for _, test := range []struct {
		name string
		// connections come after the known sockets, and the new ones after those.
		connections, fresh int32
		found, maxReads    int
	}{
		{name: "it has none of them", maxReads: 40},
		{name: "it has a few", fresh: 10, found: 10, maxReads: 50},
		{name: "it has all", fresh: wantedCount, found: wantedCount, maxReads: wantedCount + 3},
		{name: "they follow some connections", connections: 300, fresh: 10, found: 10, maxReads: 350},
		{name: "they follow very many connections", connections: 50_000, fresh: 10, maxReads: 512},
	} {
		t.Run(test.name, func(t *testing.T) {
			wanted := socketsByInode{}
			for inode := uint32(firstWanted); inode < firstWanted+wantedCount; inode++ {
				wanted[inode] = socket.Entry{Inode: inode}
			}
			var taken []int32
			for number := range int32(known) {
				taken = append(taken, 3+number)
			}
			reads, firstFresh := 0, 3+known+test.connections
			got := scanOtherDescriptors(wanted, 2, taken, func(at descriptor) uint32 {
				reads++
				switch {
				case at.number < 3 || at.number >= firstFresh+test.fresh:
					return 0
				case at.number < firstFresh:
					return uint32(at.number)
				default:
					return uint32(firstWanted + at.number - firstFresh)
				}
			})
			if len(got.descriptors) != test.found || len(wanted) != wantedCount-test.found || reads > test.maxReads {
				t.Errorf("found %d in %d reads and left %d, want %d in at most %d",
					len(got.descriptors), reads, len(wanted), test.found, test.maxReads)
			}
		})
	}
}
