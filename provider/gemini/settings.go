package gemini

import (
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

func (g *generate) Settings(f *codec.Fields, req *nanoagent.Request) transport.Call {
	switch mode, tool := g.ToolChoice(req, true); {
	case tool != "":
		f.Raw("toolConfig", `{"functionCallingConfig":{"mode":"ANY","allowedFunctionNames":[`+codec.Quote(tool)+`]}}`)
	case mode == "required":
		f.Raw("toolConfig", `{"functionCallingConfig":{"mode":"ANY"}}`)
	case mode != "":
		f.Raw("toolConfig", `{"functionCallingConfig":{"mode":"`+strings.ToUpper(mode)+`"}}`)
	}
	if config := g.config(req); len(config) > 0 {
		f.Raw("generationConfig", "{"+strings.Join(config, ",")+"}")
	}
	model := "/models/" + strings.TrimPrefix(g.Name, "models/")
	if req.OnDelta != nil {
		return transport.Call{Path: model + ":streamGenerateContent", Query: "alt=sse", Stream: true}
	}
	return transport.Call{Path: model + ":generateContent"}
}

func (g *generate) config(req *nanoagent.Request) (members []string) {
	s := req.Settings
	if s.MaxTokens > 0 {
		members = append(members, `"maxOutputTokens":`+strconv.Itoa(s.MaxTokens))
	}
	if t := g.Temperature(s); t != "" {
		members = append(members, `"temperature":`+t)
	}
	if s.ReasoningEffort != "" {
		members = append(members, `"thinkingConfig":{`+g.thinking(s.ReasoningEffort)+`}`)
	}
	// A recursive schema is taken only in some forms, and a forced call rules a JSON reply out.
	mode, _ := g.ToolChoice(req, true)
	if schema := g.AnswerSchema(req); schema != "" && mode != "required" && !strings.Contains(schema, `"$ref"`) {
		members = append(members, `"responseMimeType":"application/json","responseJsonSchema":`+g.FitAnswerSchema(schema))
	}
	return members
}

func (g *generate) thinking(effort string) string {
	switch {
	case effort == "none":
		return `"thinkingBudget":0`
	case g.Has(catalog.AdaptiveThinking):
		return `"includeThoughts":true,"thinkingLevel":` + codec.Quote(strings.ToUpper(effort))
	default:
		return `"includeThoughts":true,"thinkingBudget":` + strconv.Itoa(codec.ThinkingBudget(effort))
	}
}
