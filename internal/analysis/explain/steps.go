package explain

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/traffic"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// path is a report.Path that is not yet worded.
type path struct {
	port.Destination
	result report.PathResult
	steps  []step
}

type step struct {
	kind   report.StepKind
	result report.PathResult
	reason report.Reason
	rule   port.Rule
}

func (p path) worded() report.Path {
	worded := report.Path{Protocol: p.Protocol, Address: p.Addr.String(), Port: p.Port, Result: p.result}
	for _, s := range p.steps {
		next := report.Step{Kind: s.kind, Result: s.result, Text: wording.Everyone.Say(s.reason)}
		if !s.rule.IsZero() {
			next.Rule = new(report.Rule(s.rule))
		}
		worded.Steps = append(worded.Steps, next)
	}
	return worded
}

// asTaken takes a path that is delivered after a rule or a Service has changed its target.
func (p path) asTaken() path {
	p.result, p.steps = report.Taken, slices.Clone(p.steps)
	if at := slices.IndexFunc(p.steps, func(s step) bool { return s.kind == report.StepNAT || s.kind == report.StepService }); at >= 0 {
		p.steps[at].result = report.Taken
	}
	return p
}

// maxOtherEnds is how many ends are shown beside the main one.
const maxOtherEnds = 3

// describe gives the steps to a path's main end, and a further step for each other end that differs.
func describe(traced traffic.Path) path {
	result, main := traced.Result()
	p := path{Destination: traced.Destination, result: result}
	p.steps = []step{{kind: report.StepArrival, result: report.Passed, reason: wording.ComesIn.At(traced.Key, traced.Addr).Named(traced.Link)}}
	p.steps = append(p.steps, stepsTo(traced.Destination, main)...)
	if result == report.Lost && main.Loss == traffic.NoListener && !traced.Meant {
		p.result = report.Refused
	}
	if p.result == report.PartlyLost || p.result == report.Refused {
		p.steps[len(p.steps)-1].result = p.result
	}
	stopsSome := slices.ContainsFunc(traced.Ends, func(e traffic.End) bool { return e.Lost() && e.Loss == traffic.InFirewall })
	if at := slices.IndexFunc(p.steps, func(s step) bool { return s.reason.Code == wording.NoRuleStops.Code }); at >= 0 && stopsSome {
		p.steps[at].reason = wording.NoRuleStopsAll
	}
	var shown []string
	for _, other := range traced.Ends {
		alike := other.Lost() == main.Lost() && other.Outcome == main.Outcome && (other.Branch.NAT == main.Branch.NAT || other.Service != nil)
		if alike || other.Service != nil && result == report.Lost {
			continue
		}
		s := otherEnd(traced.Destination, other)
		if said := wording.Everyone.Say(s.reason); !slices.Contains(shown, said) && len(shown) < maxOtherEnds {
			shown, p.steps = append(shown, said), append(p.steps, s)
		}
	}
	return p
}

// otherEnd is the last step to an end, with when it is taken.
func otherEnd(to port.Destination, e traffic.End) step {
	steps := stepsTo(to, e)
	s, b := steps[len(steps)-1], e.Branch
	if e.Rule != nil && e.Loss != traffic.InFirewall && e.Rule.Writer.Foreign() && len(steps) > 1 {
		s.kind, s.rule, s.reason = report.StepNAT, b.NAT, wording.AndThen.With(translation(to, e).reason, s.reason)
	}
	switch {
	case !b.Undecided.IsZero():
		s.result = report.Undecided
		switch r := b.Undecided; {
		case r.Number == 0:
			s.reason = wording.ThenOrElse.With(wording.OrderUndecided.InChain(r.Chain).Named(r.Table, wording.Tool(r.Store, to.Addr)), s.reason)
		case r == b.Stop:
			s.reason = wording.MayStop.With(wording.Rule(r, to.Addr))
		default:
			s.reason = wording.ThenOrElse.With(wording.MatchUndecided.With(wording.Rule(r, to.Addr)), s.reason)
		}
		s.rule = b.Undecided
	case len(b.Sources) == 0:
		s.reason = wording.ByChance.With(s.reason)
	case e.Lost():
		s.result = report.Limited
	}
	if len(b.Sources) > 0 {
		s.reason = wording.FromSources.With(wording.Sources(b), s.reason)
	}
	return s
}

