package nanoagent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

// A respecified tool is one whose spec sets what [nanoagent.FuncTool] has no field for.
type respecified struct {
	nanoagent.Tool
	edit func(*nanoagent.ToolSpec)
}

func (r respecified) Spec() nanoagent.ToolSpec {
	spec := r.Tool.Spec()
	r.edit(&spec)
	return spec
}

func wayInto(tools ...nanoagent.Tool) nanoagent.Tool {
	catalog := nanoagent.NewRegistry(tools...)
	return respecified{echo[none]("use"), func(spec *nanoagent.ToolSpec) { spec.Catalog = catalog }}
}

func TestFoundToolIsTreatedLikeAnyOther(t *testing.T) {
	var ran []int
	model := pt.New(t, pt.Together(pt.Call("use", `{"name":"pay","arguments":"{\"n\":\"1\"}"}`), pt.Call("note", number{2}),
		pt.Call("use", `{"name":"note","n":3}`), pt.Call("use", `{"name":"nope"}`), pt.Call("use", `{"name":"note","arguments":{"n":"x"}}`)), pt.Reply("ok"))
	s := newAgent(model, wayInto(guarded("pay", &ran), recorder("note", &ran))).Session(key)
	p := paused(t)(s.Run(t.Context(), ask("go")))[0]
	equal(t, p.Call.Name+string(p.Call.Args), `pay{"n":1}`)
	lines, _, err := collect(s.ResumeStream(t.Context(), nanoagent.Decision{ID: p.ID, Approve: true, Args: []byte(`{"n":7}`)}))
	is(t, err, nil)
	equal(t, ran, []int{7, 2})
	equal(t, lines[0], "tool_start pay(…)")
	contains(t, transcriptOf(t, s), `assistant: pay({"n":7}) note({"n":2})`, `inside "arguments"`, `unknown tool "nope"`, "invalid arguments for note")
	contains(t, lastPrompt(model), `use({"name":"pay","arguments":{"n":7}}) use({"name":"note","arguments":{"n":2}})`)
	equal(t, model.Requests()[1].Messages[2].ToolName+" "+must(s.Messages(t.Context()))[2].ToolName, "use pay")
}

func TestCatalogCountsOnlyWhileItIsOffered(t *testing.T) {
	var ran []int
	a := newAgent(pt.New(t, pt.Together(pt.Call("use", `{"name":"note","arguments":{"n":1}}`), pt.Call("note", number{2})), pt.Reply("ok")), wayInto(recorder("note", &ran)))
	a.Middleware = []nanoagent.Middleware{hiding("use")}
	must(a.Run(t.Context(), ask("go")))
	equal(t, ran, nil)
}

func reader() nanoagent.Tool {
	type id struct {
		ID string `json:"id"`
	}
	read := nanoagent.NewTool("read", "", func(ctx context.Context, in id) (int, error) {
		out, err := nanoagent.ResultOf(ctx, in.ID)
		return len(out.Text()), err
	})
	return respecified{read, func(spec *nanoagent.ToolSpec) {
		spec.Preview = func(id, _ string, limit int) string { return fmt.Sprint("see ", id, " ", limit) }
	}}
}

func TestLongResultIsKeptWhole(t *testing.T) {
	dump := does("dump", func(context.Context) (string, error) { return strings.Repeat("x", 2<<20), nil })
	read := pt.Call("read", `{"id":"call_1"}`)
	model := pt.New(t, pt.Call("dump", ``), read, pt.Reply("ok"), read, pt.Reply("ok"), pt.Call("dump", ``), pt.Reply("ok"), read, pt.Reply("ok"), read, pt.Reply("ok"), pt.Call("dump", ``), pt.Reply("ok"))
	a := newAgent(model, dump, reader())
	history := append(ask("go"), must(a.Run(t.Context(), ask("go"))).Messages...)
	must(a.Run(t.Context(), append(history, ask("again")...)))
	equal(t, fmt.Sprint(strings.Count(lastPrompt(model), "tool: 2097152"), strings.Count(lastPrompt(model), "tool: see call_1 2048")), "2 1")

	s := a.Session(key)
	must(s.Run(t.Context(), withID("1", "go")))
	equal(t, must(s.Run(t.Context(), ask("again"))).Messages[1].Text(), "2097152")
	is(t, s.Rewind(t.Context(), "1"), nil)
	contains(t, must(s.Run(t.Context(), ask("again"))).Messages[1].Text(), "no result has the id")

	a.Tools = nanoagent.NewRegistry(dump) // without a reader, the model gets both ends
	equal(t, len(must(s.Run(t.Context(), ask("more"))).Messages[1].Text()), 2<<20)
	equal(t, len(lastPrompt(model)) < 70_000, true)
}

