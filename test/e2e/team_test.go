//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/portdrift/portdrift/internal/model/report"
)

// member gives a new account a built-in role in the scenario's namespace, and runs the command with its token.
func (s *scenario) member(role string) func(args ...string) call {
	s.apply(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: role}}, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.namespace, Name: role}},
	})
	token, cache := kubectl(s.t, "create", "token", role, "-n", s.namespace), s.t.TempDir()
	return func(args ...string) call {
		return call{args: append(args, "-n", s.namespace, "--token="+token), wrapper: []string{"env", "XDG_CACHE_HOME=" + cache}}
	}
}

func TestATeamMemberLearnsWhyTheirPodFails(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "team-bind", 9061)
	viewer := s.member("view")
	s.startDaemon(node1, "squatter", anyIPv4(9061))
	s.apply(hostNetworkApp("web", node1, 9061).daemonSet())
	pod := "pod/" + s.awaitCrash("web", node1, addressInUse).Name
	s.awaitEvents()
	for _, object := range []string{pod, "ds/web"} {
		got := s.expectWhyCall(blocked(node1, report.CauseBind, "squatter.service", `Event of \d+s ago`, "9061"), viewer("why", object))
		if len(got.Fixes) == 0 {
			t.Errorf("%s has no fix: %+v", object, got)
		}
	}
	output, err := viewer("why", pod).text(exitOK)
	s.noError(errors.Join(err, mentions(output, "Not seen", `Role\s+portdrift-query`, "--aggregator-namespace")))

	for question, want := range map[string]string{"drift": "why pod/NAME.*Role portdrift-query", "why 9061": "why pod/NAME", "why pod/absent": "no Pod/absent"} {
		_, code, err := viewer(strings.Fields(question)...).run()
		if code != exitNoReply {
			t.Fatalf("%s: exit %d, %v", question, code, err)
		}
		s.noError(mentions(err.Error(), want))
	}

	lab(t, "stop-unit", node1, "squatter")
	s.units = nil
	eventually(t, "the Event to count no more", func() error {
		got, err := askFor[report.Why](viewer("why", pod), exitOK)
		return errors.Join(err, answer{verdict: report.Unknown, patterns: []string{"Resolved .* ago"}}.compare(got.Answer))
	})
}

func TestATeamMemberLearnsWhyTheirPodWaits(t *testing.T) {
	t.Parallel()
	s, others := newScenario(t, "team-pending", 9062, 9063), newScenario(t, "team-rivals")
	editor := s.member("edit")
	others.apply(hostPortApp("rival", node1, 9062).pod())
	s.apply(hostPortApp("ours", node1, 9063).pod())
	others.awaitRunning("rival", node1)
	s.awaitRunning("ours", node1)
	s.apply(hostPortApp("first", node1, 9062).deployment(), hostPortApp("second", node1, 9063).pod())
	s.awaitUnschedulable("first", noFreePorts)
	s.awaitUnschedulable("second", noFreePorts)

	s.expectWhyCall(blocked(node1, report.CauseScheduling, s.qualify("Pod/ours")), editor("why", "pod/second"))
	byEvent := answer{verdict: report.Blocked, patterns: []string{`^Blocked, says portdrift's Event[^\n]*9062[^\n]*in another namespace`, "portdrift-query"}}
	s.expectWhyCall(byEvent, editor("why", "deploy/first"))
	if events := kubectl(t, "get", "events", "-n", s.namespace, "-o", "json"); strings.Contains(events, "rival") {
		t.Errorf("an Event names another namespace or its pod:\n%s", events)
	}
}
