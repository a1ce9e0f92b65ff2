package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func texts(msgs []*service.Message) (list []string) {
	for _, m := range msgs {
		list = append(list, m.Text)
	}
	return list
}

func decision(id string, approve bool) string {
	return fmt.Sprintf(`{"decisions":[{"id":%q,"approve":%t}]}`, id, approve)
}

func TestConversationWithApproval(t *testing.T) {
	gate, release := rt.Gate()
	agent := rt.Agent(t, providertest.Call("refund", "{}"), providertest.Together(providertest.Stream("a\n\ndata: b\r"), gate))
	tools, runs := rt.Refund()
	agent.Tools = tools
	c := serve(t, Options{Agent: agent})
	events := c.stream("GET /v1/sessions/s/events", "")
	id := c.post("/v1/sessions/s/messages", "\uFEFF"+`{"text":"refund me","files":["`+pngBase64+`"]}`)
	seen := c.until(events, service.EventPause)
	rt.Equal(t, seen[0].Message, &service.Message{ID: seen[0].Message.ID, Time: seen[0].Message.Time, Role: "user", Text: "refund me", Files: []string{"image/png"}})
	pending := seen[2].Pending[0]
	c.settle("s")
	rt.Equal(t, get[transcript](c, "/v1/sessions/s").Status, service.Status{State: service.StatePaused, Turns: []string{id}, Pending: []nanoagent.Pending{pending}})

	c.post("/v1/sessions/s/decisions", decision(pending.ID, true))
	c.refused("POST /v1/sessions/s/decisions", decision(pending.ID, false), 409, "unknown_decision")
	seen = c.until(events, service.EventText)
	rt.Equal(t, seen[len(seen)-1].Text, "a\n\ndata: b\r")
	release()
	end := c.until(events, service.EventEnd)[1]
	rt.Equal(t, []string{end.TurnID, end.Reason}, []string{id, "answer"})
	rt.Equal(t, runs.Load(), 1)
	c.refused("POST /v1/sessions/s/resume", "", 409, "no_turn")
}

func TestNoOwnerReachesAnothersData(t *testing.T) {
	agent := rt.Agent(t, providertest.Call("refund", "{}"), rt.Echo)
	tools, runs := rt.Refund()
	agent.Tools = tools
	ann := serve(t, Options{Agent: agent})
	ann.post("/v1/sessions/s/messages", `{"id":"m","text":"mine"}`)
	pending := ann.settle("s").Pending[0].ID
	before := get[transcript](ann, "/v1/sessions/s")

	bob := ann.as("bob")
	rt.Equal(t, get[sessionList](bob, "/v1/sessions?owner=ann").Sessions, []sessionInfo{})
	bob.refused("GET /v1/sessions/s", "", 404, "not_found")
	bob.refused("GET /v1/sessions/..%2Fann%2Fs", "", 404, "not_found")
	bob.refused("POST /v1/sessions/s/decisions", decision(pending, true), 409, "unknown_decision")
	bob.refused("POST /v1/sessions/s/resume", "", 409, "no_turn")
	rt.Equal(t, len(bob.until(bob.stream("GET /v1/sessions/s/events?after="+before.Cursor, ""), service.EventStatus)), 1)
	bob.post("/v1/sessions/s/cancel", "")
	bob.post("/v1/sessions/s/messages", `{"id":"m","text":"bob's"}`)
	bob.settle("s")
	rt.Equal(t, texts(get[transcript](bob, "/v1/sessions/s").Messages), []string{"bob's", "re: bob's"})
	call[struct{}](bob, "DELETE /v1/sessions/s", "", 204)

	rt.Equal(t, get[transcript](ann, "/v1/sessions/s"), before)
	rt.Equal(t, runs.Load(), 0)
}

