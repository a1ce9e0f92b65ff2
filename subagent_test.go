package nanoagent_test

import (
	"context"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

var delegate = pt.Call("sub", nanoagent.Task{Task: "dig"})

func TestSubagent(t *testing.T) {
	child := pt.New(t, pt.Together(pt.Reply("found"), using(5, 1)))
	parent := pt.New(t, delegate, pt.Together(pt.Reply("ok"), using(10, 2)))
	got, res, err := collect(newAgent(parent, newAgent(child).AsTool("sub", "")).Stream(t.Context(), ask("go")))
	is(t, err, nil)
	equal(t, got, []string{"step", `tool_start sub("dig")`, "subagent sub step", "subagent sub text found", "tool_end", "step", "text ok", "result"})
	equal(t, res.Usage.InputTokens, 15)
	child.Expect("user: dig")
	equal(t, res.Messages[1].Text(), "found")
}

func TestSubagentSpendsTheParentsBudget(t *testing.T) {
	child := newAgent(pt.New(t, pt.Together(pt.Call("echo", ``), using(900, 0))), echo[none]("echo"))
	a := newAgent(pt.New(t, pt.Together(delegate, using(200, 0))), child.AsTool("sub", ""))
	a.Limits.Tokens = 1000
	_, err := a.Run(t.Context(), ask("go"))
	is(t, err, nanoagent.ErrBudget)
}

func TestCancelReachesSubagent(t *testing.T) {
	child := newAgent(pt.New(t, pt.Together(pt.Reply("hm"), pt.Hang())))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for e, err := range newAgent(pt.New(t, delegate), child.AsTool("sub", "")).Stream(ctx, ask("go")) {
		if e.Sub != nil && e.Sub.Kind == nanoagent.EventText {
			cancel()
		} else if e.Kind == nanoagent.EventResult {
			is(t, err, context.Canceled)
		}
	}
}

func TestSubagentDepth(t *testing.T) {
	var runs int
	a := newAgent(nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if len(req.Messages) > 1 {
			return pt.Reply(req.Messages[2].Text())(ctx, req)
		}
		runs++
		return delegate(ctx, req)
	}))
	is(t, a.Tools.Register(a.AsTool("sub", "")), nil)
	contains(t, must(a.Run(t.Context(), ask("go"))).Text(), "at most 4 deep")
	equal(t, runs, 5)
}

func TestSubagentCannotApproveItself(t *testing.T) {
	var ran []int
	pay := recorder("pay", &ran)
	pay.NeedsApproval = func(number) bool { return true }
	yes := func(context.Context, nanoagent.ToolCall) (nanoagent.Decision, error) {
		return nanoagent.Decision{Approve: true}, nil
	}
	child := newAgent(pt.New(t, pt.Call("pay", number{0}), pt.Reply("no"), pt.Call("pay", number{1}), pt.Call("pay", number{2}), pt.Reply("yes")), pay)
	child.Approve = yes
	a := newAgent(pt.New(t, delegate, pt.Reply("ok"), delegate, delegate, pt.Reply("ok")), child.AsTool("sub", ""))
	must(a.Run(t.Context(), ask("go")))
	_, err := a.Session(key).Run(t.Context(), ask("go"))
	is(t, err, nanoagent.ErrPaused)
	a.Approve = yes
	must(a.Session(key).Run(t.Context(), ask("go")))
	equal(t, ran, []int{2})
}

func TestSubagentErrors(t *testing.T) {
	down := newAgent(pt.New(t, pt.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrAuth, Message: "the vendor's words"})))
	res := must(newAgent(pt.New(t, delegate, pt.Reply("ok")), down.AsTool("sub", "")).Run(t.Context(), ask("go")))
	equal(t, res.Messages[1].Text(), "Error: the subagent failed, and may have done part of the task: the key was not accepted")

	pay := echo[none]("pay")
	pay.NeedsApproval = func(none) bool { return true }
	a := newAgent(pt.New(t, delegate), newAgent(pt.New(t, pt.Call("pay", ``)), pay).AsTool("sub", ""))
	a.Approve = func(context.Context, nanoagent.ToolCall) (nanoagent.Decision, error) {
		return nanoagent.Decision{}, errCrash
	}
	_, err := a.Run(t.Context(), ask("go"))
	is(t, err, errCrash)
}
