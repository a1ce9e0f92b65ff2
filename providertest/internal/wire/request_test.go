package wire

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
)

// A sample is a request that its vendor accepts. SIGN(text) stands for the model's signature.
type sample struct{ path, model, body string }

const schema = `{"type":"object","properties":{"q":{"type":"string"}}}`

var (
	chat = sample{"/chat/completions", "m", `{"model":"MODEL","temperature":0.5,"max_tokens":9,
		"tools":[{"type":"function","function":{"name":"f","parameters":` + schema + `}}],"messages":[
		{"role":"user","content":"hi"},
		{"role":"assistant","content":null,"tool_calls":[{"id":"c1","type":"function","function":{"name":"f","arguments":"{}"}}]},
		{"role":"tool","tool_call_id":"c1","content":"ok"}]}`}
	responses = sample{"/responses", "gpt-5", `{"model":"MODEL","store":false,
		"tools":[{"type":"function","name":"f","strict":false,"parameters":` + schema + `}],"input":[
		{"role":"user","content":[{"type":"input_text","text":"hi"}]},
		{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"SIGN(rs_1)"},
		{"type":"function_call","id":"fc_1_r","call_id":"c1","name":"f","arguments":"{}"},
		{"type":"function_call_output","call_id":"c1","output":"ok"}]}`}
	anthropic = sample{"/v1/messages", "claude-opus-4-20250514", `{"model":"MODEL","max_tokens":2000,"thinking":{"type":"enabled","budget_tokens":1024},
		"tools":[{"name":"f","input_schema":` + schema + `}],"messages":[
		{"role":"user","content":[{"type":"text","text":"hi"}]},
		{"role":"assistant","content":[{"type":"thinking","thinking":"hm","signature":"SIGN(hm)"},{"type":"tool_use","id":"c1","name":"f","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","content":"ok"}]}]}`}
	gemini = sample{"/v1beta/models/MODEL:generateContent", "gemini-3-pro", `{"generation_config":{"thinkingConfig":{"thinkingLevel":"LOW"}},
		"tools":[{"functionDeclarations":[{"name":"f","parametersJsonSchema":` + schema + `}]}],"contents":[
		{"role":"user","parts":[{"text":"hi"}]},
		{"role":"model","parts":[{"functionCall":{"name":"f","args":{}},"thoughtSignature":"SIGN(f)"}]},
		{"role":"user","parts":[{"functionResponse":{"name":"f","response":{"output":"ok"}}}]}]}`}
)

func (s sample) http() (Protocol, *http.Request) {
	r := httptest.NewRequest(http.MethodPost, strings.ReplaceAll(s.path, "MODEL", s.model), nil)
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Anthropic-Version", "2023-06-01")
	p, _ := Route(r)
	return p, r
}

func (s sample) signed() sample {
	var signer Request
	signer.Protocol, _ = s.http()
	signer.Model.Model = s.model
	signer.prefix = newPrefix(nil, []nanoagent.ToolSpec{{Name: "f", Schema: []byte(schema)}})
	signer.prefix.add(nanoagent.RoleUser, nanoagent.Text("hi"))
	s.body = strings.ReplaceAll(s.body, "SIGN(hm)", signer.signThinking("hm"))
	for _, text := range []string{"rs_1", "f"} {
		s.body = strings.ReplaceAll(s.body, "SIGN("+text+")", signer.sign(text))
	}
	return s
}

func (s sample) on(model string) sample { s.model = model; return s }

func (s sample) with(old, replacement string) sample {
	s.body = strings.Replace(s.body, old, replacement, 1)
	return s
}

func (s sample) plus(member string) sample { return s.with("{", "{"+member+",") }

// expect checks that s gets a 400 that says want, or is accepted if want is empty.
func (s sample) expect(t *testing.T, want string) *Request {
	t.Helper()
	p, r := s.http()
	body := strings.ReplaceAll(s.signed().body, "MODEL", s.model)
	req, err := Decode(p, r, []byte(body))
	if err == nil && (want != "" || req.Messages[2].ToolName != "f" || req.Messages[2].Text() != "ok") ||
		err != nil && (want == "" || err.Status != http.StatusBadRequest || !strings.Contains(err.Message, want)) {
		t.Errorf("%s on %s: want %q, got %+v for\n%s", p, s.model, want, err, body)
	}
	return req
}

