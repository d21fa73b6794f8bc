//go:build linux

package forward

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/host/netfilter"
	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/model/port"
)

// nftBackend reads nf_tables, which also holds the rules of iptables-nft.
type nftBackend struct {
	lastRead
	kernel     *netfilter.NFT
	generation uint32
	budget     pace.Budget
	chains     chainList
	proxy      nftProxy
}

func newNFTBackend() *nftBackend {
	return &nftBackend{
		kernel: netfilter.NewNFT(context.Background()),
		budget: pace.Budget{Burst: 200 * time.Millisecond, OneIn: 500, MaxWait: time.Second},
		chains: newChainList(), proxy: nftProxy{budget: nftProxyBudget},
	}
}

func (b *nftBackend) close() { b.kernel.Close() }

func (b *nftBackend) proxies() []port.Proxy { return b.proxy.found }

const nftName = "nftables"

func (b *nftBackend) refresh(arrivals netfilter.Arrivals) bool {
	if !b.kernel.Present() {
		return false
	}
	generation, err := b.kernel.Generation()
	if err != nil {
		return b.set(nftName, nil, err)
	}
	reread := b.refreshForwards(generation, arrivals)
	return b.refreshProxy(generation) || reread
}

func (b *nftBackend) refreshForwards(generation uint32, arrivals netfilter.Arrivals) bool {
	unchanged := generation == b.generation && b.err == nil && !b.outdated && !b.chains.due()
	if unchanged || b.budget.Wait(time.Now()) > 0 {
		return false
	}
	if err := b.chains.refresh(b.kernel); err != nil {
		return b.set(nftName, nil, err)
	}
	start := time.Now()
	hooks, err := b.readConsistent(generation, arrivals)
	b.budget.Spend(start, time.Now())
	// A transaction since the list was made may have added a hook.
	b.outdated = b.generation != generation
	return b.set(nftName, hooks, err)
}

// readConsistent reads until no transaction has come in between, or else two reads agree.
func (b *nftBackend) readConsistent(generation uint32, arrivals netfilter.Arrivals) (hooks []hookForwards, err error) {
	for attempt := range 4 {
		earlier := hooks
		b.generation = generation
		var readErr error
		hooks, readErr = b.read(arrivals)
		if generation, err = b.kernel.Generation(); err != nil {
			return nil, err
		}
		if generation == b.generation || attempt > 0 && reflect.DeepEqual(hooks, earlier) {
			return hooks, readErr
		}
	}
	return nil, errors.New("the rules keep changing while they are read")
}

func (b *nftBackend) read(arrivals netfilter.Arrivals) (hooks []hookForwards, err error) {
	all, err := b.kernel.Tables()
	if err != nil {
		return nil, err
	}
	// Of two hooks with one priority the kernel calls the newer first.
	for _, info := range slices.Backward(all) {
		for _, f := range netfilter.Families() {
			if !info.Serves(f) {
				continue
			}
			found, err := b.readTable(info, b.kernel.Table(info.TableID, f), arrivals)
			if hooks = append(hooks, found...); err != nil {
				return hooks, err
			}
		}
	}
	return hooks, nil
}

func (b *nftBackend) readTable(info netfilter.TableInfo, t *netfilter.Table, arrivals netfilter.Arrivals) ([]hookForwards, error) {
	for _, name := range b.chains.hooksOf(info.TableID) {
		if hook, _, err := b.kernel.Chain(info.TableID, name); err != nil {
			return nil, err
		} else if hook != nil && !info.Dormant {
			t.Hooks = append(t.Hooks, *hook)
		}
	}
	if !t.IsIPTables() || t.Name != iptablesTable {
		return readTable(t, port.NFTables, arrivals, nil)
	}
	hooks, err := readTable(t, port.IPTablesNFT, arrivals, b.chains.leaves[info.TableID])
	if err == nil {
		b.chains.leaves[info.TableID] = slices.DeleteFunc(t.ChainsRead(), func(name string) bool { return !isLeaf([]byte(name)) })
	}
	return hooks, err
}
