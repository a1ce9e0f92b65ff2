package providertest_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
)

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
		resp, err := vendor(ctx, req)
		if resp != nil {
			resp.Message.Model = "own/model"
		}
		return resp, err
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

// previews sends each call as a delta, after edit.
func previews(edit func(*nanoagent.Delta)) flaw {
	return func(ctx context.Context, req *request, good providertest.Step) (*response, error) {
		return onCalls(func(c *nanoagent.ToolCall) {
			d := nanoagent.Delta{Call: &nanoagent.ToolCall{ID: c.ID, Name: c.Name}, Args: cmp.Or(c.RawArgs, string(c.Args))}
			if edit(&d); req.OnDelta != nil {
				req.OnDelta(d)
			}
		})(ctx, req, good)
	}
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
		{"usage", "Message.Model", after(func(r *response) { r.Message.Model = "" })},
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
		{"", "", previews(func(*nanoagent.Delta) {})},
		{"tool_loop", "deltas' arguments", previews(func(d *nanoagent.Delta) { d.Args = d.Args[1:] })},
		{"tool_loop", "does not have", previews(func(d *nanoagent.Delta) { d.Call.ID = "other" })},
		{"tool_loop", "does not have", previews(func(d *nanoagent.Delta) { d.Call.Name = "ping" })},
		{"tool_loop", "does not have", previews(func(d *nanoagent.Delta) { d.Call = nil })},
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
	providertest.Conformance(t, func(_ *testing.T, vendor providertest.Step) nanoagent.LLMProvider { return vendor }, "reasoning", "usage")
}
