package gemini

import (
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/transport"
)

type decoder struct {
	*codec.Reply
	parts  []part // of the candidate being read
	chosen bool   // a candidate has come

	// Unsigned deltas of one kind run together into one part.
	kind nanoagent.PartKind
	run  strings.Builder
}

// A part points into its chunk, since the candidate's index may come after it.
type part struct {
	thought, isCall                 bool
	text, signature, id, name, args codec.Value
}

func (*generate) Decoder(r *codec.Reply) transport.Sink { return &decoder{Reply: r} }

func (d *decoder) Whole(data []byte) error {
	s := d.Open(data)
	chunks := s.Is('[') // a stream, from a proxy that dropped alt=sse
	if chunks {
		for range s.Array {
			d.chunk(s)
		}
	} else {
		d.chunk(s)
	}
	switch err := d.Close(false); {
	case err != nil:
		return err
	case !d.chosen:
		return transport.Unexpected(data)
	case chunks && !d.Complete():
		return &nanoagent.ProviderError{Kind: nanoagent.ErrCutStream, Message: "it has no finish reason"}
	default:
		return nil
	}
}

func (d *decoder) Event(name string, data []byte) (last bool, err error) {
	if codec.IsKeepAlive(name, data) {
		return codec.IsDone(data) && d.Complete(), nil
	}
	d.chunk(d.Open(data))
	return false, d.Close(true)
}

func (d *decoder) chunk(s *codec.Scanner) {
	for name := range s.Object {
		switch string(name) {
		case "candidates":
			taken := false
			for range s.Array {
				taken = taken || d.candidate(s)
			}
		case "usageMetadata":
			d.usage(s)
		case "promptFeedback":
			if s.Member("blockReason").HasText() {
				d.chosen = true
				d.Stop("content_filter")
			}
		case "error":
			d.ReadError(s)
		}
	}
}

// candidate reads one candidate and reports whether it was the first, which is the only one used.
func (d *decoder) candidate(s *codec.Scanner) bool {
	var index, finish codec.Value
	d.parts = d.parts[:0]
	for name := range s.Object {
		switch string(name) {
		case "index":
			index = s.Raw()
		case "finishReason":
			finish = s.Raw()
		case "content":
			for name := range s.Object {
				if string(name) == "parts" {
					for range s.Array {
						d.parts = append(d.parts, readPart(s))
					}
				}
			}
		}
	}
	if index.Int() != 0 {
		return false
	}
	d.chosen = true
	for i := range d.parts {
		d.add(&d.parts[i])
	}
	if finish.HasText() && !finish.Is("FINISH_REASON_UNSPECIFIED") {
		d.Stop(finish.Text())
	}
	return true
}

func readPart(s *codec.Scanner) (p part) {
	for name := range s.Object {
		switch string(name) {
		case "text":
			p.text = s.Raw()
		case "thought":
			p.thought = s.Is('t')
		case "thoughtSignature":
			p.signature = s.Raw()
		case "functionCall":
			p.isCall = s.Is('{')
			for name := range s.Object {
				switch string(name) {
				case "id":
					p.id = s.Raw()
				case "name":
					p.name = s.Raw()
				case "args":
					p.args = s.Raw()
				}
			}
		}
	}
	return p
}

// add keeps a signed part by itself, even an empty one: it must go back as it came.
func (d *decoder) add(p *part) {
	kind, signed := nanoagent.PartText, p.signature.HasText()
	if p.thought {
		kind = nanoagent.PartReasoning
	}
	if p.isCall {
		d.endRun("")
		var args strings.Builder
		d.AddArgs(&args, p.args)
		d.Keep(len(p.id) + len(p.name) + len(p.signature))
		d.addCall(p, args.String())
		return
	}
	if !signed && !p.text.HasText() {
		return
	}
	if signed || kind != d.kind {
		d.endRun("")
		d.Keep(len(p.signature))
	}
	if d.kind = kind; p.thought {
		d.Show("", d.Add(&d.run, p.text))
	} else {
		d.Show(d.Add(&d.run, p.text), "")
	}
	if signed {
		d.endRun(p.signature.Text())
	}
}

// addCall adds a call. Some gateways pass on a stream's fragments, as calls without a name.
func (d *decoder) addCall(p *part, args string) {
	last := len(d.Message.Parts) - 1
	if p.name.HasText() || last < 0 || d.Message.Parts[last].Call == nil {
		d.AddCall(p.id.Text(), p.name.Text(), args, p.signature.Text())
		return
	}
	call := d.Message.Parts[last].Call
	if more := codec.CallPart("", "", args).Call; more.RawArgs == "" && string(more.Args) == "{}" {
		return // it adds nothing, so the arguments so far need not be read again
	}
	if call.RawArgs == "" {
		*call = *codec.CallPart(call.ID, call.Name, string(call.Args)+args).Call
	}
	if call.RawArgs != "" {
		d.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrBadCall, Message: "a second set of arguments came without a name"})
	}
}

func (d *decoder) endRun(signature string) {
	d.AddPart(d.kind, d.run.String(), signature)
	d.run.Reset()
}

func (d *decoder) usage(s *codec.Scanner) {
	var u nanoagent.Usage
	for name := range s.Object {
		switch string(name) {
		case "promptTokenCount", "toolUsePromptTokenCount":
			u.InputTokens += s.Raw().Int()
		case "cachedContentTokenCount":
			u.CachedTokens = s.Raw().Int()
		case "candidatesTokenCount":
			u.OutputTokens = s.Raw().Int()
		case "thoughtsTokenCount":
			u.ReasoningTokens = s.Raw().Int()
		}
	}
	if u.OutputTokens += u.ReasoningTokens; u != (nanoagent.Usage{}) {
		d.Usage = u
	}
}

func (d *decoder) End() error {
	d.endRun("")
	return d.Done()
}
