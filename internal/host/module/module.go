//go:build linux

// Package module tells whether a kernel module is there, without causing it to load.
package module

import (
	"bufio"
	"bytes"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Module is a kernel module that a netlink request would load as a side effect. It is safe for concurrent use.
type Module struct {
	Name string
	// Symbol is one of its functions.
	Symbol string

	once    sync.Once
	builtIn bool
}

// Present reports whether a request to the module can be sent without causing it to load.
func (m *Module) Present() bool {
	if unix.Access("/sys/module/"+m.Name, unix.F_OK) == nil {
		return true
	}
	m.once.Do(func() {
		// Without /proc/modules the kernel cannot load modules, so asking is safe. Without /sys/module there is
		// no way to check, so the module is assumed to be there.
		m.builtIn = unix.Access("/proc/modules", unix.F_OK) != nil || unix.Access("/sys/module", unix.F_OK) != nil ||
			mayHaveSymbol("/proc/kallsyms", m.Symbol)
	})
	return m.builtIn
}

// mayHaveSymbol is false only if the whole symbol table was read and lacks the name. A built-in module with no
// parameters has no folder in /sys/module, so only its symbols show it.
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
