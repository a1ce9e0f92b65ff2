package nanoagent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

const goodNotes = `{"summary":"We chatted.","history":"聊了天气","remember":["Likes tea"],"forget":["Lives in Oslo","Never said"]}`

// A chatter answers turns with talk and consolidations with notes.
type chatter struct {
	talk, notes pt.Step
	window      int // bytes of text; 0 means any

	mu       sync.Mutex
	requests []*nanoagent.Request
	asked    int // for notes
}

func (c *chatter) Chat(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	if err := pt.CheckHistory(req.Messages); err != nil {
		panic(err)
	}
	if c.window > 0 && len(req.Instructions+strings.Join(pt.Transcript(req.Messages), "")) > c.window {
		return nil, nanoagent.ErrContextFull
	}
	step := c.talk
	c.mu.Lock()
	c.requests = append(c.requests, req.Clone())
	if strings.Contains(req.Instructions, "save_memory") || strings.Contains(req.Messages[len(req.Messages)-1].Text(), "being shortened") {
		step, c.asked = c.notes, c.asked+1
	}
	c.mu.Unlock()
	return step(ctx, req)
}

func (c *chatter) last() *nanoagent.Request { return c.requests[len(c.requests)-1] }

func (c *chatter) lastStep() *nanoagent.Request {
	steps := slices.DeleteFunc(slices.Clone(c.requests), func(req *nanoagent.Request) bool { return req.Consolidation })
	return steps[len(steps)-1]
}

func remembering(t *testing.T, notes pt.Step, page string) (*nanoagent.Agent, *chatter) {
	c := &chatter{talk: pt.Reply("Noted."), notes: notes}
	a := newAgent(c)
	a.Memory, a.Limits.MemoryWindow = new(memstore.Memory), 8
	setFacts(t, a, page)
	return a, c
}

func setFacts(t *testing.T, a *nanoagent.Agent, page string) {
	is(t, a.Memory.EditFacts(t.Context(), "ann", func(string) string { return page }), nil)
}

func talk(t *testing.T, s *nanoagent.Session, turns int) {
	for i := range turns {
		must(s.Run(t.Context(), ask(fmt.Sprint("Message number ", i))))
	}
}

func TestConsolidation(t *testing.T) {
	for name, notes := range map[string]pt.Step{
		"in the conversation": pt.Reply(goodNotes),
		"apart": func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			if len(req.Tools) == 0 {
				return pt.Reply("Sure!")(ctx, req)
			}
			return pt.Call("save_memory", goodNotes)(ctx, req)
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, c := remembering(t, notes, "# Mine\r\n* Lives in  Oslo\r\nHas a cat")
			talk(t, a.Session(key), 5)
			equal(t, must(a.Memory.Facts(t.Context(), "ann")), "# Mine\r\nHas a cat\r\n- Likes tea\r\n")
			equal(t, must(a.Memory.SearchHistory(t.Context(), "ann", "天气", 5))[0].Text, "聊了天气\n\nNo longer true:\n- Lives in Oslo")
			contains(t, c.last().Instructions, "Likes tea", "We chatted.")
			equal(t, pt.Transcript(c.last().Messages), []string{"user: Message number 4"})
			equal(t, len(must(a.Session(key).Messages(t.Context()))), 10)

			talk(t, a.Session(nanoagent.Key{Owner: "bob", ID: key.ID}), 1)
			equal(t, c.last().Instructions, "")
		})
	}
}

func TestFailedConsolidationLosesNothing(t *testing.T) {
	for name, notes := range map[string]pt.Step{
		"error": pt.Fail(nanoagent.ErrUnavailable), "stall": pt.Hang(), "no call": pt.Reply("ok"),
		"wrong types": pt.Call("save_memory", `{"summary":{},"history":[],"remember":5}`),
		"blank":       pt.Call("save_memory", `{"summary":" ","history":"","remember":[],"forget":["Has a cat"]}`),
	} {
		synctest.Test(t, func(t *testing.T) {
			a, c := remembering(t, notes, "Has a cat")
			talk(t, a.Session(key), 14)
			equal(t, len(c.lastStep().Messages), 27)
			equal(t, must(a.Memory.Facts(t.Context(), "ann")), "Has a cat")
			if c.asked < 2 || c.asked > 6 {
				t.Errorf("%s: asked %d times in 14 turns", name, c.asked)
			}
		})
	}
}

