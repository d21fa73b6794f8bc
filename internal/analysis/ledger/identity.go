package ledger

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Identity is an owner as the cluster knows it.
type Identity struct {
	Who report.Owner
	// Pod is nil unless the owner is a pod that the store has.
	Pod *object.Pod
	// Orphaned marks a container or pod that Kubernetes thinks is gone.
	Orphaned bool
	// unlisted marks a container that the pod's status does not name: an old run, or a very new one.
	unlisted bool
}

// statusLag is how long a pod's status may take to name a container that has started.
const statusLag = 15 * time.Second

// identifySocket names a socket's owner. A new socket of an unlisted container is not called orphaned yet.
func (n *Node) identifySocket(s *port.Socket) Socket {
	named := Socket{Socket: s, Identity: n.identify(s.Owner)}
	isNew := n.Now.Sub(s.Since) < statusLag
	if named.unlisted && named.Orphaned && !named.Pod.Finished() && isNew && !n.blockedItsPod(s) {
		named.Orphaned, named.MaybeOrphaned = false, true
	}
	return named
}

// NameFailure names the owner and the holders of a failed bind.
func (n *Node) NameFailure(f *port.FailedBind) Failure {
	named := Failure{FailedBind: f, Identity: n.identify(f.Owner), Held: n.NameSockets(f.Holders)}
	// A container can be gone before the agent has named it.
	if named.Pod != nil && named.Who.Container == "" {
		if failing := named.Pod.Failing(n.Now); failing != nil {
			named.Who.Container = failing.Name
		}
	}
	return named
}

// NameSockets names the owners of sockets that are in no ledger.
func (n *Node) NameSockets(sockets []port.Socket) (named []Socket) {
	for i := range sockets {
		named = append(named, Socket{Socket: &sockets[i], Identity: n.identify(sockets[i].Owner)})
	}
	return named
}

// blockedItsPod reports whether a later container of the socket's pod was seen to fail on it.
func (n *Node) blockedItsPod(s *port.Socket) bool {
	return slices.ContainsFunc(n.Snapshot.FailedBinds, func(f port.FailedBind) bool {
		return f.Key == s.Key && f.Owner.PodUID == s.Owner.PodUID && f.Owner.ContainerID != s.Owner.ContainerID &&
			slices.ContainsFunc(f.Holders, func(holder port.Socket) bool { return holder.Owner.ContainerID == s.Owner.ContainerID })
	})
}

// Same reports whether two identities are one server: its workers differ in pid alone.
func (id Identity) Same(other Identity) bool {
	a, b := id.Who, other.Who
	if a.Kind != b.Kind || id.Orphaned != other.Orphaned {
		return false
	}
	return a.Namespace == b.Namespace && a.Name == b.Name && a.Container == b.Container
}

// Is reports whether the owner is a present container of the pod.
func (id Identity) Is(pod *object.Pod) bool { return id.Pod == pod && pod != nil && !id.Orphaned }

// PodOwner names a pod, and if not empty one of its containers.
func PodOwner(pod *object.Pod, container string) report.Owner {
	owner := report.Owner{
		Kind: report.OwnerPod, Namespace: pod.Namespace, Name: pod.Name,
		Container: container, Workload: pod.Workload.String(),
	}
	if pod.Balances != nil {
		owner.Service = pod.Balances.Namespace + "/" + pod.Balances.Name
	}
	return owner
}

// WorkloadOwner names a workload, or a bare pod, apart from any one of its pods.
func WorkloadOwner(ref object.Ref) report.Owner {
	if ref.Kind == object.KindPod {
		return report.Owner{Kind: report.OwnerPod, Namespace: ref.Namespace, Name: ref.Name}
	}
	return report.Owner{Kind: report.OwnerPod, Namespace: ref.Namespace, Workload: ref.String()}
}

// ServiceOwner names a Service.
func ServiceOwner(service *object.Service) report.Owner {
	return report.Owner{Kind: report.OwnerService, Namespace: service.Namespace, Name: service.Name}
}

// identify names what a node knows of an owner.
func (n *Node) identify(owner port.Owner) Identity {
	who := report.Owner{Unit: owner.Unit, Process: owner.Process, PID: owner.PID}
	switch {
	case owner.PodUID != "":
		return n.identifyPod(owner)
	case owner.Kernel:
		who.Kind, who.Name = report.OwnerKernel, owner.Link
	case owner.ProxyTo.IsValid():
		who.Kind, who.Name = report.OwnerContainer, owner.ProxyTo.String()
	case owner.ContainerID != "":
		who.Kind, who.Name = report.OwnerContainer, port.ShortID(owner.ContainerID)
	case owner.Unit != "":
		who.Kind, who.Name = report.OwnerUnit, owner.Unit
	case owner.Process != "":
		who.Kind, who.Name = report.OwnerProcess, owner.Process
	default:
		who.Kind = report.OwnerUnknown
	}
	return Identity{Who: who}
}

func (n *Node) identifyPod(owner port.Owner) Identity {
	id := Identity{Who: report.Owner{Kind: report.OwnerPod, Name: owner.PodUID}}
	for _, pod := range n.Pods {
		if pod.HasUID(owner.PodUID) {
			name, gone, listed := containerOf(pod, owner.ContainerID)
			name = cmp.Or(n.tracedName(owner.ContainerID), name)
			id = Identity{Who: PodOwner(pod, name), Pod: pod, Orphaned: n.ClaimsKnown && (gone || pod.Finished()), unlisted: !listed}
			break
		}
	}
	if id.Pod == nil && n.ClaimsKnown {
		// A static pod runs whether or not its mirror has reached the API. Its UID has dashes only on OpenShift.
		id.Orphaned = strings.Contains(owner.PodUID, "-") && !platform.Party{Owner: owner}.MayBeStatic()
	}
	id.Who.Process, id.Who.PID = owner.Process, owner.PID
	return id
}

// tracedName is what the node calls a container, if a trace has told.
func (n *Node) tracedName(id string) string {
	if trace := n.Traces[n.Object.Name]; trace != nil {
		if at := slices.IndexFunc(trace.Containers, func(c port.ContainerName) bool { return c.ID == id }); at >= 0 {
			return trace.Containers[at].Name
		}
	}
	return ""
}

// containerOf names the container that has an id, and says whether that run of it has ended.
func containerOf(pod *object.Pod, id string) (name string, gone, listed bool) {
	var restarted []string
	identified := false
	for _, c := range pod.Containers {
		switch {
		case id == "":
			return "", false, false
		case c.ID == id:
			return c.Name, c.State != object.Running, true
		case c.PreviousID == id:
			return c.Name, true, true
		case c.Restarts > 0:
			restarted = append(restarted, c.Name)
		}
		identified = identified || cmp.Or(c.ID, c.PreviousID) != ""
	}
	// The status names two runs of each container. Any other id is an older run if there has
	// been one, and otherwise a run so new that the status does not have it yet.
	if len(restarted) == 1 {
		name = restarted[0]
	}
	return name, identified && len(restarted) > 0, false
}
