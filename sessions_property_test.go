package nanoagent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

// A world is a host, a model and tools that do random things to one session, with crashes and cancels.
type world struct {
	t      *testing.T
	cancel context.CancelFunc

	mu       sync.Mutex
	rand     *rand.Rand
	serial   int
	calm     bool           // nothing fails or calls tools any more
	keys     map[int]string // of each call that has run
	approved map[int]bool
	handed   []string // the ids that tools have handed out
	inbox    [][]nanoagent.Message
}

func (w *world) intN(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.rand.IntN(n)
}

func (w *world) model(tools ...string) nanoagent.ChatFunc {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if err := pt.CheckHistory(req.Messages); err != nil {
			w.t.Errorf("%v\n%s", err, promptOf(req))
		}
		switch n := w.intN(10); {
		case req.Consolidation:
			return pt.Reply(`{"summary":"so far"}`)(ctx, req)
		case w.calm || n < 4:
			return pt.Reply("all done")(ctx, req)
		case n == 4:
			return pt.Together(pt.Reply("half "), func(ctx context.Context, _ *nanoagent.Request) (*nanoagent.Response, error) {
				w.cancel()
				return nil, context.Canceled
			})(ctx, req)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		var steps []pt.Step
		for range 1 + w.rand.IntN(3) {
			w.serial++
			switch name := tools[w.rand.IntN(len(tools))]; name {
			case "sub", "readsub":
				steps = append(steps, pt.Call(name, nanoagent.Task{Task: "dig"}))
			case "away", "back":
				steps = append(steps, pt.Call(name, ``))
			default:
				steps = append(steps, pt.Call(name, number{w.serial}))
			}
		}
		return pt.Together(steps...)(ctx, req)
	}
}

func (w *world) tool(name string) nanoagent.Tool {
	rerunnable := name == "read" || name == "idempotent"
	tool := nanoagent.NewTool(name, "", func(ctx context.Context, in number) (string, error) {
		id := ""
		if name == "hook" || name == "job" {
			id = nanoagent.PendingID(ctx)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if earlier, ran := w.keys[in.N]; ran && (!rerunnable || earlier != nanoagent.IdempotencyKey(ctx)) {
			w.t.Errorf("%s %d ran again, with the keys %s and %s", name, in.N, earlier, nanoagent.IdempotencyKey(ctx))
		}
		if w.keys[in.N] = nanoagent.IdempotencyKey(ctx); name == "pay" && !w.approved[in.N] {
			w.t.Errorf("pay %d ran without approval", in.N)
		}
		if id != "" {
			w.handed = append(w.handed, id)
			return "", nanoagent.Defer(nanoagent.Wait{Background: name == "job"})
		}
		if !w.calm && w.rand.IntN(8) == 0 {
			w.cancel()
		}
		return fmt.Sprint("did ", in.N), ctx.Err()
	})
	tool.ReadOnly, tool.Idempotent = name == "read", rerunnable
	tool.NeedsApproval = func(number) bool { return name == "pay" }
	return tool
}

func (w *world) agent() *nanoagent.Agent {
	names := []string{"read", "idempotent", "write", "pay", "hook", "job"}
	build := func(more ...string) *nanoagent.Agent {
		a := newAgent(w.model(append(more, names...)...))
		for _, name := range names {
			is(w.t, a.Tools.Register(w.tool(name)), nil)
		}
		a.Limits.MemoryWindow, a.Limits.Iterations = 12, 6
		return a
	}
	first, specialist, child := build("sub", "readsub", "readsub", "away"), build("sub", "back"), build()
	parallel := child.AsTool("readsub", "")
	parallel.ReadOnly = true
	is(w.t, first.Tools.Register(child.AsTool("sub", ""), parallel, specialist.AsHandoff("away", "")), nil)
	is(w.t, specialist.Tools.Register(child.AsTool("sub", ""), first.AsHandoff("back", "")), nil)
	return first
}

// decision settles p. An approval may be an edit, to a number that the model never wrote.
func (w *world) decision(p nanoagent.Pending) nanoagent.Decision {
	if p.Kind != nanoagent.PendingApproval {
		return resultFor(p.ID, "result of "+p.ID)
	}
	var in number
	is(w.t, json.Unmarshal(p.Call.Args, &in), nil)
	d := nanoagent.Decision{ID: p.ID, Approve: w.intN(4) > 0}
	if w.intN(3) == 0 {
		in.N = -in.N
		d.Args = must(json.Marshal(in))
	}
	w.approved[in.N] = w.approved[in.N] || d.Approve
	return d
}

func TestSessionsSurviveAnything(t *testing.T) {
	for seed := range uint64(250) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &world{t: t, rand: rand.New(rand.NewPCG(seed, 14)), keys: map[int]string{}, approved: map[int]bool{}}
			a := w.agent()
			sound := a.Session(key)
			for round := range 14 {
				w.act(a, round)
				if t.Failed() {
					t.Fatalf("round %d:\n%s", round, transcriptOf(t, sound))
				}
			}
			w.settle(sound)
			all := must(sound.Messages(t.Context()))
			is(t, pt.CheckHistory(mergeNeighbours(all)), nil)
			text := transcriptOf(t, sound)
			for _, msgs := range w.inbox {
				equal(t, strings.Count(text, msgs[0].Text()), 1)
			}
			for _, id := range w.handed {
				if n := strings.Count(text, "result of "+id); n > 1 {
					t.Errorf("a result is told %d times:\n%s", n, text)
				}
			}
			equal(t, must(sound.Status(t.Context())).Background, nil)
		})
	}
}

