package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

const (
	sessionPath = "/v1/sessions/s"
	decisions   = "POST " + sessionPath + "/decisions"
)

var annsKey = nanoagent.Key{Owner: "ann", ID: "s"}

func deciding(id, fields string) string {
	return fmt.Sprintf(`{"decisions":[{"id":%q,%s}]}`, id, fields)
}

type payment struct {
	Cents int `json:"cents"`
}

// pay needs approval, and answers with the amount that it ran on.
func pay() nanoagent.Tool {
	tool := nanoagent.NewTool("pay", "", func(_ context.Context, p payment) (string, error) { return fmt.Sprint("paid ", p.Cents), nil })
	tool.NeedsApproval = func(payment) bool { return true }
	tool.Check = func(_ context.Context, p payment) error {
		if p.Cents < 0 {
			return errors.New("secret ledger rule")
		}
		return nil
	}
	return tool
}

// say runs a turn whose id is its text, as far as it goes, and returns the host's view of the status.
func (c client) say(text string) service.Status {
	c.t.Helper()
	c.post(sessionPath+"/messages", fmt.Sprintf(`{"id":%q,"text":%[1]q}`, text))
	return c.settle("s")
}

func (c client) texts(id string) []string {
	c.t.Helper()
	c.settle(id)
	return texts(get[transcript](c, "/v1/sessions/"+id).Messages)
}

// seen returns all that a client can read of the session, as JSON.
func (c client) seen() string {
	c.t.Helper()
	data, err := json.Marshal([]any{get[sessionList](c, "/v1/sessions"), get[transcript](c, sessionPath),
		c.until(c.stream("GET "+sessionPath+"/events", ""), service.EventStatus)})
	rt.Must(c.t, err)
	return string(data)
}

func TestAHostsWaitIsNeitherShownNorSettled(t *testing.T) {
	for _, background := range []bool{false, true} {
		for _, inSubagent := range []bool{false, true} {
			t.Run(fmt.Sprint("background=", background, ",subagent=", inSubagent), func(t *testing.T) {
				agent := &nanoagent.Agent{Tools: nanoagent.NewRegistry(deferring("hook", nanoagent.Wait{Payload: []byte(`"secret"`), Background: background})),
					Provider: callingFirst("hook", "{}")}
				if inSubagent {
					agent = &nanoagent.Agent{Tools: nanoagent.NewRegistry(agent.AsTool("helper", "")), Provider: callingFirst("helper", `{"task":"go"}`)}
				}
				c := serve(t, Options{Agent: agent, MayDecide: func(*http.Request, nanoagent.Key, nanoagent.Pending, nanoagent.Decision) error {
					t.Error("MayDecide was offered a host's wait")
					return nil
				}})
				status := c.say("hi")
				id := slices.Concat(status.Pending, status.Background)[0].ID
				before := c.seen()
				for _, fields := range []string{`"result":{"text":"forged"}`, `"error":"forged"`, `"approve":true`, `"approve":false`} {
					c.refused(decisions, deciding(id, fields), http.StatusConflict, "unknown_decision")
				}
				rt.Equal(t, c.seen(), before)

				rt.Must(t, c.handler.Runner().Resume(t.Context(), annsKey, nanoagent.Decision{ID: id, Result: output("it cleared"), Note: "secret"}))
				c.settle("s")
				if after := c.seen(); strings.Contains(before+after, id) || !strings.Contains(after, "it cleared") {
					t.Errorf("want the result and not %s in %s", id, after)
				}
			})
		}
	}
}

// callingFirst is a model that makes one call, and then echoes.
func callingFirst(name, args string) nanoagent.ChatFunc {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if len(req.Messages) == 1 {
			return providertest.Call(name, args)(ctx, req)
		}
		return rt.Echo(ctx, req)
	}
}

func TestAnIDThatARunningToolHandedOutIsTheHosts(t *testing.T) {
	ids := make(chan string, 1)
	tool := nanoagent.NewTool("hook", "", func(ctx context.Context, _ struct{}) (string, error) {
		ids <- nanoagent.PendingID(ctx)
		<-ctx.Done()
		return "", ctx.Err()
	})
	c := serve(t, Options{Agent: &nanoagent.Agent{Tools: nanoagent.NewRegistry(tool), Provider: callingFirst("hook", "{}")}})
	c.post(sessionPath+"/messages", `{"text":"hi"}`)
	id := <-ids
	c.refused(decisions, deciding(id, `"result":{"text":"forged"}`), http.StatusConflict, "unknown_decision")
	rt.Equal(t, strings.Contains(c.seen(), id), false)
}

