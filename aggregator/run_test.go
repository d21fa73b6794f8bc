package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/server"
	"github.com/portdrift/portdrift/internal/server/findings"
	"github.com/portdrift/portdrift/internal/server/state"
	"github.com/portdrift/portdrift/internal/testenv"
)

func TestLivenessFailsWhileNothingIsReconciled(t *testing.T) {
	testenv.FakeClock(t, func(t *testing.T) {
		a := &aggregator{core: server.New(state.Options{}, findings.Options{})}
		wantAfter := func(wait time.Duration, want int) {
			t.Helper()
			time.Sleep(wait)
			response := httptest.NewRecorder()
			a.liveness(response, nil)
			if response.Code != want {
				t.Errorf("got %d, want %d", response.Code, want)
			}
		}
		wantAfter(29*time.Second, http.StatusOK)
		wantAfter(2*time.Second, http.StatusInternalServerError)
		go a.core.Run(t.Context())
		wantAfter(time.Hour, http.StatusOK)
	})
}
