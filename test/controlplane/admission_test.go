//go:build e2e

package controlplane

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/portdrift/portdrift/test/internal/plane"
)

// webhook is the chart's webhook on a real API server, served by the real aggregator with the chart's rights.
type webhook struct {
	*admin
	aggregator       *os.Process
	address, metrics string
}

const configuration = "validatingwebhookconfiguration/portdrift"

func newWebhook(t *testing.T) *webhook {
	addresses := plane.FreeAddresses(t, 2)
	w := &webhook{admin: startPlane(t), address: addresses[0], metrics: addresses[1]}
	chart := must(exec.Command(plane.Tool(t, "helm"), "template", "portdrift", "../../deploy/chart",
		"-n", "portdrift", "--set", "admission.enabled=true").Output())
	// No proxy serves Services here, so the API server is led to loopback by name.
	_, number, _ := strings.Cut(w.address, ":")
	w.Kubectl(t, "", "create", "namespace", "portdrift")
	w.apply(t, strings.ReplaceAll(string(chart), "port: 443, path", "port: "+number+", path"))
	w.Kubectl(t, "", "-n", "portdrift", "delete", "service", "portdrift-aggregator")
	w.Kubectl(t, "", "-n", "portdrift", "create", "service", "externalname", "portdrift-aggregator", "--external-name", "localhost")
	w.Kubectl(t, "", "apply", "--validate=false", "-f", "testdata/admission.yaml")
	return w
}

// start returns once the API server's reviews reach a new aggregator.
func (w *webhook) start(t *testing.T, mode string) {
	token := w.Kubectl(t, "", "-n", "portdrift", "create", "token", "portdrift-aggregator")
	w.aggregator = w.Run(t, "../../bin/portdrift-aggregator",
		"--kubeconfig", plane.Kubeconfig(t, w.Config.Host, w.Config.CAFile, token), "--namespace", "portdrift",
		"--tls-secret", "portdrift-tls", "--ca-configmap", "portdrift-ca", "--agent-address", "127.0.0.1:0", "--query-address", "127.0.0.1:0",
		"--metrics-address", w.metrics, "--admission-address", w.address, "--admission-configuration", "portdrift", "--admission-mode", mode)
	eventually(t, "a review", func() bool {
		said, _ := w.try(t, daemonSet("team", "probe", heldPort), "--dry-run=server")
		return strings.Contains(said, "portdrift")
	})
}

// try applies a manifest, and returns what kubectl says of it on standard error.
func (w *webhook) try(t *testing.T, manifest string, flags ...string) (said string, admitted bool) {
	_, said, err := w.TryKubectl(t, manifest, append([]string{"apply", "--validate=false", "-f", "-"}, flags...)...)
	return said, err == nil
}

var outcomeLine = regexp.MustCompile(`portdrift_admission_reviews_total\{outcome="(\w+)"\} (\d+)`)

func (w *webhook) outcomes() map[string]int {
	response := must(http.Get("http://" + w.metrics + "/metrics"))
	defer response.Body.Close()
	counts := map[string]int{}
	for _, match := range outcomeLine.FindAllStringSubmatch(string(must(io.ReadAll(response.Body))), -1) {
		counts[match[1]] = must(strconv.Atoi(match[2]))
	}
	return counts
}

// expect applies a manifest. With no outcome, the aggregator must not be asked about it.
func (w *webhook) expect(t *testing.T, what, manifest, outcome string, says ...string) {
	t.Helper()
	before := w.outcomes()
	said, admitted := w.try(t, manifest)
	var counted []string
	for name, count := range w.outcomes() {
		for range count - before[name] {
			counted = append(counted, name)
		}
	}
	speaks := outcome == "warned" || outcome == "overridden" || outcome == "denied"
	if strings.Join(counted, " ") != outcome || admitted == (outcome == "denied") || strings.Contains(said, "portdrift,") != speaks {
		t.Errorf("%s: counted %q and admitted: %v, want %q; kubectl says: %s", what, counted, admitted, outcome, said)
	}
	for _, part := range says {
		if !strings.Contains(said, part) {
			t.Errorf("%s: no %q in: %s", what, part, said)
		}
	}
	if strings.Contains(said, "secret") {
		t.Errorf("%s: another namespace shows in: %s", what, said)
	}
}

