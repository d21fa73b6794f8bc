//go:build scale && linux

package scale

import (
	"sync"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/portdrift/portdrift/test/internal/plane"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// realServer is an etcd and a kube-apiserver. The aggregator has the rights that the chart gives it.
type realServer struct {
	t          *testing.T
	client     *corev1client.CoreV1Client
	config     string
	namespaces sync.Map
}

func newRealServer(t *testing.T) *realServer {
	p := plane.Start(t)
	config := rest.CopyConfig(p.Config)
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	s := &realServer{t: t, client: must(corev1client.NewForConfig(config))}
	p.Kubectl(t, "", "apply", "--validate=false", "-f", "../../deploy/install.yaml")
	token := s.issueToken("portdrift-aggregator", authenticationv1.TokenRequestSpec{})
	s.config = plane.Kubeconfig(t, config.Host, config.CAFile, token)
	return s
}

func (s *realServer) kubeconfig() string { return s.config }

func (s *realServer) issueToken(account string, spec authenticationv1.TokenRequestSpec) string {
	request := &authenticationv1.TokenRequest{Spec: spec}
	accounts := s.client.ServiceAccounts("portdrift")
	return must(accounts.CreateToken(s.t.Context(), account, request, metav1.CreateOptions{})).Status.Token
}

func (s *realServer) token(pod *corev1.Pod) string {
	return s.issueToken("portdrift-agent", authenticationv1.TokenRequestSpec{
		Audiences:      []string{"portdrift"},
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name},
	})
}

func (s *realServer) addNode(node *corev1.Node) {
	must(s.client.Nodes().Create(s.t.Context(), node, metav1.CreateOptions{}))
}

func (s *realServer) addService(service *corev1.Service) {
	must(s.client.Services(service.Namespace).Create(s.t.Context(), service, metav1.CreateOptions{}))
}

func (s *realServer) addPod(pod *corev1.Pod) {
	ctx := s.t.Context()
	pods := s.client.Pods(pod.Namespace)
	if _, made := s.namespaces.Load(pod.Namespace); !made {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}}
		// The namespace may exist already. After any other error, creating the pod fails too.
		_, _ = s.client.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
		s.namespaces.Store(pod.Namespace, true)
	}
	pod.ResourceVersion = ""
	pod.ObjectMeta = must(pods.Create(ctx, pod, metav1.CreateOptions{})).ObjectMeta
	pod.Status.QOSClass = corev1.PodQOSBurstable
	must(pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}))
}
