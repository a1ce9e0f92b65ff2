package nanoagent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/internal/facts"
	"github.com/nanoagent/nanoagent/internal/text"
)

// Memory is what an agent keeps about each owner between conversations: a page
// of lasting facts, one to a line, and a dated history. It is safe for concurrent
// use, any string names an owner, and owners share nothing. An unknown owner's
// memory is empty. Package store/storetest checks this contract.
type Memory interface {
	// Facts returns the owner's page, as UTF-8.
	Facts(ctx context.Context, owner string) (string, error)

	// EditFacts durably replaces the page with what edit makes of it. No other
	// edit, from any process, is lost in between. It may call edit more than once.
	EditFacts(ctx context.Context, owner string, edit func(page string) string) error

	// AddHistory durably appends an entry.
	AddHistory(ctx context.Context, owner string, entry HistoryEntry) error

	// SearchHistory returns up to limit entries, the last added first, that hold
	// every space-separated word of query as a substring, ignoring case. The
	// query is plain text, and an empty one matches all.
	SearchHistory(ctx context.Context, owner, query string, limit int) ([]HistoryEntry, error)

	// Erase removes the owner's facts and history.
	Erase(ctx context.Context, owner string) error
}

// A HistoryEntry tells what happened in a stretch of conversation.
type HistoryEntry struct {
	Time time.Time `json:"time"` // kept to the minute at least
	Text string    `json:"text"` // kept without its outer white space
}

// MemoryTools returns remember, forget and search_history. They act for the
// owner of the session that calls them, and fail outside a session.
func MemoryTools(m Memory) []Tool {
	type fact struct {
		Fact string `json:"fact" jsonschema:"One fact, in one line,minLength=1,maxLength=1000"`
	}
	type query struct {
		Query string `json:"query" jsonschema:"A few words, all of which must occur. Empty for the latest entries."`
	}
	remember := NewTool("remember", "Save a lasting fact about the user for future conversations.",
		forOwner(func(ctx context.Context, owner string, in fact) (string, error) {
			if facts.Of(in.Fact) == "" {
				return "", errors.New("the fact is blank")
			}
			_, err := editFacts(ctx, m, owner, []string{in.Fact}, nil)
			return "Remembered.", err
		}))
	forget := NewTool("forget", "Remove a fact from memory. Quote its whole line.",
		forOwner(func(ctx context.Context, owner string, in fact) (string, error) {
			removed, err := editFacts(ctx, m, owner, nil, []string{in.Fact})
			if err == nil && removed == 0 {
				err = errors.New("no line of memory reads so; quote the whole line")
			}
			return "Forgotten.", err
		}))
	search := NewTool("search_history", "Search your memory and the notes on earlier conversations with this user.",
		forOwner(func(ctx context.Context, owner string, in query) (string, error) {
			return searchMemory(ctx, m, owner, in.Query)
		}))
	remember.Idempotent, forget.Idempotent, search.ReadOnly = true, true, true
	return []Tool{remember, forget, search}
}

func forOwner[In any](fn func(context.Context, string, In) (string, error)) func(context.Context, In) (string, error) {
	return func(ctx context.Context, in In) (string, error) {
		key, ok := KeyFrom(ctx)
		if !ok {
			return "", errors.New("memory is available only in a session")
		}
		return fn(ctx, key.Owner, in)
	}
}

// searchMemory looks through the facts too, since the prompt may not hold them all.
func searchMemory(ctx context.Context, m Memory, owner, query string) (string, error) {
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

func editFacts(ctx context.Context, m Memory, owner string, add, remove []string) (removed int, err error) {
	err = m.EditFacts(ctx, owner, func(page string) string {
		page, removed = facts.Edit(page, add, remove)
		return page
	})
	if err != nil {
		return 0, fmt.Errorf("editing memory: %w", err)
	}
	return removed, nil
}
