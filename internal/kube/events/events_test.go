package events

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/portdrift/portdrift/internal/kube/kubetest"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

type eventServer struct {
	kubetest.Guarded
	events map[string]*corev1.Event
	// created is in order of creation.
	created []*corev1.Event
	// failures is how many more requests fail.
	failures int
}

func (s *eventServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Lock()
	defer s.Unlock()
	s.failures--
	if s.failures >= 0 {
		kubetest.Refuse(w, http.StatusInternalServerError, metav1.StatusReasonInternalError)
	} else if r.Method == http.MethodPost {
		event := kubetest.Decode[*corev1.Event](r)
		if s.events[event.Name] != nil {
			kubetest.Refuse(w, http.StatusConflict, metav1.StatusReasonAlreadyExists)
			return
		}
		s.events[event.Name], s.created = event, append(s.created, event)
		kubetest.Reply(w, event)
	} else if event := s.events[path.Base(r.URL.Path)]; event != nil {
		kubetest.Must(0, json.NewDecoder(r.Body).Decode(event))
		kubetest.Reply(w, event)
	} else {
		kubetest.Refuse(w, http.StatusNotFound, metav1.StatusReasonNotFound)
	}
}

func (s *eventServer) start(t *testing.T, refresh time.Duration, findings ...*report.Finding) (events *Recorder, stop func()) {
	events = NewRecorder(kubetest.Serve(t, s), func(pod object.Ref) string { return strings.TrimPrefix(pod.Name, "gone") })
	events.limiter = rate.NewLimiter(rate.Inf, 0)
	events.timing = timing{debounce: time.Millisecond, minInterval: time.Millisecond, refresh: refresh}
	for _, finding := range findings {
		events.Record(report.Change{Kind: report.Opened, Finding: finding})
	}
	time.Sleep(events.timing.debounce)
	return events, kubetest.Background(t, events.Run)
}

var dnsmasq = report.Owner{Kind: report.OwnerUnit, Name: "dnsmasq.service"}

func podOwner(namespace, name string) report.Owner {
	return report.Owner{Kind: report.OwnerPod, Namespace: namespace, Name: name, Workload: "Deployment/" + name[:3]}
}

func finding(kind report.Kind, severity report.Severity, number uint16, subject report.Owner, holders ...report.Owner) *report.Finding {
	return &report.Finding{
		ID: fmt.Sprint(kind, number), Kind: kind, Severity: severity, Node: "node1", Protocol: port.TCP, Port: number, Subject: subject, Holders: holders,
	}
}

func TestEventsGoWorstFirstToThePodOrTheNode(t *testing.T) {
	s := &eventServer{events: map[string]*corev1.Event{}}
	s.start(t, time.Hour,
		finding(report.UndeclaredBind, report.Info, 22, dnsmasq),
		finding(report.UnboundClaim, report.Warning, 67, podOwner("apps", "gone")),
		finding(report.BindConflict, report.Critical, 53, podOwner("apps", "dns-1"), dnsmasq))
	s.Await(t, "two Events", func() bool { return len(s.created) == 2 })
	for i, want := range []string{
		"apps Pod/dns-1 BindConflict: pod apps/dns-1 cannot bind 53/TCP on node1: it is held by dnsmasq.service.",
		"default Node/node1 UnboundClaim: a pod declares 67/TCP on node1 and has no socket on it.",
	} {
		e := s.created[i]
		if got := fmt.Sprintf("%s %s/%s %s: %s", e.Namespace, e.InvolvedObject.Kind, e.InvolvedObject.UID, e.Reason, e.Message); !strings.HasPrefix(got, want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestOneEventForAWorkloadAcrossPodsPortsAndRestarts(t *testing.T) {
	s := &eventServer{events: map[string]*corev1.Event{}, failures: 2}
	conflict := func(number uint16, pod string) *report.Finding {
		return finding(report.SchedulingConflict, report.Critical, number, podOwner("apps", pod), podOwner("apps", "old-1"))
	}
	only := func(pod, text string) func() bool {
		return func() bool {
			return len(s.created) == 1 && s.created[0].InvolvedObject.Name == pod && strings.Contains(s.created[0].Message, text)
		}
	}
	events, stop := s.start(t, time.Hour, conflict(80, "web-0"), conflict(443, "web-0"))
	s.Await(t, "one Event for two ports", only("web-0", "80/TCP and 443/TCP, claimed by pod apps/old-1."))
	events.Record(report.Change{Kind: report.Resolved, Finding: conflict(443, "web-0")})
	for i := range 47 {
		events.Record(report.Change{Kind: report.Changed, Finding: conflict(80, fmt.Sprint("web-", i+1))})
	}
	s.Await(t, "the Event to follow the pods", only("web-47", "it wants 80/TCP,"))
	stop()
	s.start(t, time.Hour, conflict(80, "web-48"))
	s.Await(t, "the same Event after a restart", only("web-48", "80/TCP"))
}

func TestEventsAreRefreshedUntilResolved(t *testing.T) {
	s := &eventServer{events: map[string]*corev1.Event{}}
	open := finding(report.UndeclaredBind, report.Warning, 53, dnsmasq)
	events, _ := s.start(t, 10*time.Millisecond, open)
	s.Await(t, "refreshes", func() bool { return len(s.created) == 1 && s.created[0].Count >= 3 })
	s.With(func() { clear(s.events) })
	s.Await(t, "an expired Event to be made again", func() bool { return len(s.created) == 2 })
	events.Record(report.Change{Kind: report.Resolved, Finding: open})
	events.mu.Lock()
	defer events.mu.Unlock()
	if len(events.groups)+len(events.groupOf) > 0 {
		t.Error("a resolved finding is still remembered")
	}
}

func TestEventsNameNothingOfAnotherNamespace(t *testing.T) {
	balancer := podOwner("apps", "svclb")
	balancer.Service = "secret/secret"
	outsiders := []report.Owner{podOwner("secret", "secret"), {Kind: report.OwnerService, Namespace: "secret", Name: "secret"}, balancer}
	for _, kind := range report.Kinds() {
		for _, outsider := range outsiders {
			for _, f := range []*report.Finding{
				finding(kind, report.Critical, 80, podOwner("apps", "web"), dnsmasq, outsider), finding(kind, report.Critical, 80, outsider, dnsmasq),
			} {
				f.Summary, f.Fix = "secret", "delete secret"
				for _, namespace := range []string{"apps", ""} {
					message := eventMessage([]*report.Finding{f}, namespace)
					if strings.Contains(message, "secret") || strings.Contains(message, "%!") || !strings.Contains(message, "80/TCP") {
						t.Errorf("%s for %q: %s", kind, namespace, message)
					}
				}
			}
		}
	}
}

func TestAnEventIsOneBoundedLine(t *testing.T) {
	f := finding(report.BindConflict, report.Critical, 53, podOwner("apps", "dns"), report.Owner{Kind: report.OwnerProcess, Name: "a\x1b[2J\nb"})
	f.Fix = strings.Repeat("é", maxMessage)
	message := eventMessage([]*report.Finding{f}, "apps")
	if len(message) > maxMessage || !strings.Contains(message, "process a?[2J b. Fix: éé") || !strings.HasSuffix(message, "é...") {
		t.Errorf("got %q", message)
	}
}
