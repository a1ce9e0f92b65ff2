package wire

import (
	"cmp"
	"fmt"

	"github.com/nanoagent/nanoagent"
)

// decodeChat lets unknown fields pass: each vendor of this protocol has its own.
func (r *Request) decodeChat(body *node) {
	r.Model.Model = body.get("model").text()
	r.Stream = body.get("stream").flag()
	options := body.get("stream_options")
	options.need(r.Stream || !options.set(), "only allowed when stream is true")
	r.wantsUsage = options.get("include_usage").flag()
	r.chatSettings(body)
	for _, tool := range body.get("tools").some() {
		tool.get("type").required().oneOf("function")
		r.openAITool(tool.get("function").required())
	}
	choice, format := body.get("tool_choice"), body.get("response_format")
	r.openAIChoice(choice, func() *node { return choice.get("function").get("name") })
	r.openAIFormat(format, format.get("json_schema"))
	r.chatToolsAllowed(body)

	messages := body.get("messages").required()
	for _, m := range messages.some() {
		r.chatMessage(m)
	}
	r.answered(messages)
	for _, m := range currentTurn(messages.list(), func(m *node) bool { return m.get("role").is("user") }) {
		r.chatReasoningKept(m)
	}
}

func (r *Request) chatSettings(body *node) {
	old, limit := body.get("max_tokens"), body.get("max_completion_tokens")
	old.need(!old.set() || !limit.set(), "cannot be set together with max_completion_tokens")
	old.need(!old.set() || !r.reasons(), "not supported with this model; use max_completion_tokens")
	r.Settings.MaxTokens = max(old.atLeast(1), limit.atLeast(1))
	r.Settings.ReasoningEffort = cmp.Or(body.get("reasoning_effort").str(), body.get("reasoning").get("effort").str())
	r.openAITemperature(body.get("temperature"))
	r.checkEffort(body.get("reasoning_effort"))

	mode := body.get("thinking").get("type")
	mode.needAs(!mode.is("disabled") || !r.modelIs("kimi-k3.* kimi-k2.7-code*"), "invalid thinking: only type=enabled is allowed for this model")
	// GLM has the same switch, but does not insist on getting its reasoning back.
	r.thinking = r.modelIs("deepseek-reasoner") || r.isKimi3() && !mode.is("disabled") || mode.is("enabled") && !r.modelIs("glm-*")
}

// chatToolsAllowed rejects tools, or a choice of tool, that the model does not take on this protocol.
func (r *Request) chatToolsAllowed(body *node) {
	// From 5.6 a model reasons unless it is told not to.
	effort := body.get("reasoning_effort")
	reasons := r.reasons() && !effort.is("none") && (effort.set() || r.gpt().since(5, 6))
	if len(r.Tools) > 0 && reasons && r.gpt().since(5, 4) {
		effort.reject(&Error{Correctable: true, Message: fmt.Sprintf("Function tools with reasoning_effort are not supported for %s in /v1/chat/completions. "+
			"To use function tools, use /v1/responses or set reasoning_effort to 'none'.", r.Model.Model)})
	}
	choice := body.get("tool_choice")
	choice.needAs(!r.isGLM4() || !r.forcesTool(), "Tool choice must be auto")
	choice.needAs(!r.isKimi3() || !r.thinking || choice.kind() != '{', "tool_choice 'specified' is incompatible with thinking enabled")
}

func (r *Request) chatMessage(m *node) {
	content := m.get("content")
	switch role := m.get("role").required().oneOf("system developer user assistant tool"); role {
	case "system", "developer":
		r.answered(m)
		r.instruct(nanoagent.Message{Parts: chatContent(content, false)}.Text())
	case "user":
		afterTool := len(r.Messages) > 0 && r.Messages[len(r.Messages)-1].Role == nanoagent.RoleTool
		m.needAs(!afterTool || !r.isMistral(), "Unexpected role 'user' after role 'tool'")
		r.say(m, nanoagent.RoleUser, chatContent(content, true)...)
	case "tool":
		r.result(m, m.get("tool_call_id").text(), false, chatContent(content, false))
	case "assistant":
		r.answered(m)
		if thought := m.get("reasoning_content").str(); thought != "" {
			r.say(m, nanoagent.RoleAssistant, reasoning(thought, ""))
		}
		calls := m.get("tool_calls").some()
		if len(calls) == 0 || content.set() && !content.is("") {
			r.say(m, nanoagent.RoleAssistant, chatContent(content, false)...)
		}
		for _, c := range calls {
			c.get("type").required().oneOf("function")
			id, fn := callID(c.get("id"), 40), c.get("function")
			c.get("id").need(!r.isMistral() || len(id) == 9 && isWord(id, 9, ""), "must be 9 letters or digits")
			r.call(c, id, fn.get("name").word(64, "_-"), []byte(fn.get("arguments").text()))
		}
	}
}

