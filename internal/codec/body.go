package codec

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// encoded is what a provider keeps in Request.Cache: pieces of the body, each
// beside a deep copy of what it was made from. A piece is replaced, never
// changed, so a request that is still being written is not disturbed.
type encoded struct {
	mu           sync.Mutex
	instructions string
	tools        []nanoagent.ToolSpec
	head         []byte
	turns        []turn
}

type turn struct {
	msgs []nanoagent.Message
	json []byte
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// exact runs an appending function and returns its output in a slice with nothing to spare.
func exact(appendTo func([]byte) []byte) []byte {
	buf := scratch.Get().(*[]byte)
	out := appendTo((*buf)[:0])
	if cap(out) > 1<<20 {
		return out // too large to copy, or to keep in the pool
	}
	*buf = out
	defer scratch.Put(buf)
	return bytes.Clone(out)
}

// prefix returns the body up to its last message, encoding only what is new.
func (p *Provider) prefix(req *nanoagent.Request) ([][]byte, error) {
	e := p.kept(req.Cache)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.head == nil || e.instructions != req.Instructions || !slices.EqualFunc(e.tools, req.Tools, sameTool) {
		if err := e.setHead(p.format, req); err != nil {
			return nil, err
		}
	}
	pieces := append(make([][]byte, 0, len(req.Messages)+2), e.head)
	first := e.head[len(e.head)-1] == '['
	for i, rest := 0, sendable(req.Messages); len(rest) > 0; i++ {
		msgs := rest[:turnLength(rest)]
		rest = rest[len(msgs):]
		if i == len(e.turns) {
			e.turns = append(e.turns, turn{})
		}
		t := &e.turns[i]
		if !sameMessages(t.msgs, msgs) {
			t.json = exact(func(dst []byte) []byte {
				if msgs[0].Role == nanoagent.RoleAssistant {
					return p.format.ModelTurn(dst, msgs)
				}
				return p.format.UserTurn(dst, msgs)
			})
			t.msgs = snapshot(msgs)
		}
		piece := t.json
		if first && len(piece) > 0 {
			piece, first = piece[1:], false // no comma
		}
		pieces = append(pieces, piece)
	}
	return pieces, nil
}

func (p *Provider) kept(cache *sync.Map) *encoded {
	if cache == nil {
		return &encoded{}
	}
	e, ok := cache.Load(p)
	if !ok {
		e, _ = cache.LoadOrStore(p, &encoded{})
	}
	return e.(*encoded)
}

func (e *encoded) setHead(f Format, req *nanoagent.Request) (err error) {
	specs := slices.Clone(req.Tools)
	tools := exact(func(dst []byte) []byte {
		for i, tool := range req.Tools {
			schema, ok := jsonx.Object(tool.Schema)
			if !ok {
				err = fmt.Errorf("the schema of the tool %q is not a JSON object", tool.Name)
			}
			if specs[i].Schema = schema; !bytes.Equal(schema, tool.Schema) {
				specs[i].Schema = bytes.Clone(tool.Schema)
			}
			if tool.Schema = schema; string(schema) == "{}" {
				tool.Schema = []byte(`{"type":"object","properties":{}}`)
			}
			dst = f.Tool(append(dst, ','), tool)
		}
		return dst
	})
	if err != nil {
		return err
	}
	e.instructions, e.tools = req.Instructions, specs
	e.head = exact(func(dst []byte) []byte { return f.Head(dst, req.Instructions, bytes.TrimPrefix(tools, []byte(","))) })
	return nil
}

// sendable leaves out the model's blank messages, so that the turns on either side become one.
func sendable(msgs []nanoagent.Message) []nanoagent.Message {
	blank := func(m nanoagent.Message) bool { return m.Role == nanoagent.RoleAssistant && !Answers(m.Parts) }
	if slices.ContainsFunc(msgs, blank) {
		return slices.DeleteFunc(slices.Clone(msgs), blank)
	}
	return msgs
}

func turnLength(msgs []nanoagent.Message) int {
	n, models := 1, msgs[0].Role == nanoagent.RoleAssistant
	for n < len(msgs) && (msgs[n].Role == nanoagent.RoleAssistant) == models {
		n++
	}
	return n
}

func snapshot(msgs []nanoagent.Message) []nanoagent.Message {
	out := make([]nanoagent.Message, len(msgs))
	for i := range msgs {
		out[i] = msgs[i].Clone()
		for j := range out[i].Parts {
			out[i].Parts[j].Data = bytes.Clone(out[i].Parts[j].Data)
		}
	}
	return out
}

func sameTool(a, b nanoagent.ToolSpec) bool {
	return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.Schema, b.Schema)
}

// sameMessages is cheap for long texts: a snapshot shares their memory, and == sees that at once.
func sameMessages(as, bs []nanoagent.Message) bool {
	if len(as) != len(bs) {
		return false
	}
	for i := range as {
		a, b := &as[i], &bs[i]
		if a.Role != b.Role || a.Model != b.Model || a.CallID != b.CallID || a.ToolName != b.ToolName ||
			a.IsError != b.IsError || len(a.Parts) != len(b.Parts) {
			return false
		}
		for j := range a.Parts {
			if !samePart(&a.Parts[j], &b.Parts[j]) {
				return false
			}
		}
	}
	return true
}

func samePart(a, b *nanoagent.Part) bool {
	if a.Kind != b.Kind || a.Text != b.Text || a.Signature != b.Signature || a.MediaType != b.MediaType || !bytes.Equal(a.Data, b.Data) {
		return false
	}
	if a.Call == nil || b.Call == nil {
		return a.Call == b.Call
	}
	return a.Call.ID == b.Call.ID && a.Call.Name == b.Call.Name && bytes.Equal(a.Call.Args, b.Call.Args)
}
