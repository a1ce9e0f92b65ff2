package pgstore

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
)

// chinese returns size bytes of common characters in random order, so that nearly all of its grams differ.
func chinese(seed uint64, size int) string {
	random := rand.New(rand.NewPCG(seed, 1))
	runes := make([]rune, size/3)
	for i := range runes {
		runes[i] = 0x4e00 + random.Int32N(3500)
	}
	return string(runes)
}

func expectSmallIndex(t *testing.T, pool *pgxpool.Pool, textBytes int) {
	t.Helper()
	if size := value[int](t, pool, `SELECT pg_indexes_size('nanoagent_history')`); size > 4*textBytes {
		t.Errorf("%d bytes of text have %d of index", textBytes, size)
	}
}

func expectFound(t *testing.T, s *Store, text string) {
	t.Helper()
	runes := []rune(text)
	found := must(s.SearchHistory(t.Context(), "ada", string(runes[len(runes)-5:]), 10))
	equal(t, true, len(found) == 1 && found[0].Text == text)
	equal(t, 0, len(must(s.SearchHistory(t.Context(), "bob", string(runes[:1]), 10))))
}

func TestTheHistoryIndexIsInProportion(t *testing.T) {
	const total = 900_000
	for _, entries := range []int{1, 300} {
		t.Run(fmt.Sprint("entries=", entries), func(t *testing.T) {
			t.Parallel()
			s := open(t, pgtest.Pool(t))
			for i := range entries {
				check(s.AddHistory(t.Context(), "ada", nanoagent.HistoryEntry{Text: chinese(uint64(i), total/entries)}))
			}
			expectSmallIndex(t, s.pool, total)
			expectFound(t, s, chinese(0, total/entries))
		})
	}
}

func TestMigrationFromVersion1ShrinksTheIndex(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), pgtest.Pool(t)
	for _, script := range []string{"migrations/001.sql", "testdata/v1.sql"} {
		must(pool.Exec(ctx, string(must(os.ReadFile(script)))))
	}
	addAsVersion1 := func(text string) {
		must(pool.Exec(ctx, `INSERT INTO nanoagent_history (owner_hash, time, text, grams) VALUES ($1, now(), $2, $3)`,
			hash("ada"), []byte(text), append(grams(text), ownerGram("ada"))))
	}
	before, after := chinese(1, 450_000), chinese(2, 300)
	addAsVersion1(before)
	s := open(t, pool)
	addAsVersion1(after) // by a replica that has not been replaced yet
	expectSmallIndex(t, pool, len(before))
	expectFound(t, s, before)
	expectFound(t, s, after)
	equal(t, "chat", must(s.ListPage(ctx, "ada", "", 10))[0].Key.ID)
}

func TestAPageOfSessionsReadsOnlyItsOwnRows(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, pgtest.Pool(t))
	must(s.pool.Exec(ctx, `
		INSERT INTO nanoagent_sessions (key, owner_hash, id, updated, last_seq, expires)
		SELECT int4send(n), $1, convert_to('s' || n, 'UTF8'), now(), 1, now() FROM generate_series(10000, 19999) n`, hash("ada")))
	must(s.pool.Exec(ctx, `ANALYZE nanoagent_sessions`))
	plan := must(read(ctx, s, pgx.RowTo[string], "EXPLAIN "+listPageSQL, hash("ada"), []byte("s12000"), 50))
	if plan := strings.Join(plan, "\n"); !strings.Contains(plan, "Presorted Key") || !strings.Contains(plan, "nanoagent_sessions_owner") {
		t.Errorf("the plan is\n%s", plan)
	}
}
