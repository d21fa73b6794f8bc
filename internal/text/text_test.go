package text

import (
	"os/exec"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/testenv"
)

func TestFormatting(t *testing.T) {
	for _, r := range [][2]string{
		{Clean("a\x1b[2J\n\xff\u202eé"), "a?[2J???é"},
		{Line(" a\n\tb\x07 "), "a b?"},
		{Clip("éééé", 6), "é..."},
		{Clip("abcdef", 6), "abcdef"},
		{List([]string{"a", "b", "c"}, 3), "a, b and c"},
		{List([]string{"a", "b", "c"}, 2), "a, b and c"},
		{List([]string{"a", "b", "c", "d"}, 2), "a, b and 2 more"},
		{Count(1, "node") + ", " + Count(0, "node"), "1 node, 0 nodes"},
		{Age(-time.Second) + Age(119*time.Second) + Age(3*time.Hour) + Age(72*time.Hour), "0s119s3h3d"},
	} {
		if r[0] != r[1] {
			t.Errorf("got %q, want %q", r[0], r[1])
		}
	}
}

func TestShellReadsAQuotedNameAsOneWord(t *testing.T) {
	shell := testenv.Tool(t, "sh")
	for _, name := range []string{
		"plain.service", "two words", "it's", "$(echo no)", "`echo no`", "a;b", "*", "", `back\slash`, "~",
	} {
		got, err := exec.Command(shell, "-c", "printf '[%s]' "+Quote(name)).Output()
		if err != nil || string(got) != "["+name+"]" {
			t.Errorf("%q came out as %q (%v)", name, got, err)
		}
	}
}
