//go:build linux

package forward

import (
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/host/netfilter"
	"github.com/portdrift/portdrift/internal/host/pace"
)

// chainList caches the names of the chains of nf_tables that no jump leads to. Only a list of all chains shows those, and
// that grows with the cluster's Services, so it has its own CPU budgets.
type chainList struct {
	// hooks are the chains that can translate what arrives.
	hooks map[netfilter.TableID][]string
	// leaves are the iptables chains that hold forwards, so that one is still found after the jump to it is deleted.
	leaves map[netfilter.TableID][]string
	// quiet are the tables as they were when listed, less those whose chains come and go with pods and Services.
	quiet []netfilter.TableInfo
	// budget is for a change to any table, and quietBudget for one to those.
	budget, quietBudget pace.Budget
	// waitingFor is the budget that a list is waiting for, or nil.
	waitingFor *pace.Budget
}

func newChainList() chainList {
	return chainList{
		leaves:      map[netfilter.TableID][]string{},
		budget:      pace.Budget{Burst: 20 * time.Millisecond, OneIn: 2000, MaxWait: 10 * time.Minute},
		quietBudget: pace.Budget{Burst: 500 * time.Millisecond, OneIn: 500, MaxWait: 20 * time.Second},
	}
}

var busyTables = []string{"raw", "mangle", "nat", "filter", proxyTable, "calico"}

func (c *chainList) due() bool { return c.waitingFor != nil && c.waitingFor.Wait(time.Now()) <= 0 }

// refresh lists the chains after a change, if a budget allows that.
func (c *chainList) refresh(kernel *netfilter.NFT) error {
	tables, err := kernel.Tables()
	if err != nil {
		return err
	}
	for i := range tables {
		if slices.Contains(busyTables, tables[i].Name) {
			tables[i].Parts = 0
		}
	}
	if c.waitingFor = &c.budget; !slices.Equal(tables, c.quiet) {
		c.waitingFor = &c.quietBudget
	}
	if !c.due() {
		return nil
	}
	start := time.Now()
	hooks, leaves := map[netfilter.TableID][]string{}, map[netfilter.TableID][]string{}
	err = kernel.Chains(isLeaf, func(id netfilter.TableID, name string, hook *netfilter.Hook) {
		if hook == nil {
			leaves[id] = append(leaves[id], name)
		} else if hook.Translates() {
			hooks[id] = append(hooks[id], name)
		}
	})
	c.budget.Spend(start, time.Now())
	c.quietBudget.Spend(start, time.Now())
	if err == nil {
		c.hooks, c.leaves, c.quiet, c.waitingFor = hooks, leaves, tables, nil
	}
	return err
}

// usualHooks are looked for by name too, so that the published ports never wait for a list.
var usualHooks = map[string][]string{
	iptablesTable: {iptablesHook, "prerouting"}, proxyTable: {proxyHook},
	"cni_hostport": {"prerouting"}, "crio-hostports": {"prerouting"}, "docker-bridges": {"nat-PREROUTING"},
}

func (c *chainList) hooksOf(id netfilter.TableID) []string {
	usual := slices.DeleteFunc(slices.Clone(usualHooks[id.Name]), func(name string) bool { return slices.Contains(c.hooks[id], name) })
	return slices.Concat(c.hooks[id], usual)
}
