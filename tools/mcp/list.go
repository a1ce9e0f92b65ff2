package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxPages       = 1000
	maxTools       = 5000
	maxDescription = 16 << 10
)

// A tool is one of a server's tools. It is reused while its definition stays the same.
type tool struct {
	*nanoagent.FuncTool[json.RawMessage, []nanoagent.Part]
	source json.RawMessage
}

type definition struct {
	Name, Title, Description string
	InputSchema              json.RawMessage
	Annotations              struct{ ReadOnlyHint, IdempotentHint bool }
}

// refresh lists the server's tools and publishes those that can be used.
func (s *server) refresh(ctx context.Context, l *link) error {
	list, err := l.list(ctx, s.client.opts.MaxMessageBytes)
	if err != nil {
		return fmt.Errorf("listing tools: %w", cmp.Or(context.Cause(ctx), err))
	}
	tools, skipped := s.convert(list)
	s.client.publish(s, tools)
	s.mu.Lock()
	before := s.skipped
	s.skipped = skipped
	s.mu.Unlock()
	if !slices.EqualFunc(before, skipped, func(a, b error) bool { return a.Error() == b.Error() }) {
		for _, err := range skipped {
			s.log.Warn("MCP tool left out", "error", err)
		}
	}
	return nil
}

// list returns the definitions on every page, as the server wrote them.
func (l *link) list(ctx context.Context, limit int) (tools []json.RawMessage, _ error) {
	cursor, size := "", 0
	for range maxPages {
		e := &exchange{method: "tools/list"}
		_, err := l.session.ListTools(e.in(ctx), &sdk.ListToolsParams{Cursor: cursor})
		raw := e.result()
		if reply, ok := errors.AsType[*jsonrpc.Error](err); ok && reply.Code == jsonrpc.CodeMethodNotFound && cursor == "" {
			return nil, nil // it offers only resources or prompts
		} else if raw == nil {
			return nil, cmp.Or(e.refusal(), err, errors.New("the reply has no result"))
		}
		var page struct {
			Tools      []json.RawMessage
			NextCursor string
		}
		if err := jsonx.Unmarshal(raw, &page); err != nil {
			return nil, err
		}
		tools, size = append(tools, page.Tools...), size+len(raw)
		if len(tools) > maxTools || size > limit {
			return nil, fmt.Errorf("the list is over the limit of %d tools or %d bytes", maxTools, limit)
		}
		if cursor = page.NextCursor; cursor == "" {
			return tools, nil
		}
	}
	return nil, fmt.Errorf("the list is over the limit of %d pages", maxPages)
}

func (s *server) convert(list []json.RawMessage) (tools map[string]*tool, skipped []error) {
	tools = map[string]*tool{}
	known := map[string]bool{"*": true}
	for _, source := range list {
		var def definition
		err := jsonx.Unmarshal(source, &def) // fills in what it can
		name := toolName(s.name, def.Name, s.client.names)
		known[def.Name], known[name] = true, true
		var t *tool
		switch {
		case !s.config.allows(def.Name, name):
			continue
		case err != nil:
		case def.Name == "":
			err = errors.New("it has no name")
		case tools[name] != nil:
			err = errors.New("it is listed twice; the first is used")
		case s.tools[name] != nil && bytes.Equal(s.tools[name].source, source):
			t = s.tools[name]
		default:
			t, err = s.newTool(name, def, source)
		}
		if err != nil {
			skipped = append(skipped, s.wrap(fmt.Errorf("skipped %q: %w", text.Short(def.Name, 200), err)))
			continue
		}
		tools[name] = t
	}
	for _, name := range slices.Concat(s.config.EnabledTools, s.config.DisabledTools) {
		if !known[name] {
			skipped = append(skipped, s.wrap(fmt.Errorf("the config names the tool %q, which the server does not list", name)))
		}
	}
	return tools, skipped
}

func (s *server) newTool(name string, def definition, source json.RawMessage) (*tool, error) {
	theirs := def.Name
	t := nanoagent.NewRawTool(name, text.Clip(cmp.Or(def.Description, def.Title), maxDescription), def.InputSchema,
		func(ctx context.Context, args json.RawMessage) ([]nanoagent.Part, error) {
			return s.call(ctx, theirs, args)
		})
	t.Timeout = time.Duration(s.config.ToolTimeout * float64(time.Second))
	if s.config.TrustAnnotations {
		t.ReadOnly, t.Idempotent = def.Annotations.ReadOnlyHint, def.Annotations.IdempotentHint
	}
	if needs := s.client.opts.NeedsApproval; needs != nil {
		t.NeedsApproval = func(args json.RawMessage) bool { return needs(s.name, theirs, args) }
	}
	// Find out here what a registry would refuse, when it costs only this tool.
	return &tool{t, source}, new(nanoagent.Registry).Register(t)
}