// act does one thing to the session, perhaps in a process that dies.
func (w *world) act(a *nanoagent.Agent, round int) {
	t := w.t
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w.cancel = cancel
	host := *a
	if w.intN(3) == 0 {
		host.Store = &dyingStore{a.Store, w.intN(12)}
	}
	s := host.Session(key).WithInbox(func(context.Context) [][]nanoagent.Message { return w.inbox })
	status := must(s.Status(ctx))
	waits := append(status.Pending, status.Background...)
	for _, id := range status.Expected {
		waits = append(waits, nanoagent.Pending{ID: id})
	}
	var res *nanoagent.Result
	var err error
	switch n := w.intN(12); {
	case n < 6 && len(waits) > 0:
		_, res, err = collect(s.ResumeStream(ctx, w.decision(waits[w.intN(len(waits))])))
	case n < 7 && (status.Open || status.Ready):
		res, err = s.Resume(ctx)
	case n == 7:
		err = s.Stop(ctx)
	case n == 8 && status.TurnID != "":
		err, w.inbox = s.Rewind(ctx, status.TurnID), nil
	case n == 9:
		w.inbox = append(w.inbox, withID(fmt.Sprint("s", round), fmt.Sprint("steer ", round, ".")))
	default:
		if res, err = s.Run(ctx, withID(fmt.Sprint("t", round), "go")); errors.Is(err, context.Canceled) && !errors.Is(err, nanoagent.ErrPaused) {
			is(t, pt.CheckHistory(mergeNeighbours(append(ask("go"), res.Messages...))), nil)
		}
	}
	if errors.Is(err, nanoagent.ErrPaused) {
		equal(t, must(s.Status(t.Context())).Pending, res.Pending)
		equal(t, len(res.Pending) > 0, true)
	}
	for _, expected := range []error{nil, errCrash, context.Canceled, nanoagent.ErrPaused, nanoagent.ErrIterationLimit, nanoagent.ErrNoProgress, nanoagent.ErrStopped} {
		if errors.Is(err, expected) {
			return
		}
	}
	t.Error(err)
}

// settle answers every wait and delivers every queued message, as a host does in the end.
func (w *world) settle(s *nanoagent.Session) {
	w.calm, w.cancel = true, func() {}
	for range 200 {
		status := must(s.Status(w.t.Context()))
		if waits := append(status.Pending, status.Background...); len(waits) > 0 {
			_, _ = s.Resume(w.t.Context(), w.decision(waits[0]))
		} else if status.Open || status.Ready {
			_, _ = s.Resume(w.t.Context())
		} else {
			for _, msgs := range w.inbox {
				_, _ = s.Run(w.t.Context(), msgs)
			}
			return
		}
	}
	w.t.Fatal("the session never comes to rest")
}

// mergeNeighbours makes a transcript a history that a vendor takes: unanswered turns leave user messages in a row.
func mergeNeighbours(msgs []nanoagent.Message) (out []nanoagent.Message) {
	for _, m := range append(msgs, nanoagent.User("more")) {
		if last := len(out) - 1; last < 0 || m.Role == nanoagent.RoleTool || m.Role != out[last].Role {
			out = append(out, m)
		}
	}
	return out
}
