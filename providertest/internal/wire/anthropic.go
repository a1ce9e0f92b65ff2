package wire

import (
	"net/http"
	"strings"

	"github.com/nanoagent/nanoagent"
)

const (
	maxCacheMarks    = 4
	maxEncodedImage  = 5 << 20
	minThinkingSpend = 1024

	redactedText = "redacted" // what the data of a redacted block signs
)

// An anthropicDecoder keeps what must be counted across a request.
type anthropicDecoder struct {
	*Request
	cacheMarks int
	ids        map[string]bool

	optionalProperties, unionProperties int // in the strict schemas

	hasBindingBeta bool
	dropsUnbound   bool // thinking whose prefix has changed is dropped, not rejected
}

func (r *Request) decodeAnthropic(body *node, header http.Header) {
	d := anthropicDecoder{Request: r, ids: map[string]bool{}}
	d.hasBindingBeta = strings.Contains(strings.Join(header.Values("Anthropic-Beta"), ","), bindingBeta)
	d.marked(body, `model messages system max_tokens stream temperature top_p top_k stop_sequences thinking output_config
		tools tool_choice metadata service_tier speed container inference_geo diagnostics context_management`)
	r.Model.Model = body.get("model").text()
	r.Stream = body.get("stream").flag()
	var system []nanoagent.Part
	if n := body.get("system"); n.set() && !n.is("") {
		system = d.content(n, "text")
	}
	r.instruct(nanoagent.Message{Parts: system}.Text())
	d.tools(body)
	d.settings(body)
	r.prefix = newPrefix(system, r.Tools)
	messages := body.get("messages").required()
	for _, m := range messages.some() {
		d.message(m)
	}
	r.answered(messages)
	messages.need(len(r.Messages) > 0 && r.Messages[0].Role == nanoagent.RoleUser, "the first message must be the user's")
	messages.needAs(!r.endsWithModel() || !r.claude().since(4, 6),
		"This model does not support assistant message prefill. The conversation must end with a user message.")
	if body.get("thinking").get("type").is("enabled") {
		d.thinkingKept(messages)
	}
}

// marked checks the fields of something that may also have a cache mark.
func (d *anthropicDecoder) marked(n *node, fields string) {
	if mark := n.only(fields + " cache_control").get("cache_control"); mark.set() {
		mark.only("type ttl").get("type").required().oneOf("ephemeral")
		d.cacheMarks++
		mark.need(d.cacheMarks <= maxCacheMarks, "at most %d blocks may have cache_control", maxCacheMarks)
	}
}

func (d *anthropicDecoder) tools(body *node) {
	for _, tool := range body.get("tools").list() {
		d.marked(tool, "type name description input_schema strict eager_input_streaming defer_loading allowed_callers input_examples")
		schema := tool.get("input_schema").required()
		d.tool(tool.get("name"), tool.get("description"), schema, "_-")
		if tool.get("strict").flag() {
			d.strictSchema(d.parametersCheck(tool.get("name").str(), schema))
		}
	}
	if choice := body.get("tool_choice").only("type name disable_parallel_tool_use"); choice.set() {
		mode := choice.get("type").required().oneOf("auto any tool none")
		d.choose(choice, pick(mode == "any", "required", mode), pick(mode == "tool", choice.get("name"), nil))
	}
}

func (d *anthropicDecoder) strictSchema(check schemaCheck) {
	optional, unions := check.strictClaude()
	d.optionalProperties += optional
	d.unionProperties += unions
	check.root.needAs(d.optionalProperties <= maxOptionalProperties, "Schemas contains too many optional parameters (%d), which would make grammar "+
		"compilation inefficient. Reduce the number of optional parameters in your tool schemas (limit: %d).", d.optionalProperties, maxOptionalProperties)
	check.root.needAs(d.unionProperties <= maxUnionProperties, "Schemas contains too many parameters with union types (%d parameters with type arrays or anyOf). "+
		"This causes exponential compilation cost. Reduce the number of nullable or union-typed parameters (limit: %d parameters with unions).", d.unionProperties, maxUnionProperties)
}

func (d *anthropicDecoder) settings(body *node) {
	s, model, temperature := &d.Settings, d.claude(), body.get("temperature")
	s.MaxTokens = body.get("max_tokens").required().atLeast(1)
	s.Temperature = temperature.upTo(1)

	d.thinkingMode(body.get("thinking"))
	tuned := s.Temperature != nil && *s.Temperature != 1
	temperature.needAs(!tuned || !model.adaptiveOnly(), "`temperature` is deprecated for this model.")
	temperature.needAs(!tuned || !d.thinking, "`temperature` may only be set to 1 when thinking is enabled.")
	choice := body.get("tool_choice")
	choice.need(!d.forcesTool() || !model.refusesForcedTools(), `type "tool" and "any" are not supported for this model.`)
	choice.needAs(!d.forcesTool() || !d.thinking, "Thinking may not be enabled when tool_choice forces tool use.")
	if !body.get("thinking").set() && model.bindsThinking() && !d.forcesTool() {
		d.thinking = true // these models think unasked
	}

	output := body.get("output_config").only("effort format")
	s.ReasoningEffort = output.get("effort").oneOf("low medium high xhigh max")
	d.checkEffort(output.get("effort"))
	if format := output.get("format").only("type schema"); format.set() {
		format.get("type").required().oneOf("json_schema")
		d.strictSchema(d.answerCheck("", format.get("schema").required()))
	}
}

