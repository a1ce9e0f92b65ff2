package pgstore

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/jackc/pgx/v5"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
)

// WithoutFiles implements [nanoagent.FileSkipper].
func (s *Store) WithoutFiles() nanoagent.SessionStore { return withoutFiles{s} }

type withoutFiles struct{ *Store }

func (s withoutFiles) Tail(ctx context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	return s.tail(ctx, key, false)
}

func (s withoutFiles) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return s.records(ctx, key, after, false)
}

// joinFiles gives records, which were read from the session with this number, the bytes of their files.
func (s *Store) joinFiles(ctx context.Context, key nanoagent.Key, session int64, records []nanoagent.Record) error {
	err := store.JoinFiles(records, func(names []string) (store.Files, error) {
		type row struct {
			Name string
			Data []byte
		}
		rows, err := read(ctx, s, pgx.RowToStructByPos[row], `
			SELECT name, data FROM nanoagent_files WHERE key = $1 AND name = ANY($2::text[])`, keyHash(key), names)
		files := store.Files{}
		for _, r := range rows {
			files[r.Name] = r.Data
		}
		return files, err
	})
	if errors.Is(err, store.ErrMissingFile) {
		if err := s.stillThere(ctx, session); err != nil {
			return err
		}
	}
	if err != nil {
		return fmt.Errorf("nanoagent_files, session %d: %w", session, err)
	}
	return nil
}
