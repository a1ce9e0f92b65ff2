package nanoagent

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
)

// An LLMProvider connects the loop to a model. providertest checks this contract.
//
// A provider may also have the method Describe() [ModelInfo], for logs, traces and budgets.
type LLMProvider interface {
	// Chat makes one attempt. Retries belong to the loop, so every provider gets them.
	//
	// It is safe for concurrent use, does not change req, and returns promptly
	// once ctx ends, with an error that wraps ctx.Err().
	//
	// A refusal or a reply stopped by the token limit is a Response; the loop
	// makes the error. So are broken arguments: see [NewToolCall]. A reply
	// that broke off is an error. The loop retries an error that wraps
	// [ErrUnavailable], [ErrRateLimit], [ErrCutStream] or [ErrBadCall], or a
	// network error; see [ProviderError]. A Response may come beside an error,
	// to report what the failed attempt used, and of which model.
	//
	// It sets the reply's [Message.Model] to "vendor/model", the key of [Agent.Prices].
	Chat(ctx context.Context, req *Request) (*Response, error)
}

// A ChatFunc is an [LLMProvider] made of one function.
type ChatFunc func(ctx context.Context, req *Request) (*Response, error)

// Chat calls f.
func (f ChatFunc) Chat(ctx context.Context, req *Request) (*Response, error) { return f(ctx, req) }

// ModelInfo says where a provider's requests go. It holds no secret.
type ModelInfo struct {
	Vendor, Model, BaseURL string

	// ContextTokens is the size of the model's window, or 0 if the provider does not
	// know it. If it is below [Limits.ContextTokens], sessions keep to it instead.
	ContextTokens int `json:",omitempty"`
}

func (m ModelInfo) name() string {
	if m.Model == "" {
		return ""
	}
	return m.Vendor + "/" + m.Model
}

// A Request is one model call.
type Request struct {
	Instructions string
	Messages     []Message
	Tools        []ToolSpec
	Settings     Settings

	// AnswerSchema is the JSON schema that the final answer must meet. The
	// Instructions already say so; a provider adds its vendor's schema mode if it can.
	AnswerSchema json.RawMessage `json:",omitempty"`

	// Consolidation is set if the request asks for a session's summary, and not for a step of a turn.
	Consolidation bool `json:",omitempty"`

	// Model is what the provider's Describe method said, for middleware.
	Model ModelInfo `json:",omitzero"`

	// OnDelta is nil if the caller wants no deltas. Otherwise the provider calls
	// it from Chat's own goroutine, with pieces that add up to the reply.
	OnDelta func(Delta) `json:"-"`

	// Cache, if not nil, lasts for the run. A provider may keep what it has encoded
	// there, under a key of its own, and must compare before reuse: the history
	// can change between calls.
	Cache *sync.Map `json:"-"`
}

// Clone returns a copy whose messages and list of tools can be edited.
func (r *Request) Clone() *Request {
	c := *r
	c.Tools = slices.Clone(r.Tools)
	c.Messages = slices.Clone(r.Messages)
	for i, m := range c.Messages {
		c.Messages[i] = m.Clone()
	}
	return &c
}

// Settings steer the model. The zero value leaves everything to the vendor.
type Settings struct {
	Temperature *float64 // nil leaves it to the vendor; 0 is sent
	MaxTokens   int      // of one reply, reasoning included

	// ReasoningEffort is "none", "minimal", "low", "medium", "high", "xhigh" or "max". A model
	// that lacks the level is sent its nearest. Any other word is sent as it is.
	ReasoningEffort string

	// ToolChoice is "auto", "none", "required" or the name of a tool. The last
	// two hold for a turn's first model call only, or the turn could never end.
	// [Agent.Prepare] can set them for any step.
	ToolChoice string
}

// A Delta is a piece of a reply on its way.
type Delta struct {
	Text, Reasoning string

	// Args is the next piece of the arguments of Call, which has only its ID and Name. These
	// are a preview: a provider may send none, and only the Response says what was called.
	Call *ToolCall
	Args string
}

// A Response is a model's whole reply.
type Response struct {
	Message Message
	Finish  Finish
	Usage   Usage
	Priced  bool // Usage.Cost is the vendor's own figure, even if 0
}

// A Finish says why a reply ended.
type Finish string

// The reasons for a reply's end.
const (
	FinishStop          Finish = "stop"
	FinishToolCalls     Finish = "tool_calls"
	FinishLength        Finish = "length"
	FinishContentFilter Finish = "content_filter" // a refusal too
)
