package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/assistant/internal/place"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxFileBytes = 1 << 20
	maxSettings  = 2000
)

// An Error is a mistake in a file. It never holds a setting's value.
type Error struct {
	File string
	Line int    // 0 if unknown
	Key  string // as the file spells it; empty for a fault of syntax
	Err  error
}

func (e *Error) Error() string {
	at := e.File
	if e.Line > 0 {
		at = fmt.Sprintf("%s:%d", at, e.Line)
	}
	if e.Key != "" {
		at += ": " + text.Short(e.Key, 200)
	}
	return at + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// A file is the settings of one config.json or auth.json, and its faults.
type file struct {
	path     string
	schema   *field
	settings []setting
	byKey    map[string]setting

	syntax      error
	mistakes    []*Error
	unsupported []string // nanobot's keys
	nanobot     bool     // it has nanobot's "agents.defaults"

	// How many keys speak for this being our file, and how many against.
	ours, foreign int

	src            []byte
	dec            *jsontext.Decoder
	offset, breaks int // of the last line asked for
}

func readConfig(path string) (*file, error) {
	return readFile(path, func(f *file) error {
		err := f.section(f.schema, nil, "")
		f.forgiveNanobot()
		return err
	})
}

func readFile(path string, parse func(*file) error) (*file, error) {
	src, err := place.ReadPath(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	return parseFile(path, src, parse), nil
}

func parseFile(path, src string, parse func(*file) error) *file {
	f := &file{path: path, schema: newSchema(), byKey: map[string]setting{}, src: []byte(src)}
	if text.Blank(src) {
		return f
	}
	f.dec = jsontext.NewDecoder(bytes.NewReader(f.src), jsontext.AllowDuplicateNames(true))
	err := parse(f)
	if err == nil {
		if _, end := f.dec.ReadToken(); !errors.Is(end, io.EOF) {
			err = errors.New("more text follows the closing brace")
		}
	}
	if err != nil {
		offset := f.dec.InputOffset()
		if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			offset, err = bad.ByteOffset, bad.Err
		}
		f.syntax = &Error{File: path, Line: f.line(offset), Err: fmt.Errorf("not valid JSON: %w", err)}
	}
	return f
}

// line counts on from its last answer, since offsets only grow.
func (f *file) line(offset int64) int {
	end := max(min(int(offset), len(f.src)), f.offset)
	f.breaks += bytes.Count(f.src[f.offset:end], []byte("\n"))
	f.offset = end
	return f.breaks + 1
}

func (f *file) err() error {
	if f.syntax != nil {
		return f.syntax
	}
	var errs []error
	for _, m := range f.mistakes[:min(len(f.mistakes), 10)] {
		errs = append(errs, m)
	}
	return errors.Join(errs...)
}

var ourWords = regexp.MustCompile(`(?i)"(providers|agents?)"\s*:\s*\{[\s\S]*"(api_?key|base_?url|api_?base|defaults|memory_?window|max_?iterations)"|"OPENAI_API_KEY"`)

// ourSections are too common to stop the start, but make a broken file worth a warning.
var ourSections = regexp.MustCompile(`"(providers|agents?)"\s*:\s*\{`)

// belongsElsewhere reports whether the file looks like another program's.
func (f *file) belongsElsewhere() bool {
	if f.syntax != nil && ourWords.Match(f.src) {
		return false
	}
	return f.err() != nil && (f.ours == 0 || f.ours < f.foreign)
}

// members calls visit for each key of the object that comes next. visit reads the value.
func (f *file) members(spelled string, visit func(key string, at Error) error) error {
	if kind := f.dec.PeekKind(); kind != '{' {
		if kind != 'n' {
			f.foreign++
			f.mistake(Error{File: f.path, Line: f.line(f.dec.InputOffset()), Key: spelled}, errors.New("must be an object in { }"))
		}
		return f.dec.SkipValue()
	}
	if _, err := f.dec.ReadToken(); err != nil {
		return err
	}
	for {
		token, err := f.dec.ReadToken()
		if err != nil || token.Kind() == '}' {
			return err
		}
		key := token.String()
		at := Error{File: f.path, Line: f.line(f.dec.InputOffset()), Key: strings.TrimPrefix(spelled+"."+key, ".")}
		if err := visit(key, at); err != nil {
			return err
		}
	}
}

func (f *file) section(in *field, path []string, spelled string) error {
	f.nanobot = f.nanobot || spelled == "agents.defaults"
	return f.members(spelled, func(key string, at Error) error {
		var to []string
		switch child := in.child(key); {
		case isComment(key):
			return f.dec.SkipValue()
		case in.name == "providers":
			to = slices.Concat(path, []string{providerName(key)})
		case in.each != nil:
			to = slices.Concat(path, []string{key})
		case child != nil:
			to = slices.Concat(path, []string{child.name})
		default:
			to = movedTo(at.Key)
		}
		if to == nil {
			return f.unknown(in, path, key, at)
		}
		if child := f.schema.at(to); child.section() {
			return f.section(child, to, at.Key)
		}
		return f.leaf(to, at)
	})
}

func isComment(key string) bool {
	return key == "$schema" || strings.HasPrefix(key, "//") || strings.HasPrefix(key, "_comment")
}

func (f *file) leaf(path []string, at Error) error {
	raw, err := f.dec.ReadValue()
	if err != nil {
		return err
	}
	f.count(path)
	if raw = raw.Clone(); raw.Compact() != nil || string(raw) == "null" || string(raw) == "{}" || raw.Kind() == '"' && (setting{value: json.RawMessage(raw)}).text() == "" {
		return nil
	}
	s := setting{path: path, field: f.schema.at(path), origin: at}
	if s.value, err = s.field.check(json.RawMessage(raw)); err != nil {
		f.mistake(at, err)
		return nil
	}
	f.add(s)
	return nil
}

func (f *file) add(s setting) {
	if len(f.settings) == maxSettings {
		f.mistake(s.origin, fmt.Errorf("a file holds at most %d settings", maxSettings))
	} else if first, ok := f.byKey[s.key()]; !ok {
		f.byKey[s.key()], f.settings = s, append(f.settings, s)
	} else if !bytes.Equal(first.value, s.value) {
		f.mistake(s.origin, fmt.Errorf("contradicts %s on line %d: keep one", first.origin.Key, first.origin.Line))
	}
}

// count notes a key that we know, unless any program might have it.
func (f *file) count(path []string) {
	if len(path) > 1 && path[0] != "api" && strings.Join(path, ".") != "gateway.host" && strings.Join(path, ".") != "gateway.port" {
		f.ours++
	}
}

func (f *file) unknown(in *field, path []string, key string, at Error) error {
	raw, err := f.dec.ReadValue()
	if err != nil {
		return err
	}
	near := in.nearest(key)
	known := nanobotOnly(path, key)
	plugin := in.name == "channels" && near == "" && raw.Kind() == '{' // nanobot's channels are open-ended
	switch {
	case known || plugin:
		if known {
			f.count(slices.Concat(path, []string{fold(key)}))
		}
		if !slices.Contains([]string{"null", `""`, "[]", "{}"}, string(raw)) {
			f.unsupported = append(f.unsupported, text.Short(at.Key, 200))
		}
	case near != "":
		if f.count(slices.Concat(path, []string{near})); len(path) == 0 && ourWords.MatchString(`"`+near+`":`+string(raw)) {
			f.ours++
		}
		f.mistake(at, fmt.Errorf("unknown key; did you mean %q?", near))
	default:
		f.foreign++
		f.mistake(at, errUnknownKey)
	}
	return nil
}

func (f *file) mistake(at Error, err error) {
	at.Err = err
	f.mistakes = append(f.mistakes, &at)
}

// readAuth reads an auth.json as settings of the provider "default".
func readAuth(path string) (*file, error) { return readFile(path, (*file).auth) }

func (f *file) auth() error {
	return f.members("", func(key string, at Error) error {
		switch fold(key) {
		case "openaiapikey":
			return f.leaf([]string{"providers", defaultProvider, "api_key"}, at)
		case "openaibaseurl", "openaiapibase":
			return f.leaf([]string{"providers", defaultProvider, "base_url"}, at)
		case "model", "openaimodel":
			return f.leaf([]string{"agent", "model"}, at)
		}
		if !isComment(key) {
			f.foreign++
			f.mistake(at, errors.New("unknown key; this file takes OPENAI_API_KEY, OPENAI_BASE_URL and model"))
		}
		return f.dec.SkipValue()
	})
}
