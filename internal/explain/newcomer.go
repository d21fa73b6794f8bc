package explain

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/advice"
	"github.com/portdrift/portdrift/internal/drift"
	"github.com/portdrift/portdrift/internal/ledger"
	"github.com/portdrift/portdrift/internal/object"
	"github.com/portdrift/portdrift/internal/port"
	"github.com/portdrift/portdrift/internal/report"
	"github.com/portdrift/portdrift/internal/schedule"
)

// newcomer is a pod that is not yet on a node.
type newcomer struct {
	*schedule.Request
	// replaced reports the pods that will have gone by the time that it runs.
	replaced func(*object.Pod) bool
	// planned gives the pods that other manifests will have put on a node.
	planned func(node string) []*object.Pod
	// forecast means that it is only a manifest, so that what passes by itself does not block it.
	forecast bool
}

func (w *World) newcomer(pod *object.Pod) newcomer {
	return newcomer{
		Request:  schedule.NewRequest(w.Store, pod),
		replaced: func(*object.Pod) bool { return false },
		planned:  func(string) []*object.Pod { return nil },
	}
}

// candidates are the selected nodes, or the one that the pod is pinned to.
func (w *World) candidates(c newcomer) []*object.Node {
	pinned := c.Pinned()
	if pinned == "" {
		return w.Nodes
	}
	if node := w.node(pinned); node != nil {
		return []*object.Node{node}
	}
	return nil
}

func (w *World) judgeCandidates(c newcomer) []*judgement {
	var judgements []*judgement
	for _, node := range w.candidates(c) {
		judgements = append(judgements, w.judgeNewcomer(c, node))
	}
	return judgements
}

// judgeNewcomer says what the pod would meet on a node. Ports are judged behind a taint too.
func (w *World) judgeNewcomer(c newcomer, node *object.Node) *judgement {
	j := judge(node.Name)
	exclusion := c.Exclusion(node)
	j.exclude(c.Request, node, exclusion)
	if exclusion.Selector || len(c.Pod.Claims) == 0 {
		return j
	}
	n := ledger.JoinPorts(w.Input(node), claimedPorts(c.Pod.Claims))
	clashes := w.blockClashes(j, c, node.Name)
	// Whoever is blamed for a claim is not blamed again for its socket or rule.
	ignored := func(pod *object.Pod) bool {
		return c.replaced(pod) || slices.ContainsFunc(clashes, func(clash schedule.Clash) bool { return clash.Holder == pod })
	}
	for _, claim := range c.Pod.Claims {
		p := n.Port(claim.Key)
		j.Entries = appendNew(j.Entries, n.Entries(p)...)
		if c.Pod.HostNetwork {
			j.predictBind(n, p, c, claim, ignored)
		} else {
			j.predictForward(p, claim, ignored)
		}
	}
	if !j.excluded {
		j.doubt(n, allLedgers...)
		if node.Implied && c.Selects() {
			j.decide(report.Unknown, "its labels could not be seen")
		}
	}
	if j.excluded && j.Verdict == report.Blocked {
		j.note(fmt.Sprintf("On %s a port conflict hides behind the taint, so a toleration alone will not help there.", node.Name))
	}
	return j
}

func (w *World) blockClashes(j *judgement, c newcomer, node string) []schedule.Clash {
	all := slices.DeleteFunc(c.Clashes(node), func(clash schedule.Clash) bool { return c.replaced(clash.Holder) })
	all = append(all, c.ClashesWith(c.planned(node))...)
	var holders []*object.Pod
	for _, clash := range all {
		holders = appendNew(holders, clash.Holder)
	}
	for _, holder := range holders {
		clashes := where(all, func(clash schedule.Clash) bool { return clash.Holder == holder })
		var wanted []port.Claim
		for _, clash := range clashes {
			wanted = append(wanted, clash.Wanted)
		}
		verb := "is"
		if slices.ContainsFunc(wanted, func(claim port.Claim) bool { return claim.Key != wanted[0].Key }) {
			verb = "are"
		}
		reason := fmt.Sprintf("%s %s claimed by %s", claimNames(wanted), verb, drift.DescribeHolder(c.Pod, holder, w.Now))
		if slices.Contains(c.planned(node), holder) {
			reason += ", also among these manifests"
		}
		if c.forecast && advice.Leaving(holder, w.Now) {
			j.mention(reason)
			continue
		}
		j.block(report.CauseScheduling, reason, advice.ForClashes(c.Pod, clashes, w.Now), ledger.PodOwner(holder, clashes[0].Held.Container))
		if !c.forecast {
			j.note(w.waiting(c.Pod, holder))
		}
		j.note(w.narrowerBinds(holder, clashes[0].Held))
	}
	if c.Pod.HostNetwork && len(holders) > 0 {
		j.note("On the host network, every containerPort counts as a hostPort.")
	}
	return all
}

