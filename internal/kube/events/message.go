package events

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// maxMessage is the limit of the Events API.
const maxMessage = 1024

// sentences take the port, the node, the subject and the holders.
var sentences = map[report.Kind]string{
	report.SchedulingConflict: "%[3]s cannot be placed on %[2]s: it wants %[1]s, claimed by %[4]s.",
	report.OrphanedBind:       "%[1]s on %[2]s is held by a leftover process of %[4]s.",
	report.BindConflict:       "%[3]s cannot bind %[1]s on %[2]s: it is held by %[4]s.",
	report.StaleForward:       "A leftover NAT rule takes the traffic for %[1]s on %[2]s.",
	report.MissingForward:     "No NAT rule forwards %[1]s on %[2]s to %[3]s.",
	report.ShadowedListener:   "Traffic for %[1]s on %[2]s does not reach %[3]s: it is taken by %[4]s.",
	report.SharedPort:         "%[3]s shares %[1]s on %[2]s with %[4]s, and traffic is split.",
	report.UnboundClaim:       "%[3]s declares %[1]s on %[2]s and has no socket on it.",
	report.UndeclaredBind:     "%[3]s holds %[1]s on %[2]s without declaring it, so the scheduler takes the port for free.",
}

// eventMessage describes findings to the readers of one namespace, or with "" to those of none.
// It is made from fields, because a finding's own prose may name anyone.
func eventMessage(findings []*report.Finding, namespace string) string {
	first := findings[0]
	var ports, nodes, holders []string
	private := inOtherNamespace(first.Subject, namespace)
	for _, finding := range findings {
		endpoint := finding.Key().String()
		if addr, err := netip.ParseAddr(finding.Address); err == nil {
			endpoint = finding.Key().At(addr)
		}
		ports, nodes = append(ports, endpoint), append(nodes, finding.Node)
		for _, holder := range finding.Holders {
			holders = append(holders, nameFor(holder, namespace))
			private = private || inOtherNamespace(holder, namespace)
		}
	}
	subject := nameFor(first.Subject, namespace)
	if first.Kind == report.SchedulingConflict && first.Subject.Workload != "" && first.Subject.Namespace == namespace {
		subject = "a pod of " + first.Subject.Workload
	}
	if len(holders) == 0 {
		holders = []string{"another owner"}
		if first.Kind == report.OrphanedBind {
			holders[0] = subject
		}
	}
	sentence, known := sentences[first.Kind]
	if !known {
		sentence = "%[1]s on %[2]s has drifted for %[3]s."
	}
	message := fmt.Sprintf(sentence, listDistinct(ports), listDistinct(nodes), subject, listDistinct(holders))
	if first.Confidence == report.Likely {
		message = "Likely: " + message
	}
	// A rule's comment may name the pod that it was made for, which no field shows.
	if first.Fix != "" && !private && first.Kind != report.StaleForward {
		message += " Fix: " + first.Fix
	} else {
		message += fmt.Sprintf(" For more, run: portdrift why %s --node %s", first.Key(), first.Node)
	}
	return text.Clip(text.Line(message), maxMessage)
}

// inOtherNamespace reports whether naming the owner in full would reveal an object of another namespace.
func inOtherNamespace(owner report.Owner, namespace string) bool {
	if owner.Kind != report.OwnerPod && owner.Kind != report.OwnerService {
		return false
	}
	return namespace == "" || owner.Namespace != namespace || owner.Service != "" && !strings.HasPrefix(owner.Service, namespace+"/")
}

func nameFor(owner report.Owner, namespace string) string {
	if inOtherNamespace(owner, namespace) {
		owner.Service = ""
	}
	if !inOtherNamespace(owner, namespace) {
		return owner.String()
	}
	noun := "a pod"
	if owner.Kind == report.OwnerService {
		noun = "a Service"
	}
	if namespace == "" || owner.Namespace == "" {
		return noun
	}
	return noun + " in another namespace"
}

// listDistinct lists the first few distinct names.
func listDistinct(names []string) string {
	const maxNames = 4
	seen := map[string]bool{}
	names = slices.DeleteFunc(names, func(name string) bool {
		repeat := seen[name]
		seen[name] = true
		return repeat
	})
	return text.List(names, maxNames)
}
