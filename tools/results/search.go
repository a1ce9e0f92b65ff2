package results

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	defaultContextBytes = 150
	headingBytes        = 40 // the most that an excerpt's line and offset take
)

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
		from = resumeAfter(whole, start, end)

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
		p, err := compilePattern("(?m)" + in.Search)
		if err != nil {
			return nil, err
		}
		return p.finder(whole, func() bool { return ctx.Err() == nil }), nil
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
