package ledger

import (
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
)

// updateForwards corrects the snapshot's rules by the node's trace, which is newer by some seconds.
func (j joiner) updateForwards() {
	trace := j.Traces[j.Object.Name]
	if trace == nil {
		return
	}
	for _, p := range j.Ports {
		var paths []port.Path
		for _, path := range trace.Paths {
			if path.Key == p.Key {
				paths = append(paths, path)
			}
		}
		if len(paths) > 0 {
			j.addTracedForwards(p, paths)
			dropGoneForwards(p, paths)
		}
	}
}

// addTracedForwards adds the hostPorts' rules that the paths have met.
func (j joiner) addTracedForwards(p *Port, paths []port.Path) {
	for _, path := range paths {
		for _, b := range path.Branches {
			if b.NAT.Writer != port.Portmap && b.NAT.Writer != port.CRIO ||
				slices.ContainsFunc(p.Forwards, func(f Forward) bool { return f.Target == b.Target }) {
				continue
			}
			if at := slices.IndexFunc(p.Claims, func(c Claim) bool { return slices.Contains(c.Pod.IPs, b.Target.Addr()) }); at >= 0 {
				f := j.ExpectedForward(p.Claims[at])
				if !f.Addr.IsValid() || f.Addr.IsUnspecified() {
					f.Addr = port.WildcardLike(b.Target.Addr())
				}
				f.Target, f.Writer, f.Store, f.Chain, f.Whole = b.Target, b.NAT.Writer, b.NAT.Store, b.NAT.Chain, port.One(p.Port)
				p.Forwards = append(p.Forwards, f)
			}
		}
	}
}

func dropGoneForwards(p *Port, paths []port.Path) {
	var kept []Forward
	for i, f := range p.Forwards {
		if !isGone(p.Forwards, i, paths) {
			kept = append(kept, f)
		}
	}
	p.Forwards = kept
}

// isGone reports whether one of a port's rules should have taken some of the paths, and all of those went past it.
func isGone(rules []Forward, at int, paths []port.Path) (gone bool) {
	for _, path := range paths {
		if !rules[at].isDue(path) {
			continue
		}
		for _, b := range path.Branches {
			if !wentPast(rules, at, b) {
				return false
			}
		}
		gone = true
	}
	return gone
}

// isDue reports whether the rule takes all packets of a path that come to it.
func (f Forward) isDue(path port.Path) bool {
	matches := f.Addr == path.Addr && !f.Addr.IsLoopback() || !path.Transit && f.Addr == port.WildcardLike(path.Addr)
	return matches && f.Reached && !f.Partial && f.Store != port.BPFMap && !path.Relayed
}

// wentPast reports whether a branch came to the place of one of a port's rules, and went on.
func wentPast(rules []Forward, at int, b port.Branch) bool {
	if b.NAT.IsZero() {
		return b.Stage != port.BeforeRouting && !b.KeptFromNAT()
	}
	if b.NAT.Writer == port.ServiceProxy {
		return rules[at].Ahead
	}
	return slices.IndexFunc(rules, func(f Forward) bool { return f.Took(b) }) > at
}

// Took reports whether the branch's NAT is like the rule's.
func (f Forward) Took(b port.Branch) bool {
	sameTarget := f.Target == b.Target || f.Target.Addr().IsUnspecified() && f.Target.Port() == b.Target.Port()
	return f.Reached && f.Writer == b.NAT.Writer && f.Store == b.NAT.Store && sameTarget
}
