package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/schema"
	"github.com/nanoagent/nanoagent/providertest"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

const (
	completions = "POST /v1/chat/completions"
	ask         = `{"model":"any","messages":[{"role":"user","content":"hi"}],"stream":%t,"stream_options":{"include_usage":true}}`
)

// with returns a request that has more fields.
func with(stream bool, fields ...string) string {
	return "{" + strings.Join(append(fields, fmt.Sprintf(ask, stream)[1:]), ",")
}

func used(in, out int) providertest.Step {
	return providertest.Respond(nanoagent.Response{Usage: nanoagent.Usage{InputTokens: in, OutputTokens: out}})
}

func finish(reason nanoagent.Finish) providertest.Step {
	return providertest.Respond(nanoagent.Response{Finish: reason})
}

func whoami() *nanoagent.Registry {
	return nanoagent.NewRegistry(nanoagent.NewTool("whoami", "", func(ctx context.Context, _ struct{}) (string, error) {
		key, _ := nanoagent.KeyFrom(ctx)
		return key.Owner, nil
	}))
}

// chunks streams a completion, and returns a word for each chunk.
func (c client) chunks(fields ...string) (list []string) {
	next := c.stream(completions, with(true, fields...))
	for e, ok := next(); ok; e, ok = next() {
		var chunk struct {
			completion
			errorBody
		}
		switch {
		case json.Unmarshal([]byte(e.Data), &chunk) != nil:
			list = append(list, e.Data)
		case chunk.Error.Code != "":
			list = append(list, "error:"+chunk.Error.Code)
		case chunk.Usage != nil:
			list = append(list, fmt.Sprint("usage:", chunk.Usage.Total))
		case chunk.Choices[0].FinishReason != nil:
			list = append(list, "finish:"+*chunk.Choices[0].FinishReason)
		default:
			list = append(list, chunk.Choices[0].Delta.Content)
		}
	}
	return list
}

func TestStreamHoldsOnlyTheAnswer(t *testing.T) {
	together, say := providertest.Together, providertest.Stream
	cut := together(say("One "), providertest.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrCutStream, Message: "secret"}))
	for name, test := range map[string]struct {
		tools *nanoagent.Registry
		steps []providertest.Step
		want  string
	}{
		"live":             {nil, []providertest.Step{together(say("One ", "two"), used(3, 2))}, "One |two|finish:stop|usage:5|[DONE]"},
		"retry, the same":  {nil, []providertest.Step{cut, say("On", "e two")}, "One |two|finish:stop|usage:0|[DONE]"},
		"retry, different": {nil, []providertest.Step{cut, say("Two")}, "One |error:reply_withdrawn"},
		"retry, a prefix":  {nil, []providertest.Step{cut, say("Oneself")}, "One |error:reply_withdrawn"},
		"retries spent":    {nil, []providertest.Step{cut, cut}, "One |error:unavailable"},
		"truncated":        {nil, []providertest.Step{together(say("One"), finish("length"))}, "One|finish:length|usage:0|[DONE]"},
		"refused":          {nil, []providertest.Step{finish("content_filter")}, "finish:content_filter|usage:0|[DONE]"},
		"tools": {whoami(), []providertest.Step{together(say("Let me look."), providertest.Call("whoami", "{}"), used(1, 1)), cut, together(rt.Echo, used(3, 2))},
			"re: ann|finish:stop|usage:7|[DONE]"},
	} {
		t.Run(name, func(t *testing.T) {
			agent := rt.Agent(t, test.steps...)
			agent.Tools, agent.Limits = test.tools, nanoagent.Limits{Retries: 1, RetryDelay: 1}
			rt.Equal(t, strings.Join(serve(t, Options{Agent: agent}).chunks(), "|"), test.want)
		})
	}
}

