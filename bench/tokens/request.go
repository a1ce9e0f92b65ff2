package main

import (
	"encoding/json"
	"slices"
	"strings"
)

// A request is the part of a Chat Completions request that a model reads.
type request struct {
	Tools    []offeredTool
	Messages []message
}

type offeredTool struct {
	Function struct {
		Name, Description string
		Parameters        json.RawMessage
	}
}

type message struct {
	Role       string     `json:"role"`
	Content    content    `json:"content"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// content is a message's text, which is sent as a string or as a list of parts.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(c))
	}
	var parts []struct{ Text string }
	err := json.Unmarshal(data, &parts)
	for _, p := range parts {
		*c += content(p.Text)
	}
	return err
}

func (r *request) offers(tool string) bool {
	return slices.ContainsFunc(r.Tools, func(t offeredTool) bool { return t.Function.Name == tool })
}

// resultOf returns what the request shows of a call's result.
func (r *request) resultOf(callID string) string {
	for _, m := range r.Messages {
		if m.ToolCallID == callID {
			return string(m.Content)
		}
	}
	return ""
}

// hasSearchResultWith reports whether a search has returned the tool's spec, and not just its name.
func (r *request) hasSearchResultWith(tool string) bool {
	type spec struct {
		Name   string
		Schema objectSchema
	}
	return slices.ContainsFunc(r.Messages, func(m message) bool {
		var found []spec
		return strings.HasPrefix(m.ToolCallID, searchID) && json.Unmarshal([]byte(m.Content), &found) == nil &&
			slices.ContainsFunc(found, func(s spec) bool { return s.Name == tool && len(s.Schema.Properties) > 0 })
	})
}

// find returns the fact's value if any message shows it, or "".
func (r *request) find(f *fact) string {
	for _, m := range r.Messages {
		if match := f.pattern.FindStringSubmatch(string(m.Content)); match != nil {
			return match[1]
		}
	}
	return ""
}
