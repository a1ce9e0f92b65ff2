package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/media"
	"github.com/nanoagent/nanoagent/internal/text"
)

// result reads what a call returned. An odd piece of content costs only itself.
func (s *server) result(raw json.RawMessage) ([]nanoagent.Part, error) {
	var res struct {
		Content           []json.RawMessage
		StructuredContent json.RawMessage
		IsError           bool
		ResultType        string
	}
	if err := jsonx.Unmarshal(raw, &res); err != nil {
		return nil, s.wrap(fmt.Errorf("the tool ran, but its result cannot be read: %w", err))
	}
	if res.ResultType == "input_required" {
		return nil, s.wrap(errors.New("the tool did not finish: it asks for input, which this client cannot give"))
	}
	parts := make([]nanoagent.Part, 0, len(res.Content)+1)
	for _, content := range res.Content {
		parts = append(parts, part(content))
	}
	if value := valueOf(res.StructuredContent); value != nil && (s.tooDense(parts, len(raw)) || !repeats(value, res.Content, parts)) {
		parts = append(parts, nanoagent.Text(text.Valid(string(res.StructuredContent))))
	}
	if !res.IsError {
		return parts, nil
	}
	for i, p := range parts {
		if p.Kind == nanoagent.PartFile { // an error holds only text
			parts[i] = note(p.MediaType, p.Data)
		}
	}
	message := nanoagent.Output{Parts: parts}.Text()
	return nil, errors.New(cmp.Or(s.redactor.Replace(message), "the tool failed, and gave no reason"))
}

// tooDense reports whether the texts, read as JSON, hold more values than their message could have.
func (s *server) tooDense(parts []nanoagent.Part, messageSize int) bool {
	budget := maxValues(messageSize, s.client.opts.MaxMessageBytes)
	return slices.ContainsFunc(parts, func(p nanoagent.Part) bool {
		budget -= jsonx.CountValues([]byte(p.Text), budget)
		return budget < 0
	})
}

func part(content json.RawMessage) nanoagent.Part {
	var c struct {
		Type, Text, MIMEType, Name, URI, Description string
		Data                                         []byte
		Resource                                     struct {
			URI, MIMEType, Text string
			Blob                []byte
		}
	}
	err := jsonx.Unmarshal(content, &c)
	switch r := c.Resource; {
	case err != nil:
	case c.Type == "text":
		return nanoagent.Text(c.Text)
	case c.Type == "image" || c.Type == "audio":
		return file(c.MIMEType, c.Data)
	case c.Type == "resource_link":
		return nanoagent.Text(strings.TrimSpace(fmt.Sprintf("[resource link %q: %s] %s", c.Name, c.URI, c.Description)))
	case c.Type == "resource" && len(r.Blob) > 0 && !isText(r.MIMEType):
		return file(r.MIMEType, r.Blob)
	case c.Type == "resource":
		return nanoagent.Text(text.Valid(fmt.Sprintf("[resource %s]\n%s%s", r.URI, r.Text, r.Blob)))
	}
	return nanoagent.Text("[content of an unknown form] " + text.Clip(text.Valid(string(content)), maxError))
}

func isText(mediaType string) bool {
	mediaType, _, _ = strings.Cut(mediaType, ";")
	return strings.HasPrefix(mediaType, "text/") || slices.ContainsFunc([]string{"json", "xml", "yaml"}, func(format string) bool {
		return strings.HasSuffix(mediaType, format)
	})
}

func file(mediaType string, data []byte) nanoagent.Part {
	if _, ok := media.Type(data); ok {
		return nanoagent.File(data)
	}
	return note(mediaType, data)
}

func note(mediaType string, data []byte) nanoagent.Part {
	return nanoagent.Text(fmt.Sprintf("[%s of %d bytes, which cannot be shown]", cmp.Or(mediaType, "data"), len(data)))
}

// repeats reports whether a structured result only says again what the content
// does, as the specification advises, so that the model is not billed for both.
func repeats(value any, content []json.RawMessage, parts []nanoagent.Part) bool {
	forms := []any{value}
	// Frameworks wrap a plain value, as {"result": ...} or {"content": ...}.
	if object, ok := value.(map[string]any); ok && len(object) == 1 {
		for _, wrapper := range []string{"result", "content"} {
			if inner := object[wrapper]; inner != nil {
				forms = append(forms, inner)
			}
		}
	}
	return slices.ContainsFunc(forms, func(form any) bool {
		list, _ := form.([]any)
		return len(list) > 0 && slices.EqualFunc(content, list, encodes) ||
			slices.ContainsFunc(parts, func(p nanoagent.Part) bool { return form == p.Text || encodes([]byte(p.Text), form) })
	})
}

func encodes(data json.RawMessage, value any) bool { return reflect.DeepEqual(valueOf(data), value) }

// valueOf decodes data with exact numbers. It returns nil for null, and for what is not JSON.
func valueOf(data []byte) (value any) {
	if json.Valid(data) {
		dec := json.NewDecoder(bytes.NewReader(data))
		dec.UseNumber()
		_ = dec.Decode(&value) // it is valid
	}
	return value
}
