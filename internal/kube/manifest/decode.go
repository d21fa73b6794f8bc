package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	kjson "sigs.k8s.io/json"

	"github.com/portdrift/portdrift/internal/model/object"
)

// weighty are the fields that an answer depends on, in lower case. Where Kubernetes does not know
// one of them, it has slipped or is misspelled. Other unknown fields may be of another version.
var weighty = setOf(`apiversion kind metadata name namespace labels items spec template jobtemplate
	containers initcontainers restartpolicy hostnetwork ports port containerport hostport hostip protocol
	nodename nodeselector affinity nodeaffinity requiredduringschedulingignoredduringexecution
	nodeselectorterms matchexpressions matchfields tolerations taints key operator effect value values
	unschedulable priorityclassname replicas parallelism completions strategy updatestrategy rollingupdate
	maxsurge maxunavailable type nodeport externalips healthchecknodeport loadbalancerclass`)

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// isLive reports whether an object came from an API server, which has therefore accepted it.
func isLive(in object.API) bool { return in.GetUID() != "" || in.GetResourceVersion() != "" }

func (r *reader) decode(in object.API, raw []byte) error {
	strays, err := kjson.UnmarshalStrict(raw, in)
	if err != nil {
		return explainType(err)
	}
	for _, stray := range strays {
		field, ok := errors.AsType[kjson.FieldError](stray)
		if !ok {
			return stray
		}
		path := field.FieldPath()
		name := path[strings.LastIndexByte(path, '.')+1:]
		switch {
		case strings.HasPrefix(stray.Error(), "duplicate"):
			return fmt.Errorf("duplicate key %q", path)
		case strings.HasPrefix(path, "status."), isLive(in) && !r.Apply:
		case weighty[strings.ToLower(name)], strings.Contains(path, "ports["), runTogether(name):
			return fmt.Errorf("%s is not a field, so Kubernetes would drop it: check its indentation and spelling", path)
		}
	}
	return nil
}

// runTogether recognizes "hostPort:80" in flow style, which for want of a space is one key.
func runTogether(name string) bool {
	key, _, found := strings.Cut(name, ":")
	return found && weighty[strings.ToLower(key)]
}

var structField = regexp.MustCompile(`^.*\b[A-Z]\w*\.`)

func explainType(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	field := cmp.Or(structField.ReplaceAllString(mismatch.Field, ""), "a field")
	found, number, _ := strings.Cut(mismatch.Value, " ")
	switch wanted := mismatch.Type.Kind(); {
	case wanted >= reflect.Int && wanted <= reflect.Int64:
		if found == "string" {
			return fmt.Errorf("%s is quoted or is text, and must be a bare number", field)
		}
		return fmt.Errorf("%s is %s, which is out of range or no whole number", field, cmp.Or(number, shapes[found]))
	case wanted == reflect.Bool && found == "string":
		return fmt.Errorf("%s is quoted or is text, and must be a bare true or false", field)
	case wanted == reflect.String && (found == "number" || found == "bool"):
		return fmt.Errorf("%s holds %s where text belongs: quote it", field, shapes[found])
	case wanted == reflect.Slice:
		return fmt.Errorf("%s is %s where a list belongs: check its dashes and indentation", field, shapes[found])
	}
	return fmt.Errorf("%s holds %s that does not belong there: check its indentation", field, shapes[found])
}

// shapes names JSON's types as the author of a manifest knows them.
var shapes = map[string]string{
	"string": "text", "number": "a number", "bool": "a boolean", "array": "a list", "object": "a mapping",
}