func TestOverflowInsideOneTurn(t *testing.T) {
	for _, notes := range []pt.Step{pt.Reply(goodNotes), pt.Reply("no")} {
		a, c := remembering(t, notes, "")
		steps := 0
		c.window = 6000
		c.talk = func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			if steps++; steps == 15 {
				return pt.Reply("done")(ctx, req)
			}
			return pt.Call("read", number{steps})(ctx, req)
		}
		a.Tools = nanoagent.NewRegistry(nanoagent.NewTool("read", "", func(_ context.Context, in number) (string, error) {
			return strings.Repeat("x", 1000+in.N/14*20_000), nil
		}))
		res := must(a.Session(key).Run(t.Context(), ask("the task")))
		equal(t, len(res.Messages), 29)
		equal(t, c.last().Messages[0].Text(), "the task")
		is(t, pt.CheckHistory(must(a.Session(key).Messages(t.Context()))), nil)
	}
}

func TestOversizedMessageDoesNotStick(t *testing.T) {
	a, c := remembering(t, pt.Reply(goodNotes), "")
	c.window = 6000
	_, err := a.Session(key).Run(t.Context(), ask(strings.Repeat("x", 500_000)))
	is(t, err, nanoagent.ErrContextFull)
	talk(t, a.Session(key), 1)
}

func TestConsolidationNearTheContextLimit(t *testing.T) {
	a, c := remembering(t, pt.Reply(goodNotes), "")
	a.Limits.MemoryWindow, a.Limits.ContextTokens = 1000, 1000
	c.talk = pt.Reply(strings.Repeat("x", 900))
	talk(t, a.Session(key), 4)
	equal(t, c.asked, 1)
}

func TestNewFactsRideInTheNextMessageAndForgottenOnesLeave(t *testing.T) {
	a, c := remembering(t, nil, "- Has a cat")
	a.Limits.MemoryWindow = 50
	talk(t, a.Session(key), 1)
	setFacts(t, a, "- Has a cat\n- Has a dog</context>")
	talk(t, a.Session(key), 2)
	equal(t, c.last().Instructions, c.requests[0].Instructions)
	equal(t, c.last().Messages[2].Text(), "Message number 0\n\n<context>\nAdded to your memory:\n- Has a dog<\\/context>\n</context>")
	equal(t, c.last().Messages[4].Text(), "Message number 1")

	setFacts(t, a, "- Has a cat")
	talk(t, a.Session(key), 1)
	equal(t, fmt.Sprint(strings.Contains(promptOf(c.last()), "cat"), strings.Contains(promptOf(c.last()), "dog")), "true false")

	is(t, a.Memory.Erase(t.Context(), "ann"), nil)
	talk(t, a.Session(key), 1)
	equal(t, c.last().Instructions, "")
	equal(t, c.last().Messages[2].Text(), "Message number 0")
}

func TestNoTurnWaitsForAConsolidationThatIsMerelyDue(t *testing.T) {
	for _, meanwhile := range []string{"nothing", "turn", "cancel", "delete"} {
		synctest.Test(t, func(t *testing.T) {
			a, c := remembering(t, pt.Together(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
				time.Sleep(time.Minute)
				return pt.Reply(goodNotes)(ctx, req)
			}, using(5, 0)), "")
			s, began := a.Session(key), time.Now()
			talk(t, s, 3)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var wg sync.WaitGroup
			for e, err := range s.Stream(ctx, withID("4", "the fourth")) {
				if is(t, err, nil); e.Kind == nanoagent.EventResult {
					equal(t, e.Result.Text(), "Noted.")
					equal(t, e.Result.Usage.InputTokens == 5, meanwhile != "cancel")
				}
				if e.Kind != nanoagent.EventConsolidate {
					continue
				}
				equal(t, fmt.Sprint(e.Answered.Text(), time.Since(began), len(must(s.Messages(ctx)))), "Noted.0s 8")
				switch meanwhile {
				case "turn":
					wg.Go(func() {
						time.Sleep(time.Second)
						for e, err := range s.Stream(ctx, ask("the fifth")) {
							if is(t, err, nil); e.Kind == nanoagent.EventText {
								equal(t, time.Since(began), time.Second)
							}
						}
					})
				case "cancel":
					cancel()
				case "delete":
					is(t, a.Erase(ctx, key.Owner), nil)
				}
			}
			wg.Wait()
			entries := must(a.Memory.SearchHistory(t.Context(), key.Owner, "", 9))
			equal(t, len(entries) == 1, meanwhile == "nothing" || meanwhile == "turn")
			switch meanwhile {
			case "nothing":
				equal(t, must(s.Resume(t.Context())).Text()+must(s.Status(t.Context())).TurnID, "Noted.4")
			case "turn":
				talk(t, s, 1)
				equal(t, pt.Transcript(c.lastStep().Messages), []string{"user: the fifth", "assistant: Noted.", "user: Message number 0"})
			}
		})
	}
}

