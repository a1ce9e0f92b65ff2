package nanoagent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// appendTimeout bounds a write, which must go ahead even when the turn is cancelled.
const appendTimeout = 30 * time.Second

var errNoProvider = errors.New("Agent.Provider is not set")

// A run drives one turn over a log. Other goroutines use only its meter and its agent.
type run struct {
	agent  *Agent
	limits Limits
	emit   func(Event) // nil if nobody listens
	parent *job        // that runs this subagent
	answer *answerType // of RunAs

	chat       ChatFunc
	wrapped    bool // chat has middleware
	call       CallFunc
	wrapsTools bool // call has middleware

	state
	key      Key
	lease    Lease    // nil if nobody keeps the log
	unsaved  []Record // applied to the state, but not yet stored
	storeErr error

	meter meter
	cache sync.Map
	added []Message
}

func newRun(a *Agent, emit func(Event)) *run {
	r := &run{agent: a, limits: a.Limits.withDefaults(), emit: emit}
	r.meter.turn.Tokens, r.meter.turn.Cost = a.Limits.Tokens, a.Limits.Cost
	r.meter.include(&r.meter.turn, &r.meter.run, &r.meter.unrecorded, a.Budget)
	if a.Provider != nil {
		r.chat, r.wrapped = wrap(a.Middleware, func(m Middleware) func(ChatFunc) ChatFunc { return m.Model }, r.callModel)
	}
	r.call, r.wrapsTools = wrap(a.Middleware, func(m Middleware) func(CallFunc) CallFunc { return m.Tool }, callTool)
	return r
}

// drive runs turn inside the host's middleware.
func (r *run) drive(ctx context.Context, msgs []Message, turn TurnFunc) (*Result, error) {
	if r.chat == nil {
		return &Result{}, errNoProvider
	}
	turn, _ = wrap(r.agent.Middleware, func(m Middleware) func(TurnFunc) TurnFunc { return m.Turn }, turn)
	res, err := turn(ctx, msgs)
	if res == nil {
		res = &Result{}
	}
	return res, err
}

// unkept runs a turn over a log that nobody keeps.
func (r *run) unkept(ctx context.Context, msgs []Message) (*Result, error) {
	r.state, r.added = state{}, nil // middleware may run the turn again
	msgs, err := r.input(msgs)
	if err != nil {
		return &Result{}, err
	}
	r.record(Record{Begin: true, Messages: msgs, Nonce: rand.Text()})
	return r.finish(ctx, r.loop(ctx))
}

func (r *run) input(msgs []Message) ([]Message, error) {
	mended, err := mend(msgs, &r.callIDs)
	if len(mended) == 0 {
		return nil, cmp.Or(err, errors.New("there is no message to answer: the input is empty or blank"))
	}
	mended[0].ID = turnID(msgs) // even if the message that carried it was blank
	return mended, nil
}

// loop does what the state says is next, until the turn is answered or cannot go on.
func (r *run) loop(ctx context.Context) error {
	for r.open {
		var err error
		switch {
		case r.final:
			r.closeCalls("an earlier call ended the turn")
			r.show((&Result{Messages: r.Context}).Text())
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case len(r.calls) > 0:
			err = r.runCalls(ctx)
		case r.progress.Repeats >= r.limits.Repeats:
			return fmt.Errorf("%w (Limits.Repeats is %d)", ErrNoProgress, r.limits.Repeats)
		case r.Steps >= r.limits.Iterations:
			return fmt.Errorf("%w (Limits.Iterations is %d)", ErrIterationLimit, r.limits.Iterations)
		default:
			err = r.step(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// finish leaves the history whole, however the loop ended.
func (r *run) finish(ctx context.Context, err error) (*Result, error) {
	if err != nil && ctx.Err() != nil {
		for _, cause := range []error{ctx.Err(), context.Cause(ctx)} {
			if !errors.Is(err, cause) {
				err = fmt.Errorf("%w: %w", cause, err)
			}
		}
	}
	end := endCode(err)
	// An approval outlives a cancel: the next Resume takes it up.
	if end != "" || !slices.ContainsFunc(r.calls, func(c openCall) bool { return c.pendingID != "" }) {
		r.closeCalls("the turn ended first")
	}
	if !r.open {
		end = ""
	}
	if end != "" || r.meter.unrecorded.Used() != (Usage{}) {
		r.record(Record{End: end})
	}
	if saveErr := r.save(ctx); saveErr != nil && !errors.Is(err, saveErr) {
		if errors.Is(err, ErrPaused) { // it is not: nobody could decide
			err = nil
		}
		err = errors.Join(err, saveErr)
	}
	res := &Result{Messages: r.added, Usage: r.meter.run.Used()}
	if errors.Is(err, ErrPaused) {
		res.Pending = r.pending()
	}
	return res, err
}

// closeCalls gives every open call a result without running it.
func (r *run) closeCalls(why string) {
	if len(r.calls) > 0 {
		r.record(Record{Messages: unrun(r.calls, why)})
	}
}

func unrun(calls []openCall, why string) (results []Message) {
	for _, c := range calls {
		if c.started {
			results = append(results, failure(c.ToolCall, outcomeUnknown))
		} else {
			results = append(results, failure(c.ToolCall, "not run: "+why))
		}
	}
	return results
}

// record applies rec now, with the usage since the last, and stores it with the next save.
func (r *run) record(rec Record) {
	rec.V, rec.Seq, rec.Usage = recordVersion, r.seq+1, r.meter.unrecorded.take()
	if rec.Checkpoint != nil {
		rec.Checkpoint.RecentCalls = r.callIDs.All()
	}
	r.apply(&rec)
	if !rec.Begin && len(rec.Messages) > 0 {
		r.added = append(roomy(r.added), rec.Messages...)
	}
	if r.lease != nil {
		rec.Time = time.Now().UTC()
		r.unsaved = append(r.unsaved, rec)
	}
}

// save stores what was recorded. It comes before every effect and every return.
// After one failure nothing more is written, since the log's end is in doubt.
func (r *run) save(ctx context.Context) error {
	if len(r.unsaved) == 0 || r.storeErr != nil {
		return r.storeErr
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), appendTimeout)
	defer cancel()
	if err := r.lease.Append(ctx, r.unsaved...); err != nil {
		r.storeErr = fmt.Errorf("storing the session: %w", err)
	}
	r.unsaved = nil
	return r.storeErr
}

func (r *run) event(e Event) {
	if r.emit != nil {
		r.emit(e)
	}
}

// show streams an answer that no model call delivered.
func (r *run) show(answer string) {
	if answer != "" {
		r.event(Event{Kind: EventText, Text: answer})
	}
}

func (r *run) warn(ctx context.Context, msg string, err error) {
	if log := r.agent.Logger; log != nil {
		log.WarnContext(ctx, msg, "error", err)
	}
}