func TestRequestReachesTheModel(t *testing.T) {
	script := providertest.New(t, providertest.Reply("A dot."))
	c := serve(t, Options{Model: "acme/help", Agent: &nanoagent.Agent{Provider: script, Instructions: "Host.", Settings: nanoagent.Settings{MaxTokens: 100}}})
	got, _ := call[completion](c, completions, `{"temperature":0,"max_tokens":5000,"top_p":1,"tools":[],"stop":null,"n":1,"messages":[
		{"role":"system","content":"Be brief."}, {"role":"developer","content":[{"type":"text","text":"In English."}]},
		{"role":"user","content":"half \ud83d"}, {"role":"assistant","content":null,"refusal":"No."},
		{"role":"user","content":[{"type":"text","text":"And this?"},{"type":"image_url","image_url":{"url":"data:image/png;base64,`+pngBase64+`"}}]}]}`, 200)
	rt.Equal(t, []string{got.Model, got.Choices[0].Message.Content}, []string{"acme/help", "A dot."})
	req := script.Requests()[0]
	rt.Equal(t, req.Instructions, "Host.\n\nBe brief.\n\nIn English.")
	rt.Equal(t, req.Settings, nanoagent.Settings{Temperature: new(0.0), MaxTokens: 100})
	m := req.Messages
	rt.Equal(t, []string{m[0].Text(), m[1].Text(), m[2].Text(), m[2].Parts[1].MediaType}, []string{"half \uFFFD", "No.", "And this?", "image/png"})
	rt.Equal(t, get[model](c, "/v1/models/acme/help").ID, "acme/help")
	c.refused("GET /v1/models/other", "", 404, "not_found")
	rt.Equal(t, get[sessionList](c, "/v1/sessions").Sessions, []sessionInfo{})
}

func TestUnsupportedRequestsAreRefused(t *testing.T) {
	c := serve(t, Options{Agent: rt.Agent(t)})
	for _, field := range []string{`"n":2`, `"tool_choice":"required"`, `"tool_choice":{"type":"function"}`, `"function_call":{"name":"f"}`,
		`"stop":{}`, `"stop":"` + strings.Repeat("x", 1001) + `"`, `"logprobs":true`, `"temperature":3`,
		`"max_tokens":-1`, `"response_format":{"type":"yaml"}`, `"stream":"yes"`, meeting(`{"type":7}`), meeting(`{"type":"array"}`), meeting(`{"$ref":"other.json"}`),
		meeting(`{"$defs":{"a":{"items":{"$ref":"#/$defs/a"}}},"$ref":"#/$defs/a"}`), meeting(doubling(40))} {
		c.refused(completions, `{"messages":[{"role":"user","content":"hi"}],`+field+`}`, 400, "invalid_request")
	}
	for _, message := range []string{``, `{"role":"system","content":"x"}`, `{"role":"user","content":" "}`, `{"role":"tool","content":"x"}`,
		`{"role":"wizard","content":"x"}`, `{"role":"user","content":7}`, `{"role":"user","content":[{"type":"input_audio"}]}`,
		`{"role":"user","content":[{"type":"image_url","image_url":{"url":"` + c.server.URL + `/a.png"}}]}`,
		`{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,aGk="}}]}`} {
		c.refused(completions, `{"stream":true,"messages":[`+message+`]}`, 400, "invalid_request")
	}
}

func meeting(s string) string {
	return `"response_format":{"type":"json_schema","json_schema":{"name":"s","schema":` + s + `}}`
}

// doubling returns a short schema whose innermost part applies 2^n times.
func doubling(n int) string {
	defs := []string{fmt.Sprintf(`"d%d":{}`, n)}
	for i := range n {
		defs = append(defs, fmt.Sprintf(`"d%d":{"properties":{"a":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}}}`, i, i+1))
	}
	return `{"$ref":"#/$defs/d0","$defs":{` + strings.Join(defs, ",") + `}}`
}

