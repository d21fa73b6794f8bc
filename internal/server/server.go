// Package server joins the aggregator's parts, which the command also runs by itself for --local and --from.
package server

import (
	"github.com/portdrift/portdrift/internal/server/answer"
	"github.com/portdrift/portdrift/internal/server/findings"
	"github.com/portdrift/portdrift/internal/server/state"
)

// Core takes what the API server and the agents send, keeps the findings, and answers questions.
type Core struct {
	*state.State
	*findings.Tracker
	*answer.Answerer
}

// New returns a core that knows of no objects yet.
func New(sources state.Options, tracking findings.Options) *Core {
	s := state.New(sources)
	tracker := findings.New(s, tracking)
	return &Core{State: s, Tracker: tracker, Answerer: answer.New(s, tracker)}
}
