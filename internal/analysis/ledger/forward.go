package ledger

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Forward is a NAT rule, and whether it leads to anyone.
type Forward struct {
	*port.Forward
	Who report.Owner
	// Pod is the pod that the rule serves. In state unknown, it is the one that it may serve.
	Pod   *object.Pod
	State report.State
	// SkipsLoopback marks a rule that leaves loopback traffic alone, as Docker's does for docker-proxy.
	SkipsLoopback bool
	// Whole is all the ports that the rule takes.
	Whole port.Range
	// Shared marks a Foreign rule that takes other ports as well.
	Shared bool
}

// maxSpread is the most ports of a question on each of which a rule for a range is shown. Past that, it is shown on its first,
// on those that have another entry, and on those of pods whose traffic it may take on the way.
const maxSpread = 4096

func (j joiner) addForwardedPorts() {
	narrow := j.wanted.Len() <= maxSpread
	for i := range j.Snapshot.Forwards {
		f := &j.Snapshot.Forwards[i]
		if f.Last != 0 && narrow {
			for number := range j.wanted.Intersect(port.SetOf(f.Ports())).Numbers() {
				j.at(port.Key{Protocol: f.Protocol, Port: number})
			}
		} else if j.wants(f.Key) {
			j.at(f.Key)
		}
		if f.Blanket && f.Last != 0 && !narrow {
			j.addContainerPorts(f)
		}
	}
}

func (j joiner) addContainerPorts(f *port.Forward) {
	for _, pod := range j.Pods {
		for key := range pod.ContainerPorts.In(f.Protocol, f.Ports()) {
			if j.wants(key) {
				j.at(key)
			}
		}
	}
}

// addForwards gives each joined port its rules, in order.
func (j joiner) addForwards() {
	if j.Snapshot == nil {
		return
	}
	shared := sharedRules(j.Snapshot.Forwards)
	for i := range j.Snapshot.Forwards {
		f := &j.Snapshot.Forwards[i]
		ports := j.Ports
		if f.Last == 0 {
			ports = []*Port{j.byKey[f.Key]}
		}
		for _, p := range ports {
			if p != nil && p.Protocol == f.Protocol && f.Ports().Contains(p.Port) {
				p.Forwards = append(p.Forwards, Forward{Forward: f.On(p.Port), Whole: f.Ports(), Shared: shared[f.Rule()]})
			}
		}
	}
}

// sharedRules marks the Foreign rules that have several ports, by a range, a list or a map.
func sharedRules(forwards []port.Forward) map[port.Rule]bool {
	last, shared := map[port.Rule]uint16{}, map[port.Rule]bool{}
	for i := range forwards {
		if f := &forwards[i]; f.Writer.Foreign() {
			rule := f.Rule()
			if other, seen := last[rule]; f.Last != 0 || seen && other != f.Port {
				shared[rule] = true
			}
			last[rule] = f.Port
		}
	}
	return shared
}

func (n *Node) forwardedRanges() (ranges port.Ranges) {
	for i := range n.Snapshot.Forwards {
		if f := &n.Snapshot.Forwards[i]; f.Last != 0 {
			ranges = append(ranges, f.Ports())
		}
	}
	return ranges
}

// RuleOwner names a rule of no pod or container.
func RuleOwner(r port.Rule) report.Owner {
	if r.Writer == port.OtherWriter {
		return report.Owner{Kind: report.OwnerRule, Name: r.Table + "/" + r.Chain}
	}
	return report.Owner{Kind: report.OwnerRule, Name: string(r.Writer)}
}

// IsOwn reports whether an address is the node's. An unspecified one is, as a rule's target.
func (n *Node) IsOwn(addr netip.Addr) bool {
	return addr.IsUnspecified() || addr.IsLoopback() || n.Snapshot != nil && slices.Contains(n.Snapshot.Network.Addrs, addr)
}

