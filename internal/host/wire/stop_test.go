//go:build linux

package wire

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestExchangeWhile(t *testing.T) {
	// Loopback alone gives the local routing table several entries.
	request := Request(unix.RTM_GETROUTE, unix.NLM_F_DUMP, make([]byte, unix.SizeofRtMsg))
	conn, err := Dial(unix.NETLINK_ROUTE, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	replies := func(more bool) (count int) {
		err := conn.ExchangeWhile(request, func([]byte) bool {
			count++
			return more
		})
		if err != nil {
			t.Fatal(err)
		}
		return count
	}
	if whole, stopped := replies(true), replies(false); whole < 2 || stopped != 1 {
		t.Errorf("%d replies in a whole dump, and %d in one that was stopped at the first", whole, stopped)
	}
}
