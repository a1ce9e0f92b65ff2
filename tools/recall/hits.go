package recall

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/facts"
	"github.com/nanoagent/nanoagent/internal/rank"
	"github.com/nanoagent/nanoagent/internal/readahead"
)

// neighbourShares are the parts of its score that a passage lends to those 1, 2 and 3
// places from it. An answer often has none of the words of the question before it.
var neighbourShares = [...]float32{0.4, 0.2, 0.1}

const (
	// searchedShare is what is left of the score of a passage whose turn searched the history. Such a
	// turn repeats a question and its answer, and would else come before the place where that was first said.
	searchedShare = 0.1

	// maxRepeats is how often the same text is quoted from different times.
	maxRepeats = 2

	// maxSkippedRecords is how far reading on in a log is cheaper than asking for a later place.
	maxSkippedRecords = 4
)

// scores ranks the passages. It leaves out the turn under way in the current session, which the model has before it.
func (x *messageIndex) scores(q query, current string) []float64 {
	own, scores := q.scores(&x.words, len(x.passages)), make([]float64, len(x.passages))
	var underWay []int32
	if s := x.sessions[current]; s != nil && s.turnSeq > 0 {
		underWay = s.docs[x.firstFrom(s, s.turnSeq, 0):]
	}
	for _, doc := range underWay {
		own[doc] = 0
	}
	for doc, score := range own {
		switch p := &x.passages[doc]; {
		case score == 0 || p.session == nil:
		case q.words == "":
			scores[doc] = float64(max(p.millis, 1))
		case p.searched:
			scores[doc] += float64(score * searchedShare)
		default:
			scores[doc] += float64(score)
			for i, share := range neighbourShares {
				for _, position := range [...]int{int(p.position) - i - 1, int(p.position) + i + 1} {
					if 0 <= position && position < len(p.session.docs) {
						scores[p.session.docs[position]] += float64(score * share)
					}
				}
			}
		}
	}
	for _, doc := range underWay {
		scores[doc] = 0
	}
	for doc := 0; doc < len(scores) && q.hasDates(); doc++ {
		if scores[doc] > 0 && !q.covers(time.UnixMilli(x.passages[doc].millis)) {
			scores[doc] = 0
		}
	}
	return scores
}

// candidates yields the best passages, without the copies that forks make and with few repeats.
func (x *messageIndex) candidates(q query, current string) iter.Seq[passage] {
	return func(yield func(passage) bool) {
		times := map[uint64][]int64{} // at which each text has been yielded
		for doc := range rank.Best(x.scores(q, current)) {
			p := x.passages[doc]
			if seen := times[p.hash]; len(seen) < maxRepeats && !slices.Contains(seen, p.millis) {
				if times[p.hash] = append(seen, p.millis); !yield(p) {
					return
				}
			}
		}
	}
}

// find returns the best passages as the store has them now. It also returns
// the sessions in which one is no longer where the index has it.
func (x *messageIndex) find(ctx context.Context, store nanoagent.SessionStore, q query, current string, forgotten *facts.Forgotten, room allowance) (found []quote, stale []*session) {
	next, stop := iter.Pull(x.candidates(q, current))
	defer stop()
	// Each round reads what would fill the room. Another follows if some of that cannot be shown.
	for p, more := next(); more && ctx.Err() == nil; {
		var batch []passage
		for left := room; more && left.take(p.span); p, more = next() {
			batch = append(batch, p)
		}
		if len(batch) == 0 {
			break
		}
		for i, m := range readMessages(ctx, store, batch) {
			hit, said := batch[i], spokenText(m)
			if int(hit.end) > len(said) || hashOf(said[hit.start:hit.end]) != hit.hash {
				stale = append(stale, hit.session)
			} else if s, ok := excerpt(said, hit.span, forgotten); ok && room.take(hit.span) {
				found = append(found, quote{string(m.Role), m.Time, s})
			}
		}
		if len(stale) > 0 {
			break
		}
	}
	return found, stale
}

// readMessages returns the message at each passage's place, or an empty one if it cannot be read.
func readMessages(ctx context.Context, store nanoagent.SessionStore, passages []passage) []nanoagent.Message {
	order := make([]int, len(passages))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := &passages[i], &passages[j]
		return cmp.Or(cmp.Compare(a.session.key.ID, b.session.key.ID), cmp.Compare(a.seq, b.seq))
	})
	messages := make([]nanoagent.Message, len(passages))
	for len(order) > 0 {
		first, waiting := passages[order[0]], len(order)
		isNextWithin := func(seq int64) bool {
			return len(order) > 0 && passages[order[0]].session == first.session && passages[order[0]].seq <= seq
		}
		for rec, err := range store.Records(readahead.Few(ctx), first.session.key, first.seq-1) {
			if err != nil {
				break
			}
			for transcript := rec.Transcript(); isNextWithin(rec.Seq); order = order[1:] {
				if p := passages[order[0]]; p.seq == rec.Seq && int(p.message) < len(transcript) {
					messages[order[0]] = transcript[p.message]
				}
			}
			if !isNextWithin(rec.Seq + maxSkippedRecords) {
				break
			}
		}
		if len(order) == waiting {
			order = order[1:]
		}
	}
	return messages
}
