package nanoagent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

const card = "4111 1111 1111 1234"

var cardPattern = regexp.MustCompile(`\d{4}( \d{4}){3}`)

func redactCards(holdBack int) []nanoagent.Guard {
	return []nanoagent.Guard{{HoldBack: holdBack, Output: func(_ context.Context, _ nanoagent.PartKind, s string) (string, error) {
		return cardPattern.ReplaceAllString(s, "[card]"), nil
	}}}
}

func logOf(t *testing.T, a *nanoagent.Agent) (all string) {
	for rec, err := range a.Store.Records(t.Context(), key, 0) {
		is(t, err, nil)
		for inner := &rec; inner != nil; inner = inner.Sub {
			inner.Time, inner.Nonce = time.Time{}, "" // their digits could look like a card's
		}
		all += string(must(json.Marshal(rec)))
	}
	return all
}

func pieces(r *rand.Rand, s string) (out []string) {
	for s != "" {
		n := min(1+r.IntN(9), len(s))
		out, s = append(out, s[:n]), s[n:]
	}
	return out
}

func TestGuardRedactsBeforeAnythingIsShownOrStored(t *testing.T) {
	secret := "Use " + card + " or" + card + ", and then a good many more words follow it: " + card
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 3))
		leaky := func(then pt.Step) pt.Step {
			return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
				for _, piece := range pieces(r, secret) {
					req.OnDelta(nanoagent.Delta{Reasoning: piece, Call: &nanoagent.ToolCall{Name: "sub"}, Args: piece})
				}
				resp, err := pt.Together(pt.Stream(pieces(r, secret)...), then)(ctx, req)
				if err == nil {
					resp.Message.Parts = append([]nanoagent.Part{{Kind: nanoagent.PartReasoning, Text: secret, Signature: secret}}, resp.Message.Parts...)
				}
				return resp, err
			}
		}
		work := does("work", func(ctx context.Context) (string, error) { nanoagent.Progress(ctx, secret); return "", nil })
		child := newAgent(pt.New(nil, pt.Call("work", ``), leaky(pt.Reply(""))), work)
		a := newAgent(pt.New(nil, leaky(pt.Call("sub", nanoagent.Task{Task: secret})), leaky(pt.Reply(""))), child.AsTool("sub", ""))
		a.Guards = redactCards([]int{0, 19, 40}[seed%3])

		ctx, cancel := context.WithCancel(t.Context())
		cancelAt, shown, texts := r.IntN(120), "", 0
		for e, err := range a.Session(key).Stream(ctx, ask("go")) {
			if cancelAt--; cancelAt == 0 {
				cancel()
			}
			switch e.Kind {
			case nanoagent.EventStep, nanoagent.EventReset:
				shown, texts = "", 0
			case nanoagent.EventText:
				shown, texts = shown+e.Text, texts+1
			case nanoagent.EventResult:
				if err == nil && (shown != cardPattern.ReplaceAllString(secret, "[card]") || (texts > 1) != (seed%3 > 0)) {
					t.Errorf("seed %d: showed %q in %d pieces", seed, shown, texts)
				}
				continue
			}
			if e.Message = nil; e.Sub != nil {
				e.Sub.Message, e.Sub.Result = nil, nil
			}
			if event := string(must(json.Marshal(e))); strings.Contains(event, "111") {
				t.Fatalf("seed %d: %s", seed, event)
			}
		}
		cancel()
		is(t, a.Session(key).Stop(t.Context()), nil)
		if log := logOf(t, a); strings.Contains(log, "111") {
			t.Fatalf("seed %d: %s", seed, log)
		}
	}
}

func TestGuardsOwnReplyIsAnAnswer(t *testing.T) {
	var ran []int
	model := pt.New(t, pt.Together(pt.Reply("Well, the plan is secret."), pt.Call("write", number{1})), pt.Reply("ok"))
	a := newAgent(model, recorder("write", &ran))
	a.Guards = []nanoagent.Guard{{
		HoldBack: 6,
		Input: func(_ context.Context, m nanoagent.Message) (nanoagent.Message, error) {
			if strings.Contains(m.Text(), "bomb") {
				return m, nanoagent.Block("Not that.")
			}
			return nanoagent.User(cardPattern.ReplaceAllString(m.Text(), "[card]")), nil
		},
		Output: func(_ context.Context, _ nanoagent.PartKind, s string) (string, error) {
			if strings.Contains(s, "secret") {
				return "", nanoagent.Block("I cannot say.")
			}
			return s, nil
		},
	}}
	s := a.Session(key)
	for range 2 { // the second is a redelivery
		lines, _, err := collect(s.Stream(t.Context(), withID("1", "a bomb")))
		is(t, err, nil)
		equal(t, lines, []string{"text Not that.", "result"})
	}
	lines, _, err := collect(s.Stream(t.Context(), ask("mine is "+card)))
	is(t, err, nil)
	equal(t, lines[len(lines)-3:], []string{"reset", "text I cannot say.", "result"})
	equal(t, transcriptOf(t, s), "user: [This message was blocked.]\nassistant: Not that.\nuser: mine is [card]\nassistant: I cannot say.")
	equal(t, ran, nil)

	// A host that keeps the history sends the blocked message again.
	must(a.Run(t.Context(), []nanoagent.Message{nanoagent.User("a bomb"), nanoagent.Assistant("Not that."), nanoagent.User("hi")}))
	equal(t, strings.Contains(lastPrompt(model), "bomb"), false)
}

func TestGuardThatFailsLetsNothingThrough(t *testing.T) {
	down := fmt.Errorf("moderation: %w", nanoagent.ErrUnavailable)
	a := newAgent(pt.New(t, pt.Reply("the secret is out")))
	a.Guards = []nanoagent.Guard{{HoldBack: 1, Output: func(context.Context, nanoagent.PartKind, string) (string, error) { return "", down }}}
	lines, _, err := collect(a.Session(key).Stream(t.Context(), ask("go")))
	equal(t, errors.Is(err, down), true)
	equal(t, lines, []string{"step", "result"})
	equal(t, transcriptOf(t, a.Session(key)), "user: go")
}

func TestGuardsSeeAnswersAndNotes(t *testing.T) {
	var ids []string
	a := newAgent(pt.New(t, pt.Call("ask", ``), pt.Call("pay", number{1}), pt.Reply("ok"), pt.Reply(`{"summary":"has `+card+`","remember":["`+card+`"]}`)),
		deferring("ask", nanoagent.Wait{Client: true}, &ids), guarded("pay", new([]int)))
	a.Guards, a.Memory = redactCards(19), new(memstore.Memory)
	a.Guards[0].Input = func(ctx context.Context, m nanoagent.Message) (nanoagent.Message, error) {
		equal(t, nanoagent.Guarded(ctx), true)
		return nanoagent.User(cardPattern.ReplaceAllString(m.Text(), "[card]")), nil
	}
	s := a.Session(key)
	paused(t)(s.Run(t.Context(), ask("go")))
	p := paused(t)(s.Resume(t.Context(), resultFor(ids[0], "it is "+card)))
	must(s.Resume(t.Context(), nanoagent.Decision{ID: p[0].ID, Note: "not with " + card}))
	is(t, s.Reset(t.Context()), nil)
	stored := logOf(t, a) + must(a.Memory.Facts(t.Context(), key.Owner))
	contains(t, stored, "it is [card]", "not with [card]", "- [card]")
	equal(t, strings.Contains(stored, card), false)
}
