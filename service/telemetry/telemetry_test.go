package telemetry_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service/telemetry"
	"github.com/nanoagent/nanoagent/store/memstore"
)

type rig struct {
	*nanoagent.Agent
	spans  *tracetest.InMemoryExporter
	reader *sdkmetric.ManualReader
}

type described struct{ nanoagent.LLMProvider }

func (described) Describe() nanoagent.ModelInfo {
	return nanoagent.ModelInfo{Vendor: "gemini", Model: "flash", BaseURL: "https://llm.example/v1"}
}

type order struct{ Do string }

func lookUp(_ context.Context, in order) (string, error) {
	switch in.Do {
	case "fail":
		return "", errors.New("no order for SECRET")
	case "panic":
		panic("SECRET")
	case "abort":
		return "", nanoagent.Abort(errors.New("SECRET"))
	case "wait":
		time.Sleep(2 * time.Second)
	}
	return "SECRET result", nil
}

func newRig(t *testing.T, content bool, steps ...pt.Step) rig {
	r := rig{spans: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
	tool := nanoagent.NewTool("look_up", "", lookUp)
	tool.NeedsApproval = func(in order) bool { return in.Do == "ask" }
	r.Agent = &nanoagent.Agent{
		Provider: described{pt.New(t, steps...)}, Instructions: "SECRET rules", Tools: nanoagent.NewRegistry(tool),
		Store: &memstore.Sessions{}, Limits: nanoagent.Limits{RetryDelay: time.Millisecond},
		Middleware: []nanoagent.Middleware{telemetry.Middleware(telemetry.Options{
			TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.spans)),
			MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader)),
			AgentName:      "shop", Content: content,
		})},
	}
	return r
}

func ask() []nanoagent.Message { return []nanoagent.Message{nanoagent.User("SECRET question")} }

func attrs(span tracetest.SpanStub) map[string]string {
	m := map[string]string{}
	for _, a := range span.Attributes {
		m[string(a.Key)] = a.Value.String()
	}
	return m
}

// outcomes lists the spans as they ended, each with its error type.
func (r rig) outcomes(t *testing.T) (lines []string) {
	for _, s := range r.spans.GetSpans() {
		kind := attrs(s)["error.type"]
		if (kind != "") != (s.Status.Code == codes.Error) {
			t.Errorf("%s has the error type %q and the status %v", s.Name, kind, s.Status)
		}
		lines = append(lines, strings.TrimSpace(s.Name+" "+kind))
	}
	return lines
}

func (r rig) metrics(t *testing.T) (lines []string) {
	var data metricdata.ResourceMetrics
	if err := r.reader.Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	for _, m := range data.ScopeMetrics[0].Metrics {
		lines = slices.Concat(lines, points[int64](m), points[float64](m))
	}
	slices.Sort(lines)
	return lines
}

func points[N int64 | float64](m metricdata.Metrics) (lines []string) {
	h, _ := m.Data.(metricdata.Histogram[N])
	for _, p := range h.DataPoints {
		line := fmt.Sprintf("%s %d×: %v%s %s", m.Name, p.Count, p.Sum, m.Unit, p.Attributes.Encoded(attribute.DefaultEncoder()))
		lines = append(lines, strings.ReplaceAll(line, "gen_ai.", ""))
	}
	return lines
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// slowly takes a second before step and one after it, and reports usage.
func slowly(step pt.Step) pt.Step {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		time.Sleep(time.Second)
		resp, err := step(ctx, req)
		time.Sleep(time.Second)
		resp.Message.Model = "gemini/flash-001"
		resp.Usage = nanoagent.Usage{InputTokens: 100, OutputTokens: 20, CachedTokens: 60, CacheWriteTokens: 7, ReasoningTokens: 5, Cost: 0.25}
		return resp, err
	}
}

func TestSpansAndMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false, slowly(pt.Call("look_up", order{"wait"})), slowly(pt.Reply("Here it is.")))
		r.Settings = nanoagent.Settings{Temperature: new(0.0), MaxTokens: 50}
		var answer string
		for e, err := range r.Session(nanoagent.Key{Owner: "ann", ID: "s1"}).Stream(t.Context(), ask()) {
			if err != nil {
				t.Fatal(err)
			} else if e.Kind == nanoagent.EventText {
				answer += e.Text
			}
		}
		equal(t, "Here it is.", answer)
		equal(t, []string{"chat flash", "execute_tool look_up", "chat flash", "invoke_agent shop"}, r.outcomes(t))
		spans := r.spans.GetSpans()
		tool, chat, turn := spans[1], spans[2], spans[3]
		for _, s := range spans[:3] {
			equal(t, turn.SpanContext.SpanID(), s.Parent.SpanID())
		}
		equal(t, []trace.SpanKind{trace.SpanKindInternal, trace.SpanKindClient, trace.SpanKindInternal}, []trace.SpanKind{tool.SpanKind, chat.SpanKind, turn.SpanKind})
		equal(t, map[string]string{
			"gen_ai.operation.name": "chat", "gen_ai.provider.name": "gcp.gemini", "gen_ai.conversation.id": "s1",
			"server.address": "llm.example", "server.port": "443",
			"gen_ai.request.model": "flash", "gen_ai.request.temperature": "0", "gen_ai.request.max_tokens": "50", "gen_ai.request.stream": "true",
			"gen_ai.response.model": "flash-001", "gen_ai.response.finish_reasons": `["stop"]`, "gen_ai.response.time_to_first_chunk": "1",
			"gen_ai.usage.input_tokens": "100", "gen_ai.usage.output_tokens": "20", "gen_ai.usage.reasoning.output_tokens": "5",
			"gen_ai.usage.cache_read.input_tokens": "60", "gen_ai.usage.cache_creation.input_tokens": "7", "nanoagent.usage.cost": "0.25",
		}, attrs(chat))
		equal(t, map[string]string{
			"gen_ai.operation.name": "execute_tool", "gen_ai.agent.name": "shop", "gen_ai.conversation.id": "s1",
			"gen_ai.tool.name": "look_up", "gen_ai.tool.type": "function", "gen_ai.tool.call.id": "call_1",
		}, attrs(tool))
		equal(t, map[string]string{
			"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "shop", "gen_ai.conversation.id": "s1",
			"gen_ai.provider.name": "gcp.gemini", "gen_ai.request.model": "flash",
			"gen_ai.usage.input_tokens": "200", "gen_ai.usage.output_tokens": "40", "gen_ai.usage.reasoning.output_tokens": "10",
			"gen_ai.usage.cache_read.input_tokens": "120", "gen_ai.usage.cache_creation.input_tokens": "14", "nanoagent.usage.cost": "0.5",
		}, attrs(turn))

		const model, server = "operation.name=chat,provider.name=gcp.gemini,request.model=flash,response.model=flash-001,", "server.address=llm.example,server.port=443"
		equal(t, []string{
			"client.operation.duration 2×: 4s " + model + server,
			"client.operation.time_to_first_chunk 1×: 1s " + model + server,
			"client.token.usage 2×: 200{token} " + model + "token.type=input," + server,
			"client.token.usage 2×: 40{token} " + model + "token.type=output," + server,
			"execute_tool.duration 1×: 2s agent.name=shop,operation.name=execute_tool,tool.name=look_up,tool.type=function",
			"invoke_agent.duration 1×: 6s agent.name=shop,operation.name=invoke_agent",
		}, r.metrics(t))
	})
}

func troubledSteps() []pt.Step {
	return []pt.Step{
		pt.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrRateLimit, Status: 429, Code: "SECRET", Message: "SECRET prompt"}),
		pt.Together(pt.Think("SECRET thought"), pt.Reply("SECRET text"), pt.Call("look_up", order{"SECRET"}), pt.Call("SECRET", `{}`),
			pt.Call("look_up", order{"fail"}), pt.Call("look_up", order{"panic"}), pt.Call("look_up", order{"abort"})),
	}
}

func TestNoContentByDefault(t *testing.T) {
	r := newRig(t, false, troubledSteps()...)
	if _, err := r.Session(nanoagent.Key{Owner: "SECRET", ID: "s"}).Run(t.Context(), ask()); !errors.Is(err, nanoagent.ErrStopped) {
		t.Fatal(err)
	}
	equal(t, []string{
		"chat flash rate_limit", "chat flash", "execute_tool look_up", "execute_tool look_up _OTHER",
		"execute_tool look_up panic", "execute_tool look_up stopped", "invoke_agent shop stopped",
	}, r.outcomes(t))
	equal(t, "429", attrs(r.spans.GetSpans()[0])["http.response.status_code"])
	all, err := json.Marshal(r.spans.GetSpans())
	if exported := fmt.Sprint(string(all), r.metrics(t)); err != nil || strings.Contains(exported, "SECRET") || !strings.Contains(exported, "error.type=panic") {
		t.Errorf("%v: %s", err, exported)
	}
}

func TestContent(t *testing.T) {
	r := newRig(t, true, pt.Together(pt.Think("hm"), pt.Call("look_up", order{"x"})), pt.Call("look_up", order{"fail"}), pt.Reply("Done."))
	msgs := ask()
	msgs[0].Parts = append(msgs[0].Parts, nanoagent.File([]byte("%PDF-1.4\n%%EOF")))
	if _, err := r.Run(t.Context(), msgs); err != nil {
		t.Fatal(err)
	}
	spans := r.spans.GetSpans()
	const question = `{"role":"user","parts":[{"type":"text","content":"SECRET question"},{"type":"attachment","mime_type":"application/pdf"}]}`
	const reply = `{"role":"assistant","parts":[{"type":"reasoning","content":"hm"},{"type":"tool_call","id":"call_1_2","name":"look_up","arguments":{"Do":"x"}}]`
	const result = `{"role":"tool","parts":[{"type":"tool_call_response","id":"call_1_2","response":"SECRET result"}]}`
	equal(t, `[{"type":"text","content":"SECRET rules"}]`, attrs(spans[0])["gen_ai.system_instructions"])
	equal(t, "["+reply+`,"finish_reason":"tool_call"}]`, attrs(spans[0])["gen_ai.output.messages"])
	equal(t, `{"Do":"x"}`, attrs(spans[1])["gen_ai.tool.call.arguments"])
	equal(t, "SECRET result", attrs(spans[1])["gen_ai.tool.call.result"])
	equal(t, "["+question+","+reply+"},"+result+"]", attrs(spans[2])["gen_ai.input.messages"])
	equal(t, "no order for SECRET", spans[3].Status.Description)
	equal(t, "["+question+"]", attrs(spans[5])["gen_ai.input.messages"])
	equal(t, `[{"role":"assistant","parts":[{"type":"text","content":"Done."}],"finish_reason":"stop"}]`, attrs(spans[5])["gen_ai.output.messages"])
}

