package manifest

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

const podTemplate = "template: {spec: {containers: [{name: c, ports: [{containerPort: 80, hostPort: 7000}]}]}}"

// resource writes an object whose type is given as "VERSION KIND".
func resource(typ, fields string) string {
	version, kind, _ := strings.Cut(typ, " ")
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: x}, %s}\n", version, kind, fields)
}

const (
	rollout          = "argoproj.io/v1alpha1 Rollout"
	deploymentConfig = "apps.openshift.io/v1 DeploymentConfig"
	kruise           = "apps.kruise.io/v1alpha1 "
)

func TestAnyKindWithAPodTemplateIsAWorkload(t *testing.T) {
	type rolling struct {
		replicas, surge, unavailable int32
		keepsPods                    bool
	}
	for _, test := range []struct {
		typ, spec string
		want      rolling
	}{
		{rollout, "", rolling{1, 1, 0, false}},
		{rollout, "replicas: 8, strategy: {canary: {steps: [{setWeight: 20}]}}", rolling{8, 2, 2, false}},
		{rollout, "replicas: 8, strategy: {canary: {maxSurge: 0, maxUnavailable: 3}}", rolling{8, 0, 3, false}},
		{rollout, "replicas: 8, strategy: {blueGreen: {activeService: a}}", rolling{8, 8, 0, false}},
		{deploymentConfig, "replicas: 4, selector: {a: b}", rolling{4, 1, 1, false}},
		{deploymentConfig, "replicas: 4, strategy: {type: Rolling, rollingParams: {maxSurge: 50%}}", rolling{4, 2, 1, false}},
		{"v1 DeploymentConfig", "replicas: 4, strategy: {type: Recreate}", rolling{4, 0, 4, false}},
		{kruise + "CloneSet", "replicas: 10", rolling{10, 0, 2, false}},
		{kruise + "CloneSet", "replicas: 10, updateStrategy: {type: ReCreate, maxSurge: 1, maxUnavailable: 0}", rolling{10, 1, 0, false}},
		{kruise + "DaemonSet", "", rolling{0, 0, 1, false}},
		{kruise + "DaemonSet", "updateStrategy: {rollingUpdate: {rollingUpdateType: Standard, maxSurge: 10%}}", rolling{0, 1, 0, false}},
		{kruise + "DaemonSet", "updateStrategy: {type: OnDelete}", rolling{0, 0, 1, true}},
		{kruise + "StatefulSet", "replicas: 3", rolling{3, 0, 1, false}},
		{kruise + "BroadcastJob", "parallelism: 10%", rolling{1, 0, 1, false}},
		{"datadoghq.com/v1alpha1 ExtendedDaemonSet", "", rolling{1, 0, 1, false}},
		{"a.example/v1 Deployment", "replicas: 2, strategy: fast", rolling{2, 0, 1, false}},
		{"a.example/v1 Batch", "parallelism: 3", rolling{3, 0, 1, false}},
		{"serving.knative.dev/v1 Service", "", rolling{1, 0, 1, false}},
	} {
		got, err := readManifests(resource(test.typ, "spec: {"+podTemplate+", "+test.spec+"}"))
		if err != nil || len(got.Workloads) != 1 || len(got.Unread)+len(got.Skipped) > 0 {
			t.Errorf("%s with %s: got %+v, %v", test.typ, test.spec, got, err)
			continue
		}
		w := got.Workloads[0]
		if !strings.HasSuffix(test.typ+"/x", " "+w.Ref.String()) || w.Ref.Namespace != "default" || w.Claims[0].Port != 7000 ||
			(rolling{w.Replicas, w.Surge, w.Unavailable, w.KeepsPods}) != test.want {
			t.Errorf("%s with %s: got %+v, want %+v", test.typ, test.spec, w, test.want)
		}
	}
}

