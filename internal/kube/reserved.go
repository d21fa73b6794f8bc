package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReservedValue returns the chart value reserved that is installed, as YAML, or "" if there is none. With no
// namespace, it looks in all.
func (c *Client) ReservedValue(ctx context.Context, namespace string) (string, error) {
	var found corev1.ConfigMapList
	request := c.Query("configmaps", metav1.ListOptions{FieldSelector: "metadata.name=portdrift-reserved"}).Namespace(namespace)
	if err := Do(ctx, request, &found); err != nil || len(found.Items) == 0 {
		return "", err
	}
	if len(found.Items) > 1 {
		return "", fmt.Errorf("the ConfigMap portdrift-reserved is in both %s and %s; choose with --aggregator-namespace",
			found.Items[0].Namespace, found.Items[1].Namespace)
	}
	return found.Items[0].Data["reserved.yaml"], nil
}
