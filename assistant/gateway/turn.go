package gateway

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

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
	if err := t.session.IfTurn(t.id).Stop(ctx); err != nil && !errors.Is(err, nanoagent.ErrNoTurn) {
		t.gateway.log.Warn("cannot close a failed turn", "chat", t.chat.String(), "error", err)
	}
}

// follow runs a stream to its end.
func follow(stream events, watch func(nanoagent.Event)) (res *nanoagent.Result, err error) {
	for e, last := range stream {
		if watch != nil {
			watch(e)
		}
		res, err = e.Result, last
	}
	return res, err
}

// answer takes one message from the inbox to its replies.
func (l *lane) answer(ctx context.Context, e *entry) {
	defer e.cancel(nil)
	if !l.route.admits(e.Message.Sender.ID) || l.route.chatOf(&e.Message) != e.Chat {
		l.log.Warn("dropped a stored message: the allow-list has changed for its sender", "chat", l.addr.String())
		l.move(l.addr, move{remove: []*entry{e}})
		return
	}
	v := l.newView(ctx, e)
	res, err := l.converse(ctx, e, v)
	draft := v.close()

	reply := res.Text()
	var send []*parcel
	if l.route.console != nil {
		reply = "" // it has seen the events
	}
	if said, ok := errors.AsType[remark](err); ok {
		reply = string(said)
	} else if errors.Is(err, nanoagent.ErrPaused) {
		v.seal(draft)
		reply, send = "", l.route.prompt(e.ID+" ask", l.addr, res.Pending[0])
	} else if err != nil && ctx.Err() != nil {
		return // it stays in the inbox, for the interrupt or the next start
	} else if errors.Is(err, nanoagent.ErrTruncated) {
		send = l.route.parcels(e.ID+" why", l.addr, l.apologize(e.Chat, err))
	} else if err != nil {
		reply = l.apologize(e.Chat, err)
	}
	parts := l.route.parcels(e.ID, l.addr, reply)
	if len(parts) > 0 {
		parts[0].draft = draft
	}
	l.move(l.addr, move{remove: []*entry{e}, send: append(parts, send...)})
}

// A remark is the gateway's own reply to a message that starts no turn.
type remark string

func (r remark) Error() string { return string(r) }

// converse runs the turn that e starts or continues. The result is never nil.
func (l *lane) converse(ctx context.Context, e *entry, v *view) (*nanoagent.Result, error) {
	t, err := l.newTurn(ctx, e.Chat, e.Chat.String())
	if err != nil {
		return &nanoagent.Result{}, err
	}
	ctx = t.into(ctx)
	stream, err := l.open(ctx, t, e)
	if err != nil {
		return &nanoagent.Result{}, err
	}
	res, err := follow(stream, v.watch)
	for errors.Is(err, nanoagent.ErrPaused) && e.Message.Group == "" && !l.route.mayApprove(e.Message.Sender.ID) {
		no := nanoagent.Decision{ID: res.Pending[0].ID, Note: "this user is not on the list of those who may approve"}
		res, err = follow(t.session.ResumeStream(ctx, no), v.watch)
	}
	if errors.Is(err, nanoagent.ErrNoTurn) {
		return res, remark("That was not finished here, and the conversation has moved on since.")
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, nanoagent.ErrPaused) {
		t.close(ctx)
	}
	return res, err
}

// open works out what e is: a decision, a turn that was interrupted, or a new one.
func (l *lane) open(ctx context.Context, t *turn, e *entry) (events, error) {
	cmd := parseCommand(e.Message.Text)
	explicit := cmd.name != ""
	if cmd.id == "" && (explicit || plainAnswer(e.Message.Text).name != "") {
		if err := e.awaitQuestion(ctx); err != nil {
			return nil, err
		}
	}
	if !explicit && e.Asked != "" && len(e.Message.Attachments) == 0 {
		cmd = plainAnswer(e.Message.Text)
	}
	var status nanoagent.Status
	if cmd.name != "" || e.recovered {
		var err error
		if status, err = t.session.Status(ctx); err != nil {
			return nil, err
		}
	}
	// Asked, not what is pending now: a yes typed before the question approves nothing.
	decision := nanoagent.Decision{ID: cmp.Or(cmd.id, e.Asked), Approve: cmd.name == cmdApprove, Note: cmd.note}
	waits := cmd.name != "" && slices.ContainsFunc(status.Pending, func(p nanoagent.Pending) bool { return p.ID == decision.ID })
	t.id = status.TurnID
	switch {
	case waits && !l.route.mayApprove(e.Message.Sender.ID):
		return nil, remark("Only people on the allow-list can decide that.")
	case waits:
		e.Decided, e.Turn = true, t.id
		if !l.commit(func(t *txn) { putJSON(t, inbox, e.key, e) }) {
			return nil, errClosed
		}
		return t.session.ResumeStream(ctx, decision), nil
	case e.Decided || status.TurnID == e.ID:
		t.id = cmp.Or(e.Turn, t.id)
		return t.session.IfTurn(t.id).ResumeStream(ctx), nil
	case explicit:
		return nil, remark("That is not waiting for approval.")
	}
	t.id = e.ID
	l.addNotes(ctx, t)
	return t.session.Stream(ctx, []nanoagent.Message{l.compose(ctx, t, e)}), nil
}

// apologize logs a failure and returns what to tell the user. The cause may name
// hosts and files, so only a console sees it.
func (s *server) apologize(chat bus.Chat, err error) string {
	s.log.Error("a turn failed", "chat", chat.String(), "error", err)
	reply := "Sorry, something went wrong and I could not finish. Please try again."
	switch {
	case errors.Is(err, nanoagent.ErrTruncated):
		reply = "Sorry, my answer was cut off at the length limit."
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
