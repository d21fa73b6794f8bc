//go:build linux && bench

package flows

import (
	"testing"

	"github.com/portdrift/portdrift/internal/host/hosttest"
)

// This test is behind a tag because it may raise a limit of the whole machine while it runs.
func TestHalfAMillionFlows(t *testing.T) {
	const n = 500_000
	hosttest.RoomForFlows(t, n)
	if hosttest.Isolated(t) {
		measure(t, n)
	}
}
