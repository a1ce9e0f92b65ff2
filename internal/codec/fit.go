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
	if effort := m.fitEffort(req); effort != req.Settings.ReasoningEffort {
		req = new(*req)
		req.Settings.ReasoningEffort = effort
	}
	if req.Settings.ToolChoice == "none" && m.Has(catalog.OnlyAutoToolChoice) {
		req = new(*req)
		req.Tools = nil
	}
	if m.Has(catalog.NoDocuments) && slices.ContainsFunc(req.Messages, hasDocument) {
		req = new(*req)
		req.Messages = withoutDocuments(req.Messages)
	}
	return req
}

// fitEffort returns the effort to send, which is empty if the model is to be told nothing.
func (m *Model) fitEffort(req *nanoagent.Request) string {
	effort := req.Settings.ReasoningEffort
	if m.Protocol == catalog.Chat || m.Protocol == catalog.Responses {
		if m.Has(catalog.NoEffort) && !m.Has(catalog.ThinkingType|catalog.EnableThinking|catalog.NestedEffort) {
			return ""
		}
	}
	if effort == "none" && m.Has(catalog.AlwaysThinks) {
		effort = "low" // not all know "minimal"
	}
	return nearestEffort(effort, m.efforts)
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
