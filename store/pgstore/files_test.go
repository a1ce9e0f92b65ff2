package pgstore

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
)

func withFiles(seq int64, names ...string) nanoagent.Record {
	rec := nanoagent.Record{V: 2, Seq: seq, Messages: say("Look.")}
	for _, name := range names {
		rec.Messages[0].Parts = append(rec.Messages[0].Parts, nanoagent.File([]byte("%PDF-1.7\n"+strings.Repeat(name, 2000))))
	}
	return rec
}

func TestAFileIsStoredOnceAndErased(t *testing.T) {
	t.Parallel()
	s := open(t, pgtest.Pool(t))
	check(errors.Join(add(t, s, key, withFiles(1, "a", "a")), add(t, s, key, withFiles(2, "a", "b"))))
	if err := add(t, s, key, withFiles(9, "refused")); !errors.Is(err, nanoagent.ErrConflict) {
		t.Errorf("got %v for a record out of order", err)
	}
	equal(t, 2, value[int](t, s.pool, `SELECT count(*) FROM nanoagent_files`))
	check(s.Delete(t.Context(), key))
	equal(t, 0, value[int](t, s.pool, `SELECT count(*) FROM nanoagent_files`))
}

func TestAMissingOrDamagedFileIsAnError(t *testing.T) {
	t.Parallel()
	s := open(t, pgtest.Pool(t))
	for want, harm := range map[string]string{
		"of record 1 is missing": `DELETE FROM nanoagent_files`,
		"of record 1 is damaged": `UPDATE nanoagent_files SET data = substr(data, 2)`,
	} {
		check(add(t, s, key, withFiles(1, "a")))
		must(s.pool.Exec(t.Context(), harm))
		_, err := s.Tail(t.Context(), key)
		wantError(t, err, want)
		for _, err = range s.Records(t.Context(), key, 0) {
			wantError(t, err, want)
		}
		equal(t, 1, len(must(s.WithoutFiles().Tail(t.Context(), key))))

		check(add(t, s, key, withFiles(2, "a"))) // which brings the bytes again
		equal(t, []nanoagent.Record{withFiles(1, "a"), withFiles(2, "a")}, must(s.Tail(t.Context(), key)))
		check(s.Delete(t.Context(), key))
	}
}

func TestFilesCostOneRoundTripToReadAndNoneToWrite(t *testing.T) {
	t.Parallel()
	var n network
	s := must(Open(t.Context(), n.connect(t, pgtest.URL(t), func(c *pgxpool.Config) {
		c.MaxConns, c.ShouldPing = 1, func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	}), Options{Lease: time.Hour}))
	l := hold(t, s)
	trips := func(f func()) int64 {
		f() // a connection asks once for the types of each statement
		n.trips.Store(0)
		f()
		return n.trips.Load()
	}
	var seq int64
	equal(t, 1, trips(func() { seq++; check(l.Append(t.Context(), withFiles(seq, "a", "b", "c"))) }))
	equal(t, 2, trips(func() { must(s.Tail(t.Context(), key)) }))
	equal(t, 1, trips(func() { must(s.WithoutFiles().Tail(t.Context(), key)) }))
}