func (d *anthropicDecoder) thinkingMode(thinking *node) {
	model, mode := d.claude(), thinking.get("type")
	thinksBetweenTools := model.family == "sonnet" && model.since(5, 5)
	switch mode.oneOf("enabled adaptive disabled" + pick(thinksBetweenTools, " between_tools", "")) {
	case "enabled":
		mode.needAs(!model.adaptiveOnly(), `"thinking.type.enabled" is not supported for this model. `+
			`Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.`)
		budget := thinking.only("type budget_tokens display block_binding").get("budget_tokens").required()
		budget.need(budget.atLeast(minThinkingSpend) < d.Settings.MaxTokens, "must be less than max_tokens")
		d.thinking = true
	case "disabled":
		mode.needAs(!thinksBetweenTools, `To turn thinking off on this model, send "thinking": {"type": "between_tools"} instead of {"type": "disabled"}`)
		mode.needAs(!model.alwaysThinks(), `"thinking.type.disabled" is not supported for this model.`)
		thinking.only("type")
	case "adaptive":
		mode.needAs(!model.before(4, 6), "adaptive thinking is not supported on this model")
		thinking.only("type display block_binding")
		d.thinking = true
	}
	d.readBinding(thinking.get("block_binding"))
}

// add reads a block of text or a file into the history and the prefix.
func (d *anthropicDecoder) add(at *node, role nanoagent.Role, part nanoagent.Part) {
	d.say(at, role, part)
	d.prefix.add(role, part)
}

func (d *anthropicDecoder) message(m *node) {
	role := nanoagent.Role(m.only("role content").get("role").required().oneOf("user assistant"))
	content := m.get("content")
	if content.kind() != '[' {
		d.add(m, role, nanoagent.Text(content.text()))
		return
	}
	kinds := pick(role == nanoagent.RoleUser, "text image document tool_result", "text tool_use thinking redacted_thinking")
	for _, b := range content.some() {
		switch b.get("type").required().oneOf(kinds) {
		case "thinking":
			thought := b.only("type thinking signature").get("thinking").required().str()
			d.thought(b, thought, thought, b.get("signature").required().str())
		case "redacted_thinking":
			d.thought(b, "", redactedText, b.only("type data").get("data").required().str())
		case "tool_use":
			d.marked(b, "type id name input caller toolset_name")
			id := b.get("id").word(256, "_-")
			b.need(!d.ids[id], "tool_use ids must be unique")
			d.ids[id] = true
			d.call(b, id, b.get("name").text(), b.get("input").required().raw)
			d.prefix.add(role, nanoagent.Part{Call: &d.open[len(d.open)-1]})
		case "tool_result":
			d.marked(b, "type tool_use_id content is_error toolset_name")
			d.result(b, b.get("tool_use_id").text(), b.get("is_error").flag(), d.content(b.get("content"), "text image document"))
			d.prefix.addResult(d.Messages[len(d.Messages)-1])
		default:
			d.add(b, role, d.part(b))
		}
	}
}

func (d *anthropicDecoder) content(content *node, kinds string) (parts []nanoagent.Part) {
	if content.kind() != '[' {
		return []nanoagent.Part{nanoagent.Text(content.text())}
	}
	for _, b := range content.list() {
		b.get("type").required().oneOf(kinds)
		parts = append(parts, d.part(b))
	}
	return parts
}

func (d *anthropicDecoder) part(b *node) nanoagent.Part {
	if b.get("type").is("text") {
		d.marked(b, "type text citations")
		return nanoagent.Text(b.get("text").text())
	}
	image := b.get("type").is("image")
	d.marked(b, pick(image, "type source", "type source title context citations"))
	source := b.get("source").only("type media_type data")
	source.get("type").required().oneOf("base64")
	mediaType := source.get("media_type").required().oneOf(pick(image, "image/jpeg image/png image/gif image/webp", "application/pdf"))
	data := source.get("data").text()
	source.need(!image || len(data) <= maxEncodedImage, "the image exceeds 5 MB")
	return file(source, mediaType, data)
}

