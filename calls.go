package nanoagent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
)

// runCalls answers the next open call, or the next stretch of read-only ones.
func (r *run) runCalls(ctx context.Context) error {
	first := r.plan(&r.calls[0])
	if first.needsApproval {
		if r.lease != nil {
			return r.pause()
		}
		if err := r.ask(ctx, first); err != nil {
			return err
		}
	}
	jobs := []*job{first}
	for first.concurrent() && len(jobs) < len(r.calls) {
		next := r.plan(&r.calls[len(jobs)])
		if !next.concurrent() {
			break
		}
		jobs = append(jobs, next)
	}
	if len(jobs) > 1 || r.emit != nil {
		return r.runApart(ctx, jobs)
	}
	// With nothing to overlap or relay, a goroutine would only cost time.
	if err := r.start(ctx, first); err != nil {
		return err
	}
	if first.err == nil {
		first.invoke(ctx, r.call, r.limits.ToolTimeout)
	}
	return r.complete(ctx, first)
}

func (j *job) concurrent() bool { return j.spec.ReadOnly && !j.needsApproval }

// plan decides from the log whether a call may run.
func (r *run) plan(c *openCall) *job {
	j := r.agent.Tools.prepare(c.ToolCall)
	j.origin = origin{run: r, nonce: r.Nonce, step: r.Steps, index: c.index, outer: r.parent}
	switch {
	case c.started && (j.err != nil || !j.spec.ReadOnly && !j.spec.Idempotent):
		j.err = errors.New(outcomeUnknown)
	case c.decision != nil && !c.decision.Approve:
		j.err = declined(c.decision.Note)
	}
	// Once asked for, a decision is needed even if the tool has changed its mind.
	j.needsApproval = c.waiting() || j.needsApproval && j.err == nil && c.decision == nil
	return j
}

func declined(note string) error {
	if note != "" {
		note = " Their note: " + note
	}
	return errors.New("not run: approval was declined. Do not try it again unless asked." + note)
}

// pause asks at once about every call of the reply that will need approval.
func (r *run) pause() error {
	var list []Pending
	for _, c := range r.calls {
		if j := r.plan(&c); j.needsApproval && c.pendingID == "" {
			list = append(list, Pending{rand.Text(), j.call})
		}
	}
	if list != nil {
		r.record(Record{Pending: list})
	}
	return ErrPaused
}

var errAsking = errors.New("asking for approval")

// ask gets approval from the host of the outermost run.
func (r *run) ask(ctx context.Context, j *job) error {
	top := r
	for top.parent != nil {
		top = top.parent.run
	}
	switch {
	case top.agent.Approve != nil:
		d, err := top.agent.Approve(ctx, j.call)
		if err != nil {
			return fmt.Errorf("%w of %s: %w", errAsking, j.call.Name, err)
		}
		if !d.Approve {
			j.err = declined(d.Note)
		}
		return ctx.Err()
	case r.parent != nil:
		j.err = declined("a subagent has no one to ask")
		return nil
	default:
		return fmt.Errorf("%s: %w; set Agent.Approve, or use a Session, which can pause", j.call.Name, ErrNeedsApproval)
	}
}

// start announces a call, and stores that it is about to run.
func (r *run) start(ctx context.Context, j *job) error {
	if r.emit != nil {
		r.emit(Event{Kind: EventToolStart, Call: &j.call, Text: j.hint()})
	}
	if ctx.Err() != nil || j.err != nil {
		return ctx.Err()
	}
	r.record(Record{Started: j.call.ID})
	return r.save(ctx)
}

// complete stores a call's result, and returns an error if the run must end.
func (r *run) complete(ctx context.Context, j *job) error {
	rec := Record{Messages: []Message{j.result(r.limits.ResultBytes)}}
	rec.Messages[0].Final = rec.Messages[0].Final && !r.final
	if j.abort != nil { // in one record, so that no crash lets the other calls run
		rec.Messages, rec.End = append(rec.Messages, unrun(r.calls[1:], "the turn ended first")...), endStopped
	}
	r.record(rec)
	err := r.save(ctx)
	if log := r.agent.Logger; log != nil {
		attrs := []slog.Attr{slog.String("tool", j.call.Name), slog.String("call", j.hint()), slog.Duration("took", j.took)}
		if j.err != nil {
			attrs = append(attrs, slog.Any("error", j.err))
		}
		log.LogAttrs(ctx, slog.LevelInfo, "tool call", attrs...)
		if j.stack != nil {
			log.ErrorContext(ctx, "tool panicked", "tool", j.call.Name, "stack", string(j.stack))
		}
	}
	r.event(Event{Kind: EventToolEnd, Call: &j.call, Message: &rec.Messages[0], Err: j.err})
	if j.abort != nil {
		return errors.Join(j.abort, err)
	}
	return err
}

// runApart runs jobs on goroutines of their own. Events and records still come
// from this one, and results in call order.
func (r *run) runApart(ctx context.Context, jobs []*job) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel() // first, in case the host's loop body panics

	events, ended := make(chan Event), make(chan int, len(jobs))
	relay := func(e Event) {
		select {
		case events <- e:
		case <-ctx.Done():
		}
	}
	done := make([]bool, len(jobs))
	for started, running, completed := 0, 0, 0; ; {
		for err == nil && !r.final && started < len(jobs) && running < r.limits.ParallelTools {
			i, j := started, jobs[started]
			if err = r.start(ctx, j); err != nil {
				break
			}
			if r.emit != nil {
				j.emit = relay
			}
			started, running = started+1, running+1
			wg.Go(func() {
				defer func() { ended <- i }()
				if j.err == nil {
					j.invoke(ctx, r.call, r.limits.ToolTimeout)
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
		for ; r.open && completed < started && done[completed]; completed++ {
			if e := r.complete(ctx, jobs[completed]); e != nil && err == nil {
				err = e
				cancel()
			}
		}
	}
}
