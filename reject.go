package nanoagent

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/internal/facts"
	"github.com/nanoagent/nanoagent/internal/text"
)

const couldNotTake = "the model could not take it. Say so if it matters"

func rejected(err error) bool {
	return (errors.Is(err, ErrBadRequest) || errors.Is(err, ErrRefused) || errors.Is(err, ErrContextFull)) && !errors.Is(err, errGuard)
}

// sendLess keeps one part of a prompt from failing every later request. Vendors do
// not say which it was, so it tries without each suspect, and keeps only what works.
func (r *run) sendLess(ctx context.Context, c *modelCall, cause error) (*Response, error) {
	tries := r.withoutSuspects(errors.Is(cause, ErrBadRequest))
	if errors.Is(cause, ErrContextFull) {
		tries = r.smallerPrompts()
	} else if msgs := withoutSignatures(r.state.Context); msgs != nil && blamesReasoning(cause) {
		tries = slices.Insert(tries, 0, r.withContext(msgs)) // first, or a file would be dropped in its place
	}
	for _, try := range tries {
		c.announceRetry(ctx, cause, 0)
		resp, err := c.send(ctx, r.request(&try))
		if err == nil {
			r.record(Record{Checkpoint: &try})
		}
		if !rejected(err) {
			return resp, err
		}
	}
	return nil, cause
}

// blamesReasoning reports whether a vendor refused reasoning that it had signed. That
// happens when the account has changed, or a gateway has changed the conversation.
func blamesReasoning(err error) bool {
	e, ok := errors.AsType[*ProviderError](err)
	if !ok || !errors.Is(err, ErrBadRequest) {
		return false
	}
	said := strings.ToLower(e.Code + " " + e.Message)
	return slices.ContainsFunc([]string{"signature", "encrypted", "thinking", "reasoning"}, func(word string) bool { return strings.Contains(said, word) })
}

// withoutSuspects leaves out the new files, the old, or all; and then what an earlier turn failed on.
func (r *run) withoutSuspects(files bool) (tries []Checkpoint) {
	add := func(msgs []Message) {
		if msgs != nil {
			tries = append(tries, r.withContext(msgs))
		}
	}
	split, end := afterLastReply(r.state.Context), len(r.state.Context)
	if files {
		add(omitFiles(r.state.Context, split, end, couldNotTake))
		add(omitFiles(r.state.Context, 0, split, couldNotTake))
		if len(tries) == 2 {
			add(omitFiles(r.state.Context, 0, end, couldNotTake))
		}
	}
	if split >= r.state.TurnStart {
		return tries
	}
	msgs := slices.Clone(r.state.Context)
	for i := split; i < r.state.TurnStart; i++ {
		if msgs[i].Role != RoleAssistant {
			msgs[i].Parts = []Part{noteFor(&msgs[i], Text(""))}
		}
	}
	add(msgs)
	return tries
}

// smallerPrompts serves a window that is full with nothing left to consolidate. It
// lightens the last step, and then gives memory and the summary ever less room.
func (r *run) smallerPrompts() (tries []Checkpoint) {
	if !r.isSession() { // the host keeps the history, and must shorten it
		return nil
	}
	c, size := r.withContext(r.state.Context), r.state.size()
	add := func() {
		if c.size() < size*19/20 {
			tries, size = append(tries, c), c.size()
		}
	}
	if msgs := omitBulk(r.state.Context, max(afterLastReply(r.state.Context)-1, r.state.TurnStart)); msgs != nil {
		c.Context = msgs
	}
	add()
	for notes := max(len(c.Memory), len(c.Summary)); notes > 100; notes = c.Room {
		c.Room = notes / 3
		c.Memory, c.Summary = facts.Fit(r.state.knownMemory, c.Room), text.Clip(r.state.Summary, c.Room)
		add()
	}
	return tries
}

func (c *Checkpoint) size() int {
	return estimateTokens(c.Context...) + (len(c.Memory)+len(c.Summary))/bytesPerToken
}
