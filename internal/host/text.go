//go:build linux

package host

import (
	"strings"
	"unicode"

	"github.com/portdrift/portdrift/internal/port"
)

// clean makes valid, printable UTF-8 of a name that any user of the node may have chosen.
func clean(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, strings.ToValidUTF8(text, "?"))
}

func cleanOwner(owner port.Owner) port.Owner {
	owner.Process, owner.Unit, owner.Link = clean(owner.Process), clean(owner.Unit), clean(owner.Link)
	return owner
}
