package stream

import (
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
)

const olderAggregator = "hostPorts are served by Cilium or by rules for several ports, which this aggregator is too old to take"

// beforeTraces returns the snapshot as an aggregator that takes no traces needs it. The Foreign rules are left out
// without a gap, since it never had them. Without any other forward, it would report that forward as missing.
func beforeTraces(s *port.Snapshot) *port.Snapshot {
	if s == nil {
		return nil
	}
	older, lacking := *s, s.Cilium
	older.Forwards, older.Cilium, older.Traces = nil, false, false
	for _, f := range s.Forwards {
		switch {
		case f.Writer.Foreign():
		case f.Writer == port.Cilium || f.Last > f.Port:
			lacking = true
		default:
			older.Forwards = append(older.Forwards, f)
		}
	}
	if lacking {
		older.Gaps = append(slices.Clip(s.Gaps), port.Gap{Source: port.SourceForwards, Reason: olderAggregator})
		older.Read = slices.DeleteFunc(slices.Clone(s.Read), func(read port.Source) bool { return read == port.SourceForwards })
	}
	return &older
}

// beforeSelf leaves out the failed binds of programs that collide with themselves, which an older aggregator would
// take for conflicts.
func beforeSelf(s *port.Snapshot) *port.Snapshot {
	if s == nil {
		return nil
	}
	older := *s
	older.FailedBinds = slices.DeleteFunc(slices.Clone(s.FailedBinds), func(f port.FailedBind) bool { return f.Self })
	return &older
}
