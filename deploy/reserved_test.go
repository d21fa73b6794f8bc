package deploy_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/portdrift/portdrift/internal/analysis/reserved"
	model "github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

// placeholders are the pods of the DaemonSets, by their names.
func (m manifests) placeholders(t *testing.T) map[string]*corev1.Pod {
	pods := map[string]*corev1.Pod{}
	for key := range m {
		if strings.HasPrefix(key, "DaemonSet/portdrift-reserved-") {
			set := object[appsv1.DaemonSet](t, m, key)
			equal(t, "the strategy", set.Spec.UpdateStrategy.Type, appsv1.OnDeleteDaemonSetStrategyType)
			equal(t, "its template is known", model.FromWorkload(&set).Pod().IsPlaceholder(), true)
			pods[set.Name] = &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
		}
	}
	return pods
}

// reservations describes each placeholder as the aggregator reads it.
func (m manifests) reservations(t *testing.T) (all []string) {
	for _, in := range m.placeholders(t) {
		pod := model.FromPod(in)
		ports := port.SetOfKeys(port.KeysOf(pod.Claims)...)
		equal(t, "claims, each once", len(pod.Claims), ports.Len())
		all = append(all, fmt.Sprintf("%s %s %v %v", pod.Reserved, pod.Claims[0].Protocol, ports.Ranges(), in.Spec.NodeSelector))
	}
	slices.Sort(all)
	return all
}

func TestPlaceholdersNeedNoPrivilege(t *testing.T) {
	const values = "{reserved: [{reason: r, ports: [53]}], imagePullSecrets: [{name: pull}]}"
	all := render(t, values)
	pod := slices.Collect(maps.Values(all.placeholders(t)))[0]
	spec, container := pod.Spec, pod.Spec.Containers[0]
	equal(t, "image", container.Image, all.agent(t).Spec.Containers[0].Image)
	equal(t, "component", pod.Labels["app.kubernetes.io/component"], "reserved")
	equal(t, "pull secrets", spec.ImagePullSecrets, all.agent(t).Spec.ImagePullSecrets)
	equal(t, "token and links", []*bool{spec.AutomountServiceAccountToken, spec.EnableServiceLinks}, []*bool{new(false), new(false)})
	equal(t, "volumes", spec.Volumes, nil)
	equal(t, "user", spec.SecurityContext.RunAsUser, new(int64(65532)))
	equal(t, "capabilities", container.SecurityContext.Capabilities, &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}})
	class := object[schedulingv1.PriorityClass](t, all, "PriorityClass/"+spec.PriorityClassName)
	equal(t, "preemption", *class.PreemptionPolicy, corev1.PreemptNever)

	all = render(t, values, "--api-versions", "security.openshift.io/v1", "--kube-version", "1.29.0")
	spec = slices.Collect(maps.Values(all.placeholders(t)))[0].Spec
	equal(t, "OpenShift's user", spec.SecurityContext.RunAsUser, nil)
	equal(t, "a hook that is too new", spec.Containers[0].Lifecycle, nil)
	equal(t, "SCC", object[rbacv1.Role](t, all, "Role/"+spec.ServiceAccountName).Rules[0].ResourceNames, []string{"hostnetwork-v2"})

	for key := range render(t, "reserved: null") {
		equal(t, key+" without any entry", strings.Contains(key, "reserved"), false)
	}
}

func TestEntriesAreSplitAndNeverShareAPort(t *testing.T) {
	equal(t, "placeholders", render(t, `reserved:
  - {reason: items, ports: [53, 53, "080", 8000-8002]}
  - {reason: other protocol, protocol: udp, ports: [53]}
  - {reason: covered, ports: [53], nodeSelector: {role: a}}
  - {reason: partly covered, ports: [8002-8004], nodeSelector: {role: a}}
  - {reason: maybe elsewhere, ports: [8004], nodeSelector: {zone: "1"}}
  - {reason: many, protocol: SCTP, ports: [8, 16, 24, 32, 40, 48, 56, 64, 9]}
  - {reason: widest, protocol: UDP, ports: [10000-14095]}
  - {reason: "\"a\" {{ .Values }}\n---\n\e[1m: #", ports: [1]}
`).reservations(t), []string{
		`"a" {{ .Values }} --- ?[1m: # TCP [1] map[]`,
		"items TCP [53] map[]", "items TCP [8000-8002] map[]", "items TCP [80] map[]",
		"many SCTP [8 16 24 32 40 48 56 64] map[]", "many SCTP [9] map[]",
		"maybe elsewhere TCP [8004] map[zone:1]", "other protocol UDP [53] map[]",
		"partly covered TCP [8003-8004] map[role:a]", "widest UDP [10000-14095] map[]",
	})
}

func TestPlaceholdersKeepTheirNames(t *testing.T) {
	before := render(t, "reserved: [{reason: gone, ports: [1]}, {reason: a, ports: [53, 60-62]}, {reason: b, ports: [62-64]}]").placeholders(t)
	after := render(t, `{image: {tag: next}, commonLabels: {a: b},
  reserved: [{reason: b, ports: [62-64]}, {reason: new, ports: [2]}, {reason: a, protocol: TCP, ports: [60-62, 70, 53]}]}`).placeholders(t)
	for name, pod := range before {
		equal(t, name+" is kept", after[name] != nil, pod.Annotations[model.ReservedAnnotation] != "gone")
	}
}

func TestBadReservationsAreRefusedByName(t *testing.T) {
	for fields, named := range map[string]string{
		"ports: [22]":                   "reason",
		"reason: r":                     "ports",
		"reason: r, ports: [ephemeral]": "ports",
		"reason: r, ports: [9-1]":       `reserved entry 1 ("r"): ports "9-1"`,
		"reason: r, ports: [1-70000]":   "1-65535",
		fmt.Sprintf("reason: r, ports: [1-%d]", model.MaxReservedPorts+1):     fmt.Sprint("more than ", model.MaxReservedPorts),
		"ports: [1], reason: " + strings.Repeat("x", model.MaxReasonLength+1): "reason",
		"reason: r, ports: [1], protocol: ICMP":                               "protocol",
		"reason: r, ports: [1], nodeSelector: {role: 'a b'}":                  "role",
		"reason: r, ports: [1], nodeSelector: {'bad key': ok}":                "bad key",
	} {
		if out, err := helmTemplate(t, "reserved: [{"+fields+"}]"); err == nil || !strings.Contains(out, named) {
			t.Errorf("%s: want an error that names %s, got %v: %.300s", fields, named, err, out)
		}
	}
}

func TestChartTakesPrintedEntriesAndGivesThemBack(t *testing.T) {
	c := stage.New("007", "yes")
	c.Listen("007", "0.0.0.0:9102", stage.Unit(`a: "b"`))
	c.Block("yes", stage.Unit("media"), port.Range{From: 10000, To: 10099})
	list := reserved.Propose(c.Findings(), reserved.Options{}).New
	var printed strings.Builder
	if err := list.Write(&printed); err != nil {
		t.Fatal(err)
	}
	all := render(t, printed.String())
	equal(t, "placeholders", all.reservations(t), []string{
		`host daemon a: "b".service TCP [9102] map[kubernetes.io/hostname:007]`,
		"host daemon media.service UDP [10000-10099] map[kubernetes.io/hostname:yes]",
	})
	inForce, err := reserved.Parse(object[corev1.ConfigMap](t, all, "ConfigMap/portdrift-reserved").Data["reserved.yaml"])
	equal(t, "the error", err, nil)
	equal(t, "the entries in force", inForce, list)
}
