package nanoagent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

func does[Out any](name string, fn func(context.Context) (Out, error)) *nanoagent.FuncTool[none, Out] {
	return nanoagent.NewTool(name, "", func(ctx context.Context, _ none) (Out, error) { return fn(ctx) })
}

func TestFailuresBecomeResults(t *testing.T) {
	slow := does("slow", func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() })
	slow.Timeout = time.Millisecond
	doubtful := echo[none]("doubtful")
	doubtful.NeedsApproval = func(none) bool { panic("secret") }
	var ran []int
	tools := []nanoagent.Tool{slow, doubtful, recorder("rec", &ran),
		does("fails", func(context.Context) (string, error) { return "", errors.New("no such order") }),
		does("panics", func(context.Context) (string, error) { panic("secret") }),
		does("nil", func(context.Context) (string, error) { return "", (*fs.PathError)(nil) }),
		does("exits", func(context.Context) (string, error) { runtime.Goexit(); return "", nil }),
	}
	for _, c := range [][3]string{
		{"nope", `{}`, "available tools: doubtful, exits"}, {"a.b c", `{}`, `unknown tool "a.b c"`},
		{"rec", `{"n":"x"}`, "want integer"}, {"rec", `{"n":1`, "cut off"}, {"rec", `{"n":1e30}`, "invalid arguments"},
		{"rec", `{"n":` + strings.Repeat("[", 9990) + strings.Repeat("]", 9990) + `}`, "nested more than 100"},
		{"fails", ``, "no such order"}, {"slow", ``, "timed out after 1ms"},
		{"panics", ``, "panic"}, {"nil", ``, "panic"}, {"doubtful", ``, "panic"}, {"exits", ``, "without a result"},
	} {
		_, res, err := collect(newAgent(pt.New(t, pt.Call(c[0], c[1]), pt.Reply("ok")), tools...).Stream(t.Context(), ask("go")))
		is(t, err, nil)
		is(t, json.Unmarshal(must(json.Marshal([][][][][]*nanoagent.Result{{{{{res}}}}})), new(any)), nil)
		m := res.Messages[1]
		contains(t, m.Text(), c[2])
		if !m.IsError || strings.Contains(m.Text(), "secret") || strings.Contains(m.Text(), ".go:") {
			t.Errorf("%s: got %+v", c[0], m)
		}
	}
	equal(t, ran, nil)
}

func TestResults(t *testing.T) {
	model := pt.New(t, pt.Together(pt.Call("long", ``), pt.Call("image", ``), pt.Call("blank", ``), pt.Call("bytes", ``)), pt.Reply("ok"))
	a := newAgent(model,
		does("long", func(context.Context) (string, error) { return "头" + strings.Repeat("中", 1e5) + "尾", nil }),
		does("image", func(context.Context) (nanoagent.Part, error) { return nanoagent.File(pngBytes), nil }),
		does("blank", func(context.Context) (string, error) { return " ", nil }),
		does("bytes", func(context.Context) (string, error) { return "a\xffb", nil }))
	got := pt.Transcript(must(a.Run(t.Context(), ask("go"))).Messages)
	contains(t, got[1], "tool: 头", "truncated", "中尾")
	if len(got[1]) > 66_000 || !utf8.ValidString(got[1]) {
		t.Errorf("the long result has %d bytes", len(got[1]))
	}
	equal(t, got[2:5], []string{"tool: [image/png]", "tool: (no output)", "tool: a\uFFFDb"})
}

func TestReadOnlyCallsOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running, most atomic.Int32
		work := func(_ context.Context, in number) (int, error) {
			n := running.Add(1)
			defer running.Add(-1)
			for old := most.Load(); n > old && !most.CompareAndSwap(old, n); old = most.Load() {
			}
			time.Sleep(time.Duration(in.N) * time.Second)
			return in.N, nil
		}
		read := nanoagent.NewTool("read", "", work)
		read.ReadOnly = true
		r, w := func(n int) pt.Step { return pt.Call("read", number{n}) }, pt.Call("write", number{10})
		a := newAgent(pt.New(t, pt.Together(r(4), r(1), r(2), w, w, r(3), r(3)), pt.Reply("ok")), read, nanoagent.NewTool("write", "", work))
		a.Limits.ParallelTools = 2
		began := time.Now()
		res := must(a.Run(t.Context(), ask("go")))
		equal(t, time.Since(began), (4+10+10+3)*time.Second)
		equal(t, most.Load(), 2)
		equal(t, strings.Join(pt.Transcript(res.Messages[1:8]), " "), "tool: 4 tool: 1 tool: 2 tool: 10 tool: 10 tool: 3 tool: 3")
	})
}

func TestToolEndsTheRun(t *testing.T) {
	var ran []int
	boom := errors.New("database is down")
	tools := []nanoagent.Tool{recorder("rec", &ran),
		does("final", func(context.Context) (nanoagent.Output, error) {
			return nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text("handed over")}, Final: true}, nil
		}),
		does("abort", func(context.Context) (string, error) { return "", fmt.Errorf("x: %w", nanoagent.Abort(boom)) })}
	for name, want := range map[string]error{"final": nil, "abort": boom} {
		res, err := newAgent(pt.New(t, pt.Together(pt.Call(name, ``), pt.Call("rec", number{1}))), tools...).Run(t.Context(), ask("go"))
		is(t, err, want)
		is(t, pt.CheckHistory(append(ask("go"), res.Messages...)), nil)
		equal(t, res.Text() == "handed over", want == nil)
	}
	equal(t, ran, nil)
}

func TestCutCallNeverRuns(t *testing.T) {
	var ran []int
	model := pt.New(t, pt.Together(pt.Call("rec", number{1}), pt.Call("rec", number{2}), finish(nanoagent.FinishLength)), pt.Reply("ok"))
	res := must(newAgent(model, recorder("rec", &ran)).Run(t.Context(), ask("go")))
	equal(t, ran, []int{1})
	contains(t, res.Messages[2].Text(), "token limit")
}

func TestApprovalWithoutAStore(t *testing.T) {
	var ran []int
	pay := recorder("pay", &ran)
	pay.NeedsApproval = func(number) bool { return true }
	calls := pt.Together(pt.Call("pay", `{"n":"1"}`), pt.Call("pay", number{2}))
	a := newAgent(pt.New(t, calls, calls, pt.Reply("ok")), pay)
	res, err := a.Run(t.Context(), ask("go"))
	is(t, err, nanoagent.ErrNeedsApproval)
	contains(t, err.Error(), "Agent.Approve")
	is(t, pt.CheckHistory(append(ask("go"), res.Messages...)), nil)

	a.Approve = func(_ context.Context, call nanoagent.ToolCall) (nanoagent.Decision, error) {
		return nanoagent.Decision{Approve: string(call.Args) == `{"n":1}`, Note: "too much"}, nil
	}
	contains(t, must(a.Run(t.Context(), ask("go"))).Messages[2].Text(), "declined", "too much")
	equal(t, ran, []int{1})
}
