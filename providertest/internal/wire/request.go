// Package wire is the vendor's side of four protocols: it checks and decodes
// requests, and encodes replies. It shares no code with the providers that it tests.
// Its rules come from the vendors' references and from errors that their users have
// published. None may come from the providers' table, or it would share their mistakes.
//
// It has no package-level variables, so that a program which never starts a
// server links none of it.
package wire

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/media"
)

// A Protocol has the name that the provider package gives it.
type Protocol string

// The protocols.
const (
	Chat      Protocol = "chat"
	Responses Protocol = "responses"
	Anthropic Protocol = "anthropic"
	Gemini    Protocol = "gemini"
)

// Route returns the protocol of r, and whether r is a model call. Only the end
// of the path counts, so that any base URL works.
func Route(r *http.Request) (p Protocol, call bool) {
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/chat/completions"):
		return Chat, true
	case strings.HasSuffix(path, "/responses"):
		return Responses, true
	case strings.HasSuffix(path, "/messages"):
		return Anthropic, true
	case strings.HasSuffix(path, ":generateContent"), strings.HasSuffix(path, ":streamGenerateContent"):
		return Gemini, true
	case r.Header.Get("Anthropic-Version") != "":
		return Anthropic, false
	case r.Header.Get("X-Goog-Api-Key") != "", strings.HasSuffix(path, "/v1beta/models"):
		return Gemini, false
	}
	return Chat, false
}

// HasKey reports whether r carries key in a place where the protocol looks for it.
func (p Protocol) HasKey(r *http.Request, key string) bool {
	if r.Header.Get("Authorization") == "Bearer "+key {
		return true
	}
	switch p {
	case Anthropic:
		return r.Header.Get("X-Api-Key") == key
	case Gemini:
		return r.Header.Get("X-Goog-Api-Key") == key || r.URL.Query().Get("key") == key
	}
	return r.Header.Get("Api-Key") == key // Azure
}

// A Request is a model call as the vendor understood it.
type Request struct {
	nanoagent.Request
	Protocol Protocol
	Stream   bool

	wantsUsage     bool // Chat streams report it only on demand
	wantsEncrypted bool // as Responses does with reasoning
	thinking       bool

	open   []nanoagent.ToolCall // calls that wait for their results
	prefix prefix               // of Claude's next thinking block
}

// Decode reads a model call. The Request is filled as far as it could be, even beside an error.
func Decode(p Protocol, r *http.Request, body []byte) (*Request, *Error) {
	req := &Request{Protocol: p}
	root, err := parse(body)
	if err != nil {
		return req, invalid("", "could not parse the JSON body: "+err.Error())
	}
	root.need(r.Method == http.MethodPost, "the method must be POST")
	root.need(strings.HasPrefix(r.Header.Get("Content-Type"), "application/json"), "Content-Type must be application/json")
	switch p {
	case Chat:
		req.decodeChat(root)
	case Responses:
		req.decodeResponses(root)
	case Anthropic:
		root.need(r.Header.Get("Anthropic-Version") != "", "the anthropic-version header is required")
		req.decodeAnthropic(root, r.Header)
	case Gemini:
		req.decodeGemini(root, r.URL)
	}
	root.need(len(req.Messages) > 0, "there is no message to answer")
	return req, root.doc.fault
}

// say adds a part to the last message if it has this role, and otherwise to a new one.
func (r *Request) say(at *node, role nanoagent.Role, parts ...nanoagent.Part) {
	if n := len(r.Messages); n == 0 || r.Messages[n-1].Role != role {
		r.answered(at)
		r.Messages = append(r.Messages, nanoagent.Message{Role: role})
	}
	last := &r.Messages[len(r.Messages)-1]
	last.Parts = append(last.Parts, parts...)
}

func (r *Request) instruct(text string) {
	if r.Instructions != "" && text != "" {
		r.Instructions += "\n\n"
	}
	r.Instructions += text
}

func (r *Request) call(at *node, id, name string, args []byte) {
	object, ok := jsonx.Object(args)
	at.need(ok && json.Valid(args) && string(args) != "null", "the arguments must be a JSON object")
	at.need(r.waiting(id) < 0, "the call id %q is repeated", id)
	call := nanoagent.ToolCall{ID: id, Name: name, Args: object}
	r.say(at, nanoagent.RoleAssistant, nanoagent.Part{Kind: nanoagent.PartCall, Call: &call})
	r.open = append(r.open, call)
}

