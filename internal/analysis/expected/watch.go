package expected

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// Watch calls apply with the file at once and whenever it changes, until the context ends. Where no
// entry can be told from the next, the last list stays in force.
func Watch(ctx context.Context, path string, every time.Duration, apply func(File)) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	var last []byte
	var inForce List
	for first := true; ; first = false {
		data, err := os.ReadFile(path)
		if err != nil {
			data = []byte(err.Error())
		}
		if first || !bytes.Equal(data, last) {
			var file File
			if err == nil {
				file, err = Parse(data)
			}
			if err != nil {
				file = File{List: inForce, Invalid: []report.ExpectedEntry{{Error: text.Line(err.Error())}}}
			}
			for _, bad := range file.Invalid {
				slog.Error("part of the list of expected drift is ignored", "file", path, "entry", bad.Position, "error", bad.Error)
			}
			slog.Info("loaded the list of expected drift", "entries", len(file.List))
			apply(file)
			last, inForce = data, file.List
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
