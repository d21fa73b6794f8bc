//go:build linux

package rulesets

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv"
)

func TestMain(m *testing.M) { hosttest.Main(m) }

// backend is the stores that a rule set is written to, in the order of loading.
type backend struct {
	name   string
	stores []port.Store
	// percent is its share of the usual number of rule sets.
	percent int
	// nodes share the rule sets, since each commit to nftables waits in the kernel for far longer than it works.
	nodes int
}

var backends = []backend{
	{"nftables", []port.Store{port.NFTables}, 100, 2},
	{"iptables-nft", []port.Store{port.IPTablesNFT}, 100, 4},
	{"iptables-legacy", []port.Store{port.IPTablesLegacy}, 100, 1},
	{"mixed", []port.Store{port.NFTables, port.IPTablesNFT, port.IPTablesLegacy}, 20, 1},
}

var programs = []string{
	"ip", "ipset", "nft",
	"iptables-nft-restore", "ip6tables-nft-restore", "iptables-legacy-restore", "ip6tables-legacy-restore",
}

// talliesVariable names the directory in which each node's process leaves its tally.
const talliesVariable = "PORTDRIFT_TEST_TALLIES"

// maxFailures is how many failing rule sets a node prints before it stops.
const maxFailures = 5

func TestPathsAgreeWithTheKernel(t *testing.T) {
	testenv.Root(t)
	isNode := os.Getenv(talliesVariable) != ""
	if !isNode {
		t.Setenv(talliesVariable, t.TempDir())
	}
	// Parallel subtests would be limited to one for each CPU.
	var running sync.WaitGroup
	for _, b := range backends {
		for node := range b.nodes {
			running.Go(func() {
				t.Run(fmt.Sprint(b.name, "-", node), func(t *testing.T) {
					// With a pid namespace, a scan need not search all of the machine's processes.
					if hosttest.IsolatedAsInit(t, programs...) {
						b.runNode(t, node)
					}
				})
			})
		}
	}
	running.Wait()
	if !isNode {
		for _, b := range backends {
			b.checkShares(t)
		}
	}
}

func setting(t *testing.T, variable, fallback string) int {
	value, err := strconv.Atoi(cmp.Or(os.Getenv(variable), fallback))
	hosttest.Must(t, err)
	return value
}

// runNode tries this node's share of the rule sets. Each depends only on the seed, the backend and its number.
func (b backend) runNode(t *testing.T, node int) {
	seed := setting(t, "PORTDRIFT_TEST_SEED", "1")
	count := setting(t, "PORTDRIFT_TEST_RULESETS", "700") * b.percent / 100
	n := newTestNode(t)
	var sum tally
	for number, failures := node, 0; number < count && failures < maxFailures; number += b.nodes {
		stream := uint64(crc32.ChecksumIEEE([]byte(b.name)))<<32 | uint64(number)
		set := newRuleSet(newDice(uint64(seed), stream), b.stores)
		trials := n.try(t, set)
		sum.add(tallyOf(trials))
		if i := slices.IndexFunc(trials, trial.wrong); i >= 0 {
			failures++
			t.Errorf("seed %d, rule set %d: %s", seed, number, n.explain(t, set, trials[i]))
		}
	}
	text, err := json.Marshal(sum)
	hosttest.Must(t, err)
	hosttest.Must(t, os.WriteFile(b.tallyFile(node), text, 0o600))
}

func (b backend) tallyFile(node int) string {
	return filepath.Join(os.Getenv(talliesVariable), fmt.Sprint(b.name, "-", node))
}

// tally counts packets. Delivered and Lost are what the kernel did, and Translated is a part of Delivered.
type tally struct{ RuleSets, Packets, Delivered, Lost, Translated, Undecided int }

func tallyOf(trials []trial) tally {
	sum := tally{RuleSets: 1, Packets: len(trials)}
	for _, tr := range trials {
		sum.Delivered += when(tr.arrived(), 1)
		sum.Lost += when(!tr.arrived(), 1)
		sum.Translated += when(tr.arrived() && tr.arrival.target != tr.to.AddrPort(), 1)
		sum.Undecided += when(tr.undecided(), 1)
	}
	return sum
}

func (sum *tally) add(other tally) {
	sum.RuleSets += other.RuleSets
	sum.Packets += other.Packets
	sum.Delivered += other.Delivered
	sum.Lost += other.Lost
	sum.Translated += other.Translated
	sum.Undecided += other.Undecided
}

// checkShares fails if the rule sets were too one-sided to prove much, or too few predictions were made.
func (b backend) checkShares(t *testing.T) {
	var sum tally
	for node := range b.nodes {
		text, err := os.ReadFile(b.tallyFile(node))
		if err != nil {
			return // The node's subtest failed, was skipped or was not selected.
		}
		var part tally
		hosttest.Must(t, json.Unmarshal(text, &part))
		sum.add(part)
	}
	t.Logf("%s: %s", b.name, strings.ToLower(fmt.Sprintf("%+v", sum)))
	if t.Failed() {
		return
	}
	for _, share := range []struct {
		name               string
		count, least, most int
	}{
		{"delivered", sum.Delivered, 25, 75},
		{"delivered after NAT", sum.Translated, 5, 50},
		{"undecided", sum.Undecided, 0, 5},
	} {
		if 100*share.count < share.least*sum.Packets || 100*share.count >= share.most*sum.Packets {
			t.Errorf("%s: %d of %d packets were %s, want %d%% to %d%%",
				b.name, share.count, sum.Packets, share.name, share.least, share.most)
		}
	}
}
