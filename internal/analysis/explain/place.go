package explain

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

const (
	checked    = "Checked: pods' claims, sockets in every state, and forwards (NAT rules and Services)."
	undeclared = "No pod declares this port, so the scheduler takes it for free."
)

// whyPlaces says whether a bind with no options would succeed, and get its traffic.
func (w *World) whyPlaces(q query.Why) outcome {
	places, pasted := q.Places, q.Pasted
	var ports port.Ranges
	var names []string
	for _, place := range places {
		ports, names = append(ports, port.One(place.Port)), appendNew(names, placeName(place))
	}
	var judgements []*judgement
	for _, node := range w.Nodes {
		n := ledger.JoinPorts(w.Input(node), ports.Merged())
		if node.Unsupported && len(n.Ports) == 0 {
			continue
		}
		j := judge(node.Name)
		for _, place := range places {
			j.judgePlace(n, place, pasted)
		}
		j.doubt(n, allLedgers...)
		judgements = append(judgements, j)
	}
	whenFree := fmt.Sprintf("nothing stands in the way of a bind to %s on %s", text.List(names, 4), nodeNames(judgements))
	if at := slices.IndexFunc(judgements, func(j *judgement) bool { return j.has(report.CauseScheduling) }); at >= 0 {
		whenFree = fmt.Sprintf("a bind would succeed, but on %s %s", judgements[at].Node, judgements[at].headline)
		for _, j := range judgements {
			j.notes = where(j.notes, func(note string) bool { return note != undeclared })
		}
	}
	o := conclude(judgements, judgements, whenFree)
	switch {
	case !pasted:
	case o.verdict == report.Blocked && places[0].Protocol == "":
		o.notes = append(o.notes, "The error names no protocol, so a holder of any is shown.")
	case o.verdict == report.VerdictFree:
		reason, fix := w.otherFailure(q)
		if reason == "" {
			o.notes = append(o.notes, checked, "So this is no host port conflict now. The holder may have gone, or the pod is not on the "+
				"host network, and the port is taken inside its own network namespace. `portdrift why pod/NAME` tells which.")
			break
		}
		o.verdict, o.summary, o.notes, o.fixes = report.NotPorts, "Not ports: nothing holds the port, and "+reason+".", []string{checked}, []string{fix}
		for _, j := range judgements {
			j.divert(report.CauseOther, reason, "")
		}
	}
	return o
}

// otherFailure says why a bind that met no holder failed, if that is plain on every node.
func (w *World) otherFailure(q query.Why) (reason, fix string) {
	place := q.Places[0]
	if q.Denied {
		return "the bind was denied", fmt.Sprintf("A privileged port takes root or the capability NET_BIND_SERVICE. If %d is none, "+
			"look for a security policy such as SELinux.", place.Port)
	}
	if slices.ContainsFunc(w.Nodes, func(node *object.Node) bool {
		snapshot := w.Input(node).Snapshot
		return snapshot != nil && !lacksAddr(&snapshot.Network, place.Address)
	}) {
		return "", ""
	}
	return fmt.Sprintf("%s is no address of the node", place.Address),
		"Bind an address that the node has. If it is a pod's own address, the holder is inside that pod."
}

func placeName(place query.Place) string {
	switch {
	case place.Address.IsValid():
		return port.Key{Protocol: place.Protocol, Port: place.Port}.At(place.Address)
	case place.Protocol != "":
		return port.Key{Protocol: place.Protocol, Port: place.Port}.String()
	default:
		return "port " + strconv.Itoa(int(place.Port))
	}
}

func (j *judgement) judgePlace(n *ledger.Node, place query.Place, pasted bool) {
	var holders []ledger.Socket
	ports := where(n.Ports, func(p *ledger.Port) bool { return place.Covers(p.Key) })
	for _, p := range ports {
		j.Entries = appendNew(j.Entries, n.Entries(p)...)
		holders = append(holders, j.inTheWay(p, place.Bind(p.Key))...)
	}
	j.blockBind(n, holders, advice.WanterSide(n, holders, place.Address))
	for _, p := range ports {
		bind := place.Bind(p.Key)
		j.blockCapture(n, p, bind, func(*object.Pod) bool { return false })
		j.judgeClaims(p, bind)
		for _, f := range where(p.Failures, func(f ledger.Failure) bool { return !f.MovedOn }) {
			j.mention(failedToBind(n, f))
		}
	}
	if len(holders) > 0 && n.ClaimsKnown && !slices.ContainsFunc(ports, func(p *ledger.Port) bool { return len(p.Claims)+len(p.Exposures) > 0 }) {
		j.note(undeclared)
	}
	if j.Verdict != report.Blocked {
		j.recall(n, place, pasted)
	}
}

// inTheWay returns the sockets that make the bind fail. One that only may makes the verdict unknown.
func (j *judgement) inTheWay(p *ledger.Port, bind port.Bind) []ledger.Socket {
	var holders []ledger.Socket
	for _, s := range p.Sockets {
		switch bind.Against(s.Socket) {
		case port.Overlaps:
			holders = append(holders, s)
		case port.Perhaps:
			j.decide(report.Unknown, ledger.Holds([]ledger.Socket{s})+", and whether that covers IPv4 too could not be seen")
		}
	}
	return holders
}

func (j *judgement) blockBind(n *ledger.Node, holders []ledger.Socket, wanter advice.Side) {
	for _, sockets := range ledger.ByOwner(holders) {
		fix := advice.ForHolder(n, sockets[0], wanter)
		if slices.ContainsFunc(sockets, func(s ledger.Socket) bool { return n.Port(s.Key).Diverted(s) }) {
			fix = "" // It is a victim itself, and the fix is that of whoever takes its traffic.
		}
		j.block(report.CauseBind, ledger.Holds(sockets), fix, sockets[0].Who)
	}
	j.noteLoopback(holders)
}

