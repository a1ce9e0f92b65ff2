package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A countingStore counts the records that are read, and refuses to list all of an owner's sessions.
type countingStore struct {
	memstore.Sessions
	read int
}

func (s *countingStore) List(context.Context, string) ([]nanoagent.SessionInfo, error) {
	return nil, errors.New("a page must not list everything")
}

func (s *countingStore) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return store.Records(func(visit func(nanoagent.Record) bool) error {
		for rec, err := range s.Sessions.Records(ctx, key, after) {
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
		agent, sessions := words(1), new(countingStore)
		agent.Store = sessions
		storeEach(t, sessions, "s", m, m, m, m, m, m)
		if get[transcript](serve(t, Options{Agent: agent}), "/v1/sessions/s?limit=1"); sessions.read > 3 {
			t.Errorf("%s: a page of one message read %d records", name, sessions.read)
		}
	}
}

func TestSessionsArePagedWithOrWithoutAPager(t *testing.T) {
	for _, sessions := range []nanoagent.SessionStore{new(countingStore), struct{ nanoagent.SessionStore }{new(memstore.Sessions)}} {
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
