package nanoagent

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/nanoagent/nanoagent/internal/prompt"
	"github.com/nanoagent/nanoagent/internal/schema"
)

// RunAs is [Agent.Run] with an answer of type T, a struct tagged as for [NewTool].
// The model may use tools on the way. An answer that T's schema refuses, or for
// which T's method Validate() error (if it has one) fails, goes back to the model
// with its faults. After three such corrections the error is [ErrInvalidAnswer].
func RunAs[T any](ctx context.Context, a *Agent, msgs []Message) (T, *Result, error) {
	var answer, zero T
	s, err := schema.Of(reflect.TypeFor[T]())
	if err != nil {
		return zero, &Result{}, err
	}
	var accepted string // the text that answer holds
	read := func(text string) error {
		answer, accepted = zero, ""
		err := s.Read(text, &answer)
		for _, v := range []any{&answer, answer} { // T may be a pointer
			if v, ok := v.(interface{ Validate() error }); ok && err == nil {
				err = v.Validate()
				break
			}
		}
		if err == nil {
			accepted = text
		}
		return err
	}
	r := newRun(a, nil)
	r.answer = &answerType{schema: s.Portable, read: read}
	res, err := r.drive(ctx, msgs, r.unkept)
	if err != nil {
		return zero, res, err
	}
	if text := res.Text(); text == "" || text != accepted { // it came from a tool, or from middleware
		if fault := read(text); fault != nil {
			return zero, res, fmt.Errorf("%w: %w", ErrInvalidAnswer, fault)
		}
	}
	return answer, res, nil
}

type answerType struct {
	schema      json.RawMessage
	read        func(text string) error
	corrections int
}

// take accepts an answer, or returns the message that asks for a better one.
func (t *answerType) take(text string) (correction []Message, err error) {
	fault := t.read(text)
	if fault == nil {
		return nil, nil
	}
	if t.corrections++; t.corrections > prompt.MaxCorrections {
		return nil, fmt.Errorf("%w: %w", ErrInvalidAnswer, fault)
	}
	return []Message{User(prompt.Correction(fault))}, nil
}
