//go:build linux

package socket

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
)

func FuzzDecode(f *testing.F) {
	listener := make([]byte, messageSize)
	listener[0], listener[1], listener[5] = unix.AF_INET6, stateListen, 80
	listener = append(listener, nl.NewRtAttr(attributeV6Only, []byte{1}).Serialize()...)
	want := Entry{
		Key: port.Key{Protocol: port.SCTP, Port: 80}, Addr: netip.IPv6Unspecified(), State: port.Listen,
		Stack: port.V6Only,
	}
	if got, _ := decode(port.SCTP, listener); got != want {
		f.Fatalf("the seed decodes to %+v", got)
	}
	f.Add(listener)
	f.Add(slices.Concat(listener, nl.NewRtAttr(attributeLocals, make([]byte, 256)).Serialize()))
	f.Add(listener[:messageSize-1])
	f.Fuzz(func(t *testing.T, message []byte) {
		for _, protocol := range port.Protocols() {
			if first, ok := decode(protocol, message); ok {
				eachAddress(first, message[messageSize:], func(entry Entry) {
					if !entry.Addr.IsValid() || entry.Addr.Is4In6() || entry.Addr.Is4() && entry.Stack != port.StackUnknown {
						t.Errorf("got %+v", entry)
					}
				})
			}
		}
	})
}

func TestReleaseShowsBound(t *testing.T) {
	for release, want := range map[string]bool{
		"5.15.0-91-generic": false, "6.7.12": false, "6.8.0": true, "6.12.1": true, "7.0-rc1": true, "": false,
	} {
		if got := releaseShowsBound(release); got != want {
			t.Errorf("%q: got %t", release, got)
		}
	}
}
