package target

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const maxUnitName = 255

var (
	unitName   = regexp.MustCompile(`^[\w:.\\-]+(?:@[\w:.\\@-]*)?\.[a-z]+$`)
	unitSuffix = regexp.MustCompile(`\.(?:service|socket|scope|slice|target|timer|path|mount|automount|swap|device)$`)
)

func isUnitKind(kind string) bool {
	return strings.EqualFold(kind, "unit") || strings.EqualFold(kind, "units")
}

// looksLikeUnit reports whether a word with no kind before it names a unit that can have sockets.
func looksLikeUnit(word string) bool {
	return endsInAny(word, ".service", ".socket", ".scope") && unitName.MatchString(word)
}

// parseUnit gives the full name of a systemd unit, which is a service unless it says otherwise.
func parseUnit(name string) (string, error) {
	if name == "" {
		return "", errors.New("the unit has no name: write unit/NAME")
	}
	full := name
	if !unitSuffix.MatchString(name) {
		full += ".service"
	}
	switch {
	case len(full) > maxUnitName:
		return "", fmt.Errorf("%q is too long for the name of a unit", clip(name))
	case !unitName.MatchString(full):
		return "", fmt.Errorf(`%q is not the name of a unit, which has only letters, digits and any of :_.-\@`, clip(name))
	case strings.HasSuffix(unitSuffix.ReplaceAllString(full, ""), "@"):
		return "", fmt.Errorf("%q is a template: name its instance after the @", clip(name))
	}
	return full, nil
}
