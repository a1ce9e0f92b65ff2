// Package args takes a tool's arguments from a model's text to JSON that the schema accepts.
package args

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxFaults = 20
	resource  = "urn:tool" // a file name here would put the working folder in errors
)

// A Checker validates arguments against one schema. It is safe for concurrent use.
type Checker struct {
	schema *jsonschema.Schema
	opts   Options
}

// Options say what a [Checker] does beyond what the schema demands.
type Options struct {
	Formats  bool              // formats are checked
	Defaults bool              // defaults are filled in
	Aliases  map[string]string // the real name of each parameter that the model knows by another
}

// Compile prepares a schema.
func Compile(schema []byte, opts Options) (*Checker, error) {
	doc, err := parse(schema)
	if err != nil {
		return nil, err
	}
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{}) // no files, no network
	if opts.Formats {
		c.AssertFormat()
	}
	if err := c.AddResource(resource, doc); err != nil {
		return nil, err
	}
	compiled, err := c.Compile(resource)
	if err != nil {
		return nil, err
	}
	return &Checker{compiled, opts}, vet(compiled, opts.Defaults)
}

// Check converts what has one reading under the schema, validates, and returns
// the final arguments. Its error lists the faults in words meant for the model.
func (c *Checker) Check(raw []byte) ([]byte, error) {
	v, err := parse(raw)
	if err != nil {
		return nil, err
	}
	conv := converter{defaults: c.opts.Defaults}
	conv.restoreNames(v, c.opts.Aliases)
	v = conv.value(c.schema, v)
	if err = c.schema.Validate(v); err != nil {
		// Trying the branches of unions is costly, so only invalid arguments pay for it.
		conv.trials = new(maxTrialValues)
		if v = conv.value(c.schema, v); conv.changed {
			err = c.schema.Validate(v)
		}
	}
	if err != nil || conv.faults != nil {
		return nil, describe(err, conv.faults...)
	}
	if conv.changed {
		return jsonx.Marshal(v)
	}
	return raw, nil
}

func describe(err error, faults ...string) error {
	if root, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		faults = leaves(faults, root)
	} else if err != nil {
		return err
	}
	slices.Sort(faults) // the validator walks maps, and a result must not vary
	faults = slices.Compact(faults)
	if extra := len(faults) - maxFaults; extra > 0 {
		faults = append(faults[:maxFaults], fmt.Sprintf("and at least %d more", extra))
	}
	return errors.New(strings.Join(faults, "; "))
}

func leaves(faults []string, e *jsonschema.ValidationError) []string {
	for _, cause := range e.Causes[:min(len(e.Causes), 50*maxFaults)] {
		faults = leaves(faults, cause)
	}
	if len(e.Causes) > 0 {
		return faults
	}
	if k, ok := e.ErrorKind.(*kind.AdditionalProperties); ok {
		slices.Sort(k.Properties)
	}
	return append(faults, text.Clip(strings.TrimPrefix(e.Error(), "at '': "), 600))
}
