package nanoagent_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

func TestEvents(t *testing.T) {
	type file struct {
		Path, Content string
	}
	model := pt.New(t,
		pt.Together(pt.Stream("Hal"), pt.Fail(nanoagent.ErrCutStream)),
		pt.Call("write", `{"Content":"x","Path":"a\n\u001b.md"}`),
		pt.Stream("<th", "ink>hm</", "think>\nDo", "ne"))
	got, res, err := collect(newAgent(model, echo[file]("write")).Stream(t.Context(), ask("go")))
	is(t, err, nil)
	equal(t, got, []string{"step", "text Hal", "reset", "retry", `tool_start write("a\n\x1b.md")`, "tool_end",
		"step", "reasoning hm", "text Do", "text ne", "result"})
	equal(t, res.Text()+"|"+res.Messages[2].Reasoning(), "Done|hm")

	got, _, _ = collect(newAgent(pt.New(t, pt.Respond(nanoagent.Response{Message: nanoagent.Assistant("whole")}))).Stream(t.Context(), ask("go")))
	equal(t, got, []string{"step", "text whole", "result"})
}

func TestBreakStopsTheRun(t *testing.T) {
	for _, at := range []nanoagent.EventKind{nanoagent.EventStep, nanoagent.EventText, nanoagent.EventToolStart} {
		var ran []int
		a := newAgent(pt.New(nil, pt.Together(pt.Reply("a b"), pt.Call("rec", number{1}))), recorder("rec", &ran))
		for e, err := range a.Session(key).Stream(t.Context(), ask("go")) {
			if is(t, err, nil); e.Kind == at {
				break
			}
		}
		is(t, a.Session(key).Stop(t.Context()), nil)
		equal(t, ran, nil)
		is(t, pt.CheckHistory(must(a.Session(key).Messages(t.Context()))), nil)
	}
}

func TestNoAnswerIsAnError(t *testing.T) {
	again := func(n int, step pt.Step) []pt.Step { return slices.Repeat([]pt.Step{step}, n) }
	var counting []pt.Step
	for n := range 20 {
		counting = append(counting, pt.Call("echo", number{n}))
	}
	for _, c := range []struct {
		steps []pt.Step
		want  error
		text  string
	}{
		{again(1, pt.Reply(" \n")), nanoagent.ErrEmptyReply, ""},
		{again(1, pt.Reply("<think>only thought")), nanoagent.ErrEmptyReply, ""},
		{again(1, pt.Together(pt.Reply("Half"), finish(nanoagent.FinishLength))), nanoagent.ErrTruncated, "Half"},
		{again(1, pt.Together(pt.Reply("No."), pt.Call("echo", number{}), finish(nanoagent.FinishContentFilter))), nanoagent.ErrRefused, "No."},
		{again(1, pt.Together(pt.Reply("Half"), finish("error"))), nanoagent.ErrBadReply, ""},
		{again(4, pt.Reply(`<tool_call>{"name":"echo"}</tool_call>`)), nanoagent.ErrBadCall, ""},
		{again(4, pt.Fail(io.ErrUnexpectedEOF)), io.ErrUnexpectedEOF, ""},
		{again(1, pt.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrAuth})), nanoagent.ErrAuth, ""},
		{again(1, pt.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrQuota, Status: 429})), nanoagent.ErrQuota, ""},
		{again(1, pt.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrRateLimit, RetryAfter: time.Hour})), nanoagent.ErrRateLimit, ""},
		{again(5, counting[0]), nanoagent.ErrNoProgress, ""},
		{slices.Repeat(counting[:2], 3), nanoagent.ErrNoProgress, ""},
		{counting, nanoagent.ErrIterationLimit, ""},
	} {
		res, err := newAgent(pt.New(t, c.steps...), echo[number]("echo")).Run(t.Context(), ask("go"))
		is(t, err, c.want)
		equal(t, res.Text(), c.text)
		is(t, pt.CheckHistory(append(ask("go"), res.Messages...)), nil)
	}
}

func TestBadSetup(t *testing.T) {
	for want, run := range map[string]func() (*nanoagent.Result, error){
		"Agent.Provider": func() (*nanoagent.Result, error) { return new(nanoagent.Agent).Run(t.Context(), ask("go")) },
		"blank":          func() (*nanoagent.Result, error) { return newAgent(pt.New(t)).Run(t.Context(), ask(" ")) },
		"Agent.Store": func() (*nanoagent.Result, error) {
			return (&nanoagent.Agent{Provider: pt.New(t)}).Session(key).Run(t.Context(), ask("go"))
		},
		"Agent.Instructions": func() (*nanoagent.Result, error) {
			return newAgent(pt.New(t)).Run(t.Context(), []nanoagent.Message{{Role: "system"}})
		},
	} {
		res, err := run()
		contains(t, fmt.Sprint(err)+res.Text(), want)
	}
}

func TestBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &nanoagent.Agent{Provider: pt.New(t, pt.Fail(nanoagent.ErrUnavailable), pt.Fail(nanoagent.ErrUnavailable),
			pt.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrRateLimit, RetryAfter: time.Minute}), pt.Reply("ok"))}
		ranges := [][2]float64{{0.25, 0.75}, {0.5, 1.5}, {60, 66}}
		var total time.Duration
		began := time.Now()
		for e, err := range a.Stream(t.Context(), ask("go")) {
			if is(t, err, nil); e.Kind == nanoagent.EventRetry {
				if s := e.Wait.Seconds(); s < ranges[0][0] || s > ranges[0][1] {
					t.Errorf("waited %v, want %v", e.Wait, ranges[0])
				}
				ranges, total = ranges[1:], total+e.Wait
			}
		}
		equal(t, time.Since(began), total)
	})
}

func TestHistoryIsMended(t *testing.T) {
	call := func(id, args string) nanoagent.ToolCall {
		return nanoagent.ToolCall{ID: id, Name: "f", Args: []byte(args)}
	}
	history := []nanoagent.Message{
		nanoagent.ToolResult(call("gone", ""), "orphan"),
		nanoagent.Assistant("", call("a", `{ "n": 1 }`), call("b", `{"n":`), call("a", ``)),
		nanoagent.ToolResult(call("a", ""), "first"),
		nanoagent.User("early"),
		nanoagent.ToolResult(call("a", ""), ""),
		nanoagent.Assistant(" "),
		{Role: nanoagent.RoleUser, Parts: []nanoagent.Part{nanoagent.Text("late"), nanoagent.File([]byte("junk"))}},
		nanoagent.Assistant("Half an ans"),
	}
	before := (&nanoagent.Request{Messages: history}).Clone().Messages
	model := pt.New(t, pt.Reply("ok"))
	equal(t, len(must(newAgent(model).Run(t.Context(), history)).Messages), 1)
	model.Expect(
		"user: (The start of this conversation is not shown.)",
		`assistant: f({"n":1}) f({}) f({})`,
		"tool: first",
		"tool: Error: the call was interrupted and its outcome is unknown: it may or may not have taken effect. Check before repeating it",
		"tool: (no output)",
		"user: early\n\nlate\n\n[A file was left out here: it is not a readable image or PDF.]",
		"assistant: Half an ans",
		"user: (Continue.)")
	equal(t, history, before)
}

func TestRejectedImageDoesNotStick(t *testing.T) {
	bad := append(slices.Clone(pngBytes), "bad"...)
	with := func(data []byte) []nanoagent.Message {
		return []nanoagent.Message{{Role: nanoagent.RoleUser, Parts: []nanoagent.Part{nanoagent.File(data)}}}
	}
	var rejected int
	a := newAgent(nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		var seen int
		for _, m := range req.Messages {
			for _, p := range m.Parts {
				if bytes.Equal(p.Data, bad) {
					rejected++
					return nil, nanoagent.ErrBadRequest
				} else if p.Data != nil {
					seen++
				}
			}
		}
		return pt.Reply(fmt.Sprint(seen, " images"))(ctx, req)
	}))
	equal(t, must(a.Session(key).Run(t.Context(), with(bad))).Text(), "0 images")
	equal(t, must(a.Session(key).Run(t.Context(), with(pngBytes))).Text(), "1 images")
	equal(t, rejected, 1)

	history := must(a.Session(key).Messages(t.Context()))
	equal(t, history[0].Parts[0].Data, bad)
	equal(t, must(a.Run(t.Context(), history[:3])).Text(), "1 images")
}

