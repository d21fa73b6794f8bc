//go:build linux

package podnet

import (
	"cmp"
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
)

// shortlist keeps the port.MaxPodListeners listeners that say most about a destination, in order. Equal ones, as
// with SO_REUSEPORT, are kept once.
type shortlist struct {
	to      port.Destination
	sockets []port.Socket
}

func (s *shortlist) add(listener port.Socket) {
	i, listed := slices.BinarySearchFunc(s.sockets, listener, s.compare)
	if listed || i == port.MaxPodListeners {
		return
	}
	s.sockets = slices.Insert(s.sockets[:min(len(s.sockets), port.MaxPodListeners-1)], i, listener)
}

func (s *shortlist) compare(a, b port.Socket) int {
	return cmp.Or(cmp.Compare(s.rank(a), s.rank(b)), a.Compare(b.Key), a.Addr.Compare(b.Addr),
		cmp.Compare(a.Stack, b.Stack), cmp.Compare(a.Device, b.Device))
}

// rank puts first the listeners that may serve the destination, so that they are never the ones left out.
func (s *shortlist) rank(listener port.Socket) int {
	switch {
	case listener.Key == s.to.Key && (listener.Addr == s.to.Addr || listener.Addr.IsUnspecified()):
		return 0
	case listener.Key == s.to.Key:
		return 1
	case listener.Port == s.to.Port:
		return 2
	case listener.Protocol == s.to.Protocol:
		return 3
	default:
		return 4
	}
}
