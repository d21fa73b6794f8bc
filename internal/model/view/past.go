package view

import (
	"net/netip"
	"slices"
	"time"
	"unique"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Past remembers who has released a port on one node.
type Past struct {
	// Since is when the node first reported.
	Since time.Time
	// Current are those that hold a port now, and Former those that did, oldest first.
	Current, Former []Holder
}

// Holder is the owner of a listener or forward on a port.
type Holder struct {
	port.Key
	Ledger report.Ledger
	Addr   netip.Addr
	// Who has no pid, so that one daemon is stored once for all nodes.
	Who unique.Handle[report.Owner]
	// Until is when it was found to be gone.
	Until time.Time
}

// Last returns the latest holder to have released the port. A nil Past knows of none.
func (p *Past) Last(key port.Key) (Holder, bool) {
	if p != nil {
		for _, h := range slices.Backward(p.Former) {
			if h.Key == key {
				return h, true
			}
		}
	}
	return Holder{}, false
}
