package openai

import (
	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

func (r *responses) Settings(f *codec.Fields, req *nanoagent.Request) transport.Call {
	s := req.Settings
	f.Raw("store", "false")
	if !r.Has(catalog.NeverThinks) || r.Thinks(s) {
		f.Raw("include", `["reasoning.encrypted_content"]`)
	}
	f.Int("max_output_tokens", s.MaxTokens)
	if t := r.Temperature(s); t != "" {
		f.Raw("temperature", t)
	}
	switch {
	case s.ReasoningEffort == "":
	case s.ReasoningEffort == "none" || r.Has(catalog.NoReasoningSummary):
		f.Raw("reasoning", `{"effort":`+codec.Quote(s.ReasoningEffort)+`}`)
	default:
		f.Raw("reasoning", `{"effort":`+codec.Quote(s.ReasoningEffort)+`,"summary":"auto"}`)
	}
	if mode, tool := r.ToolChoice(req, true); tool != "" {
		f.Raw("tool_choice", `{"type":"function","name":`+codec.Quote(tool)+`}`)
	} else if mode != "" {
		f.Raw("tool_choice", codec.Quote(mode))
	}
	if schema := r.AnswerSchema(req); schema != "" {
		f.Raw("text", `{"format":{"type":"json_schema",`+schemaMembers(r.FitAnswerSchema(schema))+`}}`)
	}
	if req.OnDelta != nil {
		f.Raw("stream", "true")
	}
	return transport.Call{Path: "/responses", Stream: req.OnDelta != nil}
}
