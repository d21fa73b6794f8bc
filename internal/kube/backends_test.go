package kube_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"path"
	"reflect"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/portdrift/portdrift/internal/kube/kubetest"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
)

// serviceServer has the Service shop/web. It gives one slice, or seven pods, a page.
type serviceServer struct {
	missing, noSelector, ready bool
	slices, perSlice, podPages int
	forbidden                  string
}

func (s serviceServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if path.Base(r.URL.Path) == s.forbidden {
		kubetest.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
		return
	}
	query := r.URL.Query()
	page, _ := strconv.Atoi(query.Get("continue"))
	of := func(pages int) (list metav1.ListMeta) {
		if page+1 < pages {
			list.Continue = strconv.Itoa(page + 1)
		}
		return list
	}
	switch strings.Join([]string{r.URL.Path, query.Get("fieldSelector") + query.Get("labelSelector"), query.Get("limit")}, " ") {
	case "/api/v1/namespaces/shop/services metadata.name=web ":
		kubetest.Reply(w, s.services())
	case "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices kubernetes.io/service-name=web 50":
		list := discoveryv1.EndpointSliceList{ListMeta: of(s.slices)}
		list.APIVersion, list.Kind = "discovery.k8s.io/v1", "EndpointSliceList"
		if s.slices > 0 {
			list.Items = append(list.Items, s.slice(page))
		}
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_ = json.NewEncoder(w).Encode(list)
	case "/api/v1/namespaces/shop/pods app=web 20":
		list := &corev1.PodList{ListMeta: of(s.podPages)}
		for range 7 * min(s.podPages, 1) {
			list.Items = append(list.Items, corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: "web"},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}}}},
				Status:     corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "10.0.0.1"},
			})
		}
		kubetest.Reply(w, list)
	default:
		kubetest.Refuse(w, http.StatusBadRequest, metav1.StatusReason(r.URL.String()))
	}
}

func (s serviceServer) services() *corev1.ServiceList {
	if s.missing {
		return &corev1.ServiceList{}
	}
	spec := corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}
	if !s.noSelector {
		spec.Selector = map[string]string{"app": "web"}
	}
	return &corev1.ServiceList{Items: []corev1.Service{{Spec: spec}}}
}

func (s serviceServer) slice(number int) discoveryv1.EndpointSlice {
	slice := discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Port: new(int32(8080))}}}
	for i := range s.perSlice {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses:  []string{fmt.Sprintf("10.%d.%d.%d", number, i/256, i%256)},
			Conditions: discoveryv1.EndpointConditions{Ready: &s.ready},
		})
	}
	return slice
}

func TestBackends(t *testing.T) {
	pod := object.SelectedPod{
		Name: "web", Phase: corev1.PodRunning, IPs: []netip.Addr{netip.MustParseAddr("10.0.0.1")},
		Ports: []object.NamedPort{{Name: "http", Key: port.Key{Protocol: port.TCP, Port: 8080}}},
	}
	for name, test := range map[string]struct {
		server              serviceServer
		endpoints, selected int
		failure             string
	}{
		"ready, so no pod is read": {server: serviceServer{slices: 3, perSlice: 2, ready: true, forbidden: "pods"}, endpoints: 6},
		"no selector":              {server: serviceServer{noSelector: true, forbidden: "pods"}},
		"none is ready":            {server: serviceServer{slices: 1, perSlice: 2, podPages: 2}, endpoints: 2, selected: 14},
		"many pods":                {server: serviceServer{podPages: 100}, selected: 20},
		"no pod":                   {},
		"no Service":               {server: serviceServer{missing: true}, failure: "Service/web not found in namespace shop"},
		"too many endpoints":       {server: serviceServer{slices: 11, perSlice: 2000}, failure: "more than 20000 endpoints"},
		"too many pages":           {server: serviceServer{slices: 1000}, failure: "more than 20 requests"},
		"no right to Services":     {server: serviceServer{forbidden: "services"}, failure: "the right to list services in namespace shop"},
		"no right to slices":       {server: serviceServer{forbidden: "endpointslices"}, failure: "the right to list endpointslices.discovery.k8s.io"},
		"no right to pods":         {server: serviceServer{forbidden: "pods"}, failure: "the right to list pods"},
	} {
		got, err := kubetest.Serve(t, test.server).Backends(t.Context(), object.Ref{Kind: object.KindService, Namespace: "shop", Name: "web"})
		switch {
		case (err != nil) != (test.failure != "") || !strings.Contains(fmt.Sprint(err), test.failure):
			t.Errorf("%s: got %v, want %q", name, err, test.failure)
		case err != nil:
		case len(got.Ports[0].Endpoints) != test.endpoints || len(got.Selected) != test.selected:
			t.Errorf("%s: got %d endpoints and %d pods", name, len(got.Ports[0].Endpoints), len(got.Selected))
		case test.selected > 0 && !reflect.DeepEqual(got.Selected[0], pod):
			t.Errorf("%s: got the pod %+v", name, got.Selected[0])
		}
	}
}
