package testenv

import (
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

// oneProcessor is held by the test that has lowered GOMAXPROCS.
var oneProcessor sync.Mutex

// FakeClock is synctest.Test, made safe for the race detector.
//
// Go 1.26 runs a fake timer that is already due on the thread that sets it, and gives all of a bubble's timers one
// race context. Two at once crash the detector. One processor rules that out, and races are still found, since the
// detector goes by what orders two accesses and not by when they happen.
func FakeClock(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		oneProcessor.Lock()
		defer oneProcessor.Unlock()
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	synctest.Test(t, test) //nolint:forbidigo // This is the one caller.
}
