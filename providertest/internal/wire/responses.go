package wire

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
)

// afterReasoning ends the id of an item that followed a reasoning item. Such an
// item may come back under its id only together with that reasoning.
const afterReasoning = "_r"

func (r *Request) decodeResponses(body *node) {
	body.only(`model input instructions stream stream_options store include temperature top_p top_logprobs
		max_output_tokens max_tool_calls reasoning text tools tool_choice parallel_tool_calls metadata moderation user
		safety_identifier service_tier truncation background context_management prompt_cache_key
		prompt_cache_retention prompt_cache_options`)
	r.Model.Model = body.get("model").text()
	r.Stream = body.get("stream").flag()
	r.Instructions = body.get("instructions").str()
	r.wantsEncrypted = slices.ContainsFunc(body.get("include").list(), func(n *node) bool { return n.is("reasoning.encrypted_content") })
	r.Settings.MaxTokens = body.get("max_output_tokens").atLeast(16)
	r.Settings.ReasoningEffort = body.get("reasoning").get("effort").oneOf(openAIEfforts)
	r.checkEffort(body.get("reasoning").get("effort"))
	r.openAITemperature(body.get("temperature"))
	for _, tool := range body.get("tools").list() {
		tool.only("type name description parameters strict async defer_loading allowed_callers output_schema")
		tool.get("type").required().oneOf("function")
		tool.get("strict").required()
		r.openAITool(tool)
	}
	choice, format := body.get("tool_choice"), body.get("text").get("format")
	r.openAIChoice(choice, func() *node { return choice.get("name") })
	r.openAIFormat(format, format)

	input := body.get("input").required()
	if input.kind() == '"' {
		r.say(input, nanoagent.RoleUser, nanoagent.Text(input.text()))
		return
	}
	items := input.some()
	for i, item := range items {
		r.responsesItem(item)
		if item.get("type").is("reasoning") {
			item.need(i+1 < len(items) && !items[i+1].get("role").is("user"), "a reasoning item came without the item that followed it")
		} else if strings.HasSuffix(item.get("id").str(), afterReasoning) {
			item.need(i > 0 && items[i-1].get("type").is("reasoning"), "this item came without its required reasoning item")
		}
	}
	r.answered(input)
}

func (r *Request) responsesItem(item *node) {
	switch item.get("type").oneOf("message function_call function_call_output reasoning") {
	case "function_call":
		id := item.only("type id call_id name arguments status namespace caller async").get("id")
		id.need(!id.set() || strings.HasPrefix(id.str(), "fc"), `must begin with "fc"`)
		r.call(item, callID(item.get("call_id"), 64), item.get("name").word(64, "_-"), []byte(item.get("arguments").text()))
	case "function_call_output":
		item.only("type id call_id output status name namespace caller")
		r.result(item, item.get("call_id").text(), false, responsesContent(item.get("output"), "input_text input_image input_file"))
	case "reasoning":
		item.only("type id summary content encrypted_content status")
		var thought strings.Builder
		for _, s := range item.get("summary").required().list() {
			s.get("type").required().oneOf("summary_text")
			thought.WriteString(s.get("text").required().str())
		}
		// Nothing is stored here, so an id alone finds nothing.
		r.say(item, nanoagent.RoleAssistant, reasoning(thought.String(), r.verify(item.get("encrypted_content"), item.get("id").text())))
	default:
		content := item.only("type id role content status phase").get("content")
		switch item.get("role").required().oneOf("system developer user assistant") {
		case "user":
			r.say(item, nanoagent.RoleUser, responsesContent(content, "input_text input_image input_file")...)
		case "assistant":
			r.say(item, nanoagent.RoleAssistant, responsesContent(content, "output_text refusal")...)
		default:
			r.instruct(nanoagent.Message{Parts: responsesContent(content, "input_text")}.Text())
		}
	}
}

func responsesContent(content *node, kinds string) (parts []nanoagent.Part) {
	if content.kind() != '[' {
		return []nanoagent.Part{nanoagent.Text(content.text())}
	}
	for _, p := range content.some() {
		switch p.get("type").required().oneOf(kinds) {
		case "input_image":
			parts = append(parts, dataURL(p.get("image_url"), "image/"))
		case "input_file":
			p.get("filename").text()
			parts = append(parts, dataURL(p.get("file_data"), "application/pdf"))
		case "refusal":
			parts = append(parts, nanoagent.Text(p.get("refusal").text()))
		default:
			parts = append(parts, nanoagent.Text(p.get("text").text()))
		}
	}
	return parts
}

type responsesEncoder struct {
	*Reply
	sequence int
	output   []object
	item     object // the one being written
}

func (e *responsesEncoder) event(name string, fields object) {
	fields["type"], fields["sequence_number"] = name, e.sequence
	e.sequence++
	e.emit(name, fields)
}

