package nanoagent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"
)

var errNoProvider = errors.New("Agent.Provider is not set")

// A run drives one turn over a log. Other goroutines use only its agent, its meter, its journal and its turn.
type run struct {
	agent  *Agent // that the host called; speaker says who answers now
	limits Limits
	emit   func(Event) // nil if nobody listens
	parent *invocation // that runs this subagent
	answer *answerType // nil if any text will do
	inbox  func(context.Context) [][]Message
	queued func(context.Context) ([]Decision, error)

	state   *state
	journal *journal // nil if nobody keeps the log
	key     Key
	turn    *turnInfo

	speaker    *speaker
	handoffs   map[string]*Agent // found so far, by the names that lead to them
	step       Step              // of the last model call
	replyTools *Registry         // that the last reply's calls go to; nil until that is known

	meter  meter
	cache  sync.Map
	input  []Message // of a turn that this run began
	added  []Message // for the Result
	joined []string
}

func newRun(a *Agent, emit func(Event)) *run {
	r := &run{agent: a, limits: a.Limits.withDefaults(), emit: emit, state: new(state), turn: new(turnInfo)}
	r.meter.turn.Tokens, r.meter.turn.Cost = a.Limits.Tokens, a.Limits.Cost
	r.meter.include(&r.meter.turn, &r.meter.run, &r.meter.unrecorded, a.Budget)
	return r
}

// canPause reports whether the run's records are stored, so that a later run can take it up.
func (r *run) canPause() bool { return r.journal != nil }

// isSession reports whether the run is a session's own, whose context it must keep in bounds.
func (r *run) isSession() bool { return r.journal != nil && r.parent == nil }

func (r *run) outermost() *run {
	for r.parent != nil {
		r = r.parent.run
	}
	return r
}

// drive runs turn inside the host's middleware.
func (r *run) drive(ctx context.Context, msgs []Message, turn TurnFunc) (*Result, error) {
	if r.agent.Provider == nil && r.agent.Prepare == nil {
		return &Result{}, errNoProvider
	}
	if r.parent == nil {
		if meta := turnMeta(msgs); meta != nil {
			r.turn.setMeta(meta)
		}
		r.turn.outer, _ = ctx.Value(turnKey{}).(*turnInfo)
		ctx = context.WithValue(ctx, turnKey{}, r.turn)
	}
	r.turn.noteGuards(r.agent.Guards)
	turn, _ = wrap(r.agent.Middleware, func(m Middleware) func(TurnFunc) TurnFunc { return m.Turn }, turn)
	res, err := turn(ctx, msgs)
	if res == nil {
		res = &Result{}
	}
	return res, err
}

// runStateless runs a turn over a log that nobody keeps.
func (r *run) runStateless(ctx context.Context, msgs []Message) (*Result, error) {
	if r.state.seq > 0 { // middleware runs the turn again
		r.state = new(state)
	}
	return r.begin(ctx, msgs)
}

// begin starts a turn with the host's messages.
func (r *run) begin(ctx context.Context, msgs []Message) (*Result, error) {
	if r.parent == nil {
		r.turn.setMeta(turnMeta(msgs))
	}
	if err := r.activate(ctx, r.state.Handoff); err != nil {
		return &Result{}, err
	}
	msgs, blocked, err := r.checkInput(ctx, msgs)
	if err != nil {
		return &Result{}, err
	}
	r.closeTurn(EndSuperseded, "the user sent a new message instead, which declines it")
	rec := Record{Messages: msgs}
	if r.answer != nil {
		rec.AnswerSchema = r.answer.source
	}
	if blocked != nil {
		r.recordBegin(ctx, rec)
		r.record(Record{Messages: []Message{Assistant(blocked.reply)}, End: EndAnswer})
		if r.journal.save(ctx) == nil {
			r.show(blocked.reply)
		}
		return r.finish(ctx, nil)
	}
	if r.isSession() {
		if err := r.takeQueuedResults(ctx); err != nil {
			return &Result{}, err
		}
		r.tellResults(ctx, &rec, turnMeta(msgs))
	}
	return r.runTurn(ctx, rec)
}

// checkInput returns msgs as they are stored: after the guards, and repaired.
func (r *run) checkInput(ctx context.Context, msgs []Message) (_ []Message, blocked *blockError, err error) {
	id, meta := turnID(msgs), turnMeta(msgs)
	if msgs, blocked, err = r.speaker.guards.checkInput(ctx, msgs); err != nil {
		return nil, nil, err
	}
	if msgs, err = repairHistory(msgs, &r.state.callIDs); err != nil {
		return nil, nil, err
	}
	if len(msgs) == 0 {
		return nil, nil, errors.New("there is no message to answer: the input is empty or blank")
	}
	msgs[0].ID = id // even if the message that carried it was blank
	if last := &msgs[len(msgs)-1]; meta != nil && turnMeta(msgs) == nil {
		last.Meta = validMeta(meta)
	}
	return msgs, blocked, nil
}

