//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// app is one container that runs test/fixture, in a pod labelled app=name.
type app struct {
	name string
	// node selects one node by its label. Empty leaves the choice to the scheduler.
	node        string
	hostNetwork bool
	ports       []corev1.ContainerPort
	// args are the fixture's. With none, it opens no socket.
	args []string
	// readyAfter, unless zero, is how long a pod takes to get ready.
	readyAfter time.Duration
}

// hostPortApp serves its name on the pod network, behind a hostPort.
func hostPortApp(name, node string, number int32) app {
	return app{name: name, node: node, ports: hostPorts(number), args: []string{"tcp4/:8000"}}
}

// hostNetworkApp serves its name on a port of the node, which it declares.
func hostNetworkApp(name, node string, number int32) app {
	return app{name: name, node: node, hostNetwork: true, ports: containerPorts(number), args: []string{anyIPv4(number)}}
}

// undeclared is the same app, without ports in its manifest.
func (a app) undeclared() app {
	a.ports = nil
	return a
}

// with is the same app, with further flags for the fixture.
func (a app) with(flags ...string) app {
	a.args = append(flags, a.args...)
	return a
}

// anyIPv4 tells the fixture to listen on 0.0.0.0.
func anyIPv4(number int32) string { return fmt.Sprint("tcp4/0.0.0.0:", number) }

func hostPorts(number int32) []corev1.ContainerPort {
	return []corev1.ContainerPort{{HostPort: number, ContainerPort: 8000}}
}

func containerPorts(number int32) []corev1.ContainerPort {
	return []corev1.ContainerPort{{ContainerPort: number}}
}

func (a app) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: a.name, Labels: map[string]string{"app": a.name}}
}

func (a app) container() corev1.Container {
	var readiness *corev1.Probe
	if a.readyAfter > 0 {
		readiness = &corev1.Probe{InitialDelaySeconds: int32(a.readyAfter.Seconds()), PeriodSeconds: 1}
		readiness.TCPSocket = &corev1.TCPSocketAction{Port: intstr.FromInt32(a.ports[0].ContainerPort)}
	}
	return corev1.Container{
		ReadinessProbe: readiness,
		Name:           a.name, Image: fixtureImage, Ports: a.ports,
		Command:                  append([]string{"fixture", "-name", a.name}, a.args...),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func (a app) template() corev1.PodTemplateSpec {
	spec := corev1.PodSpec{
		HostNetwork:                   a.hostNetwork,
		Containers:                    []corev1.Container{a.container()},
		TerminationGracePeriodSeconds: new(int64(1)),
		AutomountServiceAccountToken:  new(false),
	}
	if a.node != "" {
		spec.NodeSelector = map[string]string{corev1.LabelHostname: a.node}
	}
	if a.node == vm {
		spec.Tolerations = []corev1.Toleration{{Key: "lab/vm", Operator: corev1.TolerationOpExists}}
	}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: a.meta().Labels}, Spec: spec}
}

func (a app) pod() *corev1.Pod { return &corev1.Pod{ObjectMeta: a.meta(), Spec: a.template().Spec} }

func (a app) daemonSet() *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: a.meta(), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: a.meta().Labels}, Template: a.template(),
	}}
}

func (a app) deployment() *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: a.meta(), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: a.meta().Labels}, Template: a.template(),
	}}
}

// rolling is a Deployment with that strategy.
func (a app) rolling(replicas, surge, unavailable int32) *appsv1.Deployment {
	deployment := a.deployment()
	deployment.Spec.Replicas = &replicas
	deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
		MaxSurge: new(intstr.FromInt32(surge)), MaxUnavailable: new(intstr.FromInt32(unavailable)),
	}
	return deployment
}

// job is a Job that does not try again.
func (a app) job() *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: a.meta(), Spec: batchv1.JobSpec{Template: a.template(), BackoffLimit: new(int32(0))}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return job
}

// nodePortService sends a node port to the pods of the app with its name, if there are any.
func nodePortService(name string, number int32) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeNodePort, Selector: map[string]string{"app": name},
		Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8000), NodePort: number}},
	}}
}

// manifest is an object of the Kubernetes API.
type manifest interface {
	runtime.Object
	metav1.Object
}

// render writes objects as YAML. Those that have no namespace get the given one.
func render(t *testing.T, namespace string, objects ...manifest) string {
	t.Helper()
	var documents []string
	for _, object := range objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		must(t, err)
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
		if object.GetNamespace() == "" {
			object.SetNamespace(namespace)
		}
		document, err := yaml.Marshal(object)
		must(t, err)
		documents = append(documents, string(document))
	}
	return strings.Join(documents, "---\n")
}
