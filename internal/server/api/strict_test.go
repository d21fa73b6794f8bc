package api

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/portdrift/portdrift/internal/model/query"
)

func TestAnAggregatorThatIgnoresStrictIsRefused(t *testing.T) {
	older := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"results": [{"verdict": "free"}], "coverage": {"since": "2026-03-01T03:00:00Z"}}`)
	}))
	defer older.Close()
	client := &Client{URL: older.URL, HTTP: older.Client()}
	if _, err := client.Check(t.Context(), query.Check{}); err != nil {
		t.Errorf("a plain check gave %v", err)
	}
	if _, err := client.Check(t.Context(), query.Check{Strict: true}); !errors.As(err, new(query.Refusal)) {
		t.Errorf("a strict check gave %v, want a refusal", err)
	}
}
