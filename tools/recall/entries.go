package recall

import (
	"unsafe"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/facts"
	"github.com/nanoagent/nanoagent/internal/rank"
)

const sourceFact, sourceNote = "fact", "note"

// An entryIndex ranks notes, or facts. Each search reads them all, since people may edit them by hand.
type entryIndex struct {
	words    rank.Index
	hashes   []uint64       // of the entries, the oldest first
	passages []entryPassage // by their number in words
}

type entryPassage struct {
	entry int32
	span
}

func (x *entryIndex) bytes() int {
	return x.words.Bytes() + 8*cap(x.hashes) + int(unsafe.Sizeof(entryPassage{}))*cap(x.passages)
}

// update indexes the entries that were added, or all of them if an earlier one has changed.
func (x *entryIndex) update(entries []nanoagent.HistoryEntry) {
	for i, hash := range x.hashes {
		if i == len(entries) || hash != hashOf(entries[i].Text) {
			*x = entryIndex{}
			break
		}
	}
	for i := len(x.hashes); i < len(entries); i++ {
		s := entries[i].Text
		x.hashes = append(x.hashes, hashOf(s))
		for at := range splitPassages(s) {
			x.words.Add(rank.Field{Text: s[at.start:at.end], Weight: 1})
			x.passages = append(x.passages, entryPassage{int32(i), at})
		}
	}
}

// find returns the best passages of the entries that were last given to update.
func (x *entryIndex) find(q query, source string, entries []nanoagent.HistoryEntry, forgotten *facts.Forgotten, room allowance) (found []quote) {
	scores := q.scores(&x.words, len(x.passages))
	for doc := range rank.Best(scores) {
		p := x.passages[doc]
		entry := entries[p.entry]
		if !q.covers(entry.Time) {
			continue
		}
		if s, ok := excerpt(entry.Text, p.span, forgotten); ok {
			if !room.take(p.span) {
				break
			}
			found = append(found, quote{source, entry.Time, s})
		}
	}
	return found
}
