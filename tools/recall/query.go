package recall

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/internal/rank"
)

type searchArgs struct {
	Query string `json:"query" jsonschema:"A question or some words, in the language of the conversation. Empty for the latest."`
	From  string `json:"from,omitempty" jsonschema:"The first day to search, as YYYY-MM-DD"`
	To    string `json:"to,omitempty" jsonschema:"The last day to search, as YYYY-MM-DD"`
}

// A query is what a search asks for. Without words it asks for the latest.
type query struct {
	words       string
	from, until time.Time // until is not included, and a zero time sets no bound
}

func parseQuery(in searchArgs, zone *time.Location) (q query, err error) {
	q.words = strings.TrimSpace(in.Query)
	if in.From != "" {
		if q.from, err = time.ParseInLocation(time.DateOnly, in.From, zone); err != nil {
			return q, fmt.Errorf("from must be a day such as 2025-03-31: %w", err)
		}
	}
	if in.To != "" {
		last, err := time.ParseInLocation(time.DateOnly, in.To, zone)
		if err != nil {
			return q, fmt.Errorf("to must be a day such as 2025-03-31: %w", err)
		}
		if last.Before(q.from) {
			return q, errors.New("from is later than to")
		}
		q.until = last.AddDate(0, 0, 1)
	}
	return q, nil
}

func (q query) hasDates() bool { return !q.from.IsZero() || !q.until.IsZero() }

// covers reports whether t is within the query's days. An unknown time is within no range.
func (q query) covers(t time.Time) bool {
	return !q.hasDates() || !t.IsZero() && !t.Before(q.from) && (q.until.IsZero() || t.Before(q.until))
}

// latest returns the query for the same days without its words.
func (q query) latest() query { return query{from: q.from, until: q.until} }

// scores returns the scores of an index's n documents. Without words they are all equal, which puts the last added first.
func (q query) scores(index *rank.Index, n int) []float32 {
	if q.words != "" {
		return index.Scores(q.words)
	}
	scores := make([]float32, n)
	for i := range scores {
		scores[i] = 1
	}
	return scores
}