// thinkingKept checks that a tool loop still has the thinking with which it began.
func (d *anthropicDecoder) thinkingKept(messages *node) {
	turn := currentTurn(messages.list(), func(m *node) bool {
		blocks := m.get("content").kids
		return m.get("role").is("user") && (len(blocks) == 0 || !blocks[len(blocks)-1].get("type").is("tool_result"))
	})
	if len(turn) > 0 {
		blocks := turn[0].get("content").kids
		thinks := len(blocks) > 0 && (blocks[0].get("type").is("thinking") || blocks[0].get("type").is("redacted_thinking"))
		turn[0].need(thinks, "while thinking is on, the assistant's turn must start with its thinking block")
	}
}

type anthropicEncoder struct {
	*Reply
	content []object
}

func (e *anthropicEncoder) event(name string, fields object) {
	fields["type"] = name
	e.emit(name, fields)
}

func (e *anthropicEncoder) message(stop any, usage object) object {
	return object{
		"id": "msg_" + e.id, "type": "message", "role": "assistant", "model": e.req.Model.Model,
		"content": array(e.content), "stop_reason": stop, "stop_sequence": nil, "usage": usage,
	}
}

func (e *anthropicEncoder) begin() {
	e.event("message_start", object{"message": e.message(nil, object{"input_tokens": 0, "output_tokens": 0})})
	e.event("ping", object{})
}

func (e *anthropicEncoder) start(block object) {
	if e.req.thinking && len(e.content) == 0 && (block["type"] == "text" || block["type"] == "tool_use") {
		// A model that thinks always starts so, even when it does not show its thoughts.
		e.open(nanoagent.PartReasoning)
		e.shut(nanoagent.PartReasoning, "")
	}
	e.event("content_block_start", object{"index": len(e.content), "content_block": block})
}

func (e *anthropicEncoder) piece(kind, field, text string) {
	e.event("content_block_delta", object{"index": len(e.content), "delta": object{"type": kind, field: text}})
}

func (e *anthropicEncoder) stop(block object) {
	e.event("content_block_stop", object{"index": len(e.content)})
	e.content = append(e.content, block)
}

func (e *anthropicEncoder) open(kind nanoagent.PartKind) {
	e.start(pick(kind == nanoagent.PartText, object{"type": "text", "text": ""}, object{"type": "thinking", "thinking": "", "signature": ""}))
}

func (e *anthropicEncoder) delta(kind nanoagent.PartKind, text string) {
	field := pick(kind == nanoagent.PartText, "text", "thinking")
	e.piece(field+"_delta", field, text)
}

func (e *anthropicEncoder) shut(kind nanoagent.PartKind, text string) {
	if kind == nanoagent.PartText {
		e.stop(object{"type": "text", "text": text})
		e.req.prefix.add(nanoagent.RoleAssistant, nanoagent.Text(text))
		return
	}
	signature := e.req.signThinking(text)
	e.piece("signature_delta", "signature", signature)
	e.stop(object{"type": "thinking", "thinking": text, "signature": signature})
}

func (e *anthropicEncoder) redacted() {
	block := object{"type": "redacted_thinking", "data": e.req.signThinking(redactedText)}
	e.start(block)
	e.stop(block)
}

func toolUse(c nanoagent.ToolCall) object {
	return object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": object{}}
}

func (e *anthropicEncoder) beginCall(c nanoagent.ToolCall) {
	e.start(toolUse(c))
	e.arguments("")
}

func (e *anthropicEncoder) arguments(piece string) {
	e.piece("input_json_delta", "partial_json", piece)
}

func (e *anthropicEncoder) endCall(c nanoagent.ToolCall) {
	block := toolUse(c)
	if args := arguments(c); args != "{}" {
		// A whole reply has no room for broken JSON, except as a string.
		block["input"] = pick[any](c.RawArgs == "", c.Args, pick[any](e.finish == nanoagent.FinishLength, object{}, args))
	}
	e.stop(block)
	e.req.prefix.add(nanoagent.RoleAssistant, nanoagent.Part{Call: &c})
}

func (e *anthropicEncoder) end(resp *nanoagent.Response) object {
	u := resp.Usage
	usage := object{
		"input_tokens": u.InputTokens - u.CachedTokens - u.CacheWriteTokens, "output_tokens": u.OutputTokens,
		"cache_read_input_tokens": u.CachedTokens, "cache_creation_input_tokens": u.CacheWriteTokens,
		"output_tokens_details": object{"thinking_tokens": u.ReasoningTokens},
	}
	stop := string(resp.Finish)
	switch resp.Finish {
	case nanoagent.FinishStop:
		stop = "end_turn"
	case nanoagent.FinishToolCalls:
		stop = "tool_use"
	case nanoagent.FinishLength:
		stop = "max_tokens"
	case nanoagent.FinishContentFilter:
		stop = "refusal"
	}
	e.event("message_delta", object{"delta": object{"stop_reason": stop, "stop_sequence": nil}, "usage": usage})
	e.event("message_stop", object{})
	return e.message(stop, usage)
}

func (e *anthropicEncoder) fail(err *Error) { e.emit("error", err.body(Anthropic)) }
