package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nanoagent/nanoagent/internal/args"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	// MaxBytes bounds a schema as given.
	MaxBytes = 1 << 20
	// maxMendedBytes bounds it once each target of a reference has been copied to a definition.
	maxMendedBytes     = 3 * MaxBytes
	maxUntrustedValues = 10_000
)

// A Compiled schema is ready for the model and for validation.
type Compiled struct {
	Source   json.RawMessage // as given or reflected
	Portable json.RawMessage // mended and inlined; [Wire] makes the form that a vendor is sent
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
	c, err := compile(source, reflected)
	if err == nil && fixed {
		byType.Store(t, c)
	}
	return c, err
}

// Compile prepares a schema that was written out, in any draft or as OpenAPI writes it.
func Compile(raw []byte) (*Compiled, error) { return compile(raw, written) }

// CompileUntrusted is [Compile] for a client's schema. Validation cannot be cancelled,
// and a few nested references can make it take years, so the schema must be small
// with its references written out. Each of its constraints must be one that can be checked.
func CompileUntrusted(raw []byte) (*Compiled, error) { return compile(raw, untrusted) }

type origin int

const (
	reflected origin = iota
	written
	untrusted
)

func compile(raw []byte, from origin) (*Compiled, error) {
	if len(raw) > MaxBytes {
		return nil, fmt.Errorf("the schema has %d bytes, and the limit is %d", len(raw), MaxBytes)
	}
	source, ok := jsonx.Object(raw)
	if !ok {
		return nil, fmt.Errorf("the schema is not a JSON object: %s", text.Short(string(raw), 300))
	}
	c := &Compiled{Source: source}
	if err := c.prepare(from); err != nil {
		return nil, fmt.Errorf("invalid schema: %w", err)
	}
	return c, nil
}

func (c *Compiled) prepare(from origin) (err error) {
	if err := args.CheckDepth(c.Source); err != nil {
		return err
	}
	root := parse(c.Source)
	// Until 2019, a format was a constraint and not only a hint.
	opts := args.Options{Defaults: from == reflected, Formats: from == reflected || strings.Contains(root.get("$schema").text(), "draft-0")}
	if err := checkRootType(root); err != nil {
		return err
	}
	link(root)
	looser := mend(root)
	mended := withDefinitions(root)
	switch {
	case mended.size() > maxMendedBytes:
		return fmt.Errorf("with the parts that it refers to, it has more than %d bytes", maxMendedBytes)
	case from == untrusted && !expandsWithin(root, false, new(maxUntrustedValues)):
		return fmt.Errorf("it is recursive, or has more than %d values with its references written out", maxUntrustedValues)
	case from == untrusted && looser:
		return errors.New("it has a constraint that cannot be checked, such as a lookahead or a reference that leads nowhere")
	}
	checked := mended.encode(nil)
	if from == reflected {
		checked = c.Source // a slip in the host's own type is an error
	}

	root = withDefinitions(portable(root))
	if err := checkRootType(root); err != nil { // it may have come from a reference
		return err
	}
	root = asArguments(root)
	c.Portable = root.encode(nil)

	root = mergeAllOf(root)
	hoistProperties(root)
	opts.Aliases = map[string]string{}
	for _, p := range root.get("properties").members {
		c.properties = append(c.properties, p.name)
		if alias := aliasOf(p.name); alias != p.name {
			opts.Aliases[alias] = p.name
		}
	}
	c.Checker, err = args.Compile(checked, opts)
	return err
}

func checkRootType(root *node) error {
	t := root.get("type")
	if t == absent || t.kind == 'n' || mendType(t) && slices.Contains(typeNames(t), "object") {
		return nil
	}
	return fmt.Errorf(`the root's type must be "object", not %s`, text.Short(string(t.encode(nil)), 100))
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
