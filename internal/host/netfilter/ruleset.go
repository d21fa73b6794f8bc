//go:build linux

package netfilter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// ErrPermission is the error of a process that may not read rules.
var ErrPermission = errors.New("reading rules needs root, with CAP_NET_ADMIN")

// ruleset is every table that some families' packets can meet.
type ruleset struct {
	nft *NFT
	// generation is that of nf_tables before anything was read.
	generation uint32
	// tables are oldest first, and those of iptables-legacy count as the oldest.
	tables   []*Table
	releases []func()
}

func openRuleset(ctx context.Context, families []Family, legacyTables []string) (*ruleset, error) {
	s := &ruleset{nft: NewNFT(ctx)}
	err := s.addLegacy(families, legacyTables)
	if err == nil && s.nft.Present() {
		err = s.addNFT(families)
	}
	if err == nil {
		return s, nil
	}
	if s.close(); errors.Is(err, os.ErrPermission) {
		err = ErrPermission
	}
	return nil, err
}

func (s *ruleset) close() {
	s.nft.Close()
	for _, release := range slices.Backward(s.releases) {
		release()
	}
}

func (s *ruleset) addLegacy(families []Family, names []string) error {
	var size int64
	for _, f := range families {
		for _, name := range names {
			if inUse, err := Legacy(f).Has(name); err != nil {
				return err
			} else if !inUse {
				continue
			}
			if size == 0 {
				LegacyMemory.Lock()
				s.releases = append(s.releases, LegacyMemory.Unlock)
			}
			info, err := Legacy(f).Info(name)
			size += int64(info.Size)
			if err = cmp.Or(err, CheckLegacySize("what iptables-legacy holds", size)); err != nil {
				return err
			}
			table, release, err := Legacy(f).Read(info)
			if err != nil {
				return err
			}
			s.tables, s.releases = append(s.tables, table.Table), append(s.releases, release)
		}
	}
	return nil
}

func (s *ruleset) addNFT(families []Family) (err error) {
	if s.generation, err = s.nft.Generation(); err != nil {
		return err
	}
	infos, err := s.nft.Tables()
	hooks := map[TableID][]Hook{}
	if err == nil && len(infos) > 0 {
		err = s.nft.Chains(func([]byte) bool { return false }, func(id TableID, _ string, h *Hook) { hooks[id] = append(hooks[id], *h) })
	}
	for _, info := range infos {
		for _, f := range families {
			if info.Serves(f) && !info.Dormant {
				t := s.nft.Table(info.TableID, f)
				t.Hooks, s.tables = hooks[info.TableID], append(s.tables, t)
			}
		}
	}
	return err
}

// changed reports whether a transaction may have hidden rules from a dump.
func (s *ruleset) changed() bool {
	if !s.nft.Present() {
		return false
	}
	generation, err := s.nft.Generation()
	return err != nil || generation != s.generation
}

// call is one chain at one hook.
type call struct {
	table *Table
	Hook
}

// Where conntrack and NAT are among the priorities of a hook. The chains of NAT all run from that one place.
const trackingPriority, destNATPriority, sourceNATPriority = -200, -100, 100

func natPriority(hook uint32) int32 {
	return int32(either(hook == unix.NF_INET_PRE_ROUTING, destNATPriority, sourceNATPriority))
}

// needsTracking reports whether a rule that has been read turns conntrack on for the family.
func (s *ruleset) needsTracking(f Family) bool {
	return slices.ContainsFunc(s.tables, func(t *Table) bool { return t.Family == f && t.needsTracking })
}

// calls lists a hook's chains in the kernel's order. Of two with one priority, it calls the newer first.
func (s *ruleset) calls(f Family, number uint32) (calls []call) {
	for _, t := range slices.Backward(s.tables) {
		for _, h := range slices.Backward(t.Hooks) {
			if t.Family == f && h.number == number {
				calls = append(calls, call{t, h})
			}
		}
	}
	outer := func(c call) int32 {
		if !c.nat {
			return c.Priority
		}
		return natPriority(number)
	}
	slices.SortStableFunc(calls, func(a, b call) int {
		return cmp.Or(cmp.Compare(outer(a), outer(b)), either(a.nat, 1, 0)-either(b.nat, 1, 0), cmp.Compare(a.Priority, b.Priority))
	})
	return calls
}

var allLegacyTables = slices.Sorted(maps.Keys(legacyPriorities))

// HasNAT reports whether the network namespace of the calling thread has a rule that may translate or divert what arrives.
func HasNAT(ctx context.Context) (bool, error) {
	s, err := openRuleset(ctx, Families(), []string{"nat", "mangle"})
	if err != nil {
		return false, err
	}
	defer s.close()
	for _, f := range Families() {
		for _, c := range s.calls(f, unix.NF_INET_PRE_ROUTING) {
			if rules, err := c.table.chain(c.Chain); err != nil {
				return false, fmt.Errorf("reading a pod's rules: %w", err)
			} else if len(rules) > 0 && (c.nat || c.table.Name == "mangle") {
				return true, nil
			}
		}
	}
	return false, nil
}
