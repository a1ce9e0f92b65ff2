package results

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"regexp/syntax"
	"unicode/utf8"
)

const (
	maxPatternBytes        = 1 << 10
	maxPatternInstructions = 5000
)

// A finder returns the bounds of the first match that starts at or after from.
type finder func(from int) (start, end int, found bool)

// resumeAfter returns where to look for the next match, so that an empty one is not found again.
func resumeAfter(s string, start, end int) int {
	_, width := utf8.DecodeRuneInString(s[start:])
	return max(end, start+width, start+1)
}

// A pattern is a regular expression whose search can be stopped, even within one long line.
type pattern struct {
	alone        *regexp.Regexp
	withPrevious *regexp.Regexp // matches the character before as well, which ^ and \b need to see
	instructions int
}

func compilePattern(source string) (*pattern, error) {
	if len(source) > maxPatternBytes {
		return nil, fmt.Errorf("the regular expression is over %d bytes", maxPatternBytes)
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, err
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	p := &pattern{instructions: len(program.Inst)}
	if p.instructions > maxPatternInstructions {
		return nil, errors.New("the regular expression repeats too much; use smaller counts")
	}
	if p.alone, err = regexp.Compile(source); err != nil {
		return nil, err
	}
	p.withPrevious, err = regexp.Compile(`(?s:.)(` + tree.String() + `)`)
	return p, err
}

// finder searches s for as long as proceed returns true. After that its results mean nothing.
func (p *pattern) finder(s string, proceed func() bool) finder {
	return func(from int) (int, int, bool) {
		expression, group, base := p.alone, 0, 0
		if from > 0 {
			expression, group, base = p.withPrevious, 1, characterStart(s, from-1)
		}
		match := expression.FindReaderSubmatchIndex(&stoppableReader{s[base:], proceed})
		if match == nil {
			return 0, 0, false
		}
		return base + match[2*group], base + match[2*group+1], true
	}
}

type stoppableReader struct {
	rest    string
	proceed func() bool
}

func (r *stoppableReader) ReadRune() (rune, int, error) {
	if r.rest == "" || !r.proceed() {
		return 0, 0, io.EOF
	}
	c, size := utf8.DecodeRuneInString(r.rest)
	r.rest = r.rest[size:]
	return c, size, nil
}
