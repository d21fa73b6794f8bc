package query

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/portdrift/portdrift/internal/model/report"
)

// Scheduling is a FailedScheduling message, or the kubelet's rejection of a pod.
type Scheduling struct {
	// Total is the number of nodes, or zero where the message does not say.
	Total int `json:"total,omitempty"`
	// Parts leave out what the scheduler says of preemption.
	Parts []Part `json:"parts"`
}

// Part is one reason. Nodes is zero where the message gives no count.
type Part struct {
	Nodes int `json:"nodes,omitempty"`
	// Cause is scheduling for ports, taint (cordons too), selector or other.
	Cause report.Cause `json:"cause"`
	Text  string       `json:"text"`
}

// reasons are those whose wording differs between versions of Kubernetes.
var reasons = []struct {
	name    string
	cause   report.Cause
	wording *regexp.Regexp
}{
	{"ports", report.CauseScheduling, regexp.MustCompile(`have free ports|PodFitsHostPorts|Predicate NodePorts`)},
	{"cordon", report.CauseTaint, regexp.MustCompile(`were unschedulable|NodeUnschedulable|\{node\.kubernetes\.io/unschedulable:`)},
	{"taint", report.CauseTaint, regexp.MustCompile(`had (?:untolerated )?taint|PodToleratesNodeTaints|TaintToleration`)},
	{"selector", report.CauseSelector, regexp.MustCompile(
		`match (?:node selector|Pod's node affinity)|MatchNodeSelector|\bNodeAffinity\b|filtered out by the prefilter`)},
}

var (
	countedFrame = regexp.MustCompile(`(preemption: )?\b\d+/(\d+) nodes are available:?\s*`)
	namedFrame   = regexp.MustCompile(`No nodes are available that match all of the (?:following )?predicates:*\s*`)
	namedPart    = regexp.MustCompile(`\s*([^,()]+?) \((\d+)\)`)
	rejection    = regexp.MustCompile(`Predicate \w+ failed|no nodes available to schedule pods`)
	fragment     = regexp.MustCompile(`(?:\b\d+ )?(?:node\(s\) (?:didn't|had|were) |didn't have free ports)`)
	partStart    = regexp.MustCompile(`(?:^|, )(\d+) `)
	// Taint keys and resource names hold dots, but never before a space or a quote.
	sentenceEnd = regexp.MustCompile(`\.(?:[\s"',;)]|$)|,? preemption:|"(?:[,}]|$| \w+=)`)
	apostrophes = strings.NewReplacer("n''t", "n't", "d''s", "d's", "’", "'")
)

// ParseScheduling finds a message in a line of text, in the wording of any version since 1.6.
func ParseScheduling(message string) (*Scheduling, bool) {
	message = apostrophes.Replace(strings.Join(strings.Fields(message), " "))
	var s Scheduling
	if frame := countedFrame.FindStringSubmatchIndex(message); frame != nil && frame[2] < 0 {
		s.Total, _ = strconv.Atoi(message[frame[4]:frame[5]])
		s.Parts = countedParts(message[frame[1]:])
	} else if frame := namedFrame.FindStringIndex(message); frame != nil {
		for _, match := range namedPart.FindAllStringSubmatch(message[frame[1]:], -1) {
			s.Parts = append(s.Parts, newPart(match[2], match[1]))
		}
	} else if text := rejection.FindString(message); text != "" {
		s.Parts = []Part{newPart("", text)}
	} else if start := fragment.FindStringIndex(message); start != nil {
		s.Parts = countedParts(message[start[0]:])
	}
	if len(s.Parts) == 0 {
		return nil, false
	}
	return &s, true
}

// countedParts splits at the counts rather than at commas, which one wording of taints holds.
func countedParts(text string) (parts []Part) {
	if end := sentenceEnd.FindStringIndex(text); end != nil {
		text = text[:end[0]]
	}
	count, from := "", 0
	add := func(to int) {
		if reason := strings.Trim(text[from:to], " ,'"); reason != "" {
			parts = append(parts, newPart(count, reason))
		}
	}
	for _, start := range partStart.FindAllStringSubmatchIndex(text, -1) {
		add(start[0])
		count, from = text[start[2]:start[3]], start[1]
	}
	add(len(text))
	return parts
}

func newPart(count, text string) Part {
	nodes, _ := strconv.Atoi(count)
	_, cause := classify(text)
	return Part{Nodes: nodes, Cause: cause, Text: text}
}

func classify(text string) (name string, cause report.Cause) {
	for _, reason := range reasons {
		if reason.wording.MatchString(text) {
			return reason.name, reason.cause
		}
	}
	return strings.ToLower(text), report.CauseOther
}

// Has reports whether any part has the cause.
func (s *Scheduling) Has(cause report.Cause) bool {
	return s != nil && slices.ContainsFunc(s.Parts, func(part Part) bool { return part.Cause == cause })
}

// Same reports whether two messages give the same reasons, whatever their counts, order and wording.
func (s *Scheduling) Same(other *Scheduling) bool {
	return s != nil && other != nil && slices.Equal(s.reasonNames(), other.reasonNames())
}

func (s *Scheduling) reasonNames() []string {
	names := make([]string, len(s.Parts))
	for i, part := range s.Parts {
		names[i], _ = classify(part.Text)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
