package cluster

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent/service/internal/engine"
)

// Whatever the text, each payload must be one that NOTIFY takes, and they must add up to it.
func FuzzOutbox(f *testing.F) {
	f.Add("hello ", uint16(3))
	f.Add("\x00<退😀\u2028", uint16(5000))
	f.Add(strings.Repeat("\x01", 9000), uint16(2))
	f.Fuzz(func(t *testing.T, piece string, times uint16) {
		if !utf8.ValidString(piece) || len(piece)*int(times) > 1<<20 {
			t.Skip()
		}
		var o outbox
		for i := range int(times) {
			o.add(engine.Update{Session: "s", Kind: engine.DraftGrew, Draft: 1, Offset: i * len(piece), Text: piece})
		}
		var got strings.Builder
		for _, payload := range o.take("replica") {
			var n struct{ Updates []engine.Update }
			if err := json.Unmarshal([]byte(payload), &n); err != nil || len(payload) >= 8000 || strings.Contains(payload, "\x00") {
				t.Fatalf("a payload of %d bytes: %v", len(payload), err)
			}
			for _, u := range n.Updates {
				if u.Offset != got.Len() {
					t.Fatalf("offset %d after %d bytes", u.Offset, got.Len())
				}
				got.WriteString(u.Text)
			}
		}
		if got.String() != strings.Repeat(piece, int(times)) {
			t.Error("the pieces do not add up")
		}
	})
}
