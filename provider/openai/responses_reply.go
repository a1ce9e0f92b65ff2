package openai

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/transport"
)

// A responsesDecoder shows the deltas, and builds the message from finished items.
type responsesDecoder struct {
	*codec.Reply
	text, reasoning strings.Builder // from deltas
	summaryAt       [2]int          // the item and the paragraph of the last reasoning delta
	begun           []*begunCall
	items           []placedItem
	settled         int         // the reply's size at the end of the last item
	output          codec.Value // of the last event, which may leave it empty
}

// A begunCall has what came of a call before its finished item, which some servers send without arguments.
type begunCall struct {
	index   int
	callID  string
	itemID  codec.Value
	args    strings.Builder
	preview *codec.Preview
}

// matches reports whether the labels of an event, where it has them, are this call's.
func (c *begunCall) matches(index, itemID codec.Value) bool {
	return (!index.Present() || index.Int() == c.index) && (!itemID.HasText() || !c.itemID.HasText() || bytes.Equal(itemID, c.itemID))
}

type placedItem struct {
	index int
	json  codec.Value
}

func (*responses) Decoder(r *codec.Reply) transport.Sink { return &responsesDecoder{Reply: r} }

func (d *responsesDecoder) Whole(data []byte) error {
	d.response(d.Open(data), "completed")
	if err := d.Close(false); err != nil || d.output != nil {
		return err
	}
	return transport.Unexpected(data)
}

func (d *responsesDecoder) Event(name string, data []byte) (last bool, err error) {
	if codec.IsKeepAlive(name, data, "response.") {
		return codec.IsDone(data) && d.Complete(), nil
	}
	var kind, delta, args, item, itemID, response, index, paragraph codec.Value
	s := d.Open(data)
	for name := range s.Object {
		switch string(name) {
		case "type":
			kind = s.Raw()
		case "delta":
			delta = s.Raw()
		case "arguments":
			args = s.Raw()
		case "item":
			item = s.Raw()
		case "item_id":
			itemID = s.Raw()
		case "response":
			response = s.Raw()
		case "output_index":
			index = s.Raw()
		case "summary_index":
			paragraph = s.Raw()
		case "error":
			d.ReadError(s)
		}
	}
	if !kind.HasText() {
		kind = codec.Value(codec.Quote(name))
	}
	switch event := bytes.Trim(kind, `"`); string(event) {
	case "response.refusal.delta":
		if delta.HasText() {
			d.Finish = nanoagent.FinishContentFilter
		}
		fallthrough
	case "response.output_text.delta":
		d.Show(d.Add(&d.text, delta), "")
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		d.showReasoning(delta, [2]int{index.Int(), paragraph.Int()})
	case "response.function_call_arguments.delta":
		c := d.callAt(index)
		if piece := d.AddArgs(&c.args, delta); c.matches(index, itemID) {
			c.preview.Show(piece)
		}
	case "response.function_call_arguments.done":
		if c := d.callAt(index); c.args.Len() == 0 || c.args.String() == "{}" {
			d.AddArgs(&c.args, args)
		}
	case "response.output_item.added":
		if it := readItem(item); it.kind.Is("function_call") {
			d.beginCall(index.Int(), &it)
		}
	case "response.output_item.done":
		d.Keep(max(len(item)-(d.Size()-d.settled), 0)) // its deltas were counted already
		d.settled = d.Size()
		d.items = append(d.items, placedItem{index.Int(), bytes.Clone(item)})
	case "response.completed", "response.incomplete", "response.failed", "response.done":
		status := strings.Replace(strings.TrimPrefix(string(event), "response."), "done", "completed", 1)
		_ = codec.Scan(response, func(s *codec.Scanner) { d.response(s, status) }) // Close reports broken JSON
		last = true
	case "error":
		d.FailAsReported()
	}
	return last, d.Close(true)
}

func (d *responsesDecoder) beginCall(index int, it *item) {
	d.Keep(len(it.callID) + len(it.id) + len(it.name))
	c := &begunCall{index: index, callID: it.callID.Text(), itemID: bytes.Clone(it.id)}
	c.preview = d.Preview(c.callID, it.name.Text())
	d.begun = append(d.begun, c)
	c.preview.Show(d.AddArgs(&c.args, it.args))
}

// callAt returns the latest call that began at index. Without one, it returns the latest of all.
func (d *responsesDecoder) callAt(index codec.Value) *begunCall {
	if len(d.begun) == 0 {
		return &begunCall{} // the finished item will have to do
	}
	const maxOpen = 1024 // keeps the search short
	for _, c := range slices.Backward(d.begun[max(len(d.begun)-maxOpen, 0):]) {
		if index.Present() && c.index == index.Int() {
			return c
		}
	}
	return d.begun[len(d.begun)-1]
}

func (d *responsesDecoder) showReasoning(delta codec.Value, at [2]int) {
	if !delta.HasText() {
		return
	}
	if d.reasoning.Len() > 0 && at != d.summaryAt {
		d.Show("", paragraphBreak)
	}
	d.summaryAt = at
	d.Show("", d.Add(&d.reasoning, delta))
}

const paragraphBreak = "\n\n"

// response reads the final state. The status is what to assume if it names none.
func (d *responsesDecoder) response(s *codec.Scanner, status string) {
	var reason string
	for name := range s.Object {
		switch string(name) {
		case "status":
			status = cmp.Or(s.Raw().Text(), status)
		case "incomplete_details":
			reason = s.Member("reason").Text()
		case "output":
			if s.Is('[') {
				d.output = bytes.Clone(s.Raw())
			}
		case "usage":
			readUsage(s, d.Reply)
		case "error":
			d.ReadError(s)
		}
	}
	d.Stop(cmp.Or(reason, status))
}

