package state

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/view"
)

// Load adds the objects of files or of one listing, and takes them to be the whole cluster. The
// control plane is taken to be as new as the newest kubelet, until SetVersion says otherwise.
func (s *State) Load(set object.Set) {
	newest := version.MajorMinor(0, 0)
	for _, node := range set.Nodes {
		s.SetNode(node)
		if v, err := version.ParseGeneric(node.KubeletVersion); err == nil && v.GreaterThan(newest) {
			newest = v
			s.SetVersion(node.KubeletVersion)
		}
	}
	for _, pod := range set.Pods {
		s.SetPod(pod)
	}
	for _, service := range set.Services {
		s.SetService(service)
	}
	s.SetStale("")
}

// SetDated says that the loaded objects may be much older than what the agents report.
func (s *State) SetDated() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.Dated = true
}

// SetNode implements object.Sink.
func (s *State) SetNode(node *object.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !reflect.DeepEqual(s.current.Objects.Node(node.Name), node) {
		s.current.Objects.SetNode(node)
		s.markRescheduled(node.Name)
	}
}

// SetPod implements object.Sink.
func (s *State) SetPod(pod *object.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.current.Objects.Pod(pod.Ref()); !reflect.DeepEqual(old, pod) {
		s.current.Objects.SetPod(pod)
		s.markPod(old, pod)
	}
}

func (s *State) markPod(old, current *object.Pod) {
	if schedule.Waits(old) || schedule.Waits(current) {
		s.changes.Waiting = append(s.changes.Waiting, PodChange{Old: old, New: current})
	}
	for _, pod := range []*object.Pod{old, current} {
		switch {
		case pod == nil, pod.Node == "" && pod.Nominated == "":
		case len(pod.Claims) > 0:
			s.markRescheduled(cmp.Or(pod.Node, pod.Nominated))
		case pod.HostNetwork, pod.ContainerPorts != "" && s.hasBlanketRule(pod.Node):
			s.markChanged(cmp.Or(pod.Node, pod.Nominated))
		}
	}
}

// hasBlanketRule reports whether a rule on the node may take the traffic of a pod that has no host port.
func (s *State) hasBlanketRule(node string) bool {
	report := s.current.Reports.Get(node)
	return report != nil && slices.ContainsFunc(report.Agents, func(agent view.Agent) bool {
		return slices.ContainsFunc(agent.Snapshot.Forwards, func(f port.Forward) bool { return f.Blanket })
	})
}

// SetService implements object.Sink.
func (s *State) SetService(service *object.Service) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.current.Objects.Service(service.Ref()); !reflect.DeepEqual(old, service) {
		s.current.Objects.SetService(service)
		s.markService(old)
		s.markService(service)
	}
}

func (s *State) markService(service *object.Service) {
	if service != nil {
		for _, key := range service.HostKeys() {
			s.changes.ServiceKeys[key] = struct{}{}
		}
	}
}

// Delete implements object.Sink.
func (s *State) Delete(ref object.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch objects := s.current.Objects; ref.Kind {
	case object.KindNode:
		objects.DeleteNode(ref.Name)
		s.markRescheduled(ref.Name)
	case object.KindService:
		s.markService(objects.Service(ref))
		objects.DeleteService(ref)
	default:
		s.markPod(objects.Pod(ref), nil)
		objects.DeletePod(ref)
	}
}

// SetVersion implements object.Sink.
func (s *State) SetVersion(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.Objects.Version = version
}

// SetStale implements object.Sink.
func (s *State) SetStale(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if (reason == "") != (s.current.Stale == "") {
		s.changes.All = true
	}
	s.current.Stale = reason
}

// NoteScaleUp implements object.Sink.
func (s *State) NoteScaleUp(ref object.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pod := s.current.Objects.Pod(ref)
	if !schedule.Waits(pod) {
		return
	}
	// Views share the old map.
	scaleUps := map[object.Ref]time.Time{}
	for workload, began := range s.current.ScaleUps {
		if time.Since(began) <= view.ScaleUpTimeout {
			scaleUps[workload] = began
		}
	}
	scaleUps[pod.Group()] = time.Now()
	s.current.ScaleUps = scaleUps
	s.markPod(pod, pod)
}

// SetRollout implements object.Sink. A node on which it bears is reconciled within a minute anyway.
func (s *State) SetRollout(deployment object.Ref, rollout object.Rollout) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.Objects.SetRollout(deployment, rollout)
}

// PodUID returns the UID under which a pod's Events are looked up, or "" if it has gone.
func (s *State) PodUID(ref object.Ref) string {
	if pod := s.View().Objects.Pod(ref); pod != nil {
		return pod.NodeUID()
	}
	return ""
}
