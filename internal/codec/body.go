package codec

import (
	"bytes"
	"slices"
	"sync"

	"github.com/nanoagent/nanoagent"
)

// encoded is what a provider keeps in Request.Cache: pieces of the body, each
// beside a deep copy of what it was made from. A piece is replaced, never
// changed, so a request that is still being written is not disturbed.
type encoded struct {
	mu    sync.Mutex
	head  *head
	turns []turn
}

// A head is the start of a body. It never changes, so the runs of one agent share it.
type head struct {
	instructions string
	specs        []nanoagent.ToolSpec
	tools, json  []byte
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
	h, err := p.headFor(req, e.head)
	if err != nil {
		return nil, err
	}
	e.head = h
	pieces := append(make([][]byte, 0, len(req.Messages)+2), h.json)
	first := h.json[len(h.json)-1] == '['
	for i, rest := 0, sendable(req.Messages); len(rest) > 0; i++ {
		msgs := rest[:turnLength(rest)]
		rest = rest[len(msgs):]
		if i == len(e.turns) {
			e.turns = append(e.turns, turn{})
		}
		t := &e.turns[i]
		if !sameMessages(t.msgs, msgs) {
			t.json = exact(func(dst []byte) []byte {
				if dst = slices.Grow(dst, encodedSize(msgs)); msgs[0].Role == nanoagent.RoleAssistant {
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

// sendable leaves out the model's blank messages, so that the turns on either side become one.
func sendable(msgs []nanoagent.Message) []nanoagent.Message {
	blank := func(m nanoagent.Message) bool { return m.Role == nanoagent.RoleAssistant && !Answers(m.Parts) }
	if slices.ContainsFunc(msgs, blank) {
		return slices.DeleteFunc(slices.Clone(msgs), blank)
	}
	return msgs
}

// encodedSize is a guess that saves copying a turn again for each file in it.
func encodedSize(msgs []nanoagent.Message) (n int) {
	for i := range msgs {
		for _, p := range msgs[i].Parts {
			n += 256 + len(p.Text)*9/8 + len(p.Data)*4/3
		}
	}
	return n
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