// waiting says whether the holder will make way by itself.
func (w *World) waiting(pod, holder *object.Pod) string {
	switch {
	case advice.Leaving(holder, w.Now):
		return "Waiting will help: the holder is terminating, and its ports come free when it has gone."
	case holder.Node == "":
		return "Waiting will not help unless the nominated pod goes elsewhere: the scheduler keeps the port for it."
	case advice.OldRevision(pod, holder):
		return "Waiting will not help while the rollout keeps its own old pod until the new one is ready."
	case holder.Workload.Kind == object.KindJob || holder.Workload.Kind == object.KindCronJob:
		return "Waiting may help: the holder is a Job's pod, and its ports come free when it finishes."
	default:
		return "Waiting will not help: the holder is not leaving."
	}
}

// narrowerBinds notes a hostNetwork pod that claims every address and binds only some.
func (w *World) narrowerBinds(pod *object.Pod, claim port.Claim) string {
	node := w.Store.Node(pod.Node)
	if node == nil || !pod.HostNetwork || claim.Addr().IsValid() && !claim.Addr().IsUnspecified() {
		return ""
	}
	sockets := ledger.JoinPorts(w.Input(node), port.Ranges{port.One(claim.Port)}).Port(claim.Key).Listeners()
	sockets = where(sockets, func(s ledger.Socket) bool { return s.Is(pod) })
	if len(sockets) == 0 || slices.ContainsFunc(sockets, func(s ledger.Socket) bool { return s.Addr.IsUnspecified() }) {
		return ""
	}
	return fmt.Sprintf("The claim of %s is wider than its real binds: it claims port %d on every address, and binds only %s. "+
		"With that as its hostIP, pods that declare another address could share the node.", pod.Group(), claim.Port, sockets[0].Addr)
}

// predictBind judges the socket that a hostNetwork container would open.
func (j *judgement) predictBind(n *ledger.Node, p *ledger.Port, c newcomer, claim port.Claim, ignored func(*object.Pod) bool) {
	// The pod that it replaces shows which addresses the program really binds.
	var binds []port.Bind
	for _, s := range p.Listeners() {
		if s.Pod != nil && s.Is(s.Pod) && s.Pod.Group() == c.Pod.Group() && !claim.Addr().IsValid() {
			binds = append(binds, port.Bind{Key: p.Key, Addr: s.Addr, Stack: s.Stack, Device: s.Device})
		}
	}
	if len(binds) == 0 {
		binds = []port.Bind{{Key: p.Key, Addr: claim.Addr()}}
	}
	others := &ledger.Port{Key: p.Key, Forwards: p.Forwards}
	others.Exposures = where(p.Exposures, func(e ledger.Exposure) bool {
		return !slices.ContainsFunc(p.Sockets, func(s ledger.Socket) bool { return s.Pod != nil && c.replaced(s.Pod) && !e.Captures(s) })
	})
	for _, s := range p.Sockets {
		switch {
		case s.Pod != nil && !s.Orphaned && ignored(s.Pod):
		case c.forecast && s.State == port.TimeWait:
			j.mention(ledger.Holds([]ledger.Socket{s}))
			j.note(fmt.Sprintf("Port %d is in TIME_WAIT on %s, which passes within a minute.", p.Port, j.Node))
		default:
			others.Sockets = append(others.Sockets, s)
		}
	}
	for _, bind := range binds {
		j.blockBind(n, j.inTheWay(others, bind))
		j.blockCapture(others, bind, ignored)
	}
	if n.Snapshot != nil && n.Snapshot.Network.IsEphemeral(p.Port) {
		j.mention(fmt.Sprintf("port %d lies in its unreserved ephemeral range %s", p.Port, n.Snapshot.Network.Ephemeral))
		j.note(ephemeral(p.Port, &n.Snapshot.Network))
	}
}

// predictForward judges the rule that a hostPort on the pod network would get.
func (j *judgement) predictForward(p *ledger.Port, claim port.Claim, ignored func(*object.Pod) bool) {
	if claim.Sidecar {
		j.block(report.CauseOther, fmt.Sprintf("the sidecar %s declares hostPort %s, which the kubelet never forwards", claim.Container, p.Key), advice.Sidecar)
		return
	}
	lost := where(p.Sockets, func(s ledger.Socket) bool {
		placeholder := s.Placeholder && s.Who.Kind != report.OwnerContainer
		return s.State == port.Listen && !placeholder && ledger.Receives(s.Socket, claim.Addr()) && (s.Pod == nil || !ignored(s.Pod))
	})
	for _, sockets := range ledger.ByOwner(lost) {
		j.block(report.CauseCapture, ledger.Holds(sockets)+", and the hostPort would silently take its traffic",
			fmt.Sprintf("Use another hostPort, or first move %s off port %d.", sockets[0].Who, p.Port), sockets[0].Who)
	}
	// Rules that are there already come before the new one.
	j.blockCapture(p, port.Bind{Key: p.Key, Addr: claim.Addr(), Stack: port.V6Only}, ignored)
}
