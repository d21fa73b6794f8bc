//go:build linux

package forward

import (
	"errors"
	"net/netip"
	"reflect"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/netfilter"
	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/model/port"
)

// kube-proxy's names in nftables mode.
const (
	proxyTable     = "kube-proxy"
	proxyHook      = "nat-prerouting"
	nodePortIPsSet = "nodeport-ips"
)

// nftProxy is what nf_tables shows of kube-proxy, in any mode. Reading that of iptables-nft takes a dump of a
// rule for each Service, so it has its own CPU budget, which a change of mode renews.
type nftProxy struct {
	// found has an entry for each table and family.
	found      []port.Proxy
	generation uint32
	signs      modeSigns
	budget     pace.Budget
}

var nftProxyBudget = pace.Budget{Burst: 100 * time.Millisecond, OneIn: 2000, MaxWait: 5 * time.Minute}

// modeSigns are cheap to read, and change with the mode. They count, for each family, the rules in and the
// jumps to one chain of nftables mode and one of IPVS mode.
type modeSigns struct {
	nftables, ipvs [2]uint32
}

func (b *nftBackend) readModeSigns() (signs modeSigns) {
	for i, f := range netfilter.Families() {
		// A chain that cannot be read counts as missing.
		_, signs.nftables[i], _ = b.kernel.Chain(netfilter.OwnTable(f, proxyTable), proxyHook)
		_, signs.ipvs[i], _ = b.kernel.Chain(netfilter.OwnTable(f, iptablesTable), ipvsNodePortChain)
	}
	return signs
}

// refreshProxy reports whether anything has changed. After a failure, nothing is known until the next read.
func (b *nftBackend) refreshProxy(generation uint32) (changed bool) {
	if generation == b.proxy.generation {
		return false
	}
	if signs := b.readModeSigns(); signs != b.proxy.signs {
		b.proxy.signs, b.proxy.budget = signs, nftProxyBudget
	}
	start := time.Now()
	if b.proxy.budget.Wait(start) > 0 {
		return false
	}
	found, err := b.readProxy()
	b.proxy.budget.Spend(start, time.Now())
	if after, err := b.kernel.Generation(); err != nil || after != generation {
		return false // a transaction during a dump can hide rules
	}
	if err == nil {
		b.proxy.generation = generation
	}
	changed = !reflect.DeepEqual(found, b.proxy.found)
	b.proxy.found = found
	return changed
}

func (b *nftBackend) readProxy() (found []port.Proxy, err error) {
	for _, f := range netfilter.Families() {
		inNFTables, err := b.proxyInNFTables(f)
		if err != nil {
			return nil, err
		}
		inIPTables, err := proxyInIPTables(b.kernel.Table(netfilter.OwnTable(f, iptablesTable), f))
		if err != nil {
			return nil, err
		}
		found = append(found, inNFTables, inIPTables)
	}
	return found, nil
}

func (b *nftBackend) proxyInNFTables(f netfilter.Family) (port.Proxy, error) {
	table := netfilter.OwnTable(f, proxyTable)
	if hook, _, err := b.kernel.Chain(table, proxyHook); hook == nil || err != nil {
		return port.Proxy{}, err
	}
	addrs, err := b.kernel.Addrs(table, nodePortIPsSet)
	// kube-proxy deletes the set where nodePortAddresses covers the whole family.
	if errors.Is(err, unix.ENOENT) {
		addrs, err = []netip.Addr{f.Wildcard()}, nil
	}
	return port.Proxy{Mode: port.ProxyNFTables, NodePortAddrs: addrs}, err
}
