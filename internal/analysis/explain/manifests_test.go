package explain_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/portdrift/portdrift/internal/analysis/explain"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

// written is a workload whose pod has these fields, in YAML's flow style.
func written(t *testing.T, kind object.Kind, name, spec string) *object.Workload {
	t.Helper()
	in := object.NewAPI(kind)
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {name: %s, namespace: apps}, spec: {template: {spec: {%s}}}}", name, spec), in); err != nil {
		t.Fatal(err)
	}
	return object.FromWorkload(in)
}

func TestWhichProbesRevealAPort(t *testing.T) {
	for container, want := range map[string]string{
		"livenessProbe: {httpGet: {port: 7000}}":                                                          "7000",
		"readinessProbe: {tcpSocket: {port: 7000}}, startupProbe: {grpc: {port: 7001}}":                   "7001 7000",
		"livenessProbe: {httpGet: {port: 7000}}, readinessProbe: {httpGet: {port: 7000}}":                 "7000",
		"livenessProbe: {httpGet: {port: 7000, host: localhost}}":                                         "127.0.0.1 7000",
		"livenessProbe: {tcpSocket: {port: 7000, host: '::1'}}":                                           "::1 7000",
		"livenessProbe: {httpGet: {port: 7000, host: db.example}}":                                        "",
		"livenessProbe: {exec: {command: [sh]}}":                                                          "",
		"livenessProbe: {httpGet: {port: missing}}":                                                       "",
		"livenessProbe: {httpGet: {port: web}}, ports: [{name: web, containerPort: 80}]":                  "",
		"livenessProbe: {httpGet: {port: web, host: 127.0.0.1}}, ports: [{name: web, containerPort: 80}]": "127.0.0.1 80",
		"livenessProbe: {tcpSocket: {port: 53}}, ports: [{containerPort: 53, protocol: UDP}]":             "53",
	} {
		for spec, want := range map[string]string{
			"hostNetwork: true, containers: [{%s}]":                            want,
			"hostNetwork: true, initContainers: [{restartPolicy: Always, %s}]": want,
			"containers: [{%s}]": "",
		} {
			var got []string
			for _, p := range written(t, object.KindDaemonSet, "a", fmt.Sprintf(spec, container)).Probed {
				got = append(got, strings.TrimSpace(fmt.Sprintf("%s %d", p.HostIP, p.Port)))
			}
			if strings.Join(got, " ") != want {
				t.Errorf(spec+": got %q, want %q", container, got, want)
			}
		}
	}
}

func TestTwoContainersOnOnePort(t *testing.T) {
	two := func(a, b string) string {
		return fmt.Sprintf("containers: [{name: a, ports: [{containerPort: %s}]}, {name: b, ports: [{containerPort: %s}]}]", a, b)
	}
	const host, main = "hostNetwork: true, ", ", containers: [{name: b, ports: [{containerPort: 80}]}]"
	const sidecar = "initContainers: [{name: a, restartPolicy: Always, ports: [{containerPort: 80}]}]" + main
	for spec, blocked := range map[string]bool{
		two("80", "80"):                         true,
		host + two("80", "80"):                  true,
		sidecar:                                 true,
		host + sidecar:                          true,
		host + two("80", "80, hostIP: 0.0.0.0"): true,
		host + two("80, hostIP: 'fd00::1'", "80, hostIP: 'fd00:0::1'"): true,
		two("80, hostPort: 90", "81, hostPort: 90"):                    true,
		two("80, hostPort: 90", "81, hostPort: 90, hostIP: 0.0.0.0"):   true,

		two("80", "81"):                false,
		two("80", "80, protocol: UDP"): false,
		host + two("80, hostIP: 192.0.2.1", "80, hostIP: 127.0.0.1"):                                                    false,
		"initContainers: [{name: a, ports: [{containerPort: 80}]}]" + main:                                              false,
		"containers: [{name: a, ports: [{name: x, containerPort: 80}, {name: y, containerPort: 80}]}]":                  false,
		host + "containers: [{name: a, ports: [{containerPort: 80}]}, {name: b, livenessProbe: {httpGet: {port: 80}}}]": false,
	} {
		q := apply(written(t, object.KindDaemonSet, "pair", spec))
		for _, got := range []report.Result{
			checkAll(stage.New("n1").Selection(), q)[0], checkAll(stage.New().Selection(), q)[0], explain.CheckAlone(q, stage.Now).Results[0],
		} {
			if (got.Verdict == report.Blocked) != blocked || strings.Contains(got.Summary, "containers a and b") != blocked {
				t.Errorf("%s: %s", spec, got.Summary)
			}
		}
	}
}

