package explain

import (
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// newcomer is a pod that is not yet on a node.
type newcomer struct {
	*schedule.Request
	// replaced reports the pods that will have gone by the time that it runs.
	replaced func(*object.Pod) bool
	// planned gives the pods that other manifests will have put on a node.
	planned func(node string) []*object.Pod
	// exposures gives the holds that Services will have on a port by then.
	exposures func(*ledger.Node, *ledger.Port) []ledger.Exposure
	// forecast means that it is only a manifest, so that what passes by itself does not block it.
	forecast bool
}

func (w *World) newcomer(pod *object.Pod) newcomer {
	return newcomer{
		Request:   schedule.NewRequest(w.Store, pod),
		replaced:  func(*object.Pod) bool { return false },
		planned:   func(string) []*object.Pod { return nil },
		exposures: func(_ *ledger.Node, p *ledger.Port) []ledger.Exposure { return p.Exposures },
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
	planned := c.planned(node.Name)
	clashes := w.blockClashes(j, c, node.Name, planned)
	// Whoever is blamed for a claim is not blamed again for its socket or rule.
	ignored := func(pod *object.Pod) bool {
		return c.replaced(pod) || slices.ContainsFunc(clashes, func(clash schedule.Clash) bool { return clash.Holder == pod })
	}
	for _, claim := range c.Pod.Claims {
		p := n.Port(claim.Key)
		j.Entries = appendNew(j.Entries, n.Entries(p)...)
		p = new(*p)
		p.Exposures = where(c.exposures(n, p), func(e ledger.Exposure) bool {
			return !e.Service.LeadsTo(c.Pod, port.Key{Protocol: claim.Protocol, Port: claim.ContainerPort})
		})
		j.predictOverlap(c.Pod, claim, planned)
		if c.Pod.HostNetwork {
			j.predictBind(n, p, c, claim, ignored)
		} else {
			j.predictForward(n, p, claim, ignored)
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

func (w *World) blockClashes(j *judgement, c newcomer, node string, planned []*object.Pod) []schedule.Clash {
	all := slices.DeleteFunc(c.Clashes(node), func(clash schedule.Clash) bool { return c.replaced(clash.Holder) })
	all = append(all, c.ClashesWith(planned)...)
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
		if slices.Contains(planned, holder) {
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
		if c.Pod.Priority > holder.Priority && c.Pod.Node == "" && holder.Name != "" {
			j.note("It has a higher priority than the holder, so the scheduler may evict the holder to make room.")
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
