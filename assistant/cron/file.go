package cron

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent/internal/fsutil"
)

const fileVersion = 1

// A FileStore is a [Store] in one JSON file, for the processes of one machine.
// People may edit the file: a job whose schedule they change is given a new time.
type FileStore struct {
	dir, name string

	mu        sync.Mutex
	announced map[string]func() error // each ends a runner's lock
	polled    string                  // the file as Due last saw it
	jobs      []Job                   // and what it held
}

// NewFileStore returns the store in the file at path, which is made when it is
// first needed. Locks go beside it, so give it a folder of its own.
func NewFileStore(path string) *FileStore {
	return &FileStore{dir: filepath.Dir(path), name: filepath.Base(path), announced: map[string]func() error{}}
}

// Insert implements [Store].
func (s *FileStore) Insert(ctx context.Context, job Job) error {
	return s.rewrite(ctx, func(jobs []Job) ([]Job, error) {
		if slices.ContainsFunc(jobs, func(j Job) bool { return j.ID == job.ID }) {
			return nil, ErrExists
		}
		return append(jobs, job), nil
	})
}

// List implements [Store].
func (s *FileStore) List(context.Context) ([]Job, error) {
	content, err := s.read()
	if err != nil {
		return nil, err
	}
	jobs, _, err := s.decode(content)
	return jobs, err
}

// Due implements [Store].
func (s *FileStore) Due(ctx context.Context, t time.Time) ([]Job, error) {
	content, err := s.read()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if content != s.polled {
		jobs, rescheduled, err := s.decode(content)
		if err == nil && rescheduled { // Store the new times, or each later edit would put them off again.
			err = s.rewrite(ctx, func(current []Job) ([]Job, error) {
				jobs = current
				return current, nil
			})
		}
		if err != nil {
			return nil, err
		}
		s.polled, s.jobs = content, jobs
	}
	var due []Job
	for _, job := range s.jobs {
		if job.DueBy(t) {
			due = append(due, job)
		}
	}
	return due, nil
}

// Update implements [Store].
func (s *FileStore) Update(ctx context.Context, ids []string, change func(*Job) bool) error {
	ids = slices.Sorted(slices.Values(ids))
	return s.rewrite(ctx, func(jobs []Job) ([]Job, error) {
		kept := jobs[:0]
		for _, job := range jobs {
			if _, named := slices.BinarySearch(ids, job.ID); !named || change(&job) {
				kept = append(kept, job)
			}
		}
		return kept, nil
	})
}

func (s *FileStore) read() (string, error) {
	root, err := os.OpenRoot(s.dir)
	var content string
	if err == nil {
		defer root.Close()
		content, err = fsutil.ReadText(root, s.name)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", s.unreadable(err)
	}
	return content, nil
}

// decode returns the jobs, and whether a hand edit has given any of them a new time.
func (s *FileStore) decode(content string) (jobs []Job, rescheduled bool, err error) {
	// An edit counts from when it was saved, so a run that was missed since then is made up.
	saved := time.Now().Round(0)
	if info, err := os.Stat(filepath.Join(s.dir, s.name)); err == nil && info.ModTime().Before(saved) {
		saved = info.ModTime()
	}
	if jobs, rescheduled, err = decodeJobs([]byte(content), saved); err != nil {
		return nil, false, s.unreadable(err)
	}
	return jobs, rescheduled, nil
}

func checkVersion(version int) error {
	if version != fileVersion {
		return fmt.Errorf("it has format version %d, and this release reads %d", version, fileVersion)
	}
	return nil
}

func (s *FileStore) unreadable(err error) error {
	return fmt.Errorf("%s cannot be read, and is left as it is: %w", filepath.Join(s.dir, s.name), err)
}

func (s *FileStore) rewrite(ctx context.Context, change func([]Job) ([]Job, error)) error {
	return s.locked(ctx, func(root *os.Root) error {
		jobs, err := s.List(ctx)
		if err == nil {
			jobs, err = change(jobs)
		}
		if err != nil {
			return err
		}
		data, err := encodeJobs(jobs)
		if err != nil {
			return err
		}
		return fsutil.WriteFile(root, s.name, data)
	})
}

func (s *FileStore) open() (*os.Root, error) {
	if err := os.MkdirAll(filepath.Join(s.dir, runnersDir), 0o700); err != nil {
		return nil, err
	}
	return os.OpenRoot(s.dir)
}

func (s *FileStore) locked(ctx context.Context, f func(*os.Root) error) error {
	root, err := s.open()
	if err != nil {
		return err
	}
	defer root.Close()
	unlock, err := fsutil.Lock(ctx, root, s.name+".lock")
	if err != nil {
		return err
	}
	return errors.Join(f(root), unlock())
}
