package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/portdrift/portdrift/internal/model/object"
)

// validate refuses what would make an answer wrong. It does not repeat the API server's other checks.
func validate(in object.API) error {
	name := cmp.Or(in.GetName(), in.GetGenerateName())
	switch {
	case name == "":
		return errors.New("metadata.name is missing: check the indentation under metadata")
	case strings.Contains(name+in.GetNamespace(), "{{"):
		return errTemplate
	}
	if service, ok := in.(*corev1.Service); ok {
		return validateService(&service.Spec, isLive(in))
	}
	if _, template := object.TemplateOf(in); template != nil {
		return cmp.Or(validatePod(&template.Spec, isLive(in)), validateRollout(in))
	}
	return nil
}

func validatePod(spec *corev1.PodSpec, live bool) error {
	if len(spec.Containers) == 0 {
		return errors.New("the pod has no containers: is the text cut short, or its indentation lost?")
	}
	taken := map[corev1.ContainerPort]bool{}
	for group, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			for _, declared := range containers[i].Ports {
				err := validatePort(declared, live)
				if err == nil && group > 0 {
					err = validateClaim(declared, spec.HostNetwork, live, taken)
				}
				if err != nil {
					return fmt.Errorf("container %q: %w", containers[i].Name, err)
				}
			}
		}
	}
	return nil
}

func validatePort(declared corev1.ContainerPort, live bool) error {
	if declared.ContainerPort == 0 {
		return errors.New("a port's containerPort is missing or 0: check its dashes and indentation")
	}
	err := cmp.Or(inRange("containerPort", declared.ContainerPort), inRange("hostPort", declared.HostPort),
		validateProtocol(declared.Protocol))
	if err != nil || live || declared.HostIP == "" {
		return err
	}
	return validateAddress("hostIP", declared.HostIP)
}

// validateClaim has the rules that the API server applies to regular containers alone.
func validateClaim(declared corev1.ContainerPort, hostNetwork, live bool, taken map[corev1.ContainerPort]bool) error {
	claim := corev1.ContainerPort{HostPort: declared.HostPort, HostIP: declared.HostIP}
	claim.Protocol = cmp.Or(declared.Protocol, corev1.ProtocolTCP)
	if hostNetwork {
		claim.HostPort = cmp.Or(claim.HostPort, declared.ContainerPort)
		if claim.HostPort != declared.ContainerPort {
			return fmt.Errorf("hostPort %d must equal containerPort %d with hostNetwork",
				claim.HostPort, declared.ContainerPort)
		}
	}
	if taken[claim] && claim.HostPort != 0 && !live {
		return fmt.Errorf("host port %d/%s is declared twice, so the API server would refuse the pod",
			claim.HostPort, claim.Protocol)
	}
	taken[claim] = true
	return nil
}

func validateService(spec *corev1.ServiceSpec, live bool) error {
	err := cmp.Or(
		oneOf("type", spec.Type, corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort,
			corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName),
		inRange("healthCheckNodePort", spec.HealthCheckNodePort))
	for _, declared := range spec.Ports {
		if declared.Port == 0 {
			return errors.New("a port's port is missing or 0: check its dashes and indentation")
		}
		err = cmp.Or(err, inRange("port", declared.Port), inRange("nodePort", declared.NodePort),
			validateProtocol(declared.Protocol))
	}
	for _, ip := range spec.ExternalIPs {
		if !live {
			err = cmp.Or(err, validateAddress("external IP", ip))
		}
	}
	return err
}

func validateRollout(in object.API) error {
	var err error
	switch in := in.(type) {
	case *appsv1.Deployment:
		err = oneOf("strategy type", in.Spec.Strategy.Type,
			appsv1.RollingUpdateDeploymentStrategyType, appsv1.RecreateDeploymentStrategyType)
		if rolling := in.Spec.Strategy.RollingUpdate; rolling != nil {
			err = cmp.Or(err, validateIntOrPercent(rolling.MaxSurge, rolling.MaxUnavailable))
		}
	case *appsv1.DaemonSet:
		err = oneOf("updateStrategy type", in.Spec.UpdateStrategy.Type,
			appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
		if rolling := in.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
			err = cmp.Or(err, validateIntOrPercent(rolling.MaxSurge, rolling.MaxUnavailable))
		}
	case *corev1.Pod:
		return nil
	}
	if replicas := object.FromWorkload(in).Replicas; replicas < 0 {
		return fmt.Errorf("the number of replicas is negative: %d", replicas)
	}
	return err
}

func validateIntOrPercent(values ...*intstr.IntOrString) error {
	for _, value := range values {
		pods, err := intstr.GetScaledValueFromIntOrPercent(value, 100, true)
		if value != nil && (err != nil || pods < 0) {
			return fmt.Errorf("maxSurge and maxUnavailable take a bare number or a percentage, not %q", value.String())
		}
	}
	return nil
}

// inRange accepts zero, which means that the field is not set.
func inRange(field string, number int32) error {
	if number < 0 || number > math.MaxUint16 {
		return fmt.Errorf("%s %d is out of range: ports run from 1 to 65535", field, number)
	}
	return nil
}

func validateProtocol(protocol corev1.Protocol) error {
	return oneOf("protocol", protocol, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)
}

func oneOf[S ~string](field string, value S, allowed ...S) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s %q is not one of %v", field, value, allowed)
}

func validateAddress(field, text string) error {
	if addr, err := netip.ParseAddr(text); err != nil || addr.Zone() != "" {
		return fmt.Errorf("%s %q is not an IP address", field, text)
	}
	return nil
}
