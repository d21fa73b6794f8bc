//go:build linux

package host

import (
	"fmt"
	"strings"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/text"
)

// coverage gathers how well one source was read. An empty reason or a nil error adds nothing.
type coverage struct {
	source     port.Source
	incomplete bool
	reasons    []string
}

// caveat notes something that leaves the source's entries complete.
func (c *coverage) caveat(reason string) {
	if reason != "" {
		c.reasons = append(c.reasons, reason)
	}
}

// miss notes why entries may be missing.
func (c *coverage) miss(reason string) {
	c.incomplete = c.incomplete || reason != ""
	c.caveat(reason)
}

func (c *coverage) fail(err error) {
	if err != nil {
		c.miss(err.Error())
	}
}

func (c *coverage) reason() string { return text.Clean(strings.Join(c.reasons, "; ")) }

func (c *coverage) report(snapshot *port.Snapshot) {
	if !c.incomplete {
		snapshot.Read = append(snapshot.Read, c.source)
	}
	if len(c.reasons) > 0 {
		snapshot.Gaps = append(snapshot.Gaps, port.Gap{Source: c.source, Reason: c.reason()})
	}
}

func truncated(limit, total int, what string) string {
	return fmt.Sprintf("truncated to %d of %d %s", limit, total, what)
}
