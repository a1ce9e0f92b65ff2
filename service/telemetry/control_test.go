package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service/telemetry"
)

// expectSpans compares the spans, each written as its name and the values of those keys that it has.
func (r rig) expectSpans(t *testing.T, keys []string, want ...string) {
	t.Helper()
	var got []string
	for _, span := range r.spans.GetSpans() {
		line := span.Name
		for _, key := range append(keys, "error.type") {
			if value, ok := attrs(span)[key]; ok {
				line += " " + value
			}
		}
		got = append(got, line)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("spans (-want +got):\n%s", diff)
	}
}

func TestWaitingIsNoError(t *testing.T) {
	ship := nanoagent.NewTool("ship", "", func(context.Context, struct{}) (string, error) { return "", nanoagent.Defer(nanoagent.Wait{}) })
	helper := &nanoagent.Agent{Provider: pt.New(t, pt.Call("ship", "{}"), pt.Reply("Shipped.")), Tools: nanoagent.NewRegistry(ship)}
	r := newRig(t, false, pt.Call("helper", `{"task":"Ship."}`), pt.Reply("Done."))
	helper.Middleware, r.Tools = r.Middleware, nanoagent.NewRegistry(helper.AsTool("helper", ""))
	session := r.Session(nanoagent.Key{Owner: "o", ID: "s"})
	res, err := session.Run(t.Context(), ask())
	if !errors.Is(err, nanoagent.ErrPaused) {
		t.Fatal(err)
	}
	keys := []string{"nanoagent.tool.deferred", "nanoagent.turn.paused"}
	r.expectSpans(t, keys, "chat flash", "chat script", "execute_tool ship true", "invoke_agent shop true", "execute_tool helper true", "invoke_agent shop true")

	r.spans.Reset()
	if _, err := session.Resume(t.Context(), nanoagent.Decision{ID: res.Pending[0].ID, Result: &nanoagent.Output{}}); err != nil {
		t.Fatal(err)
	}
	r.expectSpans(t, keys, "execute_tool ship", "chat script", "invoke_agent shop", "execute_tool helper", "chat flash", "invoke_agent shop")
}

func TestConsolidationIsToldFromAStep(t *testing.T) {
	r := newRig(t, false)
	summaries := 0
	r.Provider = nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if req.Consolidation {
			summaries++
			return pt.Reply("A summary.")(ctx, req)
		}
		return pt.Stream(strings.Repeat("word ", 1000))(ctx, req)
	})
	r.Limits.ContextTokens = 8000
	for range 8 {
		if _, err := r.Session(nanoagent.Key{Owner: "o", ID: "s"}).Run(t.Context(), ask()); err != nil {
			t.Fatal(err)
		}
	}
	marked := 0
	for _, span := range r.spans.GetSpans() {
		if attrs(span)["nanoagent.consolidation"] == "true" {
			marked++
		}
	}
	if marked == 0 || marked != summaries {
		t.Errorf("%d spans are marked, for %d consolidations", marked, summaries)
	}
}

func TestHandoffAndPrepareNameTheirModels(t *testing.T) {
	r := newRig(t, false, pt.Call("billing", "{}"))
	tracing := sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.spans))
	named := func(name string) []nanoagent.Middleware {
		return []nanoagent.Middleware{telemetry.Middleware(telemetry.Options{TracerProvider: tracing, AgentName: name})}
	}
	billing := &nanoagent.Agent{Provider: pt.New(t, pt.Call("look_up", order{})), Tools: r.Tools, Middleware: named("billing"),
		Prepare: func(_ context.Context, step *nanoagent.Step) error {
			if step.Number == 3 {
				step.Provider = pt.Reply("Done.") // which does not describe itself
			}
			return nil
		}}
	r.Tools, r.Middleware = nanoagent.NewRegistry(billing.AsHandoff("billing", "")), named("shop")
	if _, err := r.Run(t.Context(), ask()); err != nil {
		t.Fatal(err)
	}
	r.expectSpans(t, []string{"gen_ai.provider.name", "gen_ai.request.model", "gen_ai.agent.name"},
		"chat flash gcp.gemini flash", "execute_tool billing shop", "chat script providertest script", "execute_tool look_up billing",
		"chat unknown", "invoke_agent shop unknown shop")
}

func TestGuardedTextStaysOutOfSpans(t *testing.T) {
	redact := func(s string) (string, error) {
		if strings.Contains(s, "block") {
			return "", nanoagent.Block("Blocked: [card].")
		}
		return strings.ReplaceAll(s, "4242", "[card]"), nil
	}
	guards := []nanoagent.Guard{{
		Input: func(_ context.Context, m nanoagent.Message) (nanoagent.Message, error) {
			s, err := redact(m.Text())
			return nanoagent.User(s), err
		},
		Output: func(_ context.Context, _ nanoagent.PartKind, s string) (string, error) { return redact(s) },
	}}
	final := nanoagent.NewTool("final", "", func(context.Context, struct{}) (nanoagent.Output, error) {
		return nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text("It is 4242")}, Final: true}, nil
	})
	for name, c := range map[string]struct {
		input string
		steps []pt.Step
	}{
		"redacted input": {"Mine is 4242", []pt.Step{pt.Reply("Hi.")}},
		"blocked input":  {"block 4242", nil},
		"redacted reply": {"Hi.", []pt.Step{pt.Together(pt.Think("4242"), pt.Call("look_up", order{"4242"})), pt.Reply("It is 4242")}},
		"blocked reply":  {"Hi.", []pt.Step{pt.Reply("block 4242")}},
		"final result":   {"Hi.", []pt.Step{pt.Call("final", "{}")}},
	} {
		for _, owner := range []string{"agent", "handoff"} {
			t.Run(name+"/"+owner, func(t *testing.T) {
				r := newRig(t, true)
				if err := r.Tools.Register(final); err != nil {
					t.Fatal(err)
				}
				session := r.Session(nanoagent.Key{Owner: "o", ID: "s"})
				if owner == "agent" {
					r.Provider, r.Guards = pt.New(t, c.steps...), guards
				} else {
					specialist := &nanoagent.Agent{Provider: pt.New(t, append([]pt.Step{pt.Reply("Yes?")}, c.steps...)...), Tools: r.Tools, Guards: guards}
					r.Provider, r.Tools = pt.New(t, pt.Call("specialist", "{}")), nanoagent.NewRegistry(specialist.AsHandoff("specialist", ""))
					if _, err := session.Run(t.Context(), ask()); err != nil {
						t.Fatal(err)
					}
				}
				if _, err := session.Run(t.Context(), []nanoagent.Message{nanoagent.User(c.input)}); err != nil {
					t.Fatal(err)
				}
				var all string
				for _, span := range r.spans.GetSpans() {
					all += fmt.Sprintln(attrs(span), span.Status)
				}
				if strings.Contains(all, "4242") || !strings.Contains(all, "[card]") {
					t.Errorf("the spans must hold only what the guard let through:\n%s", all)
				}
			})
		}
	}
}
