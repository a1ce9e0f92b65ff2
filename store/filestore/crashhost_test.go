package filestore_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/tools/recall"
)

// This file is the program that TestKilledAt200Points kills.

// A fuse kills its process at the nth point passed, or so long after it, which
// puts the kill inside a write, a sync or a rename.
type fuse struct {
	left  atomic.Int64
	delay time.Duration
}

func (f *fuse) pass() {
	if f.left.Add(-1) != 0 {
		return
	}
	kill := func() {
		_ = must(os.FindProcess(os.Getpid())).Kill()
		time.Sleep(time.Hour)
	}
	if f.delay == 0 {
		kill()
	}
	time.AfterFunc(f.delay, kill)
}

// A journal stands for the world outside, which no kill undoes. Each line is an event, the
// name of what it concerns, and perhaps an id. A child is given those of the children before it.
type journal struct {
	mu    sync.Mutex
	lines [][]string
}

func parseJournal(text string) *journal {
	j := &journal{}
	for line := range strings.Lines(text) {
		j.lines = append(j.lines, strings.Fields(line))
	}
	return j
}

func (j *journal) add(words ...string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Println(strings.Join(words, " "))
	j.lines = append(j.lines, words)
}

func (j *journal) events(event string) [][]string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.lines), func(words []string) bool { return words[0] != event })
}

func (j *journal) has(event, name string) bool {
	return slices.ContainsFunc(j.events(event), func(words []string) bool { return words[1] == name })
}

type crashHost struct {
	fuse
	*journal
	session   *nanoagent.Session
	cancel    context.CancelFunc // of the running turn
	delivered map[string]bool    // by this process; the next delivers them all again
	repeats   bool               // it sends again the messages that have been answered
}

type fusedStore struct {
	nanoagent.SessionStore
	host *crashHost
}

func (s fusedStore) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	lease, err := s.SessionStore.Hold(ctx, key)
	return fusedLease{lease, s.host}, err
}

type fusedLease struct {
	nanoagent.Lease
	host *crashHost
}

func fingerprint(rec nanoagent.Record) string {
	return fmt.Sprintf("%d:%x", rec.Seq, sha256.Sum256(must(json.Marshal(rec))))
}

func (l fusedLease) Append(ctx context.Context, records ...nanoagent.Record) error {
	l.host.pass()
	check(l.Lease.Append(ctx, records...))
	for _, rec := range records {
		l.host.add("stored", fingerprint(rec))
		for inner := &rec; inner != nil; inner = inner.Sub {
			for _, d := range inner.Decisions {
				l.host.add("decided", d.Note)
			}
			for _, m := range inner.Messages {
				if m.Role == nanoagent.RoleTool && strings.HasPrefix(m.Text(), m.ToolName+"/") {
					l.host.add("finished", m.Text())
				}
			}
		}
	}
	l.host.pass()
	return nil
}

// A job is a call's arguments. Its name is that of the tool, a slash, and a word that makes it unique.
type job struct {
	Name string `json:"name"`
}

func callJobs(names ...string) providertest.Step {
	var calls []providertest.Step
	for _, name := range names {
		tool, _, _ := strings.Cut(name, "/")
		calls = append(calls, providertest.Call(tool, job{name}))
	}
	return providertest.Together(calls...)
}

// crashTurns has the steps of each turn, by its id, before the answer.
var crashTurns = map[string][]providertest.Step{
	"calls": {
		callJobs("read/a", "read/b", "plain/a"),
		callJobs("idempotent/a", "refund/a"),
		providertest.Call("remember", `{"fact":"remembered"}`),
	},
	"waits":    {callJobs("webhook/a", "export/a", "webhook/b")},
	"steered":  {callJobs("read/steer"), callJobs("plain/steered")},
	"subagent": {providertest.Together(providertest.Call("clerk", nanoagent.Task{Task: "Do it."}), callJobs("plain/later"))},
	"clerk":    {callJobs("idempotent/clerk", "refund/clerk"), callJobs("webhook/clerk", "export/clerk")},
	"handoff":  {providertest.Call("specialist", "{}"), callJobs("refund/specialist")},
	"handback": {providertest.Call("first", "{}")},
	"cancel":   {callJobs("idempotent/cancel", "plain/cancel", "plain/uncancelled")},
	"rewound":  {callJobs("plain/rewound")},
	"edited":   {},
}

