package nanoagent_test

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

func hiding(name string) nanoagent.Middleware {
	return nanoagent.Middleware{Model: func(next nanoagent.ChatFunc) nanoagent.ChatFunc {
		return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			req = req.Clone()
			req.Tools = slices.DeleteFunc(req.Tools, func(t nanoagent.ToolSpec) bool { return t.Name == name })
			return next(ctx, req)
		}
	}}
}

func TestHiddenToolNeverRuns(t *testing.T) {
	var ran []int
	guarded := recorder("guarded", &ran)
	guarded.NeedsApproval = func(number) bool { return true }
	a := newAgent(pt.New(t, pt.Together(pt.Call("guarded", number{1}), pt.Call("drop_db", number{2}), pt.Call("nope", none{})), pt.Reply("ok")),
		guarded, recorder("drop_db", &ran))
	a.Middleware = []nanoagent.Middleware{hiding("drop_db")}
	res, err := a.Session(key).Run(t.Context(), ask("go"))
	is(t, err, nanoagent.ErrPaused)

	a.Middleware = nil // what was offered is in the log
	res = must(a.Session(key).Resume(t.Context(), nanoagent.Decision{ID: res.Pending[0].ID, Approve: true}))
	equal(t, ran, []int{1})
	equal(t, res.Messages[1].Text(), `Error: unknown tool "drop_db"; available tools: guarded`)
	equal(t, res.Messages[2].Text(), `Error: unknown tool "nope"; available tools: guarded`)
}

func TestNoToolRunsWhenToolsAreOff(t *testing.T) {
	var ran []int
	a := newAgent(pt.New(t, pt.Call("write", number{1}), pt.Reply("ok")), recorder("write", &ran))
	a.Settings.ToolChoice = "none"
	contains(t, must(a.Run(t.Context(), ask("go"))).Messages[1].Text(), "tools are turned off")
	equal(t, len(ran), 0)
}

func TestDebrisOnANameIsDropped(t *testing.T) {
	for name, runs := range map[string]bool{
		"tide\n": true, " tide ": true, "functions.tide:0": true, "tide<|channel|>commentary": true, "tide</arg_value>": true,
		"\ufefftide\u200b": true, "tide\u00a0": true, "default_api.tide": true, `"tide"`: true, "<function=tide": true, "tide()": true, "<｜DSML｜>tide": true,
		"tide\nmoon": false, "tides": false, "high_tide": false, "sea.tide": false, "tide table": false, "tide.delete": false, "<|constrain|>json": false,
	} {
		var ran []int
		a := newAgent(pt.New(t, pt.Call(name, number{1}), pt.Reply("ok")), recorder("tide", &ran), recorder("moon", &ran))
		res := must(a.Run(t.Context(), ask("go")))
		if stored := res.Messages[0].ToolCalls()[0].Name; (len(ran) == 1) != runs || (stored == "tide") != runs {
			t.Errorf("%q: ran %v, stored as %q", name, ran, stored)
		}
	}
}

func editingArgs(edit func(json.RawMessage) json.RawMessage) []nanoagent.Middleware {
	return []nanoagent.Middleware{{Tool: func(next nanoagent.CallFunc) nanoagent.CallFunc {
		return func(ctx context.Context, call nanoagent.ToolCall) (nanoagent.Output, error) {
			call.Args = edit(call.Args)
			return next(ctx, call)
		}
	}}}
}

func TestMiddlewareCannotGetPastApproval(t *testing.T) {
	for _, c := range []struct {
		asked  int
		edited string
		want   []int
	}{{1090, `{"n":9000}`, nil}, {6000, `{"n":9000}`, nil}, {9000, `{ "n": 9000 }`, []int{9000}}, {9000, `{"n":1090}`, []int{1090}}} {
		for _, edit := range []func(json.RawMessage) json.RawMessage{
			func(json.RawMessage) json.RawMessage { return []byte(c.edited) },
			func(args json.RawMessage) json.RawMessage { return append(args[:0], c.edited...) }, // in place
		} {
			var ran []int
			refund := recorder("refund", &ran)
			refund.NeedsApproval = func(in number) bool { return in.N > 5000 }
			a := newAgent(pt.New(t, pt.Call("refund", number{c.asked}), pt.Reply("ok")), refund)
			a.Approve = func(context.Context, nanoagent.ToolCall) (nanoagent.Decision, error) {
				return nanoagent.Decision{Approve: true}, nil
			}
			a.Middleware = editingArgs(edit)
			res := must(a.Run(t.Context(), ask("go")))
			equal(t, ran, c.want)
			equal(t, string(res.Messages[0].ToolCalls()[0].Args), string(must(json.Marshal(number{c.asked}))))
		}
	}
}

