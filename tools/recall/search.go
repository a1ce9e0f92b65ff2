package recall

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/facts"
	"github.com/nanoagent/nanoagent/internal/optional"
)

// A result has the facts, then the messages, then the notes. Their scores cannot be compared, so each has its own room.
const (
	factBytes    = maxPassageBytes + 100
	messageBytes = 5000
	noteBytes    = 2000 // and what the messages leave

	maxFacts = 5
)

const (
	nothingFound   = "Nothing matches. Try other words.\n"
	unreadSessions = "Some conversations could not be read, and were not searched.\n"
	rankerFailed   = "Ranking by meaning failed, so these match by words alone.\n"
)

type searcher struct {
	memory  nanoagent.Memory
	opts    Options
	indexes indexCache
}

// findings are quotes of each kind, the best first.
type findings struct {
	facts, messages, notes []quote
	incomplete             bool // some sessions could not be read
}

func (s *searcher) search(ctx context.Context, key nanoagent.Key, in searchArgs) (string, error) {
	q, err := parseQuery(in, s.opts.Location)
	if err != nil {
		return "", err
	}
	src, err := s.openSources(ctx, key)
	if err != nil {
		return "", err
	}
	useRanker := s.opts.Ranker != nil && q.words != ""
	var found, latest findings
	err = s.indexes.use(ctx, key.Owner, func(x *ownerIndex) error {
		src.update(ctx, x)
		if useRanker {
			found = src.find(ctx, x, q, allowance{max(s.opts.Candidates/2, 1), math.MaxInt})
			latest = src.find(ctx, x, q.latest(), allowance{s.opts.Candidates, math.MaxInt})
		} else {
			found = src.find(ctx, x, q, allowance{math.MaxInt, messageBytes})
		}
		return ctx.Err()
	})
	if err != nil {
		return "", err
	}
	if q.words == "" { // the prompt has the latest facts
		found.facts = nil
	}
	if useRanker && s.addRanking(ctx, q.words, &found, latest) != nil {
		return found.format(s.opts.Location) + rankerFailed, ctx.Err()
	}
	return found.format(s.opts.Location), nil
}

// sources are what one search looks through.
type sources struct {
	key          nanoagent.Key
	store        nanoagent.SessionStore
	facts, notes []nanoagent.HistoryEntry // the oldest first
	forgotten    facts.Forgotten
	incomplete   bool
}

func (s *searcher) openSources(ctx context.Context, key nanoagent.Key) (*sources, error) {
	src := &sources{key: key, store: nanoagent.StoreFrom(ctx)}
	if skipper, ok := optional.As[nanoagent.FileSkipper](src.store); ok {
		src.store = skipper.WithoutFiles()
	}
	page, err := s.memory.Facts(ctx, key.Owner)
	if err != nil {
		return nil, fmt.Errorf("reading memory: %w", err)
	}
	// Each fact comes with its heading, without which "peanuts" could be a taste or an allergy.
	for line := range strings.Lines(strings.TrimSpace(facts.Missing("", page, ""))) {
		src.facts = append(src.facts, nanoagent.HistoryEntry{Text: strings.TrimSpace(line)})
	}
	history, err := s.memory.SearchHistory(ctx, key.Owner, "", math.MaxInt32)
	if err != nil {
		return nil, fmt.Errorf("reading history: %w", err)
	}
	src.notes = make([]nanoagent.HistoryEntry, 0, len(history))
	for _, entry := range history {
		if !src.forgotten.Read(entry.Text) {
			src.notes = append(src.notes, entry)
		}
	}
	slices.Reverse(src.notes)
	return src, nil
}

func (src *sources) update(ctx context.Context, x *ownerIndex) {
	x.facts.update(src.facts)
	x.notes.update(src.notes)
	src.incomplete = !x.messages.update(ctx, src.store, src.key)
}

// find returns as much of each kind as fits room.
func (src *sources) find(ctx context.Context, x *ownerIndex, q query, room allowance) findings {
	messages, stale := x.messages.find(ctx, src.store, q, src.key.ID, &src.forgotten, room)
	// A session changed unseen, or cannot be read. It is indexed again, and left out if that does not help.
	for retried := false; len(stale) > 0 && ctx.Err() == nil; retried = true {
		for _, s := range stale {
			x.messages.reset(s)
		}
		src.incomplete = retried || !x.messages.update(ctx, src.store, src.key)
		messages, stale = x.messages.find(ctx, src.store, q, src.key.ID, &src.forgotten, room)
	}
	return findings{
		// Facts have no date. One on the page is not forgotten, even if it once was.
		facts:      x.facts.find(query{words: q.words}, sourceFact, src.facts, new(facts.Forgotten), room),
		messages:   messages,
		notes:      x.notes.find(q, sourceNote, src.notes, &src.forgotten, room),
		incomplete: src.incomplete,
	}
}

// format returns the result that the model is shown.
func (f findings) format(zone *time.Location) string {
	var out strings.Builder
	write := func(quotes []quote, room int) (left int) {
		for i, q := range quotes {
			line := q.format(zone)
			if len(line) > room && i > 0 {
				break
			}
			out.WriteString(line)
			room -= len(line)
		}
		return room
	}
	write(f.facts[:min(len(f.facts), maxFacts)], factBytes)
	left := write(f.messages, messageBytes)
	write(f.notes, noteBytes+left)
	if out.Len() == 0 {
		out.WriteString(nothingFound)
	}
	if f.incomplete {
		out.WriteString(unreadSessions)
	}
	return out.String()
}