// stepsTo lists those after the arrival. The last is where the packet ends.
func stepsTo(to port.Destination, e traffic.End) (steps []step) {
	b := e.Branch
	add := func(kind report.StepKind, reason report.Reason) {
		steps = append(steps, step{kind: kind, result: report.Passed, reason: reason})
	}
	if e.Target.IsValid() || e.Outcome == traffic.ToService {
		steps = append(steps, translation(to, e))
	}
	if e.Bypassed != nil {
		skip := keptFromNAT(to, b).step
		skip.result = report.Passed
		steps = append(steps, skip)
	}
	if e.Unrouted {
		return append(steps, step{kind: report.StepRoute, result: report.Undecided, reason: unrouted(e)})
	}
	if e.SkipsNAT() || e.Lost() && e.Loss == traffic.NeedsSecondNAT {
		return append(steps, lossOf(to, e).step)
	}
	serviceEnds := e.Service != nil && !e.Target.IsValid() &&
		(e.Lost() && (e.Loss == traffic.NoEndpoint || e.Loss == traffic.NoProxyRule) || e.Outcome == traffic.Unknown && b.Fate != port.Diverted)
	if b.Link != "" && !serviceEnds {
		add(report.StepRoute, wording.RoutedOut.Named(b.Link))
	}
	if (b.Fate == port.ForNode || b.Link != "" && b.Fate == port.SentOn) && !serviceEnds {
		passes := wording.NoRuleStops
		if e.Next != nil && e.Next.Path != nil && e.Next.End == nil {
			passes = wording.NoRuleStopsOn.On(e.Next.Node)
		} else if e.Next != nil && e.Next.End != nil {
			passes = wording.NoRuleStopsHere
		}
		add(report.StepFirewall, passes)
	}
	if e.Next != nil && e.Next.End != nil {
		return append(steps, stepsOnNextNode(e)...)
	}
	if e.Outcome == traffic.ToService {
		return steps
	}
	last := step{result: report.Delivered}
	switch {
	case e.Lost():
		last = lossOf(to, e).step
	case e.Outcome == traffic.ToSocket:
		last.kind, last.reason = report.StepSocket, listening(e.Sockets)
	case b.Fate == port.Diverted:
		last = step{report.StepFirewall, report.Undecided, wording.RuleDiverts.With(wording.Rule(b.Stop, to.Addr)), b.Stop}
	case serviceEnds:
		last = step{kind: report.StepService, result: report.Undecided, reason: wording.ProxyUnseen.Of(e.Service.Who())}
	case e.Beyond != nil:
		last = step{kind: report.StepNAT, result: report.Undecided, reason: wording.LeavesForService.To(e.Target).Of(ledger.ServiceOwner(e.Beyond))}
	case e.Outcome == traffic.Unknown && e.Inside == nil:
		last = step{kind: report.StepSocket, result: report.Undecided, reason: wording.ListenerUnseen.At(targetOf(to, e).Key, b.Target.Addr())}
	default:
		last = arrival(to, e)
	}
	return append(steps, last)
}

// stepsOnNextNode takes an end whose packet the rules of its endpoint's node stop or change, or may.
func stepsOnNextNode(e traffic.End) []step {
	hop := e.Next
	switch {
	case e.Lost():
		return []step{lossOnNextNode(hop).step}
	case e.Outcome == traffic.Unknown:
		steps := stepsTo(hop.Path.Destination, *hop.End)
		last := steps[len(steps)-1]
		return []step{{last.kind, report.Undecided, wording.PerhapsOn.On(hop.Node).With(last.reason), last.rule}}
	}
	steps := stepsTo(hop.Path.Destination, *hop.End)
	for i := range steps {
		steps[i].reason = wording.ThereOn.On(hop.Node).With(steps[i].reason)
	}
	return steps
}

