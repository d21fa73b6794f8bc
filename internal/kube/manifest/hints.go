package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"github.com/portdrift/portdrift/internal/model/object"
)

var errTemplate = errors.New("{{ }} is an unrendered template: render it first, as with `helm template`")

// relevantFields are the fields that an answer depends on, in lower case. An unknown field with one of
// these names is misplaced or misspelled. Other unknown fields may belong to another Kubernetes version.
var relevantFields = strings.Fields(`apiversion kind metadata name namespace labels items spec template jobtemplate
	containers initcontainers restartpolicy hostnetwork ports port containerport hostport hostip protocol
	nodename nodeselector affinity nodeaffinity requiredduringschedulingignoredduringexecution
	nodeselectorterms matchexpressions matchfields tolerations taints key operator effect value values
	unschedulable priorityclassname replicas parallelism completions strategy updatestrategy rollingupdate
	maxsurge maxunavailable type nodeport externalips healthchecknodeport loadbalancerclass`)

// explainDecoding rewords an error of the decoder. It returns nil if the only faults are unknown fields
// that are allowed, or that cannot change an answer.
func explainDecoding(err error, allowUnknown bool) error {
	strict, ok := runtime.AsStrictDecodingError(err)
	if !ok {
		return explainType(err)
	}
	for _, err := range strict.Errors() {
		field, ok := errors.AsType[kjson.FieldError](err)
		if !ok {
			return err
		}
		path := field.FieldPath()
		// In flow style, "hostPort:80" without a space is one key.
		name, _, _ := strings.Cut(path[strings.LastIndexByte(path, '.')+1:], ":")
		switch {
		case strings.HasPrefix(err.Error(), "duplicate"):
			return fmt.Errorf("duplicate key %q", path)
		case allowUnknown, strings.HasPrefix(path, "status."):
		case slices.Contains(relevantFields, strings.ToLower(name)), strings.Contains(path, "ports["):
			return fmt.Errorf("%s is not a field, so Kubernetes would drop it: check its indentation and spelling", path)
		}
	}
	return nil
}

var structField = regexp.MustCompile(`^.*\b[A-Z]\w*\.`)

// typeNames are JSON's types as the author of a manifest knows them.
var typeNames = map[string]string{
	"string": "text", "number": "a number", "bool": "a boolean", "array": "a list", "object": "a mapping",
}

// explainType rewords the error for a value of the wrong type.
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
		return fmt.Errorf("%s is %s, which is out of range or no whole number", field, cmp.Or(number, typeNames[found]))
	case wanted == reflect.Bool && found == "string":
		return fmt.Errorf("%s is quoted or is text, and must be a bare true or false", field)
	case wanted == reflect.String && (found == "number" || found == "bool"):
		return fmt.Errorf("%s holds %s where text belongs: quote it", field, typeNames[found])
	case wanted == reflect.Slice:
		return fmt.Errorf("%s is %s where a list belongs: check its dashes and indentation", field, typeNames[found])
	}
	return fmt.Errorf("%s holds %s that does not belong there: check its indentation", field, typeNames[found])
}

var builtInKinds = []object.Kind{
	object.KindPod, object.KindNode, object.KindService, object.KindDaemonSet, object.KindDeployment,
	object.KindReplicaSet, object.KindReplicationController, object.KindStatefulSet, object.KindJob,
	object.KindCronJob, object.KindPodTemplate, "List",
}

// checkKind refuses an unknown kind that is a template, or a misspelling of a known one.
func checkKind(head header) error {
	for _, kind := range builtInKinds {
		for _, name := range []string{string(kind), string(kind) + "List"} {
			if head.builtIn() && strings.EqualFold(strings.TrimSpace(string(head.Kind)), name) {
				return fmt.Errorf("kind %q must be spelled %s", head.Kind, name)
			}
		}
	}
	if strings.Contains(string(head.Kind), "{{") {
		return errTemplate
	}
	return nil
}

// givenTwice explains two manifests of one object that differ.
func givenTwice(first origin, second *source) error {
	message := fmt.Sprintf("it is given twice, and differs from the one in document %d of %s", first.document, first.source.name)
	if first.source.builtFrom.File != "" {
		message = "it is given twice, and differs from the one in " + first.source.name
	}
	folder, subfolders := second.folder, []string{filepath.Dir(first.source.path), filepath.Dir(second.path)}
	if folder == "" || folder != first.source.folder || subfolders[0] == subfolders[1] {
		return errors.New(message)
	}
	holds := "the subfolders " + strings.Join(subfolders, " and ") + " hold"
	if at := slices.Index(subfolders, folder); at >= 0 {
		holds = "the subfolder " + subfolders[1-at] + " holds"
	}
	return fmt.Errorf("%s: %s the same object, and a folder is read with its subfolders. "+
		"Name only the files or the subfolder that you apply together", message, holds)
}

// checkList refuses a List with fields that only an item can have, or with two "items".
func checkList(raw []byte) error {
	var list struct {
		Items json.RawMessage `json:"items"`
		Spec  json.RawMessage `json:"spec"`
	}
	duplicates, err := kjson.UnmarshalStrict(raw, &list, kjson.DisallowDuplicateFields)
	if list.Spec != nil {
		return errors.New("the List has a spec of its own: has an item lost its indentation?")
	}
	return cmp.Or(err, explainDecoding(runtime.NewStrictDecodingError(duplicates), true))
}

// checkKindless refuses a fragment of an object. It accepts other text that has no kind, such as
// the "Pulled:" lines that Helm prints, or a chart's values in a folder.
func checkKindless(raw []byte, inFolder, hasItems bool) error {
	var fields map[string]json.RawMessage
	if json.Unmarshal(raw, &fields) != nil && !inFolder {
		return errors.New("this is not a Kubernetes object")
	}
	objectFields := []string{"metadata", "spec", "template", "containers", "hostNetwork", "containerPort", "hostPort"}
	if !inFolder {
		objectFields = append(objectFields, "apiVersion", "ports", "nodeSelector", "tolerations", "affinity")
	} else if hasItems {
		objectFields = append(objectFields, "apiVersion")
	}
	for _, name := range objectFields {
		if fields[name] != nil {
			return fmt.Errorf("there is %s but no kind: is the text cut short, or its indentation lost?", name)
		}
	}
	return nil
}
