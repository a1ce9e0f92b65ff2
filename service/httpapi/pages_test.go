package httpapi

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A countingStore counts the records that are read, and refuses to list all of an owner's sessions.
type countingStore struct {
	nanoagent.SessionStore
	read int
}

func newCountingStore() *countingStore { return &countingStore{SessionStore: new(memstore.Sessions)} }

func (s *countingStore) ListPage(ctx context.Context, owner, after string, limit int) ([]nanoagent.SessionInfo, error) {
	return s.SessionStore.(*memstore.Sessions).ListPage(ctx, owner, after, limit)
}

func (s *countingStore) List(context.Context, string) ([]nanoagent.SessionInfo, error) {
	return nil, errors.New("a page must not list everything")
}

func (s *countingStore) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return store.Records(func(visit func(nanoagent.Record) bool) error {
		for rec, err := range s.SessionStore.Records(ctx, key, after) {
			if s.read++; err != nil || !visit(rec) {
				return err
			}
		}
		return nil
	})
}

// storeEach gives a session one record for each message, and then a checkpoint.
func storeEach(t testing.TB, sessions nanoagent.SessionStore, id string, msgs ...nanoagent.Message) {
	lease, err := sessions.Hold(t.Context(), nanoagent.Key{Owner: "ann", ID: id})
	rt.Must(t, err)
	var records []nanoagent.Record
	for i := range msgs {
		records = append(records, nanoagent.Record{V: 1, Seq: int64(i + 1), Messages: msgs[i : i+1]})
	}
	records = append(records, nanoagent.Record{V: 1, Seq: int64(len(msgs) + 1), Checkpoint: &nanoagent.Checkpoint{}})
	rt.Must(t, errors.Join(lease.Append(t.Context(), records...), lease.Release()))
}

func withArguments(size int) nanoagent.Message {
	return nanoagent.Assistant("", nanoagent.NewToolCall("c", "write", `{"a":"`+strings.Repeat("x", size)+`"}`))
}

func TestAPageOfMessagesKeepsToItsSize(t *testing.T) {
	const mib = 1 << 20
	escaped := nanoagent.User(strings.Repeat("\x01", mib/4)) // six bytes each in JSON
	msgs := []nanoagent.Message{withArguments(mib), withArguments(2 * mib), withArguments(2 * mib), escaped, escaped, escaped, withArguments(5 * mib), escaped}
	agent := words(1)
	c := serve(t, Options{Agent: agent})
	storeEach(t, agent.Store, "s", msgs...)
	var counts []int
	for page := (transcript{More: true}); page.More; {
		resp := c.open("GET /v1/sessions/s?after="+page.Cursor, "")
		data, err := io.ReadAll(resp.Body)
		rt.Must(t, errors.Join(err, resp.Body.Close(), json.Unmarshal(data, &page)))
		if len(data) > maxPageBytes && len(page.Messages) > 1 {
			t.Errorf("a page of %d messages has %d bytes", len(page.Messages), len(data))
		}
		counts = append(counts, len(page.Messages))
	}
	rt.Equal(t, counts, []int{2, 2, 2, 1, 1})
}

func TestAPageReadsLittleBeyondItself(t *testing.T) {
	for name, m := range map[string]nanoagent.Message{
		"arguments": withArguments(1 << 20),
		"files":     {Role: nanoagent.RoleUser, Parts: []nanoagent.Part{nanoagent.File(make([]byte, 1<<20))}},
	} {
		agent, sessions := words(1), newCountingStore()
		agent.Store = sessions
		storeEach(t, sessions, "s", m, m, m, m, m, m)
		if get[transcript](serve(t, Options{Agent: agent}), "/v1/sessions/s?limit=1"); sessions.read > 3 {
			t.Errorf("%s: a page of one message read %d records", name, sessions.read)
		}
	}
}