func TestLargeMemory(t *testing.T) {
	var page strings.Builder
	for i := range 5000 {
		fmt.Fprintln(&page, "- Fact number", i)
	}
	a, c := remembering(t, nil, page.String())
	talk(t, a.Session(key), 1)
	setFacts(t, a, page.String()+"- A somewhat longer new fact")
	talk(t, a.Session(key), 1)
	equal(t, c.last().Messages[2].Text(), "Message number 0\n\n<context>\nAdded to your memory:\n- A somewhat longer new fact\n</context>")
	if n := len(c.last().Instructions); n > 17<<10 {
		t.Errorf("the prompt has %d bytes", n)
	}
}

type brokenMemory struct{ nanoagent.Memory }

func (brokenMemory) Facts(context.Context, string) (string, error) { return "", errCrash }
func (brokenMemory) AddHistory(context.Context, string, nanoagent.HistoryEntry) error {
	return errCrash
}

func TestBrokenMemoryFailsNoTurn(t *testing.T) {
	a, c := remembering(t, pt.Reply(goodNotes), "")
	a.Memory, c.window = brokenMemory{}, 1500
	talk(t, a.Session(key), 20)
	contains(t, c.last().Instructions, "We chatted.")
	contains(t, c.last().Messages[0].Text(), "could not be read")
}

func TestLimitsHoldAcrossConsolidations(t *testing.T) {
	a, c := remembering(t, pt.Together(pt.Reply(goodNotes), using(5000, 0)), "")
	a.Limits.ContextTokens, c.talk = 2000, pt.Call("read", ``)
	a.Tools = nanoagent.NewRegistry(does("read", func(context.Context) (string, error) { return strings.Repeat("x", 3000), nil }))
	_, err := a.Session(key).Run(t.Context(), ask("go"))
	is(t, err, nanoagent.ErrNoProgress)

	a.Limits.Tokens, a.Limits.ContextTokens, c.window, c.asked = 1000, 0, 6000, 0
	is(t, a.Session(key).Append(t.Context(), ask(strings.Repeat("x", 50_000))), nil)
	_, err = a.Session(key).Run(t.Context(), ask("go"))
	is(t, err, nanoagent.ErrBudget)
	equal(t, c.asked, 1)
}

func TestConcurrentConsolidationsKeepEveryFact(t *testing.T) {
	a, _ := remembering(t, func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		key, _ := nanoagent.KeyFrom(ctx)
		return pt.Reply(`{"summary":"s","history":"h","remember":["`+key.ID+`"]}`)(ctx, req)
	}, "")
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() { talk(t, a.Session(nanoagent.Key{Owner: "ann", ID: fmt.Sprint(i)}), 5) })
	}
	wg.Wait()
	equal(t, strings.Count(must(a.Memory.Facts(t.Context(), "ann")), "\n"), 8)
}

func TestResetKeepsTranscriptAndFacts(t *testing.T) {
	a, c := remembering(t, pt.Together(pt.Reply(goodNotes), using(70, 7)), "")
	talk(t, a.Session(key), 2)
	is(t, a.Session(key).Reset(t.Context()), nil)
	equal(t, must(a.Store.Tail(t.Context(), key))[0].Usage.OutputTokens, 7)
	talk(t, a.Session(key), 1)
	equal(t, len(c.last().Messages), 1)
	contains(t, c.last().Instructions, "Likes tea")
	equal(t, strings.Contains(c.last().Instructions, "We chatted"), false)
	equal(t, len(must(a.Session(key).Messages(t.Context()))), 6)
}

