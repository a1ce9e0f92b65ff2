package pgstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

const importBatch = 50

// A ListedMemory is a memory that can name its owners, as that of package filestore does.
type ListedMemory interface {
	nanoagent.Memory
	Owners(ctx context.Context) ([]string, error)
}

// Import copies another store in, such as that of package filestore, and leaves
// it as it is. Either argument may be nil.
//
// It can be repeated, after a failure or by several replicas at once. It adds
// only what is new there, so what has since been deleted or forgotten
// here stays so. A session that is damaged, or has gone on differently in both
// places, is named in the error, and the rest are still copied.
func (s *Store) Import(ctx context.Context, sessions nanoagent.SessionStore, memory ListedMemory) error {
	var errs []error
	if sessions != nil {
		owners, err := sessions.Owners(ctx)
		errs = append(errs, err, each(ctx, owners, func(owner string) error {
			list, err := sessions.List(ctx, owner)
			return errors.Join(err, each(ctx, list, func(info nanoagent.SessionInfo) error {
				return about(s.importSession(ctx, sessions, info), "session %q of %q", info.Key.ID, owner)
			}))
		}))
	}
	if memory != nil {
		owners, err := memory.Owners(ctx)
		errs = append(errs, err, each(ctx, owners, func(owner string) error {
			return about(s.importMemory(ctx, memory, owner), "the memory of %q", owner)
		}))
	}
	return errors.Join(errs...)
}

// each goes on past an error, unless the rest would fail in the same way.
func each[T any](ctx context.Context, items []T, fn func(T) error) error {
	var errs []error
	for _, item := range items {
		err := fn(item)
		if errs = append(errs, err); err != nil && (ctx.Err() != nil || unreachable(err)) {
			break
		}
	}
	return errors.Join(errs...)
}

func unreachable(err error) bool {
	_, ok := errors.AsType[*pgconn.ConnectError](err)
	return ok
}

func about(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("importing %s: %w", fmt.Sprintf(format, args...), err)
}

func (s *Store) importSession(ctx context.Context, from nanoagent.SessionStore, info nanoagent.SessionInfo) error {
	tail, err := from.Tail(ctx, info.Key)
	if len(tail) == 0 {
		return err
	}
	// Not the record's JSON, which a later release may write otherwise, and so bring back a deleted session.
	last := &tail[len(tail)-1]
	mark := hash("session", info.Key.Owner, info.Key.ID, strconv.FormatInt(last.Seq, 10), last.Time.UTC().Format(time.RFC3339Nano))
	if done, err := s.write(ctx, `SELECT FROM nanoagent_imports WHERE hash = $1`, mark); done > 0 || err != nil {
		return err
	}
	l, err := s.hold(ctx, info.Key)
	if err != nil {
		return err
	}
	defer func() { _ = l.Release() }() // at worst it runs out
	if copied, err := l.catchUp(from.Records(ctx, info.Key, 0)); err != nil {
		return err
	} else if copied {
		if _, err := s.write(ctx, `UPDATE nanoagent_sessions SET updated = $3 WHERE key = $1 AND holder = $2`, l.row, l.token, info.Updated); err != nil {
			return err
		}
	}
	_, err = s.write(ctx, `INSERT INTO nanoagent_imports VALUES ($1) ON CONFLICT DO NOTHING`, mark)
	return err
}

// catchUp appends the records of source that the session lacks, provided that the rest agree.
func (l *lease) catchUp(source iter.Seq2[nanoagent.Record, error]) (copied bool, err error) {
	next, stop := iter.Pull2(l.store.Records(l.ctx, l.key, 0))
	defer stop()
	var missing []nanoagent.Record
	for rec, err := range source {
		have, haveErr, ok := next()
		switch err = errors.Join(err, haveErr); {
		case err != nil:
			return copied, err
		case ok && !reflect.DeepEqual(have, rec):
			return false, fmt.Errorf("record %d differs from the one in the database", rec.Seq)
		case !ok:
			missing, copied = append(missing, rec), true
		}
		if len(missing) == importBatch {
			if err := l.Append(l.ctx, missing...); err != nil {
				return copied, err
			}
			missing = nil
		}
	}
	return copied, l.Append(l.ctx, missing...)
}

func (s *Store) importMemory(ctx context.Context, from ListedMemory, owner string) error {
	page, err := from.Facts(ctx, owner)
	if err != nil {
		return err
	}
	history, err := from.SearchHistory(ctx, owner, "", math.MaxInt)
	if err != nil {
		return err
	}
	slices.Reverse(history)
	return s.inTx(ctx, func(tx pgx.Tx) error {
		lines, err := unseen(ctx, s, tx, "fact", owner, slices.Collect(strings.Lines(page)), strings.TrimSpace)
		if err == nil && len(lines) > 0 {
			err = s.addFacts(ctx, tx, owner, lines)
		}
		if err != nil {
			return err
		}
		entries, err := unseen(ctx, s, tx, "history", owner, history, func(e nanoagent.HistoryEntry) string {
			return e.Time.Format(time.DateTime) + e.Text
		})
		for i := 0; err == nil && i < len(entries); i++ {
			err = s.addHistory(ctx, tx, owner, entries[i])
		}
		return err
	})
}

// unseen returns the items that no import has copied, and notes them as copied.
func unseen[T any](ctx context.Context, s *Store, tx pgx.Tx, kind, owner string, items []T, name func(T) string) ([]T, error) {
	marks, repeats := make([][]byte, len(items)), map[string]int{}
	for i, item := range items {
		n := name(item)
		repeats[n]++
		marks[i] = hash(kind, owner, n, strconv.Itoa(repeats[n]))
	}
	fresh, err := query(ctx, s, tx, pgx.RowTo[int], `
		WITH noted AS (INSERT INTO nanoagent_imports SELECT unnest($1::bytea[]) ON CONFLICT DO NOTHING RETURNING hash)
		SELECT n - 1 FROM unnest($1::bytea[]) WITH ORDINALITY AS m (hash, n) JOIN noted USING (hash) ORDER BY n`, marks)
	var out []T
	for _, i := range fresh {
		out = append(out, items[i])
	}
	return out, err
}

// addFacts appends the lines that the owner's page lacks.
func (s *Store) addFacts(ctx context.Context, tx pgx.Tx, owner string, lines []string) error {
	pages, err := query(ctx, s, tx, toString, `
		INSERT INTO nanoagent_facts AS f (owner_hash, page) VALUES ($1, '')
		ON CONFLICT (owner_hash) DO UPDATE SET page = f.page RETURNING page`, hash(owner)) // which locks the row
	if err != nil {
		return err
	}
	page, have := pages[0], map[string]bool{}
	for line := range strings.Lines(page) {
		have[strings.TrimSpace(line)] = !text.Blank(line)
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return have[strings.TrimSpace(line)] })
	if page != "" && len(lines) > 0 && !strings.HasSuffix(page, "\n") {
		page += "\n"
	}
	_, err = s.exec(ctx, tx, `UPDATE nanoagent_facts SET page = $2 WHERE owner_hash = $1`, hash(owner), []byte(page+strings.Join(lines, "")))
	return err
}