func TestOldResultsBecomeReferencesInRareBatches(t *testing.T) {
	var last []nanoagent.Message
	steps, rewrites := 0, 0
	a := newAgent(nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if req.Consolidation {
			t.Error("a summary was paid for")
		}
		if last != nil && !extends(req.Messages, last, false) {
			rewrites++
		}
		if last, steps = req.Clone().Messages, steps+1; steps == 60 {
			return pt.Reply("done")(ctx, req)
		}
		return pt.Call("page", number{steps})(ctx, req)
	}), reader(), nanoagent.NewTool("page", "", func(context.Context, number) (string, error) { return strings.Repeat("x", 30_000), nil }))
	a.Limits.Iterations, a.Limits.MemoryWindow = 60, 1000
	must(a.Session(key).Run(t.Context(), ask("go")))
	equal(t, last[2].Text(), "see call_1 256")
	if rewrites < 1 || rewrites > 10 {
		t.Errorf("the prefix changed %d times in 60 steps", rewrites)
	}
}

func TestMutuallyRecursiveDefinitionsAreNotMultiplied(t *testing.T) {
	var defs []string
	for i := range 12 {
		defs = append(defs, fmt.Sprintf(`"S%d":{"type":"object","properties":{"a":{"$ref":"#/$defs/S%d"},"b":{"$ref":"#/$defs/S%d"},"c":{"$ref":"#/$defs/S%d"}}}`, i, (i+1)%12, (i+2)%12, (i+5)%12))
	}
	source := `{"type":"object","properties":{"body":{"$ref":"#/$defs/S0"}},"$defs":{` + strings.Join(defs, ",") + `}}`
	tool := nanoagent.NewRawTool("t", "", json.RawMessage(source), func(context.Context, json.RawMessage) (string, error) { return "", nil })
	if got := len(nanoagent.NewRegistry(tool).Specs()[0].Schema); got > 5*len(source) {
		t.Errorf("a schema of %d bytes is shown as %d", len(source), got)
	}
}

func TestLongBackgroundResultIsKeptWhole(t *testing.T) {
	export := does("export", func(context.Context) (string, error) {
		return "", nanoagent.Defer(nanoagent.Wait{Background: true})
	})
	read := pt.Call("read", `{"id":"call_1"}`)
	model := pt.New(t, pt.Call("export", ``), pt.Reply("Started."), read, pt.Reply("ok"), read, pt.Reply("ok"))
	s := newAgent(model, export, reader()).Session(key)
	must(s.Run(t.Context(), ask("go")))
	long := &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text(strings.Repeat("x", 2<<20))}}
	must(s.Resume(t.Context(), nanoagent.Decision{ID: must(s.Status(t.Context())).Background[0].ID, Result: long}))
	must(s.Run(t.Context(), ask("again")))
	equal(t, strings.Count(lastPrompt(model), "tool: 2097152"), 2)
	contains(t, lastPrompt(model), "not a message from the user", "see call_1 2048")
	equal(t, len(lastPrompt(model)) < 5000, true)
}

func TestRewindInAForkTellsOfCopiedEffects(t *testing.T) {
	var ran []int
	model := pt.New(t, pt.Call("pay", number{9}), pt.Reply("Paid."), pt.Reply("Already paid."))
	a := newAgent(model, recorder("pay", &ran))
	must(a.Session(key).Run(t.Context(), withID("1", "Pay 9.")))
	forkKey := nanoagent.Key{Owner: key.Owner, ID: "fork"}
	is(t, a.Session(key).Fork(t.Context(), forkKey, ""), nil)
	is(t, a.Session(forkKey).Rewind(t.Context(), "1"), nil)
	must(a.Session(forkKey).Run(t.Context(), ask("Pay 9.")))
	contains(t, lastPrompt(model), `pay {"n":9} returned: done`)
}

func TestApprovalSurvivesAMoveIntoOrOutOfACatalog(t *testing.T) {
	var ran []int
	pay := recorder("pay", &ran)
	pay.NeedsApproval = func(number) bool { return true }
	places := []nanoagent.Tool{pay, wayInto(pay)}
	for i, first := range places {
		a := newAgent(pt.New(t, pt.Call("pay", number{i}), pt.Reply("ok")), first)
		res, err := a.Session(key).Run(t.Context(), ask("go"))
		is(t, err, nanoagent.ErrPaused)
		a.Tools = nanoagent.NewRegistry(places[1-i])
		must(a.Session(key).Resume(t.Context(), nanoagent.Decision{ID: res.Pending[0].ID, Approve: true}))
	}
	equal(t, ran, []int{0, 1})
	if _, err := nanoagent.NewRegistry(wayInto(recorder("note", &ran))).Call(t.Context(), "note", []byte(`{"n":2}`)); err == nil {
		t.Error("a host's call reached into a catalogue")
	}
}