// Beside returns the listeners and Services on a port that need not have been joined.
func (n *Node) Beside(key port.Key) *Port {
	if p := n.Find(key); p != nil || n.Snapshot == nil {
		return cmp.Or(p, &Port{Key: key})
	}
	p := &Port{Key: key}
	for _, s := range n.Snapshot.ListenersOn(key) {
		p.Sockets = append(p.Sockets, n.identifySocket(s))
	}
	p.Exposures = n.Exposures(p, n.Objects.ServicesOn(key)...)
	return p
}

func serves(f *port.Forward, claim port.Claim) bool {
	samePort := claim.ContainerPort == 0 || claim.ContainerPort == f.Target.Port()
	// Cilium keeps of a hostIP only that it is loopback, or that it is a wildcard.
	alike := f.Addr.IsLoopback() && claim.Addr().IsLoopback() || f.Addr.IsUnspecified() && claim.Addr().IsUnspecified()
	return samePort && (!claim.Addr().IsValid() || claim.Addr() == f.Addr || f.Writer == port.Cilium && alike)
}

func (n *Node) classifyForwards(p *Port) {
	for i := range p.Forwards {
		f := &p.Forwards[i]
		f.Who, f.State = report.Owner{Kind: report.OwnerUnknown}, report.Stale
		if f.Writer.Foreign() {
			// Only the rules for traffic from outside are read.
			f.Who, f.State, f.SkipsLoopback = RuleOwner(f.Rule()), report.Live, true
		} else if f.Writer == port.Docker {
			f.Who = report.Owner{Kind: report.OwnerContainer, Name: f.Target.String(), Process: dockerProxy}
			f.State = report.Live
			// With its userland proxy turned off, the daemon holds the port itself.
			f.SkipsLoopback = !slices.ContainsFunc(p.Sockets, func(s Socket) bool { return s.Owner.Process == dockerDaemon })
		} else if engine, container := engineOf(p, f.Forward); engine != "" {
			f.Who, f.State = report.Owner{Kind: report.OwnerContainer, Name: container, Engine: engine}, report.Live
		} else if !n.ClaimsKnown {
			f.State = report.StateUnknown
		}
		for _, claim := range p.Claims {
			if claim.Pod.HostNetwork || !serves(f.Forward, claim.Claim) {
				continue
			}
			if slices.Contains(claim.Pod.IPs, f.Target.Addr()) {
				f.Who, f.Pod, f.State = claim.Who(), claim.Pod, report.Live
				break
			}
			// A pod's address reaches the API only after its images have been pulled.
			if len(claim.Pod.IPs) == 0 && f.State != report.Live {
				f.Who, f.Pod, f.State = claim.Who(), claim.Pod, report.StateUnknown
			}
		}
		if f.Writer == port.Cilium && f.State != report.Live {
			n.creditCiliumEntry(f)
		}
	}
}

// creditCiliumEntry gives an entry to the running pod that it leads to, though no claim matches: Cilium also
// serves the ports of plain init containers, and older releases every protocol of a port.
func (n *Node) creditCiliumEntry(f *Forward) {
	for _, pod := range n.Pods {
		if !pod.HostNetwork && !pod.Finished() && slices.Contains(pod.IPs, f.Target.Addr()) {
			f.Who, f.Pod, f.State = PodOwner(pod, ""), pod, report.Live
		}
	}
}

// engineOf is Forward.Engine, with the port's sockets as evidence too. Podman's ids look like those of
// Kubernetes, and its networks can have any name, but its monitor holds each port that it publishes.
func engineOf(p *Port, f *port.Forward) (engine port.Engine, container string) {
	engine, container = f.Engine()
	reserved := func(s Socket) bool {
		return s.Owner.Process == placeholderProcesses[port.Podman] && port.AddrsMeet(s.Addr, f.Addr)
	}
	if engine == "" && f.Writer == port.Portmap && slices.ContainsFunc(p.Sockets, reserved) {
		return port.Podman, cmp.Or(port.ShortID(f.Sandbox), f.Target.String())
	}
	return engine, container
}