func TestReconnectAfterRestart(t *testing.T) {
	dir := t.TempDir()
	start := func(steps ...providertest.Step) client {
		agent := rt.Agent(t, steps...)
		store, err := filestore.OpenSessions(dir)
		rt.Must(t, err)
		agent.Store = store
		return serve(t, Options{Agent: agent})
	}
	c := start(rt.Echo, providertest.Together(providertest.Stream("half"), providertest.Hang()))
	c.post("/v1/sessions/s/messages", `{"id":"a","text":"a"}`)
	c.settle("s")
	c.with("Idempotency-Key", "b").post("/v1/sessions/s/messages", `{"text":"b"}`)
	seen := c.until(c.stream("GET /v1/sessions/s/events", ""), service.EventText)
	rt.Must(t, c.handler.Close())

	gate, release := rt.Gate()
	c = start(providertest.Together(gate, rt.Echo))
	events := c.with("Last-Event-ID", seen[3].Cursor).stream("GET /v1/sessions/s/events?after="+seen[0].Cursor, "")
	rt.Equal(t, c.until(events, service.EventReset), []service.Event{{Kind: service.EventReset}})
	rt.Equal(t, c.until(events, service.EventStatus), []service.Event{{Kind: service.EventStatus, Status: &service.Status{State: service.StateRunning, Turns: []string{"b"}}}})
	c.post("/v1/sessions/s/messages", `{"id":"b","text":"b"}`) // a client that is unsure sends it again
	release()
	rest := c.until(events, service.EventEnd)
	rt.Equal(t, []string{rest[0].Message.Text, rest[1].TurnID}, []string{"re: b", "b"})
}

func TestCancelAndDelete(t *testing.T) {
	c := serve(t, Options{Agent: &nanoagent.Agent{Provider: providertest.Hang()}})
	events := c.stream("GET /v1/sessions/s/events", "")
	c.post("/v1/sessions/s/messages", `{"text":"a"}`)
	c.until(events, service.EventMessage)
	c.post("/v1/sessions/s/cancel", "")
	rt.Equal(t, c.until(events, service.EventEnd)[0].Reason, "stopped")
	c.post("/v1/sessions/s/messages", `{"text":"b"}`)
	c.until(events, service.EventMessage)
	call[struct{}](c, "DELETE /v1/sessions/s", "", 204)
	c.refused("GET /v1/sessions/s", "", 404, "not_found")
	c.until(events, service.EventRestart)
}

func TestDamagedSessionCanBeDeleted(t *testing.T) {
	dir, agent := t.TempDir(), rt.Agent(t, rt.Echo)
	store, err := filestore.OpenSessions(dir)
	rt.Must(t, err)
	agent.Store = store
	c := serve(t, Options{Agent: agent})
	c.post("/v1/sessions/s/messages", `{"text":"a"}`)
	c.settle("s")
	rt.Must(t, os.WriteFile(filepath.Join(dir, "ann", "s.jsonl"), []byte("damaged\n"), 0o600))
	c.refused("GET /v1/sessions/s", "", 500, "internal")
	call[struct{}](c, "DELETE /v1/sessions/s", "", 204)
	c.refused("GET /v1/sessions/s", "", 404, "not_found")
}

// Clients keep cursors, so one that an earlier release gave out must lead to the same place.
func TestCursorOfVersion1(t *testing.T) {
	dir, agent := t.TempDir(), rt.Agent(t)
	rt.Must(t, os.CopyFS(dir, os.DirFS("../../store/filestore/testdata/v1/sessions")))
	store, err := filestore.OpenSessions(dir)
	rt.Must(t, err)
	agent.Store = store
	c := serve(t, Options{Agent: agent}).as("Ada")
	sample, err := os.ReadFile("testdata/cursors-v1.txt")
	rt.Must(t, err)
	all := c.until(c.stream("GET /v1/sessions/order:7/events", ""), service.EventStatus)
	cursors := strings.Fields(string(sample))
	rt.Equal(t, len(cursors), len(all)-1)
	for i, cursor := range cursors {
		rt.Equal(t, c.until(c.stream("GET /v1/sessions/order:7/events?after="+cursor, ""), service.EventStatus), all[i+1:])
	}
}

