// Package facts works on a page of memory, which holds one fact to a line.
package facts

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/internal/text"
)

// Gap stands for the lines that Fit leaves out.
const Gap = "[More facts are left out here.]"

const ownSection = "## Other facts"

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
	section := ownSection
	for line := range strings.Lines(page) {
		if isHeading(line) && strings.HasPrefix(line, "##") {
			section = Of(line)
		}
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
			if section != ownSection { // or it would read as part of that one
				section = ownSection
				out.WriteString(eol + section + eol + eol)
			}
			out.WriteString("- " + fact + eol)
			have[fact] = true
		}
	}
	return out.String(), removed
}

// A Store is the part of nanoagent.Memory that keeps the pages.
type Store interface {
	EditFacts(ctx context.Context, owner string, edit func(page string) string) error
}

// Update applies [Edit] to the owner's page.
func Update(ctx context.Context, s Store, owner string, add, remove []string) (removed int, err error) {
	err = s.EditFacts(ctx, owner, func(page string) string {
		page, removed = Edit(page, add, remove)
		return page
	})
	if err != nil {
		return 0, fmt.Errorf("editing memory: %w", err)
	}
	return removed, nil
}

// Missing lists under title the facts of page that other lacks, or has under
// another heading. If there are none it returns "".
func Missing(title, page, other string) string {
	have := map[string][]string{}
	for heading, fact := range filed(other) {
		have[fact] = append(have[fact], heading)
	}
	lines := []string{title}
	for heading, fact := range filed(page) {
		under := have[fact]
		switch {
		case slices.Contains(under, heading) || slices.Contains(under, Gap) || heading == Gap && under != nil:
		case heading == "" || heading == Gap:
			lines = append(lines, "- "+fact)
		default:
			lines = append(lines, "- "+fact+" (under "+heading+")")
		}
	}
	if len(lines) == 1 {
		return ""
	}
	return strings.Join(lines, "\n")
}

// WithoutHeading returns a line that [Missing] listed, without the heading that it added.
func WithoutHeading(line string) string {
	if i := strings.LastIndex(line, " (under #"); i >= 0 && strings.HasSuffix(line, ")") {
		return line[:i]
	}
	return line
}

// filed yields each fact with its heading, which is Gap where it is unknown.
func filed(page string) iter.Seq2[string, string] {
	return func(yield func(heading, fact string) bool) {
		heading := ""
		for line := range strings.Lines(page) {
			if fact := Of(line); fact == Gap || isHeading(line) {
				heading = fact
			} else if fact != "" && !yield(heading, fact) {
				return
			}
		}
	}
}

func isHeading(line string) bool {
	return strings.HasPrefix(line, "#") && strings.HasPrefix(strings.TrimLeft(line, "#"), " ")
}

// Fit keeps at most limit bytes of a page: its first lines and its last, which
// are the newest. Half a fact could say the opposite of the whole.
func Fit(page string, limit int) string {
	if len(page) <= limit {
		return page
	}
	head := page[:strings.LastIndexByte(page[:limit/2], '\n')+1]
	_, tail, _ := strings.Cut(page[len(page)-limit/2:], "\n")
	if len(head)+len(tail) < limit/4 { // a huge paragraph
		head = text.Head(page, limit-len(tail)) + "…\n"
	}
	return head + Gap + "\n" + tail
}
