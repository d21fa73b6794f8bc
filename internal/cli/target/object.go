package target

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/portdrift/portdrift/internal/model/object"
)

var shortNames = map[object.Kind]string{
	object.KindPod:                   "po",
	object.KindService:               "svc",
	object.KindDaemonSet:             "ds",
	object.KindDeployment:            "deploy",
	object.KindReplicaSet:            "rs",
	object.KindReplicationController: "rc",
	object.KindStatefulSet:           "sts",
	object.KindJob:                   "job",
	object.KindCronJob:               "cj",
}

// parseKind accepts kubectl's names for a kind: short, singular or plural, with an optional version and group.
func parseKind(text string) (object.Kind, bool) {
	name, group, _ := strings.Cut(strings.ToLower(text), ".")
	switch strings.Trim(strings.TrimPrefix(group, "v1"), ".") {
	case "", "apps", "batch", "extensions":
	default:
		return "", false
	}
	for kind, short := range shortNames {
		if name == short || strings.EqualFold(strings.TrimSuffix(name, "s"), string(kind)) {
			return kind, true
		}
	}
	return "", false
}

func parseObject(kind object.Kind, name string) (object.Ref, error) {
	switch {
	case name == "":
		return object.Ref{}, fmt.Errorf("the %s has no name: write %s/NAME", kind, strings.ToLower(string(kind)))
	case strings.Contains(name, "/"):
		return object.Ref{}, fmt.Errorf("%q is not the name of a %s: give the namespace with -n", clip(name), kind)
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return object.Ref{}, fmt.Errorf(
			"%q is not the name of a %s, which has only lower-case letters, digits, dots and dashes", clip(name), kind)
	}
	return object.Ref{Kind: kind, Name: name}, nil
}
