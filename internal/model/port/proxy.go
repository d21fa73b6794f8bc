package port

import (
	"net/netip"
	"slices"
)

// ProxyMode is the way in which kube-proxy serves Services.
type ProxyMode string

// The modes.
const (
	ProxyIPTables ProxyMode = "iptables"
	ProxyNFTables ProxyMode = "nftables"
	ProxyIPVS     ProxyMode = "ipvs"
)

// MaxNodePortAddrs is the limit on a Proxy's addresses. A node that has more reports the zero Proxy.
const MaxNodePortAddrs = 256

// AllLoopback stands for all of 127.0.0.0/8 among a Proxy's addresses.
var AllLoopback = netip.AddrFrom4([4]byte{127, 0, 0, 0})

// Proxy is how a node serves node ports. In the zero Proxy, that is not known.
type Proxy struct {
	Mode ProxyMode
	// NodePortAddrs are where node ports are served. An unspecified one stands for all of its family but loopback.
	NodePortAddrs []netip.Addr
}

// Serves reports whether node ports are served on one of the node's addresses. An unspecified address is
// any that the Proxy does not name. A Proxy that is not known is taken to serve all but loopback.
func (p Proxy) Serves(addr netip.Addr) bool {
	if p.Mode == "" {
		return !addr.IsLoopback()
	}
	return slices.ContainsFunc(p.NodePortAddrs, func(served netip.Addr) bool {
		covers := served.IsUnspecified() && !addr.IsLoopback() || served == AllLoopback && addr.IsLoopback()
		return served == addr || covers && served.Is4() == addr.Is4()
	})
}
