package cli

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/portdrift/portdrift/internal/cli/target"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

// askWithLogs asks again with the ports that are in the logs which the first answer wants. The logs stay here.
func (s *source) askWithLogs(ctx context.Context, q query.Why) (report.Why, error) {
	answer, err := ask(ctx, s, query.Answerer.Why, q)
	wanted := answer.LogsWanted[:min(len(answer.LogsWanted), query.MaxLogs)]
	answer.LogsWanted = nil
	if err != nil || len(wanted) == 0 || s.client == nil {
		return answer, err
	}
	if err := s.client.LogIn(ctx); err != nil {
		return answer, err
	}
	logs, errs := make([]query.Logged, len(wanted)), make([]error, len(wanted))
	var reading sync.WaitGroup
	for i, log := range wanted {
		reading.Go(func() { logs[i], errs[i] = s.readLog(ctx, log) })
	}
	reading.Wait()
	var unread []string
	for i, log := range wanted {
		if errs[i] == nil {
			q.Logged = append(q.Logged, logs[i])
		} else if unread == nil {
			unread = []string{fmt.Sprintf("The log of container %s could not be read: %s.", log.Container, strings.TrimSuffix(errs[i].Error(), "."))}
		}
	}
	if len(q.Logged) > 0 {
		answer, err = ask(ctx, s, query.Answerer.Why, q)
	}
	answer.Notes, answer.LogsWanted = append(answer.Notes, unread...), nil
	return answer, err
}

// readLog takes the failed binds from a container's latest run, or with none from the one before.
func (s *source) readLog(ctx context.Context, log report.Log) (query.Logged, error) {
	ctx, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	logged := query.Logged{Pod: object.Ref{Kind: object.KindPod, Namespace: log.Namespace, Name: log.Pod}, Container: log.Container}
	read := func(previous bool) (found bool, err error) {
		content, err := s.client.Log(ctx, logged.Pod, log.Container, previous)
		if err != nil {
			return false, err
		}
		// A log in memory has no error but that of holding no message.
		subject, _ := target.ParseLog(bytes.NewReader(content))
		logged.Places, logged.Denied, logged.Portless = subject.Question().Places, subject.Denied, subject.Portless
		return len(logged.Places) > 0 || logged.Portless, nil
	}
	found, err := read(false)
	if !found && log.Previous {
		if _, previousErr := read(true); previousErr == nil {
			err = nil
		}
	}
	return logged, err
}
