package expected

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"time"
)

// Watch calls apply with the file's list at once and whenever the file changes, until the context
// ends. A bad file is logged and skipped, so that the last good list stays in force.
func Watch(ctx context.Context, path string, every time.Duration, apply func(List)) {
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
			var list List
			if err == nil {
				list, err = Parse(data)
			}
			if err != nil {
				slog.Error("the list of expected drift is refused, and the last good one stays in force", "file", path, "error", err)
			} else {
				slog.Info("loaded the list of expected drift", "entries", len(list))
				apply(list)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
