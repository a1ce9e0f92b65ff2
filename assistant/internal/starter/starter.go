// Package starter holds the files of a new home. An import may replace one that
// is still as it was written.
package starter

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nanoagent/nanoagent/assistant/internal/place"
)

// Write writes a config.json and the prompt files, and returns their paths. It leaves alone any that exist.
func Write(home, workspace string) (created []string, err error) {
	paths := []string{filepath.Join(home, "config.json")}
	for _, name := range []string{"AGENTS.md", "SOUL.md", "USER.md", "TOOLS.md", "HEARTBEAT.md"} {
		paths = append(paths, filepath.Join(workspace, name))
	}
	for _, path := range paths {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := place.Write(path, []byte(File(filepath.Base(path)))); err != nil {
			return created, err
		}
		created = append(created, path)
	}
	return created, nil
}

// File returns the first content of the named file, or "" if it has none.
func File(name string) string {
	switch name {
	case "config.json":
		return `{
  "providers": {
    "default": {
      "base_url": "",
      "api_key": "",
      "model": ""
    }
  },
  "agent": {
    "memory_window": 50,
    "max_iterations": 20
  },
  "channels": {
    "telegram": {
      "enabled": false,
      "token": "",
      "allow_from": [],
      "owners": []
    }
  },
  "tools": {
    "restrict_to_workspace": true,
    "mcp_servers": {}
  }
}
`
	case "AGENTS.md":
		return "# How to work\n\nAsk before doing anything that cannot be undone.\n"
	case "SOUL.md":
		return "# Character\n\nFriendly, direct and brief. Answer in the language of the question.\n"
	case "USER.md":
		return "# About the user\n"
	case "TOOLS.md":
		return "# Notes on tools\n"
	case "HEARTBEAT.md":
		return "# Periodic checks\n\n<!-- List below what the assistant should check now and then. -->\n"
	}
	return ""
}
