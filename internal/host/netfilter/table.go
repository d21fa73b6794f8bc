//go:build linux

package netfilter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Limits on what is decoded of one table, which keep a read within the agent's memory.
const maxRules, maxElements = 60_000, 100_000

var (
	errMalformed    = errors.New("malformed rule")
	errTooManyRules = fmt.Errorf("more than %d rules of one table bear on the packet", maxRules)
	errSetTooLarge  = errors.New("the set is too large")
)

// backend decodes the parts of one table that are asked for.
type backend interface {
	// rules passes on those of a chain, of which one that is missing has none. Unless jumpsTo is empty, it may leave
	// out the rules that jump to none of those chains.
	rules(chain string, jumpsTo []string, visit func(*rule) bool) error
	set(name string) (*set, error)
}

// Table is one table, as the packets of one family see it. It reads each chain when that is first needed.
type Table struct {
	Family Family
	Name   string
	// Hooks are the chains that the kernel calls, oldest first. Those of nf_tables must first be looked for.
	Hooks []Hook

	backend backend
	// nftFamily is that of the table itself, such as inet. It is 0 in iptables-legacy.
	nftFamily uint8
	chains    map[string][]*rule
	decoded   int
	sets      map[string]*set
	// jumpComments has the comment of a rule that jumps to each chain.
	jumpComments map[string]string
	// needsTracking means that a rule which has been read does.
	needsTracking bool
}

func newTable(f Family, name string, nftFamily uint8, b backend) *Table {
	return &Table{
		Family: f, Name: name, backend: b, nftFamily: nftFamily,
		chains: map[string][]*rule{}, sets: map[string]*set{}, jumpComments: map[string]string{},
	}
}

// Hook is a chain that the kernel calls.
type Hook struct {
	Chain    string
	Priority int32
	number   uint32
	nat      bool
	drops    bool
	// devices are those of an ingress hook.
	devices []string
}

// ingress is the number of that hook in inet tables. That of netdev tables is mapped to it.
const ingress = 5

// Translates reports whether the chain can change the destination of packets from outside.
func (h Hook) Translates() bool { return h.nat && h.number == unix.NF_INET_PRE_ROUTING }

// builtInChains are iptables' names for the hooks, by number.
var builtInChains = []string{"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"}

// legacyPriorities has the tables of iptables.
var legacyPriorities = map[string]int32{"raw": -300, "mangle": -150, "nat": -100, "filter": 0, "security": 50}

// IsIPTables reports whether the table has a name and family that iptables uses.
func (t *Table) IsIPTables() bool {
	_, named := legacyPriorities[t.Name]
	return named && (t.nftFamily == 0 || t.nftFamily == uint8(t.Family))
}

// storeOf names the tool that lists the rules behind a hook. People give their own nftables the names of iptables' too.
func (t *Table) storeOf(hook string) port.Store {
	switch {
	case t.nftFamily == 0:
		return port.IPTablesLegacy
	case t.IsIPTables() && slices.Contains(builtInChains, hook):
		return port.IPTablesNFT
	default:
		return port.NFTables
	}
}

var nftFamilyNames = map[uint8]string{
	unix.NFPROTO_IPV4: "ip", unix.NFPROTO_IPV6: "ip6", unix.NFPROTO_INET: "inet", unix.NFPROTO_NETDEV: "netdev",
}

// describe names a rule, or with nil the chain's policy.
func (t *Table) describe(store port.Store, chain string, r *rule) port.Rule {
	named := port.Rule{Store: store, Table: t.Name, Chain: chain, Writer: t.writerOfRule(chain, r)}
	if r != nil {
		named.Number, named.Comment = uint64(r.position), r.comment
	}
	if store == port.NFTables {
		named.Table = nftFamilyNames[t.nftFamily] + " " + t.Name
		named.Number = cmp.Or(r, &rule{}).handle
	}
	return named
}

func (t *Table) chain(name string) ([]*rule, error) {
	if rules, read := t.chains[name]; read {
		return rules, nil
	}
	var rules []*rule
	err := t.backend.rules(name, nil, func(r *rule) bool {
		rules = append(rules, r)
		r.position = len(rules)
		t.needsTracking = t.needsTracking || r.needsTracking()
		if to := r.ending().chain; to != "" && r.comment != "" && t.WriterOf(to) != port.ServiceProxy {
			t.jumpComments[to] = r.comment
		}
		t.decoded++
		return t.decoded <= maxRules
	})
	if t.decoded > maxRules {
		return nil, errTooManyRules
	}
	if err == nil {
		t.chains[name] = rules
	}
	return rules, err
}

// isSink reports whether a chain that has been read is someone's own way to log and drop whatever is sent to it.
func (t *Table) isSink(chain string) bool {
	chooses := func(o operation) bool {
		switch o := o.(type) {
		case test:
			return !slices.Contains([]field{protocol, familyNumber, unknownField, zero, chance}, o.field)
		case verdict:
			return !slices.Contains([]verdictKind{proceed, drop, reject, leaveChain}, o.kind)
		default:
			return true
		}
	}
	return t.WriterOf(chain) == port.OtherWriter &&
		!slices.ContainsFunc(t.chains[chain], func(r *rule) bool { return slices.ContainsFunc(r.operations, chooses) })
}

// set returns nil for one that cannot be read.
func (t *Table) set(name string) *set {
	s, read := t.sets[name]
	if !read {
		s, _ = t.backend.set(name)
		t.sets[name] = s
	}
	return s
}

// ChainsRead lists the chains that have been read, and have rules.
func (t *Table) ChainsRead() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.chains)), func(name string) bool { return len(t.chains[name]) == 0 })
}

// JumpComment is the comment of a rule that has been read, and jumps to the chain.
func (t *Table) JumpComment(chain string) string { return t.jumpComments[chain] }

// Jump is a rule that jumps to a chain.
type Jump struct {
	Chain string
	// Addr is the destination that it matches, or the family's wildcard for many.
	Addr          netip.Addr
	TakesLoopback bool
}

// Jumps lists the rules of a chain that jump to one of the targets. It keeps no other rule, since a chain may have
// one for each Service.
func (t *Table) Jumps(chain string, targets ...string) (jumps []Jump, err error) {
	err = t.backend.rules(chain, targets, func(r *rule) bool {
		if to := r.ending(); to.kind == jump && slices.Contains(targets, to.chain) {
			addrs := r.destinations(t.Family)
			found := Jump{Chain: to.chain, Addr: t.Family.Wildcard()}
			found.TakesLoopback = t.Family == IPv4 && addrs.contains(numberOf([]byte{127, 0, 0, 1}))
			if addr, single := addrs.single(); single {
				found.Addr = t.Family.addr(addr)
			}
			jumps = append(jumps, found)
		}
		return true
	})
	return jumps, err
}

// destinations is the addresses that the rule's own tests let through.
func (r *rule) destinations(f Family) spans {
	addrs := f.everyAddr()
	for _, o := range r.operations {
		if t, ok := o.(test); ok && t.field == destAddr {
			if values, ok := t.widen(t.values, f.size()); ok && t.invert {
				addrs = addrs.without(values)
			} else if ok {
				addrs, _ = addrs.divide(values)
			}
		}
	}
	return addrs
}
