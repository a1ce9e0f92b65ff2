package nanoagent

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nanoagent/nanoagent/internal/args"
	"github.com/nanoagent/nanoagent/internal/ids"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

// withoutThinkTags turns reasoning that came inside the text into a part of its own.
func withoutThinkTags(resp *Response) *Response {
	whole := join(resp.Message.Parts, PartText, "")
	answer, reasoning := text.SplitThink(whole)
	if len(answer) == len(whole) && !slices.ContainsFunc(resp.Message.Parts, func(p Part) bool { return p.Kind == PartReasoning }) {
		answer, reasoning, _ = text.SplitUnopenedThink(whole)
	}
	if len(answer) == len(whole) && resp.Message.Role == RoleAssistant {
		return resp
	}
	out := *resp // the provider may keep its own
	if out.Message.Role = RoleAssistant; len(answer) == len(whole) {
		return &out
	}
	isText := func(p Part) bool { return p.Kind == PartText }
	at := slices.IndexFunc(out.Message.Parts, isText)
	others := slices.DeleteFunc(slices.Clone(out.Message.Parts), isText)
	out.Message.Parts = slices.Insert(others, at, Part{Kind: PartReasoning, Text: reasoning}, Text(answer))
	return &out
}

// checkReply refuses replies that look like an answer and are not.
func checkReply(resp *Response, offered []ToolSpec) error {
	switch resp.Finish {
	case FinishContentFilter:
		if text.Blank(resp.Message.Text()) {
			return fmt.Errorf("%w: a content filter stopped the reply", ErrRefused)
		}
		return nil
	case FinishLength:
		return nil
	case "", FinishStop, FinishToolCalls:
	default:
		return fmt.Errorf("%w: it ended for the unknown reason %q", ErrBadReply, resp.Finish)
	}
	if slices.ContainsFunc(resp.Message.Parts, func(p Part) bool { return p.Call != nil }) {
		return nil
	}
	if resp.Finish == FinishToolCalls {
		return fmt.Errorf("%w: the reply announced tool calls and held none", ErrBadCall)
	}
	said := resp.Message.Text()
	if text.Blank(said) { // some models write the call before they stop thinking
		said = resp.Message.Reasoning()
	}
	if text.HasCallMarkup(said, func(name string) bool { return offers(offered, name) }) {
		return fmt.Errorf("%w: it came as markup in the text, such as <tool_call>; check that the server parses this model's tool calls", ErrBadCall)
	}
	return nil
}

// faultCutCalls keeps the call that the token limit interrupted from running, even
// if it parses, and any that is still empty: {} is valid where every field is optional.
func faultCutCalls(m Message) Message {
	m, last := m.Clone(), true
	for _, p := range slices.Backward(m.Parts) {
		if p.Call != nil && (last || len(p.Call.Args) <= len("{}") && p.Call.RawArgs == "") {
			p.Call.Args, p.Call.RawArgs = nil, ""
			p.Call.Fault = "not run: the reply reached the token limit and this call was cut off. Call it again with shorter arguments, or split the work"
		}
		last = last && p.Call == nil
	}
	return m
}

// normalizeReply puts a model's message in its final form, and reports whether it says anything.
func normalizeReply(m Message, callIDs *ids.Calls) (_ Message, hasContent bool) {
	parts := make([]Part, 0, len(m.Parts))
	for _, p := range m.Parts {
		p.Text = text.Valid(p.Text)
		switch last := len(parts) - 1; {
		case p.Kind == PartCall && p.Call != nil:
			call := *p.Call
			call.ID = callIDs.Claim(call.ID)
			normalizeArgs(&call)
			normalizeName(&call)
			p.Call, hasContent = &call, true
		case p.Kind != PartText && p.Kind != PartReasoning:
			continue
		case !text.Blank(p.Text) || p.Signature != "":
			p.Call, hasContent = nil, hasContent || p.Kind == PartText && !text.Blank(p.Text)
		default: // vendors refuse a blank part, but it may be what separates two words
			if last >= 0 && parts[last].Kind == p.Kind && parts[last].Signature == "" {
				parts[last].Text += p.Text
			}
			continue
		}
		parts = append(parts, p)
	}
	m.Role, m.Parts = RoleAssistant, parts
	return m, hasContent
}

// normalizeArgs leaves a JSON object in Args: the model's, repaired if need be, or {} and a Fault.
func normalizeArgs(call *ToolCall) {
	object, ok := jsonx.Object(call.Args)
	if !ok {
		call.RawArgs = string(call.Args)
	}
	var err error
	if call.RawArgs != "" && call.Fault == "" {
		if object, err = args.Repair(call.RawArgs); err == nil {
			call.RawArgs = ""
		}
	}
	if call.Args = object; err == nil {
		err = args.CheckDepth(object)
	}
	if err != nil {
		call.Args, call.Fault = []byte("{}"), (&argumentError{call.Name, err}).Error()
		call.RawArgs = text.Valid(text.Clip(call.RawArgs, 1000))
	}
}

// normalizeName replaces a name that no tool can have, which vendors refuse even in history.
func normalizeName(call *ToolCall) {
	if !validName(call.Name) {
		call.Fault = cmp.Or(call.Fault, fmt.Sprintf("unknown tool %q; use a tool's exact name", text.Short(call.Name, 100)))
		call.Name = "invalid_tool_name"
	}
}
