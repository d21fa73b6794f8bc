//go:build linux

package host

import (
	"fmt"
	"strings"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/text"
)

// sourceStatus collects the reasons why a source was not read in full. Its methods ignore an empty reason and a
// nil error.
type sourceStatus struct {
	source     port.Source
	incomplete bool
	reasons    []string
}

// addCaveat records a limitation that does not make the source incomplete.
func (c *sourceStatus) addCaveat(reason string) {
	if reason != "" {
		c.reasons = append(c.reasons, reason)
	}
}

// addGap records why entries may be missing, and marks the source incomplete.
func (c *sourceStatus) addGap(reason string) {
	c.incomplete = c.incomplete || reason != ""
	c.addCaveat(reason)
}

func (c *sourceStatus) addError(err error) {
	if err != nil {
		c.addGap(err.Error())
	}
}

func (c *sourceStatus) reason() string { return text.Clean(strings.Join(c.reasons, "; ")) }

func (c *sourceStatus) report(snapshot *port.Snapshot) {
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
