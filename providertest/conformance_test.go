package providertest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

var protocols = []provider.Protocol{provider.Chat, provider.Responses, provider.Anthropic, provider.Gemini}

func connect(t *testing.T, model string, opts provider.Options) nanoagent.LLMProvider {
	t.Helper()
	opts.Getenv = func(string) string { return "" }
	p, err := provider.New(model, opts)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestOurProvidersConform(t *testing.T) {
	for model, protocol := range map[string]provider.Protocol{
		"custom/chat": provider.Chat, "custom/responses": provider.Responses, "custom/messages": provider.Anthropic, "custom/gemini": provider.Gemini,
		"openai/gpt-4.1": provider.Chat, "deepseek/deepseek-chat": "", "anthropic/claude-sonnet-4-5": "", "gemini/gemini-2.5-flash": "", "gemini/gemini-3-pro-preview": "",
	} {
		t.Run(strings.ReplaceAll(model, "/", "_"), func(t *testing.T) {
			var skip []string
			if strings.HasPrefix(model, "deepseek") {
				skip = []string{"files"}
			}
			providertest.Conformance(t, func(t *testing.T, vendor providertest.Step) nanoagent.LLMProvider {
				server := providertest.NewServerFunc(t, vendor)
				server.SetKey("test-key")
				return connect(t, model, provider.Options{BaseURL: server.URL, APIKey: "test-key", Protocol: protocol})
			}, skip...)
		})
	}
}

// A verdict stands in for a test and its subtests, and keeps their failures.
type verdict struct {
	mu       sync.Mutex
	name     string
	failures []string
	cleanups []func()
}

func (*verdict) Helper()            {}
func (v *verdict) Cleanup(f func()) { v.cleanups = append(v.cleanups, f) }
func (v *verdict) Skipped() bool    { return false }
func (v *verdict) Failed() bool     { return len(v.failures) > 0 }

func (v *verdict) Errorf(format string, args ...any) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.failures = append(v.failures, v.name+": "+fmt.Sprintf(format, args...))
}

func (v *verdict) Run(name string, f func(*verdict)) bool {
	sub := &verdict{name: v.name + "/" + name}
	f(sub)
	sub.end()
	v.failures = append(v.failures, sub.failures...)
	return !sub.Failed()
}

// end finishes the test and returns its failures.
func (v *verdict) end() string {
	for _, f := range slices.Backward(v.cleanups) {
		f()
	}
	v.cleanups = nil
	return strings.Join(v.failures, "\n")
}

// inProcess is a provider with no protocol at all: its vendor is a function.
func inProcess(vendor providertest.Step) providertest.Step {
	return func(ctx context.Context, req *request) (*response, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		req = req.Clone()
		for _, m := range req.Messages {
			for i := range m.Parts {
				m.Parts[i].Signature = ""
			}
		}
		return vendor(ctx, req)
	}
}

type (
	request  = nanoagent.Request
	response = nanoagent.Response
	flaw     = func(ctx context.Context, req *request, good providertest.Step) (*response, error)
)

func before(edit func(*request)) flaw {
	return func(ctx context.Context, req *request, good providertest.Step) (*response, error) {
		req = req.Clone()
		edit(req)
		return good(ctx, req)
	}
}

func after(edit func(*response)) flaw {
	return func(ctx context.Context, req *request, good providertest.Step) (*response, error) {
		resp, err := good(ctx, req)
		if err == nil {
			edit(resp)
		}
		return resp, err
	}
}

func onCalls(edit func(*nanoagent.ToolCall)) flaw {
	return after(func(r *response) {
		for _, p := range r.Message.Parts {
			if p.Call != nil {
				edit(p.Call)
			}
		}
	})
}

func onError(edit func(error) error) flaw {
	return func(ctx context.Context, req *request, good providertest.Step) (*response, error) {
		resp, err := good(ctx, req)
		if err != nil {
			err = edit(err)
		}
		return resp, err
	}
}

