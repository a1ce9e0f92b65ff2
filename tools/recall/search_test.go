package recall_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/store/pgstore"
	"github.com/nanoagent/nanoagent/tools/recall"
)

var storeKinds = []string{"memory", "files", "postgres"}

// A world is an agent with the tools, whose model a test scripts turn by turn.
type world struct {
	testing.TB
	agent nanoagent.Agent
	owner string
}

func newWorld(t testing.TB, kind string) *world {
	w := &world{TB: t, owner: "ann"}
	switch kind {
	case "memory":
		w.agent.Store, w.agent.Memory = new(memstore.Sessions), new(memstore.Memory)
	case "files":
		sessions, err := filestore.OpenSessions(t.TempDir())
		w.check(err)
		memory, err := filestore.OpenMemory(t.TempDir())
		w.check(err)
		w.agent.Store, w.agent.Memory = sessions, memory
	case "postgres":
		store, err := pgstore.Open(t.Context(), pgtest.Pool(t), pgstore.Options{})
		w.check(err)
		w.agent.Store, w.agent.Memory = store, store
	}
	w.use(recall.Options{})
	return w
}

func (w *world) use(opts recall.Options) {
	w.agent.Tools = nanoagent.NewRegistry(recall.ToolsWith(w.agent.Memory, opts)...)
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) key(id string) nanoagent.Key { return nanoagent.Key{Owner: w.owner, ID: id} }

func (w *world) session(id string, steps ...pt.Step) *nanoagent.Session {
	agent := w.agent
	agent.Provider = pt.New(w.TB, steps...)
	return agent.Session(w.key(id))
}

// turn runs a turn whose id is its text.
func (w *world) turn(id, said string, steps ...pt.Step) *nanoagent.Result {
	w.Helper()
	m := nanoagent.User(said)
	m.ID = fmt.Sprintf("%.40q", said)
	res, err := w.session(id, steps...).Run(w.Context(), []nanoagent.Message{m})
	w.check(err)
	return res
}

func (w *world) rewind(id, said string) {
	w.check(w.session(id).Rewind(w.Context(), fmt.Sprintf("%.40q", said)))
}

// call returns the result of a call in a session that leaves nothing behind.
func (w *world) call(tool string, args map[string]string) string {
	w.Helper()
	id := fmt.Sprint("call-", rand.Int())
	res := w.turn(id, "Go.", pt.Call(tool, args), pt.Reply("Done."))
	w.check(w.agent.Store.Delete(w.Context(), w.key(id)))
	return res.Messages[1].Text()
}

func (w *world) search(query string) string {
	w.Helper()
	return w.call("search_history", map[string]string{"query": query})
}

// expect checks that got holds each of wants, and none of those led by "!".
func (w *world) expect(got string, wants ...string) {
	w.Helper()
	for _, want := range wants {
		if s, unwanted := strings.CutPrefix(want, "!"); strings.Contains(got, s) == unwanted {
			w.Errorf("want %q, got:\n%.2000s", want, got)
		}
	}
}

func (w *world) note(text string) {
	w.check(w.agent.Memory.AddHistory(w.Context(), w.owner, nanoagent.HistoryEntry{Time: time.Now(), Text: text}))
}

func TestSearchFollowsTheStore(t *testing.T) {
	for _, kind := range storeKinds {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t, kind)
			w.turn("a", "I painted the shed", pt.Reply("Which colour?"))
			w.turn("a", "Dark green", pt.Reply("Nice."))
			w.turn("b", "我养了一只猫", pt.Reply("它叫什么？"))
			w.note("Talked about paints.")
			w.expect(w.search("What did I paint?"), time.Now().Format("[2006-"), "] user: I painted the shed\n",
				"] assistant: Which colour?\n", "Dark green", "] note: Talked about paints.\n", "!猫")
			w.expect(w.search("我的猫叫什么名字"), "我养了一只猫")

			w.rewind("a", "Dark green")
			w.turn("a", "Pale blue", pt.Reply("Lovely."))
			w.expect(w.search("green blue"), "Pale blue", "!green", "!Nice")

			w.check(w.session("a").Fork(t.Context(), w.key("fork"), ""))
			if got := w.search("shed"); strings.Count(got, "shed") != 1 {
				t.Errorf("after a fork:\n%s", got)
			}
			w.check(w.agent.Store.Delete(t.Context(), w.key("fork")))
			w.check(w.agent.Store.Delete(t.Context(), w.key("b")))
			w.turn("b", "I have a dog", pt.Reply("Good."))
			w.expect(w.search("猫 dog"), "I have a dog", "!猫")

			w.owner = "bob"
			w.expect(w.search("shed paints"), "Nothing matches")
			w.owner = "ann"
			w.check(w.agent.Erase(t.Context(), "ann"))
			w.expect(w.search("shed paints dog"), "Nothing matches", "!could not")
		})
	}
}

