//go:build linux

package rulesets

import (
	"slices"
	"strings"
)

// ipsets is the script for the sets that a rule set uses. A name always has the same type, because rules that are
// still loaded keep a set from being destroyed.
type ipsets struct{ lines []string }

// match fills a set, and returns the arguments of --match-set for it.
func (s *ipsets) match(d *dice, f *family) string {
	service := func() string { return "," + d.protocol() + ":" + d.port() }
	hosts := func() string {
		return s.fill(d, f, "hosts", "hash:ip", func() string { return pick(d, d.sourceAddr(f), d.destinationAddr(f)) })
	}
	networks := func() string {
		return s.fill(d, f, "networks", "hash:net", func() string {
			return pick(d, d.sourcePrefix(f), d.destinationPrefix(f)) + d.maybe(15, " nomatch")
		})
	}
	return d.draw(1,
		option{4, func() string { return hosts() + pick(d, " src", " dst") }},
		option{6, func() string { return networks() + pick(d, " src", " src", " dst") }},
		option{3, func() string {
			entry := func() string { return d.destinationAddr(f) + service() }
			return s.fill(d, f, "services", "hash:ip,port", entry) + " dst,dst"
		}},
		option{2, func() string {
			entry := func() string { return d.sourcePrefix(f) + service() }
			return s.fill(d, f, "clients", "hash:net,port", entry) + " src,dst"
		}},
		option{2, func() string { return s.fill(d, f, "ports", "bitmap:port range 0-65535", d.port) + " dst" }},
		option{1, func() string {
			members := []string{hosts(), networks()}
			return s.fill(d, f, "lists", "list:set", func() string { return pick(d, members...) }) + " src"
		}},
	)
}

func (s *ipsets) fill(d *dice, f *family, stem, kind string, entry func() string) (name string) {
	name = stem + "-" + f.nft
	if slices.Contains(s.lines, "flush "+name) {
		return name
	}
	if f == ipv6 && strings.HasPrefix(kind, "hash:") {
		kind += " family inet6"
	}
	s.lines = append(s.lines, "create "+name+" "+kind, "flush "+name)
	for _, e := range d.several(entry) {
		s.lines = append(s.lines, "add "+name+" "+e)
	}
	return name
}
