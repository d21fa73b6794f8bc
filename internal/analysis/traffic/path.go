package traffic

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

// Path is all the ways of new connections from outside to one destination.
type Path struct {
	*port.Path
	// Ends has one for each branch, in order, or one for each endpoint where a Service chooses outside netfilter.
	Ends []End
	// Meant means that something on the node is there for this traffic.
	Meant bool
	// Secondary means that an earlier path, to another address of the family, reaches whoever has the port.
	Secondary bool
}

// Traced returns the ledgers of the ports that were traced on a node, or nil if none was.
func Traced(n view.Node) *ledger.Node {
	trace := n.Traces[n.Object.Name]
	if trace == nil || n.Snapshot == nil {
		return nil
	}
	var keys []port.Key
	for _, p := range trace.Paths {
		if !p.Relayed {
			keys = append(keys, p.Key)
		}
	}
	for _, f := range trace.Flows {
		keys = append(keys, f.Key)
	}
	return ledger.JoinPorts(n, port.SetOfKeys(keys...))
}

// Paths follows each packet from outside that was traced on a node.
func Paths(node view.Node) []Path {
	n := Traced(node)
	if n == nil {
		return nil
	}
	return followTraced(n, func(p *port.Path) bool { return !p.Relayed })
}

// PathsTo follows the packets to some destinations, wherever they come from. The node must have a trace and a snapshot.
func PathsTo(node view.Node, places []port.Destination) []Path {
	keys := make([]port.Key, len(places))
	for i, to := range places {
		keys[i] = to.Key
	}
	return followTraced(ledger.JoinPorts(node, port.SetOfKeys(keys...)), func(p *port.Path) bool { return slices.Contains(places, p.Destination) })
}

func followTraced(n *ledger.Node, wanted func(*port.Path) bool) (paths []Path) {
	traced := n.Traces[n.Object.Name].Paths
	for i := range traced {
		if !wanted(&traced[i]) {
			continue
		}
		path, p := Path{Path: &traced[i]}, n.Port(traced[i].Key)
		packet := path.packet()
		untraced := Follow(n, p, packet)
		path.Meant = untraced.Rule != nil || untraced.Service != nil || len(bestSockets(p, packet)) > 0 && !path.Transit
		for b := range path.Branches {
			packet.Branch = &path.Branches[b]
			end := Follow(n, p, packet)
			path.Meant = path.Meant || end.Target.IsValid() || end.Service != nil || end.Loss == NoEndpoint || end.Loss == Exempted ||
				end.Pod != nil || end.Inside != nil
			for _, end := range toEndpoints(n, p.Protocol, end) {
				path.Ends = append(path.Ends, onNextNode(&n.Node, end, masqueradedAs(&n.Node, end, path.Link)))
			}
		}
		path.Meant = path.Meant || path.Transit && (PodWith(n.Pods, path.Addr) != nil || inside(&n.Node, nil, path.Destination) != nil)
		path.Secondary = slices.ContainsFunc(paths, func(earlier Path) bool {
			result, main := earlier.Result()
			direct := main.Rule == nil || !main.Rule.Writer.Foreign()
			return earlier.Key == path.Key && earlier.Addr.Is4() == path.Addr.Is4() && result == report.Delivered && direct
		})
		paths = append(paths, path)
	}
	return paths
}

func toEndpoints(n *ledger.Node, protocol port.Protocol, end End) (ends []End) {
	if end.Outcome != ToService || end.Serving == nil {
		return []End{end}
	}
	for _, b := range end.Serving.Endpoints {
		end.Target = b.Target
		ends = append(ends, lastStep(n, protocol, end))
	}
	return ends
}

// Endpoints follows traffic from inside the cluster to some of a Service's endpoints.
func Endpoints(node view.Node, s *Serving) []End {
	end := End{Outcome: ToService, Service: &ledger.Exposure{Service: s.Service}, Serving: s, Branch: &port.Branch{Fate: port.SentOn}}
	ends := toEndpoints(&ledger.Node{Node: node}, s.Port.Protocol, end)
	for i := range ends {
		ends[i] = onNextNode(&node, ends[i], nil)
	}
	return ends
}

