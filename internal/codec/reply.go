package codec

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/transport"
)

// partCost is charged against the limit for each part, so that empty ones are bounded too.
const partCost = 128

// A Reply is a response under construction.
type Reply struct {
	nanoagent.Response
	Request *nanoagent.Request

	// UnopenedThink lasts as long as the provider. It says that the server's
	// last reply began with reasoning that had no opening tag.
	UnopenedThink *atomic.Bool

	scanner                   *Scanner
	unquoted                  []byte
	halves                    map[*strings.Builder]Value // see joinHalves
	shownText, shownReasoning strings.Builder
	previews                  map[string]*Preview // by the id of the call
	kept, parts, limit        int
	mark                      string
	stopped                   bool
	err                       error
}

// Open starts to read a body or an event. Close must follow.
func (r *Reply) Open(data []byte) *Scanner {
	if r.scanner == nil {
		r.scanner = scanners.Get().(*Scanner)
	}
	r.scanner.open(data)
	return r.scanner
}

// Close returns what was wrong with the data given to Open, or with the reply so far.
func (r *Reply) Close(isEvent bool) error {
	switch err := r.scanner.close(); {
	case err == nil:
	case isEvent || errors.Is(err, io.ErrUnexpectedEOF):
		if !isEvent { // the text or arguments that were cut could not be read, but they are billed
			r.kept = max(r.kept, len(r.scanner.data))
		}
		return &nanoagent.ProviderError{Kind: nanoagent.ErrCutStream, Message: "its JSON is cut or broken"}
	default:
		return transport.Unexpected(r.scanner.data)
	}
	if r.kept > r.limit {
		return transport.TooLarge(r.limit)
	}
	return r.err
}

func (r *Reply) release() {
	if r.scanner != nil {
		r.scanner.release()
	}
}

// Fail makes Close return err, unless there was an earlier one.
func (r *Reply) Fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// FailAsReported fails the reply with the error that all of the open data describes.
func (r *Reply) FailAsReported() { r.Fail(transport.Reported(r.scanner.data)) }

// ReadError reads the value of an "error" member, and fails the reply if it names one.
func (r *Reply) ReadError(s *Scanner) {
	if v := s.Raw(); transport.IsError([]byte(v)) {
		r.Fail(transport.Reported(slices.Concat([]byte(`{"error":`), v, []byte("}"))))
	}
}

// Keep counts a part of n bytes against the reply's limit.
func (r *Reply) Keep(n int) { r.kept, r.parts = r.kept+n+partCost, r.parts+1 }

// Size returns what has been counted against the limit.
func (r *Reply) Size() int { return r.kept }

// Add appends the string v to b and returns what it added, without allocating for that.
func (r *Reply) Add(b *strings.Builder, v Value) string {
	if !v.HasText() {
		return ""
	}
	r.unquoted = v.appendText(r.unquoted[:0])
	if len(r.halves) > 0 || bytes.HasSuffix(r.unquoted, []byte("\uFFFD")) {
		r.joinHalves(b, v)
	}
	r.kept += len(r.unquoted)
	b.Grow(len(r.unquoted)) // doubles, which append does not
	b.Write(r.unquoted)
	return b.String()[b.Len()-len(r.unquoted):]
}

// joinHalves mends a character such as an emoji, which a server that counts in UTF-16
// may split between deltas. It unquotes v again, after the half held for b and without a new one.
func (r *Reply) joinHalves(b *strings.Builder, v Value) {
	if half, ok := r.halves[b]; ok {
		delete(r.halves, b)
		v = slices.Concat(Value(`"`), half, v[1:])
		r.unquoted = v.appendText(r.unquoted[:0])
	}
	text, replaced := bytes.CutSuffix(r.unquoted, []byte("\uFFFD"))
	last := v[max(len(v)-len(`\ud83d"`), 0) : len(v)-1]
	if replaced && len(last) == len(`\ud83d`) && bytes.EqualFold(last[:3], []byte(`\ud`)) && strings.IndexByte("89abAB", last[3]) >= 0 {
		if r.halves == nil {
			r.halves = map[*strings.Builder]Value{}
		}
		r.halves[b], r.unquoted = bytes.Clone(last), text
	}
}

// Continue lets to complete a character of which from got only the first half.
func (r *Reply) Continue(from, to *strings.Builder) {
	if half, ok := r.halves[from]; ok {
		delete(r.halves, from)
		r.halves[to] = half
	}
}

// AddArgs is Add for a call's arguments, which may come as JSON rather than in a string.
func (r *Reply) AddArgs(b *strings.Builder, v Value) string {
	if !v.Present() || v[0] == '"' {
		return r.Add(b, v)
	}
	r.kept += len(v)
	b.Write(v)
	return b.String()[b.Len()-len(v):]
}

// Show passes a delta to the caller.
func (r *Reply) Show(text, reasoning string) {
	if r.Request.OnDelta == nil {
		return
	}
	if reasoning != "" {
		r.shownReasoning.WriteString(reasoning)
		r.Request.OnDelta(nanoagent.Delta{Reasoning: reasoning})
	}
	if text != "" {
		r.shownText.WriteString(text)
		r.Request.OnDelta(nanoagent.Delta{Text: text})
	}
}

// Sign returns the Part.Signature from which [Model.Signature] gets s back.
func (r *Reply) Sign(s string) string {
	if s == "" {
		return ""
	}
	return r.mark + s
}

// AddPart adds text or reasoning to the message, unless it is empty and unsigned.
func (r *Reply) AddPart(kind nanoagent.PartKind, text, signature string) {
	if text != "" || signature != "" {
		r.Message.Parts = append(r.Message.Parts, nanoagent.Part{Kind: kind, Text: text, Signature: r.Sign(signature)})
	}
}

// AddCall adds a call to the message.
func (r *Reply) AddCall(id, name, args, signature string) {
	part := CallPart(id, name, args)
	part.Signature = r.Sign(signature)
	r.Message.Parts = append(r.Message.Parts, part)
}

// CallPart returns a call as a model wrote it. Broken arguments are left for the loop.
func CallPart(id, name, args string) nanoagent.Part {
	call := nanoagent.NewToolCall(id, name, args)
	if call.RawArgs != "" { // a proxy may have joined a placeholder or a repeat to them
		args, _ = oneObject(args)
		call = nanoagent.NewToolCall(id, name, args)
	}
	return nanoagent.Part{Kind: nanoagent.PartCall, Call: &call}
}

// IsKeepAlive reports whether an event is not the protocol's: its data is no
// JSON object, or it has a name that starts with none of the prefixes.
func IsKeepAlive(name string, data []byte, prefixes ...string) bool {
	if !bytes.HasPrefix(data, []byte("{")) {
		return true
	}
	return name != "" && name != "message" && !slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) })
}

// IsDone reports whether an event is the [DONE] that ends a stream.
func IsDone(data []byte) bool { return string(data) == "[DONE]" }
