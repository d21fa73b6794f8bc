package expected

import (
	"strings"
	"testing"
)

func TestParseReadsEveryEncoding(t *testing.T) {
	// The second entry has a syntax error, so each entry is parsed separately.
	const entries = "- reason: first\n- [}\n- reason: last\n"
	letters := strings.Split(entries, "")
	for name, text := range map[string]string{
		"UTF-8 with a BOM":    "\ufeff" + entries,
		"UTF-16LE with a BOM": "\xff\xfe" + strings.Join(letters, "\x00") + "\x00",
		"UTF-16BE with a BOM": "\xfe\xff\x00" + strings.Join(letters, "\x00"),
		"a Latin-1 comment":   "# caf\xe9\n" + entries,
	} {
		file, err := Parse([]byte(text))
		if err != nil || len(file.List) != 2 || file.List[1].Reason != "last" || len(file.Invalid) != 1 {
			t.Errorf("%s: got %+v, %v, want two valid entries and one invalid", name, file, err)
		}
	}
}

func TestParseChecksFieldsInOwnersAndAliases(t *testing.T) {
	const first = "- &first {reason: first, owner: &owner {unit: a}, nodeSelector: &labels {role: &empty ''}}\n"
	for entry, want := range map[string]string{
		"{reason: x, position: 1}":                       `unknown field "position"`,
		"{reason: x, owner: *owner, with: [{units: b}]}": `unknown field "units"`,
		"{reason: x, owner: *owner, with: [{unit: ''}]}": `field "unit" is empty`,
		"{reason: x, owner: *labels}":                    `unknown field "role"`,
		"{reason: x, address: *empty}":                   `field "address" is empty`,
		"{<<: *first, port: 1}":                          `unknown field "port"`,
		"{<<: [*first, *labels]}":                        `unknown field "role"`,
	} {
		file, err := Parse([]byte(first + "- " + entry + "\n- {<<: *first, with: [*owner]}"))
		if err != nil || len(file.List) != 2 || len(file.Invalid) != 1 || file.Invalid[0].Error != want {
			t.Errorf("%s: got %+v, %v, want only this entry refused with %q", entry, file, err, want)
		}
	}
}
