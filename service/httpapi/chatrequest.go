package httpapi

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/media"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/service/internal/engine"
)

// A chatRequest is what we read of OpenAI's. Hints such as top_p and seed are ignored.
type chatRequest struct {
	Messages      []chatMessage `json:"messages"`
	Stream        bool          `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`

	Temperature         *float64 `json:"temperature"`
	MaxTokens           int      `json:"max_tokens"`
	MaxCompletionTokens int      `json:"max_completion_tokens"`
	ReasoningEffort     string   `json:"reasoning_effort"`

	Stop           stops          `json:"stop"`
	ResponseFormat responseFormat `json:"response_format"`

	// These can ask for what no answer here holds, so they are refused rather than ignored.
	// The client's tools are only an offer, which a model is free to pass over.
	N            int      `json:"n"`
	ToolChoice   any      `json:"tool_choice"` // a word, or an object that names a tool
	FunctionCall any      `json:"function_call"`
	Logprobs     bool     `json:"logprobs"`
	Modalities   []string `json:"modalities"`
}

type chatMessage struct {
	Role      string      `json:"role"`
	Content   chatContent `json:"content"`
	Refusal   string      `json:"refusal"`
	CallID    string      `json:"tool_call_id"`
	ToolCalls []chatCall  `json:"tool_calls"`
}

type chatCall struct {
	ID       string `json:"id"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// chatContent is a string or a list of parts.
type chatContent []chatPart

type chatPart struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Refusal  string `json:"refusal"`
	ImageURL struct {
		URL string `json:"url"`
	} `json:"image_url"`
	File struct {
		Data string `json:"file_data"`
	} `json:"file"`
}

func (c *chatContent) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '"' {
		return json.UnmarshalDecode(dec, (*[]chatPart)(c), jsonx.Lenient)
	}
	token, err := dec.ReadToken()
	if err == nil {
		*c = chatContent{{Type: "text", Text: token.String()}}
	}
	return err
}

func (q *chatRequest) check() error {
	demandsCall := func(choice any) bool { return choice != nil && choice != "auto" && choice != "none" }
	switch {
	case demandsCall(q.ToolChoice) || demandsCall(q.FunctionCall):
		return invalid("tool_choice must be auto or none: the agent runs its own tools, and never calls the client's")
	case q.N > 1 || q.N < 0:
		return invalid("n must be 1")
	case len(q.Stop) > maxStops || slices.ContainsFunc(q.Stop, func(s string) bool { return len(s) > maxStopBytes }):
		return invalid("stop takes up to %d sequences of up to %d bytes", maxStops, maxStopBytes)
	case tooCostly(q.ResponseFormat.JSONSchema.Schema):
		return invalid("the schema of response_format is too complex: use fewer subschemas, shorter names or simpler patterns")
	case q.Logprobs:
		return invalid("logprobs is not supported")
	case slices.Contains(q.Modalities, "audio"):
		return invalid("audio is not supported")
	case q.Temperature != nil && (*q.Temperature < 0 || *q.Temperature > 2):
		return invalid("temperature must be from 0 to 2")
	case q.MaxTokens < 0 || q.MaxCompletionTokens < 0:
		return invalid("max_tokens must be positive")
	}
	return nil
}

// apply adjusts agent, which is a copy, and returns the conversation. A client
// adds to the host's instructions and can lower its limits, but not replace them.
func (q *chatRequest) apply(agent *nanoagent.Agent) ([]nanoagent.Message, error) {
	if err := q.check(); err != nil {
		return nil, err
	}
	s := &agent.Settings
	s.Temperature = cmp.Or(q.Temperature, s.Temperature)
	s.ReasoningEffort = cmp.Or(s.ReasoningEffort, q.ReasoningEffort)
	if n := cmp.Or(q.MaxCompletionTokens, q.MaxTokens); n > 0 && (s.MaxTokens == 0 || n < s.MaxTokens) {
		s.MaxTokens = n
	}
	msgs := make([]nanoagent.Message, 0, len(q.Messages))
	instructions, asked := []string{agent.Instructions}, false
	for i := range q.Messages {
		m, err := q.Messages[i].convert()
		switch {
		case err != nil:
			return nil, invalid("messages[%d]: %v", i, err)
		case len(m.Parts) == 0 && m.Role != nanoagent.RoleTool:
		case m.Role == "":
			instructions = append(instructions, m.Text())
		default:
			msgs, asked = append(msgs, m), asked || m.Role == nanoagent.RoleUser
		}
	}
	if !asked {
		return nil, invalid("messages must hold a user message that is not blank")
	}
	agent.Instructions = strings.Join(slices.DeleteFunc(instructions, text.Blank), "\n\n")
	return msgs, nil
}

// convert leaves the role of a system message empty.
func (c *chatMessage) convert() (m nanoagent.Message, err error) {
	switch {
	case c.Role == "tool": // from before the front end was switched to this model
		m.Role, m.CallID = nanoagent.RoleTool, c.CallID
	case c.Role == "user" || c.Role == "assistant":
		m.Role = nanoagent.Role(c.Role)
	case c.Role != "system" && c.Role != "developer":
		return m, invalid("unknown role %q", text.Short(c.Role, 40))
	}
	if c.Refusal != "" {
		c.Content = append(c.Content, chatPart{Type: "refusal", Refusal: c.Refusal})
	}
	m.Parts = make([]nanoagent.Part, 0, len(c.Content)+len(c.ToolCalls))
	for _, p := range c.Content {
		switch {
		case p.Type == "text" || p.Type == "refusal":
			if s := p.Text + p.Refusal; !text.Blank(s) {
				m.Parts = append(m.Parts, nanoagent.Text(s))
			}
		case (p.Type == "image_url" || p.Type == "file") && m.Role == nanoagent.RoleUser:
			data, err := fileData(cmp.Or(p.ImageURL.URL, p.File.Data))
			if err != nil {
				return m, err
			}
			m.Parts = append(m.Parts, nanoagent.File(data))
		default:
			return m, invalid("a %s message cannot hold a part of type %q", c.Role, text.Short(p.Type, 40))
		}
	}
	if err := engine.CheckFileCount(m); err != nil {
		return m, err
	}
	for _, call := range c.ToolCalls {
		if m.Role != nanoagent.RoleAssistant {
			return m, invalid("a %s message cannot hold tool calls", c.Role)
		}
		if call.Function.Name == "" {
			return m, invalid("a tool call needs function.name")
		}
		m.Parts = append(m.Parts, nanoagent.Part{Kind: nanoagent.PartCall, Call: call.convert()})
	}
	return m, nil
}

// convert quotes arguments that are not a JSON object. The loop would repair them, which takes
// hundreds of times their size and is of no use for a call that will not run.
func (c *chatCall) convert() *nanoagent.ToolCall {
	args, ok := jsonx.Object([]byte(c.Function.Arguments))
	if !ok {
		args = append(jsonx.AppendString([]byte(`{"malformed_arguments":`), c.Function.Arguments), '}')
	}
	return &nanoagent.ToolCall{ID: c.ID, Name: c.Function.Name, Args: args}
}

// fileData never fetches: that would let any client make the server call any address.
func fileData(url string) ([]byte, error) {
	header, encoded, _ := strings.Cut(url, ",")
	if !strings.HasPrefix(header, "data:") || !strings.HasSuffix(header, ";base64") {
		return nil, invalid("an image or file must be a base64 data: URL; links are not fetched")
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if _, ok := media.Type(data); err != nil || !ok {
		return nil, invalid("the data is not a PNG, JPEG, GIF, WebP or PDF in base64")
	}
	return data, nil
}
