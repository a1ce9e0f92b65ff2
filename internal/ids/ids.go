// Package ids keeps track of the ids of calls and turns.
package ids

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/nanoagent/nanoagent/internal/text"
)

// ours matches the replacements of an era, which no other can repeat.
var ours = regexp.MustCompile(`_\d+_r\d+$`)

// Calls holds the call ids of a history. The zero value is empty.
type Calls struct {
	// Where earlier messages are missing, Era is a number that no earlier stretch
	// had, and Recent is what [Calls.All] returned then.
	Era    int64
	Recent []byte

	used map[string]bool
}

// All returns Recent with the ids that have come since.
func (c *Calls) All() []byte {
	recent := slices.Clip(c.Recent)
	for _, id := range slices.Sorted(maps.Keys(c.used)) {
		if !ours.MatchString(id) && !Known(recent, id) {
			recent = Remember(recent, id)
		}
	}
	return recent
}

// Add notes an id that the history already holds.
func (c *Calls) Add(id string) {
	if c.used == nil {
		c.used = map[string]bool{}
	}
	c.used[id] = true
}

// Claim returns id, or a replacement if it is empty or taken. Others must stay, since
// signed reasoning can name them. The choice depends only on the history, so that the
// same history is always sent the same way.
func (c *Calls) Claim(id string) string {
	id = text.Valid(id)
	free := id != "" && !c.used[id] && (c.Era == 0 || !ours.MatchString(id) && !Known(c.Recent, id))
	for base, n := cmp.Or(text.Head(id, 24), "call"), len(c.used)+1; !free; n++ {
		if id = fmt.Sprintf("%s_%d", base, n); c.Era != 0 {
			id = fmt.Sprintf("%s_r%d", id, c.Era)
		}
		free = !c.used[id]
	}
	c.Add(id)
	return id
}

const (
	hashBytes = 8
	maxRecent = 1000
)

// Remember adds an id to recent, which keeps a short hash of each of the last 1,000.
func Remember(recent []byte, id string) []byte {
	recent = append(recent, hash(id)...)
	return recent[max(0, len(recent)-maxRecent*hashBytes):]
}

// Known reports whether recent holds id.
func Known(recent []byte, id string) bool {
	want := hash(id)
	for h := range slices.Chunk(recent, hashBytes) {
		if bytes.Equal(h, want) {
			return true
		}
	}
	return false
}

func hash(id string) []byte {
	sum := sha256.Sum256([]byte(id))
	return sum[:hashBytes]
}

// Clone returns a copy in which ids can be claimed on trial.
func (c *Calls) Clone() *Calls { return &Calls{Era: c.Era, Recent: c.Recent, used: maps.Clone(c.used)} }