func TestCustomWorkloadsAmongOthers(t *testing.T) {
	const spec = "spec: {" + podTemplate + "}"
	web := resource(rollout, spec)
	for name, test := range map[string]struct {
		text string
		want int
	}{
		"one name in two groups": {resource("apps/v1 DaemonSet", spec) + "---\n" + resource(kruise+"DaemonSet", "spec: {"+edit(podTemplate, "7000", "1")+"}"), 2},
		"given twice":            {web + "---\n" + web, 1},
		"in a List":              {"kind: List\nitems:\n" + asItems("", web, daemonSet), 2},
		"in its own list":        {resource(rollout+"List", "items: ["+web+"]"), 1},
	} {
		if got, err := readManifests(test.text); err != nil || len(got.Workloads) != test.want || len(got.Positions) != test.want || got.Unread != nil {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestMistakesInAKnownCustomWorkloadAreRefused(t *testing.T) {
	for spec, want := range map[string]string{
		edit(podTemplate, "7000", `"7000"`):                   "Rollout/x: spec.template.spec.containers.ports.hostPort is quoted",
		edit(podTemplate, "hostPort", "hostport"):             "hostport is not a field",
		edit(podTemplate, "name: c", "ports: []"):             `duplicate key "ports"`,
		podTemplate + ", replicas: two":                       "replicas is quoted or is text",
		podTemplate + ", strategy: {canary: {maxSurge: '1'}}": "maxSurge",
	} {
		if _, err := readManifests(resource(rollout, "spec: {"+spec+"}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}

func TestAskingForTheHostIsAGap(t *testing.T) {
	for _, test := range []struct{ typ, spec string }{
		{"a.example/v1 GameServer", "ports: [{containerPort: 7000, hostPort: 7000}]"},
		{"a.example/v1 GameServer", "ports: [{hostPort: '7000'}]"},
		{"a.example/v1 GameServer", edit(podTemplate, "80", "0")},
		{"agones.dev/v1 Fleet", "template: {spec: {ports: [{hostPort: 7000}], template: {spec: {containers: [{name: c}]}}}}"},
		{"monitoring.coreos.com/v1 Prometheus", "hostNetwork: true"},
		{"nvidia.com/v1 ClusterPolicy", "dcgm: {hostPort: 5555}"},
		{"batch.volcano.sh/v1alpha1 Job", "tasks: [{" + podTemplate + "}]"},
		{"helm.toolkit.fluxcd.io/v2 HelmRelease", "values: {controller: {hostPort: {enabled: true}}}"},
		{"helm.toolkit.fluxcd.io/v2 HelmRelease", "values: {daemonset: {useHostPort: true}}"},
		{rollout, "template: {spec: {hostNetwork: true}}"},
	} {
		got, err := readManifests(resource(test.typ, "spec: {"+test.spec+"}"))
		if err != nil || len(got.Unread) != 1 || got.Unread[0].Name != "x" || got.Unread[0].HasTemplate || len(got.Workloads)+len(got.Skipped) > 0 {
			t.Errorf("%s with %s: got %+v, %v", test.typ, test.spec, got, err)
		}
	}
}

func TestAskingBesideAPodTemplateIsAGapToo(t *testing.T) {
	got := must(readManifests(resource("agones.dev/v1 GameServer", "spec: {"+podTemplate+", ports: [{hostPort: 7777}]}")))
	if len(got.Workloads) != 1 || len(got.Unread) != 1 || !got.Unread[0].HasTemplate {
		t.Errorf("got %+v", got)
	}
}

func TestMentioningTheHostIsNoGap(t *testing.T) {
	for _, test := range []struct{ typ, fields string }{
		{"policy/v1beta1 PodSecurityPolicy", "spec: {hostNetwork: true, hostPorts: [{min: 1, max: 9}]}"},
		{"security.openshift.io/v1 SecurityContextConstraints", "allowHostNetwork: true, allowHostPorts: true"},
		{"kyverno.io/v1 ClusterPolicy", "spec: {rules: [{mutate: {patchStrategicMerge: {spec: {hostNetwork: true}}}}]}"},
		{"constraints.gatekeeper.sh/v1beta1 K8sPSPHostNetworkingPorts", "spec: {parameters: {hostNetwork: true}}"},
		{"mutations.gatekeeper.sh/v1 Assign", "spec: {parameters: {assign: {value: {hostPort: 80}}}}"},
		{"a.example/v1 WorkloadSecurityPolicy", "spec: {hostNetwork: true}"},
		{"a.example/v1 Guard", "spec: {deny: {hostPort: 22}, allowHostNetwork: true}"},
		{"apiextensions.k8s.io/v1 CustomResourceDefinition", "spec: {default: {hostNetwork: true}}"},
		{"apiextensions.crossplane.io/v1 CompositeResourceDefinition", "spec: {versions: [{schema: {default: {hostPort: 80}}}]}"},
		{"v1 ConfigMap", `data: {hostNetwork: "true", hostPort: "80", pod.json: '{"hostPort": 80}'}`},
		{"a.example/v1 App", "spec: {hostNetwork: false, hostPort: 0, nodeSelector: {hostNetwork: 'true'}}, status: {hostPort: 80}"},
		{"a.example/v1 App", "spec: {hostPort: 'jaeger:6831', size: 1e999, chart: {hostPort: {enabled: false, ports: {http: 80}}}}"},
		{"kind.x-k8s.io/v1alpha4 Cluster", "nodes: [{extraPortMappings: [{hostPort: 80}]}]"},
		{"kubevirt.io/v1 VirtualMachine", "spec: {template: {spec: {domain: {devices: {}}}}}"},
		{"argoproj.io/v1alpha1 ApplicationSet", "spec: {template: {metadata: {name: '{{name}}'}, spec: {project: a}}}"},
		{"a.example/v1 App", "spec: {template: small}"},
		{"a.example/v1 App", "spec: {template: {spec: {containers: 3}}}"},
		{"a.example/v1 App", "spec: [template]"},
	} {
		got, err := readManifests(resource(test.typ, test.fields))
		_, kind, _ := strings.Cut(test.typ, " ")
		if err != nil || len(got.Unread)+len(got.Workloads) > 0 || !maps.Equal(got.Skipped, map[string]int{kind: 1}) {
			t.Errorf("%s with %s: got %+v, %v", test.typ, test.fields, got, err)
		}
	}
}
