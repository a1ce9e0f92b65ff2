// Package errcode gives each error one name, in events, replies and metrics alike.
package errcode

import (
	"context"
	"errors"

	"github.com/nanoagent/nanoagent"
)

var (
	// ErrTimeout ends a turn that has run for too long.
	ErrTimeout = errors.New("the turn took too long")

	// ErrSetup marks a failure of the store or of finding the agent, rather than of the turn.
	ErrSetup = errors.New("the turn could not be run")
)

type code struct {
	name string
	err  error
}

// shown are all that a client learns of an error. Those that end a turn are named
// as in [nanoagent.Record.End], and the cluster stores the names with failed jobs.
var shown = []code{
	{"timeout", ErrTimeout},
	{"stopped", nanoagent.ErrStopped},
	{"truncated", nanoagent.ErrTruncated},
	{"refused", nanoagent.ErrRefused},
	{"iterations", nanoagent.ErrIterationLimit},
	{"no_progress", nanoagent.ErrNoProgress},
	{"budget", nanoagent.ErrBudget},
	{"unknown_decision", nanoagent.ErrUnknownDecision},
	{"invalid_decision", nanoagent.ErrInvalidDecision},
	{"tool_unavailable", nanoagent.ErrToolUnavailable},
	{"no_turn", nanoagent.ErrNoTurn},
	{"needs_approval", nanoagent.ErrNeedsApproval},
	{"empty_reply", nanoagent.ErrEmptyReply},
	{"context_full", nanoagent.ErrContextFull},
	{"rate_limit", nanoagent.ErrRateLimit},
	{"bad_request", nanoagent.ErrBadRequest},
	{"unavailable", nanoagent.ErrUnavailable},
}

// hidden are for the host alone: they tell of its account or its configuration.
var hidden = []code{
	{"cut_stream", nanoagent.ErrCutStream},
	{"bad_call", nanoagent.ErrBadCall},
	{"auth", nanoagent.ErrAuth},
	{"quota", nanoagent.ErrQuota},
	{"unknown_model", nanoagent.ErrUnknownModel},
	{"bad_reply", nanoagent.ErrBadReply},
	{"no_price", nanoagent.ErrNoPrice},
	{"invalid_answer", nanoagent.ErrInvalidAnswer},
	{"conflict", nanoagent.ErrConflict},
}

// ended come first for the host, since a cancelled call fails in many ways.
var ended = []code{{"stopped", nanoagent.ErrStopped}, {"canceled", context.Canceled}, {"timeout", context.DeadlineExceeded}}

func find(err error, lists ...[]code) string {
	for _, list := range lists {
		for _, c := range list {
			if errors.Is(err, c.err) {
				return c.name
			}
		}
	}
	return ""
}

// Of names err for the host, or returns "".
func Of(err error) string { return find(err, ended, shown, hidden) }

// ForClient is [Of], with "unavailable" or "internal" for what a client must not learn.
func ForClient(err error) string {
	if name := find(err, shown); name != "" {
		return name
	}
	if nanoagent.Retryable(err) && !errors.Is(err, ErrSetup) {
		return "unavailable"
	}
	return "internal"
}

// Explain words a result of [ForClient].
func Explain(name string) string {
	for _, c := range shown {
		if c.name == name {
			return c.err.Error()
		}
	}
	return "an internal error occurred; the server's log has the cause"
}
