package wire

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
)

// skipSignature stands in for the signature of a call that Gemini did not make.
const skipSignature = "skip_thought_signature_validator"

const endsWithModelTurn = "Requests ending with a model turn are not supported."

func (r *Request) oldGemini() bool { return r.gemini().before(3, 0) }

// has returns a test for whether an object has this field.
func has(field string) func(*node) bool {
	return func(n *node) bool { return n.get(field).set() }
}

func (r *Request) verifyThought(signature *node, text string) {
	if !signature.is(skipSignature) && !signature.is(base64.StdEncoding.EncodeToString([]byte(skipSignature))) {
		r.verify(signature, text)
	}
}

func (r *Request) decodeGemini(body *node, u *url.URL) {
	body.doc.proto = true
	body.only("model contents systemInstruction tools toolConfig generationConfig safetySettings cachedContent labels serviceTier")
	_, target, _ := strings.Cut(u.Path, "/models/")
	r.Stream = strings.HasSuffix(target, ":streamGenerateContent")
	r.Model.Model = target[:max(strings.LastIndex(target, ":"), 0)]
	body.need(r.Model.Model != "" && !strings.HasPrefix(r.Model.Model, "models/"), "the path must end in /models/MODEL:METHOD")
	body.need(!r.Stream || u.Query().Get("alt") == "sse", "this server streams only with alt=sse")
	for _, p := range body.get("systemInstruction").only("role parts").get("parts").some() {
		r.instruct(p.only("text").get("text").text())
	}
	r.geminiTools(body)
	r.geminiSettings(body.get("generationConfig"))

	contents := body.get("contents").required()
	for _, c := range contents.some() {
		r.geminiContent(c)
	}
	r.answered(contents)
	if !r.gemini().since(3, 0) {
		return
	}
	r.geminiEnding(contents)
	for _, c := range currentTurn(contents.list(), func(c *node) bool {
		return !c.get("role").is("model") && slices.ContainsFunc(c.get("parts").list(), has("text"))
	}) {
		if parts := c.get("parts").list(); slices.ContainsFunc(parts, has("functionCall")) {
			parts[slices.IndexFunc(parts, has("functionCall"))].get("thoughtSignature").required()
		}
	}
}

// geminiEnding checks the last content. Gemini takes a part after a function
// response for the start of the model's own turn.
func (r *Request) geminiEnding(contents *node) {
	continuesTurns := r.gemini().before(3, 6) && !r.modelIs("gemini-3.5-flash-lite*")
	contents.needAs(continuesTurns || !r.endsWithModel(), endsWithModelTurn)
	if all := contents.list(); len(all) > 0 {
		afterResponse := false
		for _, p := range all[len(all)-1].get("parts").list() {
			isResponse := p.get("functionResponse").set()
			p.needAs(isResponse || !afterResponse, endsWithModelTurn)
			afterResponse = isResponse
		}
	}
}

func (r *Request) geminiTools(body *node) {
	for _, tool := range body.get("tools").list() {
		for _, fn := range tool.get("functionDeclarations").some() {
			fn.only("name description parameters parametersJsonSchema response responseJsonSchema behavior")
			r.tool(fn.get("name"), fn.get("description"), fn.get("parametersJsonSchema"), "_-.:")
			if old := fn.get("parameters"); old.set() {
				old.need(!fn.get("parametersJsonSchema").set(), "cannot be set together with parametersJsonSchema")
				r.Tools[len(r.Tools)-1].Schema = openAPISchema(old)
			}
		}
	}
	if config := body.get("toolConfig").get("functionCallingConfig").only("mode allowedFunctionNames"); config.set() {
		mode, names := config.get("mode").oneOf("AUTO ANY NONE VALIDATED"), config.get("allowedFunctionNames").list()
		config.need(len(names) == 0 || mode == "ANY" || mode == "VALIDATED", "allowedFunctionNames needs the mode ANY")
		r.choose(config, pick(mode == "ANY", "required", pick(mode == "NONE", "none", "auto")), nil)
		if len(names) == 1 {
			r.choose(config, "", names[0])
		}
	}
}

// openAPISchema checks the subset that Gemini's older fields take.
func openAPISchema(root *node) json.RawMessage {
	eachSchema(root, func(s *node) {
		s.only(`type format title description nullable enum items minItems maxItems properties required minProperties
			maxProperties minLength maxLength pattern example anyOf propertyOrdering default minimum maximum`).get("type").str()
	})
	return json.RawMessage(root.raw)
}

