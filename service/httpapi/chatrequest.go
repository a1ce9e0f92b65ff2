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

	// These would change what the answer is, so they are refused rather than ignored.
	N              int              `json:"n"`
	Tools          []jsontext.Value `json:"tools"`
	Functions      []jsontext.Value `json:"functions"`
	Stop           any              `json:"stop"` // a string or a list
	Logprobs       bool             `json:"logprobs"`
	Modalities     []string         `json:"modalities"`
	ResponseFormat struct {
		Type string `json:"type"`
	} `json:"response_format"`
}

type chatMessage struct {
	Role      string           `json:"role"`
	Content   chatContent      `json:"content"`
	Refusal   string           `json:"refusal"`
	ToolCalls []jsontext.Value `json:"tool_calls"`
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
	stops, isList := q.Stop.([]any)
	switch {
	case len(q.Tools) > 0 || len(q.Functions) > 0:
		return invalid("tools are not supported: the agent runs its own")
	case q.N > 1 || q.N < 0:
		return invalid("n must be 1")
	case len(stops) > 0 || !isList && q.Stop != nil && q.Stop != "":
		return invalid("stop is not supported")
	case q.Logprobs:
		return invalid("logprobs is not supported")
	case slices.Contains(q.Modalities, "audio"):
		return invalid("audio is not supported")
	case q.ResponseFormat.Type != "" && q.ResponseFormat.Type != "text":
		return invalid("response_format must be text")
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
	var msgs []nanoagent.Message
	instructions, asked := []string{agent.Instructions}, false
	for i := range q.Messages {
		m, err := q.Messages[i].convert()
		switch {
		case err != nil:
			return nil, invalid("messages[%d]: %v", i, err)
		case len(m.Parts) == 0:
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
	case c.Role == "tool" || c.Role == "function" || len(c.ToolCalls) > 0:
		return m, invalid("tool calls and results are not supported: the agent runs its own tools")
	case c.Role == "user" || c.Role == "assistant":
		m.Role = nanoagent.Role(c.Role)
	case c.Role != "system" && c.Role != "developer":
		return m, invalid("unknown role %q", text.Short(c.Role, 40))
	}
	for _, p := range append(c.Content, chatPart{Type: "refusal", Refusal: c.Refusal}) {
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
	return m, nil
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
