//go:build linux

package module

import (
	"os"
	"testing"

	"github.com/portdrift/portdrift/internal/host/hosttest"
)

func TestMayHaveSymbol(t *testing.T) {
	table := t.TempDir() + "/kallsyms"
	for content, want := range map[string]bool{
		"0000 T nft_do_chain\n0000 t other\n": true,
		"0000 t nft_do_chain_inet\n":          false,
		"":                                    true,
	} {
		hosttest.Must(t, os.WriteFile(table, []byte(content), 0o600))
		if got := mayHaveSymbol(table, "nft_do_chain"); got != want {
			t.Errorf("in %q: got %t", content, got)
		}
	}
}
