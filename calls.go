package nanoagent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// runCalls takes the open call at the given place a step further, and with it the read-only calls that follow.
func (r *run) runCalls(ctx context.Context, at int) error {
	tools, err := r.toolsOfReply(ctx)
	if err != nil {
		return err
	}
	calls := r.state.calls
	if c := &calls[at]; c.sub != nil && c.sub.paused(time.Now()) && r.outermost().agent.Decide == nil && r.outermost().agent.Approve == nil {
		c.pausedInside = true
		return nil
	}
	first := r.plan(ctx, tools, &calls[at])
	switch {
	case first.unavailable != nil:
		return r.keepPending(&calls[at], first.unavailable)
	case first.needsApproval:
		r.askApproval(ctx, tools, first, calls[at+1:])
		return nil
	}
	batch := []*invocation{first}
	for i := at + 1; first.concurrent() && i < len(calls) && calls[i].pending() == nil && !calls[i].pausedInside; i++ {
		if entry := tools.findCall(calls[i].ToolCall); entry == nil || !entry.tool.Spec().ReadOnly {
			break
		}
		next := r.plan(ctx, tools, &calls[i])
		if !next.concurrent() {
			break
		}
		batch = append(batch, next)
	}
	if len(batch) > 1 || r.emit != nil {
		return r.runConcurrently(ctx, batch)
	}
	// With nothing to overlap or relay, a goroutine would only cost time.
	if err := r.start(ctx, first); err != nil {
		return err
	}
	if first.err == nil {
		first.invoke(ctx, first.speaker.call, r.limits.ToolTimeout)
	}
	return r.complete(ctx, first)
}

func (inv *invocation) concurrent() bool {
	return inv.spec.ReadOnly && !inv.needsApproval && inv.unavailable == nil
}

func (r *run) originOf(c *openCall) origin {
	return origin{run: r, speaker: r.speaker, nonce: r.state.Nonce, step: r.state.Steps, index: c.index, outer: r.parent}
}

// plan decides from the log whether a call may run.
func (r *run) plan(ctx context.Context, tools *Registry, c *openCall) *invocation {
	if c.result != nil {
		return &invocation{call: c.ToolCall, settled: c.result, origin: r.originOf(c), edited: c.approved() && c.decision.Args != nil}
	}
	inv := tools.prepare(c.ToolCall)
	inv.origin, inv.sub = r.originOf(c), c.sub
	inv.keepsRecords = r.canPause() && !c.startedV1 && inv.entry != nil && inv.entry.subagent() != nil
	inv.expects.Store(c.expects)
	if inv.entry != nil && inv.entry.preview != nil {
		inv.earlier = r.earlierMessages()
	}
	if c.approved() && c.sub == nil {
		inv.unavailable = inv.mismatch(c.Args)
	} else if c.sub != nil && !inv.keepsRecords {
		inv.unavailable = errors.New("there is no subagent of that name here")
	}
	if c.approved() {
		inv.call.Args, inv.edited = c.Args, c.decision.Args != nil // without any default that the tool has gained since
	}
	refused := c.decision != nil && !c.decision.Approve
	switch {
	case c.started && (inv.err != nil || !inv.rerunnable() || refused):
		inv.err, inv.interrupted, inv.keepsRecords, inv.spec = errors.New(outcomeUnknown), true, false, ToolSpec{}
	case refused:
		inv.err = declined(c.decision.Note)
	case !c.started && inv.unavailable == nil:
		inv.check(ctx)
	}
	inv.needsApproval = inv.needsApproval && inv.err == nil && c.decision == nil && c.sub == nil
	return inv
}

// mismatch says why the tool cannot run on the approved arguments, as when it was changed after the approval.
func (inv *invocation) mismatch(approved []byte) error {
	switch {
	case inv.entry == nil:
		return errors.New("there is no tool of that name here")
	case inv.err != nil || !jsonx.Contains(inv.call.Args, approved):
		return errors.New("the tool here does not take the arguments that were approved")
	}
	return nil
}

// keepPending leaves a call open for a process that can run it, and records why this one cannot.
func (r *run) keepPending(c *openCall, cause error) error {
	if c.approval != nil && c.sub == nil && c.approval.Cause != cause.Error() {
		p := *c.approval
		p.Cause = cause.Error()
		r.record(Record{Pending: []Pending{p}})
	}
	return fmt.Errorf("%s: %w: %w", c.Name, ErrToolUnavailable, cause)
}

func declined(note string) error {
	if note != "" {
		note = " Their note: " + note
	}
	return errors.New("not run: approval was declined. Do not try it again unless asked." + note)
}

// askApproval records that first waits for approval. If that pauses the turn,
// it also asks about each later call that will need it, so that one visit settles them all.
func (r *run) askApproval(ctx context.Context, tools *Registry, first *invocation, later []openCall) {
	pending := func(inv *invocation) Pending {
		return Pending{ID: rand.Text(), Call: inv.call, Kind: PendingApproval, Path: r.path(), Summary: inv.describe(ctx)}
	}
	list := []Pending{pending(first)}
	for i := 0; i < len(later) && r.canPause(); i++ {
		if c := &later[i]; c.approval == nil && !c.started && tools.prepare(c.ToolCall).needsApproval {
			if inv := r.plan(ctx, tools, c); inv.needsApproval {
				list = append(list, pending(inv))
			}
		}
	}
	r.record(Record{Pending: list})
}

