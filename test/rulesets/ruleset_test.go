//go:build linux

package rulesets

import (
	"slices"
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
)

// ruleSet is one state of the node, with the packets to try on it. Rules of a family that it sends no packet of may
// remain from an earlier one.
type ruleSet struct {
	sysctls      []string
	scripts      []script
	destinations []port.Destination
}

// script is the input of a command.
type script struct {
	command string
	lines   []string
}

func newRuleSet(d *dice, stores []port.Store) ruleSet {
	f := d.family()
	set := ruleSet{sysctls: d.sysctls(), destinations: d.destinations(f)}
	var sets ipsets
	for _, store := range stores {
		if store == port.NFTables {
			set.scripts = append(set.scripts, script{"nft -f -", nftScript(d, f, len(stores) > 1)})
			continue
		}
		command := strings.Replace(string(store), "iptables", f.iptables, 1) + "-restore"
		lines := iptablesScript(d, f, &sets, len(stores))
		set.scripts = append(set.scripts, script{command, lines})
	}
	if sets.lines != nil {
		set.scripts = slices.Insert(set.scripts, 0, script{"ipset -exist restore", sets.lines})
	}
	if slices.Equal(stores, []port.Store{port.NFTables}) {
		set.destinations = d.destinations(f, f, f, ipv4, ipv6)
	}
	return set
}

func (s ruleSet) load(t *testing.T) {
	sysctl(t, s.sysctls...)
	for _, script := range s.scripts {
		hosttest.Run(t, script.command, script.text())
	}
}

func (s script) text() string { return strings.Join(s.lines, "\n") + "\n" }

func (s ruleSet) String() string {
	text := "sysctls: " + strings.Join(s.sysctls, " ") + "\n"
	for _, script := range s.scripts {
		text += script.command + " <<EOF\n" + script.text() + "EOF\n"
	}
	return text
}

// shrink drops each rule that the failure does not need.
func (s ruleSet) shrink(fails func(ruleSet) bool) ruleSet {
	for i := range s.scripts {
		for at := 0; at < len(s.scripts[i].lines); at++ {
			line := s.scripts[i].lines[at]
			if !strings.HasPrefix(line, "-A ") && !strings.HasPrefix(line, "add rule ") {
				continue
			}
			smaller := s
			smaller.scripts = slices.Clone(s.scripts)
			smaller.scripts[i].lines = slices.Delete(slices.Clone(s.scripts[i].lines), at, at+1)
			if fails(smaller) {
				s = smaller
				at--
			}
		}
	}
	return s
}
