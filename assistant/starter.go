package assistant

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/internal/place"
	"github.com/nanoagent/nanoagent/assistant/internal/starter"
)

// Init writes a config.json and the main workspace's prompt files, for the user
// to edit, and returns their paths. It leaves alone any that exist.
func Init(cfg *config.Config) (created []string, err error) {
	paths := []string{filepath.Join(cfg.Home, "config.json")}
	for _, name := range []string{"AGENTS.md", "SOUL.md", "USER.md", "TOOLS.md", "HEARTBEAT.md"} {
		paths = append(paths, filepath.Join(cfg.Agent.Workspace, name))
	}
	created = slices.DeleteFunc(paths, func(path string) bool {
		_, err := os.Lstat(path)
		return !errors.Is(err, fs.ErrNotExist)
	})
	for i, path := range created {
		if err := place.Write(path, []byte(starter.File(filepath.Base(path)))); err != nil {
			return created[:i], err
		}
	}
	return created, nil
}