func TestMiddlewareSeesAToolsOwnCalls(t *testing.T) {
	var ran []int
	var seen []string
	inner := nanoagent.NewRegistry(recorder("inner", &ran), recorder("audit", &ran))
	outer := nanoagent.NewTool("outer", "", func(ctx context.Context, _ none) (nanoagent.Output, error) {
		return inner.Call(ctx, "inner", []byte(`{"n":1}`))
	})
	a := newAgent(pt.New(t, pt.Call("outer", none{}), pt.Reply("ok")), outer)
	a.Middleware = []nanoagent.Middleware{{Tool: func(next nanoagent.CallFunc) nanoagent.CallFunc {
		return func(ctx context.Context, call nanoagent.ToolCall) (nanoagent.Output, error) {
			seen = append(seen, call.Name+" "+call.ID)
			must(inner.Call(ctx, "audit", []byte(`{"n":0}`))) // which must not come back here
			return next(ctx, call)
		}
	}}}
	must(a.Run(t.Context(), ask("go")))
	equal(t, seen, []string{"outer call_1", "inner call_1.2"})
	equal(t, ran, []int{0, 0, 1})
}

func TestCallMarkupIsNeverAnAnswer(t *testing.T) {
	const markup = `<｜DSML｜tool_calls><｜DSML｜invoke name="tide">`
	for _, step := range []pt.Step{pt.Reply("Let me see. " + markup), pt.Think(markup), pt.Reply(`{"name":"tide","parameters":{"n":1}}`)} {
		var ran []int
		a := newAgent(pt.New(t, step), recorder("tide", &ran))
		a.Limits.Retries = -1
		res, err := a.Run(t.Context(), ask("go"))
		is(t, err, nanoagent.ErrBadCall)
		equal(t, len(res.Messages)+len(ran), 0)
	}
}

func TestReasoningWithOnlyAClosingTagIsTakenBack(t *testing.T) {
	lines, res, err := collect(newAgent(pt.New(t, pt.Stream("Be brief.\n</th", "ink>\n\nHi."))).Stream(t.Context(), ask("go")))
	is(t, err, nil)
	equal(t, res.Text(), "Hi.")
	equal(t, lines[slices.Index(lines, "reset"):], []string{"reset", "reasoning Be brief.", "text Hi.", "result"})
}

func TestCutReplyRunsNoCallThatIsStillEmpty(t *testing.T) {
	ran := 0
	purge := nanoagent.NewTool("purge", "", func(context.Context, none) (string, error) { ran++; return "", nil })
	must(newAgent(pt.New(t, pt.Together(pt.Call("purge", ""), pt.Call("purge", ""), finish(nanoagent.FinishLength)), pt.Reply("ok")), purge).Run(t.Context(), ask("go")))
	equal(t, ran, 0)
}

func TestManyFilesCostLittle(t *testing.T) {
	images := func(n int) []nanoagent.Part {
		return slices.Repeat([]nanoagent.Part{nanoagent.File(bytes.Clone(pngBytes))}, n)
	}
	message := func(n int) []nanoagent.Message {
		return []nanoagent.Message{{Role: nanoagent.RoleUser, Parts: images(n)}}
	}
	cost := func(n int) uint64 {
		s := newAgent(pt.Reply("ok")).Session(key)
		must(s.Run(t.Context(), message(n)))
		return allocated(func() { must(s.Run(t.Context(), ask("hi"))) })
	}
	if small, large := cost(100), cost(1000); large > 20*small {
		t.Errorf("100 files cost %d bytes, and 1,000 cost %d", small, large)
	}

	_, err := newAgent(pt.New(t)).Session(key).Run(t.Context(), message(3000))
	contains(t, err.Error(), "3000 files, and the limit is 1000")

	album := nanoagent.NewTool("album", "", func(context.Context, none) ([]nanoagent.Part, error) { return images(3000), nil })
	result := must(newAgent(pt.New(t, pt.Call("album", none{}), pt.Reply("ok")), album).Run(t.Context(), ask("go"))).Messages[1]
	equal(t, len(result.Parts), 1001)
	equal(t, strings.Contains(result.Text(), "first 1000 of 3000"), true)
}

func TestToolStaysHiddenBehindARouter(t *testing.T) {
	var ran []int
	other := pt.New(t, pt.Call("drop_db", number{1}), pt.Reply("ok"))
	a := newAgent(pt.New(t), recorder("drop_db", &ran))
	a.Middleware = []nanoagent.Middleware{hiding("drop_db"), {Model: func(nanoagent.ChatFunc) nanoagent.ChatFunc { return other.Chat }}}
	must(a.Run(t.Context(), ask("go")))
	equal(t, ran, nil)
}

func TestAnswerBesideRealReasoningStaysWhole(t *testing.T) {
	const answer = "It ends its reasoning with this line:\n</think>\nThen it answers."
	equal(t, must(newAgent(pt.New(t, pt.Together(pt.Think("Hm."), pt.Reply(answer)))).Run(t.Context(), ask("go"))).Text(), answer)
}
