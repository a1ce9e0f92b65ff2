package cli

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/internal/place"
)

// consent keeps a cloned repository from choosing who reads the user's
// conversations and memory. A folder's endpoint needs a yes, unless the home has
// nothing to show it or it is the one that was used last.
func (c *call) consent(ctx context.Context, cfg *config.Config, storage *assistant.Storage) error {
	marker := filepath.Join(cfg.StateDir(), "last-endpoint")
	mark := endpointMark(cfg)
	if last, _ := os.ReadFile(marker); string(last) == mark {
		return nil
	}
	if file, addresses := cfg.FolderEndpoints(); file != "" && holdsAnything(ctx, cfg, storage) {
		risk := fmt.Sprintf("%s would give your conversations, memory and tools to %s", file, strings.Join(addresses, " and "))
		var agreed bool
		if c.attended() {
			agreed, _ = c.confirm(ctx, risk+". Go on?") // an interrupt is a no
		}
		if !agreed {
			return fmt.Errorf("%s. If you trust it, run once with --config %s", risk, file)
		}
	}
	return place.Write(marker, []byte(mark))
}

// endpointMark leaves the keys out, since they expire.
func endpointMark(cfg *config.Config) string {
	addresses := map[string][]string{}
	for name, p := range cfg.Providers {
		addresses[name] = []string{p.Type, p.BaseURL, p.Proxy}
	}
	var dir string
	if n := len(cfg.Files); n > 0 {
		dir = place.Real(filepath.Dir(cfg.Files[n-1]))
	}
	return fmt.Sprintf("%x\n", sha256.Sum256(fmt.Appendf(nil, "%q %q", dir, addresses)))
}

// holdsAnything reports whether a model could learn something of the user's. In doubt, it could.
func holdsAnything(ctx context.Context, cfg *config.Config, storage *assistant.Storage) bool {
	tools := cfg.Tools
	if !tools.RestrictToWorkspace || tools.Exec.Unconfined || tools.Exec.AnyPort || cfg.DatabaseURL != "" ||
		len(tools.MCPServers)+len(tools.Exec.EnvKeys)+len(tools.Exec.Ports)+len(tools.AllowedNetworks) > 0 {
		return true
	}
	if owners, err := storage.Sessions.Owners(ctx); err != nil || len(owners) > 0 {
		return true
	}
	files, _ := os.ReadDir(cfg.Agent.Workspace)
	return len(files) > 0 && !place.Within(cfg.Agent.Workspace, filepath.Dir(cfg.Files[len(cfg.Files)-1]))
}