// targetOf is where the packet is going at its end.
func targetOf(to port.Destination, e traffic.End) port.Destination {
	if e.Target.IsValid() {
		to.Addr, to.Port = e.Target.Addr(), e.Target.Port()
	}
	return to
}

func translation(to port.Destination, e traffic.End) step {
	s := step{kind: report.StepNAT, result: report.Passed, rule: e.Branch.NAT}
	switch rule := e.Rule; {
	case e.Service != nil:
		s.kind, s.reason = report.StepService, toEndpoint(e)
	case rule == nil, rule.Who.Kind == report.OwnerRule:
		s.reason = wording.SendsItTo.With(wording.Rule(s.rule, to.Addr), wording.Target(e.Target))
	case rule.State != report.Live && rule.Store == port.BPFMap:
		s.reason = wording.SendsItTo.With(wording.SomeEntry, wording.Target(e.Target))
	case rule.State != report.Live:
		s.reason = wording.SendsItTo.With(wording.LeftRule.Named(string(rule.Writer)).InChain(rule.Chain), wording.Target(e.Target))
	default:
		s.reason = wording.SendsItTo.With(wording.Taker(*rule), wording.Target(e.Target))
	}
	if e.Rule != nil && e.Rule.Store == port.BPFMap {
		s.rule, s.reason = e.Rule.Rule(), wording.InMap.With(s.reason)
	}
	return s
}

func toEndpoint(e traffic.End) report.Reason {
	reason := wording.ServiceHasIt
	if e.Target.IsValid() && e.Serving != nil && e.Serving.Count > 1 {
		reason = wording.ToAnEndpoint.Count(e.Serving.Count).To(e.Target)
	} else if e.Target.IsValid() {
		reason = wording.ToOnlyEndpoint.To(e.Target)
	}
	return reason.Of(e.Service.Who()).With(wording.Via(e.Service.Via))
}

func listening(sockets []ledger.Socket) report.Reason {
	all := wording.Clauses
	for _, own := range ledger.ByOwner(sockets) {
		all = all.With(wording.Listens.With(wording.SocketOwner(own[0].Identity)).At(own[0].Key, own[0].Addr))
	}
	return all
}

// behind names the pod or container that a packet goes on to.
func behind(to port.Destination, e traffic.End) report.Reason {
	if e.Pod != nil {
		return wording.Party.Of(ledger.PodOwner(e.Pod, ""))
	}
	return wording.SomeContainer.At(port.Key{}, targetOf(to, e).Addr)
}

// arrival is the last step of a packet that goes on from the node, and is not known to be lost.
func arrival(to port.Destination, e traffic.End) step {
	s, target := step{kind: report.StepPod, result: report.Delivered}, targetOf(to, e)
	switch inside := e.Inside; {
	case e.Pod != nil && e.Pod.Balances != nil && e.Service == nil:
		s.reason = wording.PassesToOwner.Of(ledger.PodOwner(e.Pod, ""))
	case inside == nil && e.Pod == nil:
		s.kind, s.result, s.reason = report.StepRoute, report.Passed, wording.LeavesNode.To(target.AddrPort())
	case inside == nil:
		s.result, s.reason = report.Passed, wording.NotLookedInto.With(behind(to, e))
	case inside.Gap != "":
		s.result, s.reason = report.Passed, wording.NotLookedGap.With(behind(to, e)).Named(inside.Gap)
	case e.Outcome == traffic.Unknown:
		s.result, s.reason = report.Undecided, wording.RelaysInside.With(behind(to, e)).At(target.Key, target.Addr)
	default:
		listener := traffic.ListenersFor(inside)[0]
		s.reason = wording.Listens.With(behind(to, e)).At(listener.Key, listener.Addr)
		if listener.Addr.Is6() && target.Addr.Is4() && listener.Stack == port.StackUnknown {
			s.reason = wording.StackUnseen.With(s.reason)
		}
	}
	return s
}
