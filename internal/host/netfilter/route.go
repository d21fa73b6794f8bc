//go:build linux

package netfilter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/links"
	"github.com/portdrift/portdrift/internal/model/port"
)

// maxRoutes bounds the routes that are read, on a node that has the whole Internet's.
const maxRoutes = 50_000

// router knows where packets come from and where they go, in one family.
type router struct {
	family Family
	links  *links.Table
	routes []route
	found  map[routeKey]nextHop
	out    map[uint32]*links.Link
}

// route is one of the main table. Its link is 0 if it leads nowhere.
type route struct {
	netip.Prefix
	link     uint32
	priority int
	// gateway is the zero Addr on a direct route, and the first of several.
	gateway netip.Addr
	// connected marks the route that comes with an address of its link.
	connected bool
}

// isDefault counts the two halves with which a VPN overrides the default route.
func (rt route) isDefault() bool { return rt.Bits() <= 1 }

type routeKey struct {
	to   netip.Addr
	mark uint32
}

// nextHop has no link where there is no route.
type nextHop struct {
	local bool
	link  *links.Link
}

func newRouter(f Family, table *links.Table) (*router, error) {
	r := &router{family: f, links: table, found: map[routeKey]nextHop{}, out: map[uint32]*links.Link{}}
	err := netlink.RouteListFilteredIter(either(f == IPv4, netlink.FAMILY_V4, netlink.FAMILY_V6), &netlink.Route{}, 0, func(found netlink.Route) bool {
		if len(found.MultiPath) > 0 {
			found.LinkIndex, found.Gw, found.Via = found.MultiPath[0].LinkIndex, found.MultiPath[0].Gw, found.MultiPath[0].Via
		}
		if via, ofOtherFamily := found.Via.(*netlink.Via); ofOtherFamily {
			found.Gw = via.Addr
		}
		gateway, _ := netip.AddrFromSlice(found.Gw)
		prefix := netip.PrefixFrom(f.Wildcard(), 0)
		if found.Dst != nil {
			addr, _ := netip.AddrFromSlice(found.Dst.IP)
			bits, _ := found.Dst.Mask.Size()
			prefix = netip.PrefixFrom(addr.Unmap(), bits)
		}
		if prefix.IsValid() && FamilyOf(prefix.Addr()) == f {
			connected := found.Protocol == unix.RTPROT_KERNEL
			r.routes = append(r.routes, route{prefix, uint32(found.LinkIndex), found.Priority, gateway.Unmap(), connected})
		}
		return len(r.routes) < maxRoutes
	})
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, fmt.Errorf("listing routes: %w", err)
	}
	slices.SortStableFunc(r.routes, func(a, b route) int { return cmp.Or(a.Bits()-b.Bits(), a.priority-b.priority) })
	return r, nil
}

// arrival is the link on which a packet from outside comes to an address: the one that has it, or else the one of the
// default route. It is nil if no link has an address of the family.
func (r *router) arrival(to netip.Addr) *links.Link {
	var best *links.Link
	bestRank := 0
	for i := range r.links.Links {
		link, rank := &r.links.Links[i], 0
		isDefault := func(rt route) bool { return rt.Bits() == 0 && rt.link == link.Index }
		switch at := slices.IndexFunc(r.routes, isDefault); {
		case len(link.AddrsOf(to)) == 0:
		case !link.Inner && slices.Contains(link.Addrs, to):
			return link
		case at >= 0:
			rank = 2 + len(r.routes) - at
		case !link.Inner:
			rank = 1
		}
		if rank > bestRank {
			best, bestRank = link, rank
		}
	}
	return best
}

// towards is the link by which the node reaches another machine, or nil.
func (r *router) towards(peer netip.Addr) *links.Link {
	hop := r.lookUp(peer, 0)
	if hop.local || hop.link == nil {
		return nil
	}
	return cmp.Or(r.link(hop.link.Index), hop.link)
}

// link is nil for one that has no address.
func (r *router) link(index uint32) *links.Link {
	if at := slices.IndexFunc(r.links.Links, func(l links.Link) bool { return l.Index == index }); at >= 0 {
		return &r.links.Links[at]
	}
	return nil
}

var notSources = []string{"0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/8", "fe80::/10", "ff00::/8"}

