// Package target reads what `portdrift why` is asked about: a port, an object, or the error that
// the user is looking at.
package target

import (
	"errors"
	"fmt"
	"strings"

	"github.com/portdrift/portdrift/internal/object"
	"github.com/portdrift/portdrift/internal/port"
)

// Target is the subject of a question. Exactly one of Binds, Object and Scheduling is set.
type Target struct {
	// Binds have no Protocol where none was stated, and the zero Addr for none or for "*".
	Binds []port.Bind
	// Object has no Namespace.
	Object     object.Ref
	Scheduling *Scheduling
	// Pasted means that the target came from an error line.
	Pasted bool
}

// ErrNoPort is wrapped by the error for a failed bind whose message does not say which port.
var ErrNoPort = errors.New("this bind error names no port")

// Parse reads a command-line argument.
func Parse(text string) (Target, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	words := strings.Fields(text)
	if len(words) == 0 {
		return Target{}, errors.New("the target is empty: " + forms)
	}
	if kind, name, found := strings.Cut(strings.Join(words, "/"), "/"); found && len(words) <= 2 {
		if kind, known := kindNamed(kind); known {
			ref, err := parseObject(kind, name)
			return Target{Object: ref}, err
		}
	}
	bind, portErr := ParsePort(text)
	if portErr == nil {
		return Target{Binds: []port.Bind{bind}}, nil
	}
	target, err := ParseLog(strings.NewReader(text))
	if err != nil && strings.Contains(text, "\n") {
		// A terminal or a chat window may have wrapped the line.
		target, err = ParseLog(strings.NewReader(strings.Join(words, " ")))
	}
	switch {
	case !errors.Is(err, errNothing):
		return target, err
	case len(words) > 1:
		return Target{}, fmt.Errorf("%q is no bind error or FailedScheduling message: %s", clip(text), forms)
	case looksLikePort(text):
		return Target{}, portErr
	case strings.Contains(text, "/"):
		kind, _, _ := strings.Cut(text, "/")
		return Target{}, fmt.Errorf("kind %q is not one of pod, ds, deploy, sts, rs, rc, job, cronjob and svc", clip(kind))
	}
	return Target{}, fmt.Errorf("%q is not a target: %s", clip(text), forms)
}

const forms = "give a port (53/udp), an address (127.0.0.1:53), an object (pod/NAME) or an error line"

// clip shortens text that an error repeats.
func clip(text string) string {
	const most = 60
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}
