package pgstore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/store/filestore"
)

func TestReplicasMigrateAtOnce(t *testing.T) {
	for name, url := range map[string]func(testing.TB) string{"direct": pgtest.URL, "PgBouncer": pgtest.BouncerURL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pool := pgtest.Connect(t, url(t))
			var wg sync.WaitGroup
			for range 10 {
				wg.Go(func() {
					if _, err := Open(t.Context(), pool, Options{}); err != nil {
						t.Error(err)
					}
				})
			}
			wg.Wait()
			equal(t, len(must(migrations.ReadDir("migrations"))), value[int](t, pool, `SELECT count(*) FROM nanoagent_migrations`, pgx.QueryExecModeExec))

			must(pool.Exec(t.Context(), `INSERT INTO nanoagent_migrations VALUES (99)`))
			_, err := Open(t.Context(), pool, Options{})
			wantError(t, err, "format version 99")
			_, err = Open(t.Context(), pool, Options{Lease: 30})
			wantError(t, err, "Options.Lease is 30ns")
		})
	}
}

func TestAPageOfRecordsIsBoundedInBytes(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, pgtest.Pool(t))
	big := strings.Repeat("x", pageBytes*2/3)
	check(add(t, s, key, note(1, big), note(2, big), note(3, big+big), note(4, "a"), note(5, big)))
	page := must(read(ctx, s, pgx.RowToStructByPos[recordRow], pageSQL, keyHash(key), (*int64)(nil), 0, pageRecords, pageBytes))
	equal(t, 2, len(page))
	var seqs []int64
	for rec, err := range s.Records(ctx, key, 0) {
		check(err)
		seqs = append(seqs, rec.Seq)
	}
	equal(t, []int64{1, 2, 3, 4, 5}, seqs)
}

func TestDeleteAndEraseLeaveNoRows(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, pgtest.Pool(t))
	check(errors.Join(add(t, s, key, note(1, "a")), add(t, s, nanoagent.Key{ID: "unused"}),
		s.EditFacts(ctx, key.Owner, adding("a")), s.AddHistory(ctx, key.Owner, nanoagent.HistoryEntry{Text: "a"})))
	check(errors.Join(s.Delete(ctx, key), s.Delete(ctx, key), s.Erase(ctx, key.Owner)))
	for _, table := range []string{"sessions", "records", "facts", "history"} {
		equal(t, 0, value[int](t, s.pool, "SELECT count(*) FROM nanoagent_"+table))
	}
}

func TestAMissingRecordIsAnError(t *testing.T) {
	t.Parallel()
	s := open(t, pgtest.Pool(t))
	for seq := range 3 {
		key := nanoagent.Key{ID: fmt.Sprint(seq)}
		check(add(t, s, key, note(1, "a"), note(2, "b"), note(3, "c")))
		must(s.pool.Exec(t.Context(), `DELETE FROM nanoagent_records WHERE seq = $1`, seq+1))
		_, err := s.Tail(t.Context(), key)
		wantError(t, err, "damaged")
	}
}

func TestAnEditDoesNotBringBackAnErasedPage(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, pgtest.Pool(t))
	check(s.EditFacts(ctx, "ada", adding("- secret\n")))
	erase := sync.OnceFunc(func() { check(s.Erase(ctx, "ada")) })
	check(s.EditFacts(ctx, "ada", func(page string) string { erase(); return page + "- new\n" }))
	equal(t, "- new\n", must(s.Facts(ctx, "ada")))
}

// fillHistory gives an owner one entry on lemons and then n on other things.
func fillHistory(t testing.TB, s *Store, n int) {
	for _, text := range []string{"阳台上的柠檬树 needs water", "今天讨论了天气 and the weather"} {
		check(s.AddHistory(t.Context(), "ada", nanoagent.HistoryEntry{Text: text}))
	}
	must(s.pool.Exec(t.Context(), fmt.Sprintf(`
		INSERT INTO nanoagent_history (owner_hash, time, text, grams)
		SELECT owner_hash, time, text, grams FROM nanoagent_history, generate_series(2, %d) WHERE num = 2`, n)))
	must(s.pool.Exec(t.Context(), `VACUUM ANALYZE nanoagent_history`))
}

