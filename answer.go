package nanoagent

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"reflect"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/prompt"
	"github.com/nanoagent/nanoagent/internal/schema"
)

// RunAs is [Agent.Run] or [Session.Run] with an answer of type T, a struct tagged as for [NewTool].
// The model may use tools on the way. An answer that T's schema refuses, or for
// which T's method Validate() error (if it has one) fails, goes back to the model
// with its faults. After three such corrections the error is [ErrInvalidAnswer].
//
// A session stores the schema with the turn, so that it still holds after a pause or a crash. See [ResumeAs].
func RunAs[T any, X *Agent | *Session](ctx context.Context, x X, msgs []Message) (T, *Result, error) {
	return runAs[T](func(answer *answerType) (*Result, error) { return runTyped(ctx, x, msgs, answer, nil) })
}

// ResumeAs is [Session.Resume] for a turn that [RunAs] or [StreamAs] began.
func ResumeAs[T any](ctx context.Context, s *Session, decisions ...Decision) (T, *Result, error) {
	return runAs[T](func(answer *answerType) (*Result, error) { return s.withAnswer(answer).resume(ctx, decisions, nil) })
}

// A TypedEvent is an [Event] of [StreamAs].
type TypedEvent[T any] struct {
	Event

	// Answer is as much as has come with an [EventPartial], unchecked and perhaps to be
	// replaced. With an [EventResult] and no error, it is whole and valid.
	Answer T
}

// StreamAs is [RunAs] with events, as in [Agent.Stream].
func StreamAs[T any, X *Agent | *Session](ctx context.Context, x X, msgs []Message) iter.Seq2[TypedEvent[T], error] {
	return func(yield func(TypedEvent[T], error) bool) {
		var whole T
		events := stream(ctx, func(ctx context.Context, emit func(Event)) (res *Result, err error) {
			whole, res, err = runAs[T](func(answer *answerType) (*Result, error) { return runTyped(ctx, x, msgs, answer, emit) })
			return res, err
		})
		for e, err := range events {
			typed := TypedEvent[T]{Event: e, Answer: whole}
			if e.Kind == EventPartial {
				_ = jsonx.Unmarshal(e.Value, &typed.Answer) // a field that cannot be read yet stays zero
			}
			if !yield(typed, err) {
				return
			}
		}
	}
}

func runTyped[X *Agent | *Session](ctx context.Context, x X, msgs []Message, answer *answerType, emit func(Event)) (*Result, error) {
	if s, ok := any(x).(*Session); ok {
		return s.withAnswer(answer).run(ctx, msgs, emit)
	}
	r := newRun(any(x).(*Agent), emit)
	r.answer = answer
	return r.drive(ctx, msgs, r.runStateless)
}

func runAs[T any](run func(*answerType) (*Result, error)) (T, *Result, error) {
	var value, zero T
	compiled, err := schema.Of(reflect.TypeFor[T]())
	if err != nil {
		return zero, &Result{}, err
	}
	answer := &answerType{source: compiled.Source, schema: compiled, decode: func(object []byte) error {
		value = zero
		if err := jsonx.Unmarshal(object, &value); err != nil {
			return err
		}
		for _, v := range []any{&value, value} { // T may be a pointer
			if v, ok := v.(interface{ Validate() error }); ok {
				return v.Validate()
			}
		}
		return nil
	}}
	res, err := run(answer)
	if err != nil {
		return zero, res, err
	}
	// The answer may also have come from a tool, a guard, middleware or the log.
	if fault := answer.read(res.Text()); fault != nil {
		return zero, res, fmt.Errorf("%w: %w", ErrInvalidAnswer, fault)
	}
	res.Answer = answer.object
	return value, res, nil
}

// WithAnswerSchema returns s with turns whose answer must meet a JSON schema, as with [RunAs]
// but for a schema that is known only when the program runs. [Result.Answer] holds the object.
func (s *Session) WithAnswerSchema(jsonSchema json.RawMessage) *Session {
	return s.withAnswer(&answerType{source: bytes.Clone(jsonSchema)})
}

func (s *Session) withAnswer(answer *answerType) *Session {
	typed := *s
	typed.answer = answer
	return &typed
}

// An answerType checks the answers of one run.
type answerType struct {
	source json.RawMessage
	schema *schema.Compiled          // nil until it is needed
	decode func(object []byte) error // the host's own check, if any

	accepted string // the last text that passed
	object   json.RawMessage
}

func (t *answerType) compile() (err error) {
	if t.schema == nil {
		if t.schema, err = schema.Compile(t.source); err != nil {
			return fmt.Errorf("the answer's schema: %w", err)
		}
	}
	return nil
}

// loadAnswerType makes the run check the schema that its turn began with, whichever call has taken the turn up.
func (r *run) loadAnswerType() error {
	switch stored := r.state.AnswerSchema; {
	case stored == nil:
		r.answer = nil
		return nil
	case r.answer == nil || !bytes.Equal(r.answer.source, stored) && !jsonx.Equal(r.answer.source, stored):
		r.answer = &answerType{source: stored}
	}
	return r.answer.compile()
}

func (t *answerType) read(text string) error {
	if text != "" && text == t.accepted {
		return nil
	}
	t.accepted, t.object = "", nil
	var object json.RawMessage
	err := t.compile()
	if err == nil {
		err = t.schema.Read(text, &object)
	}
	if err == nil && t.decode != nil {
		err = t.decode(object)
	}
	if err == nil {
		t.accepted, t.object = text, object
	}
	return err
}

// objectOf returns the object that an answer holds, or nil if it does not meet the schema.
func (t *answerType) objectOf(text string) json.RawMessage {
	_ = t.read(text) // a fault leaves no object
	return t.object
}

// check accepts an answer, or returns the message that asks for a better one.
func (t *answerType) check(text string, corrections int) (correction []Message, err error) {
	switch fault := t.read(text); {
	case fault == nil:
		return nil, nil
	case corrections >= prompt.MaxCorrections:
		return nil, fmt.Errorf("%w: %w", ErrInvalidAnswer, fault)
	default:
		return []Message{User(prompt.Correction(fault))}, nil
	}
}
