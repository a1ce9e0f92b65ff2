package nanoagent

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/nanoagent/nanoagent/internal/prompt"
)

const startedInBackground = "This goes on in the background. Its result will come in a later message, so do not wait for it or call it again."

// backgroundTurn starts the turn that tells the model of the oldest result that is ready, and of others with its Meta.
func (r *run) backgroundTurn(ctx context.Context) (*Result, error) {
	first := r.state.ready(time.Now())[0]
	r.turn.setMeta(first.Meta)
	if err := r.activate(ctx, r.state.Handoff); err != nil {
		return nil, err
	}
	if err := r.takeQueuedResults(ctx); err != nil {
		return nil, err
	}
	rec := Record{}
	r.tellResults(ctx, &rec, first.Meta)
	if len(rec.Told) == 0 && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return r.runTurn(ctx, rec)
}

// tellResults adds to the record that begins a turn the background results that are ready, of turns with the same Meta.
func (r *run) tellResults(ctx context.Context, rec *Record, meta map[string]string) {
	for _, w := range r.state.ready(time.Now()) {
		if !maps.Equal(w.Meta, meta) {
			continue
		}
		inv := &invocation{call: w.Pending.Call, settled: w.Decision, origin: origin{run: r, speaker: r.speaker, key: w.Pending.ID}}
		if inv.settled == nil {
			inv.settled = &Decision{Error: timedOut}
		}
		inv.invoke(ctx, r.speaker.call, r.limits.ToolTimeout) // so that tool middleware sees the result
		if inv.interrupted {
			return // The result stays ready, for a turn that is not cancelled.
		}
		inv.out.Final = false
		result := r.fitResult(inv.result(), r.speaker.agent.Tools, false)

		about := fmt.Sprintf("The background call %s %s has ended. This is its result, not a message from the user:\n", inv.call.Name, inv.shortArgs())
		m := Message{Role: RoleUser, Parts: result.Parts}
		if result.Preview != "" {
			m.Preview = about + prompt.Tagged("result", result.Preview)
		} else {
			m.Parts = withText(result.Parts, about+prompt.Tagged("result", result.Text()))
		}
		m.ID, m.Meta, m.CallID, m.ToolName, m.IsError = resultMessageID(w.Pending.ID), w.Meta, inv.call.ID, inv.call.Name, result.IsError
		rec.Messages, rec.Told = append(rec.Messages, m), append(rec.Told, w.Pending.ID)
	}
}

// unlistedWait keeps the id that an interrupted call handed out, so that a result which comes after all is not lost.
func (r *run) unlistedWait(owner *state, c *openCall) BackgroundWait {
	meta := r.turn.getMeta()
	if r.isSession() { // r.turn may already describe the turn that supersedes this one
		meta = r.state.TurnMeta
	}
	return BackgroundWait{Pending: Pending{ID: owner.waitID(c), Call: c.ToolCall, Kind: PendingHost}, Meta: meta, Unlisted: true}
}

// resultMessageID names the message, and so the turn, that brings a background result.
// It is a hash, since clients see it and must not learn the id of a host's wait.
func resultMessageID(waitID string) string { return waitIDOf("result " + waitID) }
