//go:build linux

package forward

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/host/wire"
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
	for i, f := range []family{ipv4, ipv6} {
		signs.nftables[i], signs.ipvs[i] = b.chainUses(f, proxyTable, proxyHook), b.chainUses(f, iptablesTable, ipvsNodePortChain)
	}
	return signs
}

// chainUses is zero for a chain that is missing, or cannot be read.
func (b *nftBackend) chainUses(f family, table, chain string) (uses uint32) {
	_ = b.conn.Exchange(chainRequest(f, table, chain), func(reply []byte) {
		if count := attribute(attributesOf(reply), unix.NFTA_CHAIN_USE); len(count) == 4 {
			uses = binary.BigEndian.Uint32(count)
		}
	})
	return uses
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
	if after, err := b.currentGeneration(); err != nil || after != generation {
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
	for _, f := range []family{ipv4, ipv6} {
		inNFTables, err := b.proxyInNFTables(f)
		if err != nil {
			return nil, err
		}
		inIPTables, err := proxyInIPTables(f, nftLayouts[iptablesTable].hook, b.jumpFinder(f))
		if err != nil {
			return nil, err
		}
		found = append(found, inNFTables, inIPTables)
	}
	return found, nil
}

func (b *nftBackend) proxyInNFTables(f family) (port.Proxy, error) {
	if _, hooked, err := b.hookOf(f, proxyTable, proxyHook); !hooked || err != nil {
		return port.Proxy{}, err
	}
	addrs, err := b.addrsInSet(f, proxyTable, nodePortIPsSet)
	// kube-proxy deletes the set where nodePortAddresses covers the whole family.
	if errors.Is(err, unix.ENOENT) {
		addrs, err = []netip.Addr{f.wildcard()}, nil
	}
	return port.Proxy{Mode: port.ProxyNFTables, NodePortAddrs: addrs}, err
}

// addrsInSet uses raw netlink, because the library cannot tell a missing set from a failure.
func (b *nftBackend) addrsInSet(f family, table, set string) (addrs []netip.Addr, err error) {
	request := nftRequest(unix.NFT_MSG_GETSETELEM, unix.NLM_F_DUMP, f,
		nl.NewRtAttr(unix.NFTA_SET_ELEM_LIST_TABLE, nl.ZeroTerminated(table)),
		nl.NewRtAttr(unix.NFTA_SET_ELEM_LIST_SET, nl.ZeroTerminated(set)))
	err = b.conn.Exchange(request, func(reply []byte) {
		for _, element := range wire.Attributes(attribute(attributesOf(reply), unix.NFTA_SET_ELEM_LIST_ELEMENTS)) {
			if addr := f.addr(attribute(attribute(element, unix.NFTA_SET_ELEM_KEY), unix.NFTA_DATA_VALUE)); addr.IsValid() {
				addrs = append(addrs, addr)
			}
		}
	})
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs, err
}

// jumpFinder uses raw netlink, because the library would decode every rule and keep them all in memory.
func (b *nftBackend) jumpFinder(f family) jumpFinder {
	return func(chain string, targets ...string) (rules []rule, err error) {
		request := nftRequest(unix.NFT_MSG_GETRULE, unix.NLM_F_DUMP, f,
			nl.NewRtAttr(unix.NFTA_RULE_TABLE, nl.ZeroTerminated(iptablesTable)),
			nl.NewRtAttr(unix.NFTA_RULE_CHAIN, nl.ZeroTerminated(chain)))
		err = b.conn.Exchange(request, func(reply []byte) {
			expressions := attribute(attributesOf(reply), unix.NFTA_RULE_EXPRESSIONS)
			jumpedTo := jumpTarget(expressions)
			if at := slices.IndexFunc(targets, func(target string) bool { return target == string(jumpedTo) }); at >= 0 {
				r := decodeNFTRule(f, comparisons(f, expressions), nil)
				r.action, r.name = jump, targets[at]
				rules = append(rules, r)
			}
		})
		return rules, err
	}
}

// jumpTarget is the chain to which a rule's expressions jump, if they do.
func jumpTarget(expressions []byte) []byte {
	for _, expression := range wire.Attributes(expressions) {
		if string(cString(attribute(expression, unix.NFTA_EXPR_NAME))) != "immediate" {
			continue
		}
		data := attribute(attribute(expression, unix.NFTA_EXPR_DATA), unix.NFTA_IMMEDIATE_DATA)
		verdict := attribute(data, unix.NFTA_DATA_VERDICT)
		code := attribute(verdict, unix.NFTA_VERDICT_CODE)
		if len(code) == 4 && int32(binary.BigEndian.Uint32(code)) == unix.NFT_JUMP {
			return cString(attribute(verdict, unix.NFTA_VERDICT_CHAIN))
		}
	}
	return nil
}

// comparisons decodes the expressions with which a rule tests a packet's header. Each of the others becomes
// a counter, which tests nothing.
func comparisons(f family, expressions []byte) (decoded []expr.Any) {
	for _, expression := range wire.Attributes(expressions) {
		var e expr.Any
		switch string(cString(attribute(expression, unix.NFTA_EXPR_NAME))) {
		case "payload":
			e = &expr.Payload{}
		case "bitwise":
			e = &expr.Bitwise{}
		case "cmp":
			e = &expr.Cmp{}
		}
		if e == nil || expr.Unmarshal(byte(f), bytes.Clone(attribute(expression, unix.NFTA_EXPR_DATA)), e) != nil {
			e = &expr.Counter{}
		}
		decoded = append(decoded, e)
	}
	return decoded
}
