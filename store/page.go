package store

import (
	"context"
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/optional"
)

// A Pager is a [nanoagent.SessionStore] that can list some of an owner's sessions without
// reading them all. It is optional: without it, [ListPage] lists them all for each page.
type Pager interface {
	// ListPage returns the first limit sessions of List whose ids sort after the given one,
	// which need not exist. So it never returns the empty id. The limit is at least 1.
	ListPage(ctx context.Context, owner, after string, limit int) ([]nanoagent.SessionInfo, error)
}

// ListPage is [Pager.ListPage] for any store. For the first page, after is "".
// For each later one it is the last id of the page before.
func ListPage(ctx context.Context, sessions nanoagent.SessionStore, owner, after string, limit int) ([]nanoagent.SessionInfo, error) {
	if limit < 1 {
		return nil, nil
	}
	if pager, ok := optional.As[Pager](sessions); ok {
		return pager.ListPage(ctx, owner, after, limit)
	}
	list, err := sessions.List(ctx, owner)
	list = slices.DeleteFunc(list, func(s nanoagent.SessionInfo) bool { return s.Key.ID <= after })
	return list[:min(limit, len(list))], err
}
