package nanoagent_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

func TestPrepareChoosesEachStep(t *testing.T) {
	var ran []int
	first, second := pt.New(t, pt.Together(pt.Call("hidden", number{1}), pt.Call("pay", number{2}))), pt.New(t, pt.Reply("ok"))
	a := newAgent(nil, recorder("hidden", &ran), recorder("pay", new([]int)))
	a.Prepare = func(ctx context.Context, step *nanoagent.Step) error {
		step.Instructions, step.Provider = fmt.Sprint(nanoagent.MetaFrom(ctx)["role"], step.Number, len(step.Messages)), second
		if step.Number == 1 {
			step.Provider, step.Tools = first, nanoagent.NewRegistry(guarded("pay", &ran))
		}
		step.Settings.ToolChoice = "required"
		return nil
	}
	p := paused(t)(a.Session(key).Run(t.Context(), withMeta("go", "admin")))
	must(a.Session(key).Resume(t.Context(), approval(p[0])))
	equal(t, ran, []int{2})
	equal(t, first.Requests()[0].Instructions+" "+second.Requests()[0].Instructions, "admin1 1 admin2 4")
	equal(t, second.Requests()[0].Settings.ToolChoice, "required")
	equal(t, bytes.Contains(must(json.Marshal(second.Requests()[0].Messages)), []byte("admin")), false)
}

func TestHandoffLastsAndCanBeUndone(t *testing.T) {
	var ran []int
	var seen []string
	front := pt.New(t, pt.Together(pt.Call("billing", ``), pt.Call("note", number{1}), pt.Call("billing", ``)), pt.Reply("back"), pt.Call("billing", ``), pt.Reply("me again"))
	back := pt.New(t, pt.Reply("billing here"), pt.Call("refund", number{2}), pt.Call("triage", ``), pt.Reply("billing again"))
	triage, billing := newAgent(front, recorder("note", &ran)), &nanoagent.Agent{Provider: back, Instructions: "Bill."}
	billing.Tools = nanoagent.NewRegistry(guarded("refund", &ran), triage.AsHandoff("triage", ""))
	is(t, triage.Tools.Register(billing.AsHandoff("billing", "")), nil)
	triage.Middleware = []nanoagent.Middleware{{Tool: func(next nanoagent.CallFunc) nanoagent.CallFunc {
		return func(ctx context.Context, call nanoagent.ToolCall) (nanoagent.Output, error) {
			seen = append(seen, call.Name)
			return next(ctx, call)
		}
	}}}
	s := new(*triage).Session(key) // as a runner copies it
	equal(t, must(s.Run(t.Context(), ask("bill?"))).Text(), "billing here")
	contains(t, lastPrompt(back), "Bill.", "bill?", "an earlier call has handed")
	p := paused(t)(s.Run(t.Context(), ask("refund")))
	equal(t, must(s.Status(t.Context())).Agent, "billing")
	equal(t, must(s.Resume(t.Context(), approval(p[0]))).Text(), "back")
	equal(t, must(s.Status(t.Context())).Agent, "")
	equal(t, fmt.Sprint(ran, seen), "[1 2] [billing note billing refund triage]")

	must(s.Run(t.Context(), ask("bill again")))
	var log strings.Builder
	later := *triage
	later.Tools, later.Logger = nil, slog.New(slog.NewTextHandler(&log, nil))
	equal(t, must(later.Session(key).Run(t.Context(), ask("hello"))).Text(), "me again")
	contains(t, log.String(), "there is no handoff", "billing")
}

func TestSteering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		model := pt.New(t, pt.Call("slow", ``), pt.Reply("in blue"), pt.Reply("for the guest"), pt.Reply("and then"))
		s := newAgent(model, does("slow", func(ctx context.Context) (string, error) { <-release; return "painted", ctx.Err() })).Session(key)
		answers := make([]string, 4)
		for i, msgs := range [][]nanoagent.Message{withMeta("paint", "admin"), withMeta("blue!", "admin"), withMeta("me too", "guest"), withMeta("last", "admin")} {
			go func() {
				res := must(s.Steer(t.Context(), msgs))
				answers[i] = fmt.Sprint(res.Text(), len(res.Joined))
			}()
			synctest.Wait()
		}
		close(release)
		synctest.Wait()
		equal(t, answers, []string{"in blue1", "in blue1", "for the guest0", "and then0"})
		equal(t, pt.Transcript(model.Requests()[1].Messages)[2:], []string{"tool: painted", "user: blue!"})
		equal(t, strings.Count(transcriptOf(t, s), "blue!"), 1)
	})
}

// notingModel answers with the number of messages that it sees, and consolidates when asked.
func notingModel(last *string) nanoagent.ChatFunc {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if req.Consolidation {
			return pt.Reply(fmt.Sprintf(`{"summary":%q}`, "up to "+req.Messages[len(req.Messages)-3].Text()))(ctx, req)
		}
		*last = promptOf(req)
		return pt.Reply("ok")(ctx, req)
	}
}

