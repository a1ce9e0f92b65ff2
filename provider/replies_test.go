package provider_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

func delta(members string) string { return "{'choices':[{'delta':{" + members + "},'index':0}]}" }
func calls(list string) string    { return delta("'tool_calls':[" + list + "]") }
func finish(reason string) string {
	return "{'choices':[{'delta':{},'finish_reason':'" + reason + "'}]}"
}
func whole(members string) string { return js("{'choices':[{'message':{" + members + "}}]}") }
func itemDone(item string) string { return "{'type':'response.output_item.done','item':" + item + "}" }
func parts(list, more string) string {
	return "{'candidates':[{'content':{'parts':[" + list + "]}" + more + "}]}"
}

const (
	done         = "[DONE]"
	completed    = "{'type':'response.completed','response':{'status':'completed','output':[]}}"
	messageStart = "{'type':'message_start','message':{'role':'assistant','content':[],'usage':{'input_tokens':3}}}"
	textStart    = "{'type':'content_block_start','index':0,'content_block':{'type':'text','text':'a'}}"
	toolStart    = "{'type':'content_block_start','index':0,'content_block':{'type':'tool_use','id':'t','name':'f','input':{}}}"
	callAdded    = "{'type':'response.output_item.added','item':{'type':'function_call','call_id':'1','name':'f','arguments':''}}"
	callDone     = "{'type':'response.output_item.done','item':{'type':'function_call','id':null,'call_id':'1','name':'f','arguments':''}}"
	geminiStop   = ",'finishReason':'STOP'"
)

func stopReason(reason string) string {
	return "{'type':'message_delta','delta':{'stop_reason':'" + reason + "'}}"
}

type replyCase struct {
	name, reply string
	want        string // the summary, or a piece of the error
	kind        error
}

