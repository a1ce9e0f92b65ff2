// Package progress notices a model that goes round in circles.
package progress

import "hash/maphash"

// A Watch compares the steps of a turn. The zero value has seen none.
type Watch struct {
	Repeats int // steps in a row that were not new

	step maphash.Hash
	seen map[uint64]bool
}

// Note adds a piece of a call, or of its result, to the step under way.
func (w *Watch) Note(text string, data []byte) {
	_, _ = w.step.WriteString(text)
	_, _ = w.step.Write(data)
}

// EndStep counts the step as a repeat if any earlier one matches, which catches cycles too.
func (w *Watch) EndStep() {
	sum := w.step.Sum64()
	w.step.Reset()
	if w.seen[sum] {
		w.Repeats++
		return
	}
	if w.seen == nil {
		w.seen = map[uint64]bool{}
	}
	w.seen[sum], w.Repeats = true, 0
}