func TestPlacementsWithNoCluster(t *testing.T) {
	const ds, deploy = object.KindDaemonSet, object.KindDeployment
	const blocked, risk, free = "blocked", "risk", "free"
	const linux, windows, gpu = "nodeSelector: {kubernetes.io/os: linux},", "nodeSelector: {kubernetes.io/os: windows},", "nodeSelector: {pool: gpu},"
	const tolerant = "tolerations: [{key: gpu, operator: Exists}],"
	wants := func(terms ...string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{" +
			strings.Join(terms, "}]}, {matchExpressions: [{") + "}]}]}}},"
	}
	for _, r := range []struct {
		kindA object.Kind
		a     string
		kindB object.Kind
		b     string
		want  string
	}{
		{ds, "", ds, "", blocked},
		{ds, linux, ds, "", blocked},
		{ds, gpu, ds, gpu, blocked},
		{ds, linux, ds, gpu, blocked},
		{ds, tolerant, ds, "", blocked},
		{ds, tolerant, ds, gpu + tolerant, blocked},
		{ds, wants("key: a, operator: DoesNotExist"), ds, wants("key: b, operator: NotIn, values: [x]"), blocked},
		{ds, linux, deploy, "", blocked},
		{deploy, "nodeName: n1,", deploy, "nodeSelector: {kubernetes.io/hostname: n1},", blocked},

		{ds, linux, ds, windows, free},
		{ds, "nodeSelector: {beta.kubernetes.io/os: linux},", ds, windows, free},
		{ds, gpu, ds, wants("key: pool, operator: NotIn, values: [gpu]"), free},
		{ds, gpu, ds, wants("key: pool, operator: DoesNotExist", "key: pool, operator: In, values: [web]"), free},
		{ds, wants("key: cores, operator: Gt, values: ['8']"), ds, wants("key: cores, operator: Lt, values: ['9']"), free},
		{deploy, "nodeName: n1,", deploy, "nodeName: n2,", free},

		{ds, gpu, ds, "nodeSelector: {zone: a},", risk},
		{ds, "", ds, gpu + tolerant, risk},
		{ds, wants("key: cores, operator: Gt, values: ['8']"), ds, wants("key: cores, operator: Lt, values: ['10']"), risk},
		{ds, wants("key: zone, operator: In, values: [a, b]"), ds, wants("key: zone, operator: In, values: [b, c]"), risk},
		{ds, gpu, deploy, "", risk},
		{deploy, "", deploy, "", risk},
	} {
		const exporter = "hostNetwork: true, containers: [{name: c, ports: [{containerPort: 9100}]}]"
		a, b := written(t, r.kindA, "a", r.a+exporter), written(t, r.kindB, "b", r.b+exporter)
		for _, q := range []query.Check{apply(a, b), apply(b, a)} {
			if got := worst(t, q); got != r.want {
				t.Errorf("%s {%s} and %s {%s}: got %s, want %s", r.kindA, r.a, r.kindB, r.b, got, r.want)
			}
			if q.Strict = true; (worst(t, q) == free) != (r.want == free) || worst(t, q) == risk {
				t.Errorf("%s {%s} and %s {%s}: a strict check gives %s", r.kindA, r.a, r.kindB, r.b, worst(t, q))
			}
		}
	}
}

// worst is "blocked", "risk" or "free", for manifests with no cluster.
func worst(t *testing.T, q query.Check) string {
	t.Helper()
	got := "free"
	for _, r := range explain.CheckAlone(q, stage.Now).Results {
		if strings.Contains(fmt.Sprint(r.Summary, r.Notes, r.Fixes), wording.Missing) {
			t.Errorf("a placeholder has no data: %+v", r)
		}
		switch {
		case r.Verdict != report.VerdictFree:
			return string(r.Verdict)
		case r.Risk != "":
			got = "risk"
		}
	}
	return got
}

func TestPortsWithNoCluster(t *testing.T) {
	daemon := func(name string, number uint16, edits ...func(*object.Workload)) *object.Workload {
		return deployment(name, 0, number, append(edits, everywhere)...)
	}
	shop, shed := stage.New().NodePort("shop", 30080), stage.New().NodePort("shed", 30080)
	for name, r := range map[string]struct {
		check query.Check
		want  string
	}{
		"two ports":              {apply(daemon("a", 80), daemon("b", 81)), "free"},
		"two protocols":          {apply(daemon("a", 80), daemon("b", 80, udp)), "free"},
		"two addresses":          {apply(daemon("a", 80, at("192.0.2.1")), daemon("b", 80, at("192.0.2.2"))), "free"},
		"two spellings":          {apply(daemon("a", 80, at("fd00::1")), daemon("b", 80, at("fd00:0::1"))), "blocked"},
		"no replicas":            {apply(daemon("a", 80), deployment("b", 0, 80)), "free"},
		"a probe":                {apply(daemon("a", 80, onHost), daemon("b", 80, probing)), "blocked"},
		"a probe of loopback":    {apply(daemon("a", 80, onHost), daemon("b", 80, at("127.0.0.1"), probing)), "risk"},
		"a sidecar's hostPort":   {apply(daemon("a", 80, func(w *object.Workload) { w.Claims[0].Sidecar = true })), "risk"},
		"a surge on every node":  {apply(daemon("a", 80, surging)), "risk"},
		"in the node port range": {apply(daemon("a", 30080)), "free"},
		"one node port":          {query.Check{Services: []*object.Service{shop}}, "free"},
		"two Services on it":     {query.Check{Services: []*object.Service{shop, shed}}, "blocked"},
		"a hostPort on it":       {query.Check{Workloads: []*object.Workload{daemon("a", 30080)}, Services: []*object.Service{shop}}, "blocked"},
	} {
		if got := worst(t, r.check); got != r.want {
			t.Errorf("%s: got %s, want %s", name, got, r.want)
		}
	}
}

func TestWithNoNodeTheManifestsStillMeet(t *testing.T) {
	results := checkAll(stage.New().Selection(), apply(deployment("a", 0, 80, everywhere), deployment("b", 0, 80, everywhere)))
	expect(t, results[0].Answer, "unknown", says("no node to look at", "--no-cluster"))
	expect(t, results[1].Answer, "blocked, (any node) blocked[scheduling]", says("DaemonSet/a"))
}
