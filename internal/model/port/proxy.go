package port

import "net/netip"

// ProxyMode is the way in which kube-proxy serves Services.
type ProxyMode string

// The modes.
const (
	ProxyIPTables ProxyMode = "iptables"
	ProxyNFTables ProxyMode = "nftables"
	ProxyIPVS     ProxyMode = "ipvs"
)

// Proxy is how a node serves node ports. In the zero Proxy, that is not known.
type Proxy struct {
	Mode ProxyMode
	// NodePortAddrs are where node ports are served. An unspecified one stands for all of its family but loopback.
	NodePortAddrs []netip.Addr
}