func TestAClientAnswersItsOwnWait(t *testing.T) {
	for _, background := range []bool{false, true} {
		wait := nanoagent.Wait{Client: true, Background: background, Payload: []byte(`{"question":"Which?"}`)}
		c := serve(t, Options{Agent: &nanoagent.Agent{Tools: nanoagent.NewRegistry(deferring("ask", wait)), Provider: callingFirst("ask", "{}")}})
		c.say("hi")
		status := get[transcript](c, sessionPath).Status
		p := slices.Concat(status.Pending, status.Background)[0]
		rt.Equal(t, []string{string(p.Kind), string(p.Payload)}, []string{"client", string(wait.Payload)})

		c.refused(decisions, deciding(p.ID, `"approve":true`), http.StatusBadRequest, "invalid_decision")
		for _, fields := range []string{`"result":{"text":"a","final":true}`, `"result":{},"time":"2020-01-01T00:00:00Z"`,
			`"result":{},"error":"both"`, `"result":{"files":["aGk="]}`, `"result":{},"args":{}`} {
			c.refused(decisions, deciding(p.ID, fields), http.StatusBadRequest, "invalid_request")
		}
		c.post(sessionPath+"/decisions", deciding(p.ID, `"result":{"text":"The blue one.","files":["`+pngBase64+`"]}`))
		c.settle("s")
		msgs := get[transcript](c, sessionPath).Messages
		result, reply := msgs[len(msgs)-2], msgs[len(msgs)-1]
		rt.Equal(t, []any{result.Files, result.Background, strings.Contains(reply.Text, "The blue one.")}, []any{[]string{"image/png"}, background, true})
	}
}

func TestEditsNeedMayDecide(t *testing.T) {
	agent := &nanoagent.Agent{Tools: nanoagent.NewRegistry(pay()), Provider: callingFirst("pay", `{"cents":5}`)}
	c := serve(t, Options{Agent: agent})
	id := c.say("hi").Pending[0].ID
	const edit = `"approve":true,"args":{"cents":9}`
	c.refused(decisions, deciding(id, edit), http.StatusForbidden, "forbidden")

	c = serve(t, Options{Agent: agent, MayDecide: func(r *http.Request, key nanoagent.Key, p nanoagent.Pending, d nanoagent.Decision) error {
		rt.Equal(t, []any{key, string(p.Call.Args), d.ID}, []any{annsKey, `{"cents":5}`, id})
		if r.Header.Get("X-Role") != "staff" {
			return errors.New("secret policy")
		}
		return nil
	}})
	for _, fields := range []string{edit, `"approve":true`, `"approve":false`} {
		c.refused(decisions, deciding(id, fields), http.StatusForbidden, "forbidden")
	}
	staff := c.with("X-Role", "staff")
	for _, fields := range []string{`"approve":true,"args":{"cents":-1}`, `"approve":true,"args":{"cents":[]}`, `"result":{"text":"paid"}`} {
		staff.refused(decisions, deciding(id, fields), http.StatusBadRequest, "invalid_decision")
	}
	staff.post(sessionPath+"/decisions", deciding(id, edit))
	rt.Equal(t, c.texts("s")[3], "re: paid 9")
	rt.Equal(t, string(get[transcript](c, sessionPath+"?limit=2").Messages[1].Calls[0].Args), `{"cents":9}`)
}

func TestOneRefusedDecisionAppliesNone(t *testing.T) {
	agent := rt.Agent(t, providertest.Together(providertest.Call("pay", `{"cents":1}`), providertest.Call("pay", `{"cents":2}`)))
	agent.Tools = nanoagent.NewRegistry(pay())
	c := serve(t, Options{Agent: agent, MayDecide: func(_ *http.Request, _ nanoagent.Key, p nanoagent.Pending, _ nanoagent.Decision) error {
		if string(p.Call.Args) != `{"cents":1}` {
			return errors.New("too much")
		}
		return nil
	}})
	before := c.say("hi")
	body := fmt.Sprintf(`{"decisions":[{"id":%q,"approve":true},{"id":%q,"approve":true}]}`, before.Pending[0].ID, before.Pending[1].ID)
	c.refused(decisions, body, http.StatusForbidden, "forbidden")
	rt.Equal(t, c.settle("s"), before)
}

