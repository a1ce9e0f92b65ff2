package httpapi

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"iter"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/prompt"
	"github.com/nanoagent/nanoagent/internal/schema"
	"github.com/nanoagent/nanoagent/service/internal/engine"
)

// A chat is one request to /v1/chat/completions.
type chat struct {
	w     *reply
	agent nanoagent.Agent
	head  completion
	usage nanoagent.Usage
	acted bool // a tool has run

	stops     stops
	schema    *schema.Compiled     // nil unless the answer must be JSON
	decisions []nanoagent.Decision // on the last pause

	live  bool // text goes out as it comes
	begun bool
	sent  strings.Builder
	held  string // what follows that, and may be the start of a stop
}

func (h *Handler) chat(w *reply, r request) error {
	var q chatRequest
	if err := unmarshal(r.body, &q, jsonx.Lenient); err != nil {
		return err
	}
	ctx, cancel := r.until(h.chats)
	defer cancel()
	agent, err := h.runner.Agent(ctx, r.owner)
	if err != nil {
		return err
	}
	c := &chat{w: w, agent: *agent, stops: q.Stop, head: completion{ID: "chatcmpl-" + rand.Text(), Created: time.Now().Unix(), Model: h.opts.Model}}
	msgs, err := q.apply(&c.agent)
	if err != nil {
		return err
	}
	if c.schema, err = q.ResponseFormat.compile(); err != nil {
		return err
	} else if c.schema != nil {
		c.agent.Instructions = prompt.Paragraphs(c.agent.Instructions, prompt.AnswerAs(c.schema.Source))
	}
	if q.Stream {
		// With tools, text may turn out to be a remark before a call, and a stream cannot take it back.
		c.live = len(agent.Tools.Specs()) == 0 && c.schema == nil
		stop := w.keepAlive(cancel)
		err = c.stream(ctx, r.owner, msgs, q.StreamOptions.IncludeUsage)
		stop()
	} else {
		err = c.whole(ctx, r.owner, msgs)
	}
	if c.acted && !w.streaming {
		w.Header().Set("X-Should-Retry", "false") // OpenAI's clients would run the tools again
	}
	return err
}

func (c *chat) whole(ctx context.Context, owner string, msgs []nanoagent.Message) error {
	text, finish, err := c.run(ctx, owner, msgs)
	if err != nil {
		return err
	}
	c.head.Object, c.head.Usage = "chat.completion", newChatUsage(c.usage)
	c.head.Choices = []choice{{Message: &answer{Role: "assistant", Content: text}, FinishReason: &finish}}
	return c.w.json(http.StatusOK, c.head)
}

func (c *chat) stream(ctx context.Context, owner string, msgs []nanoagent.Message, withUsage bool) error {
	c.head.Object = "chat.completion.chunk"
	text, finish, err := c.run(ctx, owner, msgs)
	if err != nil {
		return err
	}
	rest, ok := remainder(text, c.sent.String())
	if !ok && finish != "content_filter" {
		return &apiError{http.StatusBadGateway, "reply_withdrawn", "the text sent so far is not the answer: drop it and ask again"}
	}
	if rest != "" {
		if err := c.chunk(rest, nil); err != nil {
			return err
		}
	}
	if err := c.chunk("", &finish); err != nil {
		return err
	}
	if withUsage {
		c.head.Choices, c.head.Usage = nil, newChatUsage(c.usage)
		if err := c.w.event("", c.head); err != nil {
			return err
		}
	}
	return c.w.stream([]byte("data: [DONE]\n\n"))
}

// remainder returns what completes sent to answer, if anything can. White space
// around them does not count, since a blank part is streamed but not stored.
func remainder(answer, sent string) (string, bool) {
	if rest, ok := strings.CutPrefix(answer, sent); ok {
		return rest, true
	}
	return "", strings.TrimSpace(answer) == strings.TrimSpace(sent)
}

func (c *chat) chunk(text string, finish *string) error {
	d := &delta{Content: text}
	if !c.begun {
		d.Role, c.begun = "assistant", true
	}
	c.sent.WriteString(text)
	c.head.Choices = []choice{{Delta: d, FinishReason: finish}}
	return c.w.event("", c.head)
}

