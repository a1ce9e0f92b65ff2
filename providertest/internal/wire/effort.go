package wire

import (
	"fmt"
	"slices"
	"strings"
)

// efforts returns the efforts that the model takes, separated by spaces, and
// whether they are known. A model that takes none has the empty list.
func (r *Request) efforts() (list string, known bool) {
	gpt, gemini, claude := r.gpt(), r.gemini(), r.claude()
	switch {
	case r.modelIs("gpt-*-pro* gpt-*-codex* gpt-*-chat* gemini-*-image* o1-mini* *-deep-research*"):
		return "", false // each of these has a list of its own
	case gpt.before(5, 0), r.isGLM4():
		return "", true
	case r.modelIs("o[1-9] o[1-9]-* gpt-oss-* openai/gpt-oss-*"):
		return "low medium high", true
	case gpt.before(5, 1):
		return "minimal low medium high", true
	case gpt.before(5, 2):
		return "none low medium high", true
	case gpt.major > 0:
		stops := !r.modelIs("gpt-*-astra* gpt-6.[1-9]-sol*")
		hasMax := gpt.since(5, 6) && r.Protocol == Responses
		return pick(stops, "none ", "") + "low medium high xhigh" + pick(hasMax, " max", ""), true

	case r.modelIs("gemini-3-pro*"):
		return "low high", true
	case gemini.since(3, 0) && r.modelIs("*-pro*"), gemini.since(3, 7) && !r.modelIs("*-lite*"):
		return "low medium high", true
	case gemini.since(3, 0):
		return "minimal low medium high", true

	case r.Protocol == Anthropic && claude.since(4, 7):
		return "low medium high xhigh max", true
	case r.Protocol == Anthropic && claude.since(4, 6):
		return "low medium high max", true
	case r.Protocol == Anthropic && claude.major > 0:
		return pick(claude.family == "opus" && claude.since(4, 5), "low medium high", ""), true

	case r.modelIs("mistral-medium-latest mistral-small-latest"):
		return "none high", true
	case r.isKimi3():
		return "low high max", true
	}
	return "", false
}

// checkEffort rejects an effort that the model lacks, in its vendor's words.
func (r *Request) checkEffort(n *node) {
	effort := strings.ToLower(n.str())
	list, known := r.efforts()
	takes := strings.Fields(list)
	if !n.set() || !known || slices.Contains(takes, effort) {
		return
	}
	fault := &Error{Code: "unsupported_value", Correctable: true}
	switch {
	case r.Protocol == Anthropic && list == "":
		fault.Message = "This model does not support the effort parameter."
	case r.Protocol == Anthropic:
		fault.Message = fmt.Sprintf("This model does not support effort level '%s'. Supported levels: %s.", effort, strings.Join(takes, ", "))
	case list == "":
		fault.Code, fault.Message = "unsupported_parameter", fmt.Sprintf("Unsupported parameter: '%s' is not supported with this model.", n.path())
	case r.gemini().major > 0:
		fault.Message = fmt.Sprintf("Thinking level %s is not supported for this model. Please retry with other thinking level.", strings.ToUpper(effort))
	case r.modelIs("gpt-oss-* openai/gpt-oss-*"):
		fault.Code, fault.Message = "", "`reasoning_effort` must be one of `low`, `medium`, or `high`"
	case r.isMistral():
		fault.Code = "3051"
		fault.Message = fmt.Sprintf("reasoning_effort='%s' is not supported for this model. "+
			"Must be one of (<ReasoningEffort.none: 'none'>, <ReasoningEffort.high: 'high'>)", effort)
	case r.Protocol == Responses:
		fault.Message = fmt.Sprintf("Unsupported value: '%s' is not supported with the '%s' model. Supported values are: %s.", effort, r.Model.Model, quotedList(takes))
	default:
		fault.Message = fmt.Sprintf("Unsupported value: 'reasoning_effort' does not support '%s' with this model. Supported values are: %s.", effort, quotedList(takes))
	}
	n.reject(fault)
}

// quotedList writes two or more words as OpenAI does: 'low', 'medium', and 'high'.
func quotedList(words []string) string {
	last := len(words) - 1
	return "'" + strings.Join(words[:last], "', '") + "', and '" + words[last] + "'"
}
