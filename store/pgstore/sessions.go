package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/readahead"
	"github.com/nanoagent/nanoagent/store"
)

// A page ends with the record that reaches either limit.
const (
	pageRecords = 200
	pageBytes   = 1 << 20

	fewRecords = 8 // the first page for a reader that wants no more, such as a search
)

var errDeleted = errors.New("the session was deleted while it was being read")

// pageSQL weighs records without reading them, which octet_length does not need to.
const pageSQL = `
	SELECT session, seq, data FROM (
		SELECT *, sum(octet_length(data)) OVER (ORDER BY seq) - octet_length(data) AS before FROM (
			SELECT session, seq, data FROM nanoagent_records
			WHERE session = coalesce($2, (SELECT num FROM nanoagent_sessions WHERE key = $1)) AND seq > $3
			ORDER BY seq LIMIT $4) page) weighed
	WHERE before < $5 ORDER BY seq`

type recordRow struct {
	Session, Seq int64
	Data         []byte
}

// decode checks that the row holds record want.
func (r recordRow) decode(want int64) (nanoagent.Record, error) {
	rec, err := store.Decode(r.Data)
	if err == nil && (rec.Seq != want || r.Seq != want) {
		err = fmt.Errorf("it stands where record %d belongs: the log is damaged", want)
	}
	if err != nil {
		err = fmt.Errorf("nanoagent_records, session %d, seq %d: %w", r.Session, r.Seq, err)
	}
	return rec, err
}

// Tail implements [nanoagent.SessionStore].
func (s *Store) Tail(ctx context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	return s.tail(ctx, key, true)
}

func (s *Store) tail(ctx context.Context, key nanoagent.Key, withFiles bool) ([]nanoagent.Record, error) {
	type row struct {
		recordRow
		First, Last int64
	}
	// With both bounds the planner takes the index, however long the log is.
	rows, err := read(ctx, s, pgx.RowToStructByPos[row], `
		WITH s AS (SELECT num, greatest(checkpoint, 1) AS first, last_seq FROM nanoagent_sessions WHERE key = $1)
		SELECT session, seq, data, (SELECT first FROM s), (SELECT last_seq FROM s) FROM nanoagent_records
		WHERE session = (SELECT num FROM s) AND seq BETWEEN (SELECT first FROM s) AND (SELECT last_seq FROM s)
		ORDER BY seq`, keyHash(key))
	if len(rows) == 0 {
		return nil, err
	}
	if r := rows[0]; int64(len(rows)) != r.Last-r.First+1 {
		return nil, fmt.Errorf("nanoagent_records lacks some of records %d to %d of session %d: the log is damaged", r.First, r.Last, r.Session)
	}
	tail := make([]nanoagent.Record, len(rows))
	for i, row := range rows {
		if tail[i], err = row.decode(row.Seq); err != nil {
			return nil, err
		}
	}
	if withFiles {
		err = s.joinFiles(ctx, key, rows[0].Session, tail)
	}
	if errors.Is(err, errDeleted) {
		return s.tail(ctx, key, withFiles)
	} else if err != nil {
		return nil, err
	}
	return tail, nil
}

// Records implements [nanoagent.SessionStore]. It reads a page at a time, and
// holds no connection while the caller's loop runs.
func (s *Store) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return s.records(ctx, key, after, true)
}

func (s *Store) records(ctx context.Context, key nanoagent.Key, after int64, withFiles bool) iter.Seq2[nanoagent.Record, error] {
	return store.Records(func(visit func(nanoagent.Record) bool) error {
		one := make([]nanoagent.Record, 1) // a page's files are not read together, since they may be of any size
		var session *int64                 // fixed by the first page, so that a session begun anew is not spliced on
		limit := pageRecords
		if readahead.IsFew(ctx) {
			limit = fewRecords
		}
		for after := max(after, 0); ; limit = pageRecords {
			rows, err := read(ctx, s, pgx.RowToStructByPos[recordRow], pageSQL, keyHash(key), session, after, limit, pageBytes)
			if err == nil && len(rows) == 0 && session != nil {
				return s.stillThere(ctx, *session)
			}
			if err != nil {
				return err
			}
			size := 0
			for _, row := range rows {
				session, after, size = &row.Session, after+1, size+len(row.Data)
				if one[0], err = row.decode(after); err == nil && withFiles {
					err = s.joinFiles(ctx, key, row.Session, one)
				}
				if err != nil || !visit(one[0]) {
					return err
				}
			}
			if len(rows) < limit && size < pageBytes {
				return nil
			}
		}
	})
}

// stillThere tells the end of a log from its deletion between two statements.
func (s *Store) stillThere(ctx context.Context, session int64) error {
	rows, err := read(ctx, s, pgx.RowTo[int64], `SELECT num FROM nanoagent_sessions WHERE num = $1`, session)
	if err == nil && len(rows) == 0 {
		return errDeleted
	}
	return err
}

// List implements [nanoagent.SessionStore].
func (s *Store) List(ctx context.Context, owner string) ([]nanoagent.SessionInfo, error) {
	list, err := read(ctx, s, toSessionInfo(owner), `SELECT id, updated FROM nanoagent_sessions WHERE owner_hash = $1 AND last_seq > 0`, hash(owner))
	slices.SortFunc(list, func(a, b nanoagent.SessionInfo) int { return cmp.Compare(a.Key.ID, b.Key.ID) })
	return list, err
}

// listPageSQL names the start of the id as the index has it. The whole id settles ties.
const listPageSQL = `
	SELECT id, updated FROM nanoagent_sessions
	WHERE owner_hash = $1 AND substr(id, 1, 256) >= substr($2::bytea, 1, 256) AND id > $2 AND last_seq > 0
	ORDER BY substr(id, 1, 256), id LIMIT $3`

// ListPage implements [store.Pager].
func (s *Store) ListPage(ctx context.Context, owner, after string, limit int) ([]nanoagent.SessionInfo, error) {
	return read(ctx, s, toSessionInfo(owner), listPageSQL, hash(owner), []byte(after), limit)
}

func toSessionInfo(owner string) pgx.RowToFunc[nanoagent.SessionInfo] {
	return func(row pgx.CollectableRow) (info nanoagent.SessionInfo, err error) {
		var id []byte
		err = row.Scan(&id, &info.Updated)
		info.Key = nanoagent.Key{Owner: owner, ID: string(id)}
		return info, err
	}
}

// Owners implements [nanoagent.SessionStore].
func (s *Store) Owners(ctx context.Context) ([]string, error) {
	return read(ctx, s, toString, `SELECT DISTINCT owner FROM nanoagent_sessions WHERE last_seq > 0 ORDER BY owner`)
}

func toString(row pgx.CollectableRow) (string, error) {
	b, err := pgx.RowTo[[]byte](row)
	return string(b), err
}

// Delete implements [nanoagent.SessionStore].
func (s *Store) Delete(ctx context.Context, key nanoagent.Key) error {
	for {
		l, err := s.hold(ctx, key)
		if err != nil {
			return err
		}
		deleted, err := s.write(ctx, `
			WITH s AS (DELETE FROM nanoagent_sessions WHERE key = $1 AND holder = $2 RETURNING num),
			r AS (DELETE FROM nanoagent_records WHERE session = (SELECT num FROM s))
			SELECT FROM s`, l.row, l.token)
		_ = l.Release() // of no use unless the statement failed, and the lease runs out by itself
		if deleted > 0 || err != nil {
			return err
		}
	}
}