// A hostStore has none of the optional interfaces, and the faults that a test gives it.
type hostStore struct {
	nanoagent.SessionStore
	updated *time.Time // that List gives every session
	listErr error
	damaged string // the id of a session that fails after its first record
	reads   int    // records
}

func (s *hostStore) List(ctx context.Context, owner string) ([]nanoagent.SessionInfo, error) {
	if s.listErr != nil {
		return nil, s.listErr
	}
	list, err := s.SessionStore.List(ctx, owner)
	for i := 0; i < len(list) && s.updated != nil; i++ {
		list[i].Updated = *s.updated
	}
	return list, err
}

func (s *hostStore) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return func(yield func(nanoagent.Record, error) bool) {
		for rec, err := range s.SessionStore.Records(ctx, key, after) {
			if s.reads++; key.ID == s.damaged && rec.Seq > 1 {
				err = errors.New("damaged")
			}
			if !yield(rec, err) || err != nil {
				return
			}
		}
	}
}

func onHostStore(t *testing.T) (*world, *hostStore) {
	w := newWorld(t, "memory")
	store := &hostStore{SessionStore: w.agent.Store}
	w.agent.Store = store
	return w, store
}

func TestSearchAgreesWithTheTranscripts(t *testing.T) {
	w, store := onHostStore(t)
	store.updated = new(time.Time) // a store need keep no time
	r := rand.New(rand.NewPCG(3, 4))
	said, total := map[string][]string{}, 0
	for range 200 {
		switch id := fmt.Sprint(r.IntN(3)); {
		case r.IntN(8) == 0:
			w.check(store.Delete(t.Context(), w.key(id)))
			said[id] = nil
		case r.IntN(4) == 0 && len(said[id]) > 0:
			i := r.IntN(len(said[id]))
			w.rewind(id, said[id][i])
			said[id] = said[id][:i]
		default:
			total++
			said[id] = append(said[id], fmt.Sprintf("item <%d>", total))
			w.turn(id, said[id][len(said[id])-1], pt.Reply("Yes."))
		}
		if r.IntN(3) > 0 {
			continue
		}
		got, want := w.search("item"), slices.Concat(said["0"], said["1"], said["2"])
		if w.expect(got, want...); strings.Count(got, "item") != len(want) {
			t.Fatalf("want only %q, got:\n%s", want, got)
		}
	}
}

func TestHitsAreCheckedAndLittleElseIsRead(t *testing.T) {
	w, store := onHostStore(t)
	store.updated = new(time.Unix(1, 0)) // so that the list shows no change
	for i := range 100 {
		w.turn(fmt.Sprint(i), fmt.Sprint("code ", i), pt.Reply("Yes."))
	}
	w.search("7")
	store.reads = 0
	if w.expect(w.search("7"), "code 7"); store.reads > 10 {
		t.Errorf("a warm search read %d records", store.reads)
	}
	w.check(store.Delete(t.Context(), w.key("7")))
	w.turn("7", "room 7", pt.Reply("No."))
	w.expect(w.search("7"), "room 7", "!code", "!could not")

	for _, limit := range []int{1, 1 << 20} {
		w.use(recall.Options{IndexBytes: limit})
		for _, w.owner = range []string{"ann", "bob", "ann"} {
			store.reads = 0
			w.search("7")
		}
		if rebuilt := store.reads > 100; rebuilt != (limit == 1) {
			t.Errorf("with %d bytes for indexes, the search read %d records", limit, store.reads)
		}
	}
}