func (d *responsesDecoder) End() error {
	slices.SortStableFunc(d.items, func(a, b placedItem) int { return a.index - b.index })
	var final []placedItem
	_ = codec.Scan(d.output, func(s *codec.Scanner) { // it was scanned once already, or is absent
		for i := range s.Array {
			final = append(final, placedItem{i, s.Raw()})
		}
	})
	if len(final) > len(d.items) {
		d.items = final
	}
	answered := slices.ContainsFunc(d.items, func(placed placedItem) bool {
		it := readItem(placed.json)
		return it.phase.Is("final_answer") && d.texts(it.content, "") != ""
	})
	for _, placed := range d.items {
		d.addItem(placed.json, answered)
	}
	d.restoreArguments()
	if d.Message.Text() == "" {
		d.AddPart(nanoagent.PartText, d.text.String(), "")
	}
	// llama.cpp calls a reply completed even when the limit ended it.
	if limit := d.Request.Settings.MaxTokens; limit > 0 && d.Usage.OutputTokens == limit {
		d.Stop("length")
	}
	if d.Finish == nanoagent.FinishStop && len(d.Message.ToolCalls()) < len(d.begun) {
		return &nanoagent.ProviderError{Kind: nanoagent.ErrCutStream, Message: "a tool call began and never ended"}
	}
	return d.Done()
}

// restoreArguments gives each call whose finished item has no arguments those that were streamed for it.
func (d *responsesDecoder) restoreArguments() {
	n := 0
	for _, p := range d.Message.Parts {
		if p.Call == nil || n == len(d.begun) {
			continue
		}
		begun := d.begun[n]
		n++
		if string(p.Call.Args) != "{}" || p.Call.RawArgs != "" {
			continue
		}
		if begun.callID != "" && begun.callID != p.Call.ID && begun.args.Len() > len("{}") {
			d.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrBadCall, Message: "a call ended without the arguments that were streamed"})
		}
		*p.Call = *codec.CallPart(p.Call.ID, p.Call.Name, begun.args.String()).Call
	}
}

type item struct{ kind, id, status, phase, callID, name, args, summary, content, encrypted codec.Value }

func readItem(raw codec.Value) (it item) {
	fields := map[string]*codec.Value{
		"type": &it.kind, "id": &it.id, "status": &it.status, "phase": &it.phase, "call_id": &it.callID, "name": &it.name,
		"arguments": &it.args, "summary": &it.summary, "content": &it.content, "encrypted_content": &it.encrypted,
	}
	_ = codec.Scan(raw, func(s *codec.Scanner) { // it was scanned once already
		for name := range s.Object {
			if field := fields[string(name)]; field != nil {
				*field = s.Raw()
			}
		}
	})
	return it
}

// addItem adds an item to the message. If the reply has a final answer, commentary is kept as
// reasoning, since it often says the same. The loop takes back what was streamed of it.
func (d *responsesDecoder) addItem(raw codec.Value, answered bool) {
	it := readItem(raw)
	switch it.kind.Text() {
	case "reasoning":
		content := d.texts(it.content, paragraphBreak)
		said, signature := cmp.Or(d.texts(it.summary, paragraphBreak), content), ""
		if it.encrypted.HasText() || content != "" { // otherwise the vendor would look for it in its store
			signature = string(raw)
		}
		if said != "" && slices.ContainsFunc(d.Message.Parts, func(p nanoagent.Part) bool { return p.Kind == nanoagent.PartReasoning && p.Text != "" }) {
			said = paragraphBreak + said
		}
		d.AddPart(nanoagent.PartReasoning, said, signature)
	case "message":
		switch said := d.texts(it.content, ""); {
		case said == "":
		case answered && it.phase.Is("commentary"):
			signature := ""
			if d.followsSigned() { // reasoning goes back only with the item that followed it
				signature = string(raw)
			}
			d.AddPart(nanoagent.PartReasoning, said, signature)
		default:
			d.AddPart(nanoagent.PartText, said, d.label(&it))
		}
	case "function_call":
		args := it.args.Text()
		if it.args.Present() && it.args[0] != '"' {
			args = string(it.args)
		}
		d.AddCall(cmp.Or(it.callID.Text(), it.id.Text()), it.name.Text(), args, d.label(&it))
	default:
		return
	}
	if it.status.Is("incomplete") {
		d.Stop("length")
	}
}

// label returns the signature of text or a call. Its id matters only after reasoning.
func (d *responsesDecoder) label(it *item) string {
	label := itemLabel{Phase: it.phase.Text()}
	if d.followsSigned() {
		label.ID = it.id.Text()
	}
	if label == (itemLabel{}) {
		return ""
	}
	data, _ := jsonx.Marshal(label) // two strings
	return string(data)
}

// followsSigned reports whether the last part so far has a signature.
func (d *responsesDecoder) followsSigned() bool {
	parts := d.Message.Parts
	return len(parts) > 0 && parts[len(parts)-1].Signature != ""
}

// texts joins the texts of an array of content parts, and notes a refusal among them.
func (d *responsesDecoder) texts(content codec.Value, sep string) string {
	if content.HasText() {
		return content.Text()
	}
	var texts []string
	_ = codec.Scan(content, func(s *codec.Scanner) { // it was scanned once already, or is absent
		for range s.Array {
			for name := range s.Object {
				if string(name) != "text" && string(name) != "refusal" {
					continue
				}
				if v := s.Raw(); v.HasText() {
					if texts = append(texts, v.Text()); string(name) == "refusal" {
						d.Finish = nanoagent.FinishContentFilter
					}
				}
			}
		}
	})
	return strings.Join(texts, sep)
}