// pdf returns a file, too large to stay in its record, that can be told from the others.
func pdf(name string) nanoagent.Part {
	return nanoagent.File([]byte("%PDF-1.7\n" + strings.Repeat(name+"\n", 1000)))
}

// model plays crashTurns, consolidates when asked, and fails on a request that is not as it should be.
func (h *crashHost) model(agent string) nanoagent.ChatFunc {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		h.pass()
		check(providertest.CheckHistory(req.Messages))
		turn, step, said := "", 0, ""
		for _, m := range req.Messages {
			switch {
			case m.Role == nanoagent.RoleAssistant:
				step++
			case m.Role == nanoagent.RoleUser && m.ID == "steer":
				said += m.Text()
			case m.Role == nanoagent.RoleUser:
				turn, step, said = m.ID, 0, m.Text()
			}
			for _, p := range m.Parts {
				if p.Kind == nanoagent.PartFile && (p.Blob != "" || !bytes.HasPrefix(p.Data, []byte("%PDF"))) {
					panic("a request has a file without its bytes")
				}
			}
		}
		switch {
		case agent == "clerk":
			turn = agent
		case turn == "": // only the loop's own request for notes has no id
			return providertest.Reply(`{"summary":"so far","history":"things were done","remember":["consolidated"]}`)(ctx, req)
		case turn == "steered" && step > 0 && strings.Count(said, steering) != 1:
			panic("the model is not steered once: " + said)
		case turn == "edited" && strings.Count(said, "plain/rewound\"}") != 1:
			panic("the model is not told once of the rewound effect: " + said)
		}
		if steps := crashTurns[turn]; step < len(steps) {
			return steps[step](ctx, req)
		}
		return providertest.Reply(agent+" did "+turn)(ctx, req)
	}
}

func (h *crashHost) work(ctx context.Context, in job) (string, error) {
	h.pass()
	h.add("effect", in.Name, nanoagent.IdempotencyKey(ctx))
	defer h.pass()
	switch tool, word, _ := strings.Cut(in.Name, "/"); {
	case tool == "webhook" || tool == "export":
		h.add("handed", in.Name, nanoagent.PendingID(ctx))
		return "", nanoagent.Defer(nanoagent.Wait{Background: tool == "export"})
	case word == "cancel" && !h.has("cancelled", in.Name):
		h.add("cancelled", in.Name)
		h.cancel()
		return "", ctx.Err()
	}
	return in.Name, nil
}

func (h *crashHost) agent(dir string) *nanoagent.Agent {
	tool := func(name string) *nanoagent.FuncTool[job, string] { return nanoagent.NewTool(name, "Does it.", h.work) }
	read, idempotent, refund, export := tool("read"), tool("idempotent"), tool("refund"), tool("export")
	read.ReadOnly, idempotent.Idempotent, export.Idempotent, refund.NeedsApproval = true, true, true, func(job) bool { return true }
	tools := []nanoagent.Tool{read, idempotent, refund, export, tool("plain"), tool("webhook")}

	memory := must(filestore.OpenMemory(filepath.Join(dir, "memory")))
	first := &nanoagent.Agent{
		Provider: h.model("first"), Limits: nanoagent.Limits{MemoryWindow: 12},
		Store: fusedStore{must(filestore.OpenSessions(dir)), h}, Memory: memory,
	}
	clerk := &nanoagent.Agent{Provider: h.model("clerk"), Tools: nanoagent.NewRegistry(tools...)}
	specialist := &nanoagent.Agent{Provider: h.model("specialist"), Tools: nanoagent.NewRegistry(refund, first.AsHandoff("first", "Hands back."))}
	tools = append(tools, clerk.AsTool("clerk", "Does a task."), specialist.AsHandoff("specialist", "Takes over."))
	first.Tools = nanoagent.NewRegistry(append(tools, recall.Tools(memory)...)...)
	return first
}

const steering = "Also this."

func input(id, text string, files ...nanoagent.Part) []nanoagent.Message {
	m := nanoagent.User(text)
	m.ID, m.Parts = id, append(m.Parts, files...)
	return []nanoagent.Message{m}
}

// inbox holds a message from the moment that a certain tool has run.
func (h *crashHost) inbox(context.Context) [][]nanoagent.Message {
	if !h.has("effect", "read/steer") {
		return nil
	}
	return [][]nanoagent.Message{input("steer", steering)}
}

