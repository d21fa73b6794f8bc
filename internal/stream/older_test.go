package stream

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/portdrift/portdrift/internal/model/port"
)

func forwardOf(writer port.Writer, store port.Store, last uint16) port.Forward {
	return port.Forward{
		Key: port.Key{Protocol: port.TCP, Port: 80}, Last: last, Addr: netip.IPv4Unspecified(),
		Target: netip.AddrPortFrom(netip.IPv4Unspecified(), 0), Writer: writer, Store: store,
	}
}

func TestForwardsOfEveryWriterArrive(t *testing.T) {
	s := &port.Snapshot{Read: port.NodeSources(), Forwards: []port.Forward{forwardOf(port.Cilium, port.BPFMap, 0)}}
	for _, writer := range []port.Writer{port.OtherWriter, port.Firewalld, port.UFW, port.Netavark, port.Libvirt, port.Calico} {
		s.Forwards = append(s.Forwards, forwardOf(writer, port.NFTables, 90))
	}
	if diff := cmp.Diff(s, onLoopback(t).startAgent("node1", newScanner(s)).snapshot, snapshotOptions); diff != "" {
		t.Error(diff)
	}
}

func TestAnOlderAggregatorGetsOnlyForwardsThatItKnows(t *testing.T) {
	known := forwardOf(port.Portmap, port.IPTablesNFT, 0)
	for name, test := range map[string]struct {
		other       port.Forward
		cilium, gap bool
	}{
		"a foreign rule":        {other: forwardOf(port.Firewalld, port.NFTables, 90)},
		"Cilium with no entry":  {other: forwardOf(port.UFW, port.NFTables, 0), cilium: true, gap: true},
		"an entry of Cilium":    {other: forwardOf(port.Cilium, port.BPFMap, 0), cilium: true, gap: true},
		"a rule for many ports": {other: forwardOf(port.Docker, port.NFTables, 90), gap: true},
	} {
		for _, takes := range [][]string{nil, {takesBlocks}} {
			s := &port.Snapshot{Forwards: []port.Forward{test.other, known}, Cilium: test.cilium, Traces: true, Read: port.NodeSources()}
			r := reporter{takes: takes}
			got := must(new(snapshotDecoder).decode(r.encode(s)))
			if !slices.Equal(got.Forwards, []port.Forward{known}) || got.Has(port.SourceForwards) == test.gap || (len(got.Gaps) > 0) != test.gap {
				t.Errorf("%s, taking %v: got %v, read %v, with the gaps %v", name, takes, got.Forwards, got.Read, got.Gaps)
			}
			if len(s.Forwards) != 2 || !s.Has(port.NodeSources()...) {
				t.Errorf("%s: the scanner's snapshot was changed", name)
			}
		}
	}
}

func TestAnOlderAggregatorGetsNoCollisionOfAProgramWithItself(t *testing.T) {
	s := sample("x")
	s.FailedBinds = append(s.FailedBinds, s.FailedBinds[0])
	s.FailedBinds[1].Self, s.FailedBinds[1].Sibling = false, false
	r := reporter{takes: []string{takesBlocks, takesTraces}}
	if diff := cmp.Diff(s.FailedBinds[1:], must(new(snapshotDecoder).decode(r.encode(s))).FailedBinds, snapshotOptions); diff != "" {
		t.Error(diff)
	}
}
