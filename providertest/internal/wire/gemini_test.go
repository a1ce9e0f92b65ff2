package wire

import "testing"

const (
	pngPart   = `{"inlineData":{"mimeType":"image/png","data":"iVBORw0KGgo="}}`
	gifPart   = `{"inlineData":{"mimeType":"image/gif","data":"R0lGODlh"}}`
	wordsPart = `{"text":"And Rome?"}`
)

func TestGeminiPlacesOfParts(t *testing.T) {
	current := gemini.on("gemini-3.8-flash")
	old := gemini.on("gemini-2.5-flash").with(`"thinkingLevel":"LOW"`, "")
	afterResponse := func(s sample, part string) sample { return s.with(`"ok"}}}`, `"ok"}}},`+part) }
	inResponse := func(s sample, part string) sample { return s.with(`"ok"}`, `"ok"},"parts":[`+part+`]`) }
	inNextContent := func(s sample, role, part string) sample {
		return s.with(`"ok"}}}]}`, `"ok"}}}]},{"role":"`+role+`","parts":[`+part+`]}`)
	}

	afterResponse(current, pngPart).expect(t, endsWithModelTurn)
	afterResponse(current, wordsPart).expect(t, endsWithModelTurn)
	afterResponse(old, pngPart).expect(t, "")
	current.with(`{"functionResponse"`, wordsPart+`,{"functionResponse"`).expect(t, "")

	inNextContent(current, "user", pngPart).expect(t, "")
	inNextContent(current, "user", wordsPart).expect(t, "")
	inNextContent(current, "model", wordsPart).expect(t, endsWithModelTurn)
	inNextContent(gemini.on("gemini-3.5-flash"), "model", wordsPart).expect(t, "")

	inResponse(old, pngPart).expect(t, "Multimodal function responses are not supported for this model.")
	inResponse(current, wordsPart).expect(t, "text: unknown field")
	inResponse(current, gifPart).expect(t, "Unsupported MIME type: image/gif")
	result := inResponse(current, pngPart).expect(t, "").Messages[2]
	if len(result.Parts) != 2 || string(result.Parts[1].Data) != "\x89PNG\r\n\x1a\n" {
		t.Errorf("the model does not see the image in %+v", result)
	}

	current.with(`"ok"`, `{"items":[{"$ref":"#/$defs/x"}]}`).expect(t, "The referenced name `#/$defs/x`")
}