var replyCases = map[provider.Protocol][]replyCase{
	provider.Chat: {
		{"no index", sse(calls("{'id':'1','function':{'name':'f','arguments':'{'}}"), calls("{'function':{'arguments':'}'}}"), calls("{'id':'2','function':{'name':'g'}}"), done), "f({}) g({}) tool_calls", nil},
		{"index from 1, interleaved", sse(calls("{'index':1,'id':'1','function':{'name':'f','arguments':'{'}},{'index':2,'id':'2','function':{'name':'g','arguments':'{'}}"), calls("{'index':1,'function':{'arguments':'}'}}"), calls("{'index':2,'function':{'arguments':'}'}}"), done), "f({}) g({}) tool_calls", nil},
		{"index 0 for all", sse(calls("{'index':0,'id':'1','function':{'name':'f','arguments':{'a':1}}}"), calls("{'index':0,'id':'2','function':{'name':'f','arguments':{'a':2}}}"), done), `f({"a":1}) f({"a":2}) tool_calls`, nil},
		{"no ids, another name", sse(calls("{'function':{'name':'f','arguments':'{}'}}"), calls("{'function':{'name':'g','arguments':'{}'}}"), done), "f({}) g({}) tool_calls", nil},
		{"repeated ids", sse(calls("{'index':0,'id':'x','function':{'name':'f'}},{'index':1,'id':'x','function':{'name':'g'}}"), done), "f({}) g({}) tool_calls", nil},
		{"repeated and empty names", sse(calls("{'index':0,'id':'1','function':{'name':'f','arguments':'{'}}"), calls("{'index':0,'id':'1','function':{'name':'f','arguments':' '}}"), calls("{'index':0,'id':'','function':{'name':'','arguments':'}'}}"), done), "f({}) tool_calls", nil},
		{"late id", sse(calls("{'index':0,'function':{'name':'f'}}"), calls("{'index':0,'id':'1','function':{'arguments':'{}'}}"), done), "f({}) tool_calls", nil},
		{"a call ends only with the stream", sse(calls("{'index':0,'id':'1','function':{'name':'f','arguments':'{}'}}"), calls("{'index':0,'function':{'arguments':'x'}}"), done), "f({}{}x) tool_calls", nil},
		{"whole calls never merge", whole("'tool_calls':[{'index':0,'function':{'name':'f','arguments':'null'}},{'index':0,'function':{'name':'f','arguments':''}}]"), "f({}) f({}) tool_calls", nil},
		{"calls with stop", sse(calls("{'id':'1','function':{'name':'f'}}"), finish("stop")), "f({}) tool_calls", nil},
		{"native length", sse(calls("{'id':'1','function':{'name':'f'}}"), "{'choices':[{'finish_reason':'tool_calls','native_finish_reason':'MAX_TOKENS'}]}", finish("stop")), "f({}) length", nil},
		{"only a finish reason", sse(delta("'content':'a'"), finish("stop")), "a stop", nil},
		{"only DONE, with no blank line", js("data:" + delta("'content':'a'") + "\n\ndata: [DONE]"), "a stop", nil},
		{"neither", sse(delta("'content':'a'")), "", nanoagent.ErrCutStream},
		{"cut inside an event", js("data: {'choices':[{'delta':{'content':'a"), "", nanoagent.ErrCutStream},
		{"a broken event is not skipped", sse(delta("'content':'a'"), "{'choices':[{'del", finish("stop")), "", nanoagent.ErrCutStream},
		{"cut JSON", js("{'choices':[{'message':{'content':'a"), "", nanoagent.ErrCutStream},
		{"empty body", "", "empty", nanoagent.ErrCutStream},
		{"error in a 200", js("{'error':{'message':'busy','code':503}}"), "busy", nanoagent.ErrUnavailable},
		{"error in a choice", js("{'choices':[{'error':{'message':'slow down','code':429},'finish_reason':'error'}]}"), "slow down", nanoagent.ErrRateLimit},
		{"error as a string, in an array", js("[{'error':'oops'}]"), "oops", nanoagent.ErrUnavailable},
		{"flat error", js("{'object':'error','message':'no good','type':'BadRequestError'}"), "no good", nanoagent.ErrBadRequest},
		{"flat error in a stream", sse(delta("'content':'a'"), "{'code':500,'message':'oops'}", done), "oops", nanoagent.ErrUnavailable},
		{"error array in a stream", sse(delta("'content':'a'"), "[{'error':{'message':'oops'}}]", done), "oops", nanoagent.ErrUnavailable},
		{"base_resp", js("{'choices':null,'base_resp':{'status_code':1008,'status_msg':'insufficient balance'}}"), "balance", nanoagent.ErrQuota},
		{"error event", sse(delta("'content':'a'")) + "event: error\ndata: upstream died\n\n", "upstream died", nanoagent.ErrUnavailable},
		{"an empty error is none", js("{'error':{'message':'','code':0},'choices':[{'error':null,'message':{'content':'a'}}]}"), "a stop", nil},
		{"null choices", js("{'choices':null,'note':'odd'}"), "odd", nanoagent.ErrBadReply},
		{"empty choices", js("{'choices':[]}"), "no choices", nanoagent.ErrBadReply},
		{"a stream of no choices", sse("{'choices':[]}", done), "no choices", nanoagent.ErrBadReply},
		{"login page", "<html><title>Sign in</title><script>x()</script></html>", "HTML page: Sign in;", nanoagent.ErrBadReply},
		{"plain text", "Ollama is running", "Ollama is running", nanoagent.ErrBadReply},
		{"keep-alives", "\xef\xbb\xbf" + strings.Repeat(": wait\r\n", 20000) + "\r\nevent: ping\r\ndata: {x\r\n\r\ndata: ping\r\n\r\ndata:\r\n\r\n" + strings.ReplaceAll(sse(delta("'content':'a'"), done), "\n", "\r\n"), "a stop", nil},
		{"blank lines before JSON", "\n\n \n" + whole("'content':'a'"), "a stop", nil},
		{"data over two lines", js("data: {'choices':\ndata: [{'delta':{'content':'a'},'finish_reason':'stop'}]}\n\n"), "a stop", nil},
		{"error as a bare line", sse(delta("'content':'a'")) + js(says("oops")+"\n\n") + sse(done), "oops", nanoagent.ErrUnavailable},
		{"cut after the finish reason", sse(delta("'content':'a'"), finish("stop")) + js("data: {'choices':[],'usa"), "a stop", nil},
		{"halves of an emoji", sse(delta(`'content':'a\ud83d','reasoning':'\uD83D'`), delta(`'content':'\ude00\ud83d','reasoning':'\uDE00'`), delta(`'content':'b\\ud83d'`), done), "[😀] a😀\uFFFDb\\ud83d stop", nil},
		{"halves in arguments", sse(calls(`{'id':'1','function':{'name':'f','arguments':'{\'a\':\'\ud83d'}}`), calls(`{'function':{'arguments':'\ude00\'}'}}`), done), `f({"a":"😀"}) tool_calls`, nil},
		{"a long line", sse(delta("'content':'"+strings.Repeat("é", 1<<20)+"'"), done), strings.Repeat("é", 1<<20) + " stop", nil},
		{"bad UTF-8 and repeated names", whole("'content':'x','content':'a\xff'"), "a\uFFFD stop", nil},
		{"reasoning in two fields", sse(delta("'reasoning':'r','reasoning_details':[{'type':'reasoning.text','text':'r'}]"), delta("'content':'a'"), done), "[r] a stop", nil},
		{"a detail whose member has no name", sse(delta("'content':'a','reasoning_details':[{'':'0'}]"), done), "a stop", nil},
		{"content array", whole("'content':[{'type':'thinking','thinking':[{'type':'text','text':'r'}]},{'type':'text','text':'a'}]"), "[r] a stop", nil},
		{"split think tags", sse(delta("'content':'<th'"), delta("'content':'ink>r</t'"), delta("'content':'hink> a'"), done), "[r] a stop", nil},
		{"think tag in an answer", sse(delta("'content':'use <think>'"), done), "use <think> stop", nil},
		{"text that might have been a tag", sse(delta("'content':'<thi'"), done), "<thi stop", nil},
		{"other choices", sse("{'choices':[{'delta':{'content':'b'},'finish_reason':'length','index':1},{'delta':{'content':'a'},'index':0}]}", done), "a stop", nil},
		{"message beside delta", sse("{'choices':[{'message':{'content':'a'},'delta':{'content':'a'}}]}", "{'choices':[{'delta':{'content':'b'},'message':{'content':'ab'}}]}", "{'choices':[{'delta':{},'message':{'content':'ab'}}]}", done), "ab stop", nil},
		{"messages and no delta", sse(whole("'content':'a'"), whole("'content':'ab'"), done), "ab stop", nil},
		{"refusal", whole("'refusal':'no'"), "no content_filter", nil},
		{"reasoning with only a closing tag", whole(`'content':'Be brief.\n</think>\n\nHi.'`), "[Be brief.\n] Hi. stop", nil},
		{"reasoning in a field and in tags", sse(delta("'content':'<think>r','reasoning_content':'r'"), delta("'content':'</think>a'"), done), "[r] a stop", nil},
		{"reasoning as a summary", whole("'content':[{'type':'reasoning','summary':[{'type':'summary_text','text':'r'}]},{'type':'text','text':'a'}]"), "[r] a stop", nil},
		{"reasoning as a list", whole("'content':'a','reasoning_content':[{'type':'text','text':'r'}]"), "[r] a stop", nil},
		{"one index twice in a chunk", sse(calls("{'index':0,'id':'1','function':{'name':'f'}},{'index':0,'function':{'arguments':{'a':1}}}"), done), `f({"a":1}) tool_calls`, nil},
		{"a placeholder joined to whole arguments", whole(`'tool_calls':[{'function':{'name':'f','arguments':'{}{\'a\':1}'}}]`), `f({"a":1}) tool_calls`, nil},
		{"failure as a reason", sse(delta("'content':'a'"), finish("insufficient_system_resource")), "insufficient_system_resource", nanoagent.ErrUnavailable},
		{"unknown reason", sse(delta("'content':'a'"), finish("exploded"), done), "exploded", nanoagent.ErrBadReply},
	},
	provider.Responses: {
		{"from finished items", sse("{'type':'response.output_text.delta','delta':'a'}", itemDone("{'type':'message','content':[{'type':'output_text','text':'ab'}]}"), itemDone("{'type':'function_call','call_id':'1','name':'f','arguments':''}"), completed), "ab f({}) tool_calls", nil},
		{"from the last event", sse("{'type':'response.completed','response':{'output':[{'type':'message','content':[{'text':'a'}]}]}}"), "a stop", nil},
		{"paragraphs of a summary", sse("{'type':'response.reasoning_summary_text.delta','delta':'r','summary_index':0}", "{'type':'response.reasoning_summary_text.delta','delta':'s','summary_index':1}", itemDone("{'type':'reasoning','summary':[{'text':'r'},{'text':'s'}]}"), completed), "[r\n\ns] stop", nil},
		{"arguments only in deltas", sse(callAdded, `{'type':'response.function_call_arguments.delta','delta':'{\'a\':1}'}`, callDone, completed), `f({"a":1}) tool_calls`, nil},
		{"arguments only in their last event", sse(callAdded, `{'type':'response.function_call_arguments.done','arguments':'{\'a\':1}'}`, callDone, completed), `f({"a":1}) tool_calls`, nil},
		{"text only in deltas", sse("{'type':'response.output_text.delta','delta':'a'}", completed), "a stop", nil},
		{"no last event", sse(itemDone("{'type':'message','content':[{'text':'a'}]}"), done), "", nanoagent.ErrCutStream},
		{"a call that never ends", sse("{'type':'response.output_item.added','item':{'type':'function_call'}}", completed), "", nanoagent.ErrCutStream},
		{"incomplete item", js("{'status':'completed','output':[{'type':'function_call','status':'incomplete','name':'f','arguments':'{'}]}"), "f({}{) length", nil},
		{"refusal in deltas alone", sse("{'type':'response.refusal.delta','delta':'no'}", completed), "no content_filter", nil},
		{"filtered", js("{'status':'incomplete','incomplete_details':{'reason':'content_filter'},'output':[]}"), "content_filter", nil},
		{"failed", sse("{'type':'response.failed','response':{'status':'failed','error':{'code':'server_error','message':'oops'}}}"), "oops", nanoagent.ErrUnavailable},
		{"flat error event", sse("{'type':'error','code':'rate_limit_exceeded','message':'wait'}"), "wait", nanoagent.ErrRateLimit},
		{"still queued", js("{'status':'queued','output':[]}"), "queued", nanoagent.ErrBadReply},
		{"another protocol", whole("'content':'a'"), "choices", nanoagent.ErrBadReply},
	},
	provider.Anthropic: {
		{"text", sse(messageStart, textStart, "{'type':'ping'}", "{'type':'content_block_delta','index':0,'delta':{'type':'text_delta','text':'b'}}", stopReason("end_turn")), "ab stop", nil},
		{"cut call", sse(messageStart, toolStart, stopReason("max_tokens")), "f({}) length", nil},
		{"broken arguments", sse(messageStart, toolStart, "{'type':'content_block_delta','index':0,'delta':{'partial_json':'{a'}}", stopReason("tool_use")), "f({}{a) tool_calls", nil},
		{"arguments with no index", sse(messageStart, toolStart, "{'type':'content_block_start','index':1,'content_block':{'type':'tool_use','id':'u','name':'g'}}", `{'type':'content_block_delta','delta':{'partial_json':'{\'a\':1}'}}`, stopReason("tool_use")), `f({}) g({"a":1}) tool_calls`, nil},
		{"input at the start", sse(messageStart, "{'type':'content_block_start','index':0,'content_block':{'type':'tool_use','id':'t','name':'f','input':{'a':1}}}", "{'type':'content_block_delta','index':0,'delta':{'partial_json':'{}'}}", stopReason("tool_use")), `f({"a":1}) tool_calls`, nil},
		{"an index used twice", sse(messageStart, toolStart, textStart, stopReason("tool_use")), "a f({}) tool_calls", nil},
		{"blocks with no start", sse("{'type':'content_block_delta','delta':{'thinking':'r'}}", "{'type':'content_block_delta','delta':{'text':'a'}}", stopReason("end_turn")), "[r] a stop", nil},
		{"arguments with no call", sse(messageStart, textStart, "{'type':'content_block_delta','index':0,'delta':{'partial_json':'{}'}}", stopReason("end_turn")), "never began", nanoagent.ErrCutStream},
		{"no stop reason", sse(messageStart, textStart), "", nanoagent.ErrCutStream},
		{"overloaded", sse(messageStart, "{'type':'error','error':{'type':'overloaded_error','message':'Overloaded'}}"), "Overloaded", nanoagent.ErrUnavailable},
		{"refusal", js("{'content':[{'type':'text','text':'no'}],'stop_reason':'refusal'}"), "no content_filter", nil},
		{"paused", js("{'content':[],'stop_reason':'pause_turn'}"), "pause_turn", nanoagent.ErrBadReply},
		{"unknown block", js("{'content':[{'type':'server_tool_use','name':'f','input':{}},{'type':'text','text':'a'}],'stop_reason':'end_turn'}"), "a stop", nil},
		{"another protocol", whole("'content':'a'"), "choices", nanoagent.ErrBadReply},
	},
	provider.Gemini: {
		{"thought, text and call", sse(parts("{'text':'r','thought':true}", ""), parts("{'text':'a'}", ""), parts("{'text':'b'},{'functionCall':{'name':'f'}}", geminiStop)), "[r] ab f({}) tool_calls", nil},
		{"arguments without a name", sse(parts("{'functionCall':{'name':'f','args':{}}}", ""), parts("{'functionCall':{'args':{'a':1}}},{'functionCall':{'args':{}}}", geminiStop)), `f({"a":1}) tool_calls`, nil},
		{"other arguments without a name", js(parts("{'functionCall':{'name':'f','args':{'a':1}}},{'functionCall':{'args':{'a':2}}}", geminiStop)), "without a name", nanoagent.ErrBadCall},
		{"array of chunks", js("[" + parts("{'text':'a'}", "") + "," + parts("{'text':'b'}", geminiStop) + "]"), "ab stop", nil},
		{"no finish reason", sse(parts("{'text':'a'}", "")), "", nanoagent.ErrCutStream},
		{"bare error in a stream", sse(parts("{'text':'a'}", "")) + js("{\n 'error': {\n 'code': 503, 'message': 'busy'}\n}\n"), "busy", nanoagent.ErrUnavailable},
		{"malformed call", js(parts("", ",'finishReason':'MALFORMED_FUNCTION_CALL'")), "", nanoagent.ErrBadCall},
		{"to be continued", js(parts("{'text':'a'}", ",'finishReason':'CONTINUATION'")), "a length", nil},
		{"recitation", js(parts("", ",'finishReason':'RECITATION'")), "content_filter", nil},
		{"blocked prompt", js("{'promptFeedback':{'blockReason':'SAFETY'}}"), "content_filter", nil},
		{"another protocol", whole("'content':'a'"), "choices", nanoagent.ErrBadReply},
	},
}

