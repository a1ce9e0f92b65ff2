package gateway

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
)

type events = iter.Seq2[nanoagent.Event, error]

// A turn is an agent at work for a chat. The tools find it in their context.
type turn struct {
	gateway   *Gateway
	server    *server // nil in Ask
	chat      bus.Chat
	agent     *nanoagent.Agent
	key       nanoagent.Key
	session   *nanoagent.Session
	workspace string
	id        string // in the session, once it is known

	watch  func(nanoagent.Event)
	inbox  func(context.Context) [][]nanoagent.Message // nil if nothing steers the turn
	settle func(context.Context, nanoagent.Pending) (nanoagent.Decision, error)

	deciding sync.Mutex // subagents run side by side, and a person takes one question at a time
	sender   string     // who began the turn, once it has had a wait

	background bool
	onMessage  func(text string, files []bus.File) error // of Ask
}

type turnKey struct{}

func (g *Gateway) newTurn(ctx context.Context, chat bus.Chat, session string) (*turn, error) {
	agent, workspace, err := g.opts.Agent(ctx, chat)
	if err == nil && agent == nil {
		err = errors.New("Options.Agent returned no agent")
	}
	if err != nil {
		return nil, err
	}
	key := nanoagent.Key{Owner: chat.Owner, ID: session}
	return &turn{gateway: g, chat: chat, agent: agent, workspace: workspace, key: key, session: agent.Session(key)}, nil
}

func (s *server) newTurn(ctx context.Context, chat bus.Chat, session string) (*turn, error) {
	t, err := s.Gateway.newTurn(ctx, chat, session)
	if err == nil {
		t.server = s
	}
	return t, err
}

func (t *turn) into(ctx context.Context) context.Context {
	return context.WithValue(bus.WithChat(ctx, t.chat), turnKey{}, t)
}

// close ends a turn that failed, which would otherwise stay open to be resumed.
func (t *turn) close(ctx context.Context) {
	// The wait is bounded, since it may be for another's turn, which closes this one anyway.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := t.session.IfTurn(t.id).Stop(ctx); err != nil && !errors.Is(err, nanoagent.ErrNoTurn) {
		t.gateway.log.Warn("cannot close a failed turn", "chat", t.chat.String(), "error", err)
	}
}

// decide is the agent's Decide. The host's own comes first, and settle gets what that leaves.
func (t *turn) decide(ctx context.Context, p nanoagent.Pending) (nanoagent.Decision, error) {
	t.deciding.Lock()
	defer t.deciding.Unlock()
	t.sender = nanoagent.MetaFrom(ctx)[MetaSender]
	if t.agent.Decide != nil {
		if d, err := t.agent.Decide(ctx, p); !errors.Is(err, nanoagent.ErrPaused) {
			return d, err
		}
	}
	return t.settle(ctx, p)
}

func (t *turn) start(ctx context.Context, msg nanoagent.Message) (*nanoagent.Result, error) {
	return t.follow(ctx, func(ctx context.Context, s *nanoagent.Session) events { return s.Stream(ctx, []nanoagent.Message{msg}) })
}

func (t *turn) resume(ctx context.Context, decisions ...nanoagent.Decision) (*nanoagent.Result, error) {
	return t.follow(ctx, func(ctx context.Context, s *nanoagent.Session) events { return s.ResumeStream(ctx, decisions...) })
}

// finish takes up the turn t.id after a crash or a shutdown, or replays it if it had ended.
func (t *turn) finish(ctx context.Context, status nanoagent.Status) (*nanoagent.Result, error) {
	return t.follow(ctx, func(ctx context.Context, s *nanoagent.Session) events {
		if s = s.IfTurn(t.id); status.Open || !status.Ready || t.id == "" {
			return s.ResumeStream(ctx)
		}
		// A resume would go on to the background result that is ready, and this turn's answer would never be sent.
		return s.Stream(ctx, []nanoagent.Message{{ID: t.id, Role: nanoagent.RoleUser}})
	})
}

// answer takes one message or resume from the inbox to its replies.
func (l *lane) answer(ctx context.Context, e *entry) {
	defer e.cancel(nil)
	if e.Kind == kindResume && errors.Is(l.stillAllowed(e.Chat), errNotAllowed) || e.Kind != kindResume && !l.route.stillAdmits(e) {
		l.log.Warn("dropped a stored message: the allow-list has changed for its sender", "chat", l.addr.String())
		l.move(l.addr, move{remove: []*entry{e}})
		return
	}
	v := l.newView(ctx, e)
	res := new(nanoagent.Result)
	t, err := l.newTurn(withAttended(ctx, !l.route.info.Unattended), e.Chat, e.Chat.String())
	if err == nil {
		res, err = l.converse(t.into(ctx), t, e, v)
	}
	v.close()

	_, remarked := errors.AsType[remark](err)
	failed := err != nil && !remarked && !paused(res, err)
	if failed && ctx.Err() != nil { // It stays in the inbox, for the interrupt or the next start.
		if errors.Is(context.Cause(ctx), errStopped) {
			// The session keeps what was written, so the user should have all of it before saying "go on".
			l.move(l.addr, move{send: v.answer(res.Text())})
		}
		return
	}
	m := move{remove: l.withJoined(e, res.Joined)}
	working := false
	if t != nil {
		status, statusErr := t.session.Status(l.work)
		working = statusErr == nil && (e.Kind != kindResume || e.takenBy(status))
		if m.alarm = alarmOf(e.Chat, status, working); e.Kind == kindResume {
			t.id = status.TurnID // It may have begun a turn, which the session names.
		}
	}
	if failed && e.Kind == kindResume && !working {
		l.postpone(e, err)
		return
	}
	if failed && t != nil {
		t.close(ctx)
	}
	m.send = v.outcome(t, e, res, err)
	l.move(l.addr, m)
}

