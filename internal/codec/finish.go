package codec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
)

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
	if finish == nanoagent.FinishLength || finish == nanoagent.FinishContentFilter || kind != nil && !errors.Is(kind, nanoagent.ErrBadReply) {
		r.Stop(reason)
	}
}

// Complete reports whether the model has said why it stopped.
func (r *Reply) Complete() bool { return r.stopped }

// readReason says how a reply ended, or what kind of error it is. A reason passes for a
// whole reply only if it is known exactly, while one telling word is enough to show a bad one.
func readReason(reason string) (finish nanoagent.Finish, kind error) {
	reason = strings.ToLower(reason)
	switch reason {
	case "stop", "end_turn", "stop_sequence", "completed", "complete", "eos", "eos_token", "end", "normal":
		return nanoagent.FinishStop, nil
	case "tool_calls", "tool_call", "tool_use", "function_call":
		return nanoagent.FinishToolCalls, nil
	case "incomplete", "continuation":
		return nanoagent.FinishLength, nil
	case "language", "spii", "model_armor", "escalation", "pup_limited_disabled":
		return nanoagent.FinishContentFilter, nil
	case "other":
		return "", nanoagent.ErrUnavailable
	}
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(reason, word) })
	}
	switch {
	case mentions("malformed", "unexpected_tool", "too_many_tool"):
		return "", nanoagent.ErrBadCall
	case mentions("context_window", "context_length", "model_length"): // a higher MaxTokens would not help, but a shorter prompt will
		return "", nanoagent.ErrContextFull
	case mentions("length", "max_tokens", "output_tokens", "completion_tokens", "token_limit"):
		return nanoagent.FinishLength, nil
	case mentions("filter", "refus", "sensitive", "safety", "recitation", "blocklist", "blocked", "prohibited", "guardrail", "policy", "moderation"):
		return nanoagent.FinishContentFilter, nil
	case mentions("error", "fail", "abort", "cancel", "timeout", "insufficient", "overload"):
		return "", nanoagent.ErrUnavailable
	case mentions("repetition"): // the server stopped a model that was going in circles
		return "", nanoagent.ErrCutStream
	case mentions("missing_thought_signature"):
		return "", nanoagent.ErrBadRequest
	default:
		return "", nanoagent.ErrBadReply
	}
}

// Done settles the finish reason and the calls' ids, and shows what no delta has.
func (r *Reply) Done() error {
	if r.err != nil {
		return r.err
	}
	if hasStrayArguments(r.Message.Parts) {
		return &nanoagent.ProviderError{Kind: nanoagent.ErrBadCall, Message: "arguments came without a name, and may belong to another call"}
	}
	calls := r.settleIDs()
	if r.Finish == "" || r.Finish == nanoagent.FinishStop {
		if r.Finish = nanoagent.FinishStop; calls > 0 {
			r.Finish = nanoagent.FinishToolCalls
		}
	}
	if r.Request.OnDelta != nil {
		r.Show(unshown(r.Message.Text(), &r.shownText), unshown(r.Message.Reasoning(), &r.shownReasoning))
		r.showRemainingCalls()
	}
	return nil
}

// hasStrayArguments reports whether a call has arguments and no name, beside calls that have a name.
// A proxy that splits a call in two leaves that, and the named half must not run without the other.
func hasStrayArguments(parts []nanoagent.Part) bool {
	named, stray := false, false
	for _, p := range parts {
		if p.Call != nil {
			named = named || p.Call.Name != ""
			stray = stray || p.Call.Name == "" && (len(p.Call.Args) > len("{}") || p.Call.RawArgs != "")
		}
	}
	return named && stray
}

// settleIDs gives each call an id of its own, and counts them. The loop would too,
// but whoever calls Chat without it could not pair results with calls.
func (r *Reply) settleIDs() int {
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
	return len(ids)
}

func unshown(whole string, shown *strings.Builder) string {
	if rest, ok := strings.CutPrefix(whole, shown.String()); ok {
		return rest
	}
	return ""
}
