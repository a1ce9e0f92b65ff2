package jsonx

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A Prefix follows a JSON object while it is being written, and closes what there is of it. Text
// before the object, such as a code fence, and text after it are skipped. The zero value is ready.
type Prefix struct {
	data    []byte
	closers []byte // for the brackets that are open, outermost first
	done    bool

	inString, isName bool
	escape           int // bytes of an escape that are still to come; -1 after the backslash
	wantsName        bool

	whole    int // data[:whole] ends in a whole value, or in a string value that can be closed
	inValue  bool
	returned int // what whole was when Add last returned a value
}

// Add takes the next piece, and returns the object so far if it has grown. A string shows
// as far as it goes, but a name or a number only once it is whole. A long object is
// returned less often, so that the work stays in proportion to its length.
func (p *Prefix) Add(piece string) []byte {
	for i := 0; i < len(piece) && !p.done; i++ {
		if len(p.data) > 0 || piece[i] == '{' {
			p.add(piece[i])
		}
	}
	if p.whole <= p.returned || !p.done && p.whole-p.returned < p.returned/64 {
		return nil
	}
	p.returned = p.whole
	out := bytes.Clone(p.data[:p.whole])
	if p.inValue {
		out = append(out, '"')
	}
	for _, closer := range slices.Backward(p.closers) {
		out = append(out, closer)
	}
	if !jsontext.Value(out).IsValid(Lenient) {
		return nil
	}
	return out
}

func (p *Prefix) add(c byte) {
	p.data = append(p.data, c)
	if p.inString {
		p.addToString(c)
		return
	}
	switch c {
	case '"':
		if p.inString, p.isName = true, p.wantsName; !p.isName {
			p.whole, p.inValue = len(p.data), true
		}
	case '{':
		p.closers, p.wantsName, p.whole = append(p.closers, '}'), true, len(p.data)
	case '[':
		p.closers, p.wantsName, p.whole = append(p.closers, ']'), false, len(p.data)
	case '}', ']':
		p.closers, p.whole = p.closers[:len(p.closers)-1], len(p.data)
		p.done = len(p.closers) == 0
	case ',':
		p.whole, p.wantsName = len(p.data)-1, p.closers[len(p.closers)-1] == '}'
	case ':':
		p.wantsName = false
	}
}

func (p *Prefix) addToString(c byte) {
	switch {
	case p.escape == -1 && c == 'u':
		p.escape = 4
	case p.escape != 0:
		p.escape = max(p.escape-1, 0)
	case c == '\\':
		p.escape = -1
	case c == '"':
		p.inString, p.inValue = false, false
	}
	if !p.isName && p.escape == 0 {
		p.whole = len(p.data)
	}
}
