// Package advice says how to get a port back from whoever holds it. Its commands are only ever
// printed.
package advice

import (
	"slices"
	"strconv"
	"strings"

	"github.com/portdrift/portdrift/internal/ledger"
	"github.com/portdrift/portdrift/internal/port"
	"github.com/portdrift/portdrift/internal/report"
	"github.com/portdrift/portdrift/internal/text"
)

// culprit is a kind of holder with its cure. The first that matches is used.
type culprit struct {
	matches func(ledger.Socket, *port.Network) bool
	// cure may hold {port}, and {owner}, {unit}, {pid} and {link}, which describe the holder.
	cure string
}

var culprits = []culprit{
	{
		func(s ledger.Socket, n *port.Network) bool { return outgoing(s) && n.Ephemeral.Contains(s.Port) },
		"Port {port} lies in the node's ephemeral range, so any outgoing connection can take it. Add it to the sysctl " +
			"net.ipv4.ip_local_reserved_ports, keeping what is listed there. It comes free when the connection has ended.",
	},
	{inState(port.TimeWait), "Wait for TIME_WAIT to end, which takes at most a minute."},
	{
		func(s ledger.Socket, _ *port.Network) bool { return s.Orphaned },
		"End the leftover process on the node (kill {pid}). If it keeps coming back, its container starts " +
			"processes that outlive it.",
	},
	{
		named("dnsmasq"),
		"Limit dnsmasq to the interface that it serves: set interface=NAME together with bind-interfaces " +
			"(either alone does not help), then restart it. If only its DHCP is used, set port=0.",
	},
	{
		named("systemd-resolve"),
		"Bind a specific address instead of the wildcard: systemd-resolved holds only its loopback addresses. Or set " +
			"DNSStubListener=no in /etc/systemd/resolved.conf, point /etc/resolv.conf at /run/systemd/resolve/resolv.conf, " +
			"and restart it.",
	},
	{
		named("rpcbind"),
		"If the node mounts no NFSv3, run `systemctl disable --now rpcbind.socket rpcbind.service`. " +
			"Stopping the service alone leaves the port held, since systemd opens it through socket activation.",
	},
	{
		func(s ledger.Socket, _ *port.Network) bool { return s.Owner.Activated },
		"Stop and disable the .socket unit that listens on port {port} (systemctl list-sockets names it). " +
			"Stopping the service alone leaves the port held, since systemd opens it through socket activation.",
	},
	{
		func(s ledger.Socket, _ *port.Network) bool {
			return s.Placeholder && s.Who.Kind == report.OwnerContainer
		},
		"Stop the Docker container or publish it on another port. On the node, this names it: docker ps --filter publish={port}",
	},
	{
		func(s ledger.Socket, n *port.Network) bool {
			return named("dockerd", "docker.")(s, n) && slices.Contains([]uint16{2377, 7946}, s.Port)
		},
		"Docker's swarm mode uses port {port}. Move the pod to another port, or if swarm is not needed, run: docker swarm leave",
	},
	{ownedBy(report.OwnerKernel), "Use another port, or recreate the device {link} with another one. No process holds it."},
	{ownedBy(report.OwnerPod), "Give one of the two another port, or keep them on different nodes."},
	{ownedBy(report.OwnerUnit), "Use another port, or move {owner} off port {port}, or if it is not needed run: systemctl disable --now {unit}"},
	{ownedBy(report.OwnerUnknown), "Use another port, or find the holder as root on the node: ss -anp 'sport = :{port}'"},
}

// ServiceLB is the cure for a port that a k3s svclb pod claims.
const ServiceLB = "k3s ServiceLB claims a LoadBalancer Service's ports on every node. Change one Service's port, " +
	"give each its own nodes (label svccontroller.k3s.cattle.io/lbpool), or remove the Service that is not needed " +
	"(for the bundled Traefik, start k3s with --disable=traefik)."

// ForHolder says how to get the port from the socket's owner.
func ForHolder(holder ledger.Socket, network *port.Network) string {
	cure := "Use another port, or stop {owner}."
	if at := slices.IndexFunc(culprits, func(c culprit) bool { return c.matches(holder, network) }); at >= 0 {
		cure = culprits[at].cure
	}
	pid := "PID"
	if holder.Who.PID != 0 {
		pid = strconv.Itoa(int(holder.Who.PID))
	}
	return strings.NewReplacer(
		"{port}", strconv.Itoa(int(holder.Port)), "{owner}", holder.Who.String(), "{pid}", pid,
		"{unit}", text.Quote(holder.Owner.Unit), "{link}", text.Quote(holder.Owner.Link),
	).Replace(cure)
}

func outgoing(s ledger.Socket) bool {
	return (s.State == port.Connected || s.State == port.TimeWait) && !s.Accepted
}

func inState(state port.State) func(ledger.Socket, *port.Network) bool {
	return func(s ledger.Socket, _ *port.Network) bool { return s.State == state }
}

func ownedBy(kind report.OwnerKind) func(ledger.Socket, *port.Network) bool {
	return func(s ledger.Socket, _ *port.Network) bool { return s.Who.Kind == kind }
}

// named matches a host daemon whose process or unit starts with one of the prefixes.
func named(prefixes ...string) func(ledger.Socket, *port.Network) bool {
	return func(s ledger.Socket, _ *port.Network) bool {
		return s.Who.Kind != report.OwnerPod && slices.ContainsFunc(prefixes, func(prefix string) bool {
			return strings.HasPrefix(s.Owner.Process, prefix) || strings.HasPrefix(s.Owner.Unit, prefix)
		})
	}
}
