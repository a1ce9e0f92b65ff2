package providertest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

// CheckHistory returns the first reason for which some vendor would reject msgs.
// It is for requests: a transcript may hold two user messages in a row, which the loop merges.
func CheckHistory(msgs []nanoagent.Message) error {
	if len(msgs) == 0 || msgs[0].Role != nanoagent.RoleUser {
		return errors.New("the history does not start with a user message")
	}
	ids := map[string]bool{}
	var open []nanoagent.ToolCall
	for i, m := range msgs {
		var err error
		switch {
		case !slices.ContainsFunc(m.Parts, says):
			err = errors.New("it is blank")
		case !utf8.ValidString(m.Text()):
			err = errors.New("it is not UTF-8")
		case m.Role == nanoagent.RoleTool && (len(open) == 0 || open[0].ID != m.CallID):
			err = fmt.Errorf("result %q does not answer the next open call", m.CallID)
		case m.Role == nanoagent.RoleTool:
			open = open[1:]
		case len(open) > 0:
			err = fmt.Errorf("call %q before it has no result", open[0].ID)
		case i > 0 && m.Role == msgs[i-1].Role:
			err = fmt.Errorf("it is the second %s message in a row", m.Role)
		case m.Role == nanoagent.RoleAssistant:
			open = m.ToolCalls()
			err = checkCalls(open, ids)
		case m.Role != nanoagent.RoleUser:
			err = fmt.Errorf("its role is %q", m.Role)
		}
		if err != nil {
			return fmt.Errorf("message %d: %w", i, err)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("call %q has no result", open[0].ID)
	}
	return nil
}

func says(p nanoagent.Part) bool {
	return p.Call != nil || len(p.Data) > 0 || p.Kind == nanoagent.PartText && !text.Blank(p.Text)
}

func checkCalls(calls []nanoagent.ToolCall, ids map[string]bool) error {
	for _, c := range calls {
		switch {
		case c.ID == "" || ids[c.ID]:
			return fmt.Errorf("the call id %q is empty or repeated", c.ID)
		case c.Name == "":
			return fmt.Errorf("call %q names no tool", c.ID)
		case !json.Valid(c.Args) || !strings.HasPrefix(strings.TrimSpace(string(c.Args)), "{"):
			return fmt.Errorf("the arguments of call %q are not a JSON object", c.ID)
		}
		ids[c.ID] = true
	}
	return nil
}

// Transcript writes each message as one string that is easy to compare:
//
//	user: Weather in Oslo?
//	assistant: weather({"city":"Oslo"})
//	tool: 4°C
//
// A file shows as [image/png]. Reasoning and ids are left out.
func Transcript(msgs []nanoagent.Message) []string {
	var lines []string
	for _, m := range msgs {
		words := []string{string(m.Role) + ":"}
		if s := m.Text(); s != "" {
			words = append(words, s)
		}
		for _, p := range m.Parts {
			if p.Kind == nanoagent.PartFile {
				words = append(words, "["+p.MediaType+"]")
			} else if p.Call != nil {
				words = append(words, fmt.Sprintf("%s(%s)", p.Call.Name, p.Call.Args))
			}
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}