func TestSearchUsesTheIndex(t *testing.T) {
	t.Parallel()
	s := open(t, pgtest.Pool(t))
	fillHistory(t, s, 10_000)
	for _, query := range []string{"树", "柠檬", "台上的柠", "WATER"} {
		equal(t, 1, len(must(s.SearchHistory(t.Context(), "ada", query, 10))))
		plan := must(read(t.Context(), s, pgx.RowTo[string], "EXPLAIN "+searchSQL, hash("ada"), math.MaxInt64, 10, append(grams(query), ownerGram("ada"))))
		if plan := strings.Join(plan, "\n"); !strings.Contains(plan, "nanoagent_history_grams") {
			t.Errorf("the plan for %q is\n%s", query, plan)
		}
	}
}

func BenchmarkSearchHistory(b *testing.B) {
	for _, entries := range []int{1000, 100_000} {
		s := open(b, pgtest.Pool(b))
		fillHistory(b, s, entries)
		for _, query := range []string{"柠檬", "天气"} {
			b.Run(fmt.Sprintf("%s/entries=%d", query, entries), func(b *testing.B) {
				for b.Loop() {
					must(s.SearchHistory(b.Context(), "ada", query, 10))
				}
			})
		}
	}
}

func BenchmarkTail(b *testing.B) {
	s := open(b, pgtest.Pool(b))
	for _, n := range []int64{100, 100_000} {
		key, records := nanoagent.Key{ID: fmt.Sprint(n)}, make([]nanoagent.Record, n)
		for i := range n {
			records[i] = note(i+1, "text")
		}
		records[n-20].Checkpoint = &nanoagent.Checkpoint{}
		check(add(b, s, key, records...))
		must(s.pool.Exec(b.Context(), `ANALYZE`))
		b.Run(fmt.Sprint("records=", n), func(b *testing.B) {
			for b.Loop() {
				must(s.Tail(b.Context(), key))
			}
		})
	}
}

func add(t testing.TB, store nanoagent.SessionStore, key nanoagent.Key, records ...nanoagent.Record) error {
	l := must(store.Hold(t.Context(), key))
	return errors.Join(l.Append(t.Context(), records...), l.Release())
}

func adding(line string) func(string) string { return func(page string) string { return page + line } }

// A snapshot is all that a pair of stores holds.
type snapshot struct {
	Logs    map[nanoagent.Key][]nanoagent.Record
	Facts   []string
	History [][]nanoagent.HistoryEntry
}

func snap(ctx context.Context, sessions nanoagent.SessionStore, memory nanoagent.Memory, owners ...string) snapshot {
	s := snapshot{Logs: map[nanoagent.Key][]nanoagent.Record{}}
	for _, owner := range must(sessions.Owners(ctx)) {
		for _, info := range must(sessions.List(ctx, owner)) {
			for rec, err := range sessions.Records(ctx, info.Key, 0) {
				s.Logs[info.Key] = append(s.Logs[info.Key], must(rec, err))
			}
		}
	}
	for _, owner := range owners {
		s.Facts = append(s.Facts, must(memory.Facts(ctx, owner)))
		s.History = append(s.History, must(memory.SearchHistory(ctx, owner, "", math.MaxInt)))
	}
	return s
}

func sampleFiles(t *testing.T) (dir string, sessions *filestore.Sessions, memory *filestore.Memory) {
	dir = t.TempDir()
	check(os.CopyFS(dir, os.DirFS("../filestore/testdata/v1")))
	return dir, must(filestore.OpenSessions(filepath.Join(dir, "sessions"))), must(filestore.OpenMemory(filepath.Join(dir, "memory")))
}

