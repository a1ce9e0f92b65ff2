package openai

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	goopenai "github.com/sashabaranov/go-openai"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
)

// FromMessages converts a go-openai history. System and developer messages
// become the instructions. An image must be a data URL: nothing is fetched.
func FromMessages(history []goopenai.ChatCompletionMessage) (instructions string, msgs []nanoagent.Message, err error) {
	var system []string
	names := map[string]string{} // of the tools, by call id
	functionID := ""             // older function calls have none
	for i, from := range history {
		m := nanoagent.Message{Role: nanoagent.Role(from.Role)}
		if m.Parts, err = fromContent(&from); err != nil {
			return "", nil, fmt.Errorf("message %d: %w", i, err)
		}
		switch from.Role {
		case goopenai.ChatMessageRoleSystem, goopenai.ChatMessageRoleDeveloper:
			system = append(system, m.Text())
			continue
		case goopenai.ChatMessageRoleUser:
		case goopenai.ChatMessageRoleAssistant:
			for _, call := range from.ToolCalls {
				m.Parts, names[call.ID] = append(m.Parts, codec.CallPart(call.ID, call.Function.Name, call.Function.Arguments)), call.Function.Name
			}
			if from.FunctionCall != nil {
				functionID = fmt.Sprintf("function_%d", i)
				m.Parts = append(m.Parts, codec.CallPart(functionID, from.FunctionCall.Name, from.FunctionCall.Arguments))
			}
		case goopenai.ChatMessageRoleTool:
			m.CallID, m.ToolName = from.ToolCallID, cmp.Or(names[from.ToolCallID], from.Name)
		case goopenai.ChatMessageRoleFunction:
			m.Role, m.CallID, m.ToolName = nanoagent.RoleTool, functionID, from.Name
		default:
			return "", nil, fmt.Errorf("message %d has the unknown role %q", i, from.Role)
		}
		msgs = append(msgs, m)
	}
	return strings.Join(system, "\n\n"), msgs, nil
}

func fromContent(m *goopenai.ChatCompletionMessage) (parts []nanoagent.Part, err error) {
	if m.ReasoningContent != "" {
		parts = append(parts, nanoagent.Part{Kind: nanoagent.PartReasoning, Text: m.ReasoningContent})
	}
	if said := m.Content + m.Refusal; said != "" {
		parts = append(parts, nanoagent.Text(said))
	}
	for _, p := range m.MultiContent {
		if p.ImageURL == nil {
			parts = append(parts, nanoagent.Text(p.Text))
			continue
		}
		lead, encoded, ok := strings.Cut(p.ImageURL.URL, ";base64,")
		data, err := base64.StdEncoding.DecodeString(encoded)
		if !ok || err != nil || !strings.HasPrefix(lead, "data:") {
			return nil, errors.New("an image is not a data URL in base64; fetch it and attach it with nanoagent.File")
		}
		parts = append(parts, nanoagent.File(data))
	}
	return parts, nil
}

// ToMessages converts a history for go-openai. Its messages have no place for
// signatures, which are dropped, nor for a PDF, which is an error. Images that
// tools returned follow their results in a user message.
func ToMessages(instructions string, msgs []nanoagent.Message) ([]goopenai.ChatCompletionMessage, error) {
	var out []goopenai.ChatCompletionMessage
	if instructions != "" {
		out = append(out, goopenai.ChatCompletionMessage{Role: goopenai.ChatMessageRoleSystem, Content: instructions})
	}
	results := 0 // in a row, up to the current message
	for i := range msgs {
		m := &msgs[i]
		switch m.Role {
		case nanoagent.RoleAssistant:
			out = append(out, toAssistant(m))
			continue
		case nanoagent.RoleTool:
			out = append(out, goopenai.ChatCompletionMessage{Role: goopenai.ChatMessageRoleTool, ToolCallID: m.CallID, Content: codec.ResultText(m)})
			if i+1 < len(msgs) && msgs[i+1].Role == nanoagent.RoleTool {
				results++
				continue
			}
		case nanoagent.RoleUser:
		default:
			return nil, fmt.Errorf("message %d has the unknown role %q", i, m.Role)
		}
		if parts := codec.UserParts(msgs[i-results : i+1]); len(parts) > 0 {
			user, err := toUser(parts)
			if err != nil {
				return nil, fmt.Errorf("message %d: %w", i, err)
			}
			out = append(out, user)
		}
		results = 0
	}
	return out, nil
}

func toAssistant(m *nanoagent.Message) goopenai.ChatCompletionMessage {
	to := goopenai.ChatCompletionMessage{Role: goopenai.ChatMessageRoleAssistant, Content: m.Text(), ReasoningContent: m.Reasoning()}
	for _, call := range m.ToolCalls() {
		function := goopenai.FunctionCall{Name: call.Name, Arguments: string(codec.Args(&call))}
		to.ToolCalls = append(to.ToolCalls, goopenai.ToolCall{ID: call.ID, Type: goopenai.ToolTypeFunction, Function: function})
	}
	return to
}

func toUser(parts []nanoagent.Part) (goopenai.ChatCompletionMessage, error) {
	to := goopenai.ChatCompletionMessage{Role: goopenai.ChatMessageRoleUser}
	if !slices.ContainsFunc(parts, codec.IsFile) {
		to.Content = nanoagent.Message{Parts: parts}.Text()
		return to, nil
	}
	for _, p := range parts {
		switch {
		case !codec.IsFile(p):
			to.MultiContent = append(to.MultiContent, goopenai.ChatMessagePart{Type: goopenai.ChatMessagePartTypeText, Text: p.Text})
		case codec.IsImage(&p):
			image := &goopenai.ChatMessageImageURL{URL: "data:" + p.MediaType + ";base64," + base64.StdEncoding.EncodeToString(p.Data)}
			to.MultiContent = append(to.MultiContent, goopenai.ChatMessagePart{Type: goopenai.ChatMessagePartTypeImageURL, ImageURL: image})
		default:
			return to, fmt.Errorf("go-openai's messages cannot hold a file of type %s", p.MediaType)
		}
	}
	return to, nil
}
