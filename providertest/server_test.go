package providertest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

const hello = `{"model":"m","messages":[{"role":"user","content":"hi"}]}`

func post(t *testing.T, client *http.Client, url, body string, header ...string) (status int, reply string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data)
}

func contains(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, w := range want {
		if !strings.Contains(got, w) {
			t.Errorf("want %q in:\n%s", w, got)
		}
	}
}

// Each model family has rules of its own for reasoning, which the server enforces.
func TestAgentLoopsOnEveryModelFamily(t *testing.T) {
	for _, c := range []struct {
		model    string
		protocol provider.Protocol
	}{
		{"openai/gpt-5", provider.Responses}, {"openai/o3", provider.Chat}, {"deepseek/deepseek-reasoner", ""}, {"mistral/magistral-small-latest", ""},
		{"anthropic/claude-sonnet-4-5", ""}, {"anthropic/claude-opus-4-7", ""},
		{"gemini/gemini-2.5-flash", ""}, {"gemini/gemini-3-pro-preview", ""}, {"gemini/gemini-3-pro-preview", provider.Chat},
	} {
		t.Run(c.model+string(c.protocol), func(t *testing.T) {
			oslo, rome := providertest.Call("weather", `{"city":"Oslo"}`), providertest.Call("weather", `{"city":"Rome"}`)
			server := providertest.NewServer(t,
				providertest.Together(providertest.Think("Hm."), providertest.Think(""), oslo, rome), oslo,
				providertest.Together(providertest.Think("So."), providertest.Reply("Cold.")), oslo, providertest.Reply("Still."))
			agent := &nanoagent.Agent{
				Provider: connect(t, c.model, provider.Options{BaseURL: server.URL, APIKey: "k", Protocol: c.protocol}),
				Tools:    nanoagent.NewRegistry(weather), Settings: nanoagent.Settings{ReasoningEffort: "high", Temperature: new(0.2)},
			}
			msgs := []nanoagent.Message{nanoagent.User("Weather?")}
			for e, err := range agent.Stream(t.Context(), msgs) {
				if err != nil {
					t.Fatal(err)
				} else if e.Result != nil {
					msgs = append(msgs, e.Result.Messages...)
				}
			}
			if res, err := agent.Run(t.Context(), append(msgs, nanoagent.User("And now?"))); err != nil || res.Text() != "Still." {
				t.Fatal(res.Text(), err)
			}
			const again = `assistant: weather({"city":"Oslo"})`
			server.Expect("user: Weather?", again+` weather({"city":"Rome"})`, "tool: 4°C in Oslo", "tool: 4°C in Rome",
				again, "tool: 4°C in Oslo", "assistant: Cold.", "user: And now?", again, "tool: 4°C in Oslo")
			if first, last := server.Requests()[0], server.Requests()[4]; !first.Stream || last.Stream || !strings.HasSuffix(c.model, "/"+last.Request.Model.Model) {
				t.Errorf("the requests are %+v and %+v", first, last)
			}
		})
	}
}

func TestServerFailsTheTest(t *testing.T) {
	for _, c := range []struct {
		path, body, reply, failure string
		status                     int
	}{
		{"/chat/completions", `{"model":"m"}`, `"param":"messages"`, "messages: this field is required", 400},
		{"/responses", `{"model":"m"}`, `"type":"invalid_request_error"`, "input: this field is required", 400},
		{"/v1/messages", hello, `"type":"error"`, "anthropic-version", 400},
		{"/models/m:generateContent", `{}`, `"status":"INVALID_ARGUMENT"`, "contents: this field is required", 400},
		{"/chat/completions", strings.Replace(hello, `"m"`, `"x"`, 1), "model_not_found", "does not exist", 404},
		{"/chat/completions", strings.Repeat(" ", 32<<20) + hello, "32 MiB", "32 MiB", 413},
		{"/chat", hello, "no such endpoint", "POST /chat", 404},
	} {
		var v verdict
		server := providertest.NewServer(&v, providertest.Reply("unused"))
		server.SetModels("m")
		status, reply := post(t, http.DefaultClient, server.URL+c.path, c.body)
		contains(t, fmt.Sprint(status, reply), fmt.Sprint(c.status), c.reply)
		contains(t, v.end(), c.failure, "0 of the server's 1 steps")
	}

	var v verdict
	server := providertest.NewServer(&v, func(context.Context, *request) (*response, error) { panic("oops") })
	for range 2 {
		post(t, http.DefaultClient, server.URL+"/chat/completions", hello)
	}
	contains(t, v.end(), "a step panicked: oops", "no step for request 2")
}

