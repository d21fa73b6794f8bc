package target

import (
	"regexp"

	"github.com/portdrift/portdrift/internal/model/query"
)

var (
	journalPrefix = regexp.MustCompile(`(?:^|\s)(?:([A-Za-z][\w.-]{0,62}) )?([A-Za-z][\w.@-]{0,62})\[\d+\]: `)
	programPrefix = regexp.MustCompile(`^\s*(?:/\S*/)?([a-z][\w.-]{1,62}): `)
	notAProgram   = regexp.MustCompile(`(?i)^(?:bind|listen|err|fatal|panic|warn|warning|info|crit|critical|failed|cause|msg|message|.*error|.*exception)$`)
)

// printerOf reads who printed a line, as the journal and Unix programs put that first.
func printerOf(line string) query.Printer {
	if match := journalPrefix.FindStringSubmatch(line); match != nil {
		return query.Printer{Host: match[1], Program: match[2]}
	}
	if match := programPrefix.FindStringSubmatch(line); match != nil && !notAProgram.MatchString(match[1]) {
		return query.Printer{Program: match[1]}
	}
	return query.Printer{}
}
