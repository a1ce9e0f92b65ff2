package ownprovider

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
)

func TestConformance(t *testing.T) {
	providertest.Conformance(t, connect, "files", "reasoning")
}

func TestAFileBecomesANote(t *testing.T) {
	script := providertest.New(t, providertest.Reply("I cannot see it."))
	question := nanoagent.User("What is this?")
	question.Parts = append(question.Parts, nanoagent.File([]byte("%PDF-1.7\n")))

	agent := &nanoagent.Agent{Provider: connect(t, script.Chat)}
	if _, err := agent.Run(t.Context(), []nanoagent.Message{question}); err != nil {
		t.Fatal(err)
	}
	if got := script.Requests()[0].Messages[0].Text(); !strings.HasPrefix(got, "What is this?\n\n") {
		t.Errorf("the model got %q", got)
	}
}

// connect returns a provider whose server is played by vendor.
func connect(t *testing.T, vendor providertest.Step) nanoagent.LLMProvider {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		send := func(e event) { // a failed write means that the client has gone
			_ = json.NewEncoder(w).Encode(e)
			_ = http.NewResponseController(w).Flush()
		}
		var in request
		body, _ := io.ReadAll(r.Body) // to its end, or the server would not notice a cancel
		if err := json.Unmarshal(body, &in); err != nil {
			send(event{Error: "invalid"})
			return
		}
		req := decode(in)
		req.OnDelta = func(d nanoagent.Delta) { send(event{Text: d.Text}) }
		resp, err := vendor(r.Context(), req)
		if err != nil {
			if e, ok := errorEvent(err); ok {
				send(e)
			}
			return
		}
		for _, c := range resp.Message.ToolCalls() {
			send(event{Call: &call{ID: c.ID, Name: c.Name, Args: cmp.Or(c.RawArgs, string(c.Args))}})
		}
		send(event{Finish: resp.Finish, Usage: resp.Usage})
	}))
	t.Cleanup(server.Close)
	return &Provider{BaseURL: server.URL, Model: "acme-1", Key: "test"}
}

func decode(in request) *nanoagent.Request {
	req := &nanoagent.Request{
		Instructions: in.System,
		Tools:        in.Tools,
		Settings:     nanoagent.Settings{Temperature: in.Temperature, MaxTokens: in.MaxTokens, ToolChoice: in.ToolChoice},
	}
	for _, t := range in.Turns {
		var calls []nanoagent.ToolCall
		for _, c := range t.Calls {
			calls = append(calls, nanoagent.NewToolCall(c.ID, c.Name, c.Args))
		}
		m := nanoagent.Assistant(t.Text, calls...)
		m.Role, m.CallID, m.IsError = t.Role, t.CallID, t.Failed
		req.Messages = append(req.Messages, m)
	}
	return req
}

// errorEvent has no event for a cut reply, which simply ends.
func errorEvent(err error) (e event, ok bool) {
	if failure, ok := errors.AsType[*nanoagent.ProviderError](err); ok {
		e.Wait = int(failure.RetryAfter.Milliseconds())
	}
	for code, kind := range kinds {
		if errors.Is(err, kind) {
			e.Error = code
		}
	}
	return e, e.Error != ""
}
