package fleet

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
)

// scaleUpWait is how long an autoscaler is given to bring its node.
const scaleUpWait = 15 * time.Minute

// Load adds the objects of files or of one listing, and takes them to be the whole cluster. The
// control plane is taken to be as new as the newest kubelet, until SetVersion says otherwise.
func (f *Fleet) Load(set object.Set) {
	newest := version.MajorMinor(0, 0)
	for _, node := range set.Nodes {
		f.SetNode(node)
		if v, err := version.ParseGeneric(node.KubeletVersion); err == nil && v.GreaterThan(newest) {
			newest = v
			f.SetVersion(node.KubeletVersion)
		}
	}
	for _, pod := range set.Pods {
		f.SetPod(pod)
	}
	for _, service := range set.Services {
		f.SetService(service)
	}
	f.SetStale("")
}

// SetDated says that the loaded objects may be much older than what the agents report.
func (f *Fleet) SetDated() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dated = true
}

// SetNode implements object.Sink.
func (f *Fleet) SetNode(node *object.Node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !reflect.DeepEqual(f.store.Node(node.Name), node) {
		f.store.SetNode(node)
		f.move(node.Name)
	}
}

// SetPod implements object.Sink.
func (f *Fleet) SetPod(pod *object.Pod) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if old := f.store.Pod(pod.Ref()); !reflect.DeepEqual(old, pod) {
		f.store.SetPod(pod)
		f.podChanged(old, pod)
	}
}

func (f *Fleet) podChanged(old, current *object.Pod) {
	f.queue.Replace(old, current)
	for _, pod := range []*object.Pod{old, current} {
		switch {
		case pod == nil, pod.Node == "" && pod.Nominated == "":
		case len(pod.Claims) > 0:
			f.move(cmp.Or(pod.Node, pod.Nominated))
		case pod.HostNetwork:
			f.touch(cmp.Or(pod.Node, pod.Nominated))
		}
	}
}

// SetService implements object.Sink.
func (f *Fleet) SetService(service *object.Service) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if old := f.store.Service(service.Ref()); !reflect.DeepEqual(old, service) {
		f.store.SetService(service)
		f.serviceChanged(old)
		f.serviceChanged(service)
	}
}

// serviceChanged marks the nodes that use one of the Service's ports.
func (f *Fleet) serviceChanged(service *object.Service) {
	if service == nil {
		return
	}
	for _, key := range service.HostKeys() {
		for name, n := range f.nodes {
			if _, used := slices.BinarySearchFunc(n.keys, key, port.Key.Compare); used {
				f.touch(name)
			}
		}
	}
}

// Delete implements object.Sink.
func (f *Fleet) Delete(ref object.Ref) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch ref.Kind {
	case object.KindNode:
		f.store.DeleteNode(ref.Name)
		f.move(ref.Name)
	case object.KindService:
		f.serviceChanged(f.store.Service(ref))
		f.store.DeleteService(ref)
	default:
		f.podChanged(f.store.Pod(ref), nil)
		f.store.DeletePod(ref)
	}
}

// SetVersion implements object.Sink.
func (f *Fleet) SetVersion(version string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.store.Version = version
}

// SetStale implements object.Sink.
func (f *Fleet) SetStale(reason string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if (reason == "") != (f.stale == "") {
		f.touchAll()
	}
	f.stale = reason
}

// NoteScaleUp implements object.Sink.
func (f *Fleet) NoteScaleUp(ref object.Ref) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if pod := f.store.Pod(ref); pod != nil && len(pod.Claims) > 0 {
		f.scaleUps[pod.Group()] = time.Now()
		f.queue.Replace(pod, pod)
	}
}

// PodUID returns the UID under which a pod's Events are looked up, or "" if it has gone.
func (f *Fleet) PodUID(ref object.Ref) string {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if pod := f.store.Pod(ref); pod != nil {
		return cmp.Or(pod.StaticUID, pod.UID)
	}
	return ""
}

func (f *Fleet) move(name string) {
	f.moved[name] = struct{}{}
	f.touch(name)
}
