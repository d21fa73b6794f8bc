package ledger

import (
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

const dockerProxy = "docker-proxy"

// reservers are the processes that hold the ports which an engine publishes, to keep others off them.
var reservers = map[port.Engine]string{port.Podman: "conmon", port.Nerdctl: "sleep"}

// Receives reports whether the socket gets traffic that is sent to a forward's address. A forward
// of every address leaves a loopback socket's outside traffic alone, since it has none.
func Receives(s *port.Socket, addr netip.Addr) bool {
	if s.Addr.IsLoopback() && s.Addr != addr {
		return false
	}
	if addr.Is4() && s.Addr == netip.IPv6Unspecified() {
		return s.Stack != port.V6Only
	}
	return port.AddrsMeet(addr, s.Addr)
}

func (n *Node) settleSockets(p *Port) {
	for i := range p.Sockets {
		s := &p.Sockets[i]
		switch s.Owner.Process {
		case "crio", "cri-dockerd":
			s.Placeholder = slices.ContainsFunc(p.Claims, func(c Claim) bool { return !c.Pod.HostNetwork })
		case dockerProxy, "dockerd":
			settleDocker(p, s)
		default:
			s.Placeholder = len(p.Exposures) > 0 && n.isProxyFor(p.Exposures, *s)
			settleReserver(p, s)
		}
	}
}

// isProxyFor reports whether the socket is a Service proxy's, on behalf of any of the exposures. A proxy
// that is also the API server, as on k3s, has ports of its own, which a Service can take from it.
func (n *Node) isProxyFor(exposures []Exposure, s Socket) bool {
	healthCheck := slices.ContainsFunc(exposures, func(e Exposure) bool { return e.Via == HealthCheck })
	return n.Party(s).ServesHealthChecks() && (healthCheck || n.Baseline(s) == "")
}

// settleReserver gives a socket that an engine holds for a published port to the rule's owner.
func settleReserver(p *Port, s *Socket) {
	for _, f := range p.Forwards {
		if reserver, known := reservers[f.Who.Engine]; known && reserver == s.Owner.Process && s.Pod == nil {
			s.Placeholder = true
			s.Who.Kind, s.Who.Name, s.Who.Engine = report.OwnerContainer, f.Who.Name, f.Who.Engine
		}
	}
}

// Diverted reports whether a rule or a Service takes traffic that is meant for the socket.
func (p *Port) Diverted(s Socket) bool {
	return s.State == port.Listen && !s.Placeholder &&
		(slices.ContainsFunc(p.Forwards, func(f Forward) bool { return f.Captures(s) && !s.Is(f.Pod) }) ||
			slices.ContainsFunc(p.Exposures, func(e Exposure) bool { return e.Captures(s) }))
}

// settleDocker gives a socket that Docker holds for a published port to the rule's owner.
func settleDocker(p *Port, s *Socket) {
	s.Placeholder = s.Owner.Process == dockerProxy
	for _, f := range p.Forwards {
		if f.Writer == port.Docker && (!s.Owner.ProxyTo.IsValid() || s.Owner.ProxyTo == f.Target) {
			s.Placeholder = true
			if s.Pod = f.Pod; f.Pod != nil {
				s.Who = f.Who
			} else {
				s.Who.Kind, s.Who.Name = report.OwnerContainer, f.Target.String()
			}
			return
		}
	}
}