func (r *Request) geminiSettings(config *node) {
	config.only(`temperature topP topK seed maxOutputTokens candidateCount stopSequences presencePenalty frequencyPenalty
		logprobs responseLogprobs responseMimeType responseSchema responseJsonSchema responseFormat responseModalities
		mediaResolution speechConfig imageConfig thinkingConfig enableEnhancedCivicAnswers`)
	r.Settings.Temperature = config.get("temperature").upTo(2)
	r.Settings.MaxTokens = config.get("maxOutputTokens").atLeast(1)

	thinking := config.get("thinkingConfig").only("includeThoughts thinkingBudget thinkingLevel")
	level, budget := thinking.get("thinkingLevel"), thinking.get("thinkingBudget")
	r.Settings.ReasoningEffort = strings.ToLower(level.oneOf("minimal low medium high MINIMAL LOW MEDIUM HIGH"))
	budget.atLeast(-1)
	level.need(!level.set() || !budget.set(), "cannot be set together with thinkingBudget")
	level.needAs(!level.set() || !r.oldGemini(), "Thinking level is not supported for this model.")
	budget.needAs(string(budget.raw) != "0" || !r.modelIs("gemini-*-pro*"), "Budget 0 is invalid. This model only works in thinking mode.")
	r.checkEffort(level)

	mediaType := config.get("responseMimeType")
	if schema := config.get("responseJsonSchema"); schema.set() {
		r.answerCheck("", schema)
	} else if schema := config.get("responseSchema"); schema.set() {
		r.AnswerSchema = openAPISchema(schema)
	}
	mediaType.need(r.AnswerSchema == nil || mediaType.is("application/json"), "a response schema needs application/json")
	mediaType.need(!mediaType.is("application/json") || len(r.Tools) == 0 || !r.oldGemini(), "this model cannot call functions in JSON mode")
}

func (r *Request) geminiContent(c *node) {
	fromModel := c.only("role parts").get("role").oneOf("user model") == "model"
	role := pick(fromModel, nanoagent.RoleAssistant, nanoagent.RoleUser)
	parts := c.get("parts").required().some()
	for _, p := range parts { // text may stand before the responses, which still answer the turn before
		if result := p.get("functionResponse"); result.set() {
			p.need(!fromModel, "a function response must be in a user's turn")
			r.geminiResult(result)
		}
	}
	for _, p := range parts {
		p.only("text thought thoughtSignature inlineData functionCall functionResponse mediaResolution partMetadata")
		call, result, signature := p.get("functionCall").only("id name args"), p.get("functionResponse"), p.get("thoughtSignature")
		if signature.set() {
			r.verifyThought(signature, call.get("name").str())
		}
		switch {
		case call.set():
			p.need(fromModel && len(r.Messages) > 0, "a function call must be the model's, after a user's turn or a function response")
			id := cmp.Or(call.get("id").str(), fmt.Sprintf("call_%s_%s", c.name, p.name))
			r.call(call, id, call.get("name").text(), pick(call.get("args").set(), []byte(call.get("args").raw), []byte("{}")))
		case result.set(): // it was read above
		case p.get("inlineData").set():
			r.say(p, role, inlineData(p))
		case p.get("thought").flag():
			r.say(p, role, reasoning(p.get("text").required().str(), signature.str()))
		case !signature.set() || !p.get("text").is(""): // a signature may ride on empty text
			r.say(p, role, nanoagent.Text(p.get("text").text()))
		}
	}
	if !fromModel {
		r.answered(c) // all the responses to one turn's calls come in one turn
	}
}

func inlineData(p *node) nanoagent.Part {
	blob := p.get("inlineData").only("mimeType data displayName")
	return file(blob, blob.get("mimeType").text(), blob.get("data").text())
}

