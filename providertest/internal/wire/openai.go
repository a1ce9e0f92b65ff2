package wire

// This file has what Chat Completions and Responses share.

const openAIEfforts = "none minimal low medium high xhigh max"

func (r *Request) openAITemperature(n *node) {
	t := n.upTo(2)
	r.Settings.Temperature = t
	n.need(t == nil || *t == 1 || !r.reasons() || r.Settings.ReasoningEffort == "none", "not supported with this model")
}

func (r *Request) openAITool(fn *node) {
	r.tool(fn.get("name"), fn.get("description"), fn.get("parameters"), "_-")
	if fn.get("strict").flag() {
		r.parametersCheck(fn.get("name").str(), fn.get("parameters")).strictOpenAI()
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
	check := r.answerCheck(spec.get("name").word(64, "_-"), spec.get("schema").required())
	check.objectAtRoot()
	if spec.get("strict").flag() {
		check.strictOpenAI()
	}
}

func callID(n *node, limit int) string {
	id := n.text()
	n.need(len(id) <= limit, "longer than %d characters", limit)
	return id
}
