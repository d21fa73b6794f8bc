//go:build linux

package host

import (
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
	"github.com/portdrift/portdrift/internal/testenv/ciliummaps"
)

const chainedPortmap = `table ip cni_hostport {
	chain hostports {
		tcp dport 79 dnat to 10.244.0.6:79
	}
	chain prerouting {
		type nat hook prerouting priority dstnat
		jump hostports
	}
}`

func TestCiliumIsAGapUntilItsMapsAreRead(t *testing.T) {
	testenv.Root(t)
	if !hosttest.Isolated(t, "nft") {
		return
	}
	root := t.TempDir()
	scanner := newScanner(t, Options{BPFRoot: root})
	equal(t, "gap without the link", gapOf(scan(scanner), port.SourceForwards), "")

	link := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: ciliumLink}}
	addLink(t, link)
	wantGap(t, scan(scanner), port.SourceForwards, false, "Cilium")
	equal(t, "Cilium without maps", scan(scanner).Cilium, false)

	hosttest.Run(t, "nft -f -", chainedPortmap)
	pod := netip.MustParseAddrPort("10.244.0.5:8080")
	maps := ciliummaps.New(t, ciliummaps.Mount(t, root), ciliummaps.IPv4)
	maps.Put(ciliummaps.HostPortEntries(port.TCP, netip.MustParseAddrPort("0.0.0.0:80"), pod)...)
	snapshot := await(t, scanner, "both forwards", func(s *port.Snapshot) bool { return len(s.Forwards) == 2 })
	equal(t, "first forward", snapshot.Forwards[0], port.Forward{
		Key: port.Key{Protocol: port.TCP, Port: 80}, Addr: netip.IPv4Unspecified(), Target: pod,
		Writer: port.Cilium, Store: port.BPFMap, Chain: "cilium_lb4_services_v2", Reached: true, Ahead: true,
	})
	equal(t, "read", snapshot.Cilium && snapshot.Has(port.SourceForwards), true)
	equal(t, "gap with maps", gapOf(snapshot, port.SourceForwards), "")

	// Pins outlive Cilium's removal.
	hosttest.Must(t, netlink.LinkDel(link))
	snapshot = scan(scanner)
	equal(t, "Cilium once the link is gone", snapshot.Cilium, false)
	equal(t, "forwards once the link is gone", len(snapshot.Forwards), 1)
}
