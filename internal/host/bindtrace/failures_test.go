//go:build linux

package bindtrace

import (
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/host/owner"
	"github.com/portdrift/portdrift/internal/model/port"
)

var epoch = time.Unix(1e9, 0)

// call is a bind by one pod. It succeeds if holder is empty. Otherwise it fails, against a socket of that unit,
// of the same pod with "self", or against none with "-".
type call struct {
	ms      time.Duration
	pid     int32
	address string
	holder  string
}

func replay(calls []call) *failureTable {
	table := &failureTable{byKey: map[failureKey]*failure{}}
	for _, c := range calls {
		address := netip.MustParseAddrPort(c.address)
		next := bindCall{
			event:   event{Time: c.ms * time.Millisecond, PID: c.pid},
			bind:    port.Bind{Key: port.Key{Protocol: port.TCP, Port: address.Port()}, Addr: address.Addr()},
			process: owner.Process{Owner: port.Owner{PodUID: "pod"}},
		}
		now := epoch.Add(next.Time)
		table.update(&port.Snapshot{}, now)
		switch c.holder {
		case "":
			table.addSuccess(next, now)
			continue
		case "self":
			next.holders = []port.Socket{{Key: next.bind.Key, Owner: next.process.Owner}}
		case "-":
		default:
			next.holders = []port.Socket{{Key: next.bind.Key, Owner: port.Owner{Unit: c.holder}}}
		}
		table.addFailure(next, now)
	}
	return table
}

func TestFailureTable(t *testing.T) {
	const v4, v6, other = "0.0.0.0:53", "[::1]:53", "0.0.0.0:54"
	for name, test := range map[string]struct {
		calls   []call
		count   uint32
		movedOn bool
	}{
		"an MPTCP retry counts once": {
			calls: []call{{0, 1, v4, "a"}, {1, 1, v4, "a"}, {9000, 2, v4, "a"}, {9001, 2, v4, "a"}}, count: 2,
		},
		"slow retries all count":         {calls: []call{{0, 1, v4, "a"}, {500, 1, v4, "a"}, {1000, 1, v4, "a"}}, count: 3},
		"a later success clears":         {calls: []call{{0, 1, v4, "a"}, {9000, 2, "127.0.0.1:53", ""}}},
		"falling back to one address":    {calls: []call{{0, 1, v4, "a"}, {1, 1, "127.0.0.1:53", ""}}},
		"a missing family, tried first":  {calls: []call{{0, 1, v6, "-"}, {1, 1, v4, ""}}},
		"a missing family, tried second": {calls: []call{{0, 1, v4, ""}, {1, 1, v6, "-"}}},
		"its own socket":                 {calls: []call{{0, 1, v4, ""}, {1, 1, "[::]:53", "self"}}},
		"a leftover of the same pod":     {calls: []call{{0, 1, v4, ""}, {500, 2, v4, "self"}}, count: 1},
		"one of two addresses is taken":  {calls: []call{{0, 1, v4, "a"}, {1, 1, v6, ""}}, count: 1},
		"trying the next port":           {calls: []call{{0, 1, v4, "a"}, {1, 1, other, ""}}, count: 1, movedOn: true},
		"a slow search": {
			calls: []call{{0, 1, v4, "a"}, {700, 1, other, "a"}, {1400, 1, "0.0.0.0:55", ""}}, count: 1, movedOn: true,
		},
		"a search that began later": {
			calls: []call{{0, 1, v4, "a"}, {9000, 1, other, "a"}, {9001, 1, "0.0.0.0:55", ""}}, count: 1,
		},
		"another process on the next port": {calls: []call{{0, 1, v4, "a"}, {1, 2, other, ""}}, count: 1},
		"the next port much later":         {calls: []call{{0, 1, v4, "a"}, {9000, 1, other, ""}}, count: 1},
	} {
		var got port.FailedBind
		if failures := replay(test.calls).list(); len(failures) > 0 {
			got = failures[0]
		}
		if got.Count != test.count || got.MovedOn != test.movedOn {
			t.Errorf("%s: count %d, moved on %t", name, got.Count, got.MovedOn)
		}
	}
}

func TestFailureExpiresOnlyAfterItsProcessExits(t *testing.T) {
	table := replay([]call{{0, 1, "0.0.0.0:53", "a"}, {0, 2, "0.0.0.0:54", "a"}})
	for id, f := range table.byKey {
		if id.key.Port == 54 {
			f.last.process, _ = owner.NewNamer(nil).OfPID(int32(os.Getpid()))
		}
	}
	table.update(&port.Snapshot{}, epoch.Add(port.FailureTTL))
	if len(table.list()) != 2 {
		t.Errorf("at the TTL: %+v", table.list())
	}
	table.update(&port.Snapshot{}, epoch.Add(port.FailureTTL+1))
	if len(table.list()) != 1 || table.list()[0].Port != 54 {
		t.Errorf("after the TTL: %+v", table.list())
	}
}