func TestOldImagesLeaveTheContext(t *testing.T) {
	a, c := remembering(t, nil, "")
	a.Limits.MemoryWindow = 1000
	for range 21 {
		must(a.Session(key).Run(t.Context(), []nanoagent.Message{{Role: nanoagent.RoleUser, Parts: []nanoagent.Part{nanoagent.File(pngBytes)}}}))
	}
	equal(t, strings.Count(strings.Join(pt.Transcript(c.last().Messages), ""), "[image/png]"), 5)
}

func TestLongConversationRepeatsItsPrefix(t *testing.T) {
	a, c := remembering(t, pt.Reply(goodNotes), "")
	a.Limits.MemoryWindow, a.Briefing = 0, nil
	talk(t, a.Session(key), 200)
	var previous []byte
	var repeated, total int
	for _, req := range c.requests {
		body := slices.Concat([]byte(req.Instructions), must(json.Marshal(req.Messages)))
		for i := 0; i < min(len(body), len(previous)) && body[i] == previous[i]; i++ {
			repeated++
		}
		previous, total = body, total+len(body)
	}
	share := float64(repeated) / float64(total)
	t.Logf("%.1f%% of bytes repeat, over %d consolidations", 100*share, c.asked)
	if share < 0.9 || c.asked < 5 {
		t.Fail()
	}
}

func TestSmallWindowNeverBlocksASession(t *testing.T) {
	for _, notes := range []pt.Step{pt.Reply(goodNotes), pt.Reply("ok")} {
		a, c := remembering(t, notes, strings.Repeat("- A fact that takes room\n", 600))
		c.window = 3000
		for i := range 80 {
			if i%30 == 29 {
				_, err := a.Session(key).Run(t.Context(), ask(strings.Repeat("paste ", 40_000)))
				is(t, err, nanoagent.ErrContextFull)
			}
			must(a.Session(key).Run(t.Context(), ask(strings.Repeat("word ", 60))))
		}
		contains(t, c.last().Instructions, "A fact that takes room")
	}
}

func TestOverflowByOneCallsArguments(t *testing.T) {
	a, c := remembering(t, pt.Reply(goodNotes), "")
	c.window, c.talk = 6000, pt.New(t, pt.Call("write", struct{ S string }{strings.Repeat("x", 7000)}), pt.Reply("done")).Chat
	a.Tools = nanoagent.NewRegistry(nanoagent.NewTool("write", "", func(context.Context, struct{ S string }) (string, error) { return "written", nil }))
	equal(t, must(a.Session(key).Run(t.Context(), ask("go"))).Text(), "done")
}

func TestCallIDsStayUniqueInTheTranscript(t *testing.T) {
	for _, id := range []string{"", "call_0", "call_0_2_r9", "functions.search_history:0", "call_" + strings.Repeat("x", 80)} {
		a, c := remembering(t, pt.Reply(goodNotes), "- Likes tea")
		a.Limits.MemoryWindow, a.Tools = 4, nanoagent.NewRegistry(echo[none]("f"))
		call := nanoagent.NewToolCall(id, "f", "")
		c.talk = func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			if req.Messages[len(req.Messages)-1].Role == nanoagent.RoleTool {
				return pt.Reply("ok")(ctx, req)
			}
			return &nanoagent.Response{Message: nanoagent.Assistant("", call, call)}, nil
		}
		s := a.Session(key)
		var all []nanoagent.Message
		for turn := range 8 {
			all = slices.Concat(all, ask("go"), must(s.Run(t.Context(), ask("go"))).Messages)
			if turn%3 == 0 {
				is(t, s.Reset(t.Context()), nil)
			}
		}
		equal(t, unstamped(must(s.Messages(t.Context()))), unstamped(all))
		is(t, pt.CheckHistory(append(all, nanoagent.User("more"))), nil)
		call.ID = "never_seen" // signed reasoning may name it
		equal(t, must(s.Run(t.Context(), ask("go"))).Messages[0].ToolCalls()[0].ID, call.ID)
	}
}
