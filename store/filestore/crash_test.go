package filestore_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/tools/recall"
)

const crashTurns = 3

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

type fusedStore struct {
	nanoagent.SessionStore
	*fuse
}

func (s fusedStore) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	lease, err := s.SessionStore.Hold(ctx, key)
	return fusedLease{lease, s.fuse}, err
}

type fusedLease struct {
	nanoagent.Lease
	*fuse
}

func fingerprint(rec nanoagent.Record) string {
	return fmt.Sprintf("%d:%x", rec.Seq, sha256.Sum256(must(json.Marshal(rec))))
}

func (l fusedLease) Append(ctx context.Context, records ...nanoagent.Record) error {
	l.pass()
	check(l.Lease.Append(ctx, records...))
	for _, rec := range records {
		fmt.Println("stored", fingerprint(rec))
		for _, d := range rec.Decisions {
			fmt.Println("decided", d.Note)
		}
		for _, m := range rec.Messages {
			if m.Role == nanoagent.RoleTool && m.ToolName != "remember" && !m.IsError {
				fmt.Println("finished", m.Text())
			}
		}
	}
	l.pass()
	return nil
}

type job struct {
	Name string `json:"name"`
}

// crashModel calls every kind of tool in each turn, and consolidates when asked.
func crashModel(f *fuse) nanoagent.ChatFunc {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		f.pass()
		check(providertest.CheckHistory(req.Messages))
		turn, step := "", 0
		for _, m := range req.Messages {
			switch m.Role {
			case nanoagent.RoleUser:
				turn, step = m.ID, 0
			case nanoagent.RoleAssistant:
				step++
			}
		}
		if turn == "" { // only the loop's own request for notes has no id
			return providertest.Reply(`{"summary":"so far","history":"things were done","remember":["consolidated"]}`)(ctx, req)
		}
		call := func(tool, suffix string) providertest.Step {
			return providertest.Call(tool, job{tool + "/" + turn + suffix})
		}
		return []providertest.Step{
			providertest.Together(call("read", "a"), call("read", "b"), call("plain", "")),
			providertest.Together(call("idempotent", ""), call("refund", "")),
			providertest.Call("remember", `{"fact":"`+turn+`"}`),
			providertest.Reply("done " + turn),
		}[step](ctx, req)
	}
}

func crashTools(f *fuse, memory nanoagent.Memory) *nanoagent.Registry {
	tool := func(name string) *nanoagent.FuncTool[job, string] {
		return nanoagent.NewTool(name, "Does it.", func(ctx context.Context, in job) (string, error) {
			f.pass()
			fmt.Println("effect", in.Name, nanoagent.IdempotencyKey(ctx))
			f.pass()
			return in.Name, nil
		})
	}
	read, idempotent, refund := tool("read"), tool("idempotent"), tool("refund")
	read.ReadOnly, idempotent.Idempotent, refund.NeedsApproval = true, true, func(job) bool { return true }
	return nanoagent.NewRegistry(append(recall.Tools(memory), read, idempotent, refund, tool("plain"))...)
}

// crashChild does what a host does at each start: it resumes, and gets its messages again.
func crashChild(ctx context.Context, dir string, args []string) {
	f := &fuse{delay: time.Duration(must(strconv.Atoi(args[1]))) * time.Microsecond}
	f.left.Store(int64(must(strconv.Atoi(args[0]))))
	memory := must(filestore.OpenMemory(filepath.Join(dir, "memory")))
	agent := &nanoagent.Agent{
		Provider: crashModel(f), Tools: crashTools(f, memory), Limits: nanoagent.Limits{MemoryWindow: 8},
		Store: fusedStore{must(filestore.OpenSessions(dir)), f}, Memory: memory,
	}
	session := agent.Session(key)
	if _, err := session.Resume(ctx); !errors.Is(err, nanoagent.ErrNoTurn) && !errors.Is(err, nanoagent.ErrPaused) {
		check(err)
	}
	for i := range crashTurns {
		msg := nanoagent.User("go on")
		msg.ID = fmt.Sprint("turn", i)
		res, err := session.Run(ctx, []nanoagent.Message{msg})
		if errors.Is(err, nanoagent.ErrPaused) {
			fmt.Println("approving", "refund/"+msg.ID)
			res, err = session.Resume(ctx, nanoagent.Decision{ID: res.Pending[0].ID, Approve: true, Note: "refund/" + msg.ID})
		}
		if check(err); res.Text() != "done "+msg.ID {
			panic(res.Text())
		}
	}
}

