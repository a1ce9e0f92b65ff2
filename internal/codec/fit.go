package codec

import (
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// effortLevels are the reasoning efforts that vendors share, from least to most.
var effortLevels = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}

// fitSettings returns req, or a copy that is the nearest request that the model takes.
func (m *Model) fitSettings(req *nanoagent.Request) *nanoagent.Request {
	original := req
	edit := func() *nanoagent.Request { // most requests fit, and are not copied
		if req == original {
			req = new(*req)
		}
		return req
	}
	if effort := m.fitEffort(req); effort != req.Settings.ReasoningEffort {
		edit().Settings.ReasoningEffort = effort
	}
	if limit := m.FitLimit(req.Settings.MaxTokens); limit != req.Settings.MaxTokens {
		edit().Settings.MaxTokens = limit
	}
	switch mode, tool := m.ToolChoice(req, true); {
	case mode == "none" && m.Has(catalog.OnlyAutoToolChoice):
		edit().Tools = nil
	case tool != "" && m.Has(catalog.NoNamedToolChoice):
		if i := slices.IndexFunc(req.Tools, func(t nanoagent.ToolSpec) bool { return t.Name == tool }); i >= 0 {
			edit().Tools = original.Tools[i : i+1]
			edit().Settings.ToolChoice = "required"
		}
	}
	if m.Has(catalog.NoDocuments) && slices.ContainsFunc(req.Messages, hasDocument) {
		edit().Messages = withoutDocuments(original.Messages)
	}
	if m.Has(catalog.NoSystemRole) && req.Instructions != "" {
		msgs := slices.Concat([]nanoagent.Message{nanoagent.User(req.Instructions)}, req.Messages)
		edit().Messages = msgs
		edit().Instructions = ""
	}
	return req
}

// FitLimit lowers a limit on a reply's tokens to the highest that the vendor is known to take.
func (m *Model) FitLimit(limit int) int {
	if m.maxTokens > 0 {
		return min(limit, m.maxTokens)
	}
	return limit
}

// fitEffort returns the effort to send, which is empty if the model is to be told nothing.
func (m *Model) fitEffort(req *nanoagent.Request) string {
	overOpenAI := m.Protocol == catalog.Chat || m.Protocol == catalog.Responses
	if overOpenAI && m.Has(catalog.NoEffort) && !m.Has(catalog.ThinkingType|catalog.EnableThinking|catalog.NestedEffort) {
		return ""
	}
	effort := req.Settings.ReasoningEffort
	if m.Protocol == catalog.Chat && m.Has(catalog.NoEffortWithTools) && len(req.Tools) > 0 {
		if m.efforts != nil && !slices.Contains(m.efforts, "none") {
			return ""
		}
		effort = "none"
	}
	if effort == "none" && m.Has(catalog.AlwaysThinks) {
		effort = "low" // not all know "minimal"
	}
	if effort = nearestEffort(effort, m.efforts); slices.Contains(m.droppedEfforts, effort) {
		return ""
	}
	return effort
}

// nearestEffort returns the offered effort that is closest to the wanted one. Of two that are
// as close it takes the higher, so that "minimal" does not switch thinking off where there is "low".
// A word that is not a shared level may be the model's own, and is returned as it is.
func nearestEffort(wanted string, offered []string) string {
	at := slices.Index(effortLevels, wanted)
	if at < 0 {
		return wanted
	}
	for distance := range effortLevels {
		for _, i := range [...]int{at + distance, at - distance} {
			if i >= 0 && i < len(effortLevels) && slices.Contains(offered, effortLevels[i]) {
				return effortLevels[i]
			}
		}
	}
	return wanted
}

func isDocument(p nanoagent.Part) bool { return IsFile(p) && !IsImage(&p) }

func hasDocument(m nanoagent.Message) bool { return slices.ContainsFunc(m.Parts, isDocument) }

// withoutDocuments returns a copy of msgs in which a note stands in for each file that is not an image.
func withoutDocuments(msgs []nanoagent.Message) []nanoagent.Message {
	msgs = slices.Clone(msgs)
	for i := range msgs {
		if !hasDocument(msgs[i]) {
			continue
		}
		parts := slices.Clone(msgs[i].Parts)
		for j, p := range parts {
			if isDocument(p) {
				parts[j] = nanoagent.Text("[An attached " + p.MediaType + " file is left out here: this model takes only text and images. Say so if it matters.]")
			}
		}
		msgs[i].Parts = parts
	}
	return msgs
}
