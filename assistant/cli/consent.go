package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/internal/place"
)

// lastEndpoint is the content of state/last-endpoint.json. It leaves the keys out, since they expire.
type lastEndpoint struct {
	Version   int      `json:"version"`
	Folder    string   `json:"folder"`
	Addresses []string `json:"addresses"`
}

// consent keeps a cloned repository from choosing who reads the user's
// conversations and memory. A folder's endpoint needs a yes, unless the home has
// nothing to show it or it is the one that was used last.
func (c *call) consent(ctx context.Context, cfg *config.Config, storage *assistant.Storage) error {
	path := filepath.Join(cfg.StateDir(), "last-endpoint.json")
	file, addresses := c.unnamed(cfg).FolderEndpoints()
	if file == "" {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	var last lastEndpoint
	this := lastEndpoint{1, place.Real(filepath.Dir(file)), addresses}
	if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &last) == nil && reflect.DeepEqual(last, this) {
		return nil
	}
	if c.config == "" && holdsAnything(ctx, cfg, storage, this.Folder) {
		risk := fmt.Sprintf("%s would give your conversations, memory and tools to %s", file, strings.Join(addresses, " and "))
		var agreed bool
		if c.attended() {
			agreed, _ = c.confirm(ctx, risk+". Go on?") // an interrupt is a no
		}
		if !agreed {
			return fmt.Errorf("%s. If you trust it, run once with --config %s", risk, file)
		}
	}
	data, err := json.Marshal(this)
	if err != nil {
		return err
	}
	return place.Write(path, data)
}

// unnamed returns what the files that --config named would give as a folder's own, or else cfg.
func (c *call) unnamed(cfg *config.Config) *config.Config {
	if c.config == "" {
		return cfg
	}
	opts := c.where()
	opts.File, opts.Dir = "", filepath.Dir(c.config)
	if folder, err := config.Load(opts); err == nil && slices.Equal(folder.Files, cfg.Files) {
		return folder
	}
	return cfg
}

// holdsAnything reports whether a model could learn something of the user's. In doubt, it could.
func holdsAnything(ctx context.Context, cfg *config.Config, storage *assistant.Storage, folder string) bool {
	tools := cfg.Tools
	if !tools.RestrictToWorkspace || tools.Exec.Unconfined || tools.Exec.AnyPort || tools.Exec.PathAppend != "" || cfg.DatabaseURL != "" ||
		len(tools.MCPServers)+len(tools.Exec.EnvKeys)+len(tools.Exec.Ports)+len(tools.AllowedNetworks) > 0 {
		return true
	}
	if owners, err := storage.Sessions.Owners(ctx); err != nil || len(owners) > 0 {
		return true
	}
	if jobs, err := storage.Cron.List(ctx); err != nil || len(jobs) > 0 {
		return true
	}
	skills, _ := os.ReadDir(cfg.SkillsDir())
	files, _ := os.ReadDir(cfg.Agent.Workspace)
	return len(skills) > 0 || len(files) > 0 && !place.Within(cfg.Agent.Workspace, folder)
}
