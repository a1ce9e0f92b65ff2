package provider_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	pt "github.com/nanoagent/nanoagent/providertest"
)

func fallback(providers ...nanoagent.LLMProvider) *provider.Fallback {
	return &provider.Fallback{Providers: providers}
}

func answer(t *testing.T, p nanoagent.LLMProvider) string {
	t.Helper()
	resp, err := chat(t, p, true)
	if err != nil {
		t.Fatal(err)
	}
	return resp.Message.Text()
}

func limited(wait time.Duration) pt.Step {
	return pt.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrRateLimit, RetryAfter: wait})
}

func TestFallbackMovesOnOnlyForOutages(t *testing.T) {
	for _, err := range []error{nanoagent.ErrUnavailable, nanoagent.ErrRateLimit, nanoagent.ErrCutStream, nanoagent.ErrQuota} {
		if got := answer(t, fallback(pt.Fail(err), pt.New(t, pt.Reply("b")))); got != "b" {
			t.Errorf("after %v: got %q", err, got)
		}
	}
	for _, want := range []error{nanoagent.ErrAuth, nanoagent.ErrBadRequest, nanoagent.ErrContextFull, nanoagent.ErrRefused, nanoagent.ErrBadCall} {
		if _, err := chat(t, fallback(pt.Fail(want), pt.New(t)), false); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := fallback(pt.Hang(), pt.New(t)).Chat(ctx, &nanoagent.Request{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if _, err := chat(t, fallback(), false); err == nil {
		t.Error("an empty list answered")
	}
}

func TestFallbackRestsAProviderThatKeepsFailing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := pt.Fail(nanoagent.ErrUnavailable)
		f := fallback(pt.New(t, down, down, down, pt.Reply("a"), limited(time.Minute), pt.Reply("a")), pt.Reply("b"))
		got := ""
		for _, pause := range []time.Duration{0, 0, 0, 29, 2, 0, 59, 2} {
			time.Sleep(pause * time.Second)
			got += answer(t, f)
		}
		if got != "bbbbabba" {
			t.Errorf("the answers came from %s", got)
		}
	})
}

func TestFallbackWhenAllFail(t *testing.T) {
	f := fallback(pt.Fail(nanoagent.ErrQuota), limited(time.Hour), pt.New(t, limited(time.Second), pt.Reply("c")))
	_, err := chat(t, f, false)
	if e, ok := errors.AsType[*nanoagent.ProviderError](err); !ok || e.RetryAfter != time.Second || !errors.Is(err, nanoagent.ErrQuota) || !nanoagent.Retryable(err) {
		t.Errorf("got %v", err)
	}
	if got := answer(t, f); got != "c" {
		t.Errorf("got %q from the resting providers", got)
	}
}

func TestFallbackNeverMixesDeltas(t *testing.T) {
	for _, failure := range []pt.Step{pt.Fail(nanoagent.ErrCutStream), pt.Fail(nanoagent.ErrQuota), limited(time.Hour)} {
		synctest.Test(t, func(t *testing.T) {
			broken := pt.Together(pt.Stream("a"), failure)
			agent := &nanoagent.Agent{Provider: fallback(pt.New(t, broken), pt.New(t, pt.Reply("b")))}
			got := ""
			for e, err := range agent.Stream(t.Context(), hello()) {
				if err != nil {
					t.Fatal(err)
				} else if e.Kind == nanoagent.EventText {
					got += e.Text
				} else if e.Kind == nanoagent.EventReset {
					got += " reset "
				}
			}
			if got != "a reset b" {
				t.Errorf("got %q", got)
			}

			f := fallback(pt.New(t, broken), pt.New(t, pt.Reply("b"))) // without the loop and its cache
			if _, err := chat(t, f, true); !nanoagent.Retryable(err) || answer(t, f) != "b" {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestFallbackCountsFailedAttempts(t *testing.T) {
	cut := (&stub{reply: sse(messageStart)}).provider(t, "anthropic/a", provider.Options{})
	well := (&stub{reply: js("{'choices':[{'message':{'content':'b'}}],'usage':{'prompt_tokens':4}}")}).provider(t, "groq/b", provider.Options{})
	f := &provider.Fallback{Providers: []nanoagent.LLMProvider{cut, well}, Failures: 1, Cooldown: time.Hour}
	resp, err := chat(t, f, false)
	if err != nil || resp.Usage.InputTokens != 7 || resp.Message.Model != "groq/b" || f.Describe().Vendor != "groq" {
		t.Errorf("got %+v, %v", resp, err)
	}
}

// tooLargeForGroq fails as Groq does for a request beyond its limit per minute.
func tooLargeForGroq() *stub {
	return &stub{status: 413, header: http.Header{"Retry-After": {"60"}}, reply: vendorError("rate_limit_exceeded", groqTooLarge)}
}

func TestFallbackCoversARequestTooLargeForTheRateLimit(t *testing.T) {
	groq := tooLargeForGroq()
	f := fallback(groq.provider(t, "groq", provider.Options{}), pt.Reply("spare"))
	for range 5 {
		if got := answer(t, f); got != "spare" {
			t.Fatalf("got %q", got)
		}
	}
	*groq = stub{reply: whole("'content':'groq'")}
	if got := answer(t, f); got != "groq" {
		t.Errorf("a smaller request went to %q", got)
	}
}

func TestFallbackRetriesTheSpareBeforeItReportsAnOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		groq, down := tooLargeForGroq().provider(t, "groq", provider.Options{}), pt.Fail(nanoagent.ErrUnavailable)
		agent := &nanoagent.Agent{Provider: fallback(groq, pt.New(t, down, down, pt.Reply("spare")))}
		if _, err := agent.Run(t.Context(), hello()); err != nil {
			t.Errorf("a short outage of the spare ended the run: %v", err)
		}

		f := fallback(groq, down)
		for attempt, overflow := range []bool{false, false, true} {
			_, err := chat(t, f, false)
			if expect(t, fmt.Sprint(err), "too large"); errors.Is(err, nanoagent.ErrContextFull) != overflow {
				t.Errorf("attempt %d: got %v", attempt+1, err)
			}
		}
		for _, spare := range []pt.Step{pt.Fail(nanoagent.ErrQuota), limited(time.Hour)} {
			if _, err := chat(t, fallback(groq, spare), false); !errors.Is(err, nanoagent.ErrContextFull) {
				t.Errorf("with a spare that will not be back soon: got %v", err)
			}
		}
	})
}