func TestRejections(t *testing.T) {
	const marked = `{"type":"text","text":"x","cache_control":{"type":"ephemeral"}},`
	for _, c := range []struct {
		sample
		want string
	}{
		{chat, ""}, {responses, ""}, {anthropic, ""}, {gemini, ""},

		{chat.with("hi", "\xff"), "invalid UTF-8"},
		{chat.plus(`"model":"x"`), "duplicate"},
		{chat.with("hi", " "), "messages.0.content: must not be blank"},
		{chat.with(`"ok"`, `""`), "messages.2.content: must not be blank"},
		{chat.with(`"tool_call_id":"c1"`, `"tool_call_id":"c2"`), "answers no open call"},
		{chat.with(`"role":"tool"`, `"role":"user"`), "followed at once by its result"},
		{chat.with(`"{}"`, `"{"`), "must be a JSON object"},
		{chat.with("c1", strings.Repeat("c", 41)), "longer than 40"},
		{chat.with(`"name":"f"`, `"name":"f g"`), "tools.0.function.name"},
		{chat.with(schema, `{"type":"object"}`), "missing properties"},
		{chat.with(`{"type":"string"}`, `true`), "must be an object"},
		{chat.with(`{"type":"string"}`, `{"type":"array"}`), "Invalid schema for function 'f': array schema missing items"},
		{chat.with(`{"type":"string"}`, `{"$ref":"#/$defs/x"}`), "leads nowhere"},
		{chat.with(`{"type":"string"}`, `{"$ref":"#"}`), ""},
		{chat.with(`{"type":"string"}`, `{"$ref":"#/properties/%71"}`), ""},
		{chat.with(`"hi"`, `[{"type":"image_url","image_url":{"url":"data:image/png;base64,R0lGODlh"}}]`), "looks like image/gif"},
		{chat.plus(`"max_completion_tokens":9`), "together"},
		{chat.plus(`"stream_options":{}`), "stream is true"},
		{chat.plus(`"tool_choice":{"type":"function","function":{"name":"g"}}`), `no tool is named "g"`},
		{chat.on("o3"), "use max_completion_tokens"},
		{chat.on("gpt-6.2-sol"), "use max_completion_tokens"},
		{chat.on("deepseek-reasoner"), "reasoning_content"},
		{chat.on("mistral-small-latest"), "9 letters"},
		{chat.on("gemini-3-pro"), "thought_signature"},

		{responses.plus(`"max_tokens":20`), "max_tokens: unknown field"},
		{responses.plus(`"temperature":0`), "not supported"},
		{responses.signed().on("o3"), "invalid signature"},
		{responses.with(`,"encrypted_content":"SIGN(rs_1)"`, ""), "encrypted_content: this field is required"},
		{responses.with(`{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"SIGN(rs_1)"},`, ""), "required reasoning item"},
		{responses.with(`"strict":false`, `"strict":true`), "additionalProperties"},
		{responses.with(`"role":"user"`, `"role":"assistant"`), `"input_text" is not one of`},
		{responses.with(`"c1"`, `"c2"`), "answers no open call"},

		{anthropic.with(`"max_tokens":2000,`, ""), "max_tokens: this field is required"},
		{anthropic.with("2000", "1024"), "less than max_tokens"},
		{anthropic.plus(`"temperature":0`), "when thinking is enabled"},
		{anthropic.plus(`"tool_choice":{"type":"any"}`), "forces tool use"},
		{anthropic.plus(`"system":[` + strings.Repeat(marked, 5) + `{"type":"text","text":"x"}]`), "at most 4"},
		{anthropic.on("claude-opus-4-7"), "adaptive"},
		{anthropic.on("claude-sonnet-5-5").with(`"enabled","budget_tokens":1024`, `"disabled"`), "between_tools"},
		{anthropic.with(`"hi"`, `"\n"`), "blank"},
		{anthropic.with(`"c1"`, `"functions.f:0"`), "letters, digits"},
		{anthropic.with(`"thinking":"hm"`, `"thinking":"hm "`), "Invalid `signature`"},
		{anthropic.signed().on("claude-sonnet-4-5"), ""},
		{anthropic.with(`{"type":"thinking","thinking":"hm","signature":"SIGN(hm)"},`, ""), "start with its thinking block"},
		{anthropic.with(`{"type":"tool_result"`, marked+`{"type":"tool_result"`), "followed at once"},
		{anthropic.with(`"ok"}]}`, `"ok"}]},{"role":"assistant","content":[{"type":"tool_use","id":"c1","name":"f","input":{}}]}`), "unique"},

		{gemini.with(`,"thoughtSignature":"SIGN(f)"`, ""), "thoughtSignature: this field is required"},
		{gemini.with("SIGN(f)", skipSignature), ""},
		{gemini.signed().on("gemini-3-flash"), "invalid signature"},
		{gemini.on("gemini-2.5-flash"), "Thinking level is not supported"},
		{gemini.with(`"model"`, `"assistant"`), "is not one of"},
		{gemini.with(`{"output":"ok"}`, `"ok"`), "must be an object"},
		{gemini.with(`"name":"f","response"`, `"name":"g","response"`), "answers no open call"},
		{gemini.with(`"parametersJsonSchema":{`, `"parameters":{"additionalProperties":false,`), "additionalProperties: unknown field"},
		{gemini.with(`"parametersJsonSchema":{`, `"parametersJsonSchema":{"$schema":"x",`), "$schema"},
	} {
		c.expect(t, c.want)
	}
}

// An accepted request has messages, and no input makes the decoder panic.
func FuzzDecode(f *testing.F) {
	samples := []sample{chat, responses, anthropic, gemini}
	for i, s := range samples {
		f.Add(uint8(i), strings.ReplaceAll(s.signed().body, "MODEL", s.model))
	}
	f.Add(uint8(0), `{"model":"m","messages":[{"role":"system","content":"x"}]}`)
	f.Fuzz(func(t *testing.T, i uint8, body string) {
		p, r := samples[i%4].http()
		if req, err := Decode(p, r, []byte(body)); err == nil && len(req.Messages) == 0 {
			t.Error("accepted with no message")
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	for _, n := range []int{10, 1000} {
		const turn = `{"role":"user","content":[{"type":"text","text":"hi"}]},{"role":"assistant","content":"ho"},`
		s := anthropic.with(`"messages":[`, `"messages":[`+strings.Repeat(turn, n/2))
		p, r := s.http()
		body := []byte(strings.ReplaceAll(s.signed().body, "MODEL", s.model))
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			for b.Loop() {
				if _, err := Decode(p, r, body); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
