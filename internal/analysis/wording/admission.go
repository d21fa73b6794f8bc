package wording

import (
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// What the API server tells someone who applies an object, and may never have heard of portdrift.
var (
	WillConflict = define("will-conflict", "host port conflict: ${workload} will ${part} on ${nodes}: ${part 1}.")
	MayConflict  = define("may-conflict", "host port conflict: ${workload} may ${part} on ${nodes}: ${part 1}.")
	HasConflict  = define("has-conflict", "host port conflict in ${workload}. ${part}")

	NotBePlaced    = define("not-be-placed", "not be scheduled")
	Evict          = define("evict", "evict the port's holder")
	WaitOrEvict    = define("wait-or-evict", "not be scheduled, or evict the port's holder,")
	EndReservation = define("end-reservation", "evict a placeholder, and so end a reservation,")
	FailToBind     = define("fail-to-bind", "get 'address already in use'")
	Misdirect      = define("misdirect", "take or lose traffic")
	NotServe       = define("not-serve", "not serve its port")

	AnotherPort       = define("another-port", "Use another port.")
	AnotherPortOrNode = define("another-port-or-node", "Use another port, or keep it off those nodes.")

	moreConflicts = define("more-conflicts", "It has ${count:more-conflict}.")
	foundBy       = define("found-by", "Found by portdrift, which watches this cluster's host ports. ${part}")
	refusal       = define("refusal", `To apply it anyway, give it the annotation ${name}: "true"`)
)

// ListsPlaces reports whether a reason's sentence has room for any number of places.
func ListsPlaces(r report.Reason) bool { return strings.Contains(templates[r.Code], "${places}") }

// The API server cuts a response's warnings when they add up to more than 4 KiB.
const maxWarnings, maxWarningBytes = 4, 600

// Warning is what is in the way of one object, in whole sentences.
type Warning struct {
	Conflicts, Fixes []report.Reason
	// PlainFix names nobody.
	PlainFix report.Reason
}

// Warnings words the conflicts, and ends with those fixes that fit and that the audience may know in full.
func (a Audience) Warnings(w Warning) (warnings []string) {
	if len(w.Conflicts) == 0 {
		return nil
	}
	fixes := Sentences
	for _, fix := range w.Fixes {
		if !a.hidesAnyOf(fix) && len(a.Say(foundBy.With(fixes.With(fix)))) <= maxWarningBytes {
			fixes = fixes.With(fix)
		}
	}
	if len(fixes.Parts) == 0 || slices.ContainsFunc(w.Conflicts, a.hidesAnyOf) {
		fixes = w.PlainFix
	}
	lines := slices.Clone(w.Conflicts[:min(len(w.Conflicts), maxWarnings)])
	if more := len(w.Conflicts) - len(lines); more > 0 {
		lines[len(lines)-1] = Sentences.With(lines[len(lines)-1], moreConflicts.Count(more))
	}
	for _, line := range append(lines, foundBy.With(fixes)) {
		warnings = append(warnings, text.Clip(text.Line(a.Say(line)), maxWarningBytes))
	}
	return warnings
}

// Refusal is the warnings as one message, with the annotation that overrides it.
func (a Audience) Refusal(w Warning, annotation string) string {
	return strings.Join(append(a.Warnings(w), a.Say(refusal.Named(annotation))), "\n")
}
