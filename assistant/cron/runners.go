package cron

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nanoagent/nanoagent/internal/fsutil"
)

const runnersDir = "runners"

type runnerNote struct {
	Version int `json:"version"`
	Runner
}

func runnerFile(id string) string { return filepath.Join(runnersDir, fsutil.Name(id)) }

// Announce implements [Store]. A runner is alive for as long as it holds a lock,
// so one that is killed is gone at once.
func (s *FileStore) Announce(ctx context.Context, r Runner) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.announced[r.ID] != nil {
		return nil
	}
	data, err := json.Marshal(runnerNote{fileVersion, r})
	if err != nil {
		return err
	}
	root, err := s.open()
	if err != nil {
		return err
	}
	name := runnerFile(r.ID)
	unlock, err := fsutil.Lock(ctx, root, name+".lock")
	if err != nil {
		return errors.Join(err, root.Close())
	}
	leave := func() error { return errors.Join(fsutil.Remove(root, name+".json"), unlock(), root.Close()) }
	if err := fsutil.WriteFile(root, name+".json", data); err != nil {
		return errors.Join(err, leave())
	}
	s.announced[r.ID] = leave
	return nil
}

// Withdraw implements [Store].
func (s *FileStore) Withdraw(_ context.Context, id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	leave := s.announced[id]
	if leave == nil {
		return nil
	}
	delete(s.announced, id)
	return leave()
}

// Runners implements [Store].
func (s *FileStore) Runners(ctx context.Context) (runners []Runner, err error) {
	// Under the store's lock, or two who look at once would take each other for a dead runner.
	err = s.locked(ctx, func(root *os.Root) error {
		names, err := fs.Glob(root.FS(), runnersDir+"/*.json")
		for _, name := range names {
			r, alive, readErr := readRunner(root, filepath.FromSlash(name))
			if err = errors.Join(err, readErr); alive {
				runners = append(runners, r)
			}
		}
		return err
	})
	return runners, err
}

func readRunner(root *os.Root, name string) (r Runner, alive bool, err error) {
	unlock, err := fsutil.TryLock(root, strings.TrimSuffix(name, ".json")+".lock")
	if err != nil {
		return r, false, err
	}
	if unlock != nil {
		return r, false, errors.Join(fsutil.Remove(root, name), unlock())
	}
	data, err := root.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) { // it has just left
		return r, false, nil
	}
	var note runnerNote
	if err == nil {
		err = json.Unmarshal(data, &note)
	}
	if err == nil {
		err = checkVersion(note.Version)
	}
	if err != nil { // to pass it over would be to run its jobs a second time
		return r, false, fmt.Errorf("the note of another scheduler, %s: %w", filepath.Join(root.Name(), name), err)
	}
	return note.Runner, true, nil
}
