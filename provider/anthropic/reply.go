package anthropic

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/transport"
)

type decoder struct {
	*codec.Reply
	blocks  []*block
	byIndex map[int]*block
	fresh   int  // input tokens that were neither read from the cache nor written to it
	began   bool // a message has come
}

type block struct {
	kind, id, name, input           string
	text, thinking, signature, args strings.Builder
	preview                         *codec.Preview
}

// A piece is a content block or a delta of one. It points into its event.
type piece struct{ kind, id, name, input, text, thinking, signature, args, stop codec.Value }

func (*messages) Decoder(r *codec.Reply) transport.Sink {
	return &decoder{Reply: r, byIndex: map[int]*block{}}
}

func (d *decoder) Whole(data []byte) error {
	d.message(d.Open(data))
	if err := d.Close(false); err != nil || d.began {
		return err
	}
	return transport.Unexpected(data)
}

func (d *decoder) Event(name string, data []byte) (last bool, err error) {
	if codec.IsKeepAlive(name, data, "message_", "content_block_") {
		return codec.IsDone(data) && d.Complete(), nil
	}
	var kind, index codec.Value
	var p piece
	s := d.Open(data)
	for name := range s.Object {
		switch string(name) {
		case "type":
			kind = s.Raw()
		case "index":
			index = s.Raw()
		case "delta", "content_block":
			p.read(s)
		case "message":
			d.message(s)
		case "usage":
			d.usage(s)
		case "error":
			d.ReadError(s)
		}
	}
	if !kind.HasText() {
		kind = codec.Value(codec.Quote(name))
	}
	switch string(bytes.Trim(kind, `"`)) {
	case "content_block_start":
		d.start(index.Int(), &p)
	case "content_block_delta":
		d.delta(index, &p)
	case "message_delta":
		d.Stop(p.stop.Text())
	case "message_stop":
		last = true
	case "error":
		d.FailAsReported()
	}
	return last, d.Close(true)
}

func (d *decoder) message(s *codec.Scanner) {
	for name := range s.Object {
		switch string(name) {
		case "content":
			d.began = d.began || s.Is('[')
			for i := range s.Array {
				var p piece
				p.read(s)
				d.start(i, &p)
			}
		case "role":
			d.began = true
		case "stop_reason":
			d.Stop(s.Raw().Text())
		case "usage":
			d.usage(s)
		case "error":
			d.ReadError(s)
		}
	}
}

func (p *piece) read(s *codec.Scanner) {
	for name := range s.Object {
		switch string(name) {
		case "type":
			p.kind = s.Raw()
		case "text":
			p.text = s.Raw()
		case "partial_json":
			p.args = s.Raw()
		case "thinking":
			p.thinking = s.Raw()
		case "signature", "data":
			p.signature = s.Raw()
		case "id":
			p.id = s.Raw()
		case "name":
			p.name = s.Raw()
		case "input":
			p.input = s.Raw()
		case "stop_reason":
			p.stop = s.Raw()
		}
	}
}

func (d *decoder) start(index int, p *piece) {
	b := &block{kind: p.kind.Text(), id: p.id.Text(), name: p.name.Text(), input: cmp.Or(p.input.Text(), string(p.input))}
	if b.input == `""` {
		b.input = ""
	}
	if b.kind == "tool_use" {
		b.preview = d.Preview(b.id, b.name)
	}
	d.Keep(len(b.kind) + len(b.id) + len(b.name) + len(b.input))
	d.blocks, d.byIndex[index], d.began = append(d.blocks, b), b, true
	d.extend(b, p)
}

// delta extends a block. Text and thinking need no start of their own, which some gateways leave out.
func (d *decoder) delta(at codec.Value, p *piece) {
	index := at.Int()
	b := d.byIndex[index]
	if latest := len(d.blocks) - 1; !at.Present() && latest >= 0 {
		b = d.blocks[latest]
	}
	switch {
	case p.text.HasText() && (b == nil || b.kind != "text"):
		d.start(index, &piece{kind: codec.Value(`"text"`), text: p.text})
	case p.thinking.HasText() && (b == nil || b.kind != "thinking"):
		d.start(index, &piece{kind: codec.Value(`"thinking"`), thinking: p.thinking, signature: p.signature})
	case b != nil && (len(p.args) <= len(`""`) || b.kind != "text" && b.kind != "thinking"):
		d.extend(b, p)
	case len(p.args) > len(`""`):
		d.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrCutStream, Message: "arguments came for a call that never began"})
	}
}

func (d *decoder) extend(b *block, p *piece) {
	switch b.kind {
	case "text":
		d.Show(d.Add(&b.text, p.text), "")
	case "thinking", "redacted_thinking":
		d.Show("", d.Add(&b.thinking, p.thinking))
		d.Add(&b.signature, p.signature)
	case "tool_use":
		b.preview.Show(d.AddArgs(&b.args, p.args))
	}
}

// usage takes the figures that are there: those of message_delta replace those of message_start.
func (d *decoder) usage(s *codec.Scanner) {
	u := &d.Usage
	for name := range s.Object {
		switch string(name) {
		case "input_tokens":
			d.fresh = cmp.Or(s.Raw().Int(), d.fresh)
		case "cache_read_input_tokens":
			u.CachedTokens = cmp.Or(s.Raw().Int(), u.CachedTokens)
		case "cache_creation_input_tokens":
			u.CacheWriteTokens = cmp.Or(s.Raw().Int(), u.CacheWriteTokens)
		case "output_tokens":
			u.OutputTokens = cmp.Or(s.Raw().Int(), u.OutputTokens)
		case "output_tokens_details":
			u.ReasoningTokens = cmp.Or(s.Member("thinking_tokens").Int(), u.ReasoningTokens)
		case "cost":
			u.Cost, d.Priced = s.Raw().Float()
		}
	}
	u.InputTokens = d.fresh + u.CachedTokens + u.CacheWriteTokens
}

func (d *decoder) End() error {
	if !d.began && !d.Complete() {
		return transport.Unexpected([]byte("a stream with no message in it"))
	}
	for _, b := range d.blocks {
		switch signature := b.signature.String(); {
		case b.kind == "text":
			d.AddPart(nanoagent.PartText, b.text.String(), "")
		case b.kind == "tool_use" && b.args.String() == "{}": // a placeholder, if the block began with its input
			d.AddCall(b.id, b.name, b.input, "")
		case b.kind == "tool_use":
			d.AddCall(b.id, b.name, cmp.Or(b.args.String(), b.input), "")
		case signature == "":
			d.AddPart(nanoagent.PartReasoning, b.thinking.String(), "")
		case b.kind == "thinking":
			d.AddPart(nanoagent.PartReasoning, b.thinking.String(), signedBy+signature)
		default:
			d.AddPart(nanoagent.PartReasoning, "", redactedAs+signature)
		}
	}
	return d.Done()
}