func TestServerKeyAndModels(t *testing.T) {
	for _, protocol := range protocols {
		var v verdict
		server := providertest.NewServer(&v)
		server.SetKey("right")
		server.SetModels("a", "b")
		opts := provider.Options{BaseURL: server.URL, Protocol: protocol, APIKey: "right"}
		if names, err := provider.Models(t.Context(), "custom", opts); !slices.Equal(names, []string{"a", "b"}) || v.Failed() {
			t.Errorf("%s: %q, %v", protocol, names, err)
		}
		opts.APIKey = "wrong"
		if _, err := connect(t, "custom/a", opts).Chat(t.Context(), &request{Messages: []nanoagent.Message{nanoagent.User("hi")}}); !errors.Is(err, nanoagent.ErrAuth) {
			t.Errorf("%s: %v", protocol, err)
		}
		contains(t, v.end(), "the server rejected")
	}
}

// A fault means the same to an agent, whether a Script or a Server plays it.
func TestFaultsMatchTheScript(t *testing.T) {
	for want, step := range map[error]providertest.Step{
		nanoagent.ErrRateLimit:   providertest.Status(429, time.Second),
		nanoagent.ErrUnavailable: providertest.Status(502, 0),
		nanoagent.ErrAuth:        providertest.Status(401, 0),
		nanoagent.ErrQuota:       providertest.Status(402, 0),
		nanoagent.ErrCutStream:   providertest.Cut(providertest.Reply("It was")),
		nanoagent.ErrBadReply:    providertest.Raw(200, "text/html", "<html>Sign in</html>"),
		nanoagent.ErrBadCall:     providertest.Fail(nanoagent.ErrBadCall),
		nanoagent.ErrRefused:     providertest.Fail(nanoagent.ErrRefused),
	} {
		models := map[provider.Protocol]nanoagent.LLMProvider{"script": providertest.New(t, step)}
		for _, protocol := range protocols {
			models[protocol] = connect(t, "custom/m", provider.Options{BaseURL: providertest.NewServer(t, step).URL, Protocol: protocol})
		}
		for name, model := range models {
			agent := &nanoagent.Agent{Provider: model, Limits: nanoagent.Limits{Retries: -1}}
			if _, err := agent.Run(t.Context(), []nanoagent.Message{nanoagent.User("hi")}); !errors.Is(err, want) {
				t.Errorf("%s: want %q, got %v", name, want, err)
			}
		}
	}
}

func TestCloseEndsAStall(t *testing.T) {
	server := providertest.NewServer(nil, providertest.Together(providertest.Stream("It was"), providertest.Hang()))
	model := connect(t, "custom/m", provider.Options{BaseURL: server.URL})
	_, err := model.Chat(t.Context(), &request{Messages: []nanoagent.Message{nanoagent.User("hi")}, OnDelta: func(nanoagent.Delta) { server.Close() }})
	if !errors.Is(err, nanoagent.ErrCutStream) {
		t.Error(err)
	}
}

func TestServerKeepsTheLastRequests(t *testing.T) {
	server := providertest.NewServerFunc(t, providertest.Reply("ok"))
	for i := range 1002 {
		post(t, http.DefaultClient, fmt.Sprint(server.URL, "/v1/chat/completions?n=", i), hello, "X-Mine", "yes")
	}
	got := server.Requests()
	if r := got[0]; len(got) != 1000 || r.Path != "/v1/chat/completions?n=2" || string(r.Body) != hello || r.Header.Get("X-Mine") != "yes" || r.Protocol != "chat" {
		t.Errorf("%d requests, from %+v", len(got), r)
	}
}
