//go:build linux

package host

import (
	"maps"
	"sync"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
)

// servedMemory outlasts a server's drain and the TIME_WAIT that follows it.
const servedMemory = 3 * time.Minute

// servedPorts remembers the ports that lately had a listener. It is safe for concurrent use.
type servedPorts struct {
	mutex sync.Mutex
	// closed is when each port lost its listener, and zero while it has one.
	closed map[port.Key]time.Time
}

func (s *servedPorts) update(listeners []port.Socket) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	now, crowded := time.Now(), len(s.closed) > port.MaxSockets
	maps.DeleteFunc(s.closed, func(_ port.Key, at time.Time) bool { return !at.IsZero() && (crowded || now.Sub(at) > servedMemory) })
	for key, at := range s.closed {
		if at.IsZero() {
			s.closed[key] = now
		}
	}
	for _, listener := range listeners {
		if listener.Protocol != port.UDP {
			s.closed[listener.Key] = time.Time{}
		}
	}
}

func (s *servedPorts) has(key port.Key) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	at, known := s.closed[key]
	return known && (at.IsZero() || time.Since(at) <= servedMemory)
}
