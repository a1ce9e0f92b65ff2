package nanoagent

import (
	"context"
	"fmt"
	"reflect"

	"github.com/nanoagent/nanoagent/internal/args"
	"github.com/nanoagent/nanoagent/internal/jsonx"
)

const maxCorrections = 3

// RunAs is [Agent.Run] with an answer of type T, a struct tagged as for [NewTool].
// The model may use tools on the way. An answer that T's schema refuses, or for
// which T's method Validate() error (if it has one) fails, goes back to the model
// with its faults. After three such corrections the error is [ErrInvalidAnswer].
func RunAs[T any](ctx context.Context, a *Agent, msgs []Message) (T, *Result, error) {
	var answer, zero T
	schema, err := reflectSchema(reflect.TypeFor[T]())
	if err != nil {
		return zero, &Result{}, err
	}
	r := newRun(a, nil)
	r.answer = &answerType{schema: schema, decode: func(data []byte) error {
		answer = zero
		if err := jsonx.Unmarshal(data, &answer); err != nil {
			return err
		}
		for _, v := range []any{&answer, answer} { // T may be a pointer
			if v, ok := v.(interface{ Validate() error }); ok {
				return v.Validate()
			}
		}
		return nil
	}}
	res, err := r.drive(ctx, msgs, r.unkept)
	if err != nil {
		return zero, res, err
	}
	if text := res.Text(); text == "" || text != r.answer.decoded { // it came from a tool, or from middleware
		if fault := r.answer.read(text); fault != nil {
			return zero, res, fmt.Errorf("%w: %w", ErrInvalidAnswer, fault)
		}
	}
	return answer, res, nil
}

type answerType struct {
	schema      *toolSchema
	decode      func([]byte) error
	decoded     string // the text that decode last saw, if it passed
	corrections int
}

func (t *answerType) instructions() string {
	return "Give your final answer as one JSON object, with no other text, that meets this schema:\n" + string(t.schema.portable)
}

func (t *answerType) read(text string) error {
	data, err := args.Repair(text)
	if err == nil {
		data, err = t.schema.checker.Check(data)
	}
	if err == nil {
		err = t.decode(data)
	}
	if t.decoded = ""; err == nil {
		t.decoded = text
	}
	return err
}

// take accepts an answer, or returns the message that asks for a better one.
func (t *answerType) take(text string) (correction []Message, err error) {
	fault := t.read(text)
	if fault == nil {
		return nil, nil
	}
	if t.corrections++; t.corrections > maxCorrections {
		return nil, fmt.Errorf("%w: %w", ErrInvalidAnswer, fault)
	}
	return []Message{User(fmt.Sprintf("That answer is not valid: %v. Reply with only the corrected JSON object.", fault))}, nil
}
