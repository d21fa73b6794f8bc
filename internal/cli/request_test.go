package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/rogpeppe/go-internal/testscript"
)

// asks runs "asks COMMAND...", and leaves the route and the body of its request in the file "request".
func asks(ts *testscript.TestScript, _ bool, args []string) {
	requests := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := bytes.NewBufferString(r.Method + " " + r.URL.Path + "\n")
		body, _ := io.ReadAll(r.Body)
		if err := json.Indent(request, body, "", "  "); err != nil {
			request.WriteString(err.Error())
		}
		requests <- append(request.Bytes(), '\n')
		http.Error(w, `{"error": "recorded"}`, http.StatusBadRequest)
	}))
	defer server.Close()
	_ = ts.Exec(args[0], append(args[1:], "--aggregator", server.URL)...) // The recorder refuses every request.
	select {
	case request := <-requests:
		ts.Check(os.WriteFile(ts.MkAbs("request"), request, 0o600))
	default:
		ts.Fatalf("no request was sent")
	}
}
