package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func (w *World) whyPod(pod *object.Pod) outcome {
	node := w.node(pod.Node)
	switch {
	case pod.Node == "" && !pod.Finished():
		return w.whyPending(pod)
	case pod.Node != "" && w.Store.Node(pod.Node) == nil:
		return outcome{verdict: report.NotPorts, summary: fmt.Sprintf("Not ports: the pod is bound to the node %s, which does not exist.", pod.Node)}
	case node == nil:
		return outcome{verdict: report.Unknown, summary: "Unknown: the pod is on none of the selected nodes."}
	}
	j := w.judgeResident(pod, node)
	return conclude([]*judgement{j}, []*judgement{j}, j.headline)
}

// judgeResident judges a pod on the node that it is bound to.
func (w *World) judgeResident(pod *object.Pod, node *object.Node) *judgement {
	if pod.Stuck != nil && pod.Stuck.Cause == object.RejectedForPorts {
		j := w.judgeNewcomer(w.newcomer(pod), node)
		j.mention(fmt.Sprintf("the kubelet rejected the pod: %q", pod.Stuck.Message))
		if j.Verdict == report.VerdictFree {
			j.decide(report.VerdictFree, "the pod that claimed its ports has gone since the kubelet rejected it")
		}
		j.note("A rejected pod is never tried again. Only a new one can start.")
		return j
	}
	j := judge(node.Name)
	ports := append(claimedPorts(pod.Claims), w.failedPorts(pod, node)...)
	n := ledger.JoinPorts(w.Input(node), ports.Merged())
	j.judgeFindings(n, pod)
	for _, p := range n.Ports {
		if p.Declares(pod) || slices.ContainsFunc(p.Failures, func(f ledger.Failure) bool { return f.Pod == pod }) {
			j.Entries = append(j.Entries, n.Entries(p)...)
			j.judgeFailures(n, p, pod)
		}
	}
	for _, claim := range pod.Claims {
		j.note(w.narrowerBinds(pod, claim))
	}
	if j.Verdict == report.VerdictFree {
		j.judgeHealth(n, pod)
	}
	return j
}

var causeOf = map[report.Kind]report.Cause{
	report.OrphanedBind: report.CauseBind, report.BindConflict: report.CauseBind, report.MissingForward: report.CauseOther,
	report.StaleForward: report.CauseCapture, report.ShadowedListener: report.CauseCapture,
}

// judgeFindings applies the rules of drift, with no grace, so that the two always agree.
func (j *judgement) judgeFindings(n *ledger.Node, pod *object.Pod) {
	isPod := func(o report.Owner) bool {
		return o.Kind == report.OwnerPod && o.Namespace == pod.Namespace && o.Name == pod.Name
	}
	var settled []port.Key
	for _, f := range drift.Candidates(drift.Node{Node: n}) {
		cause, blocks := causeOf[f.Kind]
		victim, taker := isPod(f.Subject), slices.ContainsFunc(f.Holders, isPod)
		reason := strings.TrimSuffix(f.Summary, ".")
		switch {
		case !victim && !taker, f.Severity == report.Info, slices.Contains(settled, f.Key()):
		case victim && blocks && (f.Severity == report.Critical || f.Kind == report.MissingForward):
			j.block(cause, cmp.Or(f.Cause, reason), f.Fix, f.Holders...)
			settled = append(settled, f.Key())
			if p := n.Port(f.Key()); f.Kind == report.BindConflict {
				j.noteHolders(p, pod)
			}
		case f.Kind == report.ShadowedListener:
			j.block(cause, reason, f.Fix, f.Subject)
		default:
			j.mention(reason)
			j.note(f.Summary)
		}
	}
}

func (j *judgement) noteHolders(p *ledger.Port, victim *object.Pod) {
	holders := where(p.Sockets, func(s ledger.Socket) bool { return !s.Is(victim) })
	if len(holders) == 0 {
		return
	}
	if !slices.ContainsFunc(holders, func(s ledger.Socket) bool { return p.Declares(s.Pod) }) {
		j.note("No pod declares the holder's socket, so the scheduler took the port for free.")
	}
	j.noteLoopback(holders)
}

// judgeFailures reports the pod's failed binds, and the cause of those that met no holder.
func (j *judgement) judgeFailures(n *ledger.Node, p *ledger.Port, pod *object.Pod) {
	for _, f := range p.Failures {
		if f.Pod != pod || !drift.Unrecovered(n, p, f) {
			continue
		}
		failed, network := failedToBind(n, f), &n.Snapshot.Network
		if len(f.Held) > 0 {
			j.mention(failed)
			continue
		}
		j.note(checked)
		switch {
		case lacksAddr(network, f.Addr):
			j.divert(report.CauseOther, fmt.Sprintf("%s, and nothing holds the port: %s is no address of the node", failed, f.Addr),
				"Bind an address that the node has, or add the missing address to one of its links.")
		case f.Port < network.UnprivilegedStart:
			j.divert(report.CauseOther, fmt.Sprintf("%s, and nothing holds the port: it is a privileged port, and the process ran as uid %d", failed, f.UID),
				privileged(f.Port, network)+" Grant that, or use a higher port.")
		default:
			j.divert(report.CauseOther, failed+", and nothing held the port just afterwards",
				"Read the error in the container's log. The program may collide with a socket of its own, or a security policy may deny the bind.")
		}
	}
}

