//go:build linux

package host

import (
	"maps"
	"sync"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
)

// recentListenerTTL is longer than a server's connection draining and the TIME_WAIT that follows it.
const recentListenerTTL = 3 * time.Minute

// recentListeners remembers the ports that lately had a listener. It is safe for concurrent use.
type recentListeners struct {
	mutex sync.Mutex
	// closedAt is when each port lost its listener, and zero while it has one.
	closedAt map[port.Key]time.Time
}

func (r *recentListeners) update(listeners []port.Socket) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	now, full := time.Now(), len(r.closedAt) > port.MaxSockets
	maps.DeleteFunc(r.closedAt, func(_ port.Key, at time.Time) bool {
		return !at.IsZero() && (full || now.Sub(at) > recentListenerTTL)
	})
	for key, at := range r.closedAt {
		if at.IsZero() {
			r.closedAt[key] = now
		}
	}
	for _, listener := range listeners {
		if listener.Protocol != port.UDP {
			r.closedAt[listener.Key] = time.Time{}
		}
	}
}

func (r *recentListeners) has(key port.Key) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	at, known := r.closedAt[key]
	return known && (at.IsZero() || time.Since(at) <= recentListenerTTL)
}
