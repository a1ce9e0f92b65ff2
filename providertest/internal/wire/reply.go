package wire

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// created is every reply's time, so that the same script gives the same bytes.
const created = 1767225600

type object = map[string]any

// An encoder sends a reply's events, and gathers the body that stands for them
// when the client asked for no stream.
type encoder interface {
	begin()
	open(kind nanoagent.PartKind) // a block of text or reasoning
	delta(kind nanoagent.PartKind, text string)
	shut(kind nanoagent.PartKind, text string)
	beginCall(nanoagent.ToolCall) // of which only the id and the name are known
	arguments(piece string)
	endCall(nanoagent.ToolCall)
	end(*nanoagent.Response) (whole object)
	fail(*Error)
}

// A Reply writes the answer to one request. Nothing is sent before the first
// delta, so that an early failure still has its HTTP status.
type Reply struct {
	w   http.ResponseWriter
	req *Request
	id  string
	enc encoder

	begun, sent   bool
	kind          nanoagent.PartKind // of the open block
	block         strings.Builder
	call          nanoagent.ToolCall         // of the open block, if it is a call
	streamedCalls map[string]bool            // the ids of those that went out as deltas
	streamed      map[nanoagent.PartKind]int // bytes that went out as deltas
	finish        nanoagent.Finish
}

// NewReply returns the reply to req.
func NewReply(w http.ResponseWriter, req *Request) *Reply {
	// The history's length makes ids unique within a conversation, and repeatable.
	r := &Reply{w: w, req: req, id: strconv.Itoa(len(req.Messages)), streamed: map[nanoagent.PartKind]int{}, streamedCalls: map[string]bool{}}
	switch req.Protocol {
	case Responses:
		r.enc = &responsesEncoder{Reply: r}
	case Anthropic:
		r.enc = &anthropicEncoder{Reply: r}
	case Gemini:
		r.enc = &geminiEncoder{Reply: r}
	default:
		r.enc = &chatEncoder{Reply: r}
	}
	return r
}

// Delta streams a piece of the reply.
func (r *Reply) Delta(d nanoagent.Delta) {
	r.write(nanoagent.PartReasoning, d.Reasoning)
	r.write(nanoagent.PartText, d.Text)
	r.streamed[nanoagent.PartReasoning] += len(d.Reasoning)
	r.streamed[nanoagent.PartText] += len(d.Text)
	if d.Call != nil {
		r.writeArguments(*d.Call, d.Args)
	}
}

func (r *Reply) writeArguments(call nanoagent.ToolCall, piece string) {
	if r.kind != nanoagent.PartCall || r.call.ID != call.ID {
		if r.streamedCalls[call.ID] {
			panic("the deltas of call " + call.ID + " must follow each other") // the server reports it
		}
		r.enter("")
		r.kind, r.call, r.streamedCalls[call.ID] = nanoagent.PartCall, call, true
		r.enc.beginCall(call)
	}
	r.enc.arguments(piece)
	r.block.WriteString(piece)
}

// writeCall sends a whole call in two pieces. Anthropic sends none for a call without arguments.
func (r *Reply) writeCall(call nanoagent.ToolCall) {
	r.enter("")
	r.enc.beginCall(call)
	if args := arguments(call); args != "{}" || r.req.Protocol != Anthropic {
		for _, piece := range halves(args) {
			r.enc.arguments(piece)
		}
	}
	r.enc.endCall(call)
}

// enter makes the open block one of this kind. The empty kind means none.
func (r *Reply) enter(kind nanoagent.PartKind) {
	if !r.begun {
		r.begun = true
		r.enc.begin()
	}
	if kind == r.kind {
		return
	}
	if r.kind == nanoagent.PartCall {
		r.enc.endCall(nanoagent.NewToolCall(r.call.ID, r.call.Name, r.block.String()))
	} else if r.kind != "" {
		r.enc.shut(r.kind, r.block.String())
	}
	r.block.Reset()
	if r.kind = kind; kind != "" {
		r.enc.open(kind)
	}
}

func (r *Reply) write(kind nanoagent.PartKind, text string) {
	if text != "" {
		text = strings.ToValidUTF8(text, "\uFFFD") // before it is signed
		r.enter(kind)
		r.enc.delta(kind, text)
		r.block.WriteString(text)
	}
}

