// Package ownprovider shows how to write a [nanoagent.LLMProvider], for a
// made-up protocol that has text and tools but no files or reasoning. Its test
// runs providertest.Conformance against a fake of that protocol.
package ownprovider

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
)

const maxReplyBytes = 32 << 20

// A Provider talks to one model.
type Provider struct {
	BaseURL, Model, Key string
}

// Describe names the model in logs, errors and [nanoagent.Agent.Prices].
func (p *Provider) Describe() nanoagent.ModelInfo {
	return nanoagent.ModelInfo{Vendor: "acme", Model: p.Model, BaseURL: p.BaseURL}
}

// Chat makes one attempt, since retries belong to the loop.
func (p *Provider) Chat(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	body, err := p.encode(req)
	if err != nil {
		return nil, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, p.BaseURL+"/talk", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	post.Header.Set("Authorization", "Bearer "+p.Key)
	reply, err := http.DefaultClient.Do(post)
	if err != nil {
		return nil, p.broke(ctx, nanoagent.ErrUnavailable, err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK { // the vendor's own errors are events, so this is a proxy
		return nil, &nanoagent.ProviderError{Kind: nanoagent.ErrUnavailable, Model: p.Describe(), Status: reply.StatusCode}
	}
	return p.read(ctx, io.LimitReader(reply.Body, maxReplyBytes), req.OnDelta)
}

func (p *Provider) encode(req *nanoagent.Request) ([]byte, error) {
	out := request{
		Model: p.Model, System: req.Instructions, Tools: req.Tools, ToolChoice: req.Settings.ToolChoice,
		Temperature: req.Settings.Temperature, MaxTokens: req.Settings.MaxTokens,
	}
	for _, m := range req.Messages {
		if slices.ContainsFunc(m.Parts, func(p nanoagent.Part) bool { return p.Kind == nanoagent.PartFile }) {
			// On this kind the loop asks again, with a note in place of each file.
			return nil, &nanoagent.ProviderError{Kind: nanoagent.ErrBadRequest, Model: p.Describe(), Message: "the model takes no files"}
		}
		t := turn{Role: m.Role, Text: m.Text(), CallID: m.CallID, Failed: m.IsError}
		for _, c := range m.ToolCalls() {
			t.Calls = append(t.Calls, call{ID: c.ID, Name: c.Name, Args: string(c.Args)})
		}
		out.Turns = append(out.Turns, t)
	}
	return json.Marshal(out)
}

func (p *Provider) read(ctx context.Context, body io.Reader, onDelta func(nanoagent.Delta)) (*nanoagent.Response, error) {
	var text strings.Builder
	var calls []nanoagent.ToolCall
	for events := json.NewDecoder(body); ; {
		var e event
		switch err := events.Decode(&e); {
		case err != nil: // io.EOF too: only the last event makes a reply whole
			return nil, p.broke(ctx, nanoagent.ErrCutStream, err)
		case e.Error != "":
			return nil, &nanoagent.ProviderError{
				Kind: cmp.Or(kinds[e.Error], nanoagent.ErrBadReply), Model: p.Describe(),
				Code: e.Error, RetryAfter: time.Duration(e.Wait) * time.Millisecond,
			}
		case e.Finish != "":
			reply := nanoagent.Assistant(text.String(), calls...)
			reply.Model = "acme/" + p.Model // its key in Agent.Prices
			return &nanoagent.Response{Message: reply, Finish: e.Finish, Usage: e.Usage}, nil
		case e.Call != nil:
			calls = append(calls, nanoagent.NewToolCall(e.Call.ID, e.Call.Name, e.Call.Args))
		default:
			text.WriteString(e.Text)
			if onDelta != nil {
				onDelta(nanoagent.Delta{Text: e.Text})
			}
		}
	}
}

// broke reports a failed connection, unless the caller's cancel was the cause.
func (p *Provider) broke(ctx context.Context, kind, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return &nanoagent.ProviderError{Kind: kind, Model: p.Describe(), Err: err}
}
