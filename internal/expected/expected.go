// Package expected is the operator's list of drift that is accepted.
package expected

import (
	"cmp"
	"slices"

	"github.com/portdrift/portdrift/internal/port"
	"github.com/portdrift/portdrift/internal/report"
)

// List is the accepted drift.
type List []Entry

// Entry accepts the findings that match all of the fields that it gives.
type Entry struct {
	Reason string `yaml:"reason"`
	// Kinds defaults to UndeclaredBind.
	Kinds        []report.Kind     `yaml:"kinds,omitempty,flow"`
	Owner        Owner             `yaml:"owner,omitempty,flow"`
	Protocol     port.Protocol     `yaml:"protocol,omitempty"`
	Ports        []Ports           `yaml:"ports,omitempty,flow"`
	NodeSelector map[string]string `yaml:"nodeSelector,omitempty,flow"`
}

// Owner matches a finding's subject, or one of its holders.
type Owner struct {
	Kind      report.OwnerKind `yaml:"kind,omitempty"`
	Namespace string           `yaml:"namespace,omitempty"`
	Name      string           `yaml:"name,omitempty"`
	Container string           `yaml:"container,omitempty"`
	Workload  string           `yaml:"workload,omitempty"`
	Unit      string           `yaml:"unit,omitempty"`
	Process   string           `yaml:"process,omitempty"`
	PID       int32            `yaml:"pid,omitempty"`
}

// Reason returns the reason of the first entry that accepts the finding, or "".
func (l List) Reason(f *report.Finding, nodeLabels map[string]string) string {
	for i := range l {
		if l[i].accepts(f, nodeLabels) {
			return l[i].Reason
		}
	}
	return ""
}

func (e *Entry) accepts(f *report.Finding, nodeLabels map[string]string) bool {
	for key, value := range e.NodeSelector {
		if actual, ok := nodeLabels[key]; !ok || actual != value {
			return false
		}
	}
	return (slices.Contains(e.Kinds, f.Kind) || len(e.Kinds) == 0 && f.Kind == report.UndeclaredBind) &&
		is(e.Protocol, f.Protocol) &&
		(len(e.Ports) == 0 || slices.ContainsFunc(e.Ports, func(p Ports) bool { return port.Range(p).Contains(f.Port) })) &&
		(e.Owner.matches(f.Subject) || slices.ContainsFunc(f.Holders, e.Owner.matches))
}

func (o Owner) matches(who report.Owner) bool {
	return is(o.Kind, who.Kind) && is(o.Namespace, who.Namespace) && is(o.Name, who.Name) && is(o.Container, who.Container) &&
		is(o.Workload, who.Workload) && is(o.Unit, who.Unit) && is(o.Process, who.Process) && is(o.PID, who.PID)
}

// is reports whether a field is either not given, or equal.
func is[T comparable](given, actual T) bool { return cmp.Or(given, actual) == actual }

// For returns entries that accept the open warnings and criticals, naming each owner in a way that
// outlasts its restarts.
func For(findings []*report.Finding) List {
	type group struct {
		kind     report.Kind
		owner    Owner
		protocol port.Protocol
	}
	list, places := List{}, map[group]int{}
	for _, f := range findings {
		if f.Resolved() || f.Severity == report.Info {
			continue
		}
		key := group{f.Kind, lasting(f.Subject), f.Protocol}
		at, seen := places[key]
		if !seen {
			at, places[key] = len(list), len(list)
			list = append(list, Entry{
				Reason: "accepted for " + f.Subject.Stable(), Kinds: []report.Kind{f.Kind}, Owner: key.owner, Protocol: f.Protocol,
			})
		}
		if ports := Ports(port.One(f.Port)); !slices.Contains(list[at].Ports, ports) {
			list[at].Ports = append(list[at].Ports, ports)
		}
	}
	return list
}

func lasting(who report.Owner) Owner {
	switch {
	case who.Workload != "":
		return Owner{Namespace: who.Namespace, Workload: who.Workload}
	case who.Kind == report.OwnerUnit:
		return Owner{Unit: who.Unit}
	case who.Namespace == "" && who.Process != "":
		return Owner{Kind: who.Kind, Process: who.Process}
	default:
		return Owner{Kind: who.Kind, Namespace: who.Namespace, Name: who.Name}
	}
}
