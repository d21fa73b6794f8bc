package render

import (
	"fmt"

	"github.com/portdrift/portdrift/internal/analysis/reserved"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/text"
)

// AboutReserved says what the entries of -o reserved hold and leave out. unread is why those in force are not among them.
func (p *Page) AboutReserved(proposal reserved.Proposal, inForce int, unread error) {
	say := func(format string, daemons []string) {
		if len(daemons) > 0 {
			p.wrap("", "  ", fmt.Sprintf(format, text.List(names(daemons, text.Line), 3)))
		}
	}
	switch {
	case len(proposal.New) == 0:
		p.line("No host daemon was seen that needs a new entry.")
	case unread != nil:
		p.wrap("", "  ", fmt.Sprintf("The entries in force could not be read (%s). If there are any, add these to them: Helm replaces the whole list.", unread))
	case inForce > 0:
		p.wrap("", "  ", fmt.Sprintf("The entries in force (%d) come first, and then the new ones (%d).", inForce, len(proposal.New)))
	}
	say("Left out, for a port in the ephemeral range: %s. If that port is fixed, add it by hand.", proposal.Random)
	say(fmt.Sprintf("Left out, for more than %d ports: %%s.", object.MaxReservedPorts), proposal.TooWide)
	if proposal.ByHostname {
		p.wrap("", "  ", "An entry for one node covers no node that comes later. With -l KEY=VALUE, a daemon that all such nodes have gets that selector.")
	}
	if len(proposal.New) > 0 {
		p.wrap("", "  ", "Save this as reserved.yaml, and pass it to helm upgrade with --reset-then-reuse-values -f reserved.yaml.")
	}
}
