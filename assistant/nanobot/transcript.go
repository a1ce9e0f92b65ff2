package nanobot

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/nanoagent/nanoagent"
)

const maxLineBytes = 64 << 20

// A transcript is one of nanobot's sessions.
type transcript struct {
	key          string // such as "telegram:7001002003"
	messages     []nanoagent.Message
	consolidated int      // how many of them nanobot had already put into memory
	summary      string   // what it kept of those, if anything
	notes        []string // what was left out
}

// A line is any record of a session file.
type line struct {
	Type string `json:"_type"`

	Key              string `json:"key"`
	LastConsolidated int    `json:"last_consolidated"`
	Metadata         struct {
		LastSummary json.RawMessage `json:"_last_summary"`
		Checkpoint  *struct {
			Reply   *line  `json:"assistant_message"`
			Results []line `json:"completed_tool_results"`
		} `json:"runtime_checkpoint"`
	} `json:"metadata"`

	Role      nanoagent.Role  `json:"role"`
	Content   json.RawMessage `json:"content"`
	Reasoning string          `json:"reasoning_content"`
	Thinking  []struct {
		Text string `json:"thinking"`
	} `json:"thinking_blocks"`
	Calls []struct {
		ID       string `json:"id"`
		Function struct {
			Name string          `json:"name"`
			Args json.RawMessage `json:"arguments"`
		} `json:"function"`
	} `json:"tool_calls"`
	CallID  string   `json:"tool_call_id"`
	Name    string   `json:"name"`
	Media   []string `json:"media"`
	Command bool     `json:"_command"`
}

// readTranscript reads a session file of either date. The file's name stands in
// for the key in the oldest files, which have none. A damaged line costs only itself.
func readTranscript(r io.Reader, name string) (*transcript, error) {
	t := &transcript{}
	var head line
	var seen, commands int
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineBytes)
	for n := 1; lines.Scan(); n++ {
		data := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(data) == 0 {
			continue
		}
		var l line
		err := json.Unmarshal(data, &l)
		if l.Type == "metadata" {
			head = l
		}
		if l.Type != "" { // a provider's state is of no use to another client
			continue
		}
		if err == nil && !l.Command {
			err = t.add(&l)
		}
		if err != nil {
			t.notes = append(t.notes, fmt.Sprintf("line %d is unreadable: %v", n, err))
		} else if l.Command {
			commands++
		}
		if seen++; seen <= head.LastConsolidated {
			t.consolidated = len(t.messages)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	if commands > 0 {
		t.notes = append(t.notes, fmt.Sprintf("%d slash commands and their replies, which the model never saw", commands))
	}
	t.key, t.summary = cmp.Or(head.Key, keyOf(name)), textOf(head.Metadata.LastSummary)
	t.addInterrupted(&head)
	return t, nil
}

// addInterrupted adds the step that nanobot was in the middle of. A call with no
// result is later marked as of unknown outcome, and never runs.
func (t *transcript) addInterrupted(head *line) {
	c := head.Metadata.Checkpoint
	if c == nil || c.Reply == nil {
		return
	}
	for _, l := range append([]line{*c.Reply}, c.Results...) {
		if err := t.add(&l); err != nil {
			t.notes = append(t.notes, fmt.Sprintf("part of the interrupted turn is unreadable: %v", err))
		}
	}
	t.notes = append(t.notes, "the interrupted turn is kept but not resumed")
}

func keyOf(name string) string {
	name = strings.TrimSuffix(path.Base(name), ".jsonl")
	if key, err := base64.RawURLEncoding.DecodeString(name); err == nil && isKey(string(key)) {
		return string(key)
	}
	return strings.Replace(name, "_", ":", 1)
}

func isKey(s string) bool {
	channel, _, ok := strings.Cut(s, ":")
	return ok && len(channel) > 1 && strings.Trim(channel, "abcdefghijklmnopqrstuvwxyz") == ""
}

func (t *transcript) add(l *line) error {
	parts, err := contentOf(l.Content)
	if err != nil {
		return err
	}
	for _, file := range l.Media {
		parts = append(parts, nanoagent.Text("[attachment: "+file+"]"))
	}
	m := nanoagent.Message{Role: l.Role, Parts: parts}
	switch l.Role {
	case nanoagent.RoleUser:
	case nanoagent.RoleTool:
		m.CallID, m.ToolName, m.IsError = l.CallID, l.Name, strings.HasPrefix(m.Text(), "Error")
	case nanoagent.RoleAssistant:
		m.Parts = replyParts(l, parts)
	default:
		return errors.New("its role is not user, assistant or tool")
	}
	t.messages = append(t.messages, m)
	return nil
}

// replyParts leaves signatures out: they are valid only for the model that made
// them, which nanobot does not record.
func replyParts(l *line, content []nanoagent.Part) (parts []nanoagent.Part) {
	reasoning := l.Reasoning
	if reasoning == "" {
		for _, block := range l.Thinking {
			reasoning += block.Text
		}
	}
	if reasoning != "" {
		parts = append(parts, nanoagent.Part{Kind: nanoagent.PartReasoning, Text: reasoning})
	}
	parts = append(parts, content...)
	for _, c := range l.Calls {
		call := nanoagent.ToolCall{ID: c.ID, Name: c.Function.Name, Args: c.Function.Args}
		var quoted string
		if json.Unmarshal(call.Args, &quoted) == nil {
			call.Args = json.RawMessage(quoted)
		}
		parts = append(parts, nanoagent.Part{Kind: nanoagent.PartCall, Call: &call})
	}
	return parts
}

// contentOf reads a string, null, or a list of blocks.
func contentOf(raw json.RawMessage) (parts []nanoagent.Part, err error) {
	if !bytes.HasPrefix(raw, []byte("[")) {
		if s := textOf(raw); s != "" {
			parts = append(parts, nanoagent.Text(s))
		}
		return parts, nil
	}
	var blocks []struct {
		Type, Text string
		Image      struct{ URL string } `json:"image_url"`
	}
	if err := json.Unmarshal(raw, &blocks); err != nil {
		return nil, err
	}
	for _, b := range blocks {
		_, encoded, inline := strings.Cut(b.Image.URL, ";base64,")
		data, err := base64.StdEncoding.DecodeString(encoded)
		switch {
		case b.Text != "" || b.Type == "text":
			parts = append(parts, nanoagent.Text(b.Text))
		case inline && err == nil:
			parts = append(parts, nanoagent.File(data))
		default:
			parts = append(parts, nanoagent.Text("["+strings.TrimSpace(b.Type+" "+b.Image.URL)+"]"))
		}
	}
	return parts, nil
}

// textOf reads a string or an object's "text". Any other value stands as its JSON.
func textOf(raw json.RawMessage) string {
	var v struct{ Text string }
	if json.Unmarshal(raw, &v.Text) == nil || json.Unmarshal(raw, &v) == nil && v.Text != "" {
		return v.Text
	}
	return string(raw)
}