// run uses a session that nobody keeps, which gives tools the owner and the model its memory.
func (c *chat) run(ctx context.Context, owner string, msgs []nanoagent.Message) (text, finish string, err error) {
	defer engine.Recover(&err)
	c.agent.Store = new(scratchStore)
	c.agent.Limits.MemoryWindow = math.MaxInt32 // or the same history would go into memory with each request
	if c.agent.Briefing == nil {                // the client keeps the history, so a clock here would spoil the cached prefix
		c.agent.Briefing = func(context.Context) string { return "" }
	}
	c.agent.Middleware = append(slices.Clip(c.agent.Middleware), nanoagent.Middleware{Turn: c.approving})
	session := c.agent.Session(nanoagent.Key{Owner: owner, ID: c.head.ID})
	for corrections := 0; ; corrections++ {
		text, finish, err = c.turn(ctx, session, msgs)
		if cut := c.stops.cut(text); cut != text && finish != "content_filter" {
			text, finish = cut, "stop"
		}
		if c.schema == nil || finish != "stop" {
			return text, finish, err
		}
		var object json.RawMessage
		fault := c.schema.Read(text, &object)
		switch {
		case fault == nil:
			return string(object), finish, nil
		case corrections == prompt.MaxCorrections:
			return "", "", &apiError{http.StatusUnprocessableEntity, "invalid_answer", "the model's answer does not fit response_format"}
		}
		msgs = []nanoagent.Message{nanoagent.User(prompt.Correction(fault))}
	}
}

func (c *chat) turn(ctx context.Context, session *nanoagent.Session, msgs []nanoagent.Message) (text, finish string, err error) {
	res, err := c.consume(session.Stream(ctx, msgs))
	for errors.Is(err, nanoagent.ErrPaused) && len(c.decisions) > 0 {
		decisions := c.decisions
		c.decisions = nil
		res, err = c.consume(session.ResumeStream(ctx, decisions...))
	}
	switch {
	case err == nil:
		return res.Text(), "stop", nil
	case errors.Is(err, nanoagent.ErrTruncated):
		return res.Text(), "length", nil
	case errors.Is(err, nanoagent.ErrRefused):
		return res.Text(), "content_filter", nil
	}
	return "", "", errors.Join(err, context.Cause(ctx))
}

func (c *chat) consume(events iter.Seq2[nanoagent.Event, error]) (*nanoagent.Result, error) {
	for e, err := range events {
		switch e.Kind {
		case nanoagent.EventText:
			if err := c.show(e.Text); err != nil {
				return nil, err
			}
		case nanoagent.EventStep, nanoagent.EventReset:
			c.held, c.live = "", c.live && c.sent.Len() == 0 // the answer may still begin with what was sent
		case nanoagent.EventToolStart:
			c.acted = true
		case nanoagent.EventResult:
			c.usage = c.usage.Add(e.Result.Usage)
			return e.Result, err
		default:
		}
	}
	return nil, errors.New("the run ended without a result")
}

// show sends the next piece of the reply, unless it may have to be taken back.
func (c *chat) show(piece string) error {
	if !c.live {
		return nil
	}
	draft := c.held + piece
	safe := c.stops.safe(draft)
	c.held = draft[len(safe):]
	c.live = len(c.held) <= maxStopBytes // or else it begins with a whole stop
	if safe == "" {
		return nil
	}
	return c.chunk(safe, nil)
}

// approving asks from inside the turn, where the context names the owner.
func (c *chat) approving(next nanoagent.TurnFunc) nanoagent.TurnFunc {
	return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
		res, err := next(ctx, msgs)
		if errors.Is(err, nanoagent.ErrPaused) {
			var failed error
			if c.decisions, failed = c.approve(ctx, res.Pending); failed != nil {
				return res, failed
			}
		}
		return res, err
	}
}

func (c *chat) approve(ctx context.Context, pending []nanoagent.Pending) (decisions []nanoagent.Decision, err error) {
	if c.agent.Approve == nil {
		return nil, &apiError{http.StatusUnprocessableEntity, "needs_approval",
			"a tool call needs approval, which only /v1/sessions can ask for; the call did not run"}
	}
	for _, p := range pending {
		d, err := c.agent.Approve(ctx, p.Call)
		if err != nil {
			return nil, err
		}
		d.ID = p.ID
		decisions = append(decisions, d)
	}
	return decisions, nil
}
