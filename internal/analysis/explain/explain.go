// Package explain answers why, check and free from the ledgers. It does no I/O: each question first
// gives a Plan, and is answered once the caller has made the plan's probes.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/text"
)

// World is what a question is answered from.
type World struct {
	Now   time.Time
	Store *object.Store
	// Nodes are the selected ones, by name.
	Nodes []*object.Node
	// Input gives what is known of a node, with its probe.
	Input func(*object.Node) ledger.Input
}

// Plan is the probes that a question needs.
type Plan struct {
	Nodes []*object.Node
	Ports port.Ranges
	// SkipsTCP means that the question is about other protocols alone.
	SkipsTCP bool
}

// maxJudgements bounds the work of one question, during which the fleet takes no news.
const maxJudgements = 250_000

// work is the number of judgements that so many ports on so many nodes count as.
func work(ports, nodes int) int { return (1 + ports/8) * nodes }

func limitWork(judgements int) error {
	if judgements <= maxJudgements {
		return nil
	}
	return query.Refusal(fmt.Sprintf("this takes %d judgements of up to eight ports on a node, and the limit is %d; "+
		"ask about less at once, or select nodes with -l", judgements, maxJudgements))
}

// narrowed reports whether some nodes are left out.
func (w *World) narrowed() bool { return len(w.Nodes) < w.Store.NodeCount() }

// node returns a selected node, or nil.
func (w *World) node(name string) *object.Node {
	if at, found := slices.BinarySearchFunc(w.Nodes, name, func(n *object.Node, name string) int { return strings.Compare(n.Name, name) }); found {
		return w.Nodes[at]
	}
	return nil
}

func claimedPorts(claims []port.Claim) port.Ranges {
	var ports port.Ranges
	for _, claim := range claims {
		ports = append(ports, port.One(claim.Port))
	}
	return ports.Merged()
}

func claimNames(claims []port.Claim) string {
	var names []string
	for _, claim := range claims {
		names = appendNew(names, claim.String())
	}
	return text.List(names, 6)
}

// appendNew appends the items that are neither zero nor there already.
func appendNew[T comparable](list []T, items ...T) []T {
	var zero T
	for _, item := range items {
		if item != zero && !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
