package openapi

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	bodyArgument = "body"

	contentProperties = `"text":{"type":"string","description":"The content, if it is text"},` +
		`"base64":{"type":"string","description":"The content in base64, if it is not text"}`
	bytesSchema = `{"type":"object","properties":{` + contentProperties + `},"additionalProperties":false}`
	fileSchema  = `{"type":"object","properties":{"filename":{"type":"string"},` + contentProperties + `},"required":["filename"],"additionalProperties":false}`
)

// A bodyKind is a way to write a body. Of those that an operation takes, the first here is used.
type bodyKind int

const (
	jsonBody bodyKind = iota
	formBody
	multipartBody
	textBody
	bytesBody
	unsupportedBody
)

// A body says how an operation's body argument is sent.
type body struct {
	kind      bodyKind
	mediaType string
	required  bool
	fields    map[string]formField
}

// A formField is a property of a form or multipart body.
type formField struct {
	style       *style // nil sends a list as repeated fields, and an object as JSON
	contentType string
	isFile      bool
}

type mediaDefinition struct {
	Schema   jsontext.Value `json:"schema"`
	Encoding map[string]struct {
		ContentType string `json:"contentType"`
		Style       string `json:"style"`
		Explode     *bool  `json:"explode"`
		Headers     map[string]struct {
			Required bool `json:"required"`
		} `json:"headers"`
	} `json:"encoding"`
}

func baseType(mediaType string) string {
	base, _, _ := strings.Cut(mediaType, ";")
	return strings.ToLower(strings.TrimSpace(base))
}

func isJSON(mediaType string) bool {
	base := baseType(mediaType)
	return strings.HasSuffix(base, "/json") || strings.HasSuffix(base, "+json")
}

// isSpecific reports whether a document's media type is one type, and not a range or a list.
func isSpecific(mediaType string) bool {
	return mediaType != "" && !strings.ContainsAny(mediaType, "*,") && !hasControl(mediaType)
}

// newBody chooses among an operation's media types, and returns the body's argument too.
func newBody(schemas *conversion, value jsontext.Value) (*body, argument, error) {
	def, err := resolveAs[struct {
		Description scalar         `json:"description"`
		Required    bool           `json:"required"`
		Content     jsontext.Value `json:"content"`
	}](schemas.doc, value)
	if err != nil {
		return nil, argument{}, err
	}
	b := &body{kind: unsupportedBody, required: def.Required}
	var chosen mediaDefinition
	var mediaTypes []string
	for _, m := range membersOf(def.Content) {
		var media mediaDefinition
		if err := decode(m.value, &media); err != nil {
			return nil, argument{}, err
		}
		// Plain JSON comes before its dialects, such as JSON Patch, which may be listed with the same schema.
		if kind := schemas.kindOf(m.name, media.Schema); kind < b.kind || kind == jsonBody && m.name == "application/json" {
			b.kind, b.mediaType, chosen = kind, m.name, media
		}
		mediaTypes = append(mediaTypes, m.name)
	}
	var schema jsontext.Value
	switch b.kind {
	case jsonBody:
		schema, err = schemas.convert(chosen.Schema, nil, 0)
	case formBody, multipartBody:
		schema, err = b.addFields(schemas, chosen)
	case textBody:
		if isAbsent(chosen.Schema) {
			chosen.Schema = jsontext.Value(`{"type":"string"}`)
		}
		schema, err = schemas.convert(chosen.Schema, nil, 0)
	case bytesBody:
		schema = jsontext.Value(bytesSchema)
	default:
		err = fmt.Errorf("it cannot be written as any of %q", mediaTypes)
	}
	return b, argument{bodyArgument, withDescription(schema, string(def.Description)), def.Required}, err
}

