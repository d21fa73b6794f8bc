//go:build linux

package socket

import (
	"slices"
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/model/port"
)

// The addresses read the same in either byte order.
const (
	tcpListenerRow   = "0: 0A00000A:0050 00000000:0000 0A 00000000:00000000\n"
	connectionRow    = "1: 0A00000A:0050 0A01010A:9C40 01 00000000:00000000\n"
	udpListenerRow   = "2: 00000000000000000000000000000000:0035 00000000000000000000000000000000:0000 07\n"
	sctpListenerRow  = "0 0 2 10 29 3868 0 4242 10.0.0.1 fd00:0000:0000:0000:0000:0000:0000:0001 \n"
	sctpOnlyBoundRow = "0 0 2 7 30 3869 0 4243 0.0.0.0 \n"
)

func TestReadTable(t *testing.T) {
	for name, test := range map[string]struct {
		protocol port.Protocol
		rows     string
		want     []string
		fails    bool
	}{
		"TCP stops at a connection": {port.TCP, tcpListenerRow + connectionRow + "unread\n", []string{"TCP 10.0.0.10:80"}, false},
		"UDP goes past one":         {port.UDP, connectionRow + udpListenerRow, []string{"UDP [::]:53"}, false},
		"UDP gives up":              {port.UDP, strings.Repeat(connectionRow, maxRows) + udpListenerRow, nil, true},
		"SCTP": {
			port.SCTP, sctpOnlyBoundRow + sctpListenerRow, []string{"SCTP 10.0.0.1:3868", "SCTP [fd00::1]:3868"}, false,
		},
		"unknown format": {port.TCP, "0: 0A00:0050 0:0 0A\n", nil, true},
	} {
		var got []string
		err := readTable(t.Context(), strings.NewReader("heading\n"+test.rows), test.protocol, func(entry Entry) {
			got = append(got, entry.At(entry.Addr))
		})
		if !slices.Equal(got, test.want) || (err != nil) != test.fails {
			t.Errorf("%s: got %q, error %v", name, got, err)
		}
	}
}

func FuzzReadTable(f *testing.F) {
	f.Add(tcpListenerRow + connectionRow + udpListenerRow)
	f.Add(sctpListenerRow + sctpOnlyBoundRow)
	f.Fuzz(func(t *testing.T, rows string) {
		for _, protocol := range port.Protocols() {
			_ = readTable(t.Context(), strings.NewReader("heading\n"+rows), protocol, func(entry Entry) {
				if !entry.Addr.IsValid() || entry.Addr.Is4In6() || entry.Addr.Zone() != "" {
					t.Errorf("got the address %v", entry.Addr)
				}
			})
			_ = eachRow(t.Context(), strings.NewReader("heading\n"+rows), protocol, func(r row) bool {
				if peer := r.entry(protocol).Peer; peer.Addr().Is4In6() {
					t.Errorf("got the peer %v", peer)
				}
				return true
			})
		}
	})
}
