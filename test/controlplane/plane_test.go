//go:build e2e

package controlplane

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/portdrift/portdrift/internal/cluster"
	"github.com/portdrift/portdrift/internal/testenv"
)

// plane is an etcd and an API server that live as long as one test.
type plane struct {
	dir, kubeconfig string
	config          *rest.Config
	http            *http.Client
	server          *exec.Cmd
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tool(t *testing.T, name string) string {
	t.Helper()
	tools := cmp.Or(os.Getenv("LAB_TOOLS"), filepath.Join(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "lab-tools"))
	if path, err := exec.LookPath(filepath.Join(tools, "bin", name)); err == nil {
		return path
	}
	return testenv.Tool(t, name)
}

func freePorts(count int) (ports []string) {
	for range count {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

func startPlane(t *testing.T) *plane {
	p, token, ports := &plane{dir: t.TempDir()}, rand.Text(), freePorts(3)
	write := func(name string, content []byte) string {
		path := filepath.Join(p.dir, name)
		check(t, os.WriteFile(path, content, 0o600))
		return path
	}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	check(t, err)
	certFile, signingKey := write("tls.crt", certPEM), write("sa.key", must(keyutil.MakeEllipticPrivateKeyPEM()))
	p.config = &rest.Config{Host: "https://127.0.0.1:" + ports[2], BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAFile: certFile}}
	p.http = must(rest.HTTPClientFor(p.config))
	p.kubeconfig = write("kubeconfig", fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}],
  users: [{name: admin, user: {token: %q}}], contexts: [{name: test, context: {cluster: test, user: admin}}]}`, p.config.Host, certFile, token))

	etcd, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	p.start(t, "etcd", "--data-dir", filepath.Join(p.dir, "etcd"), "--unsafe-no-fsync", "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	p.server = p.start(t, "kube-apiserver", "--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--secure-port", ports[2],
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.96.0.0/16",
		"--tls-cert-file", certFile, "--tls-private-key-file", write("tls.key", keyPEM), "--authorization-mode", "RBAC", "--allow-privileged",
		"--token-auth-file", write("tokens.csv", []byte(token+",admin,admin,system:masters\n")),
		"--service-account-issuer", "https://kubernetes.default.svc",
		"--service-account-key-file", signingKey, "--service-account-signing-key-file", signingKey,
		// No controller runs to make ServiceAccounts, or to lift the taint of a new node.
		"--disable-admission-plugins", "ServiceAccount,TaintNodesByCondition")
	eventually(t, "the API server to be ready", func() bool {
		return p.send(http.MethodGet, "/readyz", nil, nil) == nil && p.send(http.MethodGet, "/api/v1/namespaces/default", nil, nil) == nil
	})
	return p
}

func (p *plane) start(t *testing.T, name string, args ...string) *exec.Cmd {
	command := exec.Command(tool(t, name), args...)
	log := must(os.Create(filepath.Join(p.dir, name+".log")))
	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		log.Close()
		if text := must(os.ReadFile(log.Name())); t.Failed() {
			t.Logf("the log of %s ends:\n%s", name, text[max(0, len(text)-600):])
		}
	})
	return command
}

// send makes a request as the administrator. The body and the answer are JSON, and may be nil.
func (p *plane) send(method, path string, body, answer any) error {
	request := must(http.NewRequest(method, p.config.Host+path, nil))
	if body != nil {
		request.Body = io.NopCloser(bytes.NewReader(must(json.Marshal(body))))
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := p.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s", method, path, text)
	}
	if err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(text, answer)
}

func (p *plane) kubectl(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	command := exec.Command(tool(t, "kubectl"), append([]string{"--kubeconfig", p.kubeconfig, "--cache-dir", filepath.Join(p.dir, "cache")}, args...)...)
	var complaints strings.Builder
	command.Stdin, command.Stderr = strings.NewReader(stdin), &complaints
	out, err := command.Output()
	if err != nil {
		t.Fatalf("kubectl %v: %v: %s", args, err, &complaints)
	}
	return strings.TrimSpace(string(out))
}

func (p *plane) apply(t *testing.T, manifests string) {
	t.Helper()
	p.kubectl(t, manifests, "apply", "--validate=false", "-f", "-")
}

// clientAs connects with the rights of a ServiceAccount in the namespace portdrift.
func (p *plane) clientAs(t *testing.T, account string) *cluster.Client {
	config := rest.CopyConfig(p.config)
	config.BearerToken = p.kubectl(t, "", "-n", "portdrift", "create", "token", account)
	return must(cluster.Connect(config))
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