// start announces a call, and stores that it is about to run.
func (r *run) start(ctx context.Context, inv *invocation) error {
	if r.emit != nil {
		r.emit(Event{Kind: EventToolStart, Call: &inv.call, Text: inv.hint()})
	}
	if ctx.Err() != nil || inv.err != nil {
		return ctx.Err()
	}
	if inv.settled == nil && inv.sub == nil {
		r.record(Record{Started: inv.call.ID, NoEffects: inv.spec.ReadOnly || inv.keepsRecords || inv.entry.handoff() != nil})
	}
	return r.journal.save(ctx)
}

// complete stores what became of a call, and returns an error if the run must end.
func (r *run) complete(ctx context.Context, inv *invocation) error {
	at := r.state.callIndex(inv.call.ID)
	c := &r.state.calls[at]
	c.sub, c.expects = inv.sub, inv.expects.Load()
	switch {
	case inv.abort != nil:
	case inv.halt != nil && inv.err != nil && !errors.Is(inv.halt, ErrPaused):
		return inv.halt
	case inv.halt != nil && inv.err != nil:
		c.pausedInside = true
		return nil
	case inv.deferred != nil && (!inv.deferred.Background || !r.canPause()):
		r.record(Record{Pending: []Pending{r.pendingResult(inv)}})
		return r.journal.save(ctx)
	case inv.interrupted && inv.rerunnable() && ctx.Err() != nil:
		return nil // it stays open, and a Resume runs it again with the same key
	}
	rec, err := r.resultRecord(ctx, inv, at)
	if err != nil {
		return err
	}
	r.record(rec)
	err = r.journal.save(ctx)
	r.logCall(ctx, inv)
	r.event(Event{Kind: EventToolEnd, Call: &inv.call, Message: &rec.Messages[0], Err: inv.err})
	if inv.abort != nil {
		return errors.Join(inv.abort, err)
	}
	return err
}

func (r *run) pendingResult(inv *invocation) Pending {
	w := inv.deferred
	p := Pending{ID: inv.waitID(), Call: inv.call, Kind: PendingHost, Path: r.path(), Payload: w.Payload}
	if w.Client {
		p.Kind = PendingClient
	}
	if w.Timeout != 0 {
		p.Deadline = time.Now().Add(w.Timeout).UTC()
	}
	return p
}

// resultRecord returns the record that answers the open call at the given place.
// All that follows from the result is in it, so that no crash can come between.
func (r *run) resultRecord(ctx context.Context, inv *invocation, at int) (rec Record, err error) {
	s := r.state
	switch {
	case inv.deferred != nil:
		rec.Background = []BackgroundWait{{Pending: r.pendingResult(inv), Meta: r.turn.getMeta()}}
		inv.out, inv.err = Output{Parts: []Part{Text(startedInBackground)}}, nil
	case inv.interrupted || inv.sub != nil && inv.sub.open:
		rec.Background = r.closing(s.calls[at:at+1], "").Background
	case inv.handoff != nil && inv.err == nil:
		rec.Handoff, inv.err = r.handOff(inv.handoff)
	}
	if inv.out.Final = inv.out.Final && !s.final; inv.out.Final && inv.err == nil {
		if inv.out.Parts, err = inv.speaker.guards.checkAnswer(ctx, inv.out.Parts); err != nil {
			return rec, err
		}
	}
	rec.Messages = []Message{r.fitResult(inv.result(), r.replyTools, inv.edited)}
	if inv.abort != nil {
		rest := r.closing(slices.Delete(slices.Clone(s.calls), at, at+1), "the turn ended first")
		rec.Messages, rec.Background, rec.End = append(rec.Messages, rest.Messages...), append(rec.Background, rest.Background...), EndStopped
	}
	return rec, nil
}

func (r *run) logCall(ctx context.Context, inv *invocation) {
	log := r.agent.Logger
	if log == nil {
		return
	}
	attrs := []slog.Attr{slog.String("tool", inv.call.Name), slog.String("call", inv.hint()), slog.Duration("took", inv.took)}
	if inv.err != nil {
		attrs = append(attrs, slog.Any("error", inv.err))
	}
	log.LogAttrs(ctx, slog.LevelInfo, "tool call", attrs...)
	if inv.stack != nil {
		log.ErrorContext(ctx, "tool panicked", "tool", inv.call.Name, "stack", string(inv.stack))
	}
}

// runConcurrently runs each call on a goroutine of its own. The run's events
// and records still come from this one, and in the order of the calls.
func (r *run) runConcurrently(ctx context.Context, batch []*invocation) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel() // first, in case the host's loop body panics

	events, ended := make(chan Event), make(chan int, len(batch))
	relay := func(e Event) {
		select {
		case events <- e:
		case <-ctx.Done():
		}
	}
	done, aborting := make([]bool, len(batch)), false
	for started, running, completed := 0, 0, 0; ; {
		for err == nil && !aborting && !r.state.final && started < len(batch) && running < r.limits.ParallelTools {
			i, inv := started, batch[started]
			if err = r.start(ctx, inv); err != nil {
				break
			}
			if r.emit != nil {
				inv.emit = relay
			}
			started, running = started+1, running+1
			wg.Go(func() {
				defer func() { ended <- i }()
				if inv.err == nil {
					inv.invoke(ctx, inv.speaker.call, r.limits.ToolTimeout)
				}
			})
		}
		if running == 0 {
			return err
		}
		select {
		case e := <-events:
			r.emit(e)
		case i := <-ended:
			done[i], running = true, running-1
		}
		for ; r.state.open && completed < started && done[completed]; completed++ {
			// An abort closes the other calls, so their subagents must have stopped writing first.
			if aborting = batch[completed].abort != nil; aborting && running > 0 {
				cancel()
				break
			}
			if e := r.complete(ctx, batch[completed]); e != nil && err == nil {
				err = e
				cancel()
			}
		}
	}
}