func (r *Request) chatReasoningKept(m *node) {
	calls := m.get("tool_calls").list()
	if len(calls) == 0 {
		return
	}
	if r.thinking {
		m.get("reasoning_content").required()
	}
	if r.gemini().since(3, 0) {
		r.verifyThought(calls[0].get("extra_content").get("google").get("thought_signature"), calls[0].get("function").get("name").str())
	}
}

// currentTurn returns the messages after the last one that starts a turn.
func currentTurn(messages []*node, starts func(*node) bool) []*node {
	for i := len(messages) - 1; i >= 0; i-- {
		if starts(messages[i]) {
			return messages[i+1:]
		}
	}
	return messages
}

func chatContent(content *node, files bool) (parts []nanoagent.Part) {
	if content.kind() != '[' {
		return []nanoagent.Part{nanoagent.Text(content.text())}
	}
	for _, p := range content.some() {
		kind := p.get("type").required().oneOf("text image_url file thinking")
		p.need(files || kind == "text" || kind == "thinking", "only a user message can hold a file")
		switch kind {
		case "text":
			parts = append(parts, nanoagent.Text(p.get("text").text()))
		case "image_url":
			parts = append(parts, dataURL(p.get("image_url").get("url"), "image/"))
		case "file":
			p.get("file").get("filename").text()
			parts = append(parts, dataURL(p.get("file").get("file_data"), "application/pdf"))
		}
	}
	return parts
}

type chatEncoder struct {
	*Reply
	text, thought string
	calls         []object
}

func (e *chatEncoder) envelope(kind string, choices ...object) object {
	return object{"id": "chatcmpl-" + e.id, "object": kind, "created": created, "model": e.req.Model.Model, "choices": array(choices)}
}

func (e *chatEncoder) chunk(delta object, finish any) {
	e.emit("", e.envelope("chat.completion.chunk", object{"index": 0, "delta": delta, "finish_reason": finish}))
}

func (e *chatEncoder) begin() { e.chunk(object{"role": "assistant", "content": ""}, nil) }

func (e *chatEncoder) open(nanoagent.PartKind) {}

func (e *chatEncoder) delta(kind nanoagent.PartKind, text string) {
	e.chunk(object{pick(kind == nanoagent.PartText, "content", "reasoning_content"): text}, nil)
}

func (e *chatEncoder) shut(kind nanoagent.PartKind, text string) {
	*pick(kind == nanoagent.PartText, &e.text, &e.thought) += text
}

// entry returns the next item of tool_calls.
func (e *chatEncoder) entry(c nanoagent.ToolCall, args string) object {
	o := object{"id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": args}}
	if len(e.calls) == 0 && e.req.gemini().since(3, 0) {
		o["extra_content"] = object{"google": object{"thought_signature": e.req.sign(c.Name)}}
	}
	return o
}

func (e *chatEncoder) beginCall(c nanoagent.ToolCall) {
	head := e.entry(c, "")
	head["index"] = len(e.calls)
	e.chunk(object{"tool_calls": []object{head}}, nil)
}

func (e *chatEncoder) arguments(piece string) {
	e.chunk(object{"tool_calls": []object{{"index": len(e.calls), "function": object{"arguments": piece}}}}, nil)
}

func (e *chatEncoder) endCall(c nanoagent.ToolCall) {
	e.calls = append(e.calls, e.entry(c, arguments(c)))
}

func (e *chatEncoder) end(resp *nanoagent.Response) object {
	u := resp.Usage
	usage := object{
		"prompt_tokens": u.InputTokens, "completion_tokens": u.OutputTokens, "total_tokens": u.InputTokens + u.OutputTokens,
		"prompt_tokens_details":     object{"cached_tokens": u.CachedTokens, "cache_write_tokens": u.CacheWriteTokens},
		"completion_tokens_details": object{"reasoning_tokens": u.ReasoningTokens},
	}
	if resp.Priced || u.Cost != 0 {
		usage["cost"] = u.Cost
	}
	e.chunk(object{}, resp.Finish)
	if e.req.wantsUsage {
		last := e.envelope("chat.completion.chunk")
		last["usage"] = usage
		e.emit("", last)
	}
	e.send("", []byte("[DONE]"))

	message := object{"role": "assistant", "content": pick[any](e.text != "", e.text, nil), "refusal": nil}
	if e.thought != "" {
		message["reasoning_content"] = e.thought
	}
	if len(e.calls) > 0 {
		message["tool_calls"] = e.calls
	}
	whole := e.envelope("chat.completion", object{"index": 0, "message": message, "finish_reason": resp.Finish})
	whole["usage"] = usage
	return whole
}

func (e *chatEncoder) fail(err *Error) { e.emit("", err.body(Chat)) }
