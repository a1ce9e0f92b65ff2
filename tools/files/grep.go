package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxSearchedLine = 1 << 20
	excerptBytes    = 300
)

type grepArgs struct {
	Pattern    string `json:"pattern" jsonschema:"A regular expression (RE2) to find within a line"`
	Path       string `json:"path,omitempty" jsonschema:"File or folder to search; the workspace by default"`
	Glob       string `json:"glob,omitempty" jsonschema:"Search only the files that match; for example *.go"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
}

func (w *workspace) grep(ctx context.Context, in grepArgs) (_ string, err error) {
	defer w.explain(&err, "search", cmp.Or(in.Path, "."))
	m, err := newMatcher(in.Pattern, in.IgnoreCase)
	if err != nil {
		return "", err
	}
	only := path.Clean(anchor(cmp.Or(in.Glob, "*")))
	if err := checkGlob(only); err != nil {
		return "", err
	}
	walk, l := &walk{workspace: w}, newLines(maxSearchedLine)
	matches := globMatcher(only)
	var matched bool
	walk.visit = func(ctx context.Context, p place, rel string, e fs.DirEntry) error {
		if e.IsDir() || !matches(rel) && !matches(w.show(p.path)) {
			return nil
		}
		matched = true
		if !e.Type().IsRegular() {
			walk.omit(p, kind(e.Type()))
			return nil
		}
		err := walk.search(ctx, p, l, m)
		if errors.Is(err, errBinary) {
			walk.omit(p, "binary")
		} else if !errors.Is(err, io.EOF) {
			return err
		}
		return nil
	}
	page, err := walk.run(ctx, in.Path)
	if in.Glob != "" && !matched {
		page += "[No file matches the glob. Write one such as *.go, src/** or *.{ts,tsx}.]\n"
	}
	return page, err
}

// search adds a file's matching lines. At the end of the file it returns io.EOF.
func (w *walk) search(ctx context.Context, p place, l lines, m *matcher) error {
	f, _, err := p.openSettled()
	if err != nil {
		return err
	}
	defer f.Close()
	err = l.start(ctx, f)
	wantsUTF8 := !isASCII(m.re.String())
	for n := 1; err == nil; n++ {
		line, more, readErr := l.next()
		if readErr != nil {
			return readErr
		}
		if at := m.find(ctx, line); ctx.Err() != nil {
			return ctx.Err()
		} else if at >= 0 {
			err = w.add(fmt.Sprintf("%s:%d:%s", w.show(p.path), n, excerpt(line, at)))
		} else if wantsUTF8 && !more && !utf8.Valid(line) {
			w.omit(p, "text that is not UTF-8")
			wantsUTF8 = false
		}
		if more && err == nil {
			w.omit(p, fmt.Sprintf("line %d past its first MiB", n))
			err = l.skip()
		}
	}
	return err
}

// excerpt returns the part of a line around a match.
func excerpt(line []byte, at int) string {
	var lead string
	if len(line) > excerptBytes && at > excerptBytes/3 {
		for at -= excerptBytes / 3; at > 0 && line[at]&0xc0 == 0x80; {
			at--
		}
		lead, line = "…", line[at:]
	}
	return lead + text.Valid(text.Short(string(line[:min(len(line), excerptBytes+1)]), excerptBytes))
}

// A matcher spares the regular expression, which is slow, the lines that cannot match.
type matcher struct {
	re      *regexp.Regexp
	anyOf   []literal // every match holds one of these; nil if none are known
	lowered []byte
}

type literal struct {
	text []byte
	fold bool // text is in lower case, and stands for any
}

func newMatcher(pattern string, ignoreCase bool) (*matcher, error) {
	if len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("a pattern may have %d bytes", maxPatternBytes)
	}
	if ignoreCase {
		pattern = "(?i)" + pattern
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if spansLines(tree) {
		return nil, errors.New("the pattern holds a line end, but each line is searched alone; use ^ or $")
	}
	re, err := regexp.Compile(pattern)
	return &matcher{re: re, anyOf: required(tree)}, err
}

// spansLines reports whether every match would hold a line end.
func spansLines(tree *syntax.Regexp) bool {
	switch tree.Op {
	case syntax.OpLiteral:
		return slices.Contains(tree.Rune, '\n')
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return slices.ContainsFunc(tree.Sub, spansLines)
	}
	return false
}

func required(tree *syntax.Regexp) (anyOf []literal) {
	switch tree.Op {
	case syntax.OpLiteral:
		s, fold := string(tree.Rune), tree.Flags&syntax.FoldCase != 0
		if fold {
			s = strings.ToLower(s)
		}
		if !strings.ContainsRune(s, utf8.RuneError) { // which also matches a bad byte
			return []literal{{[]byte(s), fold}}
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, sub := range tree.Sub {
			if next := required(sub); next != nil && (anyOf == nil || len(next[0].text) > len(anyOf[0].text)) {
				anyOf = next
			}
		}
	case syntax.OpAlternate:
		for _, sub := range tree.Sub {
			next := required(sub)
			if next == nil {
				return nil
			}
			anyOf = append(anyOf, next...)
		}
	}
	return anyOf
}

func (m *matcher) possible(line []byte) bool {
	m.lowered = m.lowered[:0]
	for _, l := range m.anyOf {
		within := line
		if l.fold {
			if len(m.lowered) == 0 && !m.lower(line) {
				return true
			}
			within = m.lowered
		}
		if bytes.Contains(within, l.text) {
			return true
		}
	}
	return m.anyOf == nil
}

// lower fills m.lowered, unless line is more than ASCII.
func (m *matcher) lower(line []byte) bool {
	m.lowered = append(m.lowered, line...)
	for i, c := range line {
		if c >= utf8.RuneSelf {
			return false
		} else if 'A' <= c && c <= 'Z' {
			m.lowered[i] += 'a' - 'A'
		}
	}
	return true
}

// find returns where the first match starts, or -1.
func (m *matcher) find(ctx context.Context, line []byte) int {
	var loc []int
	switch {
	case !m.possible(line):
	case len(line) < 4096:
		loc = m.re.FindIndex(line)
	default: // only a reader can interrupt a match
		loc = m.re.FindReaderIndex(bufio.NewReaderSize(cancelReader{ctx, bytes.NewReader(line)}, 512))
	}
	if loc == nil {
		return -1
	}
	return loc[0]
}
