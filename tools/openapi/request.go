package openapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// requestParts collects the arguments of one call, each escaped for its place.
type requestParts struct {
	path    map[string]string
	query   []pair
	cookies []pair
	header  http.Header
}

// newRequest builds the request for a call, with nothing of the host's in it yet.
func (e *endpoint) newRequest(ctx context.Context, args json.RawMessage) (*http.Request, error) {
	values := membersOf(jsontext.Value(args))
	parts := requestParts{path: map[string]string{}, header: http.Header{}}
	for _, p := range e.parameters {
		if err := e.addValue(&parts, p, values.get(p.argument)); err != nil {
			return nil, fmt.Errorf("%q cannot be sent: %w", p.argument, err)
		}
	}
	path, err := expandPath(e.path, parts.path)
	if err != nil {
		return nil, err
	}
	var content []byte
	if value := values.get(bodyArgument); e.body != nil && value != nil && (e.body.required || !isAbsent(value)) {
		var mediaType string
		if content, mediaType, err = e.body.encode(value); err != nil {
			return nil, fmt.Errorf("%q cannot be sent: %w", bodyArgument, err)
		}
		parts.header.Set("Content-Type", mediaType)
	}
	origin := url.URL{Scheme: e.server.Scheme, Host: e.server.Host}
	address := origin.String() + strings.TrimRight(e.server.EscapedPath(), "/") + path
	req, err := http.NewRequestWithContext(ctx, e.Method, address, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery, req.Header = joinPairs(parts.query, "&"), parts.header
	if e.accept != "" {
		req.Header.Set("Accept", e.accept)
	}
	if parts.cookies != nil {
		req.Header.Set("Cookie", joinPairs(parts.cookies, "; "))
	}
	return req, nil
}

func (e *endpoint) addValue(parts *requestParts, p parameter, value jsontext.Value) (err error) {
	if p.in == inPath && (isAbsent(value) || !p.asJSON && isEmpty(value)) {
		return errors.New("it is part of the path, so it cannot be empty")
	}
	if isAbsent(value) {
		return nil
	}
	if p.asJSON {
		value = quote(string(value))
	}
	switch p.in {
	case inPath:
		parts.path[p.name], err = p.style.text(p.name, value, percentEncode)
		return err
	case inHeader:
		line, err := p.style.text(p.name, value, unescaped)
		if hasControl(line) {
			return errors.New("it is a header, so it cannot hold a line break or another control character")
		}
		parts.header.Set(p.name, line)
		return err
	}
	pairs, err := p.style.pairs(p.name, value, percentEncode)
	for _, pair := range pairs {
		// The keys of an exploded object become names of their own.
		name, _ := url.PathUnescape(pair.name)
		at := location{p.in, name}
		if at != p.location && (name == "" || e.reserved[at] || slices.ContainsFunc(e.parameters, func(other parameter) bool { return other.location == at })) {
			return fmt.Errorf("the key %q is empty, or is the name of another parameter", name)
		}
	}
	if p.in == inCookie {
		parts.cookies = append(parts.cookies, pairs...)
	} else {
		parts.query = append(parts.query, pairs...)
	}
	return err
}

// isEmpty reports whether a value has no text, nor has any of its items.
func isEmpty(value jsontext.Value) bool {
	if isContainer(value) {
		return !slices.ContainsFunc(membersOf(value), func(m member) bool { return textOf(m.value) != "" })
	}
	return textOf(value) == ""
}

// expandPath puts escaped values in a path's placeholders.
func expandPath(template string, values map[string]string) (string, error) {
	segments := strings.Split(template, "/")
	for i, segment := range segments {
		var out strings.Builder
		literals, placeholders := placeholder.Split(segment, -1), placeholder.FindAllString(segment, -1)
		for j, literal := range literals {
			decoded, _ := url.PathUnescape(literal) // the path was checked with the document
			out.WriteString((&url.URL{Path: decoded, RawPath: literal}).EscapedPath())
			if j < len(placeholders) {
				out.WriteString(values[strings.Trim(placeholders[j], "{}")])
			}
		}
		if segments[i] = out.String(); placeholders != nil && hasDotSegment(segments[i]) {
			return "", fmt.Errorf(`the value for %s cannot be "." or "..", or have either between slashes`, segment)
		}
	}
	return strings.Join(segments, "/"), nil
}

// hasDotSegment reports whether an escaped segment could lead to another path. Escaping is
// not enough: some proxies decode a path before they clean it, and some servers ignore what follows ";".
func hasDotSegment(segment string) bool {
	decoded, _ := url.PathUnescape(segment)
	for piece := range strings.FieldsFuncSeq(decoded, func(r rune) bool { return r == '/' || r == '\\' }) {
		if piece, _, _ = strings.Cut(piece, ";"); piece == "." || piece == ".." {
			return true
		}
	}
	return false
}
