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
	return errors.Is(err, ErrBadRequest) || errors.Is(err, ErrRefused) || errors.Is(err, ErrContextFull)
}

// sendLess keeps one part of a prompt from failing every later request. Vendors do
// not say which it was, so it tries without each suspect, and keeps only what works.
func (r *run) sendLess(ctx context.Context, c *modelCall, cause error) (*Response, error) {
	tries := r.withoutSuspects(errors.Is(cause, ErrBadRequest))
	if errors.Is(cause, ErrContextFull) {
		tries = r.squeezed()
	} else if msgs := withoutSignatures(r.Context); msgs != nil && blamesReasoning(cause) {
		tries = slices.Insert(tries, 0, r.withContext(msgs)) // first, or a file would be dropped in its place
	}
	for _, try := range tries {
		c.again(ctx, cause, 0)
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
	split, end := unseen(r.Context), len(r.Context)
	if files {
		add(withoutFiles(r.Context, split, end, couldNotTake))
		add(withoutFiles(r.Context, 0, split, couldNotTake))
		if len(tries) == 2 {
			add(withoutFiles(r.Context, 0, end, couldNotTake))
		}
	}
	if split >= r.TurnStart {
		return tries
	}
	msgs := slices.Clone(r.Context)
	for i := split; i < r.TurnStart; i++ {
		if msgs[i].Role != RoleAssistant {
			msgs[i].Parts = []Part{noteFor(&msgs[i], Text(""))}
		}
	}
	add(msgs)
	return tries
}

// squeezed serves a window that is full with nothing left to consolidate. It
// lightens the last step, and then gives memory and the summary ever less room.
func (r *run) squeezed() (tries []Checkpoint) {
	if r.lease == nil { // the host keeps the history, and must shorten it
		return nil
	}
	c, size := r.withContext(r.Context), r.size()
	add := func() {
		if c.size() < size*19/20 {
			tries, size = append(tries, c), c.size()
		}
	}
	if msgs := lightened(r.Context, max(unseen(r.Context)-1, r.TurnStart)); msgs != nil {
		c.Context = msgs
	}
	add()
	for notes := max(len(c.Memory), len(c.Summary)); notes > 100; notes = c.Room {
		c.Room = notes / 3
		c.Memory, c.Summary = facts.Fit(r.knownMemory, c.Room), text.Clip(r.Summary, c.Room)
		add()
	}
	return tries
}

func (c *Checkpoint) size() int {
	return estimateTokens(c.Context...) + (len(c.Memory)+len(c.Summary))/bytesPerToken
}
