package render

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

var (
	githubCommands = map[level]string{levelError: "error", levelWarning: "warning", levelNote: "notice"}
	githubMessage  = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	githubProperty = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
)

// GitHub writes the answer as workflow commands of GitHub Actions, one a line and nothing else.
func GitHub(w io.Writer, answer report.Check) error {
	out := bufio.NewWriter(w)
	for _, a := range annotations(answer) {
		place, message := "", strings.Join(a.sentences, "\n")
		if a.file == stdin && a.rule != ruleGap {
			message += "\nAt " + position(a.file, a.line) + "."
		} else if a.file != stdin && a.file != "" {
			place = fmt.Sprintf("file=%s,line=%d,", githubProperty.Replace(text.Clean(a.file)), a.line)
		}
		fmt.Fprintf(out, "::%s %stitle=portdrift %s::%s\n", githubCommands[a.level], place, a.id, githubMessage.Replace(message))
	}
	return out.Flush()
}