func TestSessionsArePagedWithOrWithoutAPager(t *testing.T) {
	for _, sessions := range []nanoagent.SessionStore{newCountingStore(), struct{ nanoagent.SessionStore }{new(memstore.Sessions)}} {
		agent := words(1)
		agent.Store = sessions
		for i := range 4 {
			storeEach(t, sessions, fmt.Sprint(i), nanoagent.User("hi"))
		}
		c := serve(t, Options{Agent: agent})
		first, last := get[sessionList](c, "/v1/sessions?limit=2"), get[sessionList](c, "/v1/sessions?limit=2&after=1")
		rt.Equal(t, []any{first.Sessions[1].ID, first.More, last.Sessions[1].ID, last.More}, []any{"1", true, "3", false})
	}
}

// allPages reads the session to its end.
func (c client) allPages(limit int) (msgs []*service.Message) {
	c.t.Helper()
	for page := (transcript{More: true}); page.More; {
		page = get[transcript](c, fmt.Sprint(sessionPath, "?limit=", limit, "&after=", page.Cursor))
		if len(page.Messages) > limit || page.More && len(page.Messages) < limit {
			c.t.Fatalf("a page has %d messages, and the limit is %d", len(page.Messages), limit)
		}
		msgs = append(msgs, page.Messages...)
	}
	return msgs
}

func TestPagesEqualTheSessionsMessages(t *testing.T) {
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		agent := &nanoagent.Agent{Tools: whoami(), Store: new(memstore.Sessions), Limits: nanoagent.Limits{MemoryWindow: 1000}}
		rt.Must(t, errors.Join(agent.Tools.Register(pay()), agent.Tools.Register(deferring("ask", nanoagent.Wait{Client: true}))))
		agent.Provider = nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			if req.Messages[len(req.Messages)-1].Role == nanoagent.RoleTool {
				return rt.Echo(ctx, req)
			}
			calls := []providertest.Step{providertest.Call("ask", "{}"), providertest.Call("pay", `{"cents":1}`), providertest.Call("whoami", "{}")}
			random.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
			return providertest.Together(calls...)(ctx, req)
		})
		session := agent.Session(annsKey)
		rt.Must(t, session.Append(t.Context(), []nanoagent.Message{nanoagent.User("old"), nanoagent.Assistant("1"), nanoagent.User("older"), nanoagent.Assistant("2")}))
		for range 25 {
			actAtRandom(t, random, session)
		}

		var want []string
		stored, err := session.Messages(t.Context())
		rt.Must(t, err)
		for _, m := range stored {
			want = append(want, fmt.Sprintf("%s %s", m.ID, m.ToolCalls()))
		}
		c := serve(t, Options{Agent: agent})
		for _, limit := range []int{1, 3, maxPage} {
			var got []string
			for _, m := range c.allPages(limit) {
				got = append(got, fmt.Sprintf("%s %s", m.ID, m.Calls))
			}
			rt.Equal(t, got, want)
		}
	}
}

// actAtRandom settles a wait, sends a message, resets or rewinds.
func actAtRandom(t *testing.T, random *rand.Rand, session *nanoagent.Session) {
	status, err := session.Status(t.Context())
	rt.Must(t, err)
	msgs, err := session.Messages(t.Context())
	rt.Must(t, err)
	switch choice := random.IntN(10); {
	case choice < 2 && len(msgs) > 0:
		i := len(msgs) - 1 - random.IntN(min(len(msgs), 8))
		for msgs[i].Role != nanoagent.RoleUser {
			i--
		}
		err = session.Rewind(t.Context(), msgs[i].ID)
	case choice == 2:
		err = session.Reset(t.Context())
	case choice == 3 || len(status.Pending) == 0:
		_, err = session.Run(t.Context(), []nanoagent.Message{nanoagent.User("go")})
	default:
		p := status.Pending[random.IntN(len(status.Pending))]
		d := nanoagent.Decision{ID: p.ID, Result: output("this")}
		if !awaitsResult(p) {
			d = nanoagent.Decision{ID: p.ID, Approve: true, Args: fmt.Appendf(nil, `{"cents":%d}`, random.IntN(100))}
		}
		_, err = session.Resume(t.Context(), d)
	}
	if !errors.Is(err, nanoagent.ErrPaused) {
		rt.Must(t, err)
	}
}