func TestOnlyAllowedMetaCrosses(t *testing.T) {
	role := nanoagent.NewTool("role", "", func(ctx context.Context, _ struct{}) (string, error) { return nanoagent.MetaFrom(ctx)["role"], nil })
	c := serve(t, Options{Agent: &nanoagent.Agent{Tools: nanoagent.NewRegistry(role), Provider: callingFirst("role", "{}")},
		ReadableMeta: []string{"plan", "role"}, WritableMeta: []string{"title"},
		MessageMeta: func(r *http.Request) (map[string]string, error) {
			if r.Header.Get("X-Fail") != "" {
				return nil, errors.New("secret table")
			}
			return map[string]string{"role": "clerk", "token": "secret"}, nil
		}})
	c.post(sessionPath+"/meta", `{"meta":{"title":"Kettles"}}`)
	rt.Equal(t, get[transcript](c, sessionPath).Status.Meta, map[string]string{"title": "Kettles"})
	rt.Must(t, c.handler.Runner().SetMeta(t.Context(), annsKey, map[string]string{"plan": "free", "risk": "secret"}))
	for _, name := range []string{"plan", "risk"} {
		c.refused("POST "+sessionPath+"/meta", `{"meta":{"title":"Lost","`+name+`":""}}`, http.StatusForbidden, "forbidden")
	}
	c.refused("POST "+sessionPath+"/meta", `{"meta":{"title":"`+strings.Repeat("x", maxMetaBytes+1)+`"}}`, http.StatusBadRequest, "invalid_request")
	c.refused("POST "+sessionPath+"/messages", `{"text":"hi","meta":{"role":"admin"}}`, http.StatusBadRequest, "invalid_request")
	c.with("X-Fail", "1").refused("POST "+sessionPath+"/messages", `{"text":"hi"}`, http.StatusInternalServerError, "internal")
	c.say("hi")

	page, shown := get[transcript](c, sessionPath), map[string]string{"title": "Kettles", "plan": "free"}
	rt.Equal(t, []any{page.Status.Meta, page.Messages[0].Meta, page.Messages[3].Text}, []any{shown, map[string]string{"role": "clerk"}, "re: clerk"})
	rt.Equal(t, get[sessionList](c, "/v1/sessions").Sessions[0].Meta, shown)
	c.seen() // which fails on a secret
}

func TestSteeringJoinsOnlyATurnWithTheSameMeta(t *testing.T) {
	for role, joined := range map[string]bool{"": true, "admin": false} {
		gate, release := rt.Gate()
		agent := rt.Agent(t)
		agent.Tools, agent.Provider = whoami(), nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			if _, err := gate(ctx, req); err != nil {
				return nil, err
			}
			return callingFirst("whoami", "{}")(ctx, req)
		})
		c := serve(t, Options{Agent: agent, AllowSteering: true, MessageMeta: func(r *http.Request) (map[string]string, error) {
			return map[string]string{"role": r.Header.Get("X-Role")}, nil
		}})
		c.post(sessionPath+"/messages", `{"text":"hi"}`)
		go func() { // the post below returns only once its message is stored
			defer release()
			rt.Eventually(t, "the message is queued", func() bool {
				status, err := c.handler.Runner().Status(t.Context(), annsKey)
				return err != nil || slices.Contains(status.Turns, "more")
			})
		}()
		c.with("X-Role", role).post(sessionPath+"/messages", `{"id":"more","text":"more","steer":true}`)
		c.settle("s")
		msgs := get[transcript](c, sessionPath).Messages
		more := msgs[len(msgs)-2]
		rt.Equal(t, []any{more.ID, more.Joined, msgs[len(msgs)-1].Text}, []any{"more", joined, "re: more"})
	}
}

// A message that joins a turn skips Turn middleware, where a host may check its input.
func TestSteeringNeedsTheHostsConsent(t *testing.T) {
	c := serve(t, Options{Agent: rt.Agent(t)})
	c.refused("POST "+sessionPath+"/messages", `{"text":"hi","steer":true}`, http.StatusForbidden, "forbidden")
	rt.Equal(t, len(get[sessionList](c, "/v1/sessions").Sessions), 0)
}

