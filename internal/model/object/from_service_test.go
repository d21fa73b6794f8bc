package object_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/portdrift/portdrift/internal/model/object"
)

func TestAnnotationsOfServiceLB(t *testing.T) {
	for text, want := range map[string]int{"- {key: edge, operator: Exists}": 1, `[{"key": "a"}, {"key": "b"}]`: 2, "no list": 0} {
		got := object.FromService(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
			"svccontroller.k3s.cattle.io/tolerations": text, "svccontroller.k3s.cattle.io/priorityclassname": "",
		}}})
		if len(got.BalancerTolerations) != want || got.BalancerPriorityClass == nil || *got.BalancerPriorityClass != "" {
			t.Errorf("%s: got %+v", text, got)
		}
	}
	if got := object.FromService(&corev1.Service{}); got.BalancerPriorityClass != nil {
		t.Errorf("with no annotation, the class is %q", *got.BalancerPriorityClass)
	}
}
