//go:build linux

package netfilter

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"reflect"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/links"
	"github.com/portdrift/portdrift/internal/model/port"
)

// Tracer follows packets through the node as it is now. It is for one question.
type Tracer struct {
	ctx     context.Context
	links   *links.Table
	routers map[Family]*router
}

// NewTracer returns a Tracer whose work ends with the context.
func NewTracer(ctx context.Context, table *links.Table) *Tracer {
	return &Tracer{ctx: ctx, links: table, routers: map[Family]*router{}}
}

func (t *Tracer) router(f Family) (r *router, err error) {
	if t.routers[f] == nil {
		t.routers[f], err = newRouter(f, t.links)
	}
	return t.routers[f], err
}

// FromOutside returns a test of whether a source's packets to an address come from outside the node.
func (t *Tracer) FromOutside(to netip.Addr) func(source netip.Addr) bool {
	var sources spans
	if r, err := t.router(FamilyOf(to)); err == nil && r.arrival(to) != nil {
		sources = r.sources(r.arrival(to))
	}
	return func(source netip.Addr) bool { return sources.contains(numberOfAddr(source)) }
}

// Paths follows each packet. It reads the rules until no transaction has come in between, or two reads agree.
func (t *Tracer) Paths(fromOutside []port.Destination, relayed ...port.Relayed) (paths []port.Path, err error) {
	var destinations []port.Relayed
	for _, d := range fromOutside {
		destinations = append(destinations, port.Relayed{Destination: d})
	}
	destinations = append(destinations, relayed...)
	destinations = destinations[:min(len(destinations), port.MaxTraced)]
	var families []Family
	for _, d := range destinations {
		if !slices.Contains(families, FamilyOf(d.Addr)) {
			families = append(families, FamilyOf(d.Addr))
		}
	}
	for attempt := 0; attempt < 4 && len(families) > 0; attempt++ {
		earlier, changed := paths, false
		paths, changed, err = t.readOnce(families, destinations)
		if replaced := errors.Is(err, unix.EAGAIN); !replaced && (err != nil || !changed || attempt > 0 && reflect.DeepEqual(paths, earlier)) {
			return paths, err
		}
		err = errors.New("the rules keep changing while they are read")
	}
	return nil, err
}

func (t *Tracer) readOnce(families []Family, destinations []port.Relayed) (paths []port.Path, changed bool, err error) {
	rules, err := openRuleset(t.ctx, families, allLegacyTables)
	if err != nil {
		return nil, false, err
	}
	defer rules.close()
	sets := newIPSets(t.ctx)
	for _, d := range destinations {
		r, err := t.router(FamilyOf(d.Addr))
		if err != nil {
			return paths, false, err
		}
		in, relayed := r.arrival(d.Addr), d.Peer.IsValid()
		if relayed {
			in = r.towards(d.Peer)
		}
		if in == nil {
			continue
		} else if d.Addr.IsUnspecified() && !relayed {
			d.Addr = in.AddrsOf(d.Addr)[0]
		}
		if slices.ContainsFunc(paths, func(p port.Path) bool { return p.Destination == d.Destination && p.Relayed == relayed }) {
			continue
		}
		j := journey{walker{ctx: t.ctx, ipsets: sets, isLocal: r.isLocal}, rules, r, in}
		path := j.follow(d.Destination)
		path.Relayed, path.PeerRouted = relayed, relayed && r.hasOwnRoute(d.Peer)
		if err := cmp.Or(j.err, context.Cause(t.ctx)); err != nil {
			return paths, false, err
		}
		paths = append(paths, path)
	}
	return paths, rules.changed(), nil
}

// journey is one packet's way through the node.
type journey struct {
	walker
	rules  *ruleset
	router *router
	in     *links.Link
}

func (j *journey) follow(to port.Destination) port.Path {
	sources, local := j.router.sources(j.in), j.isLocal(to.Addr)
	all := []packets{{
		many:  [3]spans{sources, only(numberOfAddr(to.Addr)), only(small(uint64(to.Port)))},
		state: state{in: j.in, protocol: to.Protocol.Number(), local: local},
	}}
	j.stage = port.BeforeRouting
	forNode, sentOn := j.route(j.through(unix.NF_INET_PRE_ROUTING, j.through(ingress, all)))
	j.stage = port.Input
	j.end(j.through(unix.NF_INET_LOCAL_IN, forNode), port.ForNode)
	j.stage = port.Forwarding
	j.end(j.through(unix.NF_INET_POST_ROUTING, j.through(unix.NF_INET_FORWARD, sentOn)), port.SentOn)
	path := port.Path{Destination: to, Link: j.in.Name, Transit: !local, Branches: branches(j.stopped, j.exemptions, sources, j.router.family)}
	if len(path.Branches) == 0 || len(path.Branches) > port.MaxBranches {
		j.err = cmp.Or(j.err, errTooManyPaths)
	}
	for i := range path.Branches {
		b := &path.Branches[i]
		b.Route = j.router.kindOf(b.Target.Addr(), b.Link)
	}
	return path
}

func (j *journey) end(all []packets, fate port.Fate) {
	j.stage = ""
	for _, p := range all {
		j.stop(p, fate, place{})
	}
}

func (j *journey) route(all []packets) (forNode, sentOn []packets) {
	for _, p := range all {
		to := p.destination(j.router.family).Addr()
		switch hop := j.router.lookUp(to, nativeUint32(p.marks[0].bytes(4), 0)); {
		case to.IsLoopback() && !j.router.routesLoopback(j.in):
			j.end([]packets{p}, port.ToLoopback)
		case hop.local:
			forNode = append(forNode, p)
		case hop.link == nil:
			j.end([]packets{p}, port.NoRoute)
		case !j.router.forwards(j.in):
			j.end([]packets{p}, j.router.notForwarding())
		default:
			p.out = hop.link
			sentOn = append(sentOn, p)
		}
	}
	return forNode, sentOn
}