func (r *run) recordBegin(ctx context.Context, rec Record) {
	if rec.Begin, rec.Nonce = true, rand.Text(); r.isSession() {
		r.brief(ctx, &rec)
	}
	r.record(rec)
	if r.input, r.added, r.joined = rec.Messages, nil, nil; r.isSession() {
		r.meter.turn.reset(Usage{})
	}
}

// runTurn begins a turn with rec, and takes it as far as it goes.
func (r *run) runTurn(ctx context.Context, rec Record) (*Result, error) {
	r.recordBegin(ctx, rec)
	return r.finish(ctx, r.loop(ctx))
}

// resumeTurn takes the open turn as far as it goes.
func (r *run) resumeTurn(ctx context.Context) (*Result, error) {
	r.meter.turn.reset(r.state.Usage)
	return r.finish(ctx, r.loop(ctx))
}

// loop does what the state says is next, until the turn is answered or cannot go on.
func (r *run) loop(ctx context.Context) error {
	for {
		var err error
		switch next, call := r.state.next(); {
		case next == actionNone:
			return nil
		case next == actionFinish:
			r.closeCalls("an earlier call ended the turn")
			r.show((&Result{Messages: r.state.Context}).Text())
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case next == actionRunCall:
			err = r.runCalls(ctx, call)
		case next == actionWait:
			err = r.settleWait(ctx)
		case r.state.progress.Repeats >= r.limits.Repeats:
			return fmt.Errorf("%w (Limits.Repeats is %d)", ErrNoProgress, r.limits.Repeats)
		case r.state.Steps >= r.limits.Iterations:
			return fmt.Errorf("%w (Limits.Iterations is %d)", ErrIterationLimit, r.limits.Iterations)
		default:
			err = r.runStep(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// finish records how the loop ended, and returns the turn's result.
func (r *run) finish(ctx context.Context, err error) (*Result, error) {
	if err != nil && ctx.Err() != nil {
		for _, cause := range []error{ctx.Err(), context.Cause(ctx)} {
			if !errors.Is(err, cause) {
				err = fmt.Errorf("%w: %w", cause, err)
			}
		}
	}
	// After any other error the calls stay open, as they would after a crash.
	if reason := endReason(err); reason != "" {
		r.closeTurn(reason, "the turn ended first")
	}
	if r.meter.unrecorded.Used() != (Usage{}) {
		r.record(Record{})
	}
	if saveErr := r.journal.save(ctx); saveErr != nil && !errors.Is(err, saveErr) {
		if errors.Is(err, ErrPaused) { // The pause was not saved, so do not report ErrPaused.
			err = nil
		}
		err = errors.Join(err, saveErr)
	}
	return r.result(err), err
}

func (r *run) result(err error) *Result {
	r.catchUp()
	s, now := r.state, time.Now()
	res := &Result{Messages: r.added, Usage: r.meter.run.Used(), End: s.End, Joined: r.joined}
	switch {
	case errors.Is(err, ErrPaused), errors.Is(err, ErrToolUnavailable):
		res.Pending = s.pending(now)
	case s.open: // the host may send these again, so they must be whole even where the log is not
		res.Messages = appendInCallOrder(res.Messages, unfinishedResults(s.calls, "the turn ended first")...)
		res.Messages = append(res.Messages, stoppedReply(s.draft)...)
	default:
		res.More = len(s.ready(now)) > 0
	}
	if err == nil && r.answer != nil {
		res.Answer = r.answer.objectOf(res.Text())
	}
	return res
}

// closeTurn ends the open turn, if there is one, and runs nothing more.
func (r *run) closeTurn(reason, why string) {
	r.closeCalls(why)
	if r.state.open {
		r.record(Record{Messages: stoppedReply(r.state.draft), End: reason})
	}
}

// closeCalls gives every open call a result without running it.
func (r *run) closeCalls(why string) {
	if len(r.state.calls) > 0 {
		r.record(r.closing(r.state.calls, why))
	}
}

// closing returns the record that answers calls, which will not go on.
func (r *run) closing(calls []openCall, why string) Record {
	rec := Record{Messages: unfinishedResults(calls, why)}
	if r.canPause() {
		(&state{Checkpoint: r.state.Checkpoint, calls: calls}).eachCall(func(owner *state, c *openCall) {
			if c.result != nil || c.expects && c.wait == nil {
				w := r.unlistedWait(owner, c)
				w.Decision = c.result
				rec.Background = append(rec.Background, w)
			}
		})
	}
	return rec
}

func unfinishedResults(calls []openCall, why string) (results []Message) {
	for _, c := range calls {
		switch {
		case c.result != nil:
			results = append(results, failure(c.ToolCall, "the result came only as the turn ended. It may follow in a later message"))
		case c.wait != nil:
			results = append(results, failure(c.ToolCall, "no result came before the conversation moved on. Whatever the call began may still be under way"))
		case c.started:
			results = append(results, failure(c.ToolCall, outcomeUnknown))
		default:
			results = append(results, failure(c.ToolCall, "not run: "+why))
		}
	}
	return results
}

// stoppedReply returns the message that keeps what was shown of a cancelled reply, if anything was.
func stoppedReply(draft string) []Message {
	if draft == "" {
		return nil
	}
	m := Assistant(draft)
	m.Stopped = true
	return []Message{m}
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
