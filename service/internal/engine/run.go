package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/abandon"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/service/internal/errcode"
)

const (
	// DefaultGrace is how long a cancelled run may take to return before it is given up.
	DefaultGrace = 10 * time.Second

	// storeTimeout bounds the work that must be done even when a run is cancelled.
	storeTimeout = 30 * time.Second
)

var (
	errGivenUp = errors.New("the turn was given up, since a tool or the provider ignored its context; it may still be running")
	errSkipped = errors.New("the session was not resumed, since Turn middleware did not call next")
)

// Hooks let a queue take part in a run. Each is optional.
type Hooks struct {
	// Offered means that another process has begun the request, and lacked a tool for it.
	Offered bool

	// Held can refuse the work once the session is held.
	Held func(context.Context) error

	// Stored is called, perhaps often, once the request is in the log,
	// with the ids of any steering messages that have just been stored too.
	Stored func(joined []string)

	// Steering returns the steering messages that are queued behind the request: see [nanoagent.Session.WithInbox].
	Steering func(context.Context) [][]nanoagent.Message

	// Results returns the results that are queued for the session: see [nanoagent.Session.WithQueuedResults].
	Results func(context.Context) ([]nanoagent.Decision, error)

	// WakeAt is told when to call [Engine.WakeIfReady], or the zero time for
	// never, just before Run returns. It is not called if that is unknown.
	WakeAt func(time.Time)
}

// Run does req, which may have been begun or finished before. A pause is no error.
// It returns within the grace after ctx has ended, whatever the turn's tools do.
// It does not wait for a consolidation that follows the answer.
func (e *Engine) Run(ctx context.Context, key nanoagent.Key, req *Request, hooks Hooks) (err error) {
	defer Recover(&err)
	if req.Discards() {
		e.Consolidations.Stop(key, e.grace())
	}
	shared, err := e.Agents(ctx, key.Owner)
	if err != nil {
		return fmt.Errorf("%w: %w", errcode.ErrSetup, err)
	}
	t := &tap{SessionStore: shared.Store, engine: e, name: Name(key), hooks: hooks, answered: make(chan struct{})}
	_, stop := e.Hub.watch(t.name) // keeps the draft for followers who come late
	defer stop()
	w := &work{Request: req, key: key, agent: *shared, tap: t}
	w.agent.Store = t
	if err = w.supervise(ctx, e.grace()); err != nil && t.observed().storeFailed {
		err = fmt.Errorf("%w: %w", errcode.ErrSetup, err)
	}
	return w.planWake(ctx, err)
}

// Recover turns a panic in the host's provider or middleware into an error.
func Recover(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
	}
}

// A work is one attempt at a request.
type work struct {
	*Request
	key   nanoagent.Key
	agent nanoagent.Agent // whose Store is tap
	tap   *tap
}

// supervise does the work on a goroutine of its own, which it leaves behind if need be.
func (w *work) supervise(ctx context.Context, grace time.Duration) error {
	done := make(chan error, 1)
	go func() {
		err := errors.New("the turn's goroutine exited")
		defer func() { done <- err }()
		defer Recover(&err)
		err = w.do(ctx)
	}()
	select {
	case err := <-done:
		return err
	case <-w.tap.answered:
		return nil
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(grace):
		return w.giveUp(ctx)
	}
}

// giveUp takes the session away from a turn that has not returned. It keeps the turn's lease until
// the running calls are marked, or another holder could come between and run one of them again.
func (w *work) giveUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	var err error
	if lease := w.tap.fence(); lease != nil {
		err = abandon.Calls(ctx, w.tap.SessionStore, w.key, lease)
		w.tap.engine.Publish(Update{Session: w.tap.name, Kind: LogGrew})
	}
	if err = errors.Join(errGivenUp, err); w.agent.Logger != nil {
		w.agent.Logger.WarnContext(ctx, "giving up a turn", "owner", w.key.Owner, "session", w.key.ID, "error", err)
	}
	return err
}

