package ownprovider

import (
	"github.com/nanoagent/nanoagent"
)

// A request is the body of POST /talk.
type request struct {
	Model       string               `json:"model"`
	System      string               `json:"system,omitempty"`
	Turns       []turn               `json:"turns"`
	Tools       []nanoagent.ToolSpec `json:"tools,omitempty"`
	ToolChoice  string               `json:"tool_choice,omitempty"`
	Temperature *float64             `json:"temperature,omitempty"`
	MaxTokens   int                  `json:"max_tokens,omitempty"`
}

type turn struct {
	Role   nanoagent.Role `json:"role"`
	Text   string         `json:"text,omitempty"`
	Calls  []call         `json:"calls,omitempty"`
	CallID string         `json:"call_id,omitempty"`
	Failed bool           `json:"failed,omitempty"`
}

type call struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Args string `json:"args"` // the model's own text, which may be broken
}

// The reply is a JSON event to a line. The last has Finish or Error.
type event struct {
	Text   string           `json:"text,omitempty"`
	Call   *call            `json:"call,omitempty"`
	Finish nanoagent.Finish `json:"finish,omitempty"`
	Usage  nanoagent.Usage  `json:"usage,omitzero"`
	Error  string           `json:"error,omitempty"`
	Wait   int              `json:"wait_ms,omitempty"`
}

// kinds maps the vendor's error codes. The kind decides whether the loop
// retries, summarises the history or gives up.
var kinds = map[string]error{
	"busy":      nanoagent.ErrUnavailable,
	"slow_down": nanoagent.ErrRateLimit,
	"bad_key":   nanoagent.ErrAuth,
	"no_credit": nanoagent.ErrQuota,
	"no_model":  nanoagent.ErrUnknownModel,
	"too_long":  nanoagent.ErrContextFull,
	"invalid":   nanoagent.ErrBadRequest,
	"garbled":   nanoagent.ErrBadReply,
}
