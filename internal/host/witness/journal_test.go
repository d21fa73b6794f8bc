//go:build linux

package witness

import (
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/host/owner"
	"github.com/portdrift/portdrift/internal/model/port"
)

var epoch = time.Unix(1e9, 0)

// act is a bind by one pod. It fails against a holder of the unit named, or against none with "-".
type act struct {
	ms      time.Duration
	pid     int32
	address string
	holder  string
}

func play(acts []act) *journal {
	j := &journal{records: map[identity]*record{}}
	for _, a := range acts {
		address := netip.MustParseAddrPort(a.address)
		s := sighting{
			event:   event{Time: a.ms * time.Millisecond, PID: a.pid},
			bind:    port.Bind{Key: port.Key{Protocol: port.TCP, Port: address.Port()}, Addr: address.Addr()},
			process: owner.Process{Owner: port.Owner{PodUID: "pod"}},
		}
		now := epoch.Add(s.Time)
		j.expire(now)
		switch a.holder {
		case "":
			j.succeeded(s, now)
			continue
		case "self":
			s.holders = []port.Socket{{Key: s.bind.Key, Owner: s.process.Owner}}
		case "-":
		default:
			s.holders = []port.Socket{{Key: s.bind.Key, Owner: port.Owner{Unit: a.holder}}}
		}
		j.failed(s, now)
	}
	return j
}

func TestJournal(t *testing.T) {
	const v4, v6, other = "0.0.0.0:53", "[::1]:53", "0.0.0.0:54"
	for name, test := range map[string]struct {
		acts    []act
		count   uint32
		movedOn bool
	}{
		"twin attempts count once":         {acts: []act{{0, 1, v4, "a"}, {1, 1, v4, "a"}, {9000, 2, v4, "a"}, {9001, 2, v4, "a"}}, count: 2},
		"slow retries all count":           {acts: []act{{0, 1, v4, "a"}, {500, 1, v4, "a"}, {1000, 1, v4, "a"}}, count: 3},
		"a later success clears":           {acts: []act{{0, 1, v4, "a"}, {9000, 2, "127.0.0.1:53", ""}}},
		"falling back to one address":      {acts: []act{{0, 1, v4, "a"}, {1, 1, "127.0.0.1:53", ""}}},
		"a family that the node lacks":     {acts: []act{{0, 1, v6, "-"}, {1, 1, v4, ""}}},
		"the same, the other way round":    {acts: []act{{0, 1, v4, ""}, {1, 1, v6, "-"}}},
		"its own socket":                   {acts: []act{{0, 1, v4, ""}, {1, 1, "[::]:53", "self"}}},
		"a leftover of the same pod":       {acts: []act{{0, 1, v4, ""}, {500, 2, v4, "self"}}, count: 1},
		"one of two addresses is taken":    {acts: []act{{0, 1, v4, "a"}, {1, 1, v6, ""}}, count: 1},
		"trying the next port":             {acts: []act{{0, 1, v4, "a"}, {1, 1, other, ""}}, count: 1, movedOn: true},
		"a slow hunt":                      {acts: []act{{0, 1, v4, "a"}, {700, 1, other, "a"}, {1400, 1, "0.0.0.0:55", ""}}, count: 1, movedOn: true},
		"a hunt that began later":          {acts: []act{{0, 1, v4, "a"}, {9000, 1, other, "a"}, {9001, 1, "0.0.0.0:55", ""}}, count: 1},
		"another process on the next port": {acts: []act{{0, 1, v4, "a"}, {1, 2, other, ""}}, count: 1},
		"the next port much later":         {acts: []act{{0, 1, v4, "a"}, {9000, 1, other, ""}}, count: 1},
	} {
		var got port.FailedBind
		if failures := play(test.acts).list(); len(failures) > 0 {
			got = failures[0]
		}
		if got.Count != test.count || got.MovedOn != test.movedOn {
			t.Errorf("%s: count %d, moved on %t", name, got.Count, got.MovedOn)
		}
	}
}

func TestForgetsOnlyWhatHasEnded(t *testing.T) {
	j := play([]act{{0, 1, "0.0.0.0:53", "a"}, {0, 2, "0.0.0.0:54", "a"}})
	for id, r := range j.records {
		if id.key.Port == 54 {
			r.last.process, _ = owner.NewNamer(nil).OfPID(int32(os.Getpid()))
		}
	}
	if j.expire(epoch.Add(forgetAfter)); len(j.list()) != 2 {
		t.Errorf("before the time is up: %+v", j.list())
	}
	if j.expire(epoch.Add(forgetAfter + 1)); len(j.list()) != 1 || j.list()[0].Port != 54 {
		t.Errorf("after it: %+v", j.list())
	}
}
