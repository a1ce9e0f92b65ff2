package providertest

import (
	"context"
	"fmt"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// A Step is what the model does with one request. Write your own to answer
// from the request.
type Step = nanoagent.ChatFunc

// Reply answers with text, which it streams word by word.
func Reply(text string) Step { return Stream(strings.SplitAfter(text, " ")...) }

// Stream answers with exactly these deltas.
func Stream(deltas ...string) Step {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		for _, d := range deltas {
			if req.OnDelta != nil && d != "" {
				req.OnDelta(nanoagent.Delta{Text: d})
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
		}
		return &nanoagent.Response{Message: nanoagent.Assistant(strings.Join(deltas, "")), Finish: nanoagent.FinishStop}, nil
	}
}

// Think shows reasoning. Use it first in [Together]. A [Server] signs it, and
// sends empty text as redacted or encrypted reasoning.
func Think(text string) Step {
	return func(_ context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if req.OnDelta != nil && text != "" {
			req.OnDelta(nanoagent.Delta{Reasoning: text})
		}
		m := nanoagent.Message{Role: nanoagent.RoleAssistant, Parts: []nanoagent.Part{{Kind: nanoagent.PartReasoning, Text: text}}}
		return &nanoagent.Response{Message: m, Finish: nanoagent.FinishStop}, nil
	}
}

// Call asks for a tool. A string is the model's own text for the arguments,
// broken or not; any other value is encoded as JSON.
func Call[Args any](tool string, args Args) Step {
	return func(_ context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		raw, err := jsonx.Marshal(args)
		if s, ok := any(args).(string); ok {
			raw = []byte(s)
		}
		call := nanoagent.NewToolCall(fmt.Sprint("call_", len(req.Messages)), tool, string(raw))
		return &nanoagent.Response{Message: nanoagent.Assistant("", call), Finish: nanoagent.FinishToolCalls}, err
	}
}

// Together makes one reply of several steps: text and a call, parallel calls,
// or deltas and then a failure.
func Together(steps ...Step) Step {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		all := &nanoagent.Response{Message: nanoagent.Assistant(""), Finish: nanoagent.FinishStop}
		for i, step := range steps {
			resp, err := step(ctx, req)
			if err != nil {
				return nil, err
			}
			for _, p := range resp.Message.Clone().Parts {
				if p.Call != nil {
					p.Call.ID += fmt.Sprint("_", i+1)
				}
				all.Message.Parts = append(all.Message.Parts, p)
			}
			if all.Usage = all.Usage.Add(resp.Usage); resp.Finish != nanoagent.FinishStop {
				all.Finish = resp.Finish
			}
		}
		return all, nil
	}
}

// Respond returns resp as it is. Inside [Together] it sets a reply's usage or finish.
func Respond(resp nanoagent.Response) Step {
	return func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
		out := resp
		out.Message = resp.Message.Clone()
		if out.Finish == "" {
			out.Finish = nanoagent.FinishStop
		}
		return &out, nil
	}
}