func TestStopSequences(t *testing.T) {
	for _, test := range []struct{ stop, reply, want string }{
		{`"\nUser:"`, "Hi.\n|Us|er: more", "Hi."},
		{`["\nUser:",""]`, "Hi.\n|Us|ed.|\nU", "Hi.|\nUsed.|\nU"},
		{`["b","abc"]`, "xa|b|c", "x"},
		{`["b","abc"]`, "xa|b|d", "x|a"},
		{`"退款"`, "a退|货退|款", "a|退货"},
		{`"!"`, "a!|" + strings.Repeat("b", 2000) + "|c", "a"},
	} {
		reply := providertest.Stream(strings.Split(test.reply, "|")...)
		c := serve(t, Options{Agent: rt.Agent(t, reply, reply)})
		rt.Equal(t, strings.Join(c.chunks(`"stop":`+test.stop), "|"), test.want+"|finish:stop|usage:0|[DONE]")
		got, _ := call[completion](c, completions, with(false, `"stop":`+test.stop), 200)
		rt.Equal(t, got.Choices[0].Message.Content, strings.ReplaceAll(test.want, "|", ""))
	}
}

func TestJSONMode(t *testing.T) {
	say := providertest.Reply
	script := providertest.New(t, say("```json\n{\"title\": \"Hi\"}\n```"), say(`{}`), say(`{"n":1}`), say("no"), say("[]"), say("7"), say(`{"cut":"of`))
	c := serve(t, Options{Agent: &nanoagent.Agent{Provider: script}})
	const anyObject = `"response_format":{"type":"json_object"}`
	rt.Equal(t, c.chunks(anyObject)[:2], []string{`{"title":"Hi"}`, "finish:stop"})

	const counted = `{"$defs":{"n":{"type":"integer"}},"properties":{"n":{"$ref":"#/$defs/n"}},"required":["n"],"examples":[{"id":"x"}]}`
	got, _ := call[completion](c, completions, with(false, meeting(counted)), 200)
	rt.Equal(t, got.Choices[0].Message.Content, `{"n":1}`)
	req := script.Requests()[2]
	rt.Equal(t, strings.Contains(req.Instructions, `"required":["n"]`) && strings.Contains(req.Messages[2].Text(), "missing property 'n'"), true)

	c.refused(completions, with(false, anyObject), 422, "invalid_answer")
}

// The client keeps the history and sends it again, so memory would gain it with each request.
func TestLongHistoryIsNotConsolidated(t *testing.T) {
	script, memory := providertest.New(t, providertest.Reply("no"), providertest.Reply("{}")), new(memstore.Memory)
	c := serve(t, Options{Agent: &nanoagent.Agent{Provider: script, Memory: memory}})
	history := strings.Repeat(`{"role":"user","content":"a"},{"role":"assistant","content":"b"},`, 30)
	call[completion](c, completions, `{"response_format":{"type":"json_object"},"messages":[`+history+`{"role":"user","content":"c"}]}`, 200)
	rt.Equal(t, len(script.Requests()[1].Messages), 63)
}

func TestClientsToolsArePassedOver(t *testing.T) {
	script := providertest.New(t, providertest.Reply("Sunny."))
	got, _ := call[completion](serve(t, Options{Agent: &nanoagent.Agent{Provider: script}}), completions, `{
		"tools":[{"type":"function","function":{"name":"weather"}}],"tool_choice":"auto","messages":[{"role":"user","content":"Weather?"},
		{"role":"assistant","content":null,"tool_calls":[{"id":"c","type":"function","function":{"name":"weather","arguments":"{\"at\":1}"}}]},
		{"role":"tool","tool_call_id":"c","content":"sun"}]}`, 200)
	rt.Equal(t, got.Choices[0].Message.Content, "Sunny.")
	req := script.Requests()[0]
	rt.Equal(t, len(req.Tools), 0)
	rt.Equal(t, []string{string(req.Messages[1].ToolCalls()[0].Args), req.Messages[2].Text()}, []string{`{"at":1}`, "sun"})
}