// paused reports whether the turn waits for someone, and should stay open.
func paused(res *nanoagent.Result, err error) bool {
	return errors.Is(err, nanoagent.ErrPaused) ||
		errors.Is(err, nanoagent.ErrToolUnavailable) && slices.ContainsFunc(res.Pending, func(p nanoagent.Pending) bool { return p.Cause != "" })
}

// A remark is the gateway's own reply to a message that starts no turn.
type remark string

func (r remark) Error() string { return string(r) }

// converse runs the turn that e starts or continues. The result is never nil.
func (l *lane) converse(ctx context.Context, t *turn, e *entry, v *view) (*nanoagent.Result, error) {
	t.watch = v.watch
	t.inbox = func(ctx context.Context) [][]nanoagent.Message {
		if !v.usedTools { // Messages that merely came close together each get a reply.
			return nil
		}
		return l.steering(ctx, t)
	}
	t.settle = func(_ context.Context, p nanoagent.Pending) (nanoagent.Decision, error) {
		if p.Kind == nanoagent.PendingApproval && l.route.lacksApprover(e.Chat) {
			return nanoagent.Decision{Note: "this user is not on the list of those who may approve"}, nil
		}
		return nanoagent.Decision{}, nanoagent.ErrPaused
	}
	if e.Kind == kindResume {
		res, err := l.resume(ctx, t, e)
		if errors.Is(err, nanoagent.ErrNoTurn) || res.Replayed && errors.Is(err, nanoagent.ErrStopped) {
			return new(nanoagent.Result), nil // The user has stopped it, or has moved on.
		}
		return res, err
	}
	res, err := l.respond(ctx, t, e)
	if errors.Is(err, nanoagent.ErrNoTurn) {
		err = remark("That was not finished here, and the conversation has moved on since.")
	}
	return cmp.Or(res, new(nanoagent.Result)), err
}

// respond works out what a message is: part of an earlier turn, a decision, a turn that was interrupted, or a new one.
func (l *lane) respond(ctx context.Context, t *turn, e *entry) (*nanoagent.Result, error) {
	if joined, err := t.joined(ctx, e); err != nil || len(joined) > 0 {
		return nil, err // The reply to that turn has answered it.
	}
	if e.Offered && !l.update(func(e *entry) { e.Offered = false }, e) {
		return nil, errClosed
	}
	if err := e.awaitQuestion(ctx); err != nil {
		return nil, err
	}
	var status nanoagent.Status
	now := time.Now()
	if e.Asked != "" || e.recovered || parseCommand(e.Message.Text).name != "" {
		var err error
		if status, err = t.session.Status(ctx); err != nil {
			return nil, err
		}
	}
	t.id = status.TurnID
	decision, err := l.decisionOf(ctx, t, e, status.Pending)
	switch {
	case decision != nil:
		if !l.update(func(e *entry) { e.Decided, e.Turn = true, t.id }, e) {
			return nil, errClosed
		}
		decision.Time = now // The wait was still open then, and fetching an attachment takes time.
		return t.resume(ctx, *decision)
	case e.Decided || status.TurnID == e.ID:
		t.id = cmp.Or(e.Turn, t.id)
		return t.finish(ctx, status)
	case err != nil:
		return nil, err
	}
	t.id = e.ID
	l.addNotes(ctx, t)
	msg := l.compose(ctx, t, e)
	if msg.Meta, err = l.metaOf(ctx, e.Chat, e.Message.Sender); err != nil {
		return nil, err
	}
	return t.start(ctx, msg)
}

// apologize logs a failure and returns what to tell the user. The cause may name
// hosts and files, so only a console sees it.
func (s *server) apologize(chat bus.Chat, err error) string {
	s.log.Error("a turn failed", "chat", chat.String(), "error", err)
	reply := "Sorry, something went wrong and I could not finish. Please try again."
	switch {
	case errors.Is(err, nanoagent.ErrTruncated):
		reply = "Sorry, my answer was cut off at the length limit."
	case errors.Is(err, nanoagent.ErrToolUnavailable):
		reply = "Sorry, I could not finish: a tool that I had begun to use is no longer available here."
	case errors.Is(err, nanoagent.ErrRefused):
		reply = "Sorry, the model declined to answer that."
	case errors.Is(err, nanoagent.ErrIterationLimit), errors.Is(err, nanoagent.ErrNoProgress), errors.Is(err, nanoagent.ErrBudget):
		reply = "Sorry, I reached my limit for one request before finishing. Tell me if I should go on."
	}
	if r := s.routes[chat.Channel]; r != nil && r.console != nil {
		reply += "\n" + err.Error()
	}
	return reply
}
