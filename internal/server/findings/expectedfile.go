package findings

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/expected"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// WatchExpected loads the list of accepted drift at once and whenever its file changes, until the context
// ends. While the file as a whole cannot be read, the last list stays in force.
func (t *Tracker) WatchExpected(ctx context.Context, path string) {
	ticker := time.NewTicker(2 * time.Second)
	defer ticker.Stop()
	var last []byte
	for first := true; ; first = false {
		data, err := os.ReadFile(path)
		if err != nil {
			data = []byte(err.Error())
		}
		if first || !bytes.Equal(data, last) {
			var file expected.File
			if err == nil {
				file, err = expected.Parse(data)
			}
			if err != nil {
				file = expected.File{List: t.expected.Load().List, Invalid: []report.ExpectedEntry{{Error: text.Line(err.Error())}}}
			}
			for _, bad := range file.Invalid {
				slog.Error("part of the list of expected drift is ignored", "file", path, "entry", bad.Position, "error", bad.Error)
			}
			slog.Info("loaded the list of expected drift", "entries", len(file.List))
			t.SetExpected(file)
			last = data
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
