package api

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/portdrift/portdrift/internal/model/report"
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

func decode[R reply](r io.Reader, body *R) error { return json.NewDecoder(r).Decode(body) }
