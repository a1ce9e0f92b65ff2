package openai

import (
	"cmp"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/internal/transport"
)

// A chatDecoder reads a completion, whole or in chunks.
type chatDecoder struct {
	*codec.Reply
	chatMessage
	delta, message chatDelta // reused for each chunk
	previewer      callPreviewer
	chosen         bool // a choice has come
	streamed       bool // a delta has said something
	holdText       bool // the text may turn out to be reasoning, so it is shown only at the end
}

// A chatMessage is what the deltas have added up to.
type chatMessage struct {
	content, refusal, reasoning strings.Builder
	think                       text.ThinkSplitter
	form                        string // how the reasoning came
	details                     details
	calls                       fragments
}

// A chatDelta points into its chunk, since the choice's index may come after it.
type chatDelta struct {
	content, refusal, reasoningContent, reasoning, details codec.Value
	calls                                                  []callDelta
}

func (*chat) Decoder(r *codec.Reply) transport.Sink {
	return &chatDecoder{Reply: r, holdText: r.UnopenedThink.Load()}
}

func (d *chatDecoder) Whole(data []byte) error {
	d.chunk(d.Open(data))
	if err := d.Close(false); err != nil || d.chosen {
		return err
	}
	return noChoices(data)
}

func noChoices(data []byte) error {
	err := transport.Unexpected(data)
	if e, ok := err.(*nanoagent.ProviderError); ok { //nolint:errorlint // just made, not wrapped
		e.Message = "it has no choices: " + e.Message
	}
	return err
}

func (d *chatDecoder) Event(name string, data []byte) (last bool, err error) {
	if codec.IsKeepAlive(name, data, "chat.", "chunk", "completion") {
		return codec.IsDone(data), nil
	}
	d.chunk(d.Open(data))
	return false, d.Close(true)
}

func (d *chatDecoder) chunk(s *codec.Scanner) {
	taken, flatError := false, false
	for name := range s.Object {
		switch string(name) {
		case "choices":
			for range s.Array {
				taken = taken || d.choice(s)
			}
		case "usage":
			readUsage(s, d.Reply)
		case "x_groq":
			for name := range s.Object {
				if string(name) == "usage" {
					readUsage(s, d.Reply)
				} else if string(name) == "error" {
					d.ReadError(s)
				}
			}
		case "error":
			d.ReadError(s)
		case "code": // beside a message, in place of the choices
			code := s.Raw()
			flatError = flatError || code.Int() >= 400 || code.HasText() && strings.Trim(code.Text(), "0123456789") != ""
		case "object", "type":
			flatError = flatError || s.Raw().Is("error")
		case "base_resp":
			if s.Member("status_code").Int() != 0 {
				d.FailAsReported()
			}
		}
	}
	if flatError && !taken {
		d.FailAsReported()
	}
}

// choice reads one choice and reports whether it was the first, which is the only one used.
func (d *chatDecoder) choice(s *codec.Scanner) bool {
	var index, finish, native codec.Value
	hasMessage := false
	d.delta.reset()
	d.message.reset()
	for name := range s.Object {
		switch string(name) {
		case "index":
			index = s.Raw()
		case "delta":
			d.delta.read(s)
			hasMessage = true
		case "message":
			if hasMessage = hasMessage || s.Is('{'); !d.streamed {
				d.message.read(s)
			}
		case "finish_reason":
			finish = s.Raw()
		case "native_finish_reason":
			native = s.Raw()
		case "usage": // Moonshot's place for it
			readUsage(s, d.Reply)
		case "error":
			d.ReadError(s)
		}
	}
	if index.Int() != 0 {
		return false
	}
	d.chosen = d.chosen || hasMessage || finish.HasText()
	// A message is all of the reply so far, so it counts only where no delta does.
	if !d.delta.empty() {
		if !d.streamed {
			d.chatMessage, d.streamed = chatMessage{}, true
		}
		d.apply(&d.delta)
	} else if !d.message.empty() {
		d.chatMessage = chatMessage{}
		d.apply(&d.message)
	}
	if native.HasText() {
		d.StopNative(native.Text())
	}
	if finish.HasText() {
		d.Stop(finish.Text())
	}
	return true
}

func (c *chatDelta) reset() { *c = chatDelta{calls: c.calls[:0]} }

func (c *chatDelta) empty() bool {
	return max(len(c.content), len(c.details)) <= len(`""`) && len(c.calls) == 0 &&
		!c.refusal.HasText() && !c.reasoningContent.HasText() && !isList(c.reasoningContent) && !c.reasoning.HasText()
}