func TestPages(t *testing.T) {
	c := serve(t, Options{Agent: &nanoagent.Agent{Provider: nanoagent.ChatFunc(rt.Echo)}})
	for _, id := range []string{"b", "b", "a%2F%E9%80%80", "c"} {
		c.post("/v1/sessions/"+id+"/messages", `{"text":"hi"}`)
	}
	for _, id := range []string{"b", "a/退", "c"} {
		c.settle(id)
	}
	first, second := get[sessionList](c, "/v1/sessions?limit=2"), get[sessionList](c, "/v1/sessions?limit=2&after=b")
	rt.Equal(t, []any{first.Sessions[0].ID, first.More, second.Sessions[0].ID, second.More}, []any{"a/退", true, "c", false})

	page := get[transcript](c, "/v1/sessions/b?limit=3")
	rest := get[transcript](c, "/v1/sessions/b?limit=3&after="+page.Cursor)
	rt.Equal(t, []any{texts(page.Messages), page.More, texts(rest.Messages), rest.More}, []any{[]string{"hi", "re: hi", "hi"}, true, []string{"re: hi"}, false})
}

// The helpers fail any reply or event that holds the word "secret".
func TestInternalsStayInside(t *testing.T) {
	agent := rt.Agent(t, providertest.Together(providertest.Call("db", "{}"), providertest.Call("db", `{"secret`)),
		providertest.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrAuth, Message: "secret key"}))
	agent.Instructions, agent.Memory = "secret prompt", new(memstore.Memory)
	agent.Briefing = func(context.Context) string { return "secret facts" }
	agent.Tools = nanoagent.NewRegistry(nanoagent.NewTool("db", "", func(context.Context, struct{}) (string, error) { return "", errors.New("secret host") }))
	agent.Store = new(memstore.Sessions)
	rt.Must(t, agent.Memory.EditFacts(t.Context(), "ann", func(string) string { return "- secret note" }))
	c := serve(t, Options{AgentFor: func(_ context.Context, owner string) (*nanoagent.Agent, error) {
		if owner != "ann" {
			return nil, errors.New("secret tenant table")
		}
		return agent, nil
	}})
	c.post("/v1/sessions/s/messages", `{"text":"hi"}`)
	rt.Equal(t, c.settle("s").Failed[0].Code, "internal")
	rt.Equal(t, get[transcript](c, "/v1/sessions/s").Messages[2].IsError, true)
	c.until(c.stream("GET /v1/sessions/s/events", ""), service.EventStatus)
	c.as("bob").refused("GET /v1/sessions", "", 500, "internal")
	c.as("bob").refused("POST /v1/sessions/s/messages", `{"text":"hi"}`, 500, "internal")
}

func TestBadInput(t *testing.T) {
	c := serve(t, Options{Agent: rt.Agent(t), MaxBodyBytes: 1000})
	for body, want := range map[string]string{
		``: "not JSON", `{"text":"a"} x`: "not JSON", "{\"text\":\"\xff\"}": "UTF-8", "\xff\xfe{\x00}\x00": "UTF-8", `[]`: "object",
		`null`: "blank", `{"text":" "}`: "blank", `{"txet":"a"}`: "unknown field /txet", `{"text":1}`: "/text",
		`{"files":["!"]}`: "/files/0", `{"files":["aGk="]}`: "PNG", `{"text":"a","id":"` + strings.Repeat("x", 257) + `"}`: "256",
	} {
		if got := c.refused("POST /v1/sessions/s/messages", body, 400, "invalid_request"); !strings.Contains(got, want) {
			t.Errorf("%q: want %q in %q", body, want, got)
		}
	}
	for _, body := range []string{`{}`, `{"decisions":[{"id":"x"}]}`, `{"decisions":[{"id":"x","approve":"yes"}]}`} {
		c.refused("POST /v1/sessions/s/decisions", body, 400, "invalid_request")
	}
	for _, path := range []string{"?limit=0", "/s?limit=x", "/s?after=x", "/s/events?after=x", "/%ff"} {
		c.refused("GET /v1/sessions"+path, "", 400, "invalid_request")
	}
	c.refused("POST /v1/sessions/s/messages", strings.Repeat(" ", 1001), 413, "too_large")
	c.refused("GET /v2", "", 404, "not_found")
	_, header := call[errorBody](c, "PUT /v1/sessions/s", "", http.StatusMethodNotAllowed)
	rt.Equal(t, header.Get("Allow"), "GET, DELETE")
}