// try runs part of a turn, which may pause or be cancelled.
func (h *crashHost) try(ctx context.Context, turn func(context.Context) (*nanoagent.Result, error)) {
	ctx, h.cancel = context.WithCancel(ctx)
	defer h.cancel()
	if _, err := turn(ctx); !errors.Is(err, nanoagent.ErrPaused) && !errors.Is(err, context.Canceled) {
		check(err)
	}
}

func (h *crashHost) resume(ctx context.Context, decisions ...nanoagent.Decision) {
	h.try(ctx, func(ctx context.Context) (*nanoagent.Result, error) {
		res, err := h.session.Resume(ctx, decisions...)
		if errors.Is(err, nanoagent.ErrUnknownDecision) && decisions[0].Result != nil {
			return nil, nil // it should have been taken before, and the test checks that it was
		}
		return res, err
	})
}

func resultOf(name string) string { return "The result of " + name + " has come." }

// deliver sends a result for each id that a tool has handed out, as a webhook does: at least once.
func (h *crashHost) deliver(ctx context.Context) (some bool) {
	for _, words := range h.events("handed") {
		name, id := words[1], words[2]
		if h.delivered[id] {
			continue
		}
		if h.delivered[id], some = true, true; slices.Contains(must(h.session.Status(ctx)).Expected, id) {
			h.add("unawaited", name)
		}
		out := &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text(resultOf(name)), pdf(name)}}
		h.resume(ctx, nanoagent.Decision{ID: id, Result: out, Note: name})
	}
	return some
}

// settle approves, delivers and resumes until the session has nothing left to do.
func (h *crashHost) settle(ctx context.Context) {
	for range 50 {
		status := must(h.session.Status(ctx))
		switch i := slices.IndexFunc(status.Pending, func(p nanoagent.Pending) bool { return p.Kind == nanoagent.PendingApproval }); {
		case i >= 0:
			var in job
			check(json.Unmarshal(status.Pending[i].Call.Args, &in))
			h.add("approving", in.Name)
			h.resume(ctx, nanoagent.Decision{ID: status.Pending[i].ID, Approve: true, Note: in.Name})
		case h.deliver(ctx):
		case status.Open || status.Ready:
			h.resume(ctx)
		default:
			return
		}
	}
	panic(fmt.Sprintf("the session does not come to rest: %+v", must(h.session.Status(ctx))))
}

// send runs a turn to its end, and checks the answer that a repeat of its message gets.
func (h *crashHost) send(ctx context.Context, id, answer string, files ...nanoagent.Part) {
	if h.has("answered", id) && !h.repeats {
		return
	}
	msgs := input(id, "Go on.", files...)
	h.try(ctx, func(ctx context.Context) (*nanoagent.Result, error) { return h.session.Run(ctx, msgs) })
	h.settle(ctx)
	if got := must(h.session.Run(ctx, msgs)).Text(); got != answer {
		panic(fmt.Sprintf("the answer to %s is %q", id, got))
	}
	h.add("answered", id)
}

// crashChild does what a host does at each start: it resumes, and gets its messages and results again.
func crashChild(ctx context.Context, dir string, args []string) {
	h := &crashHost{journal: parseJournal(string(must(io.ReadAll(os.Stdin)))), delivered: map[string]bool{}}
	point, delay, habit := must(strconv.Atoi(args[0])), must(strconv.Atoi(args[1])), must(strconv.Atoi(args[2]))
	h.left.Store(int64(point))
	h.delay, h.repeats = time.Duration(delay)*time.Microsecond, habit < 2
	h.session = h.agent(dir).Session(key).WithInbox(h.inbox)
	if habit%2 == 0 && must(h.session.Status(ctx)).Open { // so that a result may come after its call was given up
		h.resume(ctx)
	}
	h.settle(ctx)

	h.send(ctx, "calls", "first did calls", pdf("calls"))
	h.send(ctx, "waits", "first did waits")
	h.send(ctx, "steered", "first did steered")
	h.send(ctx, "steer", "first did steered")
	h.send(ctx, "subagent", "first did subagent")
	h.send(ctx, "handoff", "specialist did handoff")
	h.send(ctx, "handback", "first did handback")
	h.send(ctx, "cancel", "first did cancel")
	if !h.has("answered", "rewound") {
		h.send(ctx, "rewound", "first did rewound", pdf("rewound"))
	}
	if err := h.session.Rewind(ctx, "rewound"); !errors.Is(err, nanoagent.ErrNoTurn) {
		check(err)
	}
	h.send(ctx, "edited", "first did edited", pdf("rewound"))
}
