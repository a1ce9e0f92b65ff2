package openapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

const (
	maxDocumentBytes = 128 << 20
	maxRefChain      = 32
)

var (
	supportedVersion = regexp.MustCompile(`^3\.[01]($|\.)`)
	methods          = []string{"get", "head", "post", "put", "patch", "delete", "options", "trace"}
	pathItemFields   = []string{"summary", "description", "servers", "parameters"}
)

// A document is read only as far as it is needed: most of a large one describes replies.
type document struct {
	root    indexedValue
	servers []serverDefinition
}

// An indexedValue is split into its members when a reference first leads through it.
type indexedValue struct {
	value   jsontext.Value
	members map[string]*indexedValue
}

func (v *indexedValue) member(name string) *indexedValue {
	if v.members == nil {
		v.members = map[string]*indexedValue{}
		for i, m := range membersOf(v.value) {
			if v.value.Kind() == '[' {
				m.name = strconv.Itoa(i)
			}
			v.members[m.name] = &indexedValue{value: m.value}
		}
	}
	return v.members[name]
}

func parseDocument(data []byte) (*document, error) {
	data, err := toJSON(data)
	if err != nil {
		return nil, err
	}
	doc := &document{root: indexedValue{value: data}}
	version := textOf(cmp.Or(doc.root.member("openapi"), doc.root.member("swagger"), new(indexedValue)).value)
	switch {
	case version == "":
		return nil, errors.New(`this is not an OpenAPI document: it has no "openapi" field`)
	case !supportedVersion.MatchString(version):
		return nil, fmt.Errorf("the document has version %.20q; convert it to OpenAPI 3.0 or 3.1", version)
	case len(membersOf(doc.at("/paths"))) == 0 || doc.at("/paths").Kind() != '{':
		return nil, errors.New(`the document has no "paths"`)
	}
	if servers := doc.at("/servers"); servers != nil {
		if err := decode(servers, &doc.servers); err != nil {
			return nil, fmt.Errorf("servers: %w", err)
		}
	}
	return doc, nil
}

// toJSON returns a copy of a JSON or YAML document as compact, valid JSON.
func toJSON(data []byte) ([]byte, error) {
	if len(data) > maxDocumentBytes {
		return nil, fmt.Errorf("the document has %d bytes, and the limit is %d", len(data), maxDocumentBytes)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	switch trimmed := bytes.TrimSpace(data); {
	case err != nil:
		return nil, err
	case len(trimmed) == 0:
		return nil, errors.New("the document is empty")
	case trimmed[0] != '{':
		return yamlToJSON(data)
	}
	value := jsontext.Value(data)
	if err := value.Format(); err != nil {
		return nil, jsonx.Locate(data, err)
	}
	return value, nil
}

// at returns the value at a JSON pointer, or nil.
func (d *document) at(pointer jsontext.Pointer) jsontext.Value {
	at := &d.root
	for token := range pointer.Tokens() {
		if at = at.member(token); at == nil {
			return nil
		}
	}
	return at.value
}

// lookUp returns what a reference points to.
func (d *document) lookUp(ref string) (jsontext.Value, error) {
	fragment, local := strings.CutPrefix(ref, "#")
	if !local {
		return nil, fmt.Errorf("the reference %.200q is to another document, which is never fetched; bundle the documents into one", ref)
	}
	if unescaped, err := url.PathUnescape(fragment); err == nil && strings.HasPrefix(unescaped, "/") {
		if value := d.at(jsontext.Pointer(unescaped)); value != nil {
			return value, nil
		}
	}
	return nil, fmt.Errorf("the reference %.200q leads nowhere", ref)
}

// resolve returns an object with its reference followed. Its own members replace the target's.
func (d *document) resolve(value jsontext.Value) (object, error) {
	var resolved object
	for range maxRefChain {
		if value.Kind() != '{' {
			return nil, fmt.Errorf("%.40q is not an object", string(value))
		}
		members, earlier := membersOf(value), resolved
		for _, m := range members {
			if m.name != "$ref" && earlier.get(m.name) == nil {
				resolved = append(resolved, m)
			}
		}
		ref := members.get("$ref")
		if ref == nil {
			return resolved, nil
		}
		var err error
		if value, err = d.lookUp(textOf(ref)); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("its references lead in a circle")
}

// resolveAs decodes an object that may be a reference.
func resolveAs[T any](d *document, value jsontext.Value) (result T, err error) {
	resolved, err := d.resolve(value)
	if err == nil {
		err = decode(resolved.encode(), &result)
	}
	return result, err
}

// An operationDefinition is an operation as the document gives it.
type operationDefinition struct {
	Operation
	fields   object
	pathItem object
}

// operations lists the operations in order, with an error for each that cannot even be named.
func (d *document) operations() (definitions []*operationDefinition, skipped []error) {
	for _, path := range membersOf(d.at("/paths")) {
		if strings.HasPrefix(path.name, "x-") {
			continue
		}
		item, err := d.resolve(path.value)
		if err != nil {
			skipped = append(skipped, fmt.Errorf("openapi: skipped %q: %w", path.name, err))
		}
		for _, m := range item {
			switch {
			case strings.HasPrefix(m.name, "x-") || slices.Contains(pathItemFields, m.name):
			case !slices.Contains(methods, m.name) || m.value.Kind() != '{':
				skipped = append(skipped, fmt.Errorf("openapi: skipped %q of %q: it is not an object under a method in lower case", m.name, path.name))
			default:
				def := &operationDefinition{fields: membersOf(m.value), pathItem: item}
				def.Operation = Operation{ID: textOf(def.fields.get("operationId")), Method: strings.ToUpper(m.name), Path: path.name}
				for _, tag := range membersOf(def.fields.get("tags")) {
					def.Tags = append(def.Tags, textOf(tag.value))
				}
				definitions = append(definitions, def)
			}
		}
	}
	return definitions, skipped
}

// apiKeys returns the headers, cookies and query parameters that hold credentials.
func (d *document) apiKeys() (map[location]bool, error) {
	keys := map[location]bool{}
	for _, m := range membersOf(d.at("/components/securitySchemes")) {
		scheme, err := d.resolve(m.value)
		if err != nil {
			return nil, fmt.Errorf("security scheme %q: %w", m.name, err)
		}
		if textOf(scheme.get("type")) == "apiKey" {
			keys[locationOf(textOf(scheme.get("in")), textOf(scheme.get("name")))] = true
		}
	}
	return keys, nil
}