func TestImport(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), pgtest.Pool(t)
	dir, sessions, memory := sampleFiles(t)
	odd := strings.Repeat("长\x00\xff", 100)
	var long []nanoagent.Record
	for seq := range int64(2*importBatch + 1) {
		long = append(long, note(seq+1, "a"))
	}
	again := nanoagent.HistoryEntry{Time: time.Now(), Text: "again"}
	check(errors.Join(add(t, sessions, key, long...), add(t, sessions, nanoagent.Key{Owner: odd}, note(1, "\x00")),
		memory.EditFacts(ctx, odd, adding("# A\n\n- a\n\n- a")), memory.AddHistory(ctx, odd, again), memory.AddHistory(ctx, odd, again)))
	old := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	check(os.Chtimes(filepath.Join(dir, "sessions", "ada", "chat.jsonl"), old, old))

	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() { check(open(t, pool).Import(ctx, sessions, memory)) })
	}
	wg.Wait()
	s, owners := open(t, pool), []string{"", "Ada", odd}
	equal(t, snap(ctx, sessions, memory, owners...), snap(ctx, s, s, owners...))
	equal(t, old, must(s.List(ctx, key.Owner))[0].Updated)

	// What is new in the files follows.
	check(errors.Join(add(t, sessions, key, note(int64(len(long))+1, "b")), memory.EditFacts(ctx, "", adding("- new\n")), memory.AddHistory(ctx, odd, again)))
	check(s.Import(ctx, sessions, memory))
	equal(t, snap(ctx, sessions, memory, owners...), snap(ctx, s, s, owners...))

	// What has changed in the database stays changed.
	check(errors.Join((&nanoagent.Agent{Store: s, Memory: s}).Erase(ctx, "Ada"), add(t, s, nanoagent.Key{Owner: odd}, note(2, "later"))))
	want := snap(ctx, s, s, owners...)
	check(errors.Join(s.Import(ctx, sessions, memory), s.Import(ctx, nil, nil)))
	equal(t, want, snap(ctx, s, s, owners...))
}

func TestImportNamesWhatItCannotCopy(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, pgtest.Pool(t))
	dir, sessions, memory := sampleFiles(t)
	newer := nanoagent.Key{Owner: "ada", ID: "newer"} // whose unknown fields a copy would drop
	check(errors.Join(add(t, sessions, key, note(1, "file"), note(2, "file")), add(t, s, key, note(1, "database")),
		add(t, sessions, newer, nanoagent.Record{V: 3, Seq: 1}),
		s.EditFacts(ctx, "Ada", adding("- Has a cat")),
		os.WriteFile(filepath.Join(dir, "sessions", "ada", "broken.jsonl"), []byte("oops\n"), 0o600)))
	err := s.Import(ctx, sessions, memory)
	wantError(t, err, `session "chat" of "ada": record 1 differs`)
	wantError(t, err, "broken.jsonl:1")
	wantError(t, err, "format version 3")
	equal(t, []nanoagent.Record{note(1, "database")}, must(s.Tail(ctx, key)))
	equal(t, 1, len(must(s.List(ctx, "Ada"))))
	equal(t, "- Has a cat\n- Lives in Oslo\n", must(s.Facts(ctx, "Ada")))
}

func TestVersion1Sample(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), pgtest.Pool(t)
	for _, script := range []string{"migrations/001.sql", "testdata/v1.sql"} {
		must(pool.Exec(ctx, string(must(os.ReadFile(script)))))
	}
	s := open(t, pool)
	_, sessions, memory := sampleFiles(t)
	check(s.Import(ctx, sessions, memory)) // which the sample has seen, so it adds nothing
	equal(t, snapshot{
		Logs:    map[nanoagent.Key][]nanoagent.Record{key: {note(1, "answer")}},
		Facts:   []string{"- Lives in Oslo\n", ""},
		History: [][]nanoagent.HistoryEntry{{{Time: time.Date(2026, 3, 1, 8, 15, 0, 0, time.UTC), Text: "柠檬树 Tree"}}, nil},
	}, snap(ctx, s, s, "ada", "Ada"))
	equal(t, 1, len(must(s.SearchHistory(ctx, "ada", "柠檬树 tree", 10))))
	check(add(t, s, key, note(2, "more")))
}
