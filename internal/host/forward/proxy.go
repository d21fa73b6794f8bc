//go:build linux

package forward

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/host/netfilter"
	"github.com/portdrift/portdrift/internal/model/port"
)

// kube-proxy's chains in iptables. In both of its modes there, it rewrites servicesChain as a whole. So the
// jumps in that chain tell the mode, while other chains, kube-ipvs0 and virtual servers outlast a change of mode.
const (
	servicesChain     = "KUBE-SERVICES"
	nodePortsChain    = "KUBE-NODEPORTS"
	ipvsNodePortChain = "KUBE-NODE-PORT"
)

// proxyInIPTables reads one family's nat table. In IPVS mode, the addresses are not in it.
func proxyInIPTables(t *netfilter.Table) (proxy port.Proxy, err error) {
	if entries, err := t.Jumps(iptablesHook, servicesChain); len(entries) == 0 || err != nil {
		return port.Proxy{}, err
	}
	jumps, err := t.Jumps(servicesChain, nodePortsChain, ipvsNodePortChain)
	for _, jump := range jumps {
		if jump.Chain == ipvsNodePortChain {
			return port.Proxy{Mode: port.ProxyIPVS}, err
		}
		proxy.Mode = port.ProxyIPTables
		proxy.NodePortAddrs = append(proxy.NodePortAddrs, jump.Addr)
		if jump.Addr.IsUnspecified() && jump.TakesLoopback {
			proxy.NodePortAddrs = append(proxy.NodePortAddrs, port.AllLoopback)
		}
	}
	return proxy, err
}

// mergeProxies joins what several tables show. Where they show two modes, one is a leftover, and nothing
// tells which.
func mergeProxies(proxies []port.Proxy) (merged port.Proxy) {
	for _, proxy := range proxies {
		if proxy.Mode != "" && merged.Mode != "" && proxy.Mode != merged.Mode {
			return port.Proxy{}
		}
		merged.Mode = cmp.Or(merged.Mode, proxy.Mode)
		merged.NodePortAddrs = append(merged.NodePortAddrs, proxy.NodePortAddrs...)
	}
	slices.SortFunc(merged.NodePortAddrs, netip.Addr.Compare)
	merged.NodePortAddrs = slices.Compact(merged.NodePortAddrs)
	return merged
}
