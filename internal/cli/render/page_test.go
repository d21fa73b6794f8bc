package render

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/text"
)

func written(style Style, write func(*Page)) string {
	var out strings.Builder
	page := NewPage(&out, style)
	write(page)
	_ = page.Flush() // A Builder never fails.
	return out.String()
}

func TestCommandsAreNeverBroken(t *testing.T) {
	for _, command := range []string{
		"`systemctl disable --now 'two  spaces. and a dot.service'`",
		"`kubectl delete pod -n shop web-0`.",
		`{key: "gpu", operator: Exists, effect: NoSchedule}`,
	} {
		for words := range 25 {
			fix := strings.Repeat("word ", words) + command
			if got := written(Style{}, func(p *Page) { p.paragraph("Fix: ", fix) }); !strings.Contains(got, command) {
				t.Fatalf("the command cannot be copied from:\n%s", got)
			}
		}
	}
}

func TestACommandAfterAnotherIsNotBroken(t *testing.T) {
	const command = "`kubectl delete pod -n shop web-0`"
	for words := range 25 {
		fix := strings.Repeat("word ", words) + "Edit `reserved`. Then run " + command
		if got := written(Style{}, func(p *Page) { p.paragraph("Fix: ", fix) }); !strings.Contains(got, command) {
			t.Fatalf("the command cannot be copied from:\n%s", got)
		}
	}
}

func TestWrappingKeepsEveryWordWithinTheWidth(t *testing.T) {
	dice, letters := rand.New(rand.NewPCG(1, 1)), []rune("abc\x1b\a\u202eé")
	for range 200 {
		words := make([]string, 1+dice.IntN(60))
		for i := range words {
			for range 1 + dice.IntN(30) {
				words[i] += string(letters[dice.IntN(len(letters))])
			}
		}
		got := written(Style{}, func(p *Page) { p.paragraph("  ", strings.Join(words, " ")) })
		for line := range strings.Lines(got) {
			if length(line) > width+1 {
				t.Fatalf("too long: %q", line)
			}
		}
		if want := text.Clean(strings.Join(words, " ")); strings.Join(strings.Fields(got), " ") != want {
			t.Fatalf("got %q, want the words of %q", got, want)
		}
	}
}

func TestColourMarksOnlyTheVerdict(t *testing.T) {
	got := written(Style{Colour: true}, func(p *Page) { p.line("Blocked on \x1b[2Jn1: Free") })
	if want := "\x1b[1;31mBlocked\x1b[0m on ?[2Jn1: Free\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