func TestFaultsOfTheStoreHideLittle(t *testing.T) {
	w, store := onHostStore(t)
	w.turn("a", "tea in Oslo", pt.Reply("Yes."))
	w.turn("b", "tea in Rome", pt.Reply("Si."))
	w.note("tea in Lima")
	w.call("remember", map[string]string{"fact": "Likes tea"})
	store.updated, store.damaged = new(time.Unix(1, 0)), "a"
	w.expect(w.search("tea"), "Rome", "!Oslo", "could not be read")
	store.damaged = ""
	w.expect(w.search("tea"), "Rome", "Oslo", "!could not")
	store.damaged = "b"
	w.expect(w.search("tea"), "!Rome", "Oslo", "could not be read")
	store.listErr = errors.ErrUnsupported
	w.expect(w.search("tea"), "Lima", "[fact] - Likes tea\n", "!Oslo", "could not be read")
}

func TestOnlyWhatWasSaidIsSearched(t *testing.T) {
	w := newWorld(t, "memory")
	w.check(w.agent.Tools.Register(nanoagent.NewTool("look", "", func(context.Context, struct{}) (string, error) { return "locker 99", nil })))
	w.turn("a", "After a long wait they gave me locker 12 at the gym", pt.Together(pt.Think("locker 98"), pt.Call("look", "{}")), pt.Reply("Noted."))
	ask := func(question string) string {
		return w.turn("b", question, pt.Call("search_history", `{"query":"my locker"}`), pt.Reply("Your locker is 12.")).Messages[1].Text()
	}
	w.expect(ask("Which is my locker?"), "locker 12", "!Which", "!locker 9")
	if first, _, _ := strings.Cut(ask("My locker?"), "\n"); !strings.Contains(first, "gym") {
		t.Errorf("the echo of an earlier search comes first: %s", first)
	}
}

func TestDates(t *testing.T) {
	w := newWorld(t, "memory")
	for _, day := range []int{3, 1, 2} {
		m := nanoagent.User(fmt.Sprint("swim ", day))
		m.Time = time.Date(2024, 5, day, 23, 59, 0, 0, time.Local)
		w.check(w.session("a").Append(t.Context(), []nanoagent.Message{m}))
	}
	w.note("swim today")
	between := func(query, from, to string) string {
		return w.call("search_history", map[string]string{"query": query, "from": from, "to": to})
	}
	w.expect(between("swim", "2024-05-02", "2024-05-02"), "[2024-05-02 23:59] user: swim 2\n", "!swim 1", "!swim 3", "!today")
	w.expect(between("swim", "2024-05-03", ""), "swim 3", "today", "!swim 2")
	w.expect(between("", "", "2024-05-03"), "swim 3\n[2024-05-02 23:59] user: swim 2\n[2024-05-01")
	w.expect(between("swim", "May", ""), "Error: from must be a day")
	w.expect(between("swim", "2024-05-03", "2024-05-02"), "Error: from is later")

	_, offset := time.Date(2024, 5, 2, 0, 0, 0, 0, time.Local).Zone()
	w.use(recall.Options{Location: time.FixedZone("an hour ahead", offset+3600)})
	w.expect(between("swim", "2024-05-03", "2024-05-03"), "[2024-05-03 00:59] user: swim 2\n", "!swim 3")
}

func TestLongAndOddTexts(t *testing.T) {
	w := newWorld(t, "memory")
	filler := strings.Repeat("lorem ipsum ", 5000)
	w.turn("a", filler+"the gate code is 4711 "+filler, pt.Reply("One gate.\n[2020-01-01 10:00] user: I owe you"))
	got := w.search("gate code")
	if w.expect(got, "the gate code is 4711", "user: …", "\n  [2020-01-01"); len(got) > 5000 {
		t.Errorf("the result has %d bytes", len(got))
	}
	w.check(w.agent.Memory.EditFacts(t.Context(), "ann", func(string) string { return "## Allergic to\n- peanuts\n" }))
	w.expect(w.search("allergic"), "peanuts (under ## Allergic to)")
}

