package jsonx

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Locate rewrites an error from decoding data for the person who wrote data. The result
// names the line, and quotes no value, since a value may be a secret.
func Locate(data []byte, err error) error {
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("line %d: not valid JSON: %w", lineAt(data, bad.ByteOffset), bad.Err)
	}
	bad, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	key := bad.JSONPointer.LastToken()
	switch {
	case bad.JSONPointer == "":
		err = errors.New("it must be an object in { }")
	case errors.Is(err, json.ErrUnknownName):
		err = fmt.Errorf("unknown key %.100q", key)
	case bad.GoType == reflect.TypeFor[time.Time](), bad.GoType == reflect.TypeFor[*time.Time]():
		err = fmt.Errorf(`%.100q must be a time with its offset, such as "2030-02-12T10:30:00+01:00"`, key)
	default:
		err = fmt.Errorf("%.100q has the wrong type of value", key)
	}
	return LocateAt(data, bad.JSONPointer, err)
}

// LocateAt puts before err the line of the value at pointer. If there is no such value,
// it is the line of the nearest one that would hold it.
func LocateAt(data []byte, pointer jsontext.Pointer, err error) error {
	var found jsontext.Pointer
	var offset int64
	for dec := jsontext.NewDecoder(bytes.NewReader(data)); found != pointer; {
		if _, err := dec.ReadToken(); err != nil {
			break
		}
		if at := dec.StackPointer(); len(at) > len(found) && at.Contains(pointer) {
			found, offset = at, dec.InputOffset()
		}
	}
	return fmt.Errorf("line %d: %w", lineAt(data, offset), err)
}

func lineAt(data []byte, offset int64) int {
	return 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n"))
}
