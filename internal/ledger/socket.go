package ledger

import (
	"net/netip"
	"slices"

	"github.com/portdrift/portdrift/internal/port"
	"github.com/portdrift/portdrift/internal/report"
)

const dockerProxy = "docker-proxy"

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
		case "kube-proxy", "ovnkube":
			s.Placeholder = len(p.Exposures) > 0
		case "crio", "cri-dockerd":
			s.Placeholder = slices.ContainsFunc(p.Claims, func(c Claim) bool { return !c.Pod.HostNetwork })
		case dockerProxy, "dockerd":
			settleDocker(p, s)
		}
	}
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
