package object_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/yaml"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
)

const dnsService = `
spec:
  selector: {app: dns}
  clusterIP: 10.96.0.10
  clusterIPs: [10.96.0.10, "fd00::a"]
  externalTrafficPolicy: Local
  internalTrafficPolicy: Local
  ports:
  - {name: dns, protocol: UDP, port: 53, nodePort: 30053, targetPort: dns}
  - {name: metrics, port: 9153}
  - {name: idle, port: 81}
`

const dnsSlices = `
- metadata: {namespace: kube-system}
  addressType: IPv4
  ports: [{name: dns, protocol: UDP, port: 5353}, {name: idle, protocol: UDP, port: 81}, {name: idle}, {name: gone, port: 1}]
  endpoints:
  - {addresses: [10.0.0.3], conditions: {ready: false, terminating: true}, targetRef: {kind: Node, name: a}}
  - {addresses: [10.0.0.1], conditions: {ready: false, serving: false}, targetRef: {kind: Pod, name: old}}
  - {addresses: [10.0.0.1, 10.0.0.9], nodeName: a, targetRef: {kind: Pod, name: "new\e"}}
  - {addresses: []}
  - {addresses: [nonsense]}
- addressType: IPv4
  ports: [{name: dns, protocol: UDP, port: 5353}]
  endpoints: [{addresses: [10.0.0.3], conditions: {ready: false, serving: false}}]
- addressType: IPv6
  ports: [{name: metrics, port: 9153}]
  endpoints: [{addresses: ["fd00::1"]}]
- addressType: FQDN
  ports: [{name: idle, port: 81}]
  endpoints: [{addresses: [10.0.0.4]}]
`

func TestFromBackends(t *testing.T) {
	var endpointSlices []discoveryv1.EndpointSlice
	if err := yaml.UnmarshalStrict([]byte(dnsSlices), &endpointSlices); err != nil {
		t.Fatal(err)
	}
	service, target := fromYAML(t, object.KindService, dnsService).(*corev1.Service), netip.MustParseAddrPort
	want := &object.Backends{
		Selector: map[string]string{"app": "dns"}, ExternalLocal: true, InternalLocal: true,
		Ports: []object.BackendPort{{
			ServicePort: object.ServicePort{Protocol: port.UDP, Port: 53, NodePort: 30053, TargetName: "dns"}, Name: "dns",
			Endpoints: []object.Backend{
				{
					Target: target("10.0.0.1:5353"), Node: "a", Ready: true, Serving: true,
					Pod: object.Ref{Kind: object.KindPod, Namespace: "kube-system", Name: "new?"},
				},
				{Target: target("10.0.0.3:5353"), Serving: true, Terminating: true},
			},
		}, {
			ServicePort: object.ServicePort{Protocol: port.TCP, Port: 9153, Target: 9153}, Name: "metrics",
			Endpoints: []object.Backend{{Target: target("[fd00::1]:9153"), Ready: true, Serving: true}},
		}, {
			ServicePort: object.ServicePort{Protocol: port.TCP, Port: 81, Target: 81}, Name: "idle",
		}},
	}
	wantSame(t, object.FromService(service).ClusterIPs, []netip.Addr{netip.MustParseAddr("10.96.0.10"), netip.MustParseAddr("fd00::a")})
	addrs := cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{})
	if diff := cmp.Diff(want, object.FromBackends(service, endpointSlices), addrs); diff != "" {
		t.Error(diff)
	}
	if got := object.FromBackends(service, slices.Repeat(endpointSlices[2:3], object.MaxBackends+1)); got.Gap == "" || len(got.Ports) > 0 {
		t.Errorf("too many endpoints give the gap %q and %d ports", got.Gap, len(got.Ports))
	}
}
