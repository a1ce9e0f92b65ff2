package nanoagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/redact"
	"github.com/nanoagent/nanoagent/internal/text"
)

// A Guard checks what goes into a conversation and what comes out of the model, before
// it is streamed or stored. Either function may be nil, and both must be safe for concurrent use.
//
// An error from [Block] makes the guard's own reply the answer. Any other error ends the
// run, and the text that was being checked is neither stored nor shown.
type Guard struct {
	// Input returns a user's message as it is to be stored and sent. Only its Parts can
	// be changed. [Agent.Run] stores nothing, so there it sees the whole history each time.
	//
	// It also sees what a user can write in a [Decision]: a Note, and the answer to a Client [Wait].
	// If it blocks that, the model is told so and the turn goes on.
	Input func(ctx context.Context, m Message) (Message, error)

	// Output returns a model's text as it is to be shown and stored. The kind is [PartText],
	// [PartReasoning], or [PartCall] for each string and number in a call's arguments. A tool
	// runs on what Output returns, so return those as they are if tools need them.
	//
	// It also covers subagents, [Progress], the notes of a consolidation, and a tool's output that is [Output.Final].
	// It sees pieces of a stream several times over, and then the whole reply.
	Output func(ctx context.Context, kind PartKind, text string) (string, error)

	// HoldBack is the length in bytes of the longest text that Output must see in one piece, such
	// as 19 for a card's number. A stream runs that far behind the model. With 0, Output
	// sees only whole replies, and nothing is streamed before it has.
	HoldBack int
}

// Block returns the error with which a [Guard] answers in place of the model. The reply is stored
// and delivered like any answer. The text that was blocked is not stored, and no call of it runs.
func Block(reply string) error {
	if text.Blank(reply) {
		reply = "I cannot help with that."
	}
	return &blockError{text.Valid(reply)}
}

type blockError struct{ reply string }

func (*blockError) Error() string { return "a guard blocked the text" }

const blockedMessage = "[This message was blocked.]"

var errGuard = errors.New("a guard failed")

// guards are all that apply to a run, in the order in which they see a text.
type guards []Guard

func (gs guards) coverOutput() bool {
	return slices.ContainsFunc(gs, func(g Guard) bool { return g.Output != nil })
}

// outputOnly returns the guards for a subagent, whose input is a call that they have seen already.
func (gs guards) outputOnly() guards {
	gs = slices.Clone(gs)
	for i := range gs {
		gs[i].Input = nil
	}
	return gs
}

// checkInput passes the user's messages through the guards. It reports a block of any that the model has not answered yet.
func (gs guards) checkInput(ctx context.Context, msgs []Message) (_ []Message, blocked *blockError, _ error) {
	for _, g := range gs {
		if g.Input == nil {
			continue
		}
		msgs = slices.Clone(msgs)
		for i, m := range msgs {
			if m.Role != RoleUser {
				continue
			}
			checked, err := g.Input(ctx, m.Clone())
			if block, ok := errors.AsType[*blockError](err); ok {
				if checked = User(blockedMessage); i >= afterLastReply(msgs) {
					blocked = cmp.Or(blocked, block)
				}
			} else if err != nil {
				return nil, nil, fmt.Errorf("%w: %w", errGuard, err)
			}
			msgs[i].Parts = checked.Parts
		}
	}
	return msgs, blocked, nil
}

// filter passes a piece of output through the guards.
func (gs guards) filter(ctx context.Context, kind PartKind, s string) (_ string, err error) {
	for _, g := range gs {
		if g.Output == nil || s == "" {
			continue
		}
		if s, err = g.Output(ctx, kind, s); err != nil {
			return "", fmt.Errorf("%w: %w", errGuard, err)
		}
	}
	return s, nil
}

// stream returns a filter for one kind of delta.
func (gs guards) stream(ctx context.Context, kind PartKind) *redact.Stream {
	holdBack := 0
	for _, g := range gs {
		if g.Output != nil && g.HoldBack <= 0 {
			return redact.NewStream(0, nil)
		} else if g.Output != nil {
			holdBack += g.HoldBack
		}
	}
	return redact.NewStream(holdBack, func(s string) (string, error) { return gs.filter(ctx, kind, s) })
}

// checkReply returns a reply as the guards leave it, and whether one of them has put its own in its place.
func (gs guards) checkReply(ctx context.Context, resp *Response) (_ *Response, blocked bool, err error) {
	if !gs.coverOutput() {
		return resp, false, nil
	}
	out := *resp
	out.Message = resp.Message.Clone()
	parts := out.Message.Parts
	for i := 0; i < len(parts) && err == nil; i++ {
		if parts[i].Call != nil {
			err = gs.filterCall(ctx, parts[i].Call)
		}
	}
	for _, kind := range []PartKind{PartReasoning, PartText} {
		if err == nil {
			parts, err = gs.filterParts(ctx, kind, parts, "")
		}
	}
	if block, ok := errors.AsType[*blockError](err); ok {
		out.Message.Parts, out.Finish = []Part{Text(block.reply)}, FinishStop
		return &out, true, nil
	}
	out.Message.Parts = parts
	return &out, false, err
}

// checkAnswer is checkReply for a tool's output that is the turn's answer.
func (gs guards) checkAnswer(ctx context.Context, parts []Part) ([]Part, error) {
	parts, err := gs.filterParts(ctx, PartText, content(parts), "\n\n")
	if block, ok := errors.AsType[*blockError](err); ok {
		return []Part{Text(block.reply)}, nil
	}
	return parts, err
}

// filterParts filters the parts of one kind as one text. If that changes they become
// one part, without a signature, which would no longer fit and may hold the original.
func (gs guards) filterParts(ctx context.Context, kind PartKind, parts []Part, separator string) ([]Part, error) {
	whole := join(parts, kind, separator)
	filtered, err := gs.filter(ctx, kind, whole)
	if err != nil || filtered == whole {
		return parts, err
	}
	ofKind := func(p Part) bool { return p.Kind == kind }
	at := slices.IndexFunc(parts, ofKind)
	return slices.Insert(slices.DeleteFunc(parts, ofKind), at, Part{Kind: kind, Text: filtered}), nil
}

func (gs guards) filterCall(ctx context.Context, call *ToolCall) (err error) {
	filter := func(s string) (string, error) { return gs.filter(ctx, PartCall, s) }
	normalizeArgs(call)
	if call.RawArgs, err = filter(call.RawArgs); err == nil {
		call.Args, err = jsonx.MapValues(call.Args, filter)
	}
	return err
}
