package codec

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// encoded is what a provider keeps in Request.Cache: pieces of the body, each
// beside a deep copy of what it was made from. A piece is replaced, never
// changed, so a request that is still being written is not disturbed.
type encoded struct {
	mu      sync.Mutex
	head    *head
	headSum uint32
	turns   []turn
}

// A head is the start of a body. It never changes, so the runs of one agent share it.
type head struct {
	instructions string
	specs        []nanoagent.ToolSpec
	tools, json  []byte
}

// A turn is neighbouring messages of the model's, or all that lies between two such turns.
type turn struct {
	msgs []nanoagent.Message
	json []byte

	// These are set only where they are needed: see binding.go and window.go.
	bare         []byte // json without thinking, or nil if the turn has none
	stamp        *stamp // of its thinking
	dropThinking bool   // in the current request
	sum          uint32 // the checksum of the turn, without thinking
	prefix       uint32 // the checksum of all before it in the current request

	fewestTokens, reasoningTokens int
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

// A prefix is a request's body up to its last message.
type prefix struct {
	pieces [][]byte
	stamp  stamp    // for the thinking in the reply
	count  expected // of the prompt's tokens, if the provider watches for a cut
}

// prefix encodes only what is new since the run's last request.
func (p *Provider) prefix(req *nanoagent.Request) (out prefix, err error) {
	e := p.kept(req.Cache)
	e.mu.Lock()
	defer e.mu.Unlock()
	h, err := p.headFor(req, e.head)
	if err != nil {
		return out, err
	}
	if h != e.head && p.needsChecksums() {
		e.headSum = checksum(0, h.json)
	}
	e.head = h
	turns := p.encodeTurns(e, sendable(req.Messages))
	if p.needsChecksums() {
		out.stamp.prefix = chainChecksums(e.headSum, turns)
	}
	if p.bindsThinking() {
		out.stamp.first, out.stamp.previous = keepValidThinking(turns)
	}
	if p.window != nil {
		out.count = p.window.expect(req, turns, out.stamp.prefix)
	}
	out.pieces = append(make([][]byte, 0, len(turns)+2), h.json)
	first := h.json[len(h.json)-1] == '['
	for i := range turns {
		piece := turns[i].json
		if turns[i].dropThinking {
			piece = turns[i].bare
		}
		if first && len(piece) > 0 {
			piece, first = piece[1:], false // no comma
		}
		out.pieces = append(out.pieces, piece)
	}
	return out, nil
}

func (p *Provider) encodeTurns(e *encoded, rest []nanoagent.Message) []turn {
	n := 0
	for ; len(rest) > 0; n++ {
		msgs := rest[:turnLength(rest)]
		rest = rest[len(msgs):]
		if n == len(e.turns) {
			e.turns = append(e.turns, turn{})
		}
		if !sameMessages(e.turns[n].msgs, msgs) {
			e.turns[n] = p.newTurn(msgs)
		}
	}
	return e.turns[:n]
}

func (p *Provider) newTurn(msgs []nanoagent.Message) turn {
	t := turn{msgs: snapshot(msgs)}
	msgs, t.stamp = cutStamps(msgs)
	t.json = p.encodeTurn(msgs)
	content := t.json
	if p.bindsThinking() {
		if bare := p.rules.withoutThinking(msgs); bare != nil {
			t.bare = p.encodeTurn(bare)
			content = t.bare
		}
	}
	if p.needsChecksums() {
		t.sum = checksum(0, content)
	}
	return t
}

func (p *Provider) encodeTurn(msgs []nanoagent.Message) []byte {
	return exact(func(dst []byte) []byte {
		if dst = slices.Grow(dst, encodedSize(msgs)); msgs[0].Role == nanoagent.RoleAssistant {
			return p.format.ModelTurn(dst, msgs)
		}
		return p.format.UserTurn(dst, msgs)
	})
}

func (p *Provider) bindsThinking() bool { return p.rules.Has(catalog.BindsThinking) }

func (p *Provider) needsChecksums() bool { return p.bindsThinking() || p.window != nil }

// checksum need not resist forgery. At worst a collision costs one refused request.
func checksum(sum uint32, data []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), data)
}

// chainChecksums gives each turn the checksum of all before it, and returns that of the whole.
func chainChecksums(sum uint32, turns []turn) uint32 {
	link := make([]byte, 4)
	for i := range turns {
		turns[i].prefix = sum
		binary.BigEndian.PutUint32(link, turns[i].sum)
		sum = checksum(sum, link)
	}
	return sum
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
	out := cloneMessages(msgs)
	for i := range out {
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