// planWake tells the queue when the session next needs a resume, and returns the run's error.
func (w *work) planWake(ctx context.Context, runErr error) error {
	seen := w.tap.observed()
	if w.Wake && runErr == nil && !seen.held {
		runErr = errSkipped
	}
	if w.tap.hooks.WakeAt == nil {
		return runErr
	}
	if seen.loaded && !seen.waits { // the usual case, which needs no further read
		w.tap.hooks.WakeAt(time.Time{})
		return runErr
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	switch status, err := w.agent.Session(w.key).Status(ctx); {
	case err != nil:
		return cmp.Or(runErr, fmt.Errorf("%w: %w", errcode.ErrSetup, err))
	case status.Ready && (!w.Wake || seen.appended || runErr == nil): // a wake that got nowhere would only fail again
		w.tap.hooks.WakeAt(time.Now())
	default:
		w.tap.hooks.WakeAt(status.WakeAt)
	}
	return runErr
}

func (w *work) do(ctx context.Context) error {
	s := w.agent.Session(w.key).WithQueuedResults(w.tap.hooks.Results)
	if w.tap.hooks.Steering != nil {
		s = s.WithInbox(w.tap.hooks.Steering)
	}
	switch {
	case w.Reset:
		return s.Reset(ctx)
	case w.Rewind != "":
		if err := s.Stop(ctx); err != nil {
			return err
		}
		return ignoreNoTurn(s.Rewind(ctx, w.Rewind)) // the turn was only queued, or an earlier attempt took it back
	case w.Stop:
		return s.Stop(ctx)
	case len(w.Meta) > 0:
		return s.SetMeta(ctx, w.Meta)
	case len(w.Messages) > 0:
		return w.send(ctx, s)
	case len(w.Decisions) > 0:
		return w.decide(ctx, s)
	case w.Wake:
		return ignoreNoTurn(w.resume(ctx, s))
	default: // it does nothing if the session has moved on while the request waited
		return ignoreNoTurn(w.resume(ctx, s.IfTurn(w.TurnID)))
	}
}

type events = iter.Seq2[nanoagent.Event, error]

// stream runs a turn, and then its consolidation if one is due.
func (w *work) stream(ctx context.Context, start func(context.Context) events) (*nanoagent.Result, error) {
	return w.tap.relay(w.tap.engine.Consolidations.Stream(ctx, w.key, w.agent.Logger, start))
}

func ignoreNoTurn(err error) error {
	if errors.Is(err, nanoagent.ErrNoTurn) {
		return nil
	}
	return err
}

func (w *work) send(ctx context.Context, s *nanoagent.Session) error {
	if w.AnswerSchema != nil {
		s = s.WithAnswerSchema(w.AnswerSchema)
	}
	res, err := w.stream(ctx, func(ctx context.Context) events { return s.Stream(ctx, w.Messages) })
	if err != nil || w.tap.observed().held || text.Blank(res.Text()) {
		return err
	}
	return w.storeReply(ctx, res.Text())
}

// storeReply stores a reply that Turn middleware gave without calling next, as if a guard had given it.
// The user's text is left out likewise, since the middleware may have meant to keep it from the model.
func (w *work) storeReply(ctx context.Context, reply string) error {
	agent := w.agent
	agent.Middleware = nil
	agent.Guards = []nanoagent.Guard{{Input: func(_ context.Context, m nanoagent.Message) (nanoagent.Message, error) {
		return m, nanoagent.Block(reply)
	}}}
	_, err := w.stream(ctx, func(ctx context.Context) events { return agent.Session(w.key).Stream(ctx, w.Messages) })
	return err
}

func (w *work) resume(ctx context.Context, s *nanoagent.Session, decisions ...nanoagent.Decision) error {
	_, err := w.stream(ctx, func(ctx context.Context) events { return s.ResumeStream(ctx, decisions...) })
	if err == nil && len(decisions) > 0 && !w.tap.observed().held {
		return errSkipped
	}
	return err
}

func (w *work) decide(ctx context.Context, s *nanoagent.Session) error {
	if w.tap.hooks.Offered { // the call is pending again, and would take the same approval twice
		if recorded, err := w.recorded(ctx); err != nil {
			return w.tap.note(err)
		} else if recorded {
			return ignoreNoTurn(w.resume(ctx, s.IfTurn(w.TurnID)))
		}
	}
	unknown := w.resume(ctx, s, w.Decisions...)
	if !errors.Is(unknown, nanoagent.ErrUnknownDecision) {
		return unknown
	}
	if w.tap.observed().last.seq == 0 { // the session was deleted
		return nil
	}
	// Either some of their waits have ended while they were queued, or an earlier attempt recorded them.
	status, err := s.Status(ctx)
	if err != nil {
		return w.tap.note(err)
	}
	waits := slices.Concat(status.Pending, status.Background)
	ended := func(d nanoagent.Decision) bool {
		return !slices.Contains(status.Expected, d.ID) && !slices.ContainsFunc(waits, func(p nanoagent.Pending) bool { return p.ID == d.ID })
	}
	if awaited := slices.DeleteFunc(slices.Clone(w.Decisions), ended); len(awaited) > 0 {
		return w.resume(ctx, s, awaited...)
	}
	switch recorded, err := w.recorded(ctx); {
	case err != nil:
		return w.tap.note(err)
	case recorded && w.Results() != nil: // they may have begun a turn of their own
		return ignoreNoTurn(w.resume(ctx, s))
	case recorded:
		return ignoreNoTurn(w.resume(ctx, s.IfTurn(w.TurnID)))
	case w.Late:
		return nil
	default:
		return unknown
	}
}

// recorded reports whether the log has any of the request's own decisions.
func (w *work) recorded(ctx context.Context) (bool, error) {
	own := func(stored nanoagent.Decision) bool {
		return slices.ContainsFunc(w.Decisions, func(d nanoagent.Decision) bool {
			return d.ID == stored.ID && d.Approve == stored.Approve && d.Time.Equal(stored.Time)
		})
	}
	for rec, err := range w.tap.WithoutFiles().Records(ctx, w.key, 0) {
		for rec.Sub != nil { // a subagent records the queued results that it takes
			rec = *rec.Sub
		}
		if err != nil || slices.ContainsFunc(rec.Decisions, own) {
			return err == nil, err
		}
	}
	return false, nil
}