func (c *chatDelta) read(s *codec.Scanner) {
	for name := range s.Object {
		switch string(name) {
		case "content":
			if !s.Is('n') {
				c.content = s.Raw()
			}
		case "refusal":
			c.refusal = s.Raw()
		case "reasoning_content":
			c.reasoningContent = s.Raw()
		case "reasoning":
			c.reasoning = s.Raw()
		case "reasoning_details":
			if s.Is('[') {
				c.details = s.Raw()
			}
		case "tool_calls":
			for range s.Array {
				if s.Is('{') {
					c.calls = append(c.calls, readCall(s))
				}
			}
		}
	}
}

func (d *chatDecoder) apply(c *chatDelta) {
	// Gateways repeat the same reasoning in several fields.
	plain := true
	switch {
	case c.reasoningContent.HasText():
		d.addReasoning(c.reasoningContent, inReasoningContent)
	case c.reasoning.HasText():
		d.addReasoning(c.reasoning, inReasoning)
	case isList(c.reasoningContent):
		d.readContent(c.reasoningContent, func(v codec.Value) { d.addReasoning(v, inReasoningContent) })
	default:
		plain = false
	}
	if c.details != nil {
		d.details.add(d.Reply, c.details, d.streamed, func(v codec.Value) {
			if !plain {
				d.addReasoning(v, "")
			}
		})
	}
	if c.content.HasText() {
		d.addText(c.content)
	} else if isList(c.content) {
		d.readContent(c.content, d.addText)
	}
	d.show(d.Add(&d.refusal, c.refusal), "")
	for i := range c.calls {
		if f, piece := d.calls.add(d.Reply, &c.calls[i], d.streamed); f != nil && d.streamed {
			d.previewer.show(d.Reply, f, piece)
		}
	}
}

func isList(v codec.Value) bool { return len(v) > len("[]") && v[0] == '[' }

func (d *chatDecoder) readContent(list codec.Value, add func(codec.Value)) {
	_ = codec.Scan(list, func(s *codec.Scanner) { d.contentArray(s, add) }) // it was scanned once already
}

// contentArray reads text chunks, and thinking chunks that hold text chunks in turn.
func (d *chatDecoder) contentArray(s *codec.Scanner, add func(codec.Value)) {
	think := func(v codec.Value) { d.addReasoning(v, inContent) }
	for range s.Array {
		for name := range s.Object {
			switch {
			case string(name) == "text":
				add(s.Raw())
			case string(name) == "refusal":
				d.show(d.Add(&d.refusal, s.Raw()), "")
			case string(name) == "summary":
				d.contentArray(s, func(v codec.Value) { d.addReasoning(v, "") })
			case string(name) != "thinking":
			case s.Is('['):
				d.contentArray(s, think)
			default:
				think(s.Raw())
			}
		}
	}
}

func (d *chatDecoder) addText(v codec.Value) {
	answer, reasoning := d.think.Write(d.Add(&d.content, v))
	if d.form != "" && d.reasoning.Len() > 0 { // some servers send it in a field and in tags as well
		reasoning = ""
	}
	d.reasoning.WriteString(reasoning)
	if d.holdText {
		answer = ""
	}
	d.show(answer, reasoning)
}

func (d *chatDecoder) addReasoning(v codec.Value, form string) {
	d.form = cmp.Or(d.form, form)
	d.show("", d.Add(&d.reasoning, v))
}

func (d *chatDecoder) show(answer, reasoning string) {
	if d.streamed {
		d.Show(answer, reasoning)
	}
}

func (d *chatDecoder) End() error {
	if !d.chosen {
		return noChoices([]byte("a stream of events that are not Chat Completions chunks"))
	}
	answer, reasoning := d.texts()
	d.AddPart(nanoagent.PartReasoning, reasoning, cmp.Or(d.details.signature(), d.form))
	d.AddPart(nanoagent.PartText, answer+d.refusal.String(), "")
	if err := d.addCalls(); err != nil {
		return err
	}
	if d.refusal.Len() > 0 {
		d.Finish = nanoagent.FinishContentFilter
	}
	return d.Done()
}

// texts returns the whole answer and the whole reasoning.
func (d *chatDecoder) texts() (answer, reasoning string) {
	_, held := d.think.Flush()
	answer, _ = text.SplitThink(d.content.String())
	rest, thought, unopened := text.SplitUnopenedThink(answer)
	if unopened = unopened && thought != ""; unopened != d.holdText {
		d.UnopenedThink.Store(unopened)
	}
	if shown := d.streamed && d.Request.OnDelta != nil && !d.holdText; shown {
		return answer, d.reasoning.String() + held // only the loop can take back what was shown
	}
	return rest, d.reasoning.String() + held + thought
}

func (d *chatDecoder) addCalls() error {
	if !d.streamed || len(d.calls) == 0 {
		for _, f := range d.calls {
			d.AddCall(f.id, f.name, f.args.String(), f.extra)
		}
		return nil
	}
	calls, err := d.calls.assemble(d.Request.Tools)
	for _, c := range calls {
		d.AddCall(c.id, c.name, c.args, c.extra)
	}
	return err
}
