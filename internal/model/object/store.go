package object

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Store indexes a cluster's objects. Reads may run together, but not beside a write. The slices
// that it returns are its own, and hold until the next write.
type Store struct {
	// Version is the API server's, or empty where it is not known.
	Version string

	nodes     map[string]*Node
	pods      map[podName]*Pod
	onNode    index[string, *Pod]
	nominated index[string, *Pod]
	inGroup   index[Ref, *Pod]
	services  map[Ref]*Service
	onPort    index[port.Key, *Service]
}

type podName struct{ namespace, name string }

// NewStore returns a store of the set's nodes, pods and Services.
func NewStore(set Set) *Store {
	s := &Store{
		nodes: map[string]*Node{}, pods: map[podName]*Pod{}, services: map[Ref]*Service{},
		onNode: index[string, *Pod]{}, nominated: index[string, *Pod]{}, inGroup: index[Ref, *Pod]{},
		onPort: index[port.Key, *Service]{},
	}
	for _, node := range set.Nodes {
		s.SetNode(node)
	}
	for _, pod := range set.Pods {
		s.SetPod(pod)
	}
	for _, service := range set.Services {
		s.SetService(service)
	}
	return s
}

// SetNode adds or replaces a node.
func (s *Store) SetNode(node *Node) { s.nodes[node.Name] = node }

// DeleteNode removes a node, and leaves its pods.
func (s *Store) DeleteNode(name string) { delete(s.nodes, name) }

// Node returns a node, or nil.
func (s *Store) Node(name string) *Node { return s.nodes[name] }

// Nodes yields every node, in no order.
func (s *Store) Nodes() iter.Seq[*Node] { return maps.Values(s.nodes) }

// NodeCount is the number of nodes.
func (s *Store) NodeCount() int { return len(s.nodes) }

// SortedNodes returns every node, by name.
func (s *Store) SortedNodes() []*Node {
	return slices.SortedFunc(s.Nodes(), func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
}

// SetPod adds or replaces a pod.
func (s *Store) SetPod(pod *Pod) {
	s.DeletePod(pod.Ref())
	s.pods[podName{pod.Namespace, pod.Name}] = pod
	s.indexPod(pod, add)
}

// DeletePod removes a pod.
func (s *Store) DeletePod(ref Ref) {
	if old := s.Pod(ref); old != nil {
		delete(s.pods, podName{ref.Namespace, ref.Name})
		s.indexPod(old, remove)
	}
}

func (s *Store) indexPod(pod *Pod, op operation) {
	if pod.Node != "" {
		s.onNode.apply(op, pod.Node, pod)
	} else if pod.Nominated != "" {
		s.nominated.apply(op, pod.Nominated, pod)
	}
	if pod.Workload.Name != "" {
		s.inGroup.apply(op, pod.Workload, pod)
	}
}

// Pod returns a pod, or nil.
func (s *Store) Pod(ref Ref) *Pod { return s.pods[podName{ref.Namespace, ref.Name}] }

// Pods yields every pod, in no order.
func (s *Store) Pods() iter.Seq[*Pod] { return maps.Values(s.pods) }

// PodsOn returns the pods bound to a node, finished ones included.
func (s *Store) PodsOn(node string) []*Pod { return s.onNode[node] }

// NominatedTo returns the unbound pods for which the scheduler keeps room on a node.
func (s *Store) NominatedTo(node string) []*Pod { return s.nominated[node] }

// PodsOf returns the pods of a workload, or the pod itself.
func (s *Store) PodsOf(ref Ref) []*Pod {
	if ref.Kind != KindPod {
		return s.inGroup[ref]
	}
	if pod := s.Pod(ref); pod != nil {
		return []*Pod{pod}
	}
	return nil
}

// SetService adds or replaces a Service.
func (s *Store) SetService(service *Service) {
	s.DeleteService(service.Ref())
	s.services[service.Ref()] = service
	for _, key := range service.HostKeys() {
		s.onPort.apply(add, key, service)
	}
}

// DeleteService removes a Service.
func (s *Store) DeleteService(ref Ref) {
	if old := s.services[ref]; old != nil {
		delete(s.services, ref)
		for _, key := range old.HostKeys() {
			s.onPort.apply(remove, key, old)
		}
	}
}

// Service returns a Service, or nil.
func (s *Store) Service(ref Ref) *Service { return s.services[ref] }

// Services yields every Service, in no order.
func (s *Store) Services() iter.Seq[*Service] { return maps.Values(s.services) }

// ServicesOn returns the Services that have the key among their HostKeys.
func (s *Store) ServicesOn(key port.Key) []*Service { return s.onPort[key] }

// ServiceKeys yields the HostKeys of all Services, in no order.
func (s *Store) ServiceKeys() iter.Seq[port.Key] { return maps.Keys(s.onPort) }

// HostKeys lists the ports that the Service may take on a node: its node ports, its health-check
// port, and its own ports if it has external addresses.
func (s *Service) HostKeys() []port.Key {
	var keys []port.Key
	for _, p := range s.Ports {
		if p.NodePort != 0 {
			keys = append(keys, port.Key{Protocol: p.Protocol, Port: p.NodePort})
		}
		if len(s.Addrs) > 0 {
			keys = append(keys, port.Key{Protocol: p.Protocol, Port: p.Port})
		}
	}
	if s.HealthCheckPort != 0 {
		keys = append(keys, port.Key{Protocol: port.TCP, Port: s.HealthCheckPort})
	}
	slices.SortFunc(keys, port.Key.Compare)
	return slices.Compact(keys)
}

type operation bool

const (
	add    operation = true
	remove operation = false
)

type index[K, V comparable] map[K][]V

func (ix index[K, V]) apply(op operation, key K, value V) {
	values := ix[key]
	if op == add {
		ix[key] = append(values, value)
	} else if at := slices.Index(values, value); at >= 0 && len(values) > 1 {
		ix[key] = slices.Delete(values, at, at+1)
	} else if at >= 0 {
		delete(ix, key)
	}
}
