package anthropic

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// minBudget is the smallest thinking budget that the protocol takes.
const minBudget = 1024

func (a *messages) Settings(f *codec.Fields, req *nanoagent.Request) transport.Call {
	limit := a.FitLimit(cmp.Or(max(req.Settings.MaxTokens, 0), a.defaultLimit(req.Settings)))
	f.Int("max_tokens", limit)
	thinks, output := a.thinking(f, req, limit)
	if t := a.Temperature(req.Settings); t != "" && !thinks {
		f.Raw("temperature", t)
	}
	switch mode, tool := a.ToolChoice(req, !thinks); {
	case tool != "":
		f.Raw("tool_choice", `{"type":"tool","name":`+codec.Quote(tool)+`}`)
	case mode == "required":
		f.Raw("tool_choice", `{"type":"any"}`)
	case mode != "":
		f.Raw("tool_choice", `{"type":"`+mode+`"}`)
	}
	if schema := a.AnswerSchema(req); schema != "" && canConstrain(schema) {
		output = append(output, `"format":{"type":"json_schema","schema":`+schema+`}`)
	}
	if len(output) > 0 {
		f.Raw("output_config", "{"+strings.Join(output, ",")+"}")
	}
	f.Raw("cache_control", ephemeral)
	if req.OnDelta != nil {
		f.Raw("stream", "true")
	}
	return transport.Call{Path: "/v1/messages", Stream: req.OnDelta != nil}
}

// defaultLimit is the max_tokens that the protocol demands: room for a long file, within what the model allows.
func (a *messages) defaultLimit(s nanoagent.Settings) int {
	switch {
	case a.Has(catalog.ShortReplies):
		return 4096
	case a.Has(catalog.AdaptiveThinking) || a.Thinks(s):
		return 32000
	default:
		return 16384
	}
}

// thinking adds the field of that name, and returns whether it is on and the members for output_config.
func (a *messages) thinking(f *codec.Fields, req *nanoagent.Request, limit int) (on bool, output []string) {
	effort := req.Settings.ReasoningEffort
	switch {
	case effort == "":
		return false, nil
	case effort == "none":
		f.Raw("thinking", `{"type":"disabled"}`)
		return false, nil
	case a.Has(catalog.AdaptiveThinking):
		if effort == "minimal" { // the protocol has no such level, whatever the model
			effort = "low"
		}
		f.Raw("thinking", `{"type":"adaptive","display":"summarized"}`)
		return true, []string{`"effort":` + codec.Quote(effort)}
	case limit <= minBudget || a.turnBeganUnsigned(req.Messages):
		return false, nil
	default:
		budget := max(min(codec.ThinkingBudget(effort), limit*3/4), minBudget)
		f.Raw("thinking", `{"type":"enabled","budget_tokens":`+strconv.Itoa(budget)+`}`)
		return true, nil
	}
}

// turnBeganUnsigned reports whether the history ends in a tool loop that began without this
// model's thinking, as after a change of vendor. A thinking budget is refused until that loop ends.
func (a *messages) turnBeganUnsigned(msgs []nanoagent.Message) bool {
	unsigned := false
	for i := len(msgs) - 1; i >= 0; i-- {
		m := &msgs[i]
		if m.Role == nanoagent.RoleUser && i > 0 && msgs[i-1].Role == nanoagent.RoleAssistant {
			break
		}
		if m.Role == nanoagent.RoleAssistant {
			unsigned = len(m.Parts) == 0 || a.Signature(m, &m.Parts[0]) == ""
		}
	}
	return unsigned
}