// within sends an event about the item being written.
func (e *responsesEncoder) within(name string, fields object) {
	fields["item_id"], fields["output_index"] = e.item["id"], len(e.output)
	e.event("response."+name, fields)
}

func (e *responsesEncoder) response(status string) object {
	return object{
		"id": "resp_" + e.id, "object": "response", "created_at": created, "model": e.req.Model.Model,
		"status": status, "output": array(e.output), "error": nil, "incomplete_details": nil, "usage": nil,
	}
}

func (e *responsesEncoder) begin() {
	e.event("response.created", object{"response": e.response("in_progress")})
	e.event("response.in_progress", object{"response": e.response("in_progress")})
}

func (e *responsesEncoder) add(prefix string, item object) {
	id := fmt.Sprintf("%s_%s_%d", prefix, e.id, len(e.output))
	if e.item["type"] == "reasoning" && item["type"] != "reasoning" {
		id += afterReasoning
	}
	item["id"], e.item = id, item
	e.event("response.output_item.added", object{"output_index": len(e.output), "item": item})
}

func (e *responsesEncoder) done(fields object) {
	maps.Copy(e.item, fields)
	e.event("response.output_item.done", object{"output_index": len(e.output), "item": e.item})
	e.output = append(e.output, e.item)
}

func outputText(text string) object {
	return object{"type": "output_text", "text": text, "annotations": array(nil)}
}

func (e *responsesEncoder) open(kind nanoagent.PartKind) {
	if kind == nanoagent.PartReasoning {
		e.add("rs", object{"type": "reasoning", "summary": array(nil)})
		return
	}
	e.add("msg", object{"type": "message", "role": "assistant", "status": "in_progress", "content": array(nil)})
	e.within("content_part.added", object{"content_index": 0, "part": outputText("")})
}

func (e *responsesEncoder) delta(kind nanoagent.PartKind, text string) {
	if kind == nanoagent.PartText {
		e.within("output_text.delta", object{"content_index": 0, "delta": text})
		return
	}
	if e.block.Len() == 0 {
		e.within("reasoning_summary_part.added", object{"summary_index": 0, "part": object{"type": "summary_text", "text": ""}})
	}
	e.within("reasoning_summary_text.delta", object{"summary_index": 0, "delta": text})
}

func (e *responsesEncoder) shut(kind nanoagent.PartKind, text string) {
	if kind == nanoagent.PartText {
		e.within("output_text.done", object{"content_index": 0, "text": text})
		e.within("content_part.done", object{"content_index": 0, "part": outputText(text)})
		e.done(object{"status": "completed", "content": []object{outputText(text)}})
		return
	}
	fields := object{}
	if text != "" {
		part := object{"type": "summary_text", "text": text}
		e.within("reasoning_summary_text.done", object{"summary_index": 0, "text": text})
		e.within("reasoning_summary_part.done", object{"summary_index": 0, "part": part})
		fields["summary"] = []object{part}
	}
	if e.req.wantsEncrypted {
		fields["encrypted_content"] = e.req.sign(fmt.Sprint(e.item["id"]))
	}
	e.done(fields)
}

func (e *responsesEncoder) beginCall(c nanoagent.ToolCall) {
	e.add("fc", object{"type": "function_call", "status": "in_progress", "call_id": c.ID, "name": c.Name, "arguments": ""})
}

func (e *responsesEncoder) arguments(piece string) {
	e.within("function_call_arguments.delta", object{"delta": piece})
}

func (e *responsesEncoder) endCall(c nanoagent.ToolCall) {
	e.within("function_call_arguments.done", object{"arguments": arguments(c)})
	cut := c.RawArgs != "" && e.finish == nanoagent.FinishLength
	e.done(object{"status": pick(cut, "incomplete", "completed"), "arguments": arguments(c)})
}

func (e *responsesEncoder) end(resp *nanoagent.Response) object {
	status := pick(resp.Finish == nanoagent.FinishLength || resp.Finish == nanoagent.FinishContentFilter, "incomplete", "completed")
	whole, u := e.response(status), resp.Usage
	if status == "incomplete" {
		whole["incomplete_details"] = object{"reason": pick(resp.Finish == nanoagent.FinishLength, "max_output_tokens", "content_filter")}
	}
	whole["usage"] = object{
		"input_tokens": u.InputTokens, "output_tokens": u.OutputTokens, "total_tokens": u.InputTokens + u.OutputTokens,
		"input_tokens_details":  object{"cached_tokens": u.CachedTokens, "cache_write_tokens": u.CacheWriteTokens},
		"output_tokens_details": object{"reasoning_tokens": u.ReasoningTokens},
	}
	e.event("response."+status, object{"response": whole})
	return whole
}

func (e *responsesEncoder) fail(err *Error) {
	e.event("error", err.body(Responses))
	failed := e.response("failed")
	failed["error"] = err.body(Responses)["error"]
	e.event("response.failed", object{"response": failed})
}
