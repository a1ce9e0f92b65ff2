package openapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/media"
	"github.com/nanoagent/nanoagent/internal/text"
)

const maxErrorBody = 16 << 10

var (
	// A model needs these to go on: to the next page, to what it made, or after a wait.
	alwaysShownHeaders = []string{"Link", "Location", "Retry-After"}
	headHeaders        = []string{"Content-Type", "Content-Length", "Etag", "Last-Modified"}
)

// readResponses notes which media types to ask for, and which headers of a reply to show.
// A call works without either, so a response that cannot be read is passed over.
func (e *endpoint) readResponses(doc *document, responses jsontext.Value) {
	var mediaTypes []string
	e.shownHeaders = slices.Clone(alwaysShownHeaders)
	if e.Method == http.MethodHead {
		e.shownHeaders = append(e.shownHeaders, headHeaders...)
	}
	for _, m := range membersOf(responses) {
		if !strings.HasPrefix(m.name, "2") {
			continue
		}
		response, _ := doc.resolve(m.value)
		for _, content := range membersOf(response.get("content")) {
			if !slices.Contains(mediaTypes, content.name) && !hasControl(content.name) {
				mediaTypes = append(mediaTypes, content.name)
			}
		}
		for _, header := range membersOf(response.get("headers")) {
			at := locationOf(inHeader, header.name)
			if !slices.Contains(e.shownHeaders, at.name) && !e.api.apiKeys[at] && at.name != "Set-Cookie" && at.name != "Authorization" {
				e.shownHeaders = append(e.shownHeaders, at.name)
			}
		}
	}
	if slices.Contains(mediaTypes, "application/json") {
		e.accept = "application/json"
	} else if i := slices.IndexFunc(mediaTypes, isJSON); i >= 0 {
		e.accept = mediaTypes[i]
	} else {
		e.accept = strings.Join(mediaTypes, ", ")
	}
}

// result turns a reply into what the model reads.
func (x *exchange) result(resp *http.Response) ([]nanoagent.Part, error) {
	status := strings.TrimSpace(strconv.Itoa(resp.StatusCode) + " " + http.StatusText(resp.StatusCode))
	headers := x.headersToShow(resp)
	head := status
	for _, h := range headers {
		head += "\n" + h.name + ": " + textOf(h.value)
	}
	data, err := x.readBody(resp)
	if err != nil {
		return nil, fmt.Errorf("the server answered %s, but %w", status, err)
	}
	content := x.content(resp.Header.Get("Content-Type"), data)

	switch code := resp.StatusCode; {
	case code/100 == 2 || code == http.StatusNotModified:
	case code/100 == 3 && x.leadsToResult(resp):
		return []nanoagent.Part{nanoagent.Text(head + "\nThe result is at that address, which this tool does not fetch.")}, nil
	case code/100 == 3:
		return nil, errors.New("the server answered " + head + "\nThe redirect was not followed.")
	default:
		return nil, errors.New(strings.TrimSpace("the server answered " + head + "\n" + text.Clip(content.Text, maxErrorBody)))
	}
	switch {
	case len(data) == 0:
		return []nanoagent.Part{nanoagent.Text(head)}, nil
	case headers == nil && (resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusCreated):
		return []nanoagent.Part{content}, nil
	case isJSON(resp.Header.Get("Content-Type")) && jsontext.Value(content.Text).IsValid():
		// The result stays one JSON value, so that it can be queried if it is long.
		envelope := object{{"status", jsontext.Value(strconv.Itoa(resp.StatusCode))}, {"headers", headers.encode()}, {"body", jsontext.Value(content.Text)}}
		return []nanoagent.Part{nanoagent.Text(string(envelope.encode()))}, nil
	default:
		return []nanoagent.Part{nanoagent.Text(head), content}, nil
	}
}

// leadsToResult reports whether a redirect that was not followed is the operation's answer, as a link to a download is.
func (x *exchange) leadsToResult(resp *http.Response) bool {
	target, err := resp.Location()
	return err == nil && !sameOrigin(target, x.server) && (x.ReadOnly() || resp.StatusCode == http.StatusSeeOther)
}

func (x *exchange) headersToShow(resp *http.Response) (headers object) {
	for _, name := range x.shownHeaders {
		if values := resp.Header.Values(name); values != nil {
			headers = append(headers, member{name, quote(x.secrets.hide(strings.Join(values, ", ")))})
		}
	}
	return headers
}

func (x *exchange) readBody(resp *http.Response) ([]byte, error) {
	if x.Method == http.MethodHead {
		return nil, nil
	}
	advice := "Ask for less, by a filter or a smaller page"
	if !x.ReadOnly() {
		advice = "Go by that status, and do not repeat the call to see the reply"
	}
	limit := int64(x.api.opts.MaxResponseBytes)
	tooLong := fmt.Errorf("its reply is over the limit of %d bytes. %s", limit, advice)
	if resp.ContentLength > limit {
		return nil, tooLong
	}
	data, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLong
	} else if err != nil {
		return nil, &requestError{"its reply broke off: " + x.causeOf(err), err}
	}
	return data, nil
}

// content returns a body as text, as a file that models take, or else as a note of what it is.
func (x *exchange) content(contentType string, data []byte) nanoagent.Part {
	base, params, _ := mime.ParseMediaType(contentType)
	declaredText := strings.HasPrefix(base, "text/") || isJSON(base) || strings.HasSuffix(base, "xml")
	if _, ok := media.Type(data); ok && !declaredText {
		return nanoagent.File(data)
	}
	if charset, err := htmlindex.Get(params["charset"]); err == nil && declaredText {
		if decoded, err := charset.NewDecoder().Bytes(data); err == nil {
			data = decoded
		}
	}
	if declaredText || utf8.Valid(data) && !bytes.ContainsRune(data, 0) {
		return nanoagent.Text(x.secrets.hide(text.Valid(string(data))))
	}
	return nanoagent.Text(fmt.Sprintf("[%s of %d bytes, which cannot be shown]", cmp.Or(x.secrets.hide(base), "data"), len(data)))
}
