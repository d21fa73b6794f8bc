//go:build linux

package host

import (
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
)

func TestASnapshotHasTheProxyUnlessCiliumRuns(t *testing.T) {
	if !hosttest.Isolated(t, "nft") {
		return
	}
	scanner := newScanner(t, Options{BPFRoot: t.TempDir()})
	equal(t, "with no rules", scan(scanner).Proxy, port.Proxy{})
	hosttest.Run(t, "nft -f forward/testdata/kube-proxy.nft", "")
	snapshot := await(t, scanner, "the mode", func(s *port.Snapshot) bool { return s.Proxy.Mode == port.ProxyNFTables })
	equal(t, "addresses", snapshot.Proxy.NodePortAddrs, []netip.Addr{netip.MustParseAddr("10.0.0.1"), netip.IPv6Unspecified()})
	addLink(t, &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: ciliumLink}})
	equal(t, "beside Cilium", scan(scanner).Proxy, port.Proxy{})
}
