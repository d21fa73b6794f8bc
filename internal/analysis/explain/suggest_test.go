package explain_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/testenv/stage"
)

func TestOnlyAPortThatCanStandInIsSuggested(t *testing.T) {
	offer := regexp.MustCompile(`port (\d+)/TCP is free|portdrift (free)`)
	for taken, want := range map[uint16]string{
		9100: "9101", 2048: "2050", 62000: "62001",
		// Clients know these by their number.
		53: "", 443: "", 5353: "",
		// The neighbours of these are privileged, node ports or ephemeral.
		81: "free", 1020: "free", 29999: "free", 30080: "free", 32767: "free", 40000: "free",
	} {
		c := stage.New("n1")
		c.Listen("n1", fmt.Sprint("0.0.0.0:", taken), stage.Unit("daemon"))
		fixes := strings.Join(checkAll(c.Selection(), apply(deployment("new", 1, taken, onHost)))[0].Fixes, "\n")
		got := ""
		if match := offer.FindStringSubmatch(fixes); match != nil {
			got = match[1] + match[2]
		}
		if fixes == "" || got != want {
			t.Errorf("in place of %d, got %q, want %q: %s", taken, got, want, fixes)
		}
	}
}
