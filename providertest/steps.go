package providertest

import (
	"cmp"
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
		call := nanoagent.NewToolCall(callID(req), tool, string(raw))
		return &nanoagent.Response{Message: nanoagent.Assistant("", call), Finish: nanoagent.FinishToolCalls}, err
	}
}

// StreamCall is [Call] with the text of the arguments streamed in exactly these pieces.
func StreamCall(tool string, pieces ...string) Step {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		for _, piece := range pieces {
			if req.OnDelta != nil && piece != "" {
				req.OnDelta(nanoagent.Delta{Call: &nanoagent.ToolCall{ID: callID(req), Name: tool}, Args: piece})
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
		}
		return Call(tool, strings.Join(pieces, ""))(ctx, req)
	}
}

func callID(req *nanoagent.Request) string { return fmt.Sprint("call_", len(req.Messages)) }

// Together makes one reply of several steps: text and a call, parallel calls,
// or deltas and then a failure.
func Together(steps ...Step) Step {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		all := &nanoagent.Response{Message: nanoagent.Assistant(""), Finish: nanoagent.FinishStop}
		streamed := map[string]bool{}
		for i, step := range steps {
			suffix := fmt.Sprint("_", i+1) // so that the ids of the steps' calls differ
			own := *req
			if req.OnDelta != nil {
				own.OnDelta = func(d nanoagent.Delta) {
					if d.Call != nil {
						streamEarlierCalls(req, all.Message, streamed)
						d.Call = &nanoagent.ToolCall{ID: d.Call.ID + suffix, Name: d.Call.Name}
						streamed[d.Call.ID] = true
					}
					req.OnDelta(d)
				}
			}
			resp, err := step(ctx, &own)
			if err != nil {
				return nil, err
			}
			for _, p := range resp.Message.Clone().Parts {
				if p.Call != nil {
					p.Call.ID += suffix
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

// streamEarlierCalls streams the calls of m that have not been, so that a later one does not overtake them.
func streamEarlierCalls(req *nanoagent.Request, m nanoagent.Message, streamed map[string]bool) {
	for _, call := range m.ToolCalls() {
		if !streamed[call.ID] {
			streamed[call.ID] = true
			req.OnDelta(nanoagent.Delta{Call: &nanoagent.ToolCall{ID: call.ID, Name: call.Name}, Args: cmp.Or(call.RawArgs, string(call.Args))})
		}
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