// ForMost reports whether the end is that of most sources.
func (e End) ForMost() bool { return len(e.Branch.Sources) == 0 || e.Branch.Except }

// Result says what becomes of the connections, and gives the end that shows it best.
func (p Path) Result() (report.PathResult, End) {
	ends := slices.Clone(p.Ends)
	slices.SortStableFunc(ends, func(a, b End) int { return rank(b.ForMost()) - rank(a.ForMost()) })
	find := func(wanted func(End) bool) int { return slices.IndexFunc(ends, wanted) }
	// An end is in doubt only beside one that differs in whether it is lost.
	inDoubt := func(e End) bool {
		return e.Outcome == Unknown || !e.Branch.Undecided.IsZero() &&
			find(func(other End) bool { return other.Branch.Uncertain && other.Lost() != e.Lost() }) >= 0
	}
	byChance := func(e End) bool {
		sameSources := func(other End) bool {
			return other.Delivered() && (other.Branch == e.Branch || other.Branch.Uncertain && e.Branch.Uncertain)
		}
		return e.Lost() && !inDoubt(e) && find(sameSources) >= 0
	}
	delivered, doubt := find(End.Delivered), find(inDoubt)
	// Under a Local policy, kube-proxy still serves the cluster's own pods.
	switch first := ends[0]; {
	case find(func(e End) bool { return !e.Lost() }) < 0, first.ForMost() && first.Lost() && first.Loss == NoEndpoint && !inDoubt(first):
		return report.Lost, first
	case find(byChance) >= 0:
		return report.PartlyLost, ends[find(byChance)]
	case doubt >= 0 && delivered >= 0:
		return report.Undecided, ends[delivered]
	case doubt >= 0:
		return report.Undecided, ends[max(doubt, find(func(e End) bool { return e.Outcome == Unknown }))]
	case find(End.Lost) >= 0:
		return report.Limited, ends[delivered]
	default:
		return report.Delivered, first
	}
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}

// IsFor reports whether the pod has a socket or a rule for the path's destination.
func (p Path) IsFor(n *ledger.Node, pod *object.Pod) bool {
	entries := n.Port(p.Key)
	return slices.ContainsFunc(entries.Forwards, func(f ledger.Forward) bool { return f.Pod == pod && f.Reached && matches(f.Addr, p.Addr) }) ||
		slices.ContainsFunc(bestSockets(entries, p.packet()), func(s ledger.Socket) bool { return s.Is(pod) })
}

// IsForService reports whether the Service wants the path's traffic.
func (p Path) IsForService(n *ledger.Node, service *object.Service) bool {
	return service.TakesExternal(p.Destination) ||
		slices.ContainsFunc(n.Exposures(n.Port(p.Key), service), func(e ledger.Exposure) bool { return e.Takes(p.Addr) })
}

// ServesFor reports whether the end is the Service's, or that of a rule to one of its pods.
func (e End) ServesFor(service *object.Service) bool {
	return e.Service != nil && e.Service.Service == service && e.Bypassed == nil ||
		e.Rule != nil && servedBy(service, e.Rule.Pod, targetKey(*e.Rule))
}

// WithoutForeignRules names who would get the traffic if only pods and containers had rules.
func (p Path) WithoutForeignRules(n *ledger.Node) (who report.Owner, found bool) {
	entries := *n.Port(p.Key)
	entries.Forwards = slices.DeleteFunc(slices.Clone(entries.Forwards), func(f ledger.Forward) bool { return f.Writer.Foreign() })
	switch end := Follow(n, &entries, p.packet()); {
	case end.Rule != nil, end.Service != nil:
		return Diversion{End: end}.Taker(), true
	case len(end.Sockets) > 0 && !end.Sockets[0].Placeholder && !end.Sockets[0].Client:
		return end.Sockets[0].Who, true
	}
	return report.Owner{}, false
}

func (p Path) packet() Packet { return Packet{To: p.Addr, Transit: p.Transit, Link: p.Link} }
