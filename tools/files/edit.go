package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent/internal/text"
)

const maxEditBytes = 32 << 20

var errTooLarge = fmt.Errorf("edit_file takes and makes files of up to %d MiB", maxEditBytes>>20)

type editArgs struct {
	Path string `json:"path"`
	Old  string `json:"old_text" jsonschema:"The text as it stands in the file, without the line numbers of read_file"`
	New  string `json:"new_text"`
	All  bool   `json:"replace_all,omitempty"`
}

func (w *workspace) edit(ctx context.Context, in editArgs) (report string, err error) {
	defer w.explain(&err, "edit", in.Path)
	err = w.change(ctx, in.Path, editing, func(p place) error {
		f, info, err := p.open(os.O_RDWR)
		if err != nil {
			return err
		}
		var data []byte
		if info.Size() <= maxEditBytes {
			data, err = io.ReadAll(io.NewSectionReader(f, 0, info.Size()))
		} else {
			err = errTooLarge
		}
		f.Close() // Windows cannot replace an open file
		if err != nil {
			return err
		}
		edited, n, err := editEncoded(data, in)
		if err != nil {
			return err
		}
		report = fmt.Sprintf("Edited %s: %d replaced.", in.Path, n)
		return p.replace(edited, info)
	})
	return report, err
}

// editEncoded is substitute for a file that may be UTF-16.
func editEncoded(data []byte, in editArgs) (string, int, error) {
	enc := utf16Of(data)
	if enc == nil {
		// An old_text that is more than ASCII matches only where the file is UTF-8.
		if isASCII(in.Old) && !isASCII(in.New) && !utf8.Valid(data) {
			return "", 0, errors.New("it is not UTF-8, so new_text must be ASCII, or the file would mix two encodings; convert it first")
		}
		return substitute(string(data), in)
	}
	content, _ := enc.NewDecoder().String(string(data))
	if back, err := enc.NewEncoder().String(content); err != nil || back != string(data) {
		return "", 0, errors.New("it is damaged UTF-16, and an edit would change other bytes")
	}
	content, n, err := substitute(content, in)
	if err == nil {
		content, err = enc.NewEncoder().String(content)
	}
	return content, n, err
}

// substitute makes the edit, matching LF and CRLF alike, and counts the replacements.
func substitute(content string, in editArgs) (string, int, error) {
	flat, from, to := toLF(content), toLF(in.Old), toLF(in.New)
	n, err := countMatches(flat, from, to, in.All)
	if err != nil {
		return "", 0, err
	}
	// What old_text and new_text share is only context: its bytes stay.
	head, tail := shared(from, to)
	to = to[head : len(to)-tail]

	var out strings.Builder
	out.Grow(len(content))
	c := cursor{rest: content, end: "\n"}
	for range n {
		i := strings.Index(flat, from)
		flat = flat[i+len(from):]
		out.WriteString(c.take(i + head))
		end := c.lineEnd()
		writeLines(&out, to, c.take(len(from)-head-tail), end)
		out.WriteString(c.take(tail))
		if out.Len()+len(c.rest) > maxEditBytes {
			return "", 0, errTooLarge
		}
	}
	out.WriteString(c.rest)
	return out.String(), n, nil
}

func isASCII(s string) bool { return utf8.RuneCountInString(s) == len(s) }

func toLF(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }

// shared returns the lengths of the start and the end that a and b have in common.
func shared(a, b string) (head, tail int) {
	n := min(len(a), len(b))
	for head < n && a[head] == b[head] {
		head++
	}
	for head+tail < n && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	return head, tail
}

// writeLines writes s with the line ends of the text that it replaces, and end when they run out.
func writeLines(out *strings.Builder, s, replaced, end string) {
	for line := range strings.Lines(s) {
		line, ended := strings.CutSuffix(line, "\n")
		out.WriteString(line)
		if !ended {
			return
		}
		if i := strings.IndexByte(replaced, '\n'); i >= 0 {
			end, replaced = endAt(replaced, i), replaced[i+1:]
		}
		out.WriteString(end)
	}
}

func endAt(s string, lf int) string {
	if strings.HasSuffix(s[:lf], "\r") {
		return "\r\n"
	}
	return "\n"
}

// A cursor moves through a file's text, counting CRLF as one byte.
type cursor struct {
	rest  string
	end   string // of the last line seen
	known int    // how much of rest is known to be on that line
}

func (c *cursor) take(n int) string {
	i := 0
	for ; n > 0; n, i = n-1, i+1 {
		if c.rest[i] == '\n' {
			c.end = "\n"
		} else if strings.HasPrefix(c.rest[i:], "\r\n") {
			c.end = "\r\n"
			i++
		}
	}
	taken := c.rest[:i]
	c.rest, c.known = c.rest[i:], c.known-i
	return taken
}

// lineEnd returns the end of the current line or, if it has none, of the one before.
func (c *cursor) lineEnd() string {
	if c.known <= 0 {
		c.known = len(c.rest)
		if i := strings.IndexByte(c.rest, '\n'); i >= 0 {
			c.end, c.known = endAt(c.rest, i), i+1
		}
	}
	return c.end
}

func countMatches(content, from, to string, all bool) (int, error) {
	switch from {
	case "":
		return 0, errors.New("old_text is empty; to write a whole file use write_file")
	case to:
		return 0, errors.New("old_text and new_text are the same")
	}
	var at []string
	for start := 0; len(at) < 5; start++ { // overlapping matches are ambiguous too
		i := strings.Index(content[start:], from)
		if i < 0 {
			break
		}
		start += i
		at = append(at, fmt.Sprint(1+strings.Count(content[:start], "\n")))
	}
	n := strings.Count(content, from)
	switch {
	case n == 0:
		return 0, errors.New("old_text was not found. " + hint(content, from))
	case len(at) > 1 && !all:
		return 0, fmt.Errorf("old_text matches %d times, first at lines %s. Add surrounding text to pick one, or set replace_all",
			max(n, len(at)), strings.Join(at, ", "))
	}
	return n, nil
}

// hint shows where the model probably meant: at the line of old_text that says
// the most and is in the file, white space aside.
func hint(content, old string) string {
	if !isASCII(old) && !utf8.ValidString(content) {
		return "The file has bytes that are not UTF-8, shown as \uFFFD; match only the text beside them."
	}
	wanted := map[string]int{}
	count := 0
	for line := range strings.Lines(old) {
		wanted[strings.TrimSpace(line)] = count
		count++
	}
	var n, first, best int
	for line := range strings.Lines(content) {
		n++
		line = strings.TrimSpace(line)
		if i, ok := wanted[line]; ok && len(line) > best {
			first, best = max(n-i, 1), len(line)
		}
	}
	if best == 0 {
		return "Read the file again and copy the text exactly, without line numbers."
	}
	out := "White space must match too. The closest text is:\n"
	n = 0
	for line := range strings.Lines(content) {
		if n++; n >= first && n < first+min(count, 20) {
			out += fmt.Sprintf("%d| %s\n", n, text.Valid(text.Short(strings.TrimSuffix(line, "\n"), 300)))
		}
	}
	return out
}
