package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/host"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/server"
	"github.com/portdrift/portdrift/internal/server/state"
)

// machine is a core whose only agent is this process.
type machine struct {
	*server.Core
	node    string
	scanner *host.Scanner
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
	m := &machine{Core: s.loaded(state.Options{Adopt: true}, objects, version), scanner: scanner}
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	name, err := ownName(strings.Join(s.nodes, ""), hostname, objects, snapshot) // There is one at most.
	if err != nil {
		return err
	}
	switch {
	case len(s.from) > 0:
		m.SetDated()
	case set != nil:
	case !looksLikeNode(snapshot):
		s.minorGaps = []report.Gap{{Source: port.SourceClaims, Minor: true, Reason: unread + ", but this machine shows no sign of being a Kubernetes node"}}
	case strings.EqualFold(name, hostname):
		m.SetStale(unread + "; add --kubeconfig or --from")
	default:
		m.SetStale(fmt.Sprintf("%s, so nothing shows that this machine, %s, is the node %s; add --kubeconfig or --from", unread, hostname, name))
	}
	s.nodes = []string{name}
	m.node, s.answerer, s.live = name, m, true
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

// Trace implements port.Tracer.
func (m *machine) Trace(ctx context.Context, request port.TraceRequest) (port.Trace, error) {
	ctx, cancel := context.WithTimeout(ctx, port.TraceTime)
	defer cancel()
	return m.scanner.Trace(ctx, request), nil
}

// Changes reads the machine again for each question but the first.
func (m *machine) Changes(ctx context.Context, q query.Changes) (report.Changes, error) {
	if q.Cursor != "" {
		snapshot, _ := m.scanner.Scan()
		m.SetDated()
		m.take(ctx, snapshot)
	}
	return m.Core.Changes(ctx, q)
}

// looksLikeNode reports whether a cluster's pods and Services could bear on this machine's ports.
func looksLikeNode(snapshot *port.Snapshot) bool {
	kubernetesPorts := []uint16{10248, 10249, 10250, 10256}
	return slices.ContainsFunc(snapshot.Sockets, func(s port.Socket) bool {
		return s.Owner.PodUID != "" || s.Owner.Process == "kubelet" || slices.Contains(kubernetesPorts, s.Port)
	}) || slices.ContainsFunc(snapshot.Forwards, func(f port.Forward) bool {
		engine, _ := f.Engine()
		return !f.Writer.Foreign() && f.Writer != port.Docker && engine == ""
	})
}
