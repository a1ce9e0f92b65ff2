package httpapi

import (
	"cmp"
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
	"github.com/nanoagent/nanoagent/service/internal/engine"
)

// The reasons for which a completion finishes.
const (
	finishStop     = "stop"
	finishLength   = "length"
	finishFiltered = "content_filter"
)

// Why a completion has no answer.
var (
	errNeedsApproval = &apiError{http.StatusUnprocessableEntity, "needs_approval",
		"a tool call needs approval, which only /v1/sessions can ask for; the call did not run"}
	errNeedsResult = &apiError{http.StatusUnprocessableEntity, "needs_result",
		"a tool call's result comes later, which only /v1/sessions can wait for; what the call began may still be under way"}
	errInvalidAnswer = &apiError{http.StatusUnprocessableEntity, "invalid_answer", "the model's answer does not fit response_format"}
	errWithdrawn     = &apiError{http.StatusBadGateway, "reply_withdrawn", "the text sent so far is not the answer: drop it and ask again"}
)

// A chat is one request to /v1/chat/completions.
type chat struct {
	w      *reply
	agent  nanoagent.Agent
	head   completion
	stops  stops
	schema json.RawMessage // nil unless the answer must be JSON

	usage   nanoagent.Usage
	acted   bool // a tool has run
	retried bool // a model call failed after some of its text was sent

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
	if c.schema, err = q.ResponseFormat.schema(); err != nil {
		return err
	}
	if err := h.addMeta(r, msgs); err != nil {
		return err
	}
	if q.Stream {
		c.live = c.schema == nil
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
	switch {
	case ok || finish == finishFiltered:
	case c.guardsOutput() && !c.retried: // a guard blocked the reply after it had let the beginning through
		rest, finish = "\n\n"+text, finishFiltered
	default:
		return errWithdrawn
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

func (c *chat) guardsOutput() bool {
	return slices.ContainsFunc(c.agent.Guards, func(g nanoagent.Guard) bool { return g.Output != nil })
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

// run returns the answer, and why it finished.
func (c *chat) run(ctx context.Context, owner string, msgs []nanoagent.Message) (text, finish string, err error) {
	defer engine.Recover(&err)
	res, err := c.consume(c.newSession(owner).Stream(ctx, msgs))
	switch {
	case err == nil && c.schema != nil:
		return typedAnswer(res)
	case err == nil:
		finish = finishStop
	case errors.Is(err, nanoagent.ErrTruncated):
		finish = finishLength
	case errors.Is(err, nanoagent.ErrRefused):
		return res.Text(), finishFiltered, nil
	case errors.Is(err, nanoagent.ErrInvalidAnswer):
		return "", "", errInvalidAnswer
	case errors.Is(err, nanoagent.ErrPaused) && slices.ContainsFunc(res.Pending, awaitsResult):
		return "", "", errNeedsResult
	case errors.Is(err, nanoagent.ErrPaused):
		return "", "", errNeedsApproval
	default:
		return "", "", errors.Join(err, context.Cause(ctx))
	}
	if cut := c.stops.cut(res.Text()); cut != res.Text() && c.schema == nil {
		return cut, finishStop, nil
	}
	return res.Text(), finish, nil
}

// typedAnswer returns the object that a turn with a schema ended with. The model's own answer
// always has one. Without one, the text is a tool's final output, or the reply of a guard or of middleware.
func typedAnswer(res *nanoagent.Result) (text, finish string, err error) {
	switch {
	case res.Answer != nil:
		return string(res.Answer), finishStop, nil
	case slices.ContainsFunc(res.Messages, func(m nanoagent.Message) bool { return m.Final }):
		return "", "", errInvalidAnswer
	}
	return res.Text(), finishFiltered, nil
}

// newSession returns a session that nobody keeps, which gives tools the owner and the model its memory.
func (c *chat) newSession(owner string) *nanoagent.Session {
	a := &c.agent
	key := nanoagent.Key{Owner: owner, ID: c.head.ID}
	a.Store = &scratchStore{key: key, others: a.Store}
	a.Limits.MemoryWindow = math.MaxInt32 // or the same history would go into memory with each request
	if a.Briefing == nil {                // the client keeps the history, so a clock here would spoil the cached prefix
		a.Briefing = func(context.Context) string { return "" }
	}
	a.Decide, a.Prepare = decideAsInRun(*a), c.watchTools(a.Prepare)
	session := a.Session(key)
	if c.schema != nil {
		return session.WithAnswerSchema(c.schema)
	}
	return session
}

// decideAsInRun returns a Decide that asks host as [nanoagent.Agent.Run] would. A session does not ask Approve by itself.
func decideAsInRun(host nanoagent.Agent) func(context.Context, nanoagent.Pending) (nanoagent.Decision, error) {
	return func(ctx context.Context, p nanoagent.Pending) (nanoagent.Decision, error) {
		switch {
		case p.Kind == nanoagent.PendingApproval && host.Approve != nil:
			return host.Approve(ctx, p.Call)
		case host.Decide != nil:
			return host.Decide(ctx, p)
		}
		return nanoagent.Decision{}, nanoagent.ErrPaused
	}
}

// watchTools wraps the host's Prepare, to stop sending text as it comes once a step has tools.
// Such text may turn out to be a remark before a call, and a stream cannot take it back.
func (c *chat) watchTools(prepare func(context.Context, *nanoagent.Step) error) func(context.Context, *nanoagent.Step) error {
	return func(ctx context.Context, step *nanoagent.Step) (err error) {
		if prepare != nil {
			err = prepare(ctx, step)
		}
		c.live = c.live && len(step.Tools.Specs()) == 0
		return err
	}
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
		case nanoagent.EventRetry:
			c.retried = c.sent.Len() > 0
		case nanoagent.EventResult, nanoagent.EventConsolidate:
			res := cmp.Or(e.Result, e.Answered)
			if res == nil { // the turn needs room to go on
				continue
			}
			// Leaving at the answer cancels the summary that would follow it, which no later turn could use.
			c.usage = res.Usage
			return res, err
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
