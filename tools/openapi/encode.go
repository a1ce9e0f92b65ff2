package openapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// encode returns the bytes to send, and their media type.
func (b *body) encode(value jsontext.Value) (data []byte, mediaType string, err error) {
	fallback := "application/json"
	switch b.kind {
	case jsonBody:
		data = value
	case textBody:
		data, fallback = []byte(textOf(value)), "text/plain; charset=utf-8"
	case bytesBody:
		_, data, err = decodeFile(value)
		fallback = http.DetectContentType(data)
	default:
		if value.Kind() != '{' {
			return nil, "", errors.New("it must be an object")
		}
		if b.kind == multipartBody {
			return b.encodeMultipart(value)
		}
		data, err = b.encodeForm(value)
	}
	if isSpecific(b.mediaType) {
		return data, b.mediaType, err
	}
	return data, fallback, err
}

func (b *body) encodeForm(form jsontext.Value) ([]byte, error) {
	var pairs []pair
	for _, m := range membersOf(form) {
		more, err := b.fields[m.name].pairs(m, percentEncode)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", m.name, err)
		}
		pairs = append(pairs, more...)
	}
	return []byte(joinPairs(pairs, "&")), nil
}

func (f formField) pairs(m member, escape func(string) string) (pairs []pair, _ error) {
	if f.style != nil && !isAbsent(m.value) {
		return f.style.pairs(m.name, m.value, escape)
	}
	for _, value := range f.values(m.value) {
		pairs = append(pairs, pair{escape(m.name), escape(f.text(value))})
	}
	return pairs, nil
}

// values returns what is sent under a field's name, one value at a time.
func (f formField) values(value jsontext.Value) (values []jsontext.Value) {
	items := object{{value: value}}
	if value.Kind() == '[' && (f.isFile || !isJSON(f.contentType)) {
		items = membersOf(value)
	}
	for _, item := range items {
		if !isAbsent(item.value) {
			values = append(values, item.value)
		}
	}
	return values
}

func (f formField) text(value jsontext.Value) string {
	if isJSON(f.contentType) {
		return string(value)
	}
	return textOf(value)
}

func (b *body) encodeMultipart(form jsontext.Value) (data []byte, mediaType string, _ error) {
	var buf bytes.Buffer
	w := multipart.NewWriter(&buf)
	for _, m := range membersOf(form) {
		parts, err := b.fields[m.name].parts(m)
		for _, p := range parts {
			err = cmp.Or(err, p.write(w))
		}
		if err != nil {
			return nil, "", fmt.Errorf("%q: %w", m.name, err)
		}
	}
	err := w.Close()
	return buf.Bytes(), w.FormDataContentType(), err
}

type formPart struct {
	name, filename, contentType string
	content                     []byte
}

func (f formField) parts(m member) (parts []formPart, err error) {
	if f.style != nil && !f.isFile {
		pairs, err := f.pairs(m, unescaped)
		for _, p := range pairs {
			parts = append(parts, formPart{name: p.name, content: []byte(p.value)})
		}
		return parts, err
	}
	for _, value := range f.values(m.value) {
		p := formPart{name: m.name}
		if f.isFile {
			if p.filename, p.content, err = decodeFile(value); err != nil {
				return nil, err
			}
			if p.filename == "" || p.filename == "." || p.filename == ".." || strings.ContainsAny(p.filename, `/\`) {
				return nil, errors.New("the filename must be a name with no folder")
			}
			p.contentType = http.DetectContentType(p.content)
		} else if p.content = []byte(f.text(value)); isContainer(value) {
			if f.contentType != "" && !strings.Contains(f.contentType, "json") {
				return nil, fmt.Errorf("a list or an object cannot be written as %q", f.contentType)
			}
			p.contentType = "application/json"
		}
		if isSpecific(f.contentType) {
			p.contentType = f.contentType
		}
		parts = append(parts, p)
	}
	return parts, nil
}

var quoteEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (p formPart) write(w *multipart.Writer) error {
	if hasControl(p.name + p.filename) {
		return errors.New("a name cannot hold a line break or another control character")
	}
	disposition := `form-data; name="` + quoteEscaper.Replace(p.name) + `"`
	if p.filename != "" {
		disposition = multipart.FileContentDisposition(p.name, p.filename)
	}
	header := textproto.MIMEHeader{"Content-Disposition": {disposition}}
	if p.contentType != "" {
		header.Set("Content-Type", p.contentType)
	}
	part, err := w.CreatePart(header)
	if err == nil {
		_, err = part.Write(p.content)
	}
	return err
}

// decodeFile reads a value of fileSchema or bytesSchema.
func decodeFile(value jsontext.Value) (filename string, content []byte, _ error) {
	var file struct {
		Filename string
		Text     *string
		Base64   []byte
	}
	switch err := jsonx.Unmarshal(value, &file); {
	case err != nil:
		return "", nil, errors.New(`it must be an object with "text" or valid "base64"`)
	case file.Text == nil && file.Base64 == nil, file.Text != nil && *file.Text != "" && len(file.Base64) > 0:
		return "", nil, errors.New(`give either "text" or "base64"`)
	case len(file.Base64) > 0 || file.Text == nil:
		return file.Filename, file.Base64, nil
	default:
		return file.Filename, []byte(*file.Text), nil
	}
}