func TestALateResultIsNotLostBetweenPages(t *testing.T) {
	ask := providertest.Call("ask", "{}")
	agent := rt.Agent(t, providertest.Together(ask, ask, providertest.Call("whoami", "{}")), providertest.Reply("done"))
	agent.Tools = whoami()
	rt.Must(t, agent.Tools.Register(deferring("ask", nanoagent.Wait{Client: true})))
	c := serve(t, Options{Agent: agent})
	pending := c.say("hi").Pending
	c.post(sessionPath+"/decisions", deciding(pending[1].ID, `"result":{"text":"second"}`))
	c.settle("s")
	first := get[transcript](c, sessionPath+"?limit=3")
	c.post(sessionPath+"/decisions", deciding(pending[0].ID, `"result":{"text":"first"}`))
	c.settle("s")
	rest := get[transcript](c, sessionPath+"?after="+first.Cursor)
	rt.Equal(t, texts(append(first.Messages, rest.Messages...)), []string{"hi", "", "second", "ann", "first", "done"})
	for _, cursor := range []string{"_", "_0_2", "_2_2", "_1_2_3"} {
		c.refused("GET "+sessionPath+"?after="+cursor, "", http.StatusBadRequest, "invalid_request")
	}
}

func TestPagingPastRewindsIsLinear(t *testing.T) {
	read := func(turns int) int {
		sessions := newCountingStore()
		agent := &nanoagent.Agent{Provider: nanoagent.ChatFunc(rt.Echo), Store: sessions, Limits: nanoagent.Limits{MemoryWindow: 1000}}
		session := agent.Session(annsKey)
		for i := range turns {
			_, err := session.Run(t.Context(), rt.Say(fmt.Sprint(i), strings.Repeat("x", 100<<10)))
			rt.Must(t, errors.Join(err, session.Reset(t.Context())))
			if i%2 == 1 {
				rt.Must(t, session.Rewind(t.Context(), fmt.Sprint(i)))
			}
		}
		sessions.read = 0
		rt.Equal(t, len(serve(t, Options{Agent: agent}).allPages(2)), turns)
		return sessions.read
	}
	if short, long := read(16), read(32); long > 5*short/2 {
		t.Errorf("twice the turns took %d records in place of %d", long, short)
	}
}

func TestReadingCostsTheSameWithFiles(t *testing.T) {
	const fileBytes = 5 << 20
	onDisk, err := filestore.OpenSessions(t.TempDir())
	rt.Must(t, err)
	for _, sessions := range []nanoagent.SessionStore{new(memstore.Sessions), onDisk} {
		c := serve(t, Options{Agent: &nanoagent.Agent{Provider: providertest.Reply("Read."), Store: sessions}, WritableMeta: []string{"title"}})
		pdf := base64.StdEncoding.EncodeToString(append([]byte("%PDF-1.4\n"), make([]byte, fileBytes)...))
		c.post(sessionPath+"/messages", `{"files":["`+pdf+`"]}`)
		c.settle("s")
		for _, path := range []string{"/v1/sessions", sessionPath, sessionPath + "/events"} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			resp := c.open("GET "+path, "")
			_, err := resp.Body.Read(make([]byte, 1)) // by now a stream has read the status and the log
			runtime.ReadMemStats(&after)
			rt.Must(t, errors.Join(err, resp.Body.Close()))
			if bytes := after.TotalAlloc - before.TotalAlloc; bytes > fileBytes/8 || resp.StatusCode != http.StatusOK {
				t.Errorf("%T, %s: status %d, and %d bytes allocated", sessions, path, resp.StatusCode, bytes)
			}
		}
		rt.Equal(t, get[transcript](c, sessionPath).Messages[0].Files, []string{"application/pdf"})
	}
}