func TestReadingReplies(t *testing.T) {
	for protocol, cases := range replyCases {
		for _, c := range cases {
			t.Run(string(protocol)+"/"+c.name, func(t *testing.T) {
				p := (&stub{reply: c.reply}).provider(t, "custom/m", provider.Options{Protocol: protocol})
				for _, stream := range []bool{false, true} {
					resp, err := chat(t, p, stream)
					if !errors.Is(err, c.kind) {
						t.Fatalf("got the error %v, want %v", err, c.kind)
					}
					if err != nil {
						expect(t, err.Error(), c.want)
					} else if got := summary(resp); got != c.want || resp.Message.Model != "custom/m" {
						t.Errorf("got %.200q from %q, want %.200q", got, resp.Message.Model, c.want)
					}
				}
			})
		}
	}
}

func TestCallsCanBeAnsweredWithoutTheLoop(t *testing.T) {
	const call = "{'id':'x','function':{'name':'f'}}"
	reply := whole("'tool_calls':[" + call + "," + call + ",{'function':{'name':'f'}}]")
	resp, err := chat(t, (&stub{reply: reply}).provider(t, "custom/m", provider.Options{}), false)
	if err != nil {
		t.Fatal(err)
	}
	history := append(hello(), resp.Message)
	for _, call := range resp.Message.ToolCalls() {
		history = append(history, nanoagent.ToolResult(call, "ok"))
	}
	if err := providertest.CheckHistory(history); err != nil || len(history) != 5 {
		t.Errorf("got %v for %+v", err, history)
	}
}