// sources are the addresses from which a packet can come on a link: all but the node's own, and those that are routed
// through other links, as its pods' are.
func (r *router) sources(link *links.Link) spans {
	var own []span
	for _, text := range notSources {
		if prefix := netip.MustParsePrefix(text); FamilyOf(prefix.Addr()) == r.family {
			own = append(own, spanOfPrefix(prefix))
		}
	}
	for _, addr := range r.links.Addrs {
		if FamilyOf(addr) == r.family {
			own = append(own, only(numberOfAddr(addr))...)
		}
	}
	// Shorter prefixes come first, since longer ones override them.
	here, elsewhere := map[int][]span{}, map[int][]span{}
	for _, rt := range r.routes {
		if rt.link == link.Index {
			here[rt.Bits()] = append(here[rt.Bits()], spanOfPrefix(rt.Prefix))
		} else if !rt.isDefault() {
			elsewhere[rt.Bits()] = append(elsewhere[rt.Bits()], spanOfPrefix(rt.Prefix))
		}
	}
	sources := r.family.everyAddr()
	for bits := range 8*r.family.size() + 1 {
		sources = sources.without(spansOf(elsewhere[bits])).union(spansOf(here[bits]))
	}
	return sources.without(spansOf(own))
}

// lookUp asks the kernel, so that its policy rules count.
func (r *router) lookUp(to netip.Addr, mark uint32) nextHop {
	hop, known := r.found[routeKey{to, mark}]
	if known {
		return hop
	}
	if routes, err := netlink.RouteGetWithOptions(to.AsSlice(), &netlink.RouteGetOptions{Mark: mark}); err == nil && len(routes) > 0 {
		index := uint32(routes[0].LinkIndex)
		if r.out[index] == nil {
			r.out[index] = &links.Link{Name: r.links.Name(index), Index: index}
		}
		hop = nextHop{local: routes[0].Type == unix.RTN_LOCAL, link: r.out[index]}
	}
	r.found[routeKey{to, mark}] = hop
	return hop
}

// narrowest is the route of the main table for an address, if that is known.
func (r *router) narrowest(to netip.Addr) (best route, found bool) {
	for _, rt := range r.routes {
		if rt.Contains(to) && (!found || rt.Bits() > best.Bits()) {
			best, found = rt, true
		}
	}
	return best, found && len(r.routes) < maxRoutes
}

// kindOf describes the route of a packet that leaves by a link. Some CNIs reach their pods through a gateway, and some
// put them on the node's own network, so neither says anything by itself.
func (r *router) kindOf(to netip.Addr, link string) port.Route {
	rt, found := r.narrowest(to)
	if !found || link == "" || r.links.Name(rt.link) != link {
		return ""
	}
	uplink := slices.ContainsFunc(r.routes, func(other route) bool { return other.isDefault() && other.link == rt.link })
	overrides := !rt.connected && slices.ContainsFunc(r.routes, func(other route) bool {
		return other != rt && other.Contains(to) && !other.gateway.IsValid() && r.hasLink(other.link, true)
	})
	relayed := rt.gateway.IsValid() && rt.gateway != to && !slices.Contains(r.links.Addrs, rt.gateway)
	switch {
	case rt.isDefault():
		return port.ByDefault
	case uplink && (relayed || rt.IsSingleIP()), overrides && r.hasLink(rt.link, false):
		return port.ByUplink
	case overrides && relayed:
		return port.ByDetour
	default:
		return ""
	}
}

// hasLink reports whether a link has an address, and is an inner one or not.
func (r *router) hasLink(index uint32, inner bool) bool {
	link := r.link(index)
	return link != nil && link.Inner == inner
}

// hasOwnRoute reports whether someone has added a route for an address, through a gateway that is not merely the default one.
func (r *router) hasOwnRoute(to netip.Addr) bool {
	rt, found := r.narrowest(to)
	return found && !rt.isDefault() && rt.gateway.IsValid()
}

func (r *router) isLocal(addr netip.Addr) bool { return r.lookUp(addr, 0).local }

func (r *router) forwards(in *links.Link) bool {
	if r.family == IPv4 {
		return isOn("ipv4", in.Name, "forwarding")
	}
	return isOn("ipv6", "all", "forwarding") || isOn("ipv6", in.Name, "force_forwarding")
}

// notForwarding tells a link's own setting from the node's, since setting the node's to what it is already changes no link's.
func (r *router) notForwarding() port.Fate {
	if r.family == IPv4 && isOn("ipv4", "all", "forwarding") {
		return port.LinkNotForwarding
	}
	return port.NotForwarding
}

func (r *router) routesLoopback(in *links.Link) bool {
	return r.family == IPv4 && (isOn("ipv4", in.Name, "route_localnet") || isOn("ipv4", "all", "route_localnet"))
}

func isOn(family, link, setting string) bool {
	value, err := os.ReadFile("/proc/sys/net/" + family + "/conf/" + link + "/" + setting)
	return err == nil && !bytes.HasPrefix(value, []byte("0"))
}