func (r *Request) waiting(id string) int {
	return slices.IndexFunc(r.open, func(c nanoagent.ToolCall) bool { return c.ID == id })
}

func (r *Request) result(at *node, id string, isError bool, parts []nanoagent.Part) {
	m := nanoagent.Message{Role: nanoagent.RoleTool, CallID: id, IsError: isError, Parts: parts}
	i := r.waiting(id)
	at.need(i >= 0, "the result for %q answers no open call of the message before it", id)
	if i >= 0 {
		m.ToolName = r.open[i].Name
		r.open = slices.Delete(r.open, i, i+1)
	}
	r.Messages = append(r.Messages, m)
}

// answered rejects the request if a call still has no result.
func (r *Request) answered(at *node) {
	if len(r.open) > 0 {
		at.need(false, "the call %q must be followed at once by its result", r.open[0].ID)
	}
}

func (r *Request) tool(name, description, schema *node, extra string) {
	spec := nanoagent.ToolSpec{Name: name.word(64, extra), Description: description.str(), Schema: json.RawMessage(schema.raw)}
	name.need(!r.offers(spec.Name), "tool names must be unique")
	if schema.set() {
		r.parametersCheck(spec.Name, schema).parameters()
	}
	r.Tools = append(r.Tools, spec)
}

func (r *Request) parametersCheck(tool string, schema *node) schemaCheck {
	return schemaCheck{r.Protocol, schema, "function '" + tool + "'"}
}

// answerCheck takes schema as that of the answer, and checks what holds for any schema.
func (r *Request) answerCheck(name string, schema *node) schemaCheck {
	r.AnswerSchema = json.RawMessage(schema.raw)
	check := schemaCheck{r.Protocol, schema, "response_format '" + name + "'"}
	check.keywords()
	return check
}

// endsWithModel reports whether the request asks the model to go on with its own message.
func (r *Request) endsWithModel() bool {
	return len(r.Messages) > 0 && r.Messages[len(r.Messages)-1].Role == nanoagent.RoleAssistant
}

func (r *Request) offers(tool string) bool {
	return slices.ContainsFunc(r.Tools, func(t nanoagent.ToolSpec) bool { return t.Name == tool })
}

// choose sets the tool choice to a mode, or to the tool that name gives.
func (r *Request) choose(at *node, mode string, name *node) {
	at.need(len(r.Tools) > 0, "only allowed when tools are given")
	r.Settings.ToolChoice = mode
	if name != nil {
		r.Settings.ToolChoice = name.text()
		name.need(r.offers(name.str()), "no tool is named %q", name.str())
	}
}

func (r *Request) forcesTool() bool {
	return !slices.Contains([]string{"", "auto", "none"}, r.Settings.ToolChoice)
}

func file(at *node, mediaType, encoded string) nanoagent.Part {
	data, err := base64.StdEncoding.DecodeString(encoded)
	at.need(err == nil, "the data is not base64")
	found, ok := media.Type(data)
	at.need(ok && found == mediaType, "the data is said to be %s and looks like %s", mediaType, found)
	return nanoagent.Part{Kind: nanoagent.PartFile, MediaType: mediaType, Data: data}
}

// dataURL reads a file whose media type starts with prefix.
func dataURL(n *node, prefix string) nanoagent.Part {
	head, encoded, ok := strings.Cut(n.text(), ";base64,")
	n.need(ok && strings.HasPrefix(head, "data:"+prefix), "must be a base64 data URL of type %s", prefix)
	return file(n, strings.TrimPrefix(head, "data:"), encoded)
}

func reasoning(text, signature string) nanoagent.Part {
	return nanoagent.Part{Kind: nanoagent.PartReasoning, Text: text, Signature: signature}
}

// sign binds text to the protocol and the model. It needs no state, so a
// history can go on with another server.
func (r *Request) sign(text string) string {
	sum := sha256.Sum256([]byte(string(r.Protocol) + "\x00" + r.Model.Model + "\x00" + strings.ToValidUTF8(text, "")))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func (r *Request) verify(signature *node, text string) string {
	signature.need(signature.required().str() == r.sign(text), "invalid signature: another model made it, or what it signs was changed")
	return signature.str()
}
