package pgstore

import (
	"context"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
)

// appendSQL adds records only for the holder, and only after record $3.
// appendWithFilesSQL also adds the files that they name, and replaces any that is damaged.
const (
	appendSQL          = advanceSQL + insertRecordsSQL
	appendWithFilesSQL = advanceSQL + insertFilesSQL + insertRecordsSQL

	advanceSQL = `
	WITH s AS (
		UPDATE nanoagent_sessions
		SET last_seq = last_seq + cardinality($4::bytea[]), checkpoint = greatest(checkpoint, $5),
			updated = now(), owner = coalesce(owner, $6), id = coalesce(id, $7)
		WHERE key = $1 AND holder = $2 AND expires > now() AND last_seq = $3
		RETURNING num)`

	insertFilesSQL = `, files AS (
		INSERT INTO nanoagent_files AS f (key, name, data)
		SELECT $1, name, data FROM s, unnest($8::text[], $9::bytea[]) AS given (name, data)
		ON CONFLICT (key, name) DO UPDATE SET data = excluded.data WHERE f.data <> excluded.data)`

	insertRecordsSQL = `
	INSERT INTO nanoagent_records (session, seq, data)
	SELECT num, $3 + n, data FROM s, unnest($4::bytea[]) WITH ORDINALITY AS r (data, n)`
)

// refusedSQL tells why appendSQL added nothing.
const refusedSQL = `
	SELECT holder IS NOT DISTINCT FROM $2 AND expires > now(),
		$4::bytea[] = ARRAY(
			SELECT data FROM nanoagent_records
			WHERE session = num AND seq > $3 AND seq <= $3 + cardinality($4::bytea[]) ORDER BY seq)
	FROM nanoagent_sessions WHERE key = $1`

// A batch is the arguments of appendSQL.
type batch struct {
	after, checkpoint int64
	lines             [][]byte
	owner, id         []byte // only with the first record
	fileNames         []string
	fileData          [][]byte
}

// Append goes on through a restart of the database, for as long as ctx and the lease last.
func (l *lease) Append(ctx context.Context, records ...nanoagent.Record) (err error) {
	if l.alive.Err() != nil {
		return nanoagent.ErrConflict
	}
	if len(records) == 0 {
		return nil
	}
	records, files, err := store.SplitFiles(records)
	if err != nil {
		return err
	}
	b := batch{after: records[0].Seq - 1}
	for name, data := range files {
		b.fileNames, b.fileData = append(b.fileNames, name), append(b.fileData, data)
	}
	if b.lines, err = store.Encode(b.after, records); err != nil {
		return err
	}
	for i := range records {
		if records[i].Checkpoint != nil {
			b.checkpoint = records[i].Seq
		}
	}
	if b.after == 0 {
		b.owner, b.id = []byte(l.key.Owner), []byte(l.key.ID)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.alive, cancel)()
	limit := firstTry
	err = persist(ctx, math.MaxInt64, func() error {
		try, stop := context.WithTimeout(ctx, limit)
		defer stop()
		err := l.send(try, b)
		if try.Err() != nil {
			limit *= 2
		}
		return err
	})
	if err != nil && l.inDoubt && l.alive.Err() != nil {
		// Not ErrConflict, which promises that nothing was added.
		return fmt.Errorf("the lease ran out before the database confirmed record %d", b.after+1)
	}
	return err
}

func (l *lease) send(ctx context.Context, b batch) error {
	s := l.store
	sql, args := appendSQL, []any{l.row, l.token, b.after, b.lines, b.checkpoint, b.owner, b.id}
	if len(b.fileNames) > 0 {
		sql, args = appendWithFilesSQL, append(args, b.fileNames, b.fileData)
	}
	added, err := s.exec(ctx, s.pool, sql, args...)
	if err != nil || added > 0 {
		l.inDoubt = err != nil
		return err
	}
	type refusal struct{ Held, Stored bool }
	rows, err := query(ctx, s, s.pool, pgx.RowToStructByPos[refusal], refusedSQL, l.row, l.token, b.after, b.lines)
	if err != nil {
		return err
	}
	why, resent := append(rows, refusal{})[0], l.inDoubt
	l.inDoubt = false
	if !why.Held {
		l.lose()
	}
	switch {
	case why.Stored && resent: // only the acknowledgement was lost
		return nil
	case why.Held:
		return fmt.Errorf("%w: record %d does not follow the log's last", nanoagent.ErrConflict, b.after+1)
	}
	return nanoagent.ErrConflict
}