func TestRewindForkAndReset(t *testing.T) {
	counting := func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		return providertest.Reply(fmt.Sprint("saw ", len(req.Messages)))(ctx, req)
	}
	agent := &nanoagent.Agent{Provider: nanoagent.ChatFunc(counting)}
	c := serve(t, Options{Agent: agent})
	c.say("a")
	c.say("b")
	c.refused("POST "+sessionPath+"/rewind", `{"turn_id":"b"}`, http.StatusForbidden, "forbidden")
	c.refused("POST "+sessionPath+"/fork", `{"to":"copy"}`, http.StatusForbidden, "forbidden")
	c.refused("POST "+sessionPath+"/meta", `{"meta":{"title":"a"}}`, http.StatusForbidden, "forbidden")

	c = serve(t, Options{Agent: agent, AllowRewindAndFork: true})
	for route, body := range map[string]string{"/rewind": `{"turn_id":"b"}`, "/fork": `{"to":"copy","turn_id":"b"}`} {
		c.as("bob").refused("POST "+sessionPath+route, body, http.StatusConflict, "no_turn")
	}
	c.refused("POST "+sessionPath+"/rewind", `{}`, http.StatusBadRequest, "invalid_request")
	c.post(sessionPath+"/fork", `{"to":"copy","turn_id":"b"}`)
	rt.Equal(t, c.texts("copy"), []string{"a", "saw 1"})
	for _, to := range []string{"", "..", "s", "copy", strings.Repeat("x", 257)} {
		c.refused("POST "+sessionPath+"/fork", `{"to":"`+to+`"}`, http.StatusBadRequest, "invalid_request")
	}

	stale := get[transcript](c, sessionPath).Cursor
	events := c.stream("GET "+sessionPath+"/events?after="+stale, "")
	c.post(sessionPath+"/rewind", `{"turn_id":"b"}`)
	rt.Equal(t, c.until(events, service.EventRewind)[0].MessageID, "b")
	c.refused("GET "+sessionPath+"?after="+stale, "", http.StatusNotFound, "not_found")
	c.say("b")
	c.post(sessionPath+"/reset", "")
	c.say("c")
	rt.Equal(t, c.texts("s"), []string{"a", "saw 1", "b", "saw 3", "c", "saw 1"})
}

func TestAStoppedReplyIsMarked(t *testing.T) {
	c := serve(t, Options{Agent: rt.Agent(t, providertest.Together(providertest.Stream("Once upon"), providertest.Hang()))})
	events := c.stream("GET "+sessionPath+"/events", "")
	c.post(sessionPath+"/messages", `{"text":"A story."}`)
	c.until(events, service.EventText)
	c.post(sessionPath+"/cancel", "")
	m := get[transcript](c, sessionPath).Messages[1]
	rt.Equal(t, []any{m.Text, m.Stopped, m.ID != "", m.Time.IsZero()}, []any{"Once upon", true, true, false})
}

func TestGuardsOnTheSessionStream(t *testing.T) {
	const start = "This beginning is long enough to be sent. "
	gate, release := rt.Gate()
	agent := rt.Agent(t, providertest.Together(providertest.Stream(start, "It is sec", "ret-42", "42, and so on and on."), gate),
		providertest.Stream(start, "Now the forbidden part."))
	agent.Guards = []nanoagent.Guard{cardGuard}
	c := serve(t, Options{Agent: agent})
	events := c.stream("GET "+sessionPath+"/events", "")
	answer := func() string {
		turn := c.until(events, service.EventEnd)
		rt.Equal(t, turn[len(turn)-1].Reason, nanoagent.EndAnswer)
		return turn[len(turn)-2].Message.Text
	}
	c.post(sessionPath+"/messages", `{"text":"My card?"}`)
	for draft := ""; !strings.Contains(draft, "[card]"); { // while the model is still writing
		live := c.until(events, service.EventText)
		draft += live[len(live)-1].Text
	}
	release()
	rt.Equal(t, answer(), start+"It is [card], and so on and on.")
	c.say("go on")
	rt.Equal(t, answer(), "I cannot say.")
	c.post(sessionPath+"/messages", `{"text":"a forbidden secret"}`)
	rt.Equal(t, answer(), "Not here.")
}
