// Package advice chooses how to get a port back from whoever holds it. Its commands are only ever printed.
package advice

import (
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// ForHolder says how to get the port from the socket's owner. The wanter is zero where it is not known.
func ForHolder(n *ledger.Node, s ledger.Socket, wanter Side) report.Reason {
	holder, network := SocketSide(n, s), &n.Snapshot.Network
	fix := forAnyHolder(s, wanter, network)
	if fix.IsZero() && holder.Standing == platform.Ordinary && s.Who.Kind != report.OwnerPod {
		fix = forStoppableHolder(n, s, wanter)
	}
	if fix.IsZero() {
		fix = Separate(holder, wanter, s.Key)
		if holder.Standing > wanter.Standing && network.IsEphemeral(s.Port) {
			return wording.Sentences.With(fix, wording.AvoidEphemeral.Named(network.Ephemeral.String()))
		}
		return fix
	}
	fix = fix.Of(s.Who).Ports(s.Key)
	if s.Orphaned {
		return forLeftover(n, fix)
	}
	return fix
}

// forAnyHolder chooses among the fixes that stop no part of the platform.
func forAnyHolder(s ledger.Socket, wanter Side, network *port.Network) report.Reason {
	outgoing := (s.State == port.Connected || s.State == port.TimeWait) && !s.Accepted
	switch {
	case outgoing && network.Ephemeral.Contains(s.Port):
		return wording.ReservePort
	case s.State == port.TimeWait:
		return wording.WaitForTimeWait
	case s.Orphaned:
		return wording.KillLeftover
	case isDaemon(s, "dnsmasq") && wanter.Addr.IsUnspecified():
		return wording.AvoidDnsmasq
	case isDaemon(s, "dnsmasq"):
		return wording.LimitDnsmasq
	case isDaemon(s, "systemd-resolve") && s.Port == 53:
		return wording.AvoidResolved
	case s.Placeholder && s.Who.Engine != "":
		return wording.StopContainer
	case s.StandsForContainer():
		return wording.StopDockerContainer
	case isDaemon(s, "dockerd", "docker.") && (s.Port == 2377 || s.Port == 7946):
		return wording.LeaveSwarm
	case s.Owner.Link != "":
		return wording.AvoidDevice.With(wanter.giveWay())
	case s.Who.Kind == report.OwnerKernel:
		return wording.AvoidKernel.With(wanter.giveWay())
	case s.Who.Kind == report.OwnerUnknown:
		return wording.FindHolder.With(wanter.giveWay())
	default:
		return report.Reason{}
	}
}

// forStoppableHolder chooses among the fixes that may stop the holder.
func forStoppableHolder(n *ledger.Node, s ledger.Socket, wanter Side) report.Reason {
	isUnit, platformWaits := s.Who.Kind == report.OwnerUnit, wanter.Standing > platform.Ordinary
	isHolder := func(f ledger.Failure) bool { return f.Same(s.Identity) }
	switch {
	case isUnit && slices.ContainsFunc(n.Port(s.Key).BlockedBy(s.Identity), isHolder):
		return wording.BindOnce
	case isDaemon(s, "rpcbind"):
		return wording.DisableRpcbind
	case s.Owner.Activated && strings.HasSuffix(s.Owner.Unit, ".socket"):
		return wording.DisableSocket
	case s.Owner.Activated:
		return wording.FindSocketUnit
	case isUnit && platformWaits:
		return wording.MoveUnit
	case isUnit:
		return wording.AvoidUnit
	case platformWaits:
		return wording.MoveHolder
	default:
		return wording.AvoidHolder
	}
}

// isDaemon reports whether the owner is a host daemon whose process or unit starts with one of the prefixes.
func isDaemon(s ledger.Socket, prefixes ...string) bool {
	return s.Who.Kind != report.OwnerPod && slices.ContainsFunc(prefixes, func(prefix string) bool {
		return strings.HasPrefix(s.Owner.Process, prefix) || strings.HasPrefix(s.Owner.Unit, prefix)
	})
}
