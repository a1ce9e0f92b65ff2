// Package rank orders documents by how well their words match a query, with BM25.
package rank

import (
	"cmp"
	"container/heap"
	"encoding/binary"
	"iter"
	"math"
)

const (
	defaultSaturation = 2
	lengthPenalty     = 0.75 // BM25's b: how much less a word counts in a long document

	// minorWeight is the share of its score that a minor term adds.
	minorWeight = 0.2

	removed = -1 // in place of a document's length
)

// A Field is a part of a document. Each of its words counts Weight times.
type Field struct {
	Text   string
	Weight int
}

// An Index holds hashes of its documents' words, and none of their text. The zero
// value is empty. It is not safe for concurrent use.
type Index struct {
	// Saturation is BM25's k1: the count at which a word earns half of what it can. 0 means 2.
	// Weights multiply counts, so it should grow with them.
	Saturation float32

	analyzer analyzer
	postings map[term]*postingList
	lengths  []float32 // by document
	counts   map[term]int

	live         int
	totalLength  float64
	postingBytes int
}

// A postingList says which documents hold a term. For each it has two varints:
// the distance from the document before, and the term's weighted count.
type postingList struct {
	data []byte
	last int
}

// Add adds a document and returns its number. The first is 0.
func (x *Index) Add(fields ...Field) int {
	if x.postings == nil {
		x.postings, x.counts = map[term]*postingList{}, map[term]int{}
	}
	doc, length := len(x.lengths), 0
	for _, field := range fields {
		x.analyzer.document(field.Text, func(t term, minor bool) {
			x.counts[t] += field.Weight
			if !minor {
				length += field.Weight
			}
		})
	}
	for t, count := range x.counts {
		list := x.postings[t]
		if list == nil {
			list = new(postingList)
			x.postings[t] = list
		}
		x.postingBytes -= cap(list.data)
		list.data = binary.AppendUvarint(list.data, uint64(doc-list.last))
		list.data = binary.AppendUvarint(list.data, uint64(count))
		list.last = doc
		x.postingBytes += cap(list.data)
	}
	if len(x.counts) > 1000 { // a map never shrinks, and each later document would walk all of it
		x.counts = map[term]int{}
	}
	clear(x.counts)
	x.lengths = append(x.lengths, float32(length))
	x.live++
	x.totalLength += float64(float32(length))
	return doc
}

// Remove makes scores what they would be had the document never been added.
// Its room is not freed: see [Index.Wasteful].
func (x *Index) Remove(doc int) {
	if x.lengths[doc] != removed {
		x.live--
		x.totalLength -= float64(x.lengths[doc])
		x.lengths[doc] = removed
	}
}

// Wasteful reports whether most documents have been removed, so that it pays to build a new index.
func (x *Index) Wasteful() bool { return len(x.lengths) > 2*x.live }

// Bytes estimates the memory that the index takes.
func (x *Index) Bytes() int {
	const perTerm, perWord = 64, 40
	return x.postingBytes + perTerm*len(x.postings) + perWord*len(x.analyzer.stems) + 4*cap(x.lengths)
}

// Scores returns each document's score by its number, which is 0 if it does not match.
// Minor terms, such as "the" and "off", only order the documents that other
// terms match, unless the query has no others.
func (x *Index) Scores(query string) []float32 {
	scores := make([]float32, len(x.lengths))
	major, minor := queryTerms(query)
	if len(major) == 0 {
		major, minor = minor, nil
	}
	averageLength := float32(max(x.totalLength/float64(max(x.live, 1)), 1))
	saturation := cmp.Or(x.Saturation, defaultSaturation)
	matches := make([]posting, 0, x.live)
	for i, t := range append(major, minor...) {
		matches = x.appendPostings(matches[:0], t)
		n := float64(len(matches))
		weight := float32(math.Log(1 + (float64(x.live)-n+0.5)/(n+0.5)))
		isMinor := i >= len(major)
		if isMinor {
			weight *= minorWeight
		}
		for _, m := range matches {
			if !isMinor || scores[m.doc] > 0 {
				damping := saturation * (1 - lengthPenalty + lengthPenalty*x.lengths[m.doc]/averageLength)
				scores[m.doc] += weight * m.count / (m.count + damping)
			}
		}
	}
	return scores
}

type posting struct {
	doc   int32
	count float32
}

// appendPostings appends the documents that hold t and have not been removed.
func (x *Index) appendPostings(matches []posting, t term) []posting {
	list := x.postings[t]
	if list == nil {
		return matches
	}
	for data, doc := list.data, int32(0); len(data) > 0; {
		distance, n := binary.Uvarint(data)
		count, m := binary.Uvarint(data[n:])
		data, doc = data[n+m:], doc+int32(distance)
		if x.lengths[doc] != removed {
			matches = append(matches, posting{doc, float32(count)})
		}
	}
	return matches
}

// Best yields the places of the scores above 0, the highest first, and the later
// of two equal ones first. It sorts only as many as are taken.
func Best[S float32 | float64](scores []S) iter.Seq[int] {
	return func(yield func(int) bool) {
		h := &scoreHeap[S]{scores: scores, places: make([]int32, 0, len(scores))}
		for i, score := range scores {
			if score > 0 {
				h.places = append(h.places, int32(i))
			}
		}
		for heap.Init(h); h.Len() > 0 && yield(int(h.places[0])); {
			heap.Pop(h)
		}
	}
}

type scoreHeap[S float32 | float64] struct {
	scores []S
	places []int32
}

func (h *scoreHeap[S]) Len() int      { return len(h.places) }
func (h *scoreHeap[S]) Swap(i, j int) { h.places[i], h.places[j] = h.places[j], h.places[i] }
func (h *scoreHeap[S]) Push(v any)    { h.places = append(h.places, v.(int32)) }

func (h *scoreHeap[S]) Less(i, j int) bool {
	a, b := h.places[i], h.places[j]
	return h.scores[a] > h.scores[b] || h.scores[a] == h.scores[b] && a > b
}

func (h *scoreHeap[S]) Pop() any {
	last := h.places[len(h.places)-1]
	h.places = h.places[:len(h.places)-1]
	return last
}
