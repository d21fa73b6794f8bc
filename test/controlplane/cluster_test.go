//go:build e2e

package controlplane

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/analysis/drift"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/kube"
	"github.com/portdrift/portdrift/internal/kube/auth"
	"github.com/portdrift/portdrift/internal/kube/events"
	"github.com/portdrift/portdrift/internal/kube/tunnel"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// The aggregator's side runs with the rights that the chart gives it, and no more.
func TestCluster(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	p.Kubectl(t, "", "apply", "--validate=false", "-f", "../../deploy/install.yaml")
	p.Kubectl(t, "", "apply", "--validate=false", "-f", "testdata/cluster.yaml")
	client := p.clientAs(t, "portdrift-aggregator")
	for _, test := range []struct {
		name string
		run  func(*testing.T, *kube.Client)
	}{
		{"Workload", p.testWorkload}, {"Review", p.testReview}, {"Authority", p.testAuthority},
		{"Events", p.testEvents}, {"Tunnel", p.testTunnel}, {"Watch", p.testWatch},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, client) })
	}
}

// background runs a function until the returned one is called or the test ends.
func background(t *testing.T, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func (p *admin) testWorkload(t *testing.T, _ *kube.Client) {
	client := must(kube.Connect(p.Config))
	for _, kind := range []object.Kind{object.KindDeployment, object.KindCronJob, object.KindPod} {
		w, err := client.Workload(t.Context(), object.Ref{Kind: kind, Namespace: "default", Name: "web"})
		check(t, err)
		if len(w.Claims) != 1 || w.Claims[0].Key != (port.Key{Protocol: port.TCP, Port: 80}) || w.Ref.Kind != kind {
			t.Errorf("%s: got %+v, want a claim on 80/TCP", kind, w)
		}
	}
	_, err := client.Workload(t.Context(), object.Ref{Kind: object.KindDaemonSet, Namespace: "default", Name: "web"})
	if !errors.Is(err, kube.ErrNotFound) {
		t.Errorf("got %v, want ErrNotFound", err)
	}
}

func (p *admin) testReview(t *testing.T, client *kube.Client) {
	token := func(args string) string {
		return p.Kubectl(t, "", strings.Fields("-n portdrift create token "+args)...)
	}
	const bound = " --bound-object-kind Pod --bound-object-name "
	reviewer := auth.NewReviewer(client, "portdrift", "portdrift-agent")
	good := token("portdrift-agent --audience portdrift" + bound + "agent")
	var group sync.WaitGroup
	for range 5000 {
		group.Go(func() {
			if node, err := reviewer.Review(t.Context(), good); node != "node1" {
				t.Errorf("got %q, %v, want node1", node, err)
			}
		})
	}
	group.Wait()
	for name, bad := range map[string]string{
		"the API server's audience": token("portdrift-agent" + bound + "agent"),
		"bound to no pod":           token("portdrift-agent --audience portdrift"),
		"another account":           token("portdrift-aggregator --audience portdrift" + bound + "aggregator"),
		"not a token":               "text",
	} {
		var refusal interface{ Refused() bool }
		if _, err := reviewer.Review(t.Context(), bad); !errors.As(err, &refusal) {
			t.Errorf("%s: got %v, want a refusal", name, err)
		}
	}
}

func (p *admin) testAuthority(t *testing.T, client *kube.Client) {
	secret := p.Kubectl(t, "", "-n", "portdrift", "get", "secrets", "-o", "jsonpath={.items[0].metadata.name}")
	const configMap, serverName = "portdrift-ca", "portdrift-aggregator"
	// Two aggregators overlap in a rollout, and must end up with one CA.
	pair := []*auth.Authority{
		auth.NewAuthority(client, "portdrift", secret, configMap, serverName),
		auth.NewAuthority(client, "portdrift", secret, configMap, serverName),
	}
	var starting sync.WaitGroup
	for _, authority := range pair {
		starting.Go(func() {
			if err := authority.Ensure(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(p.Kubectl(t, "", "-n", "portdrift", "get", "configmap", configMap, "-o", `jsonpath={.data.ca\.crt}`)))
	p.Kubectl(t, "", "-n", "portdrift", "patch", "secret", secret, "--type=merge", "-p", `{"data": null}`)
	check(t, pair[0].Ensure(t.Context()))
	restarted := auth.NewAuthority(client, "portdrift", secret, configMap, serverName)
	check(t, restarted.Ensure(t.Context()))
	for _, authority := range append(pair, restarted) {
		_, err := must(authority.GetCertificate(nil)).Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: serverName})
		check(t, err)
	}
}

func (p *admin) testEvents(t *testing.T, client *kube.Client) {
	set, _, err := client.List(t.Context())
	check(t, err)
	store := object.NewStore(set)
	start := func(findings ...*report.Finding) (stop func()) {
		recorder := events.NewRecorder(client, func(ref object.Ref) string { return cmp.Or(store.Pod(ref).StaticUID, store.Pod(ref).UID) })
		for _, finding := range findings {
			recorder.Record(report.Change{Kind: report.Opened, Finding: finding})
		}
		return background(t, recorder.Run)
	}
	described := func(name, want string) {
		t.Helper()
		eventually(t, fmt.Sprintf("%q under %s", want, name), func() bool { return strings.Contains(p.Kubectl(t, "", "describe", name), want) })
	}
	dnsmasq := report.Owner{Kind: report.OwnerUnit, Name: "dnsmasq.service"}
	finding := func(id string, kind report.Kind, subject report.Owner) *report.Finding {
		return &report.Finding{
			ID: id, Kind: kind, Severity: report.Critical, Node: "node1", Protocol: port.TCP, Port: 53, Subject: subject, Holders: []report.Owner{dnsmasq},
			Reasons: &report.FindingReasons{Summary: wording.Claims.Of(dnsmasq).Ports(port.Key{Protocol: port.TCP, Port: 53})},
		}
	}
	pod := func(name string) report.Owner {
		return report.Owner{Kind: report.OwnerPod, Namespace: "default", Name: name}
	}
	stop := start(finding("a", drift.BindConflict, pod("web")), finding("b", drift.UndeclaredBind, dnsmasq))
	described("pod/web", "On node1, dnsmasq.service claims 53/TCP.")
	described("node/node1", "On node1, dnsmasq.service claims 53/TCP.")
	stop()

	// After a restart the same finding has another pod for its subject.
	start(finding("a", drift.BindConflict, pod("static-node1")))
	described("pod/static-node1", "On node1, dnsmasq.service claims 53/TCP.")
	var list corev1.EventList
	check(t, p.send(http.MethodGet, "/api/v1/events?fieldSelector=source=portdrift", nil, &list))
	if len(list.Items) != 2 {
		t.Errorf("got %d Events, want one for each of 2 findings", len(list.Items))
	}
}

func (p *admin) testTunnel(t *testing.T, _ *kube.Client) {
	user := p.clientAs(t, "user")
	if _, err := tunnel.Dialer(t.Context(), user, ""); err == nil || !strings.Contains(err.Error(), "Role portdrift-query in namespace portdrift") {
		t.Errorf("with no rights: got %v, want the Role named", err)
	}
	p.Kubectl(t, "", "-n", "portdrift", "create", "rolebinding", "user", "--role=portdrift-query", "--serviceaccount=portdrift:user")
	eventually(t, "ErrNoAggregator while the pod is Pending", func() bool {
		_, err := tunnel.Dialer(t.Context(), user, "")
		return errors.Is(err, tunnel.ErrNoAggregator)
	})
	ready := corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	check(t, p.send(http.MethodPatch, "/api/v1/namespaces/portdrift/pods/aggregator/status", map[string]corev1.PodStatus{"status": ready}, nil))
	eventually(t, "the ready pod to be found", func() bool {
		_, err := tunnel.Dialer(t.Context(), user, "")
		return err == nil
	})
}

// storeSink is a sink that can be asked what it holds.
type storeSink struct {
	sync.Mutex
	store    *object.Store
	stale    string
	scaledUp object.Ref
}

func (s *storeSink) locked(change func())                { s.Lock(); defer s.Unlock(); change() }
func (s *storeSink) SetNode(n *object.Node)              { s.locked(func() { s.store.SetNode(n) }) }
func (s *storeSink) SetPod(p *object.Pod)                { s.locked(func() { s.store.SetPod(p) }) }
func (s *storeSink) SetService(v *object.Service)        { s.locked(func() { s.store.SetService(v) }) }
func (s *storeSink) Delete(ref object.Ref)               { s.locked(func() { s.store.DeletePod(ref) }) }
func (s *storeSink) SetVersion(version string)           { s.locked(func() { s.store.Version = version }) }
func (s *storeSink) SetStale(reason string)              { s.locked(func() { s.stale = reason }) }
func (*storeSink) SetRollout(object.Ref, object.Rollout) {}
func (s *storeSink) NoteScaleUp(pod object.Ref)          { s.locked(func() { s.scaledUp = pod }) }

func (p *admin) testWatch(t *testing.T, client *kube.Client) {
	sink, synced := &storeSink{store: object.NewStore(object.Set{})}, false
	background(t, func(ctx context.Context) {
		client.Watch(ctx, sink, func() { sink.locked(func() { synced = true }) })
	})
	await := func(what string, holds func() bool) {
		t.Helper()
		eventually(t, what, func() (ok bool) { sink.locked(func() { ok = holds() }); return ok })
	}
	web := object.Ref{Kind: object.KindPod, Namespace: "default", Name: "web"}
	await("the first listing", func() bool {
		return synced && sink.store.Pod(web) != nil && sink.store.Node("node1") != nil && strings.HasPrefix(sink.store.Version, "v1.")
	})
	p.apply(t, `{"apiVersion": "v1", "kind": "Event", "metadata": {"name": "up"}, "reason": "TriggeredScaleUp",
		"involvedObject": {"kind": "Pod", "namespace": "default", "name": "web"}}`)
	await("the autoscaler's notice", func() bool { return sink.scaledUp == web })

	check(t, p.Server.Signal(syscall.SIGSTOP))
	await("the hung server to be noticed", func() bool { return strings.Contains(sink.stale, "did not answer") })
	check(t, p.Server.Signal(syscall.SIGCONT))
	check(t, p.send(http.MethodDelete, podsPath+"/web?gracePeriodSeconds=0", nil, nil))
	await("the sink to catch up", func() bool { return sink.stale == "" && sink.store.Pod(web) == nil })
}
