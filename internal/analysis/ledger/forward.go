package ledger

import (
	"cmp"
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
	// SkipsLoopback marks a rule that leaves loopback traffic to docker-proxy.
	SkipsLoopback bool
}

func serves(f *port.Forward, claim port.Claim) bool {
	samePort := claim.ContainerPort == 0 || claim.ContainerPort == f.Target.Port()
	return samePort && (!claim.Addr().IsValid() || claim.Addr() == f.Addr)
}

func (n *Node) classifyForwards(p *Port) {
	for i := range p.Forwards {
		f := &p.Forwards[i]
		f.Who, f.State = report.Owner{Kind: report.OwnerUnknown}, report.Stale
		if f.Writer == port.Docker {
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
