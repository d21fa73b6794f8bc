package manifest

import (
	"strings"
	"testing"
)

// In these texts, "·" stands for a no-break space and "´" for a backtick.
var pasted = strings.NewReplacer("·", "\u00a0", "´", "`").Replace

func TestPastedTextIsNamedWithItsLine(t *testing.T) {
	ds := func(oldNew ...string) string { return edit(daemonSet, oldNew...) }
	const game = "apiVersion: a.example/v1\nkind: Game\nmetadata: {name: g}\nspec:\n"
	long := "[" + strings.Repeat("{},\n", sniffSize)
	for _, test := range []refusal{
		{"´´´yaml\n" + daemonSet + "´´´\n", "line 1: a Markdown code fence"},
		{"´´´\n---\n" + daemonSet, "line 1: a Markdown code fence"},
		{"~~~\n---\n" + daemonSet, "line 1: a Markdown code fence"},
		{"~~~yaml\n" + daemonSet + "~~~\n", "line 1: a Markdown code fence"},
		{daemonSet + "´´´", "line 17: a Markdown code fence"},
		{"Apply this:\n\n´´´yaml\n" + daemonSet + "´´´\n", "line 3: a Markdown code fence"},
		{"Apply this.\n\n´´´yaml\n" + daemonSet + "´´´\n", "line 3: a Markdown code fence"},
		{configMap + "´´´\n", "line 9: a Markdown code fence"},
		{"´´´json\n" + asJSON(daemonSet) + "\n´´´", "line 1: a Markdown code fence"},
		{asJSON(daemonSet) + "\n´´´", "line 2: a Markdown code fence"},
		{long + "{}]\n´´´", "line 65538: a Markdown code fence"},

		{ds("  name", "\tname"), "line 4: a tab"},
		{ds("          protocol", "\t\tprotocol"), "line 16: a tab"},
		{ds("          protocol", "        \tprotocol"), "line 16: a tab"},
		{ds("- name", "-\tname"), "line 10: a tab"},
		{ds("  ", "\t"), "line 4: a tab"},
		{game + "\thostPort: 1", "line 5: a tab"},

		{ds("  ", "··"), "line 4: a no-break space (U+00A0)"},
		{ds(" ", "·"), "line 1: a no-break space"},
		{ds("  ", "· "), "line 4: a no-break space"},
		{ds("      hostNetwork", "    ··hostNetwork"), "line 8: a no-break space"},
		{ds("hostNetwork: true", "hostNetwork:·true"), "line 8: a no-break space"},
		{ds("hostNetwork: true", "hostNetwork: true·"), "line 8: a no-break space"},
		{ds("hostNetwork: true", "hostNetwork: true·# for DNS"), "line 8: a no-break space"},
		{ds("hostNetwork: true", "hostNetwork·: true"), "line 8: a no-break space"},
		{ds("hostNetwork: true", "nodeSelector: {role: edge·}"), "line 8: a no-break space"},
		{ds("name: dns", "name:·dns"), "line 4: a no-break space"},
		{ds("kind: ", "kind: ·"), "line 2: a no-break space"},
		{ds("- name", "-·name"), "line 10: a no-break space"},
		{ds("containers:", "containers:·"), "line 9: a no-break space"},
		{daemonSet + "·\n", "line 17: a no-break space"},
		{daemonSet + "---·\n" + service, "line 17: a no-break space"},
		{game + "··hostPort: 1", "line 5: a no-break space"},
		{game + "  ports:\n  - hostPort:·1", "line 6: a no-break space"},
		{game + "  ports: [{a: 1,·hostPort: 1}]", "line 5: a no-break space"},
		{game + "  ports: [{a:·{hostPort: 1}}]", "line 5: a no-break space"},
		{edit(indented(asJSON(daemonSet)), "\t", "·"), "a no-break space"},
		{edit(indented(asJSON(daemonSet)), `"kind": `, `"kind":·`), "line 3: a no-break space"},
		{long + "··{}]", "line 65537: a no-break space"},
		{ds("  name", "\u200b  name"), "line 4: an invisible character (U+200B)"},
	} {
		if _, err := read(pasted(test.text), true); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q, for:\n%.600s", err, test.want, test.text)
		}
	}
}

const legalText = `apiVersion: v1
kind: ConfigMap
metadata:
  name:	notes # a·comment	with both
  annotations: {hint: "·quoted·", prose: this·is text·}
data:
  plain: Note:·ten·MB·
  quoted: "one
    ´´´
    	two·"
  README.md: | # a comment
    ´´´sh
    	make·all
    ··indented
    ´´´
`

func TestPastedTextInAStringIsLegalAndGetsNoBlame(t *testing.T) {
	legal := pasted(legalText)
	if got, err := readManifests(legal); err != nil || got.Skipped["ConfigMap"] != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := readManifests(legal + " bad: ["); err == nil || !strings.Contains(err.Error(), "bad YAML") {
		t.Errorf("with another mistake: got %v", err)
	}
	withEnv := edit(daemonSet, "- name: main", "- name: main\n        env: [{name: UNIT, value: \u00a0MB}]")
	if _, err := readManifests(withEnv); err != nil {
		t.Error(err)
	}
}
