//go:build linux

package forward

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/host/netfilter"
	"github.com/portdrift/portdrift/internal/model/port"
)

// hookForwards is the forwards that one hook leads to, or those of a table that none does.
type hookForwards struct {
	family   netfilter.Family
	priority int32
	// forwards are Ahead if the hook gets to them before it gets to the Service proxy's chains, as it does with hasProxy.
	forwards []port.Forward
	hasProxy bool
}

// readTable lists the forwards of a table's hooks, newest hook first, and then the published ports that nothing leads to.
// leaves names chains that may exist with no jump to them.
func readTable(t *netfilter.Table, store port.Store, arrivals netfilter.Arrivals, leaves []string) (hooks []hookForwards, err error) {
	reached := map[port.Rule]bool{}
	for _, h := range slices.Backward(t.Hooks) {
		if !h.Translates() {
			continue
		}
		found, hasProxy, hookErr := t.Translations(h, arrivals)
		for _, translation := range found {
			reached[translation.Rule] = true
		}
		hooks, err = append(hooks, hookForwards{t.Family, h.Priority, forwardsOf(t, found, true), hasProxy}), cmp.Or(err, hookErr)
	}
	chains := slices.Concat(roots[t.Name], slices.Sorted(slices.Values(leaves)))
	unreached, chainErr := t.TranslationsIn(chains, store, func(r port.Rule) bool { return reached[r] })
	nameExemptions(t, arrivals, unreached)
	return append(hooks, hookForwards{family: t.Family, forwards: forwardsOf(t, unreached, false)}), cmp.Or(err, chainErr)
}

// nameExemptions tells the rules that an earlier one keeps the traffic from, from those that nothing leads to.
func nameExemptions(t *netfilter.Table, arrivals netfilter.Arrivals, unreached []netfilter.Translation) {
	for _, h := range t.Hooks {
		if len(unreached) == 0 || !h.Translates() {
			continue
		}
		exemptions := t.Exemptions(h, arrivals)
		for i := range unreached {
			unreached[i].Exempt = cmp.Or(unreached[i].Exempt, exemptions[unreached[i].Rule])
		}
	}
}

func forwardsOf(t *netfilter.Table, translations []netfilter.Translation, reached bool) (forwards []port.Forward) {
	seen := map[port.Forward]bool{}
	for _, found := range translations {
		r := found.Rule
		f := port.Forward{
			Writer: r.Writer, Store: r.Store, Chain: cmp.Or(found.Map, r.Chain),
			Reached: reached, Ahead: reached && !found.PastProxy, Transit: reached && found.Transit, Exempt: found.Exempt,
		}
		if r.Writer.Foreign() {
			f.Table, f.Chain, f.Number = r.Table, r.Chain, r.Number
			f.Blanket, f.Partial = found.Blanket, found.Partial
		} else {
			f.Sandbox, f.Network = sandboxOf(r, t.JumpComment(r.Chain))
			found.Ports = publishedPorts(found)
		}
		for _, ports := range found.Ports {
			f.Key, f.Last, f.Target = port.Key{Protocol: found.Protocol, Port: ports.From}, ports.To, found.Target
			if ports.From == ports.To {
				f.Last, f.Target = 0, netip.AddrPortFrom(f.Target.Addr(), cmp.Or(f.Target.Port(), ports.From))
			}
			for _, f.Addr = range found.Addrs {
				if !seen[f] {
					seen[f], forwards = true, append(forwards, f)
				}
			}
		}
	}
	return forwards
}

// publishedPorts are those of a writer that publishes one port with each rule, and always names its target.
func publishedPorts(found netfilter.Translation) port.Ranges {
	if number := portFromComment(found.Rule.Comment); number != 0 && found.Ports.Contains(number) {
		found.Ports = port.Ranges{port.One(number)}
	}
	return slices.DeleteFunc(found.Ports, func(r port.Range) bool { return r.From != r.To || found.Target.Addr().IsUnspecified() })
}
