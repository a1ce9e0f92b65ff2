// Package recall has the tools with which a model edits a [nanoagent.Memory], and
// searches it and the owner's conversations.
package recall

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nanoagent/nanoagent"
)

const searchName = "search_history"

// Options adjust the search. The zero value needs no setup.
type Options struct {
	// Ranker adds the host's own ranking to that by words. The default is none.
	Ranker Ranker

	// Candidates is how many messages the Ranker is given, and at most as many notes and facts.
	// Up to half are the best matches by words, and the rest are the latest. The default is 200.
	// A Ranker cannot find what it is not given, but each search reads them all from the store.
	Candidates int

	// IndexBytes bounds the memory that the indexes of all owners take; the default is 256 MiB.
	// Past it, those who searched longest ago lose theirs, and their next search reads
	// their sessions again. The latest owner's index is kept whatever its size.
	IndexBytes int

	// Location is the time zone of the days that the model asks for and the times that it is shown. The default is [time.Local].
	Location *time.Location
}

// A Ranker ranks by something other than words, such as embeddings. It must be safe for concurrent use.
type Ranker interface {
	// Rank returns the indexes in texts of those that bear on the query, the best first. The search
	// shows them and the best matches by words in turn. After an error it shows only the latter,
	// and tells the model so. The texts are of the one owner that [nanoagent.KeyFrom] gives,
	// and none is deleted, rewound or forgotten.
	Rank(ctx context.Context, query string, texts []string) ([]int, error)
}

// Tools returns remember, forget and search_history. They act for the owner of the session
// that calls them, and fail outside a session. The search reads that session's store, and
// keeps an index in memory, so call Tools once and not for each turn.
func Tools(m nanoagent.Memory) []nanoagent.Tool { return ToolsWith(m, Options{}) }

// ToolsWith is [Tools] with options.
func ToolsWith(m nanoagent.Memory, opts Options) []nanoagent.Tool {
	if opts.Candidates <= 0 {
		opts.Candidates = 200
	}
	if opts.IndexBytes <= 0 {
		opts.IndexBytes = 256 << 20
	}
	opts.Location = cmp.Or(opts.Location, time.Local)
	e, s := editor{m}, &searcher{memory: m, opts: opts, indexes: indexCache{maxBytes: opts.IndexBytes}}
	remember := nanoagent.NewTool("remember", "Save a lasting fact about the user for future conversations.", inSession(e.remember))
	forget := nanoagent.NewTool("forget", "Remove a fact from memory. Quote its whole line.", inSession(e.forget))
	search := nanoagent.NewTool(searchName,
		"Search all that was said in conversations with this user, your notes on them, and your memory. The best matches come first.",
		inSession(s.search))
	remember.Idempotent, forget.Idempotent, search.ReadOnly = true, true, true
	return []nanoagent.Tool{remember, forget, search}
}

func inSession[In any](fn func(context.Context, nanoagent.Key, In) (string, error)) func(context.Context, In) (string, error) {
	return func(ctx context.Context, in In) (string, error) {
		key, ok := nanoagent.KeyFrom(ctx)
		if !ok {
			return "", errors.New("memory is available only in a session")
		}
		return fn(ctx, key, in)
	}
}
