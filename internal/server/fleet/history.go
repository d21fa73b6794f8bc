package fleet

import (
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/model/report"
)

// maxResolved bounds the history of each severity, so that noise cannot push out what mattered.
const maxResolved = 10_000

// history holds resolved findings by the rank of their severity, oldest first.
type history [3][]*report.Finding

func (h *history) add(f *report.Finding) {
	list := &h[f.Severity.Rank()]
	if len(*list) == maxResolved {
		(*list)[0], *list = nil, (*list)[1:]
	}
	*list = append(*list, f)
}

func (h *history) expire(before time.Time) {
	for i := range h {
		for len(h[i]) > 0 && h[i][0].ResolvedAt.Before(stamp(before)) {
			h[i][0], h[i] = nil, h[i][1:]
		}
	}
}

func (h *history) since(moment time.Time) []*report.Finding {
	return slices.DeleteFunc(slices.Concat(h[:]...), func(f *report.Finding) bool { return f.ResolvedAt.Before(stamp(moment)) })
}
