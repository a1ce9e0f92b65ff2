package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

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
	folder      bool     // it is the current folder's, and may be another program's
	nanobot     bool     // it has nanobot's "agents.defaults"

	// How many keys speak for this being our file, and how many against.
	ours, foreign int

	src            []byte
	dec            *jsontext.Decoder
	offset, breaks int // of the last line asked for
}

func readConfig(path string, folder bool) (*file, error) {
	return readFile(path, func(f *file) error {
		f.folder = folder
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
		line := f.line(offset)
		f.syntax = &Error{File: path, Line: line, Err: fmt.Errorf("not valid JSON: %w%s", err, cure(f.src[f.offset:]))}
	}
	return f
}

// cure says how to mend the common faults of syntax, given the text from the fault on.
func cure(rest []byte) string {
	switch r, _ := utf8.DecodeRune(rest); r {
	case '/', '#':
		return "; comments are not allowed"
	case ',':
		return "; remove the extra comma"
	case '\\':
		return `; write each \ as \\`
	case '\'', '“', '”':
		return `; use plain " quotes`
	case '`':
		return "; remove the lines of ``` around it"
	}
	return ""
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
	if inMCPServer(path) {
		return f.mcpServer(in, path, spelled)
	}
	return f.members(spelled, func(key string, at Error) error {
		var to []string
		switch child := in.child(key); {
		case isComment(key), !f.folder && (at.Key == "inputs" || at.Key == "mcp.inputs"): // VS Code's prompts for secrets
			return f.dec.SkipValue()
		case !f.folder && otherClientsServers(at.Key):
			to = []string{"tools", "mcp_servers"}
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
	if err == nil {
		f.set(path, raw.Clone(), at)
	}
	return err
}

func (f *file) set(path []string, raw jsontext.Value, at Error) {
	f.count(path)
	if raw.Compact() != nil || notSet(raw) {
		return
	}
	field := f.schema.at(path)
	value, err := field.check(json.RawMessage(raw))
	if err == nil && !inMCPServer(path) && shellVariable.MatchString(textOf(value)) {
		err = errVariableForm
	}
	if err != nil {
		f.mistake(at, err)
		return
	}
	f.add(setting{path: path, field: field, value: value, origin: at})
}

func notSet(raw jsontext.Value) bool {
	return string(raw) == "null" || string(raw) == "{}" || raw.Kind() == '"' && textOf(raw) == ""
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

func (f *file) unknown(in *field, path []string, key string, at Error) error {
	raw, err := f.dec.ReadValue()
	if err == nil {
		f.reject(in, path, key, raw, at)
	}
	return err
}

// reject notes a key that the section lacks, as unsupported or as a mistake.
func (f *file) reject(in *field, path []string, key string, raw jsontext.Value, at Error) {
	near := in.nearest(key)
	known := nanobotOnly(path, key)
	plugin := in.name == "channels" && near == "" && raw.Kind() == '{' // nanobot's channels are open-ended
	switch {
	case known || plugin:
		if known {
			f.count(slices.Concat(path, []string{fold(key)}))
		}
		if !notSet(raw) && string(raw) != "[]" {
			f.unsupported = append(f.unsupported, text.Short(at.Key, 200))
		}
	case near != "":
		f.count(slices.Concat(path, []string{near}))
		if len(path) == 0 && ourWords.MatchString(`"`+near+`":`+string(raw)) {
			f.ours++
		}
		f.mistake(at, fmt.Errorf("unknown key; did you mean %q?", near))
	default:
		f.foreign++
		f.mistake(at, errUnknownKey)
	}
}

func (f *file) mistake(at Error, err error) {
	at.Err = err
	f.mistakes = append(f.mistakes, &at)
}
