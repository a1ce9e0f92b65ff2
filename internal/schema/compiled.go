package schema

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"sync"

	"github.com/nanoagent/nanoagent/internal/args"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

// A Compiled schema is ready for the model and for validation.
type Compiled struct {
	Source   json.RawMessage // as given or reflected
	Portable json.RawMessage // as the model sees it
	*args.Checker

	properties []string
}

// byType saves work as encoding/json's cache of types does: compiling a schema
// costs many times what a run does.
var byType sync.Map

// Of reflects the schema of a struct.
func Of(t reflect.Type) (*Compiled, error) {
	if c, ok := byType.Load(t); ok {
		return c.(*Compiled), nil
	}
	source, fixed, err := reflectType(t)
	if err != nil {
		return nil, err
	}
	c, err := compile(source, true)
	if err == nil && fixed {
		byType.Store(t, c)
	}
	return c, err
}

// Compile prepares a schema that was written out.
func Compile(raw []byte) (*Compiled, error) { return compile(raw, false) }

func compile(raw []byte, reflected bool) (*Compiled, error) {
	if len(raw) > MaxBytes {
		return nil, fmt.Errorf("the schema has %d bytes, and the limit is %d", len(raw), MaxBytes)
	}
	source, ok := jsonx.Object(raw)
	if !ok {
		return nil, fmt.Errorf("the schema is not a JSON object: %s", text.Short(string(raw), 300))
	}
	c := &Compiled{Source: source}
	var err error
	if c.Checker, err = args.Compile(source, reflected); err == nil {
		c.Portable, c.properties, err = portable(source)
	}
	if err != nil {
		return nil, fmt.Errorf("invalid schema: %w", err)
	}
	return c, nil
}

// Read repairs and checks a model's text, and decodes it into v.
func (c *Compiled) Read(text string, v any) error {
	data, err := args.Repair(text)
	if err != nil {
		return err
	}
	if data, err = c.Check(data); err != nil {
		return err
	}
	return jsonx.Unmarshal(data, v)
}

// Hint shows arguments on one line, by the first that is a string.
func (c *Compiled) Hint(object []byte) string {
	var values map[string]json.RawMessage
	if json.Unmarshal(object, &values) != nil || len(values) == 0 {
		return ""
	}
	for _, name := range c.properties {
		var s string
		if json.Unmarshal(values[name], &s) == nil && s != "" {
			return strconv.Quote(text.Short(s, 80))
		}
	}
	return "…"
}