func TestUsage(t *testing.T) {
	type usage = nanoagent.Usage
	last := func(members string) string {
		return sse("{'choices':[],'usage':{'prompt_tokens':1,'completion_tokens':1}}", finish("stop"), "{"+members+"}")
	}
	for _, c := range []struct {
		protocol provider.Protocol
		reply    string
		want     usage
		priced   bool
	}{
		{provider.Chat, last("'usage':{'prompt_tokens':9,'completion_tokens':2,'prompt_tokens_details':{'cached_tokens':4}}"), usage{InputTokens: 9, OutputTokens: 2, CachedTokens: 4}, false},
		{provider.Chat, last("'x_groq':{'usage':{'prompt_tokens':9,'cached_tokens':4}}"), usage{InputTokens: 9, CachedTokens: 4}, false},
		{provider.Chat, last("'usage':{'prompt_tokens':9.0,'prompt_cache_hit_tokens':'4','completion_tokens':-1}"), usage{InputTokens: 9, CachedTokens: 4}, false},
		{provider.Chat, last("'choices':[{'delta':{},'usage':{'prompt_tokens':9,'completion_tokens':2}}]"), usage{InputTokens: 9, OutputTokens: 2}, false},
		{provider.Chat, last("'usage':null"), usage{InputTokens: 1, OutputTokens: 1}, false},
		{provider.Chat, last("'usage':{'prompt_tokens':9,'completion_tokens':2,'total_tokens':16,'completion_tokens_details':{'reasoning_tokens':5},'cost_in_usd_ticks':5e9}"), usage{InputTokens: 9, OutputTokens: 7, ReasoningTokens: 5, Cost: 0.5}, true},
		{provider.Chat, last("'usage':{'prompt_tokens':9,'completion_tokens':7,'total_tokens':16,'completion_tokens_details':{'reasoning_tokens':5},'cost':0}"), usage{InputTokens: 9, OutputTokens: 7, ReasoningTokens: 5}, true},
		{provider.Chat, last("'usage':{'prompt_tokens':9,'cost':1,'is_byok':true,'cost_details':{'upstream_inference_cost':2}}"), usage{InputTokens: 9, Cost: 3}, true},
		{provider.Responses, js("{'output':[],'usage':{'input_tokens':9,'output_tokens':7,'input_tokens_details':{'cached_tokens':4,'cache_write_tokens':1},'output_tokens_details':{'reasoning_tokens':5}}}"), usage{InputTokens: 9, OutputTokens: 7, CachedTokens: 4, CacheWriteTokens: 1, ReasoningTokens: 5}, false},
		{provider.Anthropic, sse(messageStart, "{'type':'message_delta','delta':{'stop_reason':'end_turn'},'usage':{'cache_read_input_tokens':4,'cache_creation_input_tokens':2,'output_tokens':7,'output_tokens_details':{'thinking_tokens':5}}}"), usage{InputTokens: 9, OutputTokens: 7, CachedTokens: 4, CacheWriteTokens: 2, ReasoningTokens: 5}, false},
		{provider.Gemini, sse(parts("", geminiStop), "{'usageMetadata':{'promptTokenCount':9,'cachedContentTokenCount':4,'candidatesTokenCount':2,'thoughtsTokenCount':5}}"), usage{InputTokens: 9, OutputTokens: 7, CachedTokens: 4, ReasoningTokens: 5}, false},
	} {
		resp, err := chat(t, (&stub{reply: c.reply}).provider(t, "custom/m", provider.Options{Protocol: c.protocol}), true)
		if err != nil || resp.Usage != c.want || resp.Priced != c.priced {
			t.Errorf("%s\ngot %+v, %v\nwant %+v", c.reply, resp, err, c.want)
		}
	}
}

