package query

import (
	"fmt"
	"testing"

	"github.com/portdrift/portdrift/internal/model/report"
)

const (
	ports      = "1 node(s) didn't have free ports for the requested pod ports"
	preemption = "preemption: 0/6 nodes are available: 1 No preemption victims found for incoming pod, 5 Preemption is not helpful for scheduling."
	threeWays  = "1 scheduling, 2 selector, 3 taint"
)

// versions give the same three reasons, from Kubernetes 1.6 to 1.34.
var versions = []string{
	"No nodes are available that match all of the following predicates:: PodFitsHostPorts (1), MatchNodeSelector (2), PodToleratesNodeTaints (3).",
	"No nodes are available that match all of the predicates: PodFitsHostPorts (1), MatchNodeSelector (2), PodToleratesNodeTaints (3).",
	"0/6 nodes are available: " + ports + ", 2 node(s) didn't match node selector, 3 node(s) had taints that the pod didn't tolerate.",
	"0/6 nodes are available: " + ports + ", 2 node(s) didn't match Pod's node affinity, 3 node(s) had taint {node-role.kubernetes.io/master: }, that the pod didn't tolerate.",
	"0/6 nodes are available: " + ports + ", 2 node(s) didn't match Pod's node affinity/selector, 3 node(s) had untolerated taint {a.b/c: 1}. " + preemption,
	"0/6 nodes are available: " + ports + ", 2 node(s) didn't match Pod's node affinity/selector, 3 node(s) had untolerated taint(s). no new claims to deallocate, " + preemption,
}

var messages = map[string]string{
	versions[0]: "of 0, " + threeWays, versions[1]: "of 0, " + threeWays, versions[2]: "of 6, " + threeWays,
	versions[3]: "of 6, " + threeWays, versions[4]: "of 6, " + threeWays, versions[5]: "of 6, " + threeWays,

	"0/5 nodes are available: " + ports + ", 4 node(s) didn't satisfy plugin(s) [NodeAffinity].":          "of 5, 1 scheduling, 4 selector",
	"0/5 nodes are available: " + ports + ", 4 node is filtered out by the prefilter result.":             "of 5, 1 scheduling, 4 selector",
	"0/2 nodes are available: 1 Insufficient nvidia.com/gpu, 1 node(s) were unschedulable.":               "of 2, 1 other, 1 taint",
	"0/2 nodes are available: 1 node(s) had volume node affinity conflict, 1 Too many pods.":              "of 2, 1 other, 1 other",
	"0/2 nodes are available: 2 node(s) didn't match pod anti-affinity rules.":                            "of 2, 2 other",
	"0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims. " + preemption:            "of 2, 0 other",
	`err="0/1 nodes are available: ` + ports + `" pod="default/web"`:                                      "of 1, 1 scheduling",
	"Pod was rejected: Predicate NodePorts failed: node(s) didn't have free ports for the requested pods": "of 0, 0 scheduling",
	"Pod Predicate NodeAffinity failed":                                                                   "of 0, 0 selector",
	"no nodes available to schedule pods":                                                                 "of 0, 0 other",
	ports:                                                                                                 "of 0, 1 scheduling",
	"didn’t have free ports":                                                                              "of 0, 0 scheduling",
}

func TestParseScheduling(t *testing.T) {
	for message, want := range messages {
		if got, _ := ParseScheduling(message); describe(got) != want {
			t.Errorf("ParseScheduling(%q) = %+v, want %q", message, got, want)
		}
	}
	for _, message := range []string{"", preemption, "0/3 nodes are available: ", "Scheduling is blocked due to non-empty scheduling gates"} {
		if got, ok := ParseScheduling(message); ok {
			t.Errorf("ParseScheduling(%q) = %+v, want none", message, got)
		}
	}
	const want = "node(s) had taint {node-role.kubernetes.io/master: }, that the pod didn't tolerate"
	if got, _ := ParseScheduling(versions[3]); got.Parts[2].Text != want {
		t.Errorf("got %q, want %q", got.Parts[2].Text, want)
	}
}

func TestSameAndHas(t *testing.T) {
	parse := func(message string) *Scheduling { s, _ := ParseScheduling(message); return s }
	reordered := parse("0/9 nodes are available: 4 node(s) had untolerated taint {a: }, 1 node(s) had untolerated taint {b: }, " +
		"3 node(s) didn't match Pod's node affinity/selector, " + ports + ".")
	for _, message := range versions {
		if s := parse(message); !s.Same(reordered) || s.Same(parse(ports)) || s.Same(nil) || !s.Has(report.CauseTaint) || s.Has(report.CauseOther) {
			t.Errorf("wrong comparison for %q", message)
		}
	}
	for a, b := range map[string]string{
		"1 Insufficient cpu": "1 Insufficient memory", "1 node(s) were unschedulable": "1 node(s) had untolerated taint(s)",
	} {
		if parse("0/1 nodes are available: " + a).Same(parse("0/1 nodes are available: " + b)) {
			t.Errorf("%q is the same as %q", a, b)
		}
	}
}

func FuzzParseScheduling(f *testing.F) {
	for message := range messages {
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message string) {
		if s, ok := ParseScheduling(message); ok && (!s.Same(s) || !s.Has(s.Parts[0].Cause) || s.Total < 0) {
			t.Fatalf("malformed result %+v", s)
		}
	})
}

func describe(s *Scheduling) string {
	if s == nil {
		return ""
	}
	description := fmt.Sprint("of ", s.Total)
	for _, part := range s.Parts {
		description += fmt.Sprintf(", %d %s", part.Nodes, part.Cause)
	}
	return description
}
