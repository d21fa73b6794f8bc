//go:build scale && linux

package scale

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/portdrift/portdrift/internal/testenv"
)

// realServer is an etcd and a kube-apiserver. The aggregator has the rights that the chart gives it.
type realServer struct {
	t          *testing.T
	client     *corev1client.CoreV1Client
	config     string
	namespaces sync.Map
}

func tool(t *testing.T, name string) string {
	t.Helper()
	tools := cmp.Or(os.Getenv("LAB_TOOLS"), filepath.Join(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "lab-tools"))
	if path, err := exec.LookPath(filepath.Join(tools, "bin", name)); err == nil {
		return path
	}
	return testenv.Tool(t, name)
}

func newRealServer(t *testing.T) *realServer {
	dir, token, addresses := t.TempDir(), rand.Text(), freeAddresses(3)
	etcd, peer, host := "http://"+addresses[0], "http://"+addresses[1], "https://"+addresses[2]
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	certFile, signingKey := write(dir, "tls.crt", must(certPEM, err)), write(dir, "sa.key", must(keyutil.MakeEllipticPrivateKeyPEM()))
	launch(t, exec.Command(tool(t, "etcd"), "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))
	launch(t, exec.Command(tool(t, "kube-apiserver"), "--etcd-servers", etcd,
		"--bind-address", "127.0.0.1", "--secure-port", strings.TrimPrefix(addresses[2], "127.0.0.1:"),
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.96.0.0/16",
		"--tls-cert-file", certFile, "--tls-private-key-file", write(dir, "tls.key", keyPEM), "--authorization-mode", "RBAC", "--allow-privileged",
		"--token-auth-file", write(dir, "tokens.csv", []byte(token+",admin,admin,system:masters\n")),
		"--service-account-issuer", "https://kubernetes.default.svc", "--service-account-key-file", signingKey, "--service-account-signing-key-file", signingKey,
		// No controller runs to make ServiceAccounts, or to lift the taint of a new node.
		"--disable-admission-plugins", "ServiceAccount,TaintNodesByCondition"))
	s := &realServer{t: t, client: must(corev1client.NewForConfig(&rest.Config{
		Host: host, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAFile: certFile}, QPS: -1, WarningHandler: rest.NoWarnings{},
	}))}
	eventually(t, "the API server", func() bool {
		return s.client.RESTClient().Verb(http.MethodGet).AbsPath("/readyz").Do(t.Context()).Error() == nil
	})
	kubectl := exec.Command(tool(t, "kubectl"), "--kubeconfig", writeKubeconfig(dir, host, certFile, token), "--cache-dir", filepath.Join(dir, "cache"),
		"apply", "--validate=false", "-f", "../../deploy/install.yaml")
	if out, err := kubectl.CombinedOutput(); err != nil {
		t.Fatalf("kubectl apply: %v: %s", err, out)
	}
	s.config = writeKubeconfig(dir, host, certFile, s.issue("portdrift-aggregator", authenticationv1.TokenRequestSpec{}))
	return s
}

func (s *realServer) kubeconfig() string { return s.config }

func (s *realServer) issue(account string, spec authenticationv1.TokenRequestSpec) string {
	request := &authenticationv1.TokenRequest{Spec: spec}
	return must(s.client.ServiceAccounts("portdrift").CreateToken(s.t.Context(), account, request, metav1.CreateOptions{})).Status.Token
}

func (s *realServer) token(pod *corev1.Pod) string {
	return s.issue("portdrift-agent", authenticationv1.TokenRequestSpec{
		Audiences: []string{"portdrift"}, BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name},
	})
}

func (s *realServer) addNode(node *corev1.Node) {
	must(s.client.Nodes().Create(s.t.Context(), node, metav1.CreateOptions{}))
}

func (s *realServer) addService(service *corev1.Service) {
	must(s.client.Services(service.Namespace).Create(s.t.Context(), service, metav1.CreateOptions{}))
}

func (s *realServer) addPod(pod *corev1.Pod) {
	ctx, pods := s.t.Context(), s.client.Pods(pod.Namespace)
	if _, made := s.namespaces.Load(pod.Namespace); !made {
		// It may be there already. Any other failure shows in the next request.
		_, _ = s.client.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}}, metav1.CreateOptions{})
		s.namespaces.Store(pod.Namespace, true)
	}
	pod.ResourceVersion = ""
	pod.ObjectMeta = must(pods.Create(ctx, pod, metav1.CreateOptions{})).ObjectMeta
	pod.Status.QOSClass = corev1.PodQOSBurstable
	must(pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}))
}
