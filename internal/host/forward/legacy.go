//go:build linux

package forward

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/netfilter"
	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/model/port"
)

// legacyBackend reads one family's nat table of iptables-legacy. The kernel gives the table only as a
// whole, and has no counter of changes, but a change nearly always alters its size.
type legacyBackend struct {
	lastRead
	kernel netfilter.Legacy
	info   netfilter.LegacyInfo
	proxy  port.Proxy
	// resizeBudget limits the reads after a change of size, and pollBudget those that look for other changes.
	// Both wait less than the default grace period, so that stale rules do not become a finding.
	resizeBudget, pollBudget pace.Budget
}

func newLegacyBackend(f netfilter.Family) *legacyBackend {
	return &legacyBackend{
		kernel:       netfilter.Legacy(f),
		resizeBudget: pace.Budget{Burst: 200 * time.Millisecond, OneIn: 500, MaxWait: 10 * time.Second},
		pollBudget:   pace.Budget{OneIn: 2000, MaxWait: 20 * time.Second},
	}
}

func (*legacyBackend) close() {}

func (b *legacyBackend) proxies() []port.Proxy {
	if b.hooks == nil {
		return nil
	}
	return []port.Proxy{b.proxy}
}

func (b *legacyBackend) refresh(arrivals netfilter.Arrivals) bool {
	const what = "iptables-legacy"
	if inUse, err := b.kernel.Has(iptablesTable); !inUse {
		b.info = netfilter.LegacyInfo{}
		return b.set(what, nil, err)
	}
	// A trace has its own copy of the table, for two seconds at most.
	if !netfilter.LegacyMemory.TryLock() {
		if b.hooks != nil || b.err != nil {
			return false
		}
		netfilter.LegacyMemory.Lock()
	}
	defer netfilter.LegacyMemory.Unlock()
	for attempt := 0; ; attempt++ {
		info, err := b.kernel.Info(iptablesTable)
		if err = cmp.Or(err, netfilter.CheckLegacySize("the nat table", int64(info.Size))); err != nil {
			b.info = netfilter.LegacyInfo{}
			return b.set(what, nil, err)
		}
		start, budget := time.Now(), &b.resizeBudget
		// The size may have changed since the last read, even if it is now the same again.
		b.outdated = b.outdated || info != b.info
		if !b.outdated && b.err == nil {
			budget = &b.pollBudget
		}
		if budget.Wait(start) > 0 {
			return false
		}
		hooks, proxy, err := b.read(info, arrivals)
		if replaced := errors.Is(err, unix.EAGAIN); replaced && attempt < 3 {
			continue
		}
		b.info, b.outdated, b.proxy = info, false, proxy
		b.resizeBudget.Spend(start, time.Now())
		b.pollBudget.Spend(start, time.Now())
		return b.set(what, hooks, err)
	}
}

func (b *legacyBackend) read(info netfilter.LegacyInfo, arrivals netfilter.Arrivals) ([]hookForwards, port.Proxy, error) {
	table, release, err := b.kernel.Read(info)
	if err != nil {
		return nil, port.Proxy{}, err
	}
	defer release()
	chains, err := table.FindChains(func(name []byte) bool {
		return isLeaf(name) || slices.ContainsFunc(roots[iptablesTable], func(root string) bool { return root == string(name) })
	})
	if err != nil {
		return nil, port.Proxy{}, err
	}
	leaves := slices.DeleteFunc(chains, func(name string) bool { return !isLeaf([]byte(name)) })
	hooks, err := readTable(table.Table, port.IPTablesLegacy, arrivals, leaves)
	proxy, proxyErr := proxyInIPTables(table.Table)
	return hooks, proxy, cmp.Or(err, proxyErr)
}
