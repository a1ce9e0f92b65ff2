package memstore

import (
	"bytes"
	"context"
	"iter"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
)

// WithoutFiles implements [nanoagent.FileSkipper].
func (s *Sessions) WithoutFiles() nanoagent.SessionStore { return withoutFiles{s} }

type withoutFiles struct{ *Sessions }

func (s withoutFiles) Tail(_ context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	return s.log(key).tail()
}

func (s withoutFiles) Records(_ context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return s.records(key, after, false)
}

func (s *Sessions) joinFiles(l log, records []nanoagent.Record) error {
	return store.JoinFiles(records, func(names []string) (store.Files, error) {
		files := store.Files{}
		for _, name := range names {
			s.mu.Lock()
			data := l.files[name]
			s.mu.Unlock()
			files[name] = bytes.Clone(data)
		}
		return files, nil
	})
}
