package explain

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
)

// forecast is the cluster as the manifests judged so far will leave it.
type forecast struct {
	selection
	// applied is true for the objects that replace what they have now, and false for those that keep their pods.
	applied map[object.Ref]bool
	// services are those of the manifests, as the API server will complete them.
	services       []*object.Service
	servicesByPort map[port.Key][]*object.Service
	planned        map[port.Key][]plannedClaim
	// declared has every port of the manifests, and those that were suggested.
	declared map[port.Key]bool
	// nodePorts are those of the Services judged so far.
	nodePorts map[uint16]*object.Service
	balancer  serviceLB
}

// plannedClaim is a claim of a manifest, with the nodes that its pods will run on.
type plannedClaim struct {
	port.Claim
	pod   *object.Pod
	nodes []string
}

// rival is the pod of another manifest, with what it shares with a candidate pod.
type rival struct {
	clashes []schedule.Clash
	// sharedKeys are the pairs of claims on one port that the scheduler allows on one node.
	sharedKeys []schedule.Clash
}

func (s selection) newForecast(workloads []*object.Workload, services []*object.Service) *forecast {
	f := &forecast{
		selection: s, applied: map[object.Ref]bool{}, servicesByPort: map[port.Key][]*object.Service{},
		planned: map[port.Key][]plannedClaim{}, declared: map[port.Key]bool{}, nodePorts: map[uint16]*object.Service{},
	}
	for _, workload := range workloads {
		f.applied[workload.Ref] = !workload.KeepsPods
		for _, claim := range workload.Claims {
			f.declared[claim.Key] = true
		}
	}
	for _, service := range services {
		service = keepNodePorts(service, s.Objects.Service(service.Ref()))
		f.applied[service.Ref()] = true
		f.services = append(f.services, service)
		for _, key := range service.HostKeys() {
			f.declared[key] = true
			f.servicesByPort[key] = append(f.servicesByPort[key], service)
		}
	}
	if len(services) > 0 {
		f.balancer = s.serviceLB()
	}
	return f
}

// replaces reports whether one of the manifests will replace the pod, which may be nil.
func (f *forecast) replaces(pod *object.Pod) bool {
	return pod != nil && slices.ContainsFunc(refsOf(pod), func(ref object.Ref) bool { return f.applied[ref] })
}

func (f *forecast) servicesOn(key port.Key) []*object.Service {
	staying := where(f.Objects.ServicesOn(key), func(live *object.Service) bool { return !f.applied[live.Ref()] })
	return append(staying, f.servicesByPort[key]...)
}

// manifestPod is a new pod of the workload, beside the manifests that were judged before it.
func (f *forecast) manifestPod(workload object.Ref, pod *object.Pod) *candidatePod {
	c := f.candidatePod(pod)
	c.manifest, c.services, c.rivals = true, f.servicesOn, map[string][]*rival{}
	c.replaced = func(old *object.Pod) bool { return f.replaces(old) || belongs(old, workload) }
	rivals := map[*object.Pod]*rival{}
	for _, wanted := range pod.Claims {
		for _, held := range f.planned[wanted.Key] {
			r := rivals[held.pod]
			if r == nil {
				r = &rival{}
				rivals[held.pod] = r
				for _, node := range held.nodes {
					c.rivals[node] = append(c.rivals[node], r)
				}
			}
			pair := schedule.Clash{Wanted: wanted, Held: held.Claim, Holder: held.pod}
			if c.Conflicts(wanted, held.Claim) {
				r.clashes = append(r.clashes, pair)
			} else if !wanted.Clashes(held.Claim) {
				r.sharedKeys = append(r.sharedKeys, pair)
			}
		}
	}
	return c
}

// plan notes that a manifest's pods will run on these nodes.
func (f *forecast) plan(pod *object.Pod, nodes []string) {
	if len(nodes) == 0 {
		return
	}
	for _, claim := range pod.Claims {
		f.planned[claim.Key] = append(f.planned[claim.Key], plannedClaim{Claim: claim, pod: pod, nodes: nodes})
	}
}
