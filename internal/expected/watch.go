package expected

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"
)

// Load reads the list in a file.
func Load(path string) (List, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	list, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return list, nil
}

// Watch calls apply with the file's list at once and whenever the file changes, until the context
// ends. For a bad file apply gets the error, so that the last good list can stay in force.
func Watch(ctx context.Context, path string, every time.Duration, apply func(List, error)) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	var last []byte
	for first := true; ; first = false {
		data, err := os.ReadFile(path)
		if err != nil {
			data = []byte(err.Error())
		}
		if first || !bytes.Equal(data, last) {
			last = data
			list, err := Load(path)
			if err != nil {
				slog.Error("the list of expected drift is refused, and the last good one stays in force", "error", err)
			} else {
				slog.Info("loaded the list of expected drift", "entries", len(list))
			}
			apply(list, err)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
