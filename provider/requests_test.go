package provider_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

// sent returns the body of one request.
func sent(t testing.TB, s *stub, p nanoagent.LLMProvider, req *nanoagent.Request) string {
	t.Helper()
	_, _ = p.Chat(t.Context(), req)
	if !json.Valid([]byte(s.body)) {
		t.Fatalf("the body is not JSON: %s", s.body)
	}
	return s.body
}

// afterCall is a history that ends in a result, with the reasoning and call of the given model.
func afterCall(model, id string, result ...nanoagent.Part) []nanoagent.Message {
	call := nanoagent.ToolCall{ID: id, Name: "f", Args: json.RawMessage(`{"a": 1}`)}
	m := nanoagent.Assistant("", call)
	m.Model, m.Parts = model, append([]nanoagent.Part{{Kind: nanoagent.PartReasoning, Text: "private", Signature: "chat:reasoning_content"}}, m.Parts...)
	answer := nanoagent.ToolResult(call, "")
	answer.Parts = result
	return append(hello(), m, answer)
}

func TestWritingRequests(t *testing.T) {
	type request = nanoagent.Request
	type settings = nanoagent.Settings
	tools := []nanoagent.ToolSpec{{Name: "f"}}
	tuned := func(effort, choice string, limit int) request {
		return request{Tools: tools, Settings: settings{Temperature: new(0.0), MaxTokens: limit, ReasoningEffort: effort, ToolChoice: choice}}
	}
	files := request{Messages: []nanoagent.Message{{Role: nanoagent.RoleUser, Parts: []nanoagent.Part{nanoagent.Text("a"), nanoagent.File([]byte(png)), nanoagent.File([]byte(pdf))}}}}
	foreign := request{Messages: afterCall("moonshot/kimi-k2", "functions.add:0"), Settings: settings{ReasoningEffort: "low"}}
	screenshot := request{Messages: append(afterCall("", "1", nanoagent.File([]byte(png))), nanoagent.User("more"))}
	closed := json.RawMessage(js("{'type':'object','properties':{'a':{'type':'string'}},'required':['a'],'additionalProperties':false}"))
	optional := json.RawMessage(js("{'type':'object','properties':{'a':{'type':'string'}},'additionalProperties':false}"))
	bounded := json.RawMessage(js("{'type':'object','properties':{'a':{'type':'integer','minimum':1}},'additionalProperties':false}"))
	streamed := request{OnDelta: func(nanoagent.Delta) {}}

	for _, c := range []struct {
		model string // and then the protocol, if it is not the row's
		req   request
		want  []string
	}{
		{"custom/m", request{Instructions: "be <brief>", Settings: settings{ToolChoice: "auto"}}, []string{"{'model':'m','messages':[{'role':'system','content':'be <brief>'},{'role':'user','content':'hi'}]}"}},
		{"custom/m", tuned("low", "f", 9), []string{"'temperature':0", "'max_tokens':9", "'reasoning_effort':'low'", "'tool_choice':{'type':'function','function':{'name':'f'}}", "'parameters':{'type':'object','properties':{}}"}},
		{"custom/m", streamed, []string{"'stream':true,'stream_options':{'include_usage':true}"}},
		{"custom/m", files, []string{"{'type':'image_url','image_url':{'url':'data:image/png;base64,iVBORw0KGgo='}}", "'file_data':'data:application/pdf;base64,JVBERi0xLjc='"}},
		{"custom/m", foreign, []string{"!private", "'id':'functions.add:0'", `'arguments':'{\'a\':1}'`, "'content':'(no output)'"}},
		{"custom/m", screenshot, []string{"'content':'(see the attached file)'},{'role':'user','content':[", "image_url", "'text':'more'}]}]"}},
		{"custom/m", request{Messages: []nanoagent.Message{{Role: nanoagent.RoleUser, Parts: []nanoagent.Part{nanoagent.Text("a"), nanoagent.Text("b")}}}}, []string{`'content':'a\n\nb'`}},
		{"custom/m", request{Messages: append(hello(), nanoagent.Assistant("", nanoagent.ToolCall{ID: "1", Name: "f", Args: json.RawMessage(`{"cut`)}))}, []string{"'arguments':'{}'"}},
		{"custom/m", request{AnswerSchema: closed}, []string{"!response_format"}},
		{"custom/gpt-5-mini", tuned("", "", 9), []string{"'max_completion_tokens':9", "!'max_tokens'", "!temperature"}},
		{"openai/gpt-4.1", tuned("", "required", 9), []string{"'messages'", "'max_completion_tokens':9", "!'max_tokens'", "'temperature':0", "'tool_choice':'required'"}},
		{"openai/gpt-4.1", request{Messages: afterCall("", strings.Repeat("x", 41))}, []string{"!xxxx"}},
		{"openai/gpt-4.1", request{Tools: tools, AnswerSchema: closed}, []string{"'response_format':{'type':'json_schema','json_schema':{'name':'answer','strict':true,'schema':{"}},
		{"openai/gpt-4.1", request{AnswerSchema: optional}, []string{"'strict':false"}},
		{"openai/gpt-4", request{AnswerSchema: closed}, []string{"!response_format"}},
		{"openai/o3", tuned("high", "f", 99), []string{"'input'", "!temperature", "'max_output_tokens':99", "'store':false", "'include':['reasoning.encrypted_content']", "'strict':false", "'effort':'high'", "'tool_choice':{'type':'function','name':'f'}"}},
		{"openai/gpt-5", files, []string{"'type':'input_image'", "'type':'input_file'"}},
		{"openai/gpt-5", foreign, []string{"!private", "'type':'function_call_output'", "!functions.add"}},
		{"openai/gpt-5", request{AnswerSchema: closed}, []string{"'text':{'format':{'type':'json_schema','name':'answer','strict':true"}},
		{"openai/gpt-4.1 responses", request{}, []string{"!include"}},
		{"deepseek/deepseek-chat", tuned("", "f", 0), []string{"!thinking", "'tool_choice':{"}},
		{"deepseek/deepseek-chat", tuned("high", "f", 0), []string{"'thinking':{'type':'enabled'}", "'tool_choice':'auto'"}},
		{"deepseek/deepseek-reasoner", tuned("", "required", 0), []string{"'tool_choice':'auto'"}},
		{"deepseek", tuned("none", "required", 0), []string{"'thinking':{'type':'disabled'}", "!reasoning_effort", "'required'"}},
		{"deepseek/deepseek-v4-pro", files, []string{"!image_url", "image/png file is left out"}},
		{"deepseek/deepseek-v4-pro", foreign, []string{"'content':'','reasoning_content':''"}},
		{"moonshot/kimi-k2", foreign, []string{"'reasoning_content':'private'", "'thinking':{'type':'enabled'}", "!reasoning_effort"}},
		{"moonshot/kimi-k2.5", tuned("", "", 0), []string{"!temperature"}},
		{"dashscope", tuned("", "", 0), []string{"!enable_thinking", "!stream"}},
		{"dashscope", tuned("low", "f", 0), []string{"'enable_thinking':true", "'stream':true", "'tool_choice':'auto'"}},
		{"modelscope/m", tuned("none", "", 0), []string{"'enable_thinking':false"}},
		{"volcengine", tuned("low", "", 9), []string{"'thinking':{'type':'enabled'}", "'max_completion_tokens':9"}},
		{"groq/moonshotai/kimi-k2", request{Messages: afterCall("groq/moonshotai/kimi-k2", "1")}, []string{"!reasoning"}},
		{"cerebras/m", request{Messages: afterCall("cerebras/m", "1")}, []string{"!reasoning"}},
		{"mistral", streamed, []string{"!stream_options"}},
		{"mistral", screenshot, []string{"'},{'role':'assistant','content':'(I have the results.)'},{'role':'user'"}},
		{"mistral", files, []string{"'type':'document_url'"}},
		{"mistral", request{AnswerSchema: closed}, []string{"response_format"}},
		{"mistral", request{Tools: tools, AnswerSchema: closed}, []string{"!response_format"}},
		{"minimax", request{}, []string{"'reasoning_split':true"}},
		{"openrouter/anthropic/claude-sonnet-4.5", tuned("low", "", 0), []string{"'model':'anthropic/claude-sonnet-4.5'", "'reasoning':{'effort':'low'}", "!reasoning_effort", "'cache_control'"}},
		{"openrouter/openai/gpt-4.1", request{Instructions: "x"}, []string{"!cache_control"}},
		{"anthropic/claude-sonnet-4-5", tuned("", "f", 0), []string{"'max_tokens':16384", "'temperature':0", "'tool_choice':{'type':'tool','name':'f'}", "!thinking", "'properties':{}},'cache_control'"}},
		{"anthropic/claude-sonnet-4-5-20250929", tuned("high", "required", 4000), []string{"'max_tokens':4000", "'budget_tokens':3000", "!temperature", "'tool_choice':{'type':'auto'}"}},
		{"anthropic/claude-sonnet-4-20250514", tuned("low", "", 0), []string{"'max_tokens':32000", "'budget_tokens':2048"}},
		{"anthropic/claude-haiku-4-5", tuned("high", "", 1024), []string{"'max_tokens':1024", "!thinking"}},
		{"anthropic/claude-haiku-4-5", foreign, []string{"!thinking", "!private", "!functions.add", "'input':{'a':1}"}},
		{"anthropic/claude-haiku-4-5", request{Messages: append(foreign.Messages[:3:3], nanoagent.Assistant("ok"), nanoagent.User("next")), Settings: foreign.Settings}, []string{"budget_tokens"}},
		{"anthropic/claude-opus-4-7", tuned("high", "", 0), []string{"'thinking':{'type':'adaptive'", "'output_config':{'effort':'high'}", "!budget", "!temperature"}},
		{"anthropic/claude-opus-4-7", tuned("none", "f", 0), []string{"'thinking':{'type':'disabled'}", "'tool_choice':{'type':'tool'"}},
		{"anthropic", tuned("none", "", 0), []string{"!disabled", "'output_config':{'effort':'low'}"}},
		{"anthropic", tuned("", "f", 0), []string{"!thinking", "'tool_choice':{'type':'auto'}"}},
		{"openrouter/anthropic/claude-opus-5.5", tuned("none", "required", 0), []string{"'reasoning':{'effort':'low'}", "'tool_choice':'auto'"}},
		{"gemini", tuned("none", "required", 0), []string{"'thinkingLevel':'LOW'", "'mode':'ANY'"}},
		{"gemini/gemini-2.5-pro", tuned("none", "", 0), []string{"'thinkingBudget':2048"}},
		{"gemini/gemini-2.5-flash", tuned("none", "", 0), []string{"'thinkingBudget':0"}},
		{"anthropic/claude-3-haiku-20240307", request{Instructions: "x"}, []string{"'max_tokens':4096", "'system':[{'type':'text','text':'x','cache_control':{'type':'ephemeral'}}]", ",'cache_control':{'type':'ephemeral'}}"}},
		{"anthropic", files, []string{"{'type':'image','source':{'type':'base64','media_type':'image/png','data':'iVBORw0KGgo='}}", "'type':'document'"}},
		{"anthropic", screenshot, []string{"'tool_use_id':'1','content':[{'type':'image'", "}}]},{'type':'text','text':'more'}]}]"}},
		{"anthropic", request{Messages: append(hello(), nanoagent.Assistant(" ", nanoagent.ToolCall{ID: "1", Name: "f"}))}, []string{"'content':[{'type':'tool_use'"}},
		{"anthropic", request{Messages: append(hello(), nanoagent.Assistant(" "), nanoagent.User("b"), nanoagent.Assistant("c"), nanoagent.Assistant("d"))}, []string{`'text':'hi\n\nb'`, "'text':'c'},{'type':'text','text':'d'}"}},
		{"anthropic", request{AnswerSchema: optional, Tools: tools}, []string{"'output_config':{'format':{'type':'json_schema'"}},
		{"anthropic", request{AnswerSchema: bounded}, []string{"!output_config"}},
		{"gemini/gemini-2.5-flash", tuned("low", "f", 9), []string{"parametersJsonSchema", "'maxOutputTokens':9,'temperature':0", "'thinkingBudget':2048", "'mode':'ANY','allowedFunctionNames':['f']"}},
		{"gemini/gemini-2.5-flash", request{AnswerSchema: closed}, []string{"responseJsonSchema"}},
		{"gemini/gemini-2.5-flash", request{AnswerSchema: closed, Tools: tools}, []string{"!responseJsonSchema"}},
		{"gemini/gemini-2.5-flash", foreign, []string{"!thoughtSignature", "'name':'f','response':{'output':'(no output)'}"}},
		{"gemini/gemini-3-pro-preview", foreign, []string{"'thoughtSignature':'skip_thought_signature_validator'", "'thinkingLevel':'LOW'", "!private"}},
		{"gemini/gemini-3-pro-preview chat", foreign, []string{"'extra_content':{'google':{'thought_signature':'skip_thought_signature_validator'}}"}},
		{"gemini", files, []string{"{'inlineData':{'mimeType':'image/png','data':'iVBORw0KGgo='}}", "'mimeType':'application/pdf'"}},
	} {
		t.Run(c.model, func(t *testing.T) {
			model, protocol, _ := strings.Cut(c.model, " ")
			if c.req.Messages == nil {
				c.req.Messages = hello()
			}
			s := &stub{}
			body := sent(t, s, s.provider(t, model, provider.Options{Protocol: provider.Protocol(protocol)}), &c.req)
			if expect(t, body, c.want...); !jsontext.Value(body).IsValid() {
				t.Errorf("a name is repeated in %s", body)
			}
		})
	}
}