// The ports of testdata/admission.yaml: pods of another namespace have the first and the last, and one of the team's the second.
const heldPort, teamsPort, freePort, heldNodePort = 8080, 8081, 8090, 30080

func podSpec(hostPort int) string {
	return fmt.Sprintf("{containers: [{name: c, image: i, ports: [{containerPort: 80, hostPort: %d}]}]}", hostPort)
}

func withSpec(version, kind, namespace, name, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {namespace: %s, name: %s}\nspec: %s", version, kind, namespace, name, spec)
}

func selecting(kind, namespace, name, pod string) string {
	return withSpec("apps/v1", kind, namespace, name, "{selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: "+pod+"}}")
}

func daemonSet(namespace, name string, hostPort int) string {
	return selecting("DaemonSet", namespace, name, podSpec(hostPort))
}

func withMetadata(manifest, fields string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {"+fields+", ", 1)
}

func service(name, spec string) string { return withSpec("v1", "Service", "team", name, spec) }

func TestAdmission(t *testing.T) {
	t.Parallel()
	w := newWebhook(t)
	t.Run("warn", func(t *testing.T) {
		w.start(t, "warn")
		w.testKinds(t)
		w.testMatchConditions(t)
	})
	t.Run("dead", func(t *testing.T) { w.expectAdmitted(t, "dead") })
	t.Run("deny", func(t *testing.T) {
		w.start(t, "deny")
		w.testDenials(t)
		check(t, w.aggregator.Signal(syscall.SIGSTOP))
		w.expectAdmitted(t, "frozen")
		check(t, w.aggregator.Signal(syscall.SIGCONT))

		w.Kubectl(t, "", "patch", configuration, "--type=json", "-p", `[{"op": "remove", "path": "/webhooks/1/clientConfig/caBundle"}]`)
		eventually(t, "the certificate to be published again", func() bool {
			return w.Kubectl(t, "", "get", configuration, "-o", "jsonpath={.webhooks[1].clientConfig.caBundle}") != ""
		})
	})
}

func (w *webhook) testKinds(t *testing.T) {
	pod := podSpec(heldPort)
	job := "{template: {spec: " + strings.Replace(pod, "{", "{restartPolicy: Never, ", 1) + "}}"
	for kind, manifest := range map[string]string{
		"DaemonSet": daemonSet("team", "x", heldPort), "Deployment": selecting("Deployment", "team", "x", pod),
		"StatefulSet": selecting("StatefulSet", "team", "x", pod), "ReplicaSet": selecting("ReplicaSet", "team", "x", pod),
		"ReplicationController": withSpec("v1", "ReplicationController", "team", "x", "{template: {metadata: {labels: {a: b}}, spec: "+pod+"}}"),
		"Job":                   withSpec("batch/v1", "Job", "team", "x", job),
		"CronJob":               withSpec("batch/v1", "CronJob", "team", "x", "{schedule: '@daily', jobTemplate: {spec: "+job+"}}"),
		"Pod":                   withSpec("v1", "Pod", "team", "x", pod),
	} {
		w.expect(t, kind, manifest, "warned", "Warning: ", kind+"/x", "node1", "8080/TCP", "a pod in another namespace")
	}
	w.expect(t, "a node port", service("x", fmt.Sprintf("{type: NodePort, ports: [{port: 80, nodePort: %d}]}", heldNodePort)),
		"warned", "Service team/x", "node1", "30080/TCP")
	w.expect(t, "an external address", service("external", fmt.Sprintf("{externalIPs: [192.0.2.1], ports: [{port: %d}]}", heldPort)), "warned")
	w.expect(t, "the team's own holder", daemonSet("team", "own", teamsPort), "warned", "pod team/web")
	w.expect(t, "a node that no agent sees", daemonSet("team", "unseen", freePort), "unknown")
	onHost := "{hostNetwork: true, containers: [{name: c, image: i, %s}]}"
	w.expect(t, "a containerPort on the host network",
		selecting("DaemonSet", "team", "host", fmt.Sprintf(onHost, "ports: [{containerPort: 8080}]")), "warned")
	w.expect(t, "a probe on the host network",
		selecting("DaemonSet", "team", "probed", fmt.Sprintf(onHost, "livenessProbe: {httpGet: {port: 8090}}")), "unknown")
	w.expect(t, "a sidecar", selecting("DaemonSet", "team", "sidecar", "{hostNetwork: true, containers: [{name: c, image: i}], "+
		"initContainers: [{name: s, image: i, restartPolicy: Always, ports: [{containerPort: 8080}]}]}"), "warned")
}

func (w *webhook) testMatchConditions(t *testing.T) {
	const plain = "{containers: [{name: c, image: i, ports: [{containerPort: 8080}], livenessProbe: {httpGet: {port: 8080}}}]}"
	const owned = "ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: x, uid: x, controller: true}]"
	for what, manifest := range map[string]string{
		"a pod with no host port":        withSpec("v1", "Pod", "team", "plain", plain),
		"a Deployment with no host port": selecting("Deployment", "team", "plain", plain),
		"the host network with no port": selecting("DaemonSet", "team", "plain",
			"{hostNetwork: true, containers: [{name: c, image: i, livenessProbe: {exec: {command: [x]}}}]}"),
		"a ClusterIP":                service("plain", "{ports: [{port: 8080}]}"),
		"a controller's pod":         withMetadata(withSpec("v1", "Pod", "team", "owned", podSpec(heldPort)), owned),
		"a Deployment's ReplicaSet":  withMetadata(selecting("ReplicaSet", "team", "owned", podSpec(heldPort)), owned),
		"a change of metadata alone": withMetadata(daemonSet("team", "x", heldPort), "labels: {new: label}"),
		"one of portdrift's own":     withMetadata(daemonSet("portdrift", "x", heldPort), "labels: {app.kubernetes.io/name: portdrift}"),
	} {
		w.expect(t, what, manifest, "")
	}
	// A condition that cannot be evaluated would also keep an object away.
	if page := w.Kubectl(t, "", "get", "--raw", "/metrics"); strings.Contains(page, "match_condition_evaluation_errors_total{") {
		t.Error("a match condition has failed")
	}
}

func (w *webhook) testDenials(t *testing.T) {
	w.expect(t, "a new conflict", daemonSet("team", "new", heldPort), "denied", "node1", "8080/TCP", `portdrift/allow-conflict: "true"`)
	w.expect(t, "the annotation", withMetadata(daemonSet("team", "new", heldPort), `annotations: {portdrift/allow-conflict: "true"}`), "overridden")
	w.expect(t, "a new image", strings.Replace(daemonSet("team", "x", heldPort), "image: i", "image: newer", 1), "warned")
	w.expect(t, "an update to another held port", daemonSet("team", "x", teamsPort), "denied")
	w.expect(t, "an update from a free port", daemonSet("team", "unseen", heldPort), "denied")
	w.expect(t, "kube-system", daemonSet("kube-system", "new", heldPort), "warned")
	w.expect(t, "portdrift's namespace", daemonSet("portdrift", "new", heldPort), "warned")
	w.expect(t, "a node that no agent sees", daemonSet("team", "free", freePort), "unknown")
}

func (w *webhook) expectAdmitted(t *testing.T, name string) {
	t.Helper()
	// The request would time out if the API server waited for the aggregator much longer than the chart allows.
	if said, admitted := w.try(t, daemonSet("team", name, heldPort), "--request-timeout=8s"); !admitted || said != "" {
		t.Errorf("with the aggregator %s, admitted: %v, and kubectl says: %s", name, admitted, said)
	}
}
