package nanoagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/internal/facts"
	"github.com/nanoagent/nanoagent/internal/notes"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxToldBytes   = 16 << 10 // of one message, so that a huge paste does not crowd out the rest
	minNotesTokens = 4096     // a host's lower limit on replies would cut the notes
)

// summarize has the model write notes on msgs. If they fit the window it
// first asks in the conversation itself, where the vendor's cache pays for most of it.
func (r *run) summarize(ctx context.Context, msgs []Message, fits bool) (notes.Notes, error) {
	if r.step.Provider == nil {
		return notes.Notes{}, errNoProvider
	}
	timeout := r.limits.ConsolidationTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2) // the rest is the user's
	}
	asking, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	n, err := notes.Notes{}, ErrContextFull
	if fits {
		asked := r.state.Checkpoint
		asked.Context = append(slices.Clip(msgs), User(notes.Request))
		n, err = r.askNotes(asking, r.request(&asked), false)
	}
	if errors.Is(err, ErrInvalidAnswer) || errors.Is(err, ErrContextFull) || errors.Is(err, ErrBadRequest) {
		tools := []ToolSpec{{Name: notes.Tool, Description: "Save the notes.", Schema: notes.Schema().Portable}}
		ask := func(prompt string) (notes.Notes, error) {
			req := Request{Instructions: notes.Instructions, Messages: []Message{User(prompt)}, Tools: tools, Settings: r.step.Settings}
			return r.askNotes(asking, &req, !fits)
		}
		n, err = notes.Apart(plainTranscript(msgs, maxToldBytes), r.state.knownMemory, r.state.Summary, r.limits.ContextTokens*bytesPerToken/2, ErrContextFull, ask)
	}
	return n, err
}

// summarizeOrArchive saves notes on msgs where going on matters more than a good summary, and returns the summary.
func (r *run) summarizeOrArchive(ctx context.Context, msgs []Message, fits bool) (string, error) {
	r.event(Event{Kind: EventConsolidate})
	n, err := r.summarize(ctx, msgs, fits)
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil {
		r.warn(ctx, "archiving without a summary", err)
		n = notes.Verbatim(plainTranscript(msgs, math.MaxInt), r.state.Summary)
	}
	return r.saveNotes(ctx, n)
}

// askNotes reads the notes from a call or from the text. The user is waiting,
// so it retries only if the turn cannot go on without them.
func (r *run) askNotes(ctx context.Context, req *Request, retry bool) (n notes.Notes, err error) {
	req.Settings.ToolChoice = "" // forcing a tool is not portable
	if req.Settings.MaxTokens < minNotesTokens {
		req.Settings.MaxTokens = 0
	}
	req.Consolidation, req.AnswerSchema = true, nil
	c := &modelCall{run: r, once: !retry}
	resp, err := c.send(ctx, req)
	if err == nil {
		raw := resp.Message.Text()
		for _, call := range resp.Message.ToolCalls() {
			if _, ok := offeredName([]ToolSpec{{Name: notes.Tool}}, call.Name); ok {
				raw = cmp.Or(call.RawArgs, string(call.Args))
			}
		}
		n, err = notes.Read(raw)
	}
	if err != nil && (resp != nil || errors.Is(err, ErrBadCall)) {
		err = fmt.Errorf("%w: %w", ErrInvalidAnswer, err)
	}
	return n, err
}

// saveNotes passes notes through the guards, writes them to the owner's memory, and
// returns the summary. That comes beside an error from memory too.
func (r *run) saveNotes(ctx context.Context, n notes.Notes) (summary string, err error) {
	texts := []*string{&n.Summary, &n.History}
	for i := range n.Remember {
		texts = append(texts, &n.Remember[i])
	}
	for _, s := range texts {
		if *s, err = r.speaker.guards.filter(ctx, PartText, *s); err != nil {
			return "", err
		}
	}
	return n.Summary, r.writeMemory(ctx, n)
}

// writeMemory adds to the history first, since that can undo the edit of the facts.
func (r *run) writeMemory(ctx context.Context, n notes.Notes) error {
	m := r.agent.Memory
	if m == nil {
		return nil
	}
	entry, forget := n.Entry(r.state.knownMemory)
	if err := m.AddHistory(ctx, r.key.Owner, HistoryEntry{time.Now(), entry}); err != nil {
		return fmt.Errorf("writing history: %w", err)
	}
	if len(n.Remember)+len(forget) == 0 {
		return nil
	}
	// The conversation may still hold a fact that the user has since had forgotten.
	marks, err := m.SearchHistory(ctx, r.key.Owner, facts.MarkWord, math.MaxInt32)
	if err != nil {
		return fmt.Errorf("reading history: %w", err)
	}
	var forgotten facts.Forgotten
	for _, mark := range marks {
		forgotten.Read(mark.Text)
	}
	_, err = facts.Update(ctx, m, r.key.Owner, slices.DeleteFunc(slices.Clone(n.Remember), forgotten.FoundIn), forget)
	return err
}

// plainTranscript keeps up to limit bytes of each thing that the user and the model said, and the gist of the tools' work.
func plainTranscript(msgs []Message, limit int) string {
	var b strings.Builder
	for _, m := range msgs {
		if m.Role == RoleTool {
			fmt.Fprintf(&b, "%s returned: %s\n", m.ToolName, text.Clip(m.Text(), 2000))
		} else if s := m.Text(); s != "" {
			fmt.Fprintf(&b, "%s: %s\n", m.Role, text.Clip(s, limit))
		}
		for _, call := range m.ToolCalls() {
			fmt.Fprintf(&b, "assistant called %s %s\n", call.Name, text.Clip(string(call.Args), 1000))
		}
	}
	return cmp.Or(b.String(), "(only files)")
}
