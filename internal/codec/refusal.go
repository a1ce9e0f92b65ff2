package codec

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// A refusal is a vendor's error, read for what it says about the form of the request.
// Its status is little help, since proxies pass a vendor's 400 on under any other.
type refusal struct {
	*nanoagent.ProviderError
	words string // the message, in lower case
}

func readRefusal(err error) (*refusal, bool) {
	e, ok := errors.AsType[*nanoagent.ProviderError](err)
	if !ok || e.Status == 0 {
		return nil, false
	}
	return &refusal{ProviderError: e, words: strings.ToLower(e.Message)}, true
}

func (r *refusal) mentions(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(r.words, phrase) })
}

// refuses reports whether the vendor does not take the named thing at all. A value
// that is merely out of range is the host's mistake, and stays an error.
func (r *refusal) refuses(names ...string) bool {
	return r.mentions(names...) && r.mentions("not support", "unsupported", "unrecognized", "unknown", "not permitted",
		"not allowed", "not enabled", "deprecated", "incompatible", "not compatible", "only 1 is allowed")
}

// asksForResponses reports whether a refusal over Chat says that the request needs Responses.
func (r *refusal) asksForResponses() bool {
	return r.mentions("v1/responses", "responses api", "not accessible via the /chat/completions", "chatcompletion operation does not work")
}

// lacksResponses reports whether a refusal over Responses says that the server does not serve that protocol.
func (r *refusal) lacksResponses() bool {
	switch r.Status {
	case http.StatusForbidden: // a gateway's list of routes, unless it is a quota or a filter
		return r.Is(nanoagent.ErrAuth)
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return true
	default:
		return r.Is(nanoagent.ErrBadReply) || r.mentions("not implemented", "invalid url") ||
			r.refuses("responses", "endpoint", "operation", "route")
	}
}

// correct changes the rules by which req was written so as to avoid what was refused,
// and reports whether there was anything to change.
func (r *refusal) correct(m *Model, req *nanoagent.Request) bool {
	sent := m.fitSettings(req)
	if quirks := r.correctQuirks(m, sent); quirks != m.Quirk {
		m.Quirk = quirks
		return true
	}
	if limit := r.highestLimit(); limit > 0 && limit != m.maxTokens {
		m.maxTokens = limit
		return true
	}
	return r.correctEfforts(m, sent.Settings.ReasoningEffort)
}

func (r *refusal) correctQuirks(m *Model, sent *nanoagent.Request) catalog.Quirk {
	s := sent.Settings
	choice, tool := m.ToolChoice(sent, true)
	switch {
	case m.Temperature(s) != "" && r.refuses("temperature"):
		return m.Quirk | catalog.NoTemperature
	case s.MaxTokens > 0 && r.refuses("max_tokens") && r.mentions("max_completion_tokens") && !m.Has(catalog.MaxCompletionTokens):
		return m.Quirk | catalog.MaxCompletionTokens
	case s.MaxTokens > 0 && r.refuses("max_completion_tokens"):
		return m.Quirk &^ catalog.MaxCompletionTokens
	case r.refuses("stream_options"):
		return m.Quirk | catalog.NoStreamOptions
	case r.mentions("enable_thinking") && r.mentions("non-streaming"):
		return m.Quirk | catalog.EnableThinking | catalog.ThinksByDefault
	case s.ReasoningEffort == "none" && (r.mentions("reasoning is mandatory", "only type=enabled", "between_tools") || r.refuses("thinking.type.disabled")):
		return m.Quirk | catalog.AlwaysThinks
	case r.refuses("thinking.type.enabled"):
		return m.Quirk | catalog.AdaptiveThinking
	case r.mentions("verified to generate reasoning summaries") || r.refuses("reasoning.summary"):
		return m.Quirk | catalog.NoReasoningSummary
	case r.refuses("encrypted content"):
		return m.Quirk | catalog.NeverThinks
	case tool != "" && r.mentions("invalid tool_choice type"):
		return m.Quirk | catalog.NoNamedToolChoice
	case choice != "" && r.mentions("tool choice must be auto"):
		return m.Quirk | catalog.OnlyAutoToolChoice
	case choice == "required" && s.ReasoningEffort != "none" && r.refuses("tool_choice", "tool choice"):
		if s.ReasoningEffort == "" {
			return m.Quirk | catalog.NoForceWhileThinking | catalog.ThinksByDefault
		}
		return m.Quirk | catalog.NoForceWhileThinking
	case sent.Instructions != "" && r.refuses("system role", "support 'system'", "developer instruction"):
		return m.Quirk | catalog.NoSystemRole
	default:
		return m.Quirk
	}
}

// correctEfforts takes the vendor's list of efforts if it gives one, and otherwise stops sending
// the one that it refused. A word that is no shared level may be a typing slip, and stays an error.
func (r *refusal) correctEfforts(m *Model, sent string) bool {
	if !slices.Contains(effortLevels, sent) || !r.mentions("effort", "'"+sent+"'", "support thinking", "think value") {
		return false
	}
	offered := r.offeredEfforts()
	switch {
	case slices.Contains(offered, sent):
		return false
	case slices.ContainsFunc(offered, func(level string) bool { return level != "none" }):
		m.efforts = offered
	case offered != nil || r.refuses("effort", "support thinking", "think value"):
		// Left to itself the model may think, which is nearer to the host's wish than "none".
		m.droppedEfforts = append(slices.Clip(m.droppedEfforts), sent)
	default:
		return false
	}
	return true
}

// offeredEfforts returns the levels that the vendor lists as valid, if it lists any.
func (r *refusal) offeredEfforts() (levels []string) {
	for _, lead := range []string{"supported values", "valid values", "allowed values", "must be one of", "should be"} {
		_, list, _ := strings.Cut(r.words, lead)
		list, _, _ = strings.Cut(list, "'input'") // some servers go on to quote the request
		list, _, _ = strings.Cut(list, ". ")
		for word := range strings.FieldsFuncSeq(list, func(c rune) bool { return !unicode.IsLetter(c) }) {
			if slices.Contains(effortLevels, word) {
				levels = append(levels, word)
			}
		}
	}
	return levels
}

// limitPattern finds a model's own cap on a reply. It must not match the room that
// is left in the context window, which differs from one request to the next.
var limitPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`supports at most (\d+) completion tokens|range of max_tokens (?:is|should be) \[1, ?(\d+)\]|max_tokens: \d+ > (\d+), which is the maximum`)
})

// highestLimit returns the most tokens that the vendor says a reply may have, or 0.
func (r *refusal) highestLimit() int {
	groups := limitPattern().FindStringSubmatch(r.words)
	if groups == nil {
		return 0
	}
	limit, err := strconv.Atoi(strings.Join(groups[1:], "")) // only one group has matched
	if err != nil {
		return 0
	}
	return limit
}
