package explain

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

// maxExplained bounds the workloads that are explained for one message.
const maxExplained = 3

var meanings = map[report.Cause]report.Reason{
	report.CauseScheduling: wording.MeansClaimed, report.CauseTaint: wording.MeansTainted,
	report.CauseSelector: wording.MeansUnselected, report.CauseOther: wording.MeansOther,
}

// whyMessage explains a scheduler's message through the pods that have it.
func (s selection) whyMessage(q query.Why) outcome {
	var o outcome
	switch pods := s.podsWithMessage(q); {
	case len(pods) > 0:
		o = s.whyTheyDoNotRun(pods)
	case q.Scheduling.Has(report.CauseScheduling):
		o = because(report.Unknown, wording.NamesNoPort, nil, wording.AskAboutWorkload)
	default:
		o = because(report.NotPorts, wording.BlamesNoPort, nil)
	}
	o.noteMeanings(q.Scheduling)
	return o
}

// noteMeanings says what each part of a scheduler's message means.
func (o *outcome) noteMeanings(message *query.Scheduling) {
	for _, part := range message.Parts {
		note := wording.Means
		if part.Nodes > 0 {
			note = wording.MeansOnNodes.Count(part.Nodes)
		}
		o.addNote(note.Named(part.Text).With(meanings[part.Cause]))
	}
}

func (s selection) whyTheyDoNotRun(pods []*object.Pod) outcome {
	var owners []report.Owner
	var outcomes []outcome
	for i, pod := range pods {
		owners = append(owners, ledger.PodOwner(pod, ""))
		if i < maxExplained {
			o := s.whyPod(pod)
			o.summary = wording.WhyItDoesNotRun.With(o.summary).Of(owners[i])
			outcomes = append(outcomes, o)
		}
	}
	o := merge(outcomes)
	if len(pods) > 1 {
		o.addNote(wording.OthersHaveMessage.Of(owners...))
	}
	return o
}

// podsWithMessage returns one pod of each workload that has the very message, or else one like it.
func (s selection) podsWithMessage(q query.Why) []*object.Pod {
	var exact, alike []*object.Pod
	matches := map[string]*query.Scheduling{}
	for pod := range s.Objects.Pods() {
		if pod.Stuck == nil || pod.Terminating() || q.Namespace != "" && pod.Namespace != q.Namespace {
			continue
		}
		message, seen := matches[pod.Stuck.Message]
		if !seen {
			if parsed, ok := query.ParseScheduling(pod.Stuck.Message); ok && parsed.Same(q.Scheduling) {
				message = parsed
			}
			matches[pod.Stuck.Message] = message
		}
		if message != nil && message.Total == q.Scheduling.Total && slices.Equal(message.Parts, q.Scheduling.Parts) {
			exact = append(exact, pod)
		} else if message != nil {
			alike = append(alike, pod)
		}
	}
	if len(exact) == 0 {
		exact = alike
	}
	seen := map[object.Ref]bool{}
	return slices.DeleteFunc(exact, func(pod *object.Pod) bool {
		repeated := seen[pod.Group()]
		seen[pod.Group()] = true
		return repeated
	})
}
