// Package recall has the tools with which a model searches and edits a [nanoagent.Memory].
package recall

import (
	"context"
	"errors"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/facts"
	"github.com/nanoagent/nanoagent/internal/text"
)

// Tools returns remember, forget and search_history. They act for the
// owner of the session that calls them, and fail outside a session.
func Tools(m nanoagent.Memory) []nanoagent.Tool {
	type fact struct {
		Fact string `json:"fact" jsonschema:"One fact, in one line,minLength=1,maxLength=1000"`
	}
	type query struct {
		Query string `json:"query" jsonschema:"A few words, all of which must occur. Empty for the latest entries."`
	}
	remember := nanoagent.NewTool("remember", "Save a lasting fact about the user for future conversations.",
		forOwner(func(ctx context.Context, owner string, in fact) (string, error) {
			if facts.Of(in.Fact) == "" {
				return "", errors.New("the fact is blank")
			}
			_, err := facts.Update(ctx, m, owner, []string{in.Fact}, nil)
			return "Remembered.", err
		}))
	forget := nanoagent.NewTool("forget", "Remove a fact from memory. Quote its whole line.",
		forOwner(func(ctx context.Context, owner string, in fact) (string, error) {
			removed, err := facts.Update(ctx, m, owner, nil, []string{in.Fact})
			if err == nil && removed == 0 {
				err = errors.New("no line of memory reads so; quote the whole line")
			}
			return "Forgotten.", err
		}))
	search := nanoagent.NewTool("search_history", "Search your memory and the notes on earlier conversations with this user.",
		forOwner(func(ctx context.Context, owner string, in query) (string, error) {
			return searchMemory(ctx, m, owner, in.Query)
		}))
	remember.Idempotent, forget.Idempotent, search.ReadOnly = true, true, true
	return []nanoagent.Tool{remember, forget, search}
}

func forOwner[In any](fn func(context.Context, string, In) (string, error)) func(context.Context, In) (string, error) {
	return func(ctx context.Context, in In) (string, error) {
		key, ok := nanoagent.KeyFrom(ctx)
		if !ok {
			return "", errors.New("memory is available only in a session")
		}
		return fn(ctx, key.Owner, in)
	}
}

// searchMemory looks through the facts too, since the prompt may not hold them all.
func searchMemory(ctx context.Context, m nanoagent.Memory, owner, query string) (string, error) {
	page, err := m.Facts(ctx, owner)
	if err != nil {
		return "", err
	}
	entries, err := m.SearchHistory(ctx, owner, query, 10)
	if err != nil {
		return "", err
	}
	var found []string
	for line := range strings.Lines(page) {
		if !text.Blank(query) && text.Matches(line, query) {
			found = append(found, strings.TrimSpace(line))
		}
	}
	for _, e := range entries {
		found = append(found, e.Time.Format("[2006-01-02 15:04] ")+facts.Excerpt(e.Text, query, 4000))
	}
	if found == nil {
		return "Nothing matches. Try fewer or other words.", nil
	}
	return strings.Join(found, "\n"), nil
}
