package tape

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const version = 1

type file struct {
	Version   int         `json:"version"`
	Exchanges []*Exchange `json:"exchanges"`
}

// A Body is stored in the most readable form that it allows.
type Body []byte

type storedBody struct {
	JSON   jsontext.Value `json:"json,omitzero"`
	Text   []string       `json:"text,omitzero"` // one piece per event
	Base64 []byte         `json:"base64,omitzero"`
}

// MarshalJSON implements [json.Marshaler].
func (b Body) MarshalJSON() ([]byte, error) {
	switch {
	case jsontext.Value(b).IsValid():
		return json.Marshal(storedBody{JSON: jsontext.Value(b)})
	case utf8.Valid(b):
		return json.Marshal(storedBody{Text: b.events()})
	}
	return json.Marshal(storedBody{Base64: b})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (b *Body) UnmarshalJSON(data []byte) error {
	var s storedBody
	if err := json.Unmarshal(data, &s, json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	if s.JSON == nil {
		*b = append(s.Base64, strings.Join(s.Text, "")...)
		return nil
	}
	err := s.JSON.Compact()
	*b = Body(s.JSON)
	return err
}

// events splits b after each blank line.
func (b Body) events() (events []string) {
	start, end := 0, 0
	for line := range bytes.Lines(b) {
		if end += len(line); end == len(b) || len(bytes.TrimRight(line, "\r\n")) == 0 {
			events, start = append(events, string(b[start:end])), end
		}
	}
	return events
}

// Load reads a recording.
func Load(path string) ([]*Exchange, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	exchanges, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return exchanges, nil
}

func decode(data []byte) ([]*Exchange, error) {
	if !utf8.Valid(data) {
		return nil, errors.New("the file is not UTF-8")
	}
	var f file
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &f)
	if f.Version != version && (err == nil || f.Version != 0) {
		return nil, fmt.Errorf("the recording has version %d, and this package reads version %d", f.Version, version)
	}
	if err != nil {
		return nil, err
	}
	for i, x := range f.Exchanges {
		if x == nil || x.Response.Status == 0 && x.Response.End == "" {
			return nil, fmt.Errorf("exchange %d has no reply", i+1)
		}
	}
	return f.Exchanges, nil
}

// Save replaces the recording at path, all or nothing.
func Save(path string, exchanges []*Exchange, secrets *Secrets) error {
	f := file{Version: version}
	for _, x := range exchanges {
		clean := &Exchange{secrets.scrubRequest(x.Request, minSecret), secrets.scrubResponse(x.Response)}
		if clean.Response.Status == 0 && clean.Response.End == "" { // the test ended first
			clean.Response.End = stalled
		}
		f.Exchanges = append(f.Exchanges, clean)
	}
	data, err := json.Marshal(f, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	temp := path + ".tmp"
	defer os.Remove(temp)
	if err := os.WriteFile(temp, append(data, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(temp, path)
}