func TestFailedAttemptReportsItsUsage(t *testing.T) {
	resp, err := chat(t, (&stub{reply: sse(messageStart, textStart)}).provider(t, "anthropic", provider.Options{}), true)
	if err == nil || resp == nil || resp.Usage.InputTokens != 3 || len(resp.Message.Parts) > 0 {
		t.Errorf("got %+v, %v", resp, err)
	}
}

func FuzzReply(f *testing.F) {
	for i, protocol := range protocols {
		for _, c := range replyCases[protocol] {
			if len(c.reply) < 2000 {
				f.Add(uint8(i), c.reply, false)
			}
		}
	}
	for _, c := range errorCases {
		f.Add(uint8(0), js(c.body), true)
	}
	for _, c := range signedCases {
		for i := range protocols {
			f.Add(uint8(i), c.reply, false)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, reply string, failed bool) {
		survives(t, protocols[which%4], reply, failed)
	})
}

// A fuzzer seldom keeps JSON valid, so this gives each member in turn no name, and a value of each kind.
func TestMembersOfEveryKind(t *testing.T) {
	member := regexp.MustCompile(`"\w+":`)
	try := func(protocol provider.Protocol, reply string) {
		for _, at := range member.FindAllStringIndex(reply, 40) {
			before, name, after := reply[:at[0]], reply[at[0]:at[1]], reply[at[1]:]
			survives(t, protocol, before+`"":`+after, false)
			for _, value := range []string{`null`, `""`, `7`, `{}`, `[{"":""},[],null]`} {
				survives(t, protocol, before+name+value+`,"was":`+after, false)
			}
		}
	}
	for protocol, cases := range replyCases {
		for _, c := range cases {
			if len(c.reply) < 2000 {
				try(protocol, c.reply)
			}
		}
	}
	for _, c := range signedCases {
		try(c.protocol, c.reply)
	}
}

// survives checks that a reply gives an error of some kind, or a message that can be sent again.
func survives(t *testing.T, protocol provider.Protocol, reply string, failed bool) {
	s := &stub{reply: reply}
	if failed {
		s.status = 400
	}
	p := s.provider(t, "custom/m", provider.Options{Protocol: protocol})
	resp, err := p.Chat(t.Context(), &nanoagent.Request{Messages: hello(), OnDelta: func(nanoagent.Delta) {}})
	if err != nil {
		if e, ok := errors.AsType[*nanoagent.ProviderError](err); !ok || e.Kind == nil || strings.ContainsAny(e.Error(), "\x1b\r\n") {
			t.Fatalf("got the error %q", err)
		}
		return
	}
	sent(t, s, p, &nanoagent.Request{Messages: append(hello(), resp.Message)})
}
