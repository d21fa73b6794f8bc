package deploy_test

import (
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

const configuration = "ValidatingWebhookConfiguration/portdrift"

func TestAdmissionIsOffByDefault(t *testing.T) {
	// The values of an older release have no such key, and --reuse-values does not add it.
	for _, values := range []string{"", "admission: null"} {
		for key, text := range render(t, values) {
			if key == configuration || strings.Contains(text, "admission") {
				t.Errorf("with %q, %s has:\n%s", values, key, text)
			}
		}
	}
}

func TestAdmissionFailsOpen(t *testing.T) {
	all := render(t, "{admission: {enabled: true}, tls: {existingSecret: mine}, "+
		"networkPolicy: {enabled: true, admissionFrom: [{ipBlock: {cidr: 192.0.2.0/28}}]}}")
	webhooks := object[admissionv1.ValidatingWebhookConfiguration](t, all, configuration).Webhooks
	equal(t, "webhooks", len(webhooks), 4)
	for _, webhook := range webhooks {
		equal(t, "failurePolicy", webhook.FailurePolicy, new(admissionv1.Ignore))
		equal(t, "timeoutSeconds", webhook.TimeoutSeconds, new(int32(2)))
		equal(t, "caBundle", webhook.ClientConfig.CABundle, nil)
		equal(t, "namespace", webhook.ClientConfig.Service.Namespace, "ops")
	}
	container := all.aggregator(t).Spec.Containers[0]
	equal(t, "the default mode", slices.Contains(container.Args, "--admission-mode=warn"), true)
	equal(t, "the grant", slices.Contains(all.grants(t), "ClusterRole get patch validatingwebhookconfigurations portdrift"), true)
	ingress := object[networkingv1.NetworkPolicy](t, all, "NetworkPolicy/portdrift-aggregator").Spec.Ingress
	equal(t, "the port that is let in", ingress[2].Ports[0].Port.IntVal, container.Ports[2].ContainerPort)
	equal(t, "who is let in", ingress[2].From[0].IPBlock.CIDR, "192.0.2.0/28")
}

func TestAdmissionRefusesWhatCannotWork(t *testing.T) {
	for values, want := range map[string]string{
		"admission: {enabled: true}":              "needs Kubernetes 1.28",
		"admission: {enabled: true, mode: block}": "mode",
	} {
		if out, err := helmTemplate(t, values, "--kube-version", "1.27.9-eks-1"); err == nil || !strings.Contains(out, want) {
			t.Errorf("%s: got %v, want an error with %q: %s", values, err, want, out)
		}
	}
}
