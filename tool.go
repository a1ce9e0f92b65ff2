package nanoagent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/schema"
)

// A Tool is something that a model can call. Most are made by [NewTool].
type Tool interface {
	// Spec describes the tool. The name, description and schema are read once,
	// at registration; the other fields before each call.
	Spec() ToolSpec

	// Call runs the tool on arguments that the schema accepts. It must be safe for
	// concurrent use and return soon after ctx ends, because the loop waits for it.
	// The text of an error goes to the model and the run goes on, unless the
	// error comes from [Abort] or [Defer].
	Call(ctx context.Context, args json.RawMessage) (Output, error)
}

// A ToolSpec describes a tool to the model, and to the loop.
type ToolSpec struct {
	Name        string          `json:"name"` // up to 64 of A-Z a-z 0-9 _ -, led by a letter or _
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"schema"` // of the arguments, an object; nil means none

	// See [FuncTool] for these. The model never sees them.
	ReadOnly      bool                                                   `json:"-"`
	Idempotent    bool                                                   `json:"-"`
	Timeout       time.Duration                                          `json:"-"`
	NeedsApproval func(args json.RawMessage) bool                        `json:"-"`
	Check         func(ctx context.Context, args json.RawMessage) error  `json:"-"`
	Describe      func(ctx context.Context, args json.RawMessage) string `json:"-"`

	// Catalog, read at registration, makes the tool a way to call the tools of that registry without offering
	// them. Its arguments must be "name" and "arguments". The loop turns each call into one of the named
	// tool, with [ToolCall.Via] set, and treats it like any other. Package tools/toolsearch uses this.
	Catalog *Registry `json:"-"`

	// Preview, read at registration, marks a tool with which the model reads long results: see [ResultOf].
	// While it is offered, the model is shown what Preview makes of such a result, in about limit bytes.
	// Write callID in double quotes, so that the loop can replace it if the call gets another id.
	// Package tools/results uses this.
	Preview func(callID, text string, limit int) string `json:"-"`
}

// An Output is what a tool gives back.
type Output struct {
	Parts []Part `json:"parts"` // text and files

	// Final ends the run, with this output as its answer. Later calls of the same
	// reply do not start.
	Final bool `json:"final,omitempty"`
}

// Text returns the output's text.
func (o Output) Text() string { return join(o.Parts, PartText, "\n\n") }

// Abort marks a tool's error as one that ends the run, which then returns it.
// The model is not shown its text.
func Abort(err error) error { return &abortError{err} }

type abortError struct{ err error }

func (e *abortError) Error() string   { return fmt.Sprint("a tool ended the run: ", e.err) }
func (e *abortError) Unwrap() []error { return []error{ErrStopped, e.err} }

// A FuncTool is a [Tool] made of a function. Set its fields before the first run.
type FuncTool[In, Out any] struct {
	ReadOnly   bool // may run beside other read-only calls, and again after a crash
	Idempotent bool // may run again after a crash or a cancel, with the same [IdempotencyKey]

	// NeedsApproval sees the final arguments. If it returns true, a session
	// pauses with [ErrPaused], and [Agent.Run] asks [Agent.Decide]. It may be asked
	// more than once about a call.
	NeedsApproval func(In) bool

	// Check refuses a call that cannot work, such as a refund of an unknown order, before anyone is
	// asked to approve it. Its error goes to the model. It is asked again just before the call runs,
	// and about an approver's edit. It must change nothing.
	Check func(ctx context.Context, in In) error

	// Describe says in a sentence what a call will do, for whoever is asked to
	// approve it: "Refund $34.50 for the Trail kettle". See [Pending.Summary].
	Describe func(ctx context.Context, in In) string

	// Timeout replaces [Limits.ToolTimeout] for this tool. Negative means none.
	Timeout time.Duration

	name, description string
	fn                func(context.Context, In) (Out, error)
	schema            func() (*schema.Compiled, error)
	subagent          *Agent // that fn runs, if [Agent.AsTool] made the tool
}

// NewTool makes a tool of fn, which may be a method of the host's own struct.
//
// In is a struct, read as encoding/json reads it. A field is required unless it
// is a pointer or has omitempty, omitzero or a default. Its jsonschema tag holds
// a description, constraints, or both:
//
//	City string `json:"city" jsonschema:"Name of the city, in English"`
//	Unit string `json:"unit" jsonschema:"enum=C,enum=F,default=C"`
//	Days int    `json:"days,omitempty" jsonschema:"How far ahead,minimum=1,maximum=14"`
//
// A type or tag that cannot work is refused at registration.
//
// If Out is a string, a [Part], a []Part or an [Output], the model gets it as it
// is; anything else it gets as JSON.
func NewTool[In, Out any](name, description string, fn func(context.Context, In) (Out, error)) *FuncTool[In, Out] {
	return &FuncTool[In, Out]{name: name, description: description, fn: fn,
		schema: sync.OnceValues(func() (*schema.Compiled, error) { return schema.Of(reflect.TypeFor[In]()) })}
}

// NewRawTool is [NewTool] with a JSON schema given instead of reflected.
// In may be [json.RawMessage]. The schema may be of any draft. A constraint that cannot
// be checked, such as a pattern with a lookahead, is shown to the model and not enforced.
func NewRawTool[In, Out any](name, description string, jsonSchema json.RawMessage, fn func(context.Context, In) (Out, error)) *FuncTool[In, Out] {
	return &FuncTool[In, Out]{name: name, description: description, fn: fn,
		schema: sync.OnceValues(func() (*schema.Compiled, error) { return schema.Compile(jsonSchema) })}
}

// Spec implements [Tool].
func (t *FuncTool[In, Out]) Spec() ToolSpec {
	spec := ToolSpec{Name: t.name, Description: t.description, ReadOnly: t.ReadOnly, Idempotent: t.Idempotent, Timeout: t.Timeout}
	if s, err := t.compiled(); err == nil {
		spec.Schema = s.Source
	} else { // not a schema, so registration fails even if the tool is wrapped
		spec.Schema = jsonx.AppendString(nil, err.Error())
	}
	if needs := t.NeedsApproval; needs != nil {
		spec.NeedsApproval = func(args json.RawMessage) bool {
			var in In
			return jsonx.Unmarshal(args, &in) == nil && needs(in) // Call refuses what does not decode
		}
	}
	if check := t.Check; check != nil {
		spec.Check = func(ctx context.Context, args json.RawMessage) error {
			var in In
			if err := jsonx.Unmarshal(args, &in); err != nil {
				return err
			}
			return check(ctx, in)
		}
	}
	if describe := t.Describe; describe != nil {
		spec.Describe = func(ctx context.Context, args json.RawMessage) string {
			var in In
			if jsonx.Unmarshal(args, &in) != nil {
				return ""
			}
			return describe(ctx, in)
		}
	}
	return spec
}

func (t *FuncTool[In, Out]) compiled() (*schema.Compiled, error) {
	if t.fn == nil {
		return nil, errors.New("it has no function; make it with NewTool")
	}
	return t.schema()
}

// Call implements [Tool]. It does not validate: [Registry.Call] does.
func (t *FuncTool[In, Out]) Call(ctx context.Context, args json.RawMessage) (Output, error) {
	var in In
	if err := jsonx.Unmarshal(args, &in); err != nil {
		return Output{}, &argumentError{t.name, err}
	}
	out, err := t.fn(ctx, in)
	if err != nil {
		return Output{}, err
	}
	switch out := any(out).(type) {
	case string:
		return Output{Parts: []Part{Text(out)}}, nil
	case Part:
		return Output{Parts: []Part{out}}, nil
	case []Part:
		return Output{Parts: out}, nil
	case Output:
		return out, nil
	}
	data, err := jsonx.Marshal(out)
	if err != nil {
		return Output{}, fmt.Errorf("the tool ran, but its result cannot be shown: %w", err)
	}
	return Output{Parts: []Part{Text(string(data))}}, nil
}

// An argumentError tells a model what is wrong with a call's arguments.
type argumentError struct {
	tool  string
	cause error
}

func (e *argumentError) Unwrap() error { return e.cause }

func (e *argumentError) Error() string {
	return fmt.Sprintf("invalid arguments for %s: %v. The tool did not run; correct them and call it again", e.tool, e.cause)
}
