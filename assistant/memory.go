package assistant

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/store/filestore"
)

// Workspace returns an owner's folder: the main workspace for "", and one under
// [config.Config.PeopleDir] for anyone else.
func Workspace(cfg *config.Config, owner string) string {
	if owner == "" {
		return cfg.Agent.Workspace
	}
	return filepath.Join(cfg.PeopleDir(), fsutil.Name(owner))
}

// workspaceMemory keeps each owner's memory in memory/ of their own workspace,
// where their tools can reach it and nobody else's can.
type workspaceMemory struct {
	cfg      *config.Config
	sessions nanoagent.SessionStore
}

func (m workspaceMemory) open(owner string) (*filestore.Memory, error) {
	return filestore.OpenMemory(filepath.Join(Workspace(m.cfg, owner), "memory"))
}

func (m workspaceMemory) Facts(ctx context.Context, owner string) (string, error) {
	files, err := m.open(owner)
	if err != nil {
		return "", err
	}
	return files.Facts(ctx, "")
}

func (m workspaceMemory) EditFacts(ctx context.Context, owner string, edit func(string) string) error {
	files, err := m.open(owner)
	if err != nil {
		return err
	}
	return files.EditFacts(ctx, "", edit)
}

func (m workspaceMemory) AddHistory(ctx context.Context, owner string, entry nanoagent.HistoryEntry) error {
	files, err := m.open(owner)
	if err != nil {
		return err
	}
	return files.AddHistory(ctx, "", entry)
}

func (m workspaceMemory) SearchHistory(ctx context.Context, owner, query string, limit int) ([]nanoagent.HistoryEntry, error) {
	files, err := m.open(owner)
	if err != nil {
		return nil, err
	}
	return files.SearchHistory(ctx, "", query, limit)
}

func (m workspaceMemory) Erase(ctx context.Context, owner string) error {
	files, err := m.open(owner)
	if err != nil {
		return err
	}
	return files.Erase(ctx, "")
}

// Owners also asks the sessions, since a long name cannot be read back from its folder's.
func (m workspaceMemory) Owners(ctx context.Context) ([]string, error) {
	owners, sessionsErr := m.sessions.Owners(ctx)
	folders, err := os.ReadDir(m.cfg.PeopleDir())
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, folder := range folders {
		if owner, ok := fsutil.Key(folder.Name()); ok {
			owners = append(owners, owner)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(append(owners, "")))), errors.Join(sessionsErr, err)
}
