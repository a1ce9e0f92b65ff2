// Package codec holds what the protocols' encoders and decoders share: a request
// body that is encoded once per run, a JSON token reader, and the reply under construction.
package codec

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// A Format is one protocol, bound to a model. A body is its Head, each turn, and its Settings.
// What the first four methods append is kept and reused, so it must depend on their arguments alone.
type Format interface {
	// Tool appends one tool, whose Schema is a compact JSON object.
	Tool(dst []byte, tool nanoagent.ToolSpec) []byte
	// Head appends the body's start, and leaves the array of messages open.
	// The tools are separated by commas, and empty if there are none.
	Head(dst []byte, instructions string, tools []byte) []byte
	// ModelTurn appends neighbouring messages of the model's, none of them blank, and
	// UserTurn all that lies between two such turns. Each item is led by a comma.
	ModelTurn(dst []byte, msgs []nanoagent.Message) []byte
	UserTurn(dst []byte, msgs []nanoagent.Message) []byte
	// Settings adds the remaining fields, and returns the call without its body.
	Settings(f *Fields, req *nanoagent.Request) transport.Call
	// Decoder returns the reader of one reply.
	Decoder(r *Reply) transport.Sink
}

// A Provider speaks a Format over a transport.
type Provider struct {
	client *transport.Client
	format Format
	model  string // "vendor/model"
	rules  Model
	patch  map[string]json.RawMessage
	latest atomic.Pointer[head]

	window        *window // nil if the server never cuts a prompt silently
	unopenedThink atomic.Bool
}

func newProvider(build func(Model) Format, model string, opts catalog.Options, usual string, speaks ...catalog.Protocol) (*Provider, error) {
	e, err := transport.Resolve(model, opts, usual, speaks...)
	if err != nil {
		return nil, err
	}
	client, err := transport.NewClient(e)
	if err != nil {
		return nil, err
	}
	if e.Info.Model == "" {
		return nil, fmt.Errorf("%w: %s has no default; %s", nanoagent.ErrUnknownModel, e.Info.Vendor, e.ModelHint())
	}
	patch, err := newPatch(e, opts.Body)
	if err != nil {
		return nil, err
	}
	m := newModel(e)
	return &Provider{client: client, format: build(m), model: m.id, rules: m, patch: patch, window: newWindow(e)}, nil
}

// Describe says where requests go, and how much fits there if the server has shown that.
func (p *Provider) Describe() nanoagent.ModelInfo {
	info := p.client.Info
	if p.window != nil {
		info.ContextTokens = p.window.size()
	}
	return info
}

// Format keeps the key out of what fmt and log/slog print.
func (p *Provider) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "%s at %s", p.model, p.client.Info.BaseURL)
}

// Chat makes one attempt.
func (p *Provider) Chat(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	req = p.rules.fitSettings(req)
	prefix, err := p.prefix(req)
	if err != nil {
		return nil, &nanoagent.ProviderError{Kind: nanoagent.ErrBadRequest, Model: p.client.Info, Err: err}
	}
	fields := Fields{patch: p.patch, buf: append(make([]byte, 0, 128), ']')}
	call := p.format.Settings(&fields, req)
	call.Body = append(prefix.pieces, fields.close())

	reply := &Reply{Request: req, UnopenedThink: &p.unopenedThink, limit: p.client.MaxReply, mark: p.rules.mark}
	reply.Message = nanoagent.Message{Role: nanoagent.RoleAssistant, Model: p.model}
	defer reply.release()
	err = p.client.Do(ctx, call, p.format.Decoder(reply))
	if err == nil && p.window != nil {
		err = p.window.check(prefix.count, reply.Usage.InputTokens, p.client.Info)
	}
	if err != nil {
		return reply.billed(ctx, err), err
	}
	if p.bindsThinking() {
		addStamp(&reply.Message, prefix.stamp)
	}
	return new(reply.Response), nil
}

// billed returns what a failed call may be billed for, or nil if it never began. Most
// vendors report usage last, so the output is estimated from all that came, arguments included.
func (r *Reply) billed(ctx context.Context, err error) *nanoagent.Response {
	const bytesPerToken = 3
	begun := r.Size() > 0 || ctx.Err() != nil || errors.Is(err, nanoagent.ErrCutStream)
	if !begun && r.Usage == (nanoagent.Usage{}) {
		return nil
	}
	if !r.Complete() || r.Usage.OutputTokens == 0 {
		r.Usage.OutputTokens = max(r.Usage.OutputTokens, (r.kept-r.parts*partCost)/bytesPerToken)
	}
	r.Message.Parts, r.Finish = nil, ""
	return new(r.Response)
}

// mark leads each signature, so that no protocol is sent another's.
func mark(protocol catalog.Protocol) string { return string(protocol) + ":" }
