package cli

import (
	"errors"
	"testing"

	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

func TestOnlyGapsThatBearOnACheckNeedForgiving(t *testing.T) {
	unknownOnA := func(codes ...report.Code) report.Answer {
		return report.Answer{Verdict: report.VerdictFree, Nodes: []report.NodeVerdict{
			{Node: "a", Verdict: report.Unknown, Codes: codes}, {Node: "b", Verdict: report.NotPorts},
		}}
	}
	forwards := report.Gap{Node: "a", Source: port.SourceForwards}
	for name, test := range map[string]struct {
		answer report.Answer
		gaps   []report.Gap
		// needs is the least that --allow-gaps must list.
		needs string
	}{
		"its node":          {unknownOnA(), []report.Gap{forwards}, "forwards"},
		"another node":      {unknownOnA(), []report.Gap{forwards, {Node: "b", Source: port.SourceAgent}}, "forwards"},
		"every node":        {unknownOnA(), []report.Gap{forwards, {Source: port.SourceClaims}}, "forwards,claims"},
		"a minor gap":       {unknownOnA(), []report.Gap{forwards, {Source: port.SourceClaims, Minor: true}}, "forwards"},
		"other sources":     {unknownOnA(), []report.Gap{forwards, {Node: "a", Source: port.SourceBinds}, {Node: "a", Source: port.SourceOwners}}, "forwards"},
		"a node's labels":   {unknownOnA(wording.LabelsUnseen.Code), []report.Gap{forwards}, "forwards,claims"},
		"a socket's family": {unknownOnA(wording.StackUnseen.Code), nil, "sockets"},
		"too few nodes":     {report.Answer{Verdict: report.Unknown}, nil, "claims"},
	} {
		gaps := checkGaps(report.Check{Results: []report.Result{{Answer: test.answer}}, Coverage: report.Coverage{Gaps: test.gaps}})
		var o options
		if err := errors.Join(o.allowGaps.Set(test.needs), o.gapExit(gaps)); err != nil {
			t.Errorf("%s, with %s: %v", name, test.needs, err)
		}
		o.allowGaps.sources[len(o.allowGaps.sources)-1] = report.SourceHistory
		if err := o.gapExit(gaps); !errors.Is(err, exitGap) {
			t.Errorf("%s, with %v: got %v, want exit code 3", name, o.allowGaps.sources, err)
		}
	}
}
