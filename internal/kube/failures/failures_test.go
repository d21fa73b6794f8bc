package failures

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/kube/kubetest"
	"github.com/portdrift/portdrift/internal/model/port"
)

// server is an API server with one ConfigMap.
type server struct {
	kubetest.Guarded
	configMap corev1.ConfigMap
	writes    int
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.With(func() {
		if r.Method == http.MethodPut {
			s.configMap = *kubetest.Decode[*corev1.ConfigMap](r)
			s.writes++
		}
		kubetest.Reply(w, &s.configMap)
	})
}

func newStore(t *testing.T, data string) (*Store, *server) {
	s := &server{configMap: corev1.ConfigMap{Data: map[string]string{dataKey: data}}}
	return &Store{Client: kubetest.Serve(t, s), Namespace: "portdrift", Name: "failed-binds"}, s
}

func stuck() port.FailedBind {
	key := port.Key{Protocol: port.TCP, Port: 8443}
	return port.FailedBind{
		Bind: port.Bind{Key: key, Addr: netip.IPv6Unspecified(), Device: "eth0"}, UID: 1000, Count: 2,
		Owner: port.Owner{PID: 4321, Process: "web", PodUID: "6f1c", ContainerID: "9ab2"},
		Last:  time.Date(2026, 3, 1, 3, 0, 0, 0, time.UTC), MovedOn: true, MovedTo: 9443,
		Holders: []port.Socket{{
			Key: key, Addr: netip.IPv4Unspecified(), State: port.Listen, Count: 1, Owner: port.Owner{PID: 812, Process: "nginx", Unit: "nginx.service"},
		}},
	}
}

func wantSame(t *testing.T, got, want ByNode) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{})); diff != "" {
		t.Error(diff)
	}
}

func TestVersion1Opens(t *testing.T) {
	store, _ := newStore(t, string(kubetest.Must(os.ReadFile("testdata/version-1.json"))))
	wantSame(t, kubetest.Must(store.Load(t.Context())), ByNode{"node1": {stuck()}})
}

func TestBadDataIsAnError(t *testing.T) {
	for _, data := range []string{"{", `{"version": 2}`} {
		store, _ := newStore(t, data)
		if got, err := store.Load(t.Context()); err == nil {
			t.Errorf("%s gave %v", data, got)
		}
	}
}

func TestOnlyChangesOfWhatLastsAreWritten(t *testing.T) {
	store, api := newStore(t, "")
	crashed, search, daemon, again, self := stuck(), stuck(), stuck(), stuck(), stuck()
	crashed.Owner.PID, search.MovedTo, daemon.Owner.PodUID, again.Count, self.Self = 0, 8444, "", 9, true
	for i, step := range []struct {
		current, stored ByNode
		writes          int
	}{
		{ByNode{"node1": {crashed, search, daemon, self}}, nil, 0},
		{ByNode{"node1": {crashed, stuck()}}, ByNode{"node1": {stuck()}}, 1},
		{ByNode{"node1": {again}}, ByNode{"node1": {stuck()}}, 1},
		{nil, ByNode{}, 2},
	} {
		if err := store.save(t.Context(), lasting(step.current)); err != nil || api.writes != step.writes {
			t.Fatalf("step %d: %d writes, and %v", i, api.writes, err)
		}
		wantSame(t, kubetest.Must(store.Load(t.Context())), step.stored)
	}
}

func TestEveryNodeGetsRoom(t *testing.T) {
	store, api := newStore(t, "")
	all := ByNode{}
	for i := range 100 {
		all[fmt.Sprint("node", i)] = slices.Repeat([]port.FailedBind{stuck()}, port.MaxFailedBinds)
	}
	kubetest.Must(0, store.save(t.Context(), lasting(all)))
	if got, size := kubetest.Must(store.Load(t.Context())), len(api.configMap.Data[dataKey]); len(got) != len(all) || size > 1<<20 {
		t.Errorf("%d nodes in %d bytes", len(got), size)
	}
}
