package nanoagent

import (
	"context"
	"time"
)

// Memory is what an agent keeps about each owner between conversations: a page
// of lasting facts, one to a line, and a dated history. It is safe for concurrent
// use, any string names an owner, and owners share nothing. An unknown owner's
// memory is empty. Package store/storetest checks this contract, and package
// tools/recall lets the model search and edit it.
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
