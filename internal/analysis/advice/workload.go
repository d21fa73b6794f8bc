package advice

import (
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// forPodHolder says how to get the port from a pod's socket, by what would bring the pod back.
func forPodHolder(n *ledger.Node, s ledger.Socket, wanter Side) report.Reason {
	fix, holder := separateSockets(n, s, wanter), managed(s.Who)
	switch static := s.Pod.StaticUID != ""; {
	case wanter.Who.IsPod(s.Who.Namespace, s.Who.Name):
		return WithinPod(wanter.Who, s)
	case s.Pod.Leaving(n.Now) && (wanter.is(s.Who) || s.Pod.Workload.Kind == ""):
		return wording.WaitForHolder
	case s.Pod.Leaving(n.Now):
		return wording.Sentences.With(wording.WaitForHolder, wording.IfReplacedHere.Of(holder).With(fix))
	case wanter.is(s.Who) && !static && s.Pod.Workload.Kind != object.KindDaemonSet:
		return wording.SpreadReplicas.Of(s.Who).Ports(s.Key)
	case wanter.is(s.Who):
		return fix
	case n.Party(s).OnlyStatic() && wanter.Who.Kind != "":
		return warnOfHeir(n, s.Pod, wording.Sentences.With(wording.EditManifest.Of(s.Who), wording.RemoveManifest))
	case static && n.Standing(s) <= wanter.Standing:
		return wording.Sentences.With(fix, wording.EditManifest.Of(s.Who))
	case n.Standing(s) > platform.Ordinary:
		return fix
	case wanter.Who.Kind == "":
		// The holder may be a healthy copy of whoever asks, so it is not removed.
		return ForTaken(SocketSide(n, s), s.Key)
	case wanter.Standing == platform.Ordinary && platform.KnownByNumber(s.Port):
		fix = wording.KeepWorkloadOff.Of(holder).Ports(s.Key)
	case wanter.Standing == platform.Ordinary:
		fix = wording.MoveWorkload.Of(holder).Ports(s.Key)
	}
	return warnOfHeir(n, s.Pod, wording.Sentences.With(fix, removal(s.Pod).Of(holder)))
}

// WithinPod says how to get the port from a socket in the victim's own pod.
func WithinPod(victim report.Owner, s ledger.Socket) report.Reason {
	if s.State != port.Listen || s.Who.Container == victim.Container && victim.Container != "" {
		return wording.OnePortEach.Of(victim).Ports(s.Key)
	}
	return wording.SeparateContainers.With(wording.InPod(victim), wording.InPod(s.Who)).Of(victim).Ports(s.Key)
}

// removal says how to take a pod away for good.
func removal(pod *object.Pod) report.Reason {
	switch pod.Workload.Kind {
	case "":
		return wording.RemovePod
	case object.KindDeployment, object.KindStatefulSet, object.KindReplicationController:
		return wording.ScaleToZero
	case object.KindDaemonSet, object.KindJob, object.KindCronJob:
		return wording.RemoveWorkload
	default:
		// Its controller may have one of its own, which would undo a command.
		return wording.ChangeController
	}
}

// warnOfHeir starts a fix that takes a pod off its node with the pod that would then get its ports.
func warnOfHeir(n *ledger.Node, pod *object.Pod, fix report.Reason) report.Reason {
	if heir, key := heirOf(n, pod); heir != nil {
		return wording.Sentences.With(wording.HeirWaits.Of(ledger.PodOwner(heir, "")).Ports(key), fix)
	}
	return fix
}
