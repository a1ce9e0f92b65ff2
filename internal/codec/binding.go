package codec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
)

// Claude binds each thinking block to the instructions, tools and messages before it,
// and to the block before it. It refuses a request in which any of that has changed,
// though blocks may be left out from the front. So each block is stored with a stamp
// that says what it was bound to, and goes back only while that still holds.

// stampMark separates a signature from the stamp that follows it.
const stampMark = "\tbound:"

// A stamp describes the request that a turn's thinking answered.
type stamp struct {
	prefix   uint32 // the checksum of that request, without its thinking
	previous int    // the index of the last turn whose thinking it held, or -1
	first    int    // the index of the first such turn, before which none may be put back
}

func (s stamp) String() string {
	return fmt.Sprintf("%s%08x.%d.%d", stampMark, s.prefix, s.previous, s.first)
}

func isThinking(p nanoagent.Part) bool { return p.Kind == nanoagent.PartReasoning && p.Signature != "" }

// addStamp stamps the thinking of a reply.
func addStamp(m *nanoagent.Message, s stamp) {
	for i, p := range m.Parts {
		if isThinking(p) {
			m.Parts[i].Signature += s.String()
		}
	}
}

// cutStamps returns msgs as the vendor wrote them, and the stamp that they had, if any.
func cutStamps(msgs []nanoagent.Message) (unstamped []nanoagent.Message, found *stamp) {
	unstamped = msgs
	for i := range msgs {
		for j, p := range msgs[i].Parts {
			at := strings.LastIndex(p.Signature, stampMark)
			if at < 0 {
				continue
			}
			if found == nil {
				unstamped, found = cloneMessages(msgs), new(stamp)
				_, _ = fmt.Sscanf(p.Signature[at+len(stampMark):], "%x.%d.%d", &found.prefix, &found.previous, &found.first) // a damaged one matches nothing
			}
			unstamped[i].Parts[j].Signature = p.Signature[:at]
		}
	}
	return unstamped, found
}

func cloneMessages(msgs []nanoagent.Message) []nanoagent.Message {
	out := make([]nanoagent.Message, len(msgs))
	for i := range msgs {
		out[i] = msgs[i].Clone()
	}
	return out
}

// withoutThinking returns msgs without their reasoning, or nil if none of it is signed by this model.
func (m *Model) withoutThinking(msgs []nanoagent.Message) []nanoagent.Message {
	if !slices.ContainsFunc(msgs, func(msg nanoagent.Message) bool { return m.Wrote(&msg) && slices.ContainsFunc(msg.Parts, isThinking) }) {
		return nil
	}
	out := cloneMessages(msgs)
	for i := range out {
		out[i].Parts = slices.DeleteFunc(out[i].Parts, func(p nanoagent.Part) bool { return p.Kind == nanoagent.PartReasoning })
	}
	return out
}

// keepValidThinking sets dropThinking on the turns whose thinking would be refused, and returns
// the indexes of the first and last turn that keep their own, or -1. It follows the stamps back from the newest
// valid one. Thinking without a stamp goes back, unless a later stamp skips it or shows a change.
func keepValidThinking(turns []turn) (first, last int) {
	first, last = -1, -1
	earliest := 0
	previous, chained, changed := -1, false, false
	for i := len(turns) - 1; i >= 0; i-- {
		t := &turns[i]
		switch {
		case t.bare == nil:
			continue
		case chained:
			t.dropThinking = i != previous || i < earliest
		case t.stamp != nil:
			t.dropThinking = t.stamp.prefix != t.prefix
		default:
			t.dropThinking = changed
		}
		if changed = changed || t.dropThinking; t.dropThinking {
			continue
		}
		first, last, chained = i, max(last, i), t.stamp != nil
		if changed = false; chained {
			previous, earliest = t.stamp.previous, max(earliest, t.stamp.first)
		}
	}
	return first, last
}
