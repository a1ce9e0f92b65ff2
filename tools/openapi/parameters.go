package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	inPath   = "path"
	inQuery  = "query"
	inHeader = "header"
	inCookie = "cookie"
)

var (
	validHeaderName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

	// This package, the HTTP client or the host's credentials fill in these headers.
	automaticHeader = regexp.MustCompile(`(?i)^(accept|accept-encoding|authorization|proxy-authorization|cookie|host|content-type|content-length|transfer-encoding)$`)

	// With these, a value could change which operation runs, or on which host.
	routingHeader = regexp.MustCompile(`(?i)^(connection|upgrade|te|trailer|forwarded|x-forwarded-.*|x-host|x-(original|rewrite)-ur[il]|x-(http-)?method(-override)?)$`)
)

// A location is a named place in a request.
type location struct{ in, name string }

func locationOf(in, name string) location {
	if in == inHeader {
		name = http.CanonicalHeaderKey(name)
	}
	return location{in, name}
}

// A parameter is an argument that is sent outside the body.
type parameter struct {
	location
	argument string // its name for the model
	style    style
	asJSON   bool // the value is one JSON text
}

type parameterDefinition struct {
	Name        scalar                     `json:"name"`
	In          string                     `json:"in"`
	Description scalar                     `json:"description"`
	Required    bool                       `json:"required"`
	Style       string                     `json:"style"`
	Explode     *bool                      `json:"explode"`
	Schema      jsontext.Value             `json:"schema"`
	Content     map[string]mediaDefinition `json:"content"`
}

func (p parameterDefinition) location() location { return locationOf(p.In, string(p.Name)) }

// parameters returns those of the path, with the operation's own replacing or following them.
func (d *document) parameters(def *operationDefinition) (list []parameterDefinition, _ error) {
	index := map[location]int{}
	for _, declared := range []jsontext.Value{def.pathItem.get("parameters"), def.fields.get("parameters")} {
		if !isAbsent(declared) && declared.Kind() != '[' {
			return nil, errors.New(`"parameters" is not a list`)
		}
		for _, m := range membersOf(declared) {
			p, err := resolveAs[parameterDefinition](d, m.value)
			if err != nil {
				return nil, fmt.Errorf("a parameter: %w", err)
			}
			if i, ok := index[p.location()]; ok {
				list[i] = p
			} else {
				index[p.location()] = len(list)
				list = append(list, p)
			}
		}
	}
	for _, match := range placeholder.FindAllString(def.Path, -1) {
		at := location{inPath, strings.Trim(match, "{}")}
		if _, ok := index[at]; !ok { // the path itself says enough
			index[at] = len(list)
			list = append(list, parameterDefinition{Name: scalar(at.name), In: inPath, Schema: jsontext.Value(`{"type":"string"}`)})
		}
	}
	return list, nil
}

// offered returns the parameters that the model may set.
func (e *endpoint) offered(declared []parameterDefinition) (offered []parameterDefinition, _ error) {
	for _, p := range declared {
		switch name := string(p.Name); {
		case e.reserved[p.location()] || p.In == inHeader && automaticHeader.MatchString(name):
		case p.In == inHeader && routingHeader.MatchString(name):
			if p.Required {
				return nil, fmt.Errorf("it requires the header %q, which a model may not set; put it in Options.Headers", name)
			}
		default:
			offered = append(offered, p)
		}
	}
	return offered, nil
}

// addParameters gives the endpoint its parameters, and returns their arguments.
func (e *endpoint) addParameters(schemas *conversion, def *operationDefinition) (arguments []argument, _ error) {
	declared, err := schemas.doc.parameters(def)
	if err != nil {
		return nil, err
	}
	if declared, err = e.offered(declared); err != nil {
		return nil, err
	}
	uses := map[string]int{}
	if e.body != nil {
		uses[bodyArgument]++
	}
	for _, p := range declared {
		uses[string(p.Name)]++
	}
	for _, p := range declared {
		param, schema, err := newParameter(p, e.path)
		if err == nil {
			schema, err = schemas.convert(schema, nil, 0)
		}
		if err != nil {
			return nil, fmt.Errorf("parameter %q: %w", p.Name, err)
		}
		if uses[param.argument] > 1 {
			for uses[param.argument] > 0 {
				param.argument = p.In + "_" + param.argument
			}
			uses[param.argument]++
		}
		e.parameters = append(e.parameters, param)
		arguments = append(arguments, argument{param.argument, withDescription(schema, string(p.Description)), p.Required || p.In == inPath})
	}
	return arguments, nil
}

// newParameter returns a parameter, and its schema as the document gives it.
func newParameter(p parameterDefinition, path string) (param parameter, schema jsontext.Value, err error) {
	param = parameter{location: p.location(), argument: string(p.Name)}
	styles := stylesIn[p.In]
	switch {
	case styles == nil:
		return param, nil, fmt.Errorf("it is in %q, and not in the path, query, header or cookie", p.In)
	case p.Name == "" || (p.In == inHeader || p.In == inCookie) && !validHeaderName.MatchString(param.name):
		return param, nil, errors.New("the name is not valid")
	case p.In == inPath && !strings.Contains(path, "{"+param.name+"}"):
		return param, nil, errors.New("the path has no place for it")
	case len(p.Content) > 1:
		return param, nil, errors.New("it has more than one media type")
	}
	if param.style, err = newStyle(p.In, p.Style, p.Explode); err != nil {
		return param, nil, err
	}
	for mediaType, media := range p.Content {
		if param.asJSON = isJSON(mediaType); !param.asJSON && baseType(mediaType) != "text/plain" {
			return param, nil, fmt.Errorf("the media type %q is not supported", mediaType)
		}
		return param, media.Schema, nil
	}
	return param, p.Schema, nil
}

// stylesIn lists the styles that each place allows, with its default first.
var stylesIn = map[string][]string{
	inPath:   {styleSimple, styleLabel, styleMatrix},
	inQuery:  {styleForm, styleSpaceDelimited, stylePipeDelimited, styleDeepObject},
	inHeader: {styleSimple},
	inCookie: {styleForm},
}

func newStyle(in, name string, explode *bool) (style, error) {
	s := style{name: cmp.Or(name, stylesIn[in][0])}
	if !slices.Contains(stylesIn[in], s.name) {
		return s, fmt.Errorf("the style %q cannot be used there", name)
	}
	if s.explode = s.name == styleForm; explode != nil {
		s.explode = *explode
	}
	return s, nil
}
