package wording

import (
	"net/netip"
	"strings"

	"github.com/portdrift/portdrift/internal/model/report"
)

// Likeness is equal for reasons that tell the same story on different nodes. It has the codes, workloads,
// ports and names, and leaves out nodes, pods' names, nodes' own addresses, chains, counts and times.
func Likeness(reasons ...report.Reason) string {
	var b strings.Builder
	writeLikeness(&b, reasons)
	return b.String()
}

func writeLikeness(b *strings.Builder, reasons []report.Reason) {
	write := func(s string) {
		b.WriteString(s)
		b.WriteByte(0)
	}
	for _, r := range reasons {
		write(string(r.Code))
		for _, party := range r.Parties {
			write(party.Stable())
		}
		for _, place := range r.Places {
			if place.Protocol != "" {
				write(place.String())
				write(AddrClass(place.Addr))
			}
		}
		for _, name := range r.Details().Names {
			write(name)
		}
		writeLikeness(b, r.Parts)
	}
}

// AddrClass is the address if it is the same on every node, and otherwise one word for all such.
func AddrClass(addr netip.Addr) string {
	if addr.IsValid() && !addr.IsUnspecified() && !addr.IsLoopback() {
		return "specific"
	}
	return AddrText(addr)
}

// ByWorkload returns the reason with workloads in place of their pods, which differ on each node.
func ByWorkload(r report.Reason) report.Reason {
	parties, parts := r.Parties, r.Parts
	r.Parties, r.Parts = nil, nil
	for _, party := range parties {
		if party.Workload != "" && party.Service == "" {
			party.Name = ""
		}
		r.Parties = append(r.Parties, party)
	}
	for _, part := range parts {
		r.Parts = append(r.Parts, ByWorkload(part))
	}
	return r
}