// judgeHealth judges a pod in whose way nothing was found.
func (j *judgement) judgeHealth(n *ledger.Node, pod *object.Pod) {
	failing := pod.Failing(n.Now)
	if failing != nil && failing.State == object.Running && failing.Ready && j.servesAll(pod.Ref()) {
		failing = nil
	}
	logs := advice.Logs(pod)
	switch {
	case pod.Stuck != nil && pod.Finished():
		j.divert(report.CauseOther, fmt.Sprintf("the kubelet says: %q", pod.Stuck.Message), "")
		return
	case failing != nil && !pod.HostNetwork:
		j.divert(report.CauseOther, fmt.Sprintf("container %s is failing, but the pod is not on the host network, so nothing on the node can make its bind fail", failing.Name),
			"Read its log: "+logs)
		j.note("If it reports \"address already in use\", the holder is inside the pod's own network namespace: another of its containers or processes.")
		return
	case failing != nil:
		j.judgeFailing(n, pod, failing, logs)
	case pod.Finished():
		j.decide(report.VerdictFree, "the pod has finished, and holds no port")
		return
	case !pod.Started():
		j.divert(report.CauseOther, "the pod has its node, and has not started yet"+waitsFor(pod), "")
		return
	case len(pod.Claims) == 0:
		j.decide(report.VerdictFree, "the pod runs, and declares no host port")
		return
	case j.servesAll(pod.Ref()):
		j.decide(report.VerdictFree, fmt.Sprintf("the pod runs on %s and holds its ports (%s)", j.Node, claimNames(pod.Claims)))
	case slices.ContainsFunc(j.Entries, func(e report.Entry) bool { return e.Ledger == report.Claim && e.State == report.StateUnknown }):
		j.decide(report.VerdictFree, fmt.Sprintf("the pod runs on %s and declares %s", j.Node, claimNames(pod.Claims)))
		if at := slices.IndexFunc(pod.Claims, func(claim port.Claim) bool { return claim.Sidecar }); at >= 0 && !pod.HostNetwork {
			j.note(fmt.Sprintf("The %s. %s", unforwardedSidecar(pod.Claims[at]), advice.Sidecar))
		}
	default:
		j.decide(report.VerdictFree, fmt.Sprintf("the pod runs on %s and nothing is in its way, but it does not serve all of %s", j.Node, claimNames(pod.Claims)))
	}
	if pod.HostNetwork {
		j.doubt(n, allLedgers...)
	} else {
		j.doubt(n, port.SourceClaims, port.SourceForwards)
	}
}

func (j *judgement) judgeFailing(n *ledger.Node, pod *object.Pod, failing *object.Container, logs string) {
	state := fmt.Sprintf("container %s is failing (%s, exit code %d)", failing.Name, cmp.Or(failing.Reason, "restarting"), failing.ExitCode)
	if len(pod.Claims) == 0 && !n.Sees(port.SourceBinds) {
		j.decide(report.Unknown, state+", declares no port, and failed binds could not be seen")
		j.fixes = append(j.fixes, "Pipe its log in, which may name the port: "+logs+" | portdrift why -")
		return
	}
	j.divert(report.CauseOther, state+", but nothing holds a port that it declares or was seen to ask for", "Read its log: "+logs)
	j.note(checked)
	for _, claim := range pod.Claims {
		if n.Snapshot != nil && claim.Port < n.Snapshot.Network.UnprivilegedStart {
			j.note(privileged(claim.Port, &n.Snapshot.Network))
		}
	}
	j.note("A bind also fails on an address that the node does not have.")
}

// servesAll reports whether every claim of a pod or workload on the node is met.
func (j *judgement) servesAll(ref object.Ref) bool {
	return !slices.ContainsFunc(j.Entries, func(e report.Entry) bool {
		own := ref.Kind == object.KindPod && e.Owner.Name == ref.Name || e.Owner.Workload == ref.String()
		return e.Ledger == report.Claim && e.State != report.Met && e.Owner.Namespace == ref.Namespace && own
	})
}

func waitsFor(pod *object.Pod) string {
	for _, c := range pod.Containers {
		if c.State == object.Waiting && c.Reason != "" {
			return fmt.Sprintf(" (container %s: %s)", c.Name, c.Reason)
		}
	}
	return ""
}