func TestFailuresHaveAStatus(t *testing.T) {
	for _, test := range []struct {
		kind   error
		status int
		code   string
	}{
		{nanoagent.ErrAuth, 500, "internal"}, {nanoagent.ErrRateLimit, 429, "rate_limit_exceeded"},
		{nanoagent.ErrUnavailable, 503, "unavailable"}, {nanoagent.ErrContextFull, 400, "context_length_exceeded"},
	} {
		fail := providertest.Fail(&nanoagent.ProviderError{Kind: test.kind, Message: "secret"})
		c := serve(t, Options{Agent: rt.Agent(t, fail, fail)})
		c.refused(completions, fmt.Sprintf(ask, false), test.status, test.code)
		c.refused(completions, fmt.Sprintf(ask, true), test.status, test.code)
	}
}

func TestApprovalInChat(t *testing.T) {
	refund := providertest.Call("refund", "{}")
	agent := rt.Agent(t, refund, refund, rt.Echo)
	tools, runs := rt.Refund()
	agent.Tools = tools
	serve(t, Options{Agent: agent}).refused(completions, fmt.Sprintf(ask, false), 422, "needs_approval")
	rt.Equal(t, runs.Load(), 0)

	asking := *agent
	asking.Approve = func(ctx context.Context, _ nanoagent.ToolCall) (nanoagent.Decision, error) {
		key, _ := nanoagent.KeyFrom(ctx)
		return nanoagent.Decision{Approve: key.Owner == "ann"}, nil
	}
	rt.Equal(t, serve(t, Options{Agent: &asking}).chunks()[0], "re: done")
}

func TestOfficialNodeClient(t *testing.T) {
	if os.Getenv("NANOAGENT_NODE_DIR") == "" {
		t.Skip("to run this test, run `npm install openai` in some folder and set NANOAGENT_NODE_DIR to it")
	}
	hello := providertest.Together(providertest.Reply("Hello, 世界 and all."), used(3, 2))
	down := providertest.Fail(nanoagent.ErrUnavailable)
	plain := serve(t, Options{Agent: rt.Agent(t, hello, hello, hello, hello, providertest.Together(providertest.Stream("Hel"), down))})
	acting := rt.Agent(t, providertest.Together(providertest.Stream("Let me look."), providertest.Call("whoami", "{}")), rt.Echo,
		providertest.Call("whoami", "{}"), down) // a retry by the client would run past the script
	acting.Tools = whoami()
	out, err := exec.CommandContext(t.Context(), "node", "testdata/openai.cjs", plain.server.URL, serve(t, Options{Agent: acting}).server.URL, pngBase64).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func FuzzChatRequest(f *testing.F) {
	f.Add(fmt.Sprintf(ask, true))
	f.Add(`{"stop":[1],"messages":[{"role":"assistant","content":[{"type":"refusal","refusal":"x"}]},{"role":"user","content":null}]}`)
	f.Add(`{"messages":[{"role":"user","content":[{"type":"file","file":{"file_data":"data:;base64,` + pngBase64 + `"}}]}]}`)
	f.Add(with(false, `"stop":["k",""]`, meeting(doubling(2))))
	f.Add(`{"messages":[{"role":"user","content":"a"},{"role":"assistant","tool_calls":[{"function":{"arguments":"["}}]},{"role":"tool"}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		var q chatRequest
		if unmarshal([]byte(body), &q, jsonx.Lenient) != nil {
			return
		}
		if source, _ := q.ResponseFormat.schema(); source != nil {
			compiled, err := schema.Compile(source) // as the session will
			rt.Must(t, err)
			_ = compiled.Read(body, new(json.RawMessage))
		}
		if half := body[:len(body)/2]; !strings.HasPrefix(q.Stop.cut(body), q.Stop.safe(half)) {
			t.Errorf("%q would be sent and taken back", q.Stop.safe(half))
		}
		agent := rt.Agent(t)
		agent.Provider = providertest.New(nil, providertest.Reply("ok"))
		if msgs, err := q.apply(agent); err == nil { // what is accepted must be fit to send
			_, err := agent.Run(t.Context(), msgs)
			rt.Must(t, err)
		}
	})
}
