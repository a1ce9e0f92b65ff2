package assistant

import (
	"context"
	"path/filepath"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/store"
)

func gatewayDir(cfg *config.Config) string { return filepath.Join(cfg.StateDir(), "gateway") }

// chatSessions is a session store whose Delete also erases what a channel keeps of the chat.
type chatSessions struct {
	nanoagent.SessionStore
	gatewayDir string
}

func (s chatSessions) Delete(ctx context.Context, key nanoagent.Key) error {
	if err := s.SessionStore.Delete(ctx, key); err != nil {
		return err
	}
	return gateway.EraseChatState(s.gatewayDir, key.ID)
}

// ListPage implements [store.Pager], which embedding the interface would hide.
func (s chatSessions) ListPage(ctx context.Context, owner, after string, limit int) ([]nanoagent.SessionInfo, error) {
	return store.ListPage(ctx, s.SessionStore, owner, after, limit)
}

// WithoutFiles implements [nanoagent.FileSkipper], for the same reason.
func (s chatSessions) WithoutFiles() nanoagent.SessionStore {
	return chatSessions{store.WithoutFiles(s.SessionStore), s.gatewayDir}
}
