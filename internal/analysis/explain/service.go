package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/advice"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

var noHostPort = outcome{verdict: report.VerdictFree, summary: "Free: the Service takes no fixed port on any node."}

// whyService explains a Service through the ports that it takes, and the pods that k3s runs for it.
func (w *World) whyService(service *object.Service, balancers []*object.Pod) outcome {
	var outcomes []outcome
	if len(balancers) > 0 {
		outcomes = append(outcomes, w.whyWorkload(service.Ref(), nil, balancers))
	}
	return w.withExposure(outcomes, service, func(*object.Pod) bool { return false })
}

// service predicts what would become of a Service.
func (f *forecast) service(service *object.Service) outcome {
	var outcomes []outcome
	if clash := f.nodePortClash(service); clash != "" {
		outcomes = append(outcomes, outcome{
			verdict: report.Blocked, summary: "Blocked: " + clash + ", so the API server will refuse this Service.",
			fixes: []string{"Choose another nodePort, or leave it out to be given a free one."},
		})
	}
	workload := f.balancer.podsFor(service)
	if workload != nil {
		pod := workload.Pod()
		pod.Balances = new(service.Ref())
		o := f.place(workload, pod)
		o.notes = append(o.notes, "On k3s, a LoadBalancer Service claims its ports as hostPorts on every node, through an svclb DaemonSet.")
		outcomes = append(outcomes, o)
	}
	o := f.withExposure(outcomes, service, func(pod *object.Pod) bool { return f.applied[pod.Group()] })
	if workload == nil && f.balancer.k3s && isBalanced(service) {
		o.notes = append(o.notes, "k3s ServiceLB is taken to be disabled, since no LoadBalancer Service has svclb pods.")
	}
	return o
}

// keepNodePorts gives a Service the node ports that it has now, where its manifest names none.
func keepNodePorts(service, live *object.Service) *object.Service {
	if live == nil || service.Type != corev1.ServiceTypeNodePort && service.Type != corev1.ServiceTypeLoadBalancer {
		return service
	}
	updated := *service
	updated.Ports = slices.Clone(service.Ports)
	for i, p := range service.Ports {
		for _, old := range live.Ports {
			if p.NodePort == 0 && old.Port == p.Port && old.Protocol == p.Protocol && !slices.Contains(nodePortsOf(service), old.NodePort) {
				updated.Ports[i].NodePort = old.NodePort
			}
		}
	}
	return &updated
}

// nodePortClash finds a node port that another Service has. The API server hands them out by
// number, whatever the protocol.
func (f *forecast) nodePortClash(service *object.Service) string {
	for i, a := range service.Ports {
		if slices.ContainsFunc(service.Ports[:i], func(b object.ServicePort) bool {
			return a.NodePort != 0 && a.NodePort == b.NodePort && a.Protocol == b.Protocol
		}) {
			return fmt.Sprintf("it has node port %d twice", a.NodePort)
		}
	}
	numbers := nodePortsOf(service)
	for _, number := range numbers {
		other := f.nodePorts[number]
		for _, protocol := range port.Protocols() {
			for _, live := range f.Store.ServicesOn(port.Key{Protocol: protocol, Port: number}) {
				if !f.applied[live.Ref()] && slices.Contains(nodePortsOf(live), number) {
					other = live
				}
			}
		}
		if other != nil && other.Ref() != service.Ref() {
			return fmt.Sprintf("node port %d belongs to %s", number, ledger.ServiceOwner(other))
		}
	}
	for _, number := range numbers {
		f.nodePorts[number] = service
	}
	return ""
}

func nodePortsOf(service *object.Service) []uint16 {
	numbers := appendNew(nil, service.HealthCheckPort)
	for _, p := range service.Ports {
		numbers = appendNew(numbers, p.NodePort)
	}
	return numbers
}

// withExposure adds whose traffic the Service takes on each node, and merges the outcomes.
func (w *World) withExposure(outcomes []outcome, service *object.Service, replaced func(*object.Pod) bool) outcome {
	keys := service.HostKeys()
	if len(keys) > 0 {
		var ports port.Ranges
		for _, key := range keys {
			ports = append(ports, port.One(key.Port))
		}
		var judgements []*judgement
		for _, node := range w.Nodes {
			j, n := judge(node.Name), ledger.JoinPorts(w.Input(node), ports.Merged())
			for _, key := range keys {
				for _, e := range n.Exposures(service, n.Port(key)) {
					j.judgeExposure(n, n.Port(key), e, replaced)
				}
			}
			j.doubt(n, port.SourceClaims, port.SourceSockets)
			judgements = append(judgements, j)
		}
		outcomes = append(outcomes, conclude(judgements, judgements, "the ports that the Service takes on the nodes are no one else's"))
	}
	if len(outcomes) == 0 {
		return noHostPort
	}
	return merge(outcomes)
}

func (j *judgement) judgeExposure(n *ledger.Node, p *ledger.Port, e ledger.Exposure, replaced func(*object.Pod) bool) {
	j.Entries = appendNew(j.Entries, n.Entries(p)...)
	fix := advice.ForExposure(e, p.Port)
	for _, sockets := range ledger.ByOwner(p.Listeners()) {
		if e.Via == ledger.HealthCheck && !n.Party(sockets[0]).ServesHealthChecks() {
			j.block(report.CauseBind, ledger.Holds(sockets)+", so the Service proxy cannot serve the Service's health check", fix, sockets[0].Who)
		} else if lost := where(sockets, e.Captures); len(lost) > 0 && (lost[0].Pod == nil || !replaced(lost[0].Pod)) {
			j.block(report.CauseCapture, fmt.Sprintf("%s, and the Service's %s takes or rejects its traffic", ledger.Holds(lost), e.Via), fix, lost[0].Who)
		}
	}
	for _, claim := range p.Claims {
		unseen := claim.State == report.StateUnknown && !e.Service.LeadsTo(claim.Pod, p.Key)
		if e.Via == ledger.NodePort && e.Diverts(claim.Addr()) && (!claim.Pod.HostNetwork || unseen) && !replaced(claim.Pod) {
			j.block(report.CauseCapture, fmt.Sprintf("%s claims %s, and the Service's node port takes or rejects its traffic", claim.Who(), p.Key), fix, claim.Who())
		}
	}
}
