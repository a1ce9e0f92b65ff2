package pgstore

import (
	"context"
	"crypto/sha256"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxQueryGrams = 64 // more would hardly narrow a search
	pageEntries   = 500
)

// Facts implements [nanoagent.Memory].
func (s *Store) Facts(ctx context.Context, owner string) (string, error) {
	pages, err := read(ctx, s, toString, `SELECT page FROM nanoagent_facts WHERE owner_hash = $1`, hash(owner))
	return strings.Join(pages, ""), err
}

// EditFacts implements [nanoagent.Memory]. No connection is held while edit runs:
// if another replica has changed the page meanwhile, edit runs again.
func (s *Store) EditFacts(ctx context.Context, owner string, edit func(page string) string) error {
	leave, err := s.editors.Lock(ctx, owner)
	if err != nil {
		return err
	}
	defer leave()
	for {
		old, err := s.Facts(ctx, owner)
		if err != nil {
			return err
		}
		page := text.Valid(edit(old))
		if page == old {
			return nil
		}
		sql := `UPDATE nanoagent_facts SET page = $2 WHERE owner_hash = $1 AND sha256(page) = $3`
		if old == "" { // only then, or an edit could bring back a page that was erased
			sql = `INSERT INTO nanoagent_facts AS f (owner_hash, page) VALUES ($1, $2)
				ON CONFLICT (owner_hash) DO UPDATE SET page = $2 WHERE sha256(f.page) = $3`
		}
		sum := sha256.Sum256([]byte(old))
		changed, err := s.exec(ctx, s.pool, sql, hash(owner), []byte(page), sum[:])
		if changed > 0 || err != nil && !rolledBack(err) {
			return err
		}
	}
}

// AddHistory implements [nanoagent.Memory].
func (s *Store) AddHistory(ctx context.Context, owner string, entry nanoagent.HistoryEntry) error {
	return s.addHistory(ctx, s.pool, owner, entry)
}

func (s *Store) addHistory(ctx context.Context, db db, owner string, entry nanoagent.HistoryEntry) error {
	body := text.Valid(strings.TrimSpace(entry.Text))
	_, err := s.exec(ctx, db, `INSERT INTO nanoagent_history (owner_hash, time, text, grams) VALUES ($1, $2, $3, $4)`,
		hash(owner), entry.Time, []byte(body), append(grams(body), ownerGram(owner)))
	return err
}

const (
	latestSQL = `SELECT num, time, text FROM nanoagent_history WHERE owner_hash = $1 AND num < $2 ORDER BY num DESC LIMIT $3`

	// The index holds the buckets that the grams fall in, so the grams themselves are checked too.
	searchSQL = `SELECT num, time, text FROM nanoagent_history
		WHERE owner_hash = $1 AND num < $2 AND grams @> $4 AND nanoagent_buckets(grams) @> nanoagent_buckets($4)
		ORDER BY num DESC LIMIT $3`
)

// SearchHistory implements [nanoagent.Memory]. An index of short substrings
// finds the candidates, in any script and with no need for spaces.
func (s *Store) SearchHistory(ctx context.Context, owner, query string, limit int) ([]nanoagent.HistoryEntry, error) {
	type row struct {
		Num  int64
		Time time.Time
		Text []byte
	}
	sql, wanted := latestSQL, []any(nil)
	if g := grams(query); len(g) > 0 {
		sql, wanted = searchSQL, []any{append(g[:min(len(g), maxQueryGrams)], ownerGram(owner))}
	}
	var found []nanoagent.HistoryEntry
	before := int64(math.MaxInt64)
	for size := min(limit, pageEntries); len(found) < limit; size = min(4*size, pageEntries) {
		rows, err := read(ctx, s, pgx.RowToStructByPos[row], sql, append([]any{hash(owner), before, size}, wanted...)...)
		if err != nil {
			return nil, err
		}
		for _, r := range rows {
			before = r.Num
			if entry := (nanoagent.HistoryEntry{Time: r.Time, Text: string(r.Text)}); len(found) < limit && text.Matches(entry.Text, query) {
				found = append(found, entry)
			}
		}
		if len(rows) < size {
			break
		}
	}
	return found, nil
}

// grams hashes every three characters in a row of each word in s, and every one
// or two that are not all ASCII: a Chinese word is often no longer. So whatever
// matches a query has all of the query's grams. They are stored, and must not change.
func grams(s string) []int32 {
	seen := map[int32]bool{}
	for word := range strings.FieldsSeq(strings.ToLower(s)) {
		runes := []rune(word)
		for i := range runes {
			for n := 1; n <= 3 && i+n <= len(runes); n++ {
				if gram := string(runes[i : i+n]); n == 3 || len(gram) > n {
					seen[int32(crc32.ChecksumIEEE([]byte(gram)))] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(seen))
}

// ownerGram lets the index leave out other owners' entries. It must come last in a list of grams.
func ownerGram(owner string) int32 { return int32(crc32.ChecksumIEEE(hash(owner))) }

// Erase implements [nanoagent.Memory].
func (s *Store) Erase(ctx context.Context, owner string) error {
	_, err := s.write(ctx, `
		WITH facts AS (DELETE FROM nanoagent_facts WHERE owner_hash = $1)
		DELETE FROM nanoagent_history WHERE owner_hash = $1`, hash(owner))
	return err
}
