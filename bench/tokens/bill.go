package main

import (
	"strings"
)

// cachedPrice is what a byte costs when it repeats the previous request's prefix.
const cachedPrice = 0.1

// A category is a kind of text in a prompt.
type category int

const (
	toolList category = iota
	opening
	searches
	longText
	shortText
	categories
)

var categoryNames = [categories]string{"Tool list", "Opening messages", "Searches", "Long results", "Other steps"}

// A bill adds up the requests of one run.
type bill struct {
	requests      int
	largestPrompt int
	billed        [categories]float64

	// extraDiscount is what the cache saved on requests that led only to a search or a read.
	extraDiscount float64

	previous string
}

func (b *bill) total() (sum float64) {
	for _, bytes := range b.billed {
		sum += bytes
	}
	return sum
}

// add bills a request, and returns the size of its prompt.
func (b *bill) add(r *request, extraStep bool) int {
	sections := render(r)
	var whole strings.Builder
	for _, s := range sections {
		whole.WriteString(s.text)
	}
	prompt := whole.String()
	cached := commonPrefix(b.previous, prompt)
	if extraStep {
		b.extraDiscount += float64(cached) * (1 - cachedPrice)
	}
	for _, s := range sections {
		repeated := min(cached, len(s.text))
		b.billed[s.category] += float64(repeated)*cachedPrice + float64(len(s.text)-repeated)
		cached -= repeated
	}
	b.requests++
	b.largestPrompt = max(b.largestPrompt, len(prompt))
	b.previous = prompt
	return len(prompt)
}

func commonPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

type section struct {
	category category
	text     string
}

// render lays a request out as a vendor's cache sees it: the tools and then the messages, as plain text.
// Comparing bodies instead would charge a library for its escapes, and for writing "messages" before "tools".
func render(r *request) []section {
	var sections []section
	for _, t := range r.Tools {
		sections = append(sections, section{toolList, t.Function.Name + "\n" + t.Function.Description + "\n" + string(t.Function.Parameters) + "\n"})
	}
	for _, m := range r.Messages {
		text, callID := m.Role+"\n"+string(m.Content)+"\n", m.ToolCallID
		for _, call := range m.ToolCalls {
			text, callID = text+call.Function.Name+call.Function.Arguments+"\n", call.ID
		}
		sections = append(sections, section{categoryOf(callID), text})
	}
	return sections
}

func categoryOf(callID string) category {
	switch {
	case callID == "":
		return opening
	case strings.HasPrefix(callID, searchID):
		return searches
	case strings.HasPrefix(callID, longID), strings.HasPrefix(callID, readID):
		return longText
	default:
		return shortText
	}
}
