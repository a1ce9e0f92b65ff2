package results

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	defaultContextBytes = 150
	maxPatternBytes     = 1 << 10
	headingBytes        = 40 // the most that an excerpt's line and offset take
)

// A finder returns the bounds of the first match that starts at or after from.
type finder func(from int) (start, end int, found bool)

// search shows the matches from in.Offset on, each with the text around it, until room is used up.
func search(ctx context.Context, whole string, in arguments, room int) (excerpt, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, workTimeout,
		fmt.Errorf("the search took over %v; use plain text or a simpler pattern", workTimeout))
	defer cancel()
	find, err := newFinder(ctx, whole, in)
	if err != nil {
		return excerpt{}, err
	}
	around := min(cmp.Or(in.Context, defaultContextBytes), (room-headingBytes)/3)

	var out strings.Builder
	line, lineCountedTo, shownTo := 1, 0, 0
	for from := characterStart(whole, in.Offset); from < len(whole); {
		start, end, found := find(from)
		if ctx.Err() != nil {
			return excerpt{}, context.Cause(ctx)
		}
		if !found || start == len(whole) {
			break
		}
		_, width := utf8.DecodeRuneInString(whole[start:])
		from = max(end, start+width) // an empty match must not be found again

		first, last := surroundings(whole, start, end, around)
		heading := ""
		if out.Len() > 0 && first <= shownTo {
			first, last = shownTo, max(last, shownTo) // it continues the excerpt before it
		} else {
			line += strings.Count(whole[lineCountedTo:first], "\n")
			lineCountedTo = first
			heading = fmt.Sprintf("\n[line %d, offset %d]\n", line, first)
		}
		if out.Len()+len(heading)+last-first > room {
			if out.Len() > 0 {
				return excerpt{out.String()[1:], fmt.Sprintf("[More matches follow. Search on with offset=%d.]", start)}, nil
			}
			quote := text.Head(whole[first:last], room-len(heading))
			return excerpt{heading[1:] + quote, fmt.Sprintf("[This excerpt is cut at offset %d. Read on from there, or search on with offset=%d.]",
				first+len(quote), from)}, nil
		}
		out.WriteString(heading)
		out.WriteString(whole[first:last])
		shownTo = last
	}
	if out.Len() == 0 {
		return excerpt{note: fmt.Sprintf("[No match in bytes %d to %d, which is the end.]", in.Offset, len(whole))}, nil
	}
	return excerpt{out.String()[1:], "[No more matches.]"}, nil
}

// surroundings widens a match by up to around bytes on each side. It stops at the ends of lines where it can.
func surroundings(whole string, start, end, around int) (first, last int) {
	first, last = characterStart(whole, max(start-around, 0)), characterStart(whole, min(end+around, len(whole)))
	if i := strings.IndexByte(whole[first:start], '\n'); i >= 0 && first > 0 {
		first += i + 1
	}
	if i := strings.LastIndexByte(whole[end:last], '\n'); i >= 0 && last < len(whole) {
		last = end + i + 1
	}
	return first, last
}

func newFinder(ctx context.Context, whole string, in arguments) (finder, error) {
	if len(in.Search) > maxPatternBytes {
		return nil, fmt.Errorf("search is over %d bytes", maxPatternBytes)
	}
	if in.Regex {
		return patternFinder(ctx, whole, in.Search)
	}
	haystack, needle := strings.Map(lower, whole), strings.Map(lower, in.Search)
	return func(from int) (int, int, bool) {
		i := strings.Index(haystack[from:], needle)
		return from + i, from + i + len(needle), i >= 0
	}, nil
}

// lower is [unicode.ToLower], except for the few letters that would change their length and so move the offsets.
func lower(r rune) rune {
	if small := unicode.ToLower(r); utf8.RuneLen(small) == utf8.RuneLen(r) {
		return small
	}
	return r
}

// patternFinder matches through a reader, since that is the only way to stop a slow pattern in one long line.
func patternFinder(ctx context.Context, whole, pattern string) (finder, error) {
	alone, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	// The pattern is given the character before its starting point, so that ^ and \b mean what they should.
	withPrevious, err := regexp.Compile(`(?s:.)((?m)` + alone.String() + `)`)
	if err != nil {
		return nil, err
	}
	padded := "\n" + whole
	return func(from int) (int, int, bool) {
		previous := characterStart(padded, from)
		match := withPrevious.FindReaderSubmatchIndex(&stoppableReader{ctx, padded[previous:]})
		if match == nil {
			return 0, 0, false
		}
		return previous + match[2] - 1, previous + match[3] - 1, true
	}, nil
}

// A stoppableReader reads a string, and ends early when its context does.
type stoppableReader struct {
	ctx  context.Context
	rest string
}

func (r *stoppableReader) ReadRune() (rune, int, error) {
	if r.rest == "" || r.ctx.Err() != nil {
		return 0, 0, io.EOF
	}
	c, size := utf8.DecodeRuneInString(r.rest)
	r.rest = r.rest[size:]
	return c, size, nil
}