func (c *schemaConverter) kindOf(mediaType string, schema jsontext.Value) bodyKind {
	base, typ := baseType(mediaType), textOf(c.keyword(schema, "type"))
	isString := strings.Contains(typ, "string")
	switch {
	case isJSON(base), base == "*/*" && !c.isUntyped(schema) && !c.isBinary(schema):
		return jsonBody
	case base == "application/x-www-form-urlencoded" && !isString:
		return formBody
	case base == "multipart/form-data" && !isString:
		return multipartBody
	case strings.HasPrefix(base, "multipart/"):
		return unsupportedBody
	case isAbsent(schema) && strings.HasPrefix(base, "text/"):
		return textBody
	case c.isBinary(schema) || c.isUntyped(schema):
		return bytesBody
	case isString, base == "text/plain" && slices.Contains([]string{"integer", "number", "boolean"}, typ):
		return textBody
	default:
		return unsupportedBody
	}
}

// isBinary reports whether a schema stands for raw bytes. OpenAPI 3.0 says so with a
// format, and 3.1 with a media type that has no encoding.
func (c *schemaConverter) isBinary(schema jsontext.Value) bool {
	mediaType := textOf(c.keyword(schema, "contentMediaType"))
	return textOf(c.keyword(schema, "format")) == "binary" ||
		mediaType != "" && !isJSON(mediaType) && c.keyword(schema, "contentEncoding") == nil
}

// isUntyped reports whether a schema says nothing of its value. Outside JSON, that means raw bytes too.
func (c *schemaConverter) isUntyped(schema jsontext.Value) bool {
	return !slices.ContainsFunc([]string{"type", "properties", "additionalProperties", "items", "enum", "const", "anyOf", "oneOf"},
		func(name string) bool { return c.keyword(schema, name) != nil })
}

// addFields reads how each field of a form is sent, and returns the form's schema.
func (b *body) addFields(schemas *conversion, media mediaDefinition) (jsontext.Value, error) {
	b.fields = map[string]formField{}
	for name, encoding := range media.Encoding {
		field := formField{contentType: encoding.ContentType}
		if encoding.Style != "" || encoding.Explode != nil {
			style, err := newStyle(inQuery, encoding.Style, encoding.Explode)
			if err != nil {
				return nil, fmt.Errorf("field %q: %w", name, err)
			}
			field.style = &style
		}
		for header, def := range encoding.Headers {
			if def.Required && b.kind == multipartBody && !strings.EqualFold(header, "Content-Type") {
				return nil, fmt.Errorf("field %q requires a header of its own, which is not supported", name)
			}
		}
		b.fields[name] = field
	}
	files := replacements{}
	if b.kind == multipartBody {
		files = b.findFiles(schemas.schemaConverter, media.Schema)
	}
	return schemas.convert(media.Schema, files, 0)
}

// findFiles marks the fields that hold files, and returns the schemas by which a model gives them.
func (b *body) findFiles(schemas *schemaConverter, form jsontext.Value) replacements {
	declarations := map[string][]jsontext.Value{}
	for _, part := range schemas.parts(form, "allOf", "anyOf", "oneOf") {
		for _, property := range membersOf(part.get("properties")) {
			declarations[property.name] = append(declarations[property.name], property.value)
		}
	}
	files := replacements{}
	for name, declared := range declarations {
		property := object{{"allOf", encodeArray(declared)}}.encode()
		if schema := schemas.fileSchemaFor(property); schema != "" {
			files[name] = string(withDescription(jsontext.Value(schema), textOf(schemas.keyword(property, "description"))))
			field := b.fields[name]
			field.isFile = true
			b.fields[name] = field
		}
	}
	return files
}

// fileSchemaFor returns "" unless the property may be a file or a list of them.
func (c *schemaConverter) fileSchemaFor(property jsontext.Value) string {
	if c.isUntyped(property) {
		return fileSchema
	}
	for _, part := range c.parts(property, "allOf", "anyOf", "oneOf") {
		if c.isBinary(part.encode()) {
			return fileSchema
		}
		if items := part.get("items"); items != nil && (c.isBinary(items) || c.isUntyped(items)) {
			return `{"type":"array","items":` + fileSchema + `}`
		}
	}
	return ""
}