func TestMiddleware(t *testing.T) {
	var ran []int
	var trace []string
	named := func(name string) nanoagent.Middleware {
		return nanoagent.Middleware{Turn: func(next nanoagent.TurnFunc) nanoagent.TurnFunc {
			return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
				trace = append(trace, name)
				return next(ctx, msgs)
			}
		}}
	}
	model := pt.New(t, pt.Together(pt.Call("rec", number{1}), pt.Call("rec", number{2}), pt.Call("rec", number{3})), pt.Reply("ok"))
	a := newAgent(model, recorder("rec", &ran))
	a.Middleware = []nanoagent.Middleware{named("outer"), named("inner"), {
		Model: func(next nanoagent.ChatFunc) nanoagent.ChatFunc {
			return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
				req.Messages[0].Parts[0].Text += "!"
				return next(ctx, req)
			}
		},
		Tool: func(next nanoagent.CallFunc) nanoagent.CallFunc {
			return func(ctx context.Context, call nanoagent.ToolCall) (nanoagent.Output, error) {
				switch string(call.Args) {
				case `{"n":2}`:
					return nanoagent.Output{}, errors.New("blocked")
				case `{"n":3}`:
					call.Args = []byte(`{}`)
				}
				return next(ctx, call)
			}
		},
	}}
	res := must(a.Run(t.Context(), ask("go")))
	equal(t, trace, []string{"outer", "inner"})
	equal(t, ran, []int{1})
	equal(t, model.Requests()[1].Messages[0].Text(), "go!")
	contains(t, res.Messages[2].Text()+res.Messages[3].Text(), "blocked", "missing property")
}

func TestMiddlewareThatAsksTwice(t *testing.T) {
	a := newAgent(pt.New(t, pt.Together(pt.Reply("bad"), using(1, 0)), pt.Together(pt.Reply("good"), using(10, 0))))
	a.Middleware = []nanoagent.Middleware{{Model: func(next nanoagent.ChatFunc) nanoagent.ChatFunc {
		return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			must(next(ctx, req))
			return next(ctx, req)
		}
	}}}
	events, res, _ := collect(a.Stream(t.Context(), ask("go")))
	equal(t, events, []string{"step", "text bad", "reset", "text good", "result"})
	equal(t, res.Usage.InputTokens, 11)
}

func TestLogger(t *testing.T) {
	var log bytes.Buffer
	a := newAgent(pt.New(t, pt.Call("boom", ``), pt.Together(pt.Reply("ok"), using(12, 3))),
		does("boom", func(context.Context) (string, error) { panic("why") }))
	a.Logger = slog.New(slog.NewTextHandler(&log, nil))
	must(a.Run(t.Context(), ask("go")))
	contains(t, log.String(), "model=script base_url=", "input_tokens=12", "output_tokens=3", "tool=boom", `stack="why`)
}

func TestForcedToolHoldsForOneCall(t *testing.T) {
	model := pt.New(t, pt.Call("echo", ``), pt.Reply("ok"))
	a := newAgent(model, echo[none]("echo"))
	a.Settings.ToolChoice = "required"
	must(a.Run(t.Context(), ask("go")))
	equal(t, model.Requests()[0].Settings.ToolChoice+"|"+model.Requests()[1].Settings.ToolChoice, "required|")
}

func TestMessagesSurviveJSON(t *testing.T) {
	model := pt.New(t, pt.Call("echo", "{ \"s\": \"<a> & \\u00e9 \u2028\", \"n\": 1.10 }"), pt.Reply("a\xff"))
	want := must(newAgent(model).Run(t.Context(), ask("go"))).Messages
	var got []nanoagent.Message
	is(t, json.Unmarshal(must(json.MarshalIndent(want, "", " ")), &got), nil)
	equal(t, got, want)
}

type invoice struct {
	Total int    `json:"total" jsonschema:"minimum=1"`
	Payee string `json:"payee"`
}

func (i invoice) Validate() error {
	if i.Payee != strings.ToUpper(i.Payee) {
		return errors.New("the payee is in capitals")
	}
	return nil
}

func TestRunAs(t *testing.T) {
	model := pt.New(t, pt.Call("echo", ``), pt.Reply(`{"total":0}`), pt.Reply(`{"total":1,"payee":"x"}`), pt.Reply("```json\n{\"total\":\"5\",\"payee\":\"X\"}\n```"))
	got, res, err := nanoagent.RunAs[invoice](t.Context(), newAgent(model, echo[none]("echo")), ask("go"))
	is(t, err, nil)
	equal(t, got, invoice{5, "X"})
	contains(t, res.Messages[3].Text()+res.Messages[5].Text(), "/total", "'payee'", "capitals")
	contains(t, string(model.Requests()[0].AnswerSchema), `"payee"`)

	pointer, _, err := nanoagent.RunAs[*invoice](t.Context(), newAgent(pt.New(t, slices.Repeat([]pt.Step{pt.Reply(`{"total":1,"payee":"x"}`)}, 4)...)), ask("go"))
	is(t, err, nanoagent.ErrInvalidAnswer)
	equal(t, pointer, nil)
}
