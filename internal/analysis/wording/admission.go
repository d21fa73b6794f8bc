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

	NotBePlaced = define("not-be-placed", "not be scheduled")
	FailToBind  = define("fail-to-bind", "get 'address already in use'")
	Misdirect   = define("misdirect", "take or lose traffic")
	NotServe    = define("not-serve", "not serve its port")

	moreConflicts = define("more-conflicts", "It has ${count:more-conflict}.")
	foundBy       = define("found-by", "Found by portdrift, which watches this cluster's host ports. ${part}")
	anotherPort   = define("another-port", "Use another port, or keep it off those nodes.")
	refusal       = define("refusal", `${name}To apply it anyway, give it the annotation ${name 1}: "true"`)
)

// ListsPlaces reports whether a reason's sentence has room for any number of places.
func ListsPlaces(r report.Reason) bool { return strings.Contains(templates[r.Code], "${places}") }

// The API server cuts a response's warnings when they add up to more than 4 KiB.
const maxWarnings, maxWarningBytes = 4, 600

// Warnings words the conflicts, and ends with the first fix that the audience may know in full.
func (a Audience) Warnings(conflicts, fixes []report.Reason) (warnings []string) {
	if len(conflicts) == 0 {
		return nil
	}
	fix := anotherPort
	if at := slices.IndexFunc(fixes, func(fix report.Reason) bool {
		return !a.hidesAnyOf(fix) && len(a.Say(foundBy.With(fix))) <= maxWarningBytes
	}); at >= 0 && !slices.ContainsFunc(conflicts, a.hidesAnyOf) {
		fix = fixes[at]
	}
	lines := slices.Clone(conflicts[:min(len(conflicts), maxWarnings)])
	if more := len(conflicts) - len(lines); more > 0 {
		lines[len(lines)-1] = Sentences.With(lines[len(lines)-1], moreConflicts.Count(more))
	}
	for _, line := range append(lines, foundBy.With(fix)) {
		warnings = append(warnings, text.Clip(text.Line(a.Say(line)), maxWarningBytes))
	}
	return warnings
}

// Refusal is the warnings as one message, with the annotation that overrides it.
func (a Audience) Refusal(warnings []string, annotation string) string {
	return a.Say(refusal.Named(joinSentences(append(slices.Clone(warnings), "")), annotation))
}
