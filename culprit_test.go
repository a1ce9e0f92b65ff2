package nanoagent_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func promptOf(req *nanoagent.Request) string {
	return req.Instructions + "\n" + strings.Join(pt.Transcript(req.Messages), "\n")
}

// allergic is a vendor that fails every request with the word "poison" in it.
type allergic struct {
	t        *testing.T
	fail     pt.Step
	next     []pt.Step // played first; after them the model says "ok"
	answered string    // the last prompt that it took
	requests int
}

func (v *allergic) Chat(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	if err := pt.CheckHistory(req.Messages); err != nil {
		v.t.Error(err)
	}
	if v.requests++; strings.Contains(promptOf(req), "poison") {
		return v.fail(ctx, req)
	}
	v.answered = promptOf(req)
	step := pt.Reply("ok")
	if len(v.next) > 0 {
		step, v.next = v.next[0], v.next[1:]
	}
	return step(ctx, req)
}

func TestSessionRecoversFromWhatTheVendorFailsOn(t *testing.T) {
	failures := map[string]pt.Step{
		"500": pt.Status(500, 0), "403": pt.Status(403, 0), "400": pt.Status(400, 0), "empty": pt.Reply(""),
		"refused": pt.Fail(nanoagent.ErrRefused), "filtered": pt.Together(pt.Reply("No."), finish(nanoagent.FinishContentFilter)),
	}
	places := map[string]struct {
		input string
		steps []pt.Step
	}{
		"user":      {input: "poison"},
		"reply":     {"go", []pt.Step{pt.Reply("poison")}},
		"result":    {"go", []pt.Step{pt.Call("fetch", none{})}},
		"arguments": {"go", []pt.Step{pt.Call("fetch", `{"poison":1}`)}},
	}
	for failure, fail := range failures {
		for place, p := range places {
			t.Run(failure+" on "+place, func(t *testing.T) {
				v := &allergic{t: t, fail: fail}
				s := newAgent(v, nanoagent.NewTool("fetch", "", func(context.Context, none) (string, error) { return "poison", nil })).Session(key)
				for i := range 8 {
					must(s.Run(t.Context(), ask(fmt.Sprint("early ", i, "."))))
				}
				v.next = p.steps
				_, _ = s.Run(t.Context(), ask(p.input))
				_, _ = s.Run(t.Context(), ask("and now?"))
				lines, res, err := collect(s.Stream(t.Context(), ask("still there?")))
				is(t, err, nil)
				equal(t, res.Text(), "ok")
				equal(t, lines[len(lines)-2], "text ok")

				before := v.requests
				must(s.Run(t.Context(), ask("good")))
				equal(t, v.requests, before+1)
				for i := range 8 {
					contains(t, v.answered, fmt.Sprint("early ", i, "."))
				}
				contains(t, v.answered, "left out here")
				contains(t, strings.Join(pt.Transcript(must(s.Messages(t.Context()))), "\n"), "poison")
			})
		}
	}
}

func TestRefusedFactIsWithheldAndKept(t *testing.T) {
	v := &allergic{t: t, fail: pt.Fail(nanoagent.ErrRefused)}
	a := newAgent(v)
	a.Memory = new(memstore.Memory)
	remember := func(lines string) {
		is(t, a.Memory.EditFacts(t.Context(), key.Owner, func(page string) string { return page + lines }), nil)
	}
	remember("- likes tea\n")
	old := a.Session(nanoagent.Key{Owner: key.Owner, ID: "old"})
	must(old.Run(t.Context(), ask("hello")))
	remember("- studies poison\n- lives in Oslo\n")

	for _, s := range []*nanoagent.Session{a.Session(key), old} { // one has it in its prompt, and the other as news
		must(s.Run(t.Context(), ask("hi")))
		contains(t, v.answered, "likes tea", "lives in Oslo")
		before := v.requests
		must(s.Run(t.Context(), ask("again")))
		equal(t, v.requests, before+1)
	}
	contains(t, must(a.Memory.Facts(t.Context(), key.Owner)), "studies poison")

	_, err := old.Run(t.Context(), ask("poison"))
	is(t, err, nanoagent.ErrRefused)
}

func TestOutageDropsNothing(t *testing.T) {
	outages := map[string]func(request int, r *rand.Rand) bool{"flaky": func(_ int, r *rand.Rand) bool { return r.IntN(10) < 6 }}
	for length := range 30 {
		outages[fmt.Sprint(length, " requests")] = func(request int, _ *rand.Rand) bool { return request < length }
	}
	for name, down := range outages {
		for _, fail := range []pt.Step{pt.Status(500, 0), pt.Status(403, 0), pt.Status(503, 0), pt.Reply("")} {
			r, request, last := rand.New(rand.NewPCG(1, 2)), -3, ""
			s := newAgent(nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
				if request++; request > 0 && request < 40 && down(request, r) {
					return fail(ctx, req)
				}
				last = promptOf(req)
				return pt.Reply("ok")(ctx, req)
			})).Session(key)
			for turn := 0; turn < 24 && request < 45; turn++ {
				_, _ = s.Run(t.Context(), ask("hello"))
			}
			if strings.Contains(last, "left out") {
				t.Errorf("after an outage of %s, the model sees:\n%s", name, last)
			}
		}
	}
}
