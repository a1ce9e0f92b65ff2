package codec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/transport"
)

// partCost is charged against the limit for each part, so that empty ones are bounded too.
const partCost = 128

// A Reply is a response under construction.
type Reply struct {
	nanoagent.Response
	Request *nanoagent.Request

	scanner                   *Scanner
	unquoted                  []byte
	halves                    map[*strings.Builder]Value // see joinHalves
	shownText, shownReasoning strings.Builder
	kept, limit               int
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
func (r *Reply) Keep(n int) { r.kept += n + partCost }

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

// AddArgs is Add for a call's arguments, which may come as JSON rather than in a string.
func (r *Reply) AddArgs(b *strings.Builder, v Value) {
	if v.Present() && v[0] != '"' {
		r.kept += len(v)
		b.Write(v)
	}
	r.Add(b, v)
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
	return nanoagent.Part{Kind: nanoagent.PartCall, Call: new(nanoagent.NewToolCall(id, name, args))}
}

// Stop records why the model stopped, in any vendor's words. A later reason
// does not hide that the reply was cut short or refused.
func (r *Reply) Stop(reason string) {
	if reason == "" || reason == "null" {
		return
	}
	r.stopped = true
	finish, kind := readReason(reason)
	if kind != nil {
		r.Fail(&nanoagent.ProviderError{Kind: kind, Code: reason, Message: fmt.Sprintf("the model stopped for the reason %q", reason)})
	} else if r.Finish != nanoagent.FinishLength && r.Finish != nanoagent.FinishContentFilter {
		r.Finish = finish
	}
}

// StopNative is Stop for the reason of the vendor behind a gateway, which counts only if it is known and bad.
func (r *Reply) StopNative(reason string) {
	finish, kind := readReason(reason)
	if finish == nanoagent.FinishLength || finish == nanoagent.FinishContentFilter || errors.Is(kind, nanoagent.ErrBadCall) {
		r.Stop(reason)
	}
}

// Complete reports whether the model has said why it stopped.
func (r *Reply) Complete() bool { return r.stopped }

func readReason(reason string) (finish nanoagent.Finish, kind error) {
	switch strings.ToLower(reason) {
	case "stop", "end_turn", "stop_sequence", "completed", "complete", "eos", "eos_token", "end", "normal":
		return nanoagent.FinishStop, nil
	case "tool_calls", "tool_call", "tool_use", "function_call":
		return nanoagent.FinishToolCalls, nil
	case "length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded", "incomplete", "continuation":
		return nanoagent.FinishLength, nil
	case "content_filter", "content_filtered", "refusal", "sensitive", "safety", "recitation", "language", "blocklist", "prohibited_content",
		"spii", "model_armor", "image_safety", "image_prohibited_content", "image_recitation", "guardrail_intervened", "escalation", "pup_limited_disabled":
		return nanoagent.FinishContentFilter, nil
	case "malformed_function_call", "unexpected_tool_call", "too_many_tool_calls", "malformed_response", "function_call_filter: malformed_function_call":
		return "", nanoagent.ErrBadCall
	case "error", "failed", "network_error", "insufficient_system_resource", "abort", "cancelled", "timeout", "other":
		return "", nanoagent.ErrUnavailable
	default:
		return "", nanoagent.ErrBadReply
	}
}

// Done settles the finish reason and the calls' ids, and shows what no delta has.
func (r *Reply) Done() error {
	if r.err != nil {
		return r.err
	}
	ids := map[string]bool{}
	for i, p := range r.Message.Parts {
		if p.Call == nil {
			continue
		}
		for n := i; p.Call.ID == "" || ids[p.Call.ID]; n += len(r.Message.Parts) {
			p.Call.ID = fmt.Sprintf("call_%d_%d", len(r.Request.Messages), n)
		}
		ids[p.Call.ID] = true
	}
	if r.Finish == "" || r.Finish == nanoagent.FinishStop {
		if r.Finish = nanoagent.FinishStop; len(ids) > 0 {
			r.Finish = nanoagent.FinishToolCalls
		}
	}
	if r.Request.OnDelta != nil {
		r.Show(unshown(r.Message.Text(), &r.shownText), unshown(r.Message.Reasoning(), &r.shownReasoning))
	}
	return nil
}

func unshown(whole string, shown *strings.Builder) string {
	if rest, ok := strings.CutPrefix(whole, shown.String()); ok {
		return rest
	}
	return ""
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