func TestRewindAndForkAcrossConsolidations(t *testing.T) {
	for turn := range 12 {
		var last string
		a := newAgent(notingModel(&last))
		a.Limits.MemoryWindow = 6
		s, fork := a.Session(key), nanoagent.Key{Owner: key.Owner, ID: "fork"}
		var prompts []string
		for i := range 12 {
			must(s.Run(t.Context(), ask(fmt.Sprint("q", i))))
			prompts = append(prompts, last)
		}
		is(t, s.SetMeta(t.Context(), map[string]string{"title": "T"}), nil)
		all := must(s.Messages(t.Context()))
		is(t, s.Fork(t.Context(), fork, ""), nil)
		contains(t, fmt.Sprint(s.Fork(t.Context(), fork, "")), "not empty")
		is(t, s.Fork(t.Context(), nanoagent.Key{Owner: key.Owner, ID: "part"}, all[2*turn].ID), nil)
		is(t, s.Rewind(t.Context(), all[2*turn].ID), nil)
		equal(t, must(a.Session(fork).Messages(t.Context())), all)
		is(t, a.Session(fork).Rewind(t.Context(), all[2*turn].ID), nil)

		for _, id := range []string{key.ID, "fork", "part"} {
			s := a.Session(nanoagent.Key{Owner: key.Owner, ID: id})
			equal(t, pt.Transcript(must(s.Messages(t.Context()))), pt.Transcript(all[:2*turn]))
			equal(t, must(s.Run(t.Context(), withID(all[2*turn].ID, fmt.Sprint("q", turn)))).Replayed, false)
			equal(t, last, prompts[turn])
			equal(t, must(s.Status(t.Context())).Meta, map[string]string{"title": "T"})
		}
		is(t, s.Rewind(t.Context(), "nope"), nanoagent.ErrNoTurn)
		contains(t, fmt.Sprint(s.Fork(t.Context(), nanoagent.Key{Owner: "bob"}, "")), "owner")
	}
}

func TestRewindTellsOfEffectsAndVoidsWaits(t *testing.T) {
	var ids []string
	look := recorder("look", new([]int))
	look.ReadOnly = true
	child := newAgent(pt.New(t, pt.Call("refund", number{8}), pt.Reply("done")), recorder("refund", new([]int)))
	model := pt.New(t, pt.Call("job", ``), pt.Reply("started"),
		pt.Together(pt.Call("look", number{6}), pt.Call("refund", number{7}), delegate, pt.Call("job", ``), pt.Call("pay", number{9})),
		pt.Reply("again"), pt.Reply("and again"), pt.Reply("told"))
	s := newAgent(model, look, recorder("refund", new([]int)), guarded("pay", new([]int)), child.AsTool("sub", ""),
		deferring("job", nanoagent.Wait{Background: true}, &ids)).Session(key)
	must(s.Run(t.Context(), withID("1", "export")))
	p := paused(t)(s.Run(t.Context(), withID("2", "refund")))

	fork := nanoagent.Key{Owner: key.Owner, ID: "fork"}
	is(t, s.Fork(t.Context(), fork, ""), nil)
	for range 2 {
		is(t, s.Rewind(t.Context(), "2"), nil)
		must(s.Run(t.Context(), withID("2", "refund")))
		told := lastPrompt(model)
		equal(t, fmt.Sprint(strings.Count(told, `refund {"n":7} returned: done`), strings.Count(told, `refund {"n":8}`)), "1 1")
		equal(t, strings.Contains(told, "look") || strings.Contains(told, "pay"), false)
	}
	for _, void := range []nanoagent.Decision{approval(p[0]), resultFor(ids[1], "x")} {
		_, err := s.Resume(t.Context(), void)
		is(t, err, nanoagent.ErrUnknownDecision)
	}
	equal(t, must(s.Resume(t.Context(), resultFor(ids[0], "kept"))).Text(), "told")
}

func TestForkInheritsNoWait(t *testing.T) {
	var ids []string
	model := pt.New(t, pt.Together(pt.Call("job", ``), pt.Call("pay", number{1})), pt.Reply("fresh"))
	a := newAgent(model, guarded("pay", new([]int)), deferring("job", nanoagent.Wait{Background: true}, &ids))
	p := paused(t)(a.Session(key).Run(t.Context(), withID("1", "go")))
	fork := nanoagent.Key{Owner: key.Owner, ID: "fork"}
	is(t, a.Session(key).Fork(t.Context(), fork, ""), nil)
	equal(t, must(a.Session(fork).Status(t.Context())), nanoagent.Status{})
	must(a.Session(fork).Run(t.Context(), ask("hello")))
	equal(t, must(a.Session(key).Status(t.Context())).Pending, p)
}

