// Package advice says how to get a port back from whoever holds it. Its commands are only ever
// printed.
package advice

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// conflict is a socket in someone's way.
type conflict struct {
	ledger.Socket
	network        *port.Network
	holder, wanter Side
	// blocked are the binds that failed on the holder.
	blocked []ledger.Failure
}

// culprit is a kind of holder with its cure. The first that matches is used.
type culprit struct {
	matches func(conflict) bool
	// cure may hold {port} and {protocol}; {owner}, {unit}, {pid} and {link}, which describe the
	// holder; and {give way}, which moves whoever wants the port.
	cure string
}

const (
	limitDnsmasq = "set interface=NAME together with bind-interfaces (either alone does not help), then restart it. " +
		"If only its DHCP is used, set port=0."
	activation = "Stopping the service alone leaves the port held, since systemd opens it through socket activation."
)

// anyHolder are the cures that stop no part of the platform, whoever the holder is.
var anyHolder = []culprit{
	{
		func(c conflict) bool { return outgoing(c.Socket) && c.network.Ephemeral.Contains(c.Port) },
		"Port {port} lies in the node's ephemeral range, so any outgoing connection can take it. Add it to the sysctl " +
			"net.ipv4.ip_local_reserved_ports, keeping what is listed there. It comes free when the connection has ended.",
	},
	{func(c conflict) bool { return c.State == port.TimeWait }, "Wait for TIME_WAIT to end, which takes at most a minute."},
	{
		func(c conflict) bool { return c.Orphaned },
		"End the leftover process on the node (kill {pid}). If it keeps coming back, its container starts " +
			"processes that outlive it.",
	},
	{
		func(c conflict) bool { return c.named("dnsmasq") && c.wanter.Addr.IsUnspecified() },
		"A wildcard bind overlaps every address of dnsmasq. Bind one address of its own instead, and limit dnsmasq to " +
			"the interface that it serves: " + limitDnsmasq,
	},
	{func(c conflict) bool { return c.named("dnsmasq") }, "Limit dnsmasq to the interface that it serves: " + limitDnsmasq},
	{
		func(c conflict) bool { return c.named("systemd-resolve") && c.Port == 53 },
		"Bind a specific address instead of the wildcard: systemd-resolved holds only its loopback addresses. Or set " +
			"DNSStubListener=no in /etc/systemd/resolved.conf, point /etc/resolv.conf at /run/systemd/resolve/resolv.conf, " +
			"and restart it.",
	},
	{
		func(c conflict) bool { return c.Placeholder && c.Who.Engine != "" },
		"Stop {owner}, or publish it on another port.",
	},
	{
		func(c conflict) bool { return c.Placeholder && c.Who.Kind == report.OwnerContainer },
		"Stop the Docker container or publish it on another port. On the node, this names it: docker ps --filter publish={port}/{protocol}",
	},
	{
		func(c conflict) bool { return c.named("dockerd", "docker.") && (c.Port == 2377 || c.Port == 7946) },
		"Docker's swarm mode uses port {port}. Move the pod to another port, or if swarm is not needed, run: docker swarm leave",
	},
	{
		func(c conflict) bool { return c.Owner.Link != "" },
		"{give way}. No process holds port {port}: the kernel does, for the device {link}.",
	},
	{ownedBy(report.OwnerKernel), "{give way}. No process holds port {port}: the kernel does, as for NFS."},
	{ownedBy(report.OwnerUnknown), "{give way}, or find the holder as root on the node: ss -anp 'sport = :{port}'"},
}

// ordinaryHolder are the cures that may stop the holder.
var ordinaryHolder = []culprit{
	{conflict.blocksItself, "{owner} is in its own way: it binds port {port} twice. Have it bind once, or give the second bind another port."},
	{
		func(c conflict) bool { return c.named("rpcbind") },
		"If the node mounts no NFSv3, run `systemctl disable --now rpcbind.socket rpcbind.service`. " + activation,
	},
	{
		func(c conflict) bool { return c.Owner.Activated && strings.HasSuffix(c.Owner.Unit, ".socket") },
		"Move {owner} off port {port}, or if it is not needed, run `systemctl disable --now {unit}`. " + activation,
	},
	{
		func(c conflict) bool { return c.Owner.Activated },
		"Stop and disable the .socket unit that listens on port {port} (systemctl list-sockets names it). " + activation,
	},
	{
		func(c conflict) bool { return c.Who.Kind == report.OwnerUnit && c.wanter.Standing > platform.Ordinary },
		"Move {owner} off port {port}, or if it is not needed run: systemctl disable --now {unit}",
	},
	{ownedBy(report.OwnerUnit), "Use another port, or move {owner} off port {port}, or if it is not needed run: systemctl disable --now {unit}"},
	{func(c conflict) bool { return c.wanter.Standing > platform.Ordinary }, "Move {owner} off port {port}, or stop it."},
	{func(conflict) bool { return true }, "Use another port, or stop {owner}."},
}

// ForHolder says how to get the port from the socket's owner. The wanter is zero where it is not known.
func ForHolder(n *ledger.Node, holder ledger.Socket, wanter Side) string {
	c := conflict{Socket: holder, network: &n.Snapshot.Network, holder: SocketSide(n, holder), wanter: wanter}
	c.blocked = n.Port(holder.Key).BlockedBy(holder.Identity)
	cures := anyHolder
	if c.holder.Standing == platform.Ordinary && holder.Who.Kind != report.OwnerPod {
		cures = slices.Concat(anyHolder, ordinaryHolder)
	}
	at := slices.IndexFunc(cures, func(candidate culprit) bool { return candidate.matches(c) })
	if at < 0 {
		return c.separate()
	}
	pid := "PID"
	if holder.Who.PID != 0 {
		pid = strconv.Itoa(int(holder.Who.PID))
	}
	cure := cures[at].cure
	if holder.Orphaned {
		cure = forLeftover(n, cure)
	}
	return strings.NewReplacer(
		"{port}", strconv.Itoa(int(holder.Port)), "{protocol}", strings.ToLower(string(holder.Protocol)),
		"{owner}", holder.Who.String(), "{pid}", pid, "{unit}", text.Quote(holder.Owner.Unit),
		"{link}", text.Quote(holder.Owner.Link), "{give way}", wanter.giveWay(),
	).Replace(cure)
}

// separate is the cure for a holder that has to go on running.
func (c conflict) separate() string {
	cure := Separate(c.holder, c.wanter, c.Port)
	if c.holder.Standing > c.wanter.Standing && c.network.IsEphemeral(c.Port) {
		cure += fmt.Sprintf(" Choose one outside the ephemeral range %s, from which daemons get ports at random.", c.network.Ephemeral)
	}
	return cure
}

// blocksItself reports whether the holder is a unit that failed to bind the port because it held it.
func (c conflict) blocksItself() bool {
	return c.Who.Kind == report.OwnerUnit && slices.ContainsFunc(c.blocked, func(f ledger.Failure) bool { return f.Same(c.Identity) })
}

func outgoing(s ledger.Socket) bool {
	return (s.State == port.Connected || s.State == port.TimeWait) && !s.Accepted
}

func ownedBy(kind report.OwnerKind) func(conflict) bool {
	return func(c conflict) bool { return c.Who.Kind == kind }
}

// named reports whether the holder is a host daemon whose process or unit starts with one of the prefixes.
func (c conflict) named(prefixes ...string) bool {
	return c.Who.Kind != report.OwnerPod && slices.ContainsFunc(prefixes, func(prefix string) bool {
		return strings.HasPrefix(c.Owner.Process, prefix) || strings.HasPrefix(c.Owner.Unit, prefix)
	})
}