func TestKilledAt200Points(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(4, 200))
	var kills, unknown, rerun int
	for kills < 200 {
		dir, journal := t.TempDir(), ""
		for {
			point, delay := 1+random.IntN(40), random.IntN(2)*random.IntN(1000)
			cmd, stderr := child(t, "crash", dir, point, delay), new(bytes.Buffer)
			cmd.Stderr = stderr
			out, err := cmd.Output()
			if journal += string(out); stderr.Len() > 0 {
				t.Fatalf("after %d kills the child failed: %s\n%s", kills, stderr, journal)
			}
			if err == nil {
				break
			}
			kills++
		}
		u, r := checkSurvivor(t, dir, journal)
		unknown, rerun = unknown+u, rerun+r
	}
	if t.Logf("%d kills, %d unknown outcomes, %d safe calls run again", kills, unknown, rerun); unknown == 0 || rerun == 0 {
		t.Error("no kill fell between an effect and its record")
	}
}

// checkSurvivor compares what the children said they did with what the files hold.
func checkSurvivor(t *testing.T, dir, journal string) (unknown, rerun int) {
	store := must(filestore.OpenSessions(dir))
	kept, checkpoints := map[string]bool{}, 0
	for rec, err := range store.Records(t.Context(), key, 0) {
		check(err)
		if kept[fingerprint(rec)] = true; rec.Checkpoint != nil {
			checkpoints++
		}
	}
	effects := checkJournal(t, journal, kept)

	msgs := must((&nanoagent.Agent{Store: store}).Session(key).Messages(t.Context()))
	if err := providertest.CheckHistory(msgs); err != nil || len(msgs) != crashTurns*11 {
		t.Fatalf("the history has %d messages: %v\n%s", len(msgs), err, strings.Join(providertest.Transcript(msgs), "\n"))
	}
	for _, m := range msgs {
		switch unsafe := m.ToolName == "plain" || m.ToolName == "refund"; {
		case m.Role != nanoagent.RoleTool || m.ToolName == "remember" && !m.IsError:
		case m.IsError && unsafe && strings.Contains(m.Text(), "unknown"):
			unknown++
		case m.IsError || len(effects[m.Text()]) == 0:
			t.Errorf("%s reports %q, having run %d times", m.ToolName, m.Text(), len(effects[m.Text()]))
		default:
			rerun += len(effects[m.Text()]) - 1
		}
	}
	facts := strings.Fields(strings.ReplaceAll(must(must(filestore.OpenMemory(filepath.Join(dir, "memory"))).Facts(t.Context(), key.Owner)), "-", ""))
	slices.Sort(facts)
	equal(t, []string{"consolidated", "turn0", "turn1", "turn2"}, facts)
	if checkpoints == 0 {
		t.Error("nothing was consolidated")
	}
	return unknown, rerun
}

// checkJournal returns the idempotency keys of each job's runs.
func checkJournal(t *testing.T, journal string, kept map[string]bool) map[string][]string {
	effects, seen := map[string][]string{}, map[string]bool{}
	for line := range strings.Lines(journal) {
		words := strings.Fields(line)
		what, name := words[0], words[1]
		tool, _, _ := strings.Cut(name, "/")
		switch earlier := effects[name]; {
		case what == "stored" && !kept[name]:
			t.Errorf("the acknowledged record %s is lost", name)
		case what == "approving" && seen["decided "+name]:
			t.Errorf("%s needed approval again", name)
		case what != "effect":
		case seen["finished "+name]:
			t.Errorf("%s ran again after its result was stored", name)
		case tool == "refund" && !seen["approving "+name]:
			t.Errorf("%s ran without approval", name)
		case len(earlier) > 0 && (tool == "plain" || tool == "refund"):
			t.Errorf("%s ran twice", name)
		case len(earlier) > 0 && earlier[0] != words[2]:
			t.Errorf("%s ran again with another idempotency key", name)
		default:
			effects[name] = append(earlier, words[2])
		}
		seen[what+" "+name] = true
	}
	return effects
}