func TestMetaOfSessionsAndMessages(t *testing.T) {
	var callID string
	a := newAgent(pt.New(t, pt.Call("name", ``), pt.Reply("ok")))
	is(t, a.Tools.Register(does("name", func(ctx context.Context) (string, error) {
		callID = nanoagent.CallID(ctx)
		return "", a.Session(key).SetMeta(ctx, map[string]string{"title": nanoagent.MetaFrom(ctx)["role"], "old": ""})
	})), nil)
	s := a.Session(key)
	is(t, s.SetMeta(t.Context(), map[string]string{"old": "x", "kept": "y"}), nil)
	res := must(s.Run(t.Context(), withMeta("go", "admin")))
	is(t, s.Reset(t.Context()), nil)
	equal(t, must(a.Sessions(t.Context(), key.Owner))[0].Meta, map[string]string{"title": "admin", "kept": "y"})
	msgs := must(s.Messages(t.Context()))
	equal(t, msgs[1:], res.Messages)
	equal(t, fmt.Sprint(msgs[0].Meta, msgs[0].ID != "", msgs[0].Time.IsZero(), msgs[2].CallID == callID), "map[role:admin] true false true")
}

func TestStoppedAnswerKeepsItsText(t *testing.T) {
	for _, end := range []string{"stop", "new message", "resume"} {
		model := pt.New(t, pt.Stream("One, ", "two, ", "three"), pt.Reply("ok"))
		s := newAgent(model).Session(key)
		for e, err := range s.Stream(t.Context(), ask("count")) {
			if is(t, err, nil); e.Text == "two, " {
				break
			}
		}
		if end == "resume" {
			must(s.Resume(t.Context()))
			equal(t, transcriptOf(t, s), "user: count\nassistant: ok")
			continue
		}
		if end == "stop" {
			is(t, s.Stop(t.Context()), nil)
		}
		must(s.Run(t.Context(), ask("go on")))
		stopped := must(s.Messages(t.Context()))[1]
		equal(t, fmt.Sprint(stopped.Text(), stopped.Stopped), "One, two, true")
		equal(t, len(model.Requests()[1].Messages), 3)
		contains(t, lastPrompt(model), "One, two, \n\n(I was stopped here")
	}
}

func TestTypedAnswerInASession(t *testing.T) {
	type answer struct {
		Text string `json:"text"`
		N    int    `json:"n" jsonschema:"minimum=1"`
	}
	model := pt.New(t, pt.Call("pay", number{1}), pt.Reply(`{"text":"a","n":0}`), pt.Reply(`{"text":"a","n":"2"}`),
		pt.Stream("```json\n{\"te", `xt":"he`, `llo","n":1`, `2}`), pt.Reply("plain"))
	s := newAgent(model, guarded("pay", new([]int))).Session(key)
	_, res, err := nanoagent.RunAs[answer](t.Context(), s, ask("go"))
	p := paused(t)(res, err)
	equal(t, string(must(s.Resume(t.Context(), approval(p[0]))).Answer), `{"n":2,"text":"a"}`) // the log has the schema
	got, _, err := nanoagent.ResumeAs[answer](t.Context(), s)
	is(t, err, nil)
	equal(t, got, answer{"a", 2})

	var values []answer
	for e, err := range nanoagent.StreamAs[answer](t.Context(), s, ask("again")) {
		if is(t, err, nil); e.Kind == nanoagent.EventPartial || e.Kind == nanoagent.EventResult {
			values = append(values, e.Answer)
		}
	}
	equal(t, values, []answer{{}, {"he", 0}, {"hello", 0}, {"hello", 12}, {"hello", 12}})
	equal(t, must(s.Run(t.Context(), ask("and now"))).Text(), "plain")
}

func TestProgressAndArgumentsAreEvents(t *testing.T) {
	preview := func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		req.OnDelta(nanoagent.Delta{Call: &nanoagent.ToolCall{Name: "work"}, Args: "{}"})
		return pt.Call("work", ``)(ctx, req)
	}
	work := does("work", func(ctx context.Context) (string, error) { nanoagent.Progress(ctx, "half"); return "", nil })
	lines, _, err := collect(newAgent(pt.New(t, preview, pt.Reply("ok")), work).Stream(t.Context(), ask("go")))
	is(t, err, nil)
	equal(t, lines[:5], []string{"step", "tool_input {}", "tool_start work()", "tool_progress half", "tool_end"})
}

func TestPreviewHasTheIDThatItsCallEndsUpWith(t *testing.T) {
	call := nanoagent.NewToolCall("functions.work:0", "work", "{}")
	step := func(_ context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		req.OnDelta(nanoagent.Delta{Call: &call, Args: "{}"})
		return &nanoagent.Response{Message: nanoagent.Assistant("", call)}, nil
	}
	ids := map[nanoagent.EventKind][]string{}
	for e, err := range newAgent(pt.New(t, step, step, pt.Reply("ok")), echo[none]("work")).Stream(t.Context(), ask("go")) {
		if is(t, err, nil); e.Call != nil {
			ids[e.Kind] = append(ids[e.Kind], e.Call.ID)
		}
	}
	equal(t, ids[nanoagent.EventToolInput], ids[nanoagent.EventToolStart])
}
