//go:build linux

package forward

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
)

// table gives the rules of one table of one family.
type table interface {
	// chain is empty for a chain that does not exist.
	chain(name string) ([]rule, error)
	// elements gives each element of a map as the rule that it amounts to.
	elements(name string) ([]rule, error)
}

// Limits on a walk. The kernel allows no loops, but many jumps can lead to one chain.
const (
	maxDepth = 16
	maxSteps = 1 << 18
)

var errTooManyPaths = errors.New("too many paths lead through the NAT rules")

// forwardID identifies a forward, to which several jumps may lead.
type forwardID struct {
	chain string
	index int
	key   port.Key
}

// walker follows a table's rules as packets would.
type walker struct {
	table
	layout
	family family
	chains map[string][]rule
	steps  int
	err    error

	// fromPrerouting is whether the walk began at a working prerouting hook.
	fromPrerouting     bool
	reached, unreached []port.Forward
	found              map[forwardID]int
}

// isReached marks a forward in walker.found, which otherwise holds an index into unreached.
const isReached = -1

// walk lists a table's forwards: first those that are reached, in order. leaves names chains that
// may exist with no jump to them.
func walk(t table, l layout, f family, hooked bool, leaves []string) ([]port.Forward, error) {
	w := walker{
		table: t, layout: l, family: f, fromPrerouting: hooked,
		chains: map[string][]rule{}, found: map[forwardID]int{},
	}
	w.follow(l.hook, nil, sandbox{}, 0)
	w.fromPrerouting = false
	for _, name := range slices.Concat(l.roots, leaves) {
		if _, seen := w.chains[name]; !seen {
			w.follow(name, nil, sandbox{}, 0)
		}
	}
	unreached := slices.DeleteFunc(w.unreached, func(f port.Forward) bool { return f.Reached })
	return append(w.reached, unreached...), w.err
}

func (w *walker) follow(name string, path []step, from sandbox, depth int) {
	rules, seen := w.chains[name]
	if !seen {
		var err error
		rules, err = w.chain(name)
		w.chains[name] = rules
		w.err = cmp.Or(w.err, err)
	}
	path = slices.Clip(path)
	for index, r := range rules {
		w.steps++
		if w.steps > maxSteps || depth > maxDepth {
			w.err = cmp.Or(w.err, errTooManyPaths)
			return
		}
		switch r.action {
		case jump, goTo:
			if !isKubeProxyChain([]byte(r.name)) {
				w.follow(r.name, append(path, step{r.match, true}), cmp.Or(w.sandboxFromComment(r.comment), from), depth+1)
			}
		case translate:
			w.add(name, index, r, path, cmp.Or(w.sandboxFromComment(r.comment), from))
		case translateByMap:
			elements, err := w.elements(r.name)
			w.err = cmp.Or(w.err, err)
			for i, element := range elements {
				w.add(r.name, i, element, append(path, step{r.match, true}), sandbox{})
			}
		}
		if r.action == goTo || r.action == leaveChain || r.action == leaveTable {
			path = append(path, step{r.match, false})
		}
	}
}

// add records a DNAT rule. If the rule has no protocol, address or port, it takes that of the nearest jump that
// has one.
func (w *walker) add(chain string, index int, r rule, path []step, from sandbox) {
	for _, s := range slices.Backward(path) {
		if s.mustMatch {
			r.protocol, r.addr = cmp.Or(r.protocol, s.protocol), cmp.Or(r.addr, s.addr)
			if r.ports == nil {
				r.ports = s.ports
			}
		}
	}
	if r.ports == nil {
		r.ports = port.Ranges{port.One(portFromComment(r.comment))}
	}
	writer, protocol := w.writerOf(chain), protocolOf(r.protocol)
	if writer == "" || protocol == "" || !r.target.Addr().IsValid() {
		return
	}
	for _, ports := range r.ports {
		if ports.From == 0 || ports.From != ports.To {
			continue // the known writers publish one port per rule
		}
		forward := port.Forward{
			Key:    port.Key{Protocol: protocol, Port: ports.From},
			Addr:   cmp.Or(r.addr, w.family.wildcard()),
			Target: netip.AddrPortFrom(r.target.Addr(), cmp.Or(r.target.Port(), ports.From)),
			Writer: writer, Store: w.store, Chain: chain, Sandbox: from.id, Network: from.network,
		}
		forward.Reached = w.fromPrerouting && isReachable(path, forward)
		w.record(forwardID{chain, index, forward.Key}, forward)
	}
}

func (w *walker) record(id forwardID, forward port.Forward) {
	earlier, seen := w.found[id]
	switch {
	case forward.Reached && (!seen || earlier != isReached):
		if seen {
			w.unreached[earlier].Reached = true
		}
		w.found[id] = isReached
		w.reached = append(w.reached, forward)
	case !seen:
		w.found[id] = len(w.unreached)
		w.unreached = append(w.unreached, forward)
	}
}
