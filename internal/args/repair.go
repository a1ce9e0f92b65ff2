package args

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/kaptinlin/jsonrepair"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

// maxSkeleton bounds what jsonrepair sees, since its time is quadratic.
// Strings and numbers count a few bytes each, however long they are.
const maxSkeleton = 16 << 10

var (
	errCut       = errors.New("the JSON is cut off before its end")
	errNotObject = errors.New("the text is not one JSON object")
	errAmbiguous = errors.New("the JSON is malformed and has more than one reading")

	bareName = regexp.MustCompile(`^[\pL_$][\pL\pN_$-]*$`)
	literals = map[string]string{"true": "true", "false": "false", "null": "null", "True": "true", "False": "false", "None": "null"}
)

// Repair turns a model's attempt at a JSON object into one, or says why not.
//
// Left alone, jsonrepair completes cut input and rewrites strings. So it gets
// only the punctuation: each value is swapped for a numbered token, and the
// repair stands only if exactly those tokens come back, in order.
func Repair(src string) ([]byte, error) {
	src = unfence(src)
	if strings.HasPrefix(src, `"`) { // encoded twice
		if inner, err := jsontext.AppendUnquote(nil, src); err == nil {
			src = unfence(string(inner))
		}
	}
	if !strings.HasPrefix(src, "{") {
		return nil, errNotObject
	}
	if out, ok := jsonx.Object([]byte(src)); ok {
		return out, nil
	}
	var m masker
	if err := m.scan(src); err != nil {
		return nil, err
	}
	fixed, err := jsonrepair.Repair(string(m.skeleton))
	if err != nil {
		return nil, errAmbiguous
	}
	return m.unmask(fixed)
}

func unfence(s string) string {
	s = strings.TrimSpace(s)
	if body, ok := strings.CutPrefix(s, "```"); ok {
		body = strings.TrimLeftFunc(body, unicode.IsLetter) // the language
		return strings.TrimSpace(strings.TrimSuffix(body, "```"))
	}
	return s
}

type masker struct {
	skeleton []byte
	values   []string // as JSON
	closers  []byte   // of the open brackets
}

func (m *masker) scan(s string) error {
	for {
		if s = strings.TrimSpace(s); s == "" {
			return errCut
		}
		n, err := m.token(s)
		switch {
		case err != nil:
			return err
		case len(m.skeleton) > maxSkeleton || len(m.closers) > MaxDepth:
			return errors.New("the JSON is malformed and too large to repair")
		}
		if s = s[n:]; len(m.closers) == 0 {
			if strings.Trim(s, " \t\r\n,;}") != "" {
				return errNotObject
			}
			return nil
		}
	}
}

// token consumes the token that starts s and returns its length.
func (m *masker) token(s string) (int, error) {
	switch c := s[0]; {
	case c == '"' || c == '\'':
		return m.quoted(s)
	case strings.HasPrefix(s, "“"):
		return m.curly(s)
	case strings.HasPrefix(s, "//"):
		return through(s, "\n")
	case strings.HasPrefix(s, "/*"):
		return through(s, "*/")
	case c == '{':
		m.closers = append(m.closers, '}')
	case c == '[':
		m.closers = append(m.closers, ']')
	case c == '}' || c == ']':
		last := len(m.closers) - 1
		if m.closers[last] != c {
			return 0, errAmbiguous
		}
		m.closers = m.closers[:last]
	case c == ',' && m.skeleton[len(m.skeleton)-1] == ',' && m.closers[len(m.closers)-1] == '}':
		return 1, nil // in an array it may stand for a missing element
	case c != ',' && c != ':':
		return m.bare(s)
	}
	m.skeleton = append(m.skeleton, s[0])
	return 1, nil
}

func through(s, end string) (int, error) {
	i := strings.Index(s, end)
	if i < 0 {
		return 0, errCut
	}
	return i + len(end), nil
}

func (m *masker) value(encoded string) {
	m.skeleton = fmt.Appendf(m.skeleton, ` "%d"`, len(m.values))
	m.values = append(m.values, encoded)
}

func (m *masker) bare(s string) (int, error) {
	n := strings.IndexAny(s, " \t\r\n,:{}[]\"'")
	if n < 0 {
		return 0, errCut
	}
	switch word := s[:n]; {
	case strings.HasPrefix(strings.TrimSpace(s[n:]), ":") && bareName.MatchString(word):
		m.value(`"` + word + `"`)
	case literals[word] != "":
		m.value(literals[word])
	case isNumber(word):
		m.value(word)
	default:
		return 0, fmt.Errorf("%q is not a JSON value; put strings in double quotes and escape the quotes inside them", text.Short(word, 40))
	}
	return n, nil
}

func isNumber(s string) bool {
	v := jsontext.Value(s)
	return v.Kind() == '0' && v.IsValid()
}

// quoted consumes a string in either kind of quotes.
func (m *masker) quoted(s string) (int, error) {
	out := []byte{'"'}
	var known, unknown bool // kinds of escape met
	for i := 1; i < len(s); i++ {
		switch c := s[i]; {
		case c == s[0]:
			// In "C:\new\dir" nobody can tell whether \n is a line break.
			if known && unknown {
				return 0, errors.New(`a string has an invalid escape; write each backslash as \\`)
			}
			if i+1 < len(s) && (s[i+1] == '"' || s[i+1] == '\'') {
				return 0, errAmbiguous
			}
			m.value(string(append(out, '"')))
			return i + 1, nil
		case c == '\\' && i+1 < len(s):
			switch next := s[i+1]; {
			case next == '\'' && s[0] == '\'':
				out = append(out, next)
				i++
			case strings.IndexByte(`"\/bfnrtu`, next) >= 0:
				known = true
				out = append(out, c, next)
				i++
			default: // a regular expression's \d is kept; Python's \x41 or \' has two readings
				unknown = true
				known = known || strings.IndexByte("'xUav01234567\n", next) >= 0
				out = append(out, c, c)
			}
		case c == '"' || c < ' ':
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, c)
		}
	}
	return 0, errCut
}

// curly consumes a string in typographic quotes, if nothing else in it could be its end.
func (m *masker) curly(s string) (int, error) {
	n, err := through(s, "”")
	if err != nil {
		return 0, err
	}
	body := s[len("“") : n-len("”")]
	if strings.ContainsAny(body, `“"`) {
		return 0, errAmbiguous
	}
	_, err = m.quoted(`"` + body + `"`)
	return n, err
}

func (m *masker) unmask(fixed string) ([]byte, error) {
	pieces := strings.Split(fixed, `"`)
	if len(pieces) != 2*len(m.values)+1 {
		return nil, errAmbiguous
	}
	for i, piece := range pieces {
		switch {
		case i%2 == 0 && strings.Trim(piece, " \n{}[],:") == "":
		case i%2 == 1 && piece == strconv.Itoa(i/2):
			pieces[i] = m.values[i/2]
		default:
			return nil, errAmbiguous
		}
	}
	out, ok := jsonx.Object([]byte(strings.Join(pieces, "")))
	if !ok {
		return nil, errAmbiguous
	}
	return out, nil
}