func (r *Request) geminiResult(n *node) {
	name, id := n.only("id name response parts").get("name").text(), n.get("id").str()
	if i := slices.IndexFunc(r.open, func(c nanoagent.ToolCall) bool { return c.Name == name }); id == "" && i >= 0 {
		id = r.open[i].ID
	}
	response := n.get("response").required()
	parts := []nanoagent.Part{nanoagent.Text(string(response.raw))}
	if members := response.members(); len(members) == 1 && members[0].kind() == '"' {
		parts[0].Text = members[0].str()
	}
	var fileNames []string
	for _, p := range n.get("parts").list() {
		p.needAs(!r.oldGemini(), "Multimodal function responses are not supported for this model.")
		attached := inlineData(p.only("inlineData"))
		p.needAs(attached.MediaType != "image/gif", "Unsupported MIME type: %s", attached.MediaType)
		parts = append(parts, attached)
		fileNames = append(fileNames, p.get("inlineData").get("displayName").str())
	}
	checkFileReferences(response, fileNames)
	r.result(n, cmp.Or(id, name), response.get("error").set(), parts)
	n.need(r.Messages[len(r.Messages)-1].ToolName == name, "the name is not that of the call")
}

// checkFileReferences rejects a "$ref" that names no file. Gemini reads any such
// member of a response as a reference, even in a schema that a tool returned.
func checkFileReferences(n *node, fileNames []string) {
	if n.name == "$ref" && n.kind() == '"' {
		n.needAs(slices.Contains(fileNames, n.str()),
			"The referenced name `%s` in function_response.response does not match to a display_name in the function_response.parts.", n.str())
	}
	for _, kid := range n.kids {
		checkFileReferences(kid, fileNames)
	}
}

type geminiEncoder struct {
	*Reply
	parts             []object
	called, malformed bool
}

func (e *geminiEncoder) chunk(parts []object, finish string) object {
	candidate := object{"index": 0, "content": pick(len(parts) > 0, object{"role": "model", "parts": parts}, object{"role": "model"})}
	if finish != "" {
		candidate["finishReason"] = finish
	}
	return object{"candidates": []object{candidate}, "modelVersion": e.req.Model.Model, "responseId": e.id}
}

func textPart(kind nanoagent.PartKind, text string) object {
	return pick(kind == nanoagent.PartText, object{"text": text}, object{"text": text, "thought": true})
}

func (e *geminiEncoder) begin() {}

func (e *geminiEncoder) open(nanoagent.PartKind) {}

func (e *geminiEncoder) delta(kind nanoagent.PartKind, text string) {
	e.emit("", e.chunk([]object{textPart(kind, text)}, ""))
}

func (e *geminiEncoder) shut(kind nanoagent.PartKind, text string) {
	if text != "" {
		e.parts = append(e.parts, textPart(kind, text))
	}
}

// Gemini sends a call whole, when it has ended.
func (*geminiEncoder) beginCall(nanoagent.ToolCall) {}
func (*geminiEncoder) arguments(string)             {}

func (e *geminiEncoder) endCall(c nanoagent.ToolCall) {
	if c.RawArgs != "" { // Gemini never sends a call that it could not parse
		e.malformed = true
		return
	}
	call := object{"name": c.Name, "args": json.RawMessage(arguments(c))}
	if e.req.gemini().since(3, 0) {
		call["id"] = c.ID
	}
	part := object{"functionCall": call}
	if !e.called {
		part["thoughtSignature"], e.called = e.req.sign(c.Name), true
	}
	e.parts = append(e.parts, part)
	e.emit("", e.chunk([]object{part}, ""))
}

func (e *geminiEncoder) end(resp *nanoagent.Response) object {
	finish := "STOP"
	switch {
	case resp.Finish == nanoagent.FinishLength:
		finish = "MAX_TOKENS"
	case resp.Finish == nanoagent.FinishContentFilter:
		finish = "SAFETY"
	case e.malformed || resp.Finish == nanoagent.FinishToolCalls && !e.called:
		finish = "MALFORMED_FUNCTION_CALL"
	}
	tail := object{"text": ""}
	if !e.called && len(e.parts) > 0 && e.req.gemini().since(3, 0) {
		tail["thoughtSignature"] = e.req.sign("")
		e.parts[len(e.parts)-1]["thoughtSignature"] = e.req.sign("")
	}
	last, whole, u := e.chunk([]object{tail}, finish), e.chunk(e.parts, finish), resp.Usage
	whole["usageMetadata"] = object{
		"promptTokenCount": u.InputTokens, "cachedContentTokenCount": u.CachedTokens, "totalTokenCount": u.InputTokens + u.OutputTokens,
		"candidatesTokenCount": u.OutputTokens - u.ReasoningTokens, "thoughtsTokenCount": u.ReasoningTokens,
	}
	last["usageMetadata"] = whole["usageMetadata"]
	e.emit("", last)
	return whole
}

func (e *geminiEncoder) fail(err *Error) { e.emit("", err.body(Gemini)) }