func TestCallIDsStayPairedAndApart(t *testing.T) {
	history := append(afterCall("", "functions.add:0"), afterCall("", "functions.add.0")[1:]...)
	for model, pattern := range map[string]string{"mistral": `[a-zA-Z0-9]{9}`, "anthropic": `[a-zA-Z0-9_-]+`} {
		s := &stub{}
		body := sent(t, s, s.provider(t, model, provider.Options{}), &nanoagent.Request{Messages: history})
		ids := regexp.MustCompile(`id":"(`+pattern+`)"`).FindAllStringSubmatch(body, -1)
		if len(ids) != 4 || ids[0][1] != ids[1][1] || ids[2][1] != ids[3][1] || ids[0][1] == ids[2][1] {
			t.Errorf("%s got the ids %q in %s", model, ids, body)
		}
	}
}

var signedCases = []struct {
	protocol    provider.Protocol
	reply, want string
}{
	{provider.Chat, whole("'reasoning_content':'SIGNED','content':'a'"), "'reasoning_content':'SIGNED'"},
	{provider.Chat, whole("'reasoning':'SIGNED','content':'a'"), "'reasoning':'SIGNED'"},
	{provider.Chat, whole("'content':[{'type':'thinking','thinking':[{'type':'text','text':'SIGNED'}]},{'type':'text','text':'a'}]"), "'content':[{'type':'thinking','thinking':[{'type':'text','text':'SIGNED'}]},{'type':'text','text':'a'}]"},
	{provider.Chat, whole("'tool_calls':[{'id':'1','function':{'name':'f'},'extra_content':{'google':{'thought_signature':'SIGNED'}}}]"), "'extra_content':{'google':{'thought_signature':'SIGNED'}}"},
	{provider.Chat, sse(
		delta("'reasoning_details':[{'type':'reasoning.text','index':0,'text':'a','signature':''}]"), delta("'reasoning_details':[{'type':'reasoning.text','index':0,'text':'b'}]"),
		delta("'reasoning_details':[{'type':'reasoning.text','index':0,'signature':'SIGNED'},{'type':'reasoning.encrypted','index':0,'data':'x'},{'type':'reasoning.encrypted','index':0,'data':'y'}]"), delta("'content':'a'"), done),
		"'reasoning_details':[{'type':'reasoning.text','index':0,'signature':'SIGNED','text':'ab'},{'type':'reasoning.encrypted','index':0,'data':'x'},{'type':'reasoning.encrypted','index':0,'data':'y'}]"},
	{provider.Responses, js("{'output':[{'type':'reasoning','id':'rs','summary':[],'encrypted_content':'SIGNED'},{'type':'message','id':'msg','phase':'commentary','content':[{'text':'a'}]},{'type':'function_call','id':'fc','call_id':'1','name':'f'}]}"),
		"{'type':'reasoning','id':'rs','summary':[],'encrypted_content':'SIGNED'},{'type':'message','role':'assistant','status':'completed','content':[{'type':'output_text','text':'a','annotations':[]}],'id':'msg','phase':'commentary'},{'type':'function_call','call_id':'1','name':'f','arguments':'{}','id':'fc'}"},
	{provider.Anthropic, js("{'content':[{'type':'thinking','thinking':' <r> ','signature':'SIGNED'},{'type':'redacted_thinking','data':'x'},{'type':'text','text':'a'},{'type':'thinking','thinking':'','signature':'y'},{'type':'text','text':'b'}]}"),
		"[{'type':'thinking','thinking':' <r> ','signature':'SIGNED'},{'type':'redacted_thinking','data':'x'},{'type':'text','text':'a'},{'type':'thinking','thinking':'','signature':'y'},{'type':'text','text':'b'}]"},
	{provider.Gemini, sse(parts("{'text':'a'}", ""), parts("{'text':'b'}", ""), parts("{'text':'','thoughtSignature':'SIGNED'}", geminiStop)), "[{'text':'ab'},{'text':'','thoughtSignature':'SIGNED'}]"},
	{provider.Gemini, js(parts("{'functionCall':{'id':'1','name':'f'},'thoughtSignature':'SIGNED'},{'functionCall':{'id':'2','name':'f'}}", geminiStop)), "'args':{}},'thoughtSignature':'SIGNED'},{'functionCall':{'id':'2','name':'f','args':{}}}"},
}

