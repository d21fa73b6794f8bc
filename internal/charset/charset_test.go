package charset

import (
	"io"
	"strings"
	"testing"
)

func TestDecode(t *testing.T) {
	for input, want := range map[string]string{
		"":                           "",
		"a":                          "a",
		"aé":                         "aé",
		"\xef\xbb\xbfaé":             "aé",
		"\xff\xfea\x00\xe9\x00":      "aé",
		"\xfe\xff\x00a\x00\xe9":      "aé",
		"a\x00\xe9\x00":              "aé",
		"\x00a\x00\xe9":              "aé",
		"# caf\xe9 in Latin-1\na: b": "# caf\ufffd in Latin-1\na: b",
	} {
		if got, err := io.ReadAll(Decode(strings.NewReader(input))); err != nil || string(got) != want {
			t.Errorf("Decode(%q) = %q, %v, want %q", input, got, err, want)
		}
	}
}
