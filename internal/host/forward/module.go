//go:build linux

package forward

import (
	"bufio"
	"bytes"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// module is a part of the kernel that a question about it would load.
type module struct {
	name string
	// symbol is one of its functions.
	symbol string

	once    sync.Once
	builtIn bool
}

// present reports whether the module can be asked without loading it.
func (m *module) present() bool {
	if unix.Access("/sys/module/"+m.name, unix.F_OK) == nil {
		return true
	}
	m.once.Do(func() {
		// Without the list of modules the kernel can load none, and without /sys there is no telling.
		m.builtIn = unix.Access("/proc/modules", unix.F_OK) != nil || unix.Access("/sys/module", unix.F_OK) != nil ||
			mayHaveSymbol("/proc/kallsyms", m.symbol)
	})
	return m.builtIn
}

// mayHaveSymbol is false only if a whole table of symbols lacks the name. A part that is built in
// and has no parameters leaves no other trace.
func mayHaveSymbol(table, name string) bool {
	file, err := os.Open(table)
	if err != nil {
		return true
	}
	defer file.Close()
	suffix, empty := []byte(" "+name), true
	lines := bufio.NewScanner(file)
	for ; lines.Scan(); empty = false {
		if bytes.HasSuffix(lines.Bytes(), suffix) {
			return true
		}
	}
	return empty || lines.Err() != nil
}