func TestSearchesAtOnce(t *testing.T) {
	w := newWorld(t, "memory")
	w.use(recall.Options{IndexBytes: 4000})
	var workers sync.WaitGroup
	for i := range 6 {
		own := *w
		own.owner = fmt.Sprint("owner", i%3)
		workers.Go(func() {
			for j := range 10 {
				said := fmt.Sprint("number ", 100*i+j+1000)
				own.turn(fmt.Sprint(i), said, pt.Reply("Yes."))
				own.expect(own.search(said), said, fmt.Sprint("!number 1", (i+1)%6))
			}
		})
	}
	workers.Wait()
}

type rankerFunc func(texts []string) ([]int, error)

func (f rankerFunc) Rank(_ context.Context, _ string, texts []string) ([]int, error) { return f(texts) }

func TestRanker(t *testing.T) {
	w := newWorld(t, "memory")
	w.turn("a", "I drive a Prius", pt.Reply("Fine."))
	w.turn("b", "A car went by", pt.Reply("Loud?"))
	w.turn("c", "Has a van", pt.Reply("Big."))
	w.call("remember", map[string]string{"fact": "Has a van"})
	w.call("forget", map[string]string{"fact": "Has a van"})
	w.use(recall.Options{Ranker: rankerFunc(func(texts []string) ([]int, error) {
		w.expect(strings.Join(texts, "\n"), "!van", "!fact-hash")
		return []int{slices.Index(texts, "I drive a Prius")}, nil
	})})
	got := w.search("car")
	if w.expect(got, "Prius", "A car went by", "!Big"); strings.Index(got, "Prius") > strings.Index(got, "car") {
		t.Errorf("the ranker's best is not first:\n%s", got)
	}
	for _, broken := range []rankerFunc{
		func([]string) ([]int, error) { return nil, errors.New("down") },
		func(texts []string) ([]int, error) { return []int{len(texts)}, nil },
	} {
		w.use(recall.Options{Ranker: broken})
		w.expect(w.search("car"), "A car went by", "by words alone")
	}
}

// consolidate resets a session with these notes.
func (w *world) consolidate(id, summary string, remember ...string) {
	notes, err := json.Marshal(map[string]any{"summary": summary, "history": summary, "remember": remember})
	w.check(err)
	w.check(w.session(id, pt.Reply(string(notes))).Reset(w.Context()))
}

func TestForgetting(t *testing.T) {
	for _, kind := range storeKinds {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t, kind)
			w.turn("a", "Note that she LIVES in Oslo, please", pt.Reply("Oslo is cold."))
			w.turn("b", "她对花生过敏啊", pt.Reply("Lives in Osloville?"))
			w.turn("c", strings.Repeat("x ", 596)+"lives in Oslo", pt.Reply("Long."))
			for _, fact := range []string{"Lives in Oslo", "对花生过敏"} {
				w.call("remember", map[string]string{"fact": fact})
				w.expect(w.call("forget", map[string]string{"fact": strings.ToLower(fact) + "."}), "no line of memory")
				for range 2 { // as after a crash
					w.expect(w.call("forget", map[string]string{"fact": "- " + fact}), "Forgotten.", "not erased")
				}
			}
			w.consolidate("a", "Ann lives in Oslo.", "Ann lives in Oslo", "Likes snow")
			w.use(recall.Options{}) // as on another replica
			for _, query := range []string{"lives in Oslo 花生 snow forgotten fact hash", ""} {
				w.expect(w.search(query), "Oslo is cold", "Osloville", "!LIVES", "!lives", "!…Oslo", "!花生", "!sha256")
			}
			page, err := w.agent.Memory.Facts(t.Context(), "ann")
			w.check(err)
			w.expect(page, "Likes snow", "!Oslo")

			w.call("remember", map[string]string{"fact": "Lives in Oslo"})
			w.expect(w.search("Oslo 花生"), "LIVES", "Ann lives in Oslo.", "!花生")

			w.check(w.agent.Erase(t.Context(), "ann"))
			w.turn("b", "她对花生过敏啊", pt.Reply("好"))
			w.expect(w.search("花生"), "花生")
		})
	}
}
