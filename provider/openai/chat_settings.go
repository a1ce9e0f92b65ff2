package openai

import (
	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

func (c *chat) Settings(f *codec.Fields, req *nanoagent.Request) transport.Call {
	s := req.Settings
	if f.Patched("max_completion_tokens") || c.Has(catalog.MaxCompletionTokens) && !f.Patched("max_tokens") {
		f.Int("max_completion_tokens", s.MaxTokens)
	} else {
		f.Int("max_tokens", s.MaxTokens)
	}
	if t := c.Temperature(s); t != "" {
		f.Raw("temperature", t)
	}
	if s.ReasoningEffort != "" {
		c.effort(f, s.ReasoningEffort)
	}
	if mode, tool := c.ToolChoice(req, true); tool != "" {
		f.Raw("tool_choice", `{"type":"function","function":{"name":`+codec.Quote(tool)+`}}`)
	} else if mode != "" {
		f.Raw("tool_choice", codec.Quote(mode))
	}
	if schema := c.AnswerSchema(req); schema != "" {
		f.Raw("response_format", `{"type":"json_schema","json_schema":{`+schemaMembers(c.FitAnswerSchema(schema))+`}}`)
	}
	if c.Has(catalog.CacheControl) {
		f.Raw("cache_control", ephemeral)
	}
	stream := req.OnDelta != nil || c.Has(catalog.EnableThinking) && c.Thinks(s)
	if stream {
		f.Raw("stream", "true")
		if !c.Has(catalog.NoStreamOptions) {
			f.Raw("stream_options", `{"include_usage":true}`)
		}
	}
	return transport.Call{Path: "/chat/completions", Stream: stream}
}

func (c *chat) effort(f *codec.Fields, effort string) {
	on := effort != "none"
	switch {
	case c.Has(catalog.ThinkingType) && on:
		f.Raw("thinking", `{"type":"enabled"}`)
	case c.Has(catalog.ThinkingType):
		f.Raw("thinking", `{"type":"disabled"}`)
		return
	case c.Has(catalog.EnableThinking) && on:
		f.Raw("enable_thinking", "true")
	case c.Has(catalog.EnableThinking):
		f.Raw("enable_thinking", "false")
		return
	}
	if c.Has(catalog.NestedEffort) {
		f.Raw("reasoning", `{"effort":`+codec.Quote(effort)+`}`)
	} else if !c.Has(catalog.NoEffort) {
		f.Raw("reasoning_effort", codec.Quote(effort))
	}
}
