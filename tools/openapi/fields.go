package openapi

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A field is one header, cookie or query value of a request.
type field struct {
	location
	value string
}

func fieldsOf(req *http.Request) (fields []field) {
	for name, values := range req.Header {
		for _, value := range values {
			if name != "Cookie" {
				fields = append(fields, field{locationOf(inHeader, name), value})
				continue
			}
			for cookie := range strings.SplitSeq(value, ";") {
				fields = append(fields, parseField(inCookie, cookie))
			}
		}
	}
	for piece := range strings.SplitSeq(req.URL.RawQuery, "&") {
		if piece != "" {
			fields = append(fields, parseField(inQuery, piece))
		}
	}
	return fields
}

// parseField reads name=value from a query or a Cookie header.
func parseField(in, piece string) field {
	name, value, _ := strings.Cut(strings.TrimSpace(piece), "=")
	if in == inQuery {
		name, _ = url.QueryUnescape(name)
		value, _ = url.QueryUnescape(value)
	}
	return field{location{in, name}, value}
}

// added returns the fields of after that are not in before.
func added(before, after []field) []field {
	known := make(map[field]bool, len(before))
	for _, f := range before {
		known[f] = true
	}
	return slices.DeleteFunc(after, func(f field) bool { return known[f] })
}

// removeFields leaves the rest of the request as it is written.
func removeFields(req *http.Request, unwanted map[field]bool) {
	filter := func(in, list, separator string) string {
		pieces := slices.DeleteFunc(strings.Split(list, separator), func(piece string) bool { return unwanted[parseField(in, piece)] })
		return strings.TrimSpace(strings.Join(pieces, separator))
	}
	req.URL.RawQuery = filter(inQuery, req.URL.RawQuery, "&")
	for name, values := range req.Header {
		if name == "Cookie" {
			req.Header.Set(name, filter(inCookie, strings.Join(values, "; "), ";"))
		} else {
			req.Header[name] = slices.DeleteFunc(values, func(value string) bool { return unwanted[field{locationOf(inHeader, name), value}] })
		}
	}
}