func TestReasoningGoesBackOnlyToItsMaker(t *testing.T) {
	for _, c := range signedCases {
		s := &stub{reply: c.reply}
		resp, err := chat(t, s.provider(t, "custom/m", provider.Options{Protocol: c.protocol}), true)
		if err != nil {
			t.Fatal(err)
		}
		req := &nanoagent.Request{Messages: throughJSON(t, append(hello(), resp.Message))}
		for _, protocol := range protocols {
			for _, model := range []string{"custom/m", "custom/other", "vllm/m"} {
				want := "!SIGNED"
				if protocol == c.protocol && model == "custom/m" {
					want = c.want
				}
				expect(t, sent(t, s, s.provider(t, model, provider.Options{Protocol: protocol}), req), want)
			}
		}
	}
}

func TestCacheNeverServesStaleBytes(t *testing.T) {
	edits := []func(*nanoagent.Request){
		func(r *nanoagent.Request) { r.Messages = append(r.Messages, nanoagent.User("more")) },
		func(r *nanoagent.Request) { r.Instructions = "new" },
		func(r *nanoagent.Request) { r.Tools[0].Description = "new" },
		func(r *nanoagent.Request) { r.Tools[0].Schema[2] = 'y' },
		func(r *nanoagent.Request) { r.Tools = nil },
		func(r *nanoagent.Request) { r.Messages[0].Parts[0].Text = strings.Repeat("long ", 20000) },
		func(r *nanoagent.Request) { r.Messages[1].Parts[1].Call.Args[6] = '2' },
		func(r *nanoagent.Request) { r.Messages[1].Parts[1].Call.Name, r.Messages[2].ToolName = "g", "g" },
		func(r *nanoagent.Request) { r.Messages[1].Parts[0].Signature = "chat:reasoning" },
		func(r *nanoagent.Request) { r.Messages[1].Model = "" },
		func(r *nanoagent.Request) { r.Messages[2].Parts[0].Data[7]++ },
		func(r *nanoagent.Request) { r.Messages[2].IsError = true },
		func(r *nanoagent.Request) { r.Messages[2].CallID = "2" },
		func(r *nanoagent.Request) { r.Messages = r.Messages[1:] },
		func(r *nanoagent.Request) { r.Messages = hello() },
	}
	cache := &sync.Map{} // shared by the protocols, as under a Fallback
	for _, protocol := range protocols {
		s := &stub{}
		p := s.provider(t, "custom/m", provider.Options{Protocol: protocol})
		req := &nanoagent.Request{Messages: afterCall("custom/m", "1", nanoagent.File([]byte(png))), Tools: []nanoagent.ToolSpec{{Name: "f", Schema: []byte(`{"x":1}`)}}, Cache: cache}
		for i, edit := range edits {
			sent(t, s, p, req)
			edit(req)
			fresh := *req
			fresh.Cache = nil
			if got, want := sent(t, s, p, req), sent(t, s, s.provider(t, "custom/m", provider.Options{Protocol: protocol}), &fresh); got != want {
				t.Fatalf("%s after edit %d:\n got %.500s\nwant %.500s", protocol, i, got, want)
			}
		}
	}
}

func TestExtraFields(t *testing.T) {
	body := func(s string) (opts provider.Options) {
		if err := json.Unmarshal([]byte(js(s)), &opts.Body); err != nil {
			t.Fatal(err)
		}
		return opts
	}
	s, req := &stub{}, &nanoagent.Request{Messages: hello(), Settings: nanoagent.Settings{MaxTokens: 9, Temperature: new(1.0)}}
	expect(t, sent(t, s, s.provider(t, "minimax", body("{'top_p':0.5,'temperature':2,'reasoning_split':null,'max_completion_tokens':5}")), req),
		"'top_p':0.5", "'temperature':2", "!'temperature':1", "!reasoning_split", "'max_completion_tokens':5", "!'max_tokens'")
	expect(t, sent(t, s, s.provider(t, "gemini", body("{'generationConfig':{'topK':3,'temperature':null}}")), req), "'generationConfig':{'maxOutputTokens':9,'topK':3}")
	for _, opts := range []provider.Options{body("{'messages':[]}"), {Body: map[string]json.RawMessage{"user": []byte("bob")}}} {
		if _, err := provider.New("groq", s.options(opts)); err == nil {
			t.Errorf("%s was accepted", opts.Body)
		}
	}
}
