// Package drift turns one node's ledgers into findings. Each rule has its own file. It does no I/O.
package drift

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/analysis/expected"
	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// Node is what the rules look at.
type Node struct {
	*ledger.Node
	// Queue may be nil, which leaves out Pending pods.
	Queue *schedule.Queue
	// ScalingUp holds the pods for which an autoscaler is adding a node.
	ScalingUp func(object.Ref) bool
}

// rule finds one kind of drift on one port.
type rule struct {
	kind report.Kind
	// needs are the sources without which the absence of a finding proves nothing.
	needs []port.Source
	find  func(Node, *ledger.Port) []*report.Finding
}

var rules = []rule{
	{report.SchedulingConflict, []port.Source{port.SourceClaims}, schedulingConflict},
	{report.OrphanedBind, []port.Source{port.SourceClaims, port.SourceSockets, port.SourceOwners}, orphanedBind},
	{report.BindConflict, []port.Source{port.SourceClaims, port.SourceSockets}, bindConflict},
	{report.StaleForward, []port.Source{port.SourceClaims, port.SourceForwards}, staleForward},
	{report.MissingForward, []port.Source{port.SourceClaims, port.SourceForwards}, missingForward},
	{report.ShadowedListener, []port.Source{port.SourceClaims, port.SourceSockets}, shadowedListener},
	{report.SharedPort, []port.Source{port.SourceSockets, port.SourceOwners}, sharedPort},
	{report.UnboundClaim, []port.Source{port.SourceClaims, port.SourceSockets}, unboundClaim},
	{report.UndeclaredBind, []port.Source{port.SourceSockets}, undeclaredBind},
}

// Candidates returns all that the rules find. Several may describe one cause: see Choose.
func Candidates(n Node) []*report.Finding {
	var findings []*report.Finding
	for _, p := range n.Ports {
		for _, r := range rules {
			for _, f := range r.find(n, p) {
				f.Kind, f.Node, f.Protocol, f.Port = r.kind, n.Object.Name, p.Protocol, p.Port
				f.ID = identify(f)
				f.Ephemeral = n.Snapshot != nil && n.Snapshot.Network.IsEphemeral(p.Port)
				f.NodeAddresses = nodeAddresses(n.Object, f)
				if !slices.ContainsFunc(findings[max(0, len(findings)-maxPerPort):], func(g *report.Finding) bool { return g.ID == f.ID }) {
					findings = append(findings, f)
				}
			}
		}
	}
	return findings
}

func nodeAddresses(node *object.Node, f *report.Finding) (own []string) {
	for _, address := range append([]string{f.Address}, f.OtherAddresses...) {
		if addr, err := netip.ParseAddr(address); err == nil && slices.Contains(node.Addrs, addr) {
			own = append(own, address)
		}
	}
	return own
}

// maxPerPort is more than the rules find on one port in practice.
const maxPerPort = 16

// Disproves reports whether enough of the node is seen to say that a finding, which the rules no
// longer make, has ended.
func Disproves(n *ledger.Node, f *report.Finding) bool {
	needs := rules[slices.IndexFunc(rules, func(r rule) bool { return r.kind == f.Kind })].needs
	switch {
	case slices.ContainsFunc(n.Port(f.Key()).Sockets, func(s ledger.Socket) bool { return s.Doubtful }):
		return false
	case f.Kind == report.ShadowedListener && f.Holders[0].Kind != report.OwnerService:
		return n.Sees(needs...) && n.Sees(port.SourceForwards)
	case f.Kind == report.BindConflict && awaitsRetry(n, f):
		return false
	case f.Kind == report.UndeclaredBind && f.Subject.Kind != report.OwnerUnknown && slices.ContainsFunc(n.Port(f.Key()).Sockets, n.OwnerUnseen):
		// The socket may still be there, with only its owner's name lost.
		return false
	case f.Subject.Kind == report.OwnerPod:
		return n.Sees(needs...) && n.ClaimsKnown && !slices.ContainsFunc(n.Port(f.Key()).Sockets, n.OwnerUnseen)
	default:
		return n.Sees(needs...)
	}
}

// identify leaves out all that a restart changes: pids, pod names and sandboxes.
func identify(f *report.Finding) string {
	subject := f.Subject.Stable()
	if f.Kind == report.OrphanedBind || f.Kind == report.StaleForward || f.Kind == report.SharedPort {
		// These change their subject while the cause stays.
		subject = ""
	}
	sum := sha256.Sum256([]byte(strings.Join([]string{string(f.Kind), f.Node, f.Key().String(), subject}, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// Choose keeps one finding for each port: the worst, and of equals the first in report.Kinds.
// Each workload that waits for the port keeps its own SchedulingConflict, and a critical finding
// about the port's holder stands beside those. What the operator accepts is then lowered to info.
// The candidates must be in the order that Candidates gave, and are not changed.
func Choose(candidates []*report.Finding, accepted expected.List, nodeLabels map[string]string) []*report.Finding {
	lower := func(f *report.Finding) *report.Finding {
		reason := accepted.Reason(f, nodeLabels)
		if reason == "" || f.Severity == report.Info {
			return f
		}
		lowered := *f
		lowered.Severity, lowered.Expected = report.Info, reason
		return &lowered
	}
	var chosen []*report.Finding
	for len(candidates) > 0 {
		var best, shown *report.Finding
		waiting, key := -1, candidates[0].Key()
		for ; len(candidates) > 0 && candidates[0].Key() == key; candidates = candidates[1:] {
			switch f := candidates[0]; {
			case f.Kind == report.SchedulingConflict:
				chosen, waiting = append(chosen, lower(f)), max(waiting, f.Severity.Rank())
			case best == nil || f.Severity.Rank() > best.Severity.Rank():
				best, shown = f, lower(f)
			case f.Kind == best.Kind && lower(f).Severity.Rank() > shown.Severity.Rank():
				// Accepting one owner does not accept another on the same port.
				shown = lower(f)
			}
		}
		if best != nil && (best.Severity == report.Critical || best.Severity.Rank() > waiting) {
			chosen = append(chosen, shown)
		}
	}
	return chosen
}

// finding starts a confirmed finding. Candidates fills in its kind and place.
func finding(severity report.Severity, addr netip.Addr, subject report.Owner, holders ...report.Owner) *report.Finding {
	return &report.Finding{
		Severity: severity, Confidence: report.Confirmed, Address: ledger.AddrText(addr),
		Subject: subject, Holders: append([]report.Owner{}, holders...),
	}
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
