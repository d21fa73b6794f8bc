package fleet

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/report"
)

// An unchanged node is reconciled within resync, since some rules depend on the time. None of those
// bears on a calm node, which is left for longer: that is most of what an idle fleet would cost.
const resync, calmResync = time.Minute, 5 * time.Minute

// within is a moment in the later half of a period, so that nodes that joined together are not due together.
func within(now time.Time, period time.Duration) time.Time {
	return now.Add(period/2 + rand.N(period/2))
}

// calm reports whether the ledgers agree, apart from sockets that nobody declares.
func calm(n *ledger.Node, candidates []*report.Finding) bool {
	unmet := func(c ledger.Claim) bool { return c.State != report.Met }
	stale := func(f ledger.Forward) bool { return f.State != report.Live }
	stray := func(s ledger.Socket) bool {
		if s.Pod == nil {
			return s.Owner.PodUID != ""
		}
		c := s.Pod.Container(s.Who.Container)
		return s.Orphaned || !s.Pod.HostNetwork || c == nil || c.ID != s.Owner.ContainerID
	}
	return !slices.ContainsFunc(candidates, func(f *report.Finding) bool { return f.Kind != report.UndeclaredBind }) &&
		!slices.ContainsFunc(n.Ports, func(p *ledger.Port) bool {
			return len(p.Failures) > 0 || slices.ContainsFunc(p.Claims, unmet) || slices.ContainsFunc(p.Forwards, stale) || slices.ContainsFunc(p.Sockets, stray)
		})
}
