package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/media"
)

// call runs a tool. It tries a second time only if the first never reached the server.
func (s *server) call(ctx context.Context, name string, args json.RawMessage) ([]nanoagent.Part, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.client.ctx, func() { cancel(errClosed) })()
	for retried := false; ; retried = true {
		l, changed, err := s.acquire(ctx)
		if err != nil {
			return nil, fmt.Errorf("the tool did not run: %w", err)
		}
		e := new(exchange)
		res, err := l.session.CallTool(e.in(ctx), &sdk.CallToolParams{Name: name, Arguments: args})
		l.busy.Add(-1)
		l.calls.Done()
		if err == nil {
			return s.result(res)
		}
		if !errors.Is(ctx.Err(), context.Canceled) {
			s.poke() // see whether it still lives
		}
		switch err = s.wrap(cmp.Or(context.Cause(ctx), err)); {
		case e.sent.Load() && answered(err):
			return nil, err
		case e.sent.Load():
			return nil, fmt.Errorf("the outcome is unknown: the tool may have run, and the call was not repeated: %w", err)
		case retried:
			return nil, fmt.Errorf("the tool did not run: %w", err)
		}
		s.await(ctx, changed)
	}
}

func (s *server) result(res *sdk.CallToolResult) ([]nanoagent.Part, error) {
	if res.NeedsInput() {
		return nil, s.wrap(errors.New("the tool did not finish: it asks for input, which this client cannot give"))
	}
	var parts []nanoagent.Part
	for _, content := range res.Content {
		parts = append(parts, part(content))
	}
	if res.StructuredContent != nil && !repeats(res) {
		data, err := jsonx.Marshal(res.StructuredContent)
		if err != nil {
			return nil, s.wrap(fmt.Errorf("the tool ran, but its result cannot be shown: %w", err))
		}
		if string(data) != "null" {
			parts = append(parts, nanoagent.Text(string(data)))
		}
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

func part(content sdk.Content) nanoagent.Part {
	switch c := content.(type) {
	case *sdk.TextContent:
		return nanoagent.Text(c.Text)
	case *sdk.ImageContent:
		return file(c.MIMEType, c.Data)
	case *sdk.AudioContent:
		return file(c.MIMEType, c.Data)
	case *sdk.ResourceLink:
		return nanoagent.Text(strings.TrimSpace(fmt.Sprintf("[resource link %q: %s] %s", c.Name, c.URI, c.Description)))
	case *sdk.EmbeddedResource:
		if r := c.Resource; r != nil {
			if len(r.Blob) > 0 && !strings.HasPrefix(r.MIMEType, "text/") && r.MIMEType != "application/json" {
				return file(r.MIMEType, r.Blob)
			}
			return nanoagent.Text(fmt.Sprintf("[resource %s]\n%s%s", r.URI, r.Text, r.Blob))
		}
	}
	return nanoagent.Text("[content of a kind that cannot be shown]")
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

// repeats reports whether the structured result only says again what the content
// does, as the specification advises, so that the model is not billed for both.
func repeats(res *sdk.CallToolResult) bool {
	forms := []any{res.StructuredContent}
	// Frameworks wrap a plain value, as {"result": ...} or {"content": ...}.
	if object, ok := res.StructuredContent.(map[string]any); ok && len(object) == 1 {
		for _, wrapper := range []string{"result", "content"} {
			if value, ok := object[wrapper]; ok {
				forms = append(forms, value)
			}
		}
	}
	return slices.ContainsFunc(forms, func(form any) bool {
		for _, content := range res.Content {
			if t, ok := content.(*sdk.TextContent); ok && (form == t.Text || encodes([]byte(t.Text), form)) {
				return true
			}
		}
		if _, ok := form.([]any); !ok {
			return false
		}
		whole, err := jsonx.Marshal(res.Content)
		return err == nil && encodes(whole, form)
	})
}

// encodes reports whether data is JSON for want, which the SDK decoded with exact numbers.
func encodes(data []byte, want any) bool {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var got any
	return dec.Decode(&got) == nil && reflect.DeepEqual(got, want)
}