func (j *judgement) noteLoopback(holders []ledger.Socket) {
	if len(holders) > 0 && !slices.ContainsFunc(holders, func(s ledger.Socket) bool { return !s.Addr.IsLoopback() }) {
		j.note("The holder is on loopback only. A wildcard bind overlaps it, and a specific address would be free.")
	}
}

// blockCapture blames what would take the traffic of a socket bound there.
func (j *judgement) blockCapture(n *ledger.Node, p *ledger.Port, bind port.Bind, ignored func(*object.Pod) bool) {
	socket := &port.Socket{Key: bind.Key, Addr: bind.Addr, Stack: bind.Stack}
	var taken []ledger.Forward
	for _, f := range p.Forwards {
		beaten := slices.ContainsFunc(taken, func(first ledger.Forward) bool { return first.Addr == f.Addr })
		if !f.Reached || !ledger.Receives(socket, f.Addr) || f.Pod != nil && ignored(f.Pod) {
			continue
		}
		switch taken = append(taken, f); {
		case beaten:
			j.mention(fmt.Sprintf("the later rule for %s, to %s, gets nothing", f.Who, f.Target))
			j.blame(report.CauseCapture, f.Who)
		case f.State == report.Stale:
			j.block(report.CauseCapture, staleRule(f), advice.ForStale(n, f), f.Who)
		default:
			j.block(report.CauseCapture, fmt.Sprintf("traffic to %s goes to %s, at %s", f.At(f.Addr), f.Who, f.Target),
				advice.ForTaken(advice.RuleSide(f), p.Port), f.Who)
		}
	}
	for _, e := range p.Exposures {
		if who := ledger.ServiceOwner(e.Service); e.Diverts(bind.Addr) {
			j.block(report.CauseCapture, fmt.Sprintf("the %s of %s takes traffic to %s", e.Via, who, p.At(e.Addr)), advice.ForExposure(e, p.Port), who)
		}
	}
}

func staleRule(f ledger.Forward) string {
	return fmt.Sprintf("a stale rule in %s sends %s to %s, which is no live pod with that port", f.Chain, f.At(f.Addr), f.Target)
}

// judgeClaims takes a claim at its word only where what serves it cannot be seen.
func (j *judgement) judgeClaims(p *ledger.Port, bind port.Bind) {
	for _, claim := range p.Claims {
		if !port.AddrsMeet(claim.Addr(), bind.Addr) {
			continue
		}
		who := claim.Who()
		named := slices.ContainsFunc(j.Holders, func(h report.Owner) bool { return h.Namespace == who.Namespace && h.Name == who.Name })
		switch j.blame(report.CauseScheduling); {
		case claim.State == report.StateUnknown && !named:
			j.block(report.CauseScheduling, fmt.Sprintf("%s claims %s", who, p.Key), "", who)
		case j.Verdict != report.Blocked:
			// Where the port is blocked, a claimant is the holder already, or else its victim.
			j.blame(report.CauseScheduling, who)
			j.decide(report.VerdictFree, fmt.Sprintf("%s claims %s, so no other pod that declares it is scheduled here", who, p.Key))
		}
	}
}

func failedToBind(n *ledger.Node, f ledger.Failure) string {
	return fmt.Sprintf("%s failed to bind %s %s, last %s ago",
		f.Who.WithContainer(), f.At(f.Addr), text.Count(int(f.Count), "time"), text.Age(n.Now.Sub(f.Last)))
}

// recall says what else is known of a port that is free now.
func (j *judgement) recall(n *ledger.Node, place query.Place, pasted bool) {
	if n.Snapshot == nil {
		return
	}
	for _, protocol := range port.Protocols() {
		key := port.Key{Protocol: protocol, Port: place.Port}
		if last, ok := n.Past.Last(key); ok && place.Covers(key) {
			earlier := fmt.Sprintf("%s held %s until %s, %s ago", last.Who, key.At(last.Addr), text.Time(last.Until), text.Age(n.Now.Sub(last.Until)))
			j.mention(earlier)
			j.note(fmt.Sprintf("Earlier, on %s: %s.", j.Node, earlier))
		}
	}
	network := &n.Snapshot.Network
	if lacksAddr(network, place.Address) {
		j.mention(fmt.Sprintf("%s is no address of this node, so a bind to it fails with \"cannot assign requested address\"", place.Address))
	}
	if pasted && place.Port < network.UnprivilegedStart {
		j.note(privileged(place.Port, network))
	}
	if network.IsEphemeral(place.Port) {
		j.note(ephemeral(place.Port, network))
	}
}

func lacksAddr(network *port.Network, addr netip.Addr) bool {
	return addr.IsValid() && !addr.IsUnspecified() && !addr.IsLoopback() && !addr.IsMulticast() &&
		(addr.Is4() || !addr.IsLinkLocalUnicast()) && len(network.Addrs) > 0 && !slices.Contains(network.Addrs, addr)
}

func privileged(number uint16, network *port.Network) string {
	return fmt.Sprintf("Port %d is a privileged port (below %d): binding it takes root or the capability NET_BIND_SERVICE.", number, network.UnprivilegedStart)
}

func ephemeral(number uint16, network *port.Network) string {
	return fmt.Sprintf("Port %d lies in the ephemeral range %s, so an outgoing connection can take it at any time. "+
		"Reserve it with net.ipv4.ip_local_reserved_ports.", number, network.Ephemeral)
}