func TestContentIsBoundedAndValid(t *testing.T) {
	r := newRig(t, true, pt.Call("look_up", "{\xff broken"), pt.Reply("\xff"))
	var msgs []nanoagent.Message
	for range 20 {
		msgs = append(msgs, nanoagent.User(strings.Repeat("é\xff", 20_000)), nanoagent.Assistant("ok"))
	}
	if _, err := r.Run(t.Context(), append(msgs, nanoagent.User("newest"))); err != nil {
		t.Fatal(err)
	}
	for _, s := range r.spans.GetSpans() {
		in, out := attrs(s)["gen_ai.input.messages"], attrs(s)["gen_ai.output.messages"]
		if len(in) > 130<<10 || !strings.Contains(in, "newest") || !utf8.ValidString(in+out) || !json.Valid([]byte(in)) || !json.Valid([]byte(out)) {
			t.Errorf("%s: %d bytes of input, and the output %q", s.Name, len(in), out)
		}
	}
}

func TestPauseIsNoError(t *testing.T) {
	r := newRig(t, false, pt.Call("look_up", order{"ask"}), pt.Reply("Done."))
	session, msgs := r.Session(nanoagent.Key{ID: "s"}), ask()
	msgs[0].ID = "turn-1"
	res, err := session.Run(t.Context(), msgs)
	if !errors.Is(err, nanoagent.ErrPaused) {
		t.Fatal(err)
	}
	if _, err := session.Resume(t.Context(), nanoagent.Decision{ID: res.Pending[0].ID, Approve: true}); err != nil {
		t.Fatal(err)
	}
	if _, err := session.Run(t.Context(), msgs); err != nil {
		t.Fatal(err)
	}
	equal(t, []string{"chat flash", "invoke_agent shop", "execute_tool look_up", "chat flash", "invoke_agent shop", "invoke_agent shop"}, r.outcomes(t))
	equal(t, "true", attrs(r.spans.GetSpans()[1])["nanoagent.turn.paused"])
	equal(t, "true", attrs(r.spans.GetSpans()[5])["nanoagent.turn.replayed"])
}

func TestTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false, pt.Hang())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, _ = r.Run(ctx, ask())
		equal(t, []string{"chat flash timeout", "invoke_agent shop timeout"}, r.outcomes(t))
		equal(t, 2, len(r.metrics(t)))
	})
}

func TestSubagentNestsAndFallbackIsNamed(t *testing.T) {
	other := nanoagent.Assistant("Found.")
	other.Model = "xai/grok"
	r := newRig(t, false, pt.Call("helper", nanoagent.Task{Task: "Find it."}), pt.Respond(nanoagent.Response{Message: other}), pt.Reply("Done."))
	sub := *r.Agent
	r.Tools = nanoagent.NewRegistry(sub.AsTool("helper", ""))
	if _, err := r.Run(t.Context(), ask()); err != nil {
		t.Fatal(err)
	}
	equal(t, []string{"chat flash", "chat flash", "invoke_agent shop", "execute_tool helper", "chat flash", "invoke_agent shop"}, r.outcomes(t))
	spans := r.spans.GetSpans()
	equal(t, spans[2].SpanContext.SpanID(), spans[1].Parent.SpanID())
	equal(t, spans[3].SpanContext.SpanID(), spans[2].Parent.SpanID())
	equal(t, "x_ai", attrs(spans[1])["gen_ai.provider.name"])
}

// BenchmarkTurn runs two model calls and a tool, with no SDK, and with one that samples everything.
func BenchmarkTurn(b *testing.B) {
	sdk := telemetry.Options{
		TracerProvider: sdktrace.NewTracerProvider(),
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())),
	}
	steps := []pt.Step{pt.Call("look_up", order{"x"}), pt.Reply("Done.")}
	model := nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		return steps[len(req.Messages)/2](ctx, req)
	})
	for name, m := range map[string]nanoagent.Middleware{"none": {}, "noop": telemetry.Middleware(telemetry.Options{}), "sdk": telemetry.Middleware(sdk)} {
		b.Run(name, func(b *testing.B) {
			agent := &nanoagent.Agent{Provider: described{model}, Tools: nanoagent.NewRegistry(nanoagent.NewTool("look_up", "", lookUp)), Middleware: []nanoagent.Middleware{m}}
			for b.Loop() {
				if _, err := agent.Run(b.Context(), ask()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
