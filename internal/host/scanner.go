//go:build linux

package host

import (
	"cmp"
	"errors"
	"hash/maphash"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portdrift/portdrift/internal/host/forward"
	"github.com/portdrift/portdrift/internal/host/links"
	"github.com/portdrift/portdrift/internal/host/owner"
	"github.com/portdrift/portdrift/internal/host/pace"
	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
)

// Scanner reads the node whose network namespace it was made in. It is safe for concurrent use.
type Scanner struct {
	cgroups  *owner.Cgroups
	links    *links.Watcher
	prober   *prober
	binds    binds
	lastScan atomic.Int64

	mutex     sync.Mutex
	settings  settings
	listeners listeners
	forwards  *forward.Reader
	table     *links.Table
	snapshot  *port.Snapshot
}

// New returns a Scanner. A source that cannot be opened becomes a gap in each snapshot.
func New(options Options) (*Scanner, error) { return open(options, false), nil }

func open(options Options, procOnly bool) *Scanner {
	// Owners can do without cgroup v2. The hooks cannot, and report why.
	cgroups, noCgroups := owner.OpenCgroups(cmp.Or(options.CgroupRoot, "/sys/fs/cgroup"))
	namer, watcher := owner.NewNamer(cgroups), links.Watch()
	owners := owner.NewResolver(namer, func(number uint16) string { return watcher.Table().Tunnel(number) })
	s := &Scanner{
		cgroups: cgroups,
		links:   watcher,
		prober: &prober{
			reader: socket.Open(procOnly), owners: owners, links: watcher, settings: openSettings(),
			served: &servedPorts{closed: map[port.Key]time.Time{}},
		},
		settings: openSettings(),
		forwards: forward.NewReader(),
		listeners: listeners{
			reader: socket.Open(procOnly), owners: owners, seed: maphash.MakeSeed(),
			crowded: pace.Budget{OneIn: 200, MaxWait: 10 * time.Second},
		},
	}
	if !options.Once {
		s.listeners.since = map[socket.Entry]time.Time{}
	}
	if !options.Once && !s.prober.reader.ShowsBound() {
		// On a slow node, loading would take the first probe past its deadline.
		s.prober.bound.load()
	}
	s.binds = startBinds(options, witnessed{namer, s.prober}, cgroups, noCgroups)
	return s
}

// Scan reads the node, and returns the previous snapshot if nothing has changed. It never fails: a
// source that does becomes a gap, and stops no other.
func (s *Scanner) Scan() (snapshot *port.Snapshot, changed bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	start := time.Now()
	defer func() { s.lastScan.Store(int64(time.Since(start))) }()

	table := s.links.Table()
	stale := s.listeners.refresh(s.settings.refresh() || table != s.table, table, s.settings)
	if s.table = table; stale {
		s.prober.served.update(s.listeners.sockets)
	}
	if forwards, binds := s.forwards.Refresh(), s.binds.refresh(); !stale && !forwards && !binds {
		return s.snapshot, false
	}

	next := &port.Snapshot{Network: s.settings.network()}
	next.Network.Addrs = table.Addrs
	s.listeners.report(next)
	reportForwards(next, s.forwards, table)
	s.binds.report(next)
	if reflect.DeepEqual(next, s.snapshot) {
		return s.snapshot, false
	}
	s.snapshot = next
	return next, true
}

// Probe finds every socket on some ports. It costs in proportion to the node's connections, so
// callers should merge their questions and limit their rate.
func (s *Scanner) Probe(ranges port.Ranges) port.Probe { return s.prober.probe(ranges) }

// Wake fires when a bind has succeeded or failed, and so a scan is due. It is nil without hooks.
func (s *Scanner) Wake() <-chan struct{} {
	if s.binds.witness == nil {
		return nil
	}
	return s.binds.witness.Wake()
}

// Close detaches the hooks and releases everything. No other method may be running, or run later.
func (s *Scanner) Close() error {
	if s.binds.witness != nil {
		s.binds.witness.Close()
	}
	s.forwards.Close()
	s.settings.close()
	s.prober.settings.close()
	return errors.Join(s.listeners.reader.Close(), s.prober.reader.Close(), s.prober.bound.close(), s.links.Close(), s.cgroups.Close())
}
