package ledger

import (
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

const dockerProxy, dockerDaemon = "docker-proxy", "dockerd"

// placeholderProcesses hold the ports which an engine publishes, to keep others off them.
var placeholderProcesses = map[port.Engine]string{port.Podman: "conmon", port.Nerdctl: "sleep"}

// Socket is a socket with its owner named.
type Socket struct {
	*port.Socket
	Identity
	// Block is nil unless the socket is one of a block.
	Block *port.Block
	// Placeholder marks a socket that only keeps others off a forwarded port.
	Placeholder bool
	// HealthCheck marks a Service proxy's listener on a health-check node port.
	HealthCheck bool
	// Client marks an undeclared UDP socket in the ephemeral range, other than a tunnel's. It is taken to get
	// only replies, which NAT rules leave alone.
	Client bool
	// MaybeOrphaned marks a socket that is taken to be of its pod's newest run, and may be of an older one.
	MaybeOrphaned bool
}

// StandsForContainer reports whether the socket is an engine's, for a container that Kubernetes does not know.
func (s Socket) StandsForContainer() bool {
	return s.Placeholder && s.Who.Kind == report.OwnerContainer
}

// IsDaemon reports whether the socket listens, and does so for no pod or Service.
func (s Socket) IsDaemon() bool {
	return s.State == port.Listen && s.Who.Kind != report.OwnerPod && !s.HealthCheck && (!s.Placeholder || s.StandsForContainer())
}

func (n *Node) classifySockets(p *Port) {
	for i := range p.Sockets {
		s := &p.Sockets[i]
		switch s.Owner.Process {
		case "crio", "cri-dockerd":
			s.Placeholder = slices.ContainsFunc(p.Claims, func(c Claim) bool { return !c.Pod.HostNetwork })
		case dockerProxy, dockerDaemon:
			classifyDockerSocket(p, s)
		default:
			n.classifyProxySocket(p, s)
			classifyEngineSocket(p, s)
			classifyNetavarkSocket(p, s)
		}
		s.Client = p.Protocol == port.UDP && n.IsEphemeral(p.Port) && !p.Declares(s.Pod) && !s.Placeholder && s.Owner.Link == ""
	}
}

// classifyProxySocket recognizes what a Service proxy holds on behalf of a Service.
func (n *Node) classifyProxySocket(p *Port, s *Socket) {
	if len(p.Exposures) == 0 || !n.Party(*s).ServesHealthChecks() {
		return
	}
	s.HealthCheck = slices.ContainsFunc(p.Exposures, func(e Exposure) bool { return e.Via == HealthCheck })
	// A proxy that is also the API server, as on k3s, has ports of its own, which a Service can take from it.
	s.Placeholder = !s.HealthCheck && n.Baseline(*s) == ""
}

// classifyEngineSocket gives a socket that an engine holds for a published port to the rule's owner.
func classifyEngineSocket(p *Port, s *Socket) {
	for _, f := range p.Forwards {
		if process, known := placeholderProcesses[f.Who.Engine]; known && process == s.Owner.Process && s.Pod == nil {
			s.Placeholder = true
			s.Who.Kind, s.Who.Name, s.Who.Engine = report.OwnerContainer, f.Who.Name, f.Who.Engine
		}
	}
}

// classifyNetavarkSocket knows the socket with which Podman's monitor keeps others off a port that netavark publishes.
func classifyNetavarkSocket(p *Port, s *Socket) {
	published := slices.ContainsFunc(p.Forwards, func(f Forward) bool { return f.Writer == port.Netavark })
	s.Placeholder = s.Placeholder || published && s.Owner.Process == placeholderProcesses[port.Podman]
}

// classifyDockerSocket gives a socket that Docker holds for a published port to the rule's owner.
func classifyDockerSocket(p *Port, s *Socket) {
	s.Placeholder = s.Owner.Process == dockerProxy
	for _, f := range p.Forwards {
		if f.Writer == port.Docker && (!s.Owner.ProxyTo.IsValid() || s.Owner.ProxyTo == f.Target) {
			s.Placeholder, s.Pod = true, f.Pod
			if f.Pod != nil {
				s.Who = f.Who
			} else {
				s.Who.Kind, s.Who.Name = report.OwnerContainer, f.Target.String()
			}
			return
		}
	}
}
