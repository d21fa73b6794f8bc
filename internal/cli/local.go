package cli

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/portdrift/portdrift/internal/fleet"
	"github.com/portdrift/portdrift/internal/host"
	"github.com/portdrift/portdrift/internal/object"
	"github.com/portdrift/portdrift/internal/port"
	"github.com/portdrift/portdrift/internal/query"
	"github.com/portdrift/portdrift/internal/report"
)

// machine is a fleet whose only agent is this process.
type machine struct {
	*fleet.Fleet
	node    string
	scanner *host.Scanner
	// fresh means that the last scan has not been asked about yet.
	fresh bool
}

// openLocal reads this machine. The set is nil where no objects were asked for.
func (s *source) openLocal(ctx context.Context, set *object.Set, version string) error {
	scanner, err := host.New(host.Options{Once: true})
	if err != nil {
		return err
	}
	snapshot, _ := scanner.Scan()
	const unread = "pods and Services were not read"
	var objects object.Set
	if set != nil {
		objects = *set
	}
	m := &machine{Fleet: loaded(fleet.Options{Adopt: true, History: time.Hour}, objects, version), scanner: scanner, fresh: true}
	switch {
	case set != nil:
	case looksLikeNode(snapshot):
		m.SetStale(unread + "; add --kubeconfig or --from")
	default:
		s.asides = []report.Gap{{Source: port.SourceClaims, Reason: unread + ", but this machine shows no sign of being a Kubernetes node"}}
	}
	if len(s.nodes) == 0 {
		name, err := ownName(objects.Nodes, snapshot.Network.Addrs)
		if err != nil {
			return err
		}
		s.nodes = []string{name}
	}
	m.node, s.answerer, s.live = s.nodes[0], m, true
	m.take(ctx, snapshot)
	return nil
}

func (m *machine) take(ctx context.Context, snapshot *port.Snapshot) {
	m.Report(m.node, m, snapshot)
	m.Settle(ctx)
}

// Probe implements port.Prober.
func (m *machine) Probe(_ context.Context, ports port.Ranges) (port.Probe, error) {
	if len(ports) == 0 {
		return port.Probe{}, nil
	}
	return m.scanner.Probe(ports), nil
}

// Drift reads the machine again for each question but the first, so that it can be watched.
func (m *machine) Drift(ctx context.Context, q query.Drift) (report.Drift, error) {
	if !m.fresh {
		snapshot, _ := m.scanner.Scan()
		m.take(ctx, snapshot)
	}
	m.fresh = false
	return m.Fleet.Drift(ctx, q)
}

// looksLikeNode reports whether a cluster's pods and Services could bear on this machine's ports.
func looksLikeNode(snapshot *port.Snapshot) bool {
	kubernetesPorts := []uint16{10248, 10249, 10250, 10256}
	return slices.ContainsFunc(snapshot.Sockets, func(s port.Socket) bool {
		return s.Owner.PodUID != "" || s.Owner.Process == "kubelet" || slices.Contains(kubernetesPorts, s.Port)
	}) || slices.ContainsFunc(snapshot.Forwards, func(f port.Forward) bool { return f.Writer != port.Docker })
}

// ownName finds this machine among the nodes.
func ownName(nodes []*object.Node, addrs []netip.Addr) (string, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("name this machine with --node: %w", err)
	}
	hostname = strings.ToLower(hostname)
	for _, isThis := range []func(*object.Node) bool{
		func(n *object.Node) bool { return n.Name == hostname },
		func(n *object.Node) bool {
			return slices.ContainsFunc(n.Addrs, func(addr netip.Addr) bool { return slices.Contains(addrs, addr) })
		},
		func(*object.Node) bool { return len(nodes) == 1 },
	} {
		if at := slices.IndexFunc(nodes, isThis); at >= 0 {
			return nodes[at].Name, nil
		}
	}
	if len(nodes) > 0 {
		return "", fmt.Errorf("none of the %d nodes has this machine's name (%s) or address; say which it is with --node", len(nodes), hostname)
	}
	return hostname, nil
}
