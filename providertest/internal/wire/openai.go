package wire

import (
	"encoding/json"
	"path"
	"strings"
)

// This file has what Chat Completions and Responses share.

const efforts = "none minimal low medium high xhigh max"

// reasons reports whether the model is one of OpenAI's reasoning models.
func (r *Request) reasons() bool {
	m := r.Model.Model
	gpt, _ := path.Match("gpt-[5-9]*", m) // the patterns are sound
	o, _ := path.Match("o[1-9]*", m)
	return gpt && !strings.Contains(m, "-chat") || o
}

func (r *Request) openAITemperature(n *node) {
	t := n.upTo(2)
	r.Settings.Temperature = t
	n.need(t == nil || *t == 1 || !r.reasons() || r.Settings.ReasoningEffort == "none", "not supported with this model")
}

func (r *Request) openAITool(fn *node) {
	r.tool(fn.get("name"), fn.get("description"), fn.get("parameters"), "_-")
	if fn.get("strict").flag() {
		checkStrict(fn.get("parameters"))
	}
}

// openAIChoice reads a tool choice. The protocols keep a tool's name in different places.
func (r *Request) openAIChoice(choice *node, name func() *node) {
	if choice.kind() == '{' {
		choice.get("type").required().oneOf("function")
		r.choose(choice, "", name())
	} else if choice.set() {
		r.choose(choice, choice.oneOf("auto none required"), nil)
	}
}

func (r *Request) openAIFormat(format, spec *node) {
	if format.get("type").oneOf("text json_object json_schema") != "json_schema" {
		return
	}
	spec.get("name").word(64, "_-")
	schema := spec.get("schema").required()
	r.AnswerSchema = json.RawMessage(schema.raw)
	schema.need(schema.get("type").is("object"), `invalid schema: the root must have type "object"`)
	checkSchema(schema)
	if spec.get("strict").flag() {
		checkStrict(schema)
	}
}

func callID(n *node, limit int) string {
	id := n.text()
	n.need(len(id) <= limit, "longer than %d characters", limit)
	return id
}
