package server

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/query"
)

var web = object.Ref{Kind: object.KindDeployment, Namespace: "default", Name: "web"}

// rollout is a Deployment with a replica on each of three nodes, whose old pods have just become ready.
type rollout struct{ *scene }

func runRollout(t *testing.T, script func(*testing.T, rollout)) {
	runScene(t, func(t *testing.T, s *scene) {
		r := rollout{s}
		for _, node := range []string{"a", "b", "c"} {
			s.SetNode(&object.Node{Name: node})
			r.set("old-"+node, node, ready)
		}
		script(t, r)
	})
}

func ready(pod *object.Pod) { pod.Ready = true }

func starting(pod *object.Pod) { pod.Containers[0].Ready = false }

func terminating(pod *object.Pod) { pod.Deadline = time.Now().Add(2 * time.Minute) }

// set makes a pod take a step. Its name begins with its revision.
func (r rollout) set(name, node string, edits ...func(*object.Pod)) {
	pod := hostPod(name, node, 80)
	pod.Workload = web
	pod.Revision, _, _ = strings.Cut(name, "-")
	if node != "" {
		pod.Advanced = time.Now()
	}
	for _, edit := range edits {
		edit(pod)
	}
	r.SetPod(pod)
}

func (r rollout) remove(name string) {
	r.Delete(object.Ref{Kind: object.KindPod, Namespace: "default", Name: name})
}

// quiet lets time pass, and wants no warning in it, and the same advice from why.
func (r rollout) quiet(duration time.Duration, advice string) {
	r.t.Helper()
	r.wait(duration)
	if found := r.drift(query.Drift{SinceSeconds: 3600}).Findings; len(found) > 0 {
		r.t.Fatalf("got a %s: %s", found[0].Severity, found[0].Summary)
	}
	if fixes := must(r.Why(r.t.Context(), query.Why{Object: web})).Fixes; !strings.Contains(strings.Join(fixes, " "), advice) {
		r.t.Fatalf("no %q among the fixes %q", advice, fixes)
	}
}

func (r rollout) critical(within time.Duration) {
	r.t.Helper()
	r.wait(within)
	if found := r.drift(query.Drift{}).Findings; len(found) == 0 || found[0].Severity != "critical" {
		r.t.Fatalf("nothing is critical after %s", within)
	}
}

func TestSlowRolloutIsQuietToItsEnd(t *testing.T) {
	runRollout(t, func(_ *testing.T, r rollout) {
		r.set("new-a", "")
		for i, node := range []string{"a", "b", "c"} {
			r.set("old-"+node, node, terminating)
			r.quiet(2*time.Minute, "Wait")
			r.remove("old-" + node)
			r.set("new-"+node, node, starting)
			if i == 2 {
				break
			}
			r.set("new-"+string(node[0]+1), "")
			r.quiet(9*time.Minute, "rollout is making progress")
			// minReadySeconds passes before the next old pod goes.
			r.set("new-"+node, node, ready)
			r.quiet(5*time.Minute, "rollout is making progress")
		}
		r.quiet(time.Hour, "")
	})
}

func TestStuckRolloutIsCritical(t *testing.T) {
	began := func(r rollout, edits ...func(*object.Pod)) {
		r.remove("old-a")
		r.set("new-a", "a", append(edits, starting)...)
		r.set("new-b", "")
	}
	for name, script := range map[string]func(*testing.T, rollout){
		"maxUnavailable is 0": func(_ *testing.T, r rollout) {
			r.set("new-a", "")
			r.critical(grace + soon)
		},
		"the new pod crashes": func(_ *testing.T, r rollout) {
			began(r, func(pod *object.Pod) { pod.Containers = crashing("", "a", 80).Containers })
			r.critical(grace + soon)
		},
		"its image is missing": func(_ *testing.T, r rollout) {
			began(r, func(pod *object.Pod) { pod.Containers[0] = object.Container{Reason: "ImagePullBackOff"} })
			r.critical(grace + soon)
		},
		"it never gets ready": func(_ *testing.T, r rollout) {
			began(r)
			r.quiet(object.DefaultProgressDeadline-soon, "making progress")
			r.critical(resync + grace + 2*soon)
			if fix := r.drift(query.Drift{}).Findings[0].Fix; !strings.Contains(fix, "waits for pod default/new-a") {
				r.t.Errorf("the fix is %q", fix)
			}
		},
		"the Deployment gives it longer": func(_ *testing.T, r rollout) {
			r.SetRollout(web, object.Rollout{Deadline: time.Hour})
			began(r)
			r.quiet(time.Hour-soon, "making progress")
			r.critical(resync + grace + 2*soon)
		},
		"it is paused": func(_ *testing.T, r rollout) {
			r.SetRollout(web, object.Rollout{Paused: true})
			began(r)
			r.quiet(object.DefaultProgressDeadline-soon, "kubectl rollout resume -n default Deployment/web")
			r.critical(resync + grace + 2*soon)
		},
		"an old pod outstays its deadline": func(_ *testing.T, r rollout) {
			r.set("old-a", "a", terminating)
			r.set("new-a", "")
			r.quiet(2*time.Minute, "Wait")
			r.critical(15*time.Second + resync + grace + soon)
		},
		"there are more replicas than nodes": func(_ *testing.T, r rollout) {
			r.set("old-d", "")
			r.critical(grace + soon)
		},
	} {
		t.Run(name, func(t *testing.T) { runRollout(t, script) })
	}
}

func TestReplicaThatWaitsForItsNodeIsQuiet(t *testing.T) {
	for name, away := range map[string]*object.Node{
		"drained":     {Name: "a", Cordoned: true},
		"unreachable": {Name: "a", Taints: []corev1.Taint{{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}}},
	} {
		t.Run(name, func(t *testing.T) {
			runRollout(t, func(_ *testing.T, r rollout) {
				r.SetNode(away)
				r.set("old-a", "a", terminating)
				r.set("old-d", "")
				r.quiet(time.Hour, "Wait for a, which is cordoned or unwell")
				r.set("old-e", "")
				r.critical(grace + soon)
			})
		})
	}
}

func TestDeletedReplicaIsQuietOnEveryNode(t *testing.T) {
	runRollout(t, func(_ *testing.T, r rollout) {
		r.set("old-a", "a", terminating)
		r.set("old-d", "")
		r.quiet(2*time.Minute, "comes free on another node")
	})
}

func TestOverlappingRunsOfACronJob(t *testing.T) {
	runScene(t, func(t *testing.T, s *scene) {
		for name, node := range map[string]string{"earlier": "a", "later": ""} {
			pod := hostPod(name, node, 80)
			pod.Workload, pod.Job, pod.Created = object.Ref{Kind: object.KindCronJob, Namespace: "default", Name: "backup"}, name, time.Now()
			s.SetPod(pod)
		}
		s.wait(object.DefaultProgressDeadline - soon)
		s.wantOpen()
		s.wait(resync + grace + 2*soon)
		if found := s.drift(query.Drift{}).Findings; len(found) != 1 || !strings.Contains(found[0].Fix, "concurrencyPolicy: Forbid") {
			t.Errorf("got %+v", found)
		}
	})
}
