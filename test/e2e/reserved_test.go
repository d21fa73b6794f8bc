//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/analysis/expected"
	"github.com/portdrift/portdrift/internal/analysis/reserved"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

const placeholderLabels = "app.kubernetes.io/name=portdrift,app.kubernetes.io/component=reserved"

func TestReservationKeepsPodsOffADaemonsPort(t *testing.T) {
	t.Parallel()
	const held, first, taken, apart = 8560, 8570, 8571, 8575
	s := newScenario(t, "reserved", held, first, taken, apart)
	s.startDaemon(node1, "ledgerd", anyIPv4(held))
	api := hostNetworkApp("api", "", held).deployment()
	api.Spec.Template.Spec.Affinity = preferring(node1)
	s.apply(api, hostPortApp("squatter", node2, taken).deployment())
	s.awaitCrash("api", node1, addressInUse)
	s.awaitRunning("squatter", node2)
	crash := confirmedConflict(node1, held, s.qualify("Deployment/api"), "ledgerd.service")
	commands := quotedCommand.FindAllStringSubmatch(s.awaitFindings(crash)[0].Fix, -1)
	printEntries, deletePod := commands[len(commands)-2][1], commands[len(commands)-1][1]

	ownRelease(t)
	list := append(s.printedReservations(printEntries), reserved.Entry{
		Reason: "media", NodeSelector: map[string]string{corev1.LabelHostname: node2},
		Ports: expected.Ports{{Range: port.Range{From: first, To: taken}}, {Range: port.One(apart)}},
	})
	// Pending placeholders fail an upgrade that waits. Helm then forgets them, and the next one has to retire them.
	if err := installReserved(t, list, "--wait", "--timeout=3s"); err == nil {
		t.Fatal("the upgrade did not wait for the placeholders")
	}
	s.awaitFindings(crash,
		finding{kind: drift.SchedulingConflict, severity: report.Warning, node: node1, port: held, patterns: []string{deletePod}},
		finding{
			kind: drift.SchedulingConflict, severity: report.Warning, node: node2, port: taken, holders: []string{s.qualify("Deployment/squatter")},
			patterns: []string{"TCP 8570-8571 are not reserved on node2", "take 8571/TCP out of the chart value"},
		})
	run(t, "sh", "-ec", deletePod)
	s.awaitRunning("api", node2)

	s.apply(hostNetworkApp("late", node1, held).pod())
	s.awaitUnschedulable("late", noFreePorts)
	const reason = `8560/TCP is reserved: host daemon ledgerd.service \(ledgerd.service holds`
	keptOut := answer{verdict: report.Blocked, byNode: map[string]nodeAnswer{node1: {verdict: report.Blocked, cause: report.CauseScheduling}}}
	keptOut.patterns = []string{reason}
	s.expectWhyObject(keptOut, "pod/late")
	eventually(t, "an Event with the reason", func() error {
		events, err := s.events()
		return errors.Join(err, mentions(fmt.Sprint(events), reason))
	})

	// The entries in force are printed again. A new reason replaces a placeholder, and must not let the Pending pod in.
	if again := s.printedReservations(printEntries); fmt.Sprint(again) != fmt.Sprint(list) {
		t.Errorf("printed %v, want the entries in force: %v", again, list)
	}
	list[0].Reason, list[1].Ports[0].To = `the "books", {{ .Values }}`, first
	must(t, installReserved(t, list))
	keptOut.patterns = []string{`is reserved: the "books", {{ .Values }} \(ledgerd`}
	s.expectWhyObject(keptOut, "pod/late")
	kubectl(t, "delete", "pod", "-n", s.namespace, "late")
	s.awaitFindings(finding{kind: drift.UndeclaredBind, severity: report.Info, node: node1, port: held, subject: "ledgerd.service"})

	lab(t, "stop-unit", node1, "ledgerd")
	s.expectWhy(answer{verdict: report.VerdictFree, patterns: []string{"is reserved"}}, fmt.Sprint(held), "--node", node1)
	keptOut.patterns = []string{`is reserved: the "books"`}
	s.expectCheck(keptOut, hostPortApp("next", node1, held).daemonSet())
	dump := kubectl(t, "get", "nodes,pods", "-A", "-o", "json")
	for _, c := range []call{
		portdrift("free", "8560", "--node", node1), portdrift("free", "8570", "--node", node2), portdrift("free", "8575", "--node", node2),
		{args: []string{"free", "8560", "--node", node1, "--from", "-", "--allow-gaps"}, input: dump},
	} {
		if got, _, err := ask[report.Free](c); err != nil || len(got.Ports) > 0 {
			t.Errorf("%s: got %v and %v, want no port", c, got.Ports, err)
		}
	}
	s.noError(s.hasFindings(nil))

	must(t, installChart())
	kubectl(t, "wait", "--for=delete", "pods", "-n", releaseNamespace, "-l", placeholderLabels, "--timeout", waitTimeout.String())
}

func preferring(node string) *corev1.Affinity {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
	}}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: term}},
	}}
}

// printedReservations runs a fix's command, and keeps the entries for the scenario's ports: the rest are for other tests' daemons.
func (s *scenario) printedReservations(command string) reserved.List {
	s.t.Helper()
	printed, err := portdrift(strings.Fields(command)[1:]...).text(exitOK)
	must(s.t, err)
	list, err := reserved.Parse(printed)
	must(s.t, err)
	return slices.DeleteFunc(list, func(e reserved.Entry) bool { return !slices.Contains(s.ports, e.Ports[0].From) })
}

func installReserved(t *testing.T, list reserved.List, flags ...string) error {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "reserved.yaml"))
	must(t, err)
	must(t, errors.Join(list.Write(file), file.Close()))
	return installChart(append(flags, "--values", file.Name())...)
}
