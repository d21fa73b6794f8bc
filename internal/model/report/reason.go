package report

import (
	"net/netip"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Code says which statement a Reason makes. Package wording has them all.
type Code string

// Reason is one statement as data: a cause, a note or a fix. The zero Reason says nothing.
// Its methods return a copy with more of the fields filled in.
type Reason struct {
	Code Code
	// Parties is the only field that may name a namespace's objects, so that an audience can be denied them.
	Parties []Owner
	Places  []Place
	// Parts are the statements that this one contains.
	Parts []Reason
	// details is nil for most reasons, of which a large cluster keeps a hundred thousand.
	details *Details
}

// Details is the rest of a reason's data.
type Details struct {
	Nodes []string
	// Chain is where a NAT rule is.
	Chain string
	// Names are texts that are repeated as they are, such as a taint or the scheduler's message.
	Names    []string
	Numbers  []int
	Time     time.Time
	Duration time.Duration
}

// Details returns a copy of the reason's details.
func (r Reason) Details() Details {
	if r.details == nil {
		return Details{}
	}
	return *r.details
}

// Place is a port at an address. Without a protocol, it is the far end of a rule or connection.
type Place struct {
	port.Key
	Addr netip.Addr
}

// IsZero reports whether the reason says nothing.
func (r Reason) IsZero() bool { return r.Code == "" }

// Of adds parties.
func (r Reason) Of(parties ...Owner) Reason {
	r.Parties = slices.Concat(r.Parties, parties)
	return r
}

// At adds a place.
func (r Reason) At(key port.Key, addr netip.Addr) Reason {
	r.Places = append(slices.Clip(r.Places), Place{Key: key, Addr: addr})
	return r
}

// To adds the far end of a rule or connection.
func (r Reason) To(end netip.AddrPort) Reason { return r.At(port.Key{Port: end.Port()}, end.Addr()) }

// Ports adds places that have no address.
func (r Reason) Ports(keys ...port.Key) Reason {
	r.Places = slices.Grow(slices.Clip(r.Places), len(keys))
	for _, key := range keys {
		r.Places = append(r.Places, Place{Key: key})
	}
	return r
}

// On sets the nodes.
func (r Reason) On(nodes ...string) Reason {
	r.details = new(r.Details())
	r.details.Nodes = nodes
	return r
}

// InChain sets the chain.
func (r Reason) InChain(chain string) Reason {
	r.details = new(r.Details())
	r.details.Chain = chain
	return r
}

// Named sets the names.
func (r Reason) Named(names ...string) Reason {
	r.details = new(r.Details())
	r.details.Names = names
	return r
}

// Count sets the numbers.
func (r Reason) Count(numbers ...int) Reason {
	r.details = new(r.Details())
	r.details.Numbers = numbers
	return r
}

// When sets the time.
func (r Reason) When(moment time.Time) Reason {
	r.details = new(r.Details())
	r.details.Time = moment
	return r
}

// For sets the duration.
func (r Reason) For(duration time.Duration) Reason {
	r.details = new(r.Details())
	r.details.Duration = duration
	return r
}

// With adds parts.
func (r Reason) With(parts ...Reason) Reason {
	r.Parts = slices.Concat(r.Parts, parts)
	return r
}