// Parts sends what the deltas have not covered of resp's message.
func (r *Reply) Parts(resp *nanoagent.Response) {
	r.finish = resp.Finish
	for _, p := range resp.Message.Parts {
		switch {
		case p.Call != nil:
			if !r.streamedCalls[p.Call.ID] {
				r.writeCall(*p.Call)
			}
		case p.Kind == nanoagent.PartReasoning && p.Text == "":
			r.hiddenReasoning()
		case p.Kind == nanoagent.PartReasoning, p.Kind == nanoagent.PartText:
			skip := min(r.streamed[p.Kind], len(p.Text))
			r.streamed[p.Kind] -= skip
			r.write(p.Kind, p.Text[skip:])
		}
	}
}

func (r *Reply) hiddenReasoning() {
	r.enter("")
	if e, ok := r.enc.(*anthropicEncoder); ok {
		e.redacted()
	} else {
		r.enter(nanoagent.PartReasoning)
		r.enter("")
	}
}

// End finishes the reply after [Reply.Parts].
func (r *Reply) End(resp nanoagent.Response) {
	r.enter("")
	resp.Finish = cmp.Or(resp.Finish, pick(len(resp.Message.ToolCalls()) > 0, nanoagent.FinishToolCalls, nanoagent.FinishStop))
	if whole := r.enc.end(&resp); !r.req.Stream {
		writeJSON(r.w, http.StatusOK, whole)
	}
}

// Cut stops a stream before its last events, with a clean end of the HTTP body.
// A whole reply stops halfway through its announced length.
func (r *Reply) Cut() {
	r.enter(r.kind)
	if r.req.Stream {
		r.header()
		return
	}
	r.enter("")
	body := marshal(r.enc.end(&nanoagent.Response{Finish: nanoagent.FinishStop}))
	r.w.Header().Set("Content-Type", "application/json")
	r.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = r.w.Write(body[:len(body)/2])
}

// Fail sends err as an HTTP status, or as an event once the stream has begun.
func (r *Reply) Fail(err *Error) {
	if r.sent {
		r.enc.fail(err)
	} else {
		err.Write(r.w, r.req.Protocol)
	}
}

// Raw sends body as it is. Once the stream has begun, only the body counts.
func (r *Reply) Raw(status int, contentType, body string) {
	if !r.sent {
		r.w.Header().Set("Content-Type", contentType)
		r.w.WriteHeader(status)
	}
	_, _ = r.w.Write([]byte(body))
}

func (r *Reply) header() {
	if !r.sent {
		r.sent = true
		r.w.Header().Set("Content-Type", "text/event-stream")
	}
}

func (r *Reply) emit(name string, data object) {
	if r.req.Stream {
		r.send(name, marshal(data))
	}
}

// send ignores write errors: a client that has left also cancels the step.
func (r *Reply) send(name string, data []byte) {
	if !r.req.Stream {
		return
	}
	r.header()
	eol := pick(r.req.Protocol == Gemini, "\r\n", "\n")
	if name != "" {
		_, _ = fmt.Fprintf(r.w, "event: %s%s", name, eol)
	}
	_, _ = fmt.Fprintf(r.w, "data: %s%s%s", data, eol, eol)
	_ = http.NewResponseController(r.w).Flush()
}

// Models answers a request for the list of models.
func Models(w http.ResponseWriter, p Protocol, names []string) {
	var list []object
	for _, name := range names {
		switch p {
		case Anthropic:
			list = append(list, object{"type": "model", "id": name, "display_name": name, "created_at": "2026-01-01T00:00:00Z"})
		case Gemini:
			list = append(list, object{"name": "models/" + name, "displayName": name, "supportedGenerationMethods": []string{"generateContent"}})
		default:
			list = append(list, object{"object": "model", "id": name, "created": created, "owned_by": "providertest"})
		}
	}
	body := pick(p == Anthropic, object{"data": list, "has_more": false}, object{"object": "list", "data": list})
	writeJSON(w, http.StatusOK, pick(p == Gemini, object{"models": list}, body))
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(marshal(body))
}

func marshal(o object) []byte {
	data, err := jsonx.Marshal(o)
	if err != nil {
		panic(fmt.Errorf("the step's reply is not JSON: %w", err)) // the server reports it
	}
	return data
}

func arguments(c nanoagent.ToolCall) string { return cmp.Or(c.RawArgs, string(c.Args), "{}") }

// halves splits s between two characters, so that a client must join the pieces.
func halves(s string) []string {
	i := len(s) / 2
	for i > 0 && !utf8.RuneStart(s[i]) {
		i--
	}
	return []string{s[:i], s[i:]}
}

// array keeps an empty list from becoming null.
func array(list []object) []object { return pick(list == nil, []object{}, list) }

func pick[T any](cond bool, yes, no T) T {
	if cond {
		return yes
	}
	return no
}