func TestConformanceCatchesFlaws(t *testing.T) {
	for _, c := range []struct {
		subtest, says string
		flaw          flaw
	}{
		{"", "", after(func(*response) {})},
		{"text", "the text", after(func(r *response) { r.Message = nanoagent.Assistant(strings.ReplaceAll(r.Message.Text(), "\r", "")) })},
		{"errors", "neither", onError(func(error) error { return nil })},
		{"text", "panicked", after(func(*response) { panic("oops") })},
		{"request", "instructions", before(func(r *request) { r.Instructions = "" })},
		{"settings", "temperature", before(func(r *request) { r.Settings.Temperature = nil })},
		{"tool_choice", "tool choice", before(func(r *request) { r.Settings.ToolChoice = "" })},
		{"files", "files", before(func(r *request) { r.Messages[0].Parts = r.Messages[0].Parts[:1] })},
		{"usage", "usage", after(func(r *response) { r.Usage.InputTokens -= r.Usage.CachedTokens })},
		{"length", "finish", after(func(r *response) { r.Finish = nanoagent.FinishStop })},
		{"refusal", "finish", after(func(r *response) { r.Finish = nanoagent.FinishStop })},
		{"broken_arguments", "RawArgs", onCalls(func(c *nanoagent.ToolCall) { c.RawArgs = "" })},
		{"tool_loop", "the reply", onCalls(func(c *nanoagent.ToolCall) {
			var args map[string]any // rounds large integers
			_ = json.Unmarshal(c.Args, &args)
			c.Args, _ = json.Marshal(args)
		})},
		{"cut_reply", "broke off", onError(func(error) error { return nil })},
		{"errors", "kind", onError(func(error) error { return nanoagent.ErrUnavailable })},
		{"retry_after", "RetryAfter", onError(func(error) error { return nanoagent.ErrRateLimit })},
		{"cancel", "wraps context.Canceled", onError(func(err error) error { return errors.New(err.Error()) })},
		{"text", "deltas' text", before(func(r *request) {
			if next := r.OnDelta; next != nil {
				r.OnDelta = func(d nanoagent.Delta) { next(d); next(d) }
			}
		})},
		{"text", "own goroutine", before(func(r *request) {
			if next := r.OnDelta; next != nil {
				r.OnDelta = func(d nanoagent.Delta) { go next(d); time.Sleep(time.Millisecond) }
			}
		})},
		{"live_deltas", "did not return", before(func(r *request) { r.OnDelta = nil })},
		{"cache", "history", before(func(r *request) {
			if r.Cache != nil {
				stale, _ := r.Cache.LoadOrStore(len(r.Messages), r.Messages)
				r.Messages = stale.([]nanoagent.Message)
			}
		})},
		{"cancel", "did not return", func(ctx context.Context, req *request, good providertest.Step) (*response, error) {
			return good(context.WithoutCancel(ctx), req)
		}},
		{"errors", "one attempt", func(ctx context.Context, req *request, good providertest.Step) (*response, error) {
			if resp, err := good(ctx, req); !nanoagent.Retryable(err) {
				return resp, err
			}
			return good(ctx, req)
		}},
		{"text", "changed the request", func(ctx context.Context, req *request, good providertest.Step) (*response, error) {
			req.Tools[1].Schema = json.RawMessage("{}")
			return good(ctx, req)
		}},
		{"concurrency", "the text", sharesItsReply()},
	} {
		t.Run(c.subtest+" "+c.says, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var v verdict
				providertest.Conformance(&v, func(_ *verdict, vendor providertest.Step) nanoagent.LLMProvider {
					return nanoagent.ChatFunc(func(ctx context.Context, req *request) (*response, error) {
						return c.flaw(ctx, req, inProcess(vendor))
					})
				})
				caught := slices.ContainsFunc(v.failures, func(f string) bool { return strings.HasPrefix(f, "/"+c.subtest) && strings.Contains(f, c.says) })
				if caught != (c.subtest != "") {
					t.Errorf("the failures are:\n%s", v.end())
				}
			})
		})
	}
}

// sharesItsReply keeps the reply in one place for all calls.
func sharesItsReply() flaw {
	var mu sync.Mutex
	var last nanoagent.Message
	return after(func(r *response) {
		mu.Lock()
		last = r.Message
		mu.Unlock()
		time.Sleep(time.Millisecond)
		mu.Lock()
		r.Message = last
		mu.Unlock()
	})
}

func TestConformanceSkips(t *testing.T) {
	var v verdict
	providertest.Conformance(&v, func(_ *verdict, vendor providertest.Step) nanoagent.LLMProvider {
		return vendor // it passes signatures on
	}, "flies")
	if got := v.end(); !strings.Contains(got, `no subtest "flies"`) || !strings.Contains(got, "/reasoning/whole: another model's signature") {
		t.Errorf("the failures are:\n%s", got)
	}
	providertest.Conformance(t, func(_ *testing.T, vendor providertest.Step) nanoagent.LLMProvider { return vendor }, "reasoning")
}
