// Package facts works on a page of memory, which holds one fact to a line.
package facts

import (
	"iter"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/internal/text"
)

// Gap stands for the lines that Fit leaves out.
const Gap = "[More facts are left out here.]"

// Of returns a line without its bullet, in the form in which facts are compared.
func Of(line string) string {
	words := strings.Fields(line)
	if len(words) > 0 && slices.Contains([]string{"-", "*", "+"}, words[0]) {
		words = words[1:]
	}
	return strings.Join(words, " ")
}

// Set returns the facts of lines.
func Set(lines iter.Seq[string]) map[string]bool {
	set := map[string]bool{}
	for line := range lines {
		set[Of(line)] = true
	}
	return set
}

// Edit removes and adds whole lines, and leaves every other byte as it is.
func Edit(page string, add, remove []string) (edited string, removed int) {
	unwanted := Set(slices.Values(remove))
	var out strings.Builder
	for line := range strings.Lines(page) {
		if fact := Of(line); fact != "" && unwanted[fact] {
			removed++
		} else {
			out.WriteString(line)
		}
	}
	eol := "\n"
	if strings.Contains(page, "\r\n") {
		eol = "\r\n"
	}
	have := Set(strings.Lines(out.String()))
	for _, line := range add {
		if fact := Of(line); fact != "" && !have[fact] {
			if out.Len() > 0 && !strings.HasSuffix(out.String(), "\n") {
				out.WriteString(eol)
			}
			out.WriteString("- " + fact + eol)
			have[fact] = true
		}
	}
	return out.String(), removed
}

// Missing lists under title the facts of page that other lacks, or returns "".
func Missing(title, page, other string) string {
	have := Set(strings.Lines(other))
	lines := []string{title}
	for line := range strings.Lines(page) {
		if fact := Of(line); fact != "" && fact != Gap && !have[fact] {
			lines = append(lines, "- "+fact)
		}
	}
	if len(lines) == 1 {
		return ""
	}
	return strings.Join(lines, "\n")
}

// Fit keeps at most limit bytes of a page: its first lines and its last, which
// are the newest. Half a fact could say the opposite of the whole.
func Fit(page string, limit int) string {
	if len(page) <= limit {
		return page
	}
	head := page[:strings.LastIndexByte(page[:limit/2], '\n')+1]
	_, tail, _ := strings.Cut(page[len(page)-limit/2:], "\n")
	if head == "" && tail == "" { // one huge paragraph
		head = text.Head(page, limit) + "…\n"
	}
	return head + Gap + "\n" + tail
}

// Excerpt returns s, or if it is longer than limit what stands around the first word of query.
func Excerpt(s, query string, limit int) string {
	if len(s) <= limit {
		return s
	}
	word, _, _ := strings.Cut(strings.TrimSpace(strings.ToLower(query)), " ")
	from := max(min(strings.Index(strings.ToLower(s), word), len(s))-limit/2, 0)
	return "…" + text.Short(s[len(text.Head(s, from)):], limit)
}
