package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"github.com/portdrift/portdrift/internal/report"
)

// reply is the body of any answer.
type reply interface {
	report.Drift | report.Ports | report.Why | report.Check | report.Free | failure
}

func send[R reply](w http.ResponseWriter, status int, body R, write func(io.Writer, R) error) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	// An error here means that the caller has gone.
	_ = write(w, body)
}

func encode[R reply](w io.Writer, body R) error { return json.NewEncoder(w).Encode(body) }

func encodeDrift(w io.Writer, body report.Drift) error { return encodeLong(w, &body, &body.Findings) }

func encodePorts(w io.Writer, body report.Ports) error { return encodeLong(w, &body, &body.Ports) }

// encodeLong writes a body whose first list may have a hundred thousand items, one item at a time.
// The encoder alone would hold all of the text in memory, twice over.
func encodeLong[R reply, T *report.Finding | report.Entry](w io.Writer, body *R, list *[]T) error {
	items := *list
	*list = []T{}
	frame, err := json.Marshal(body)
	if err != nil {
		return err
	}
	inside := bytes.Index(frame, []byte("[]")) + 1
	// The buffer keeps its first error, and returns it from each later call.
	out := bufio.NewWriterSize(w, 64<<10)
	_, _ = out.Write(frame[:inside])
	encoder := json.NewEncoder(out)
	for i := range items {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		if err := encoder.Encode(&items[i]); err != nil {
			return err
		}
	}
	_, _ = out.Write(append(frame[inside:], '\n'))
	return out.Flush()
}
